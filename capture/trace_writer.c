#include "capture/trace_writer.h"

#include "base/hash_index.h"
#include "base/numbers.h"
#include "capture/format.h"

enum { LEAST_STRETCH = 32, CUT_ODDS = 48 };

// Consecutive ops of one stage and shard, and their outputs.
typedef struct {
    const sb_op_record *ops;
    const sb_output_record *outputs;
    int64_t start; // the number of the first op
    int64_t op_count, output_count;
} stretch;

sb_status sb_intern_text(sb_database *database, const char *text, int64_t *id) {
    *id = 0;
    SB_TRY(sb_database_integer(database, "SELECT id FROM texts WHERE text = ?", SB_VALUES(SB_TEXT(text)), id));
    if (*id != 0)
        return SB_OK;
    SB_TRY(sb_database_integer(database, "SELECT coalesce(max(id), 0) + 1 FROM texts", NULL, id));
    uint8_t key[SB_KEY_BYTES];
    sb_store_le(key, (uint64_t)*id, SB_KEY_BYTES);
    return sb_database_run(database, "INSERT INTO texts VALUES (?, ?, ?)",
                           SB_VALUES(SB_INTEGER(*id), SB_BLOB(key, sizeof key), SB_TEXT(text)));
}

static void add_word(sb_text *words, const char *word) {
    sb_text_append(words, word, strlen(word) + 1);
}

// The id of the words gathered so far, and whether `lookup` finds it in the file.
static sb_status identify(sb_trace_writer *writer, const char *lookup, int64_t *id, bool *stored) {
    SB_TRY(sb_text_status(&writer->words));
    sb_digest digest = sb_sha256_of(writer->words.bytes, (size_t)writer->words.length);
    *id = (int64_t)sb_load_le(digest.bytes, 8);
    int64_t found = 0;
    SB_TRY(sb_database_integer(writer->database, lookup, SB_VALUES(SB_INTEGER(*id)), &found));
    *stored = found;
    return SB_OK;
}

// Stores the gathered words as a list.
static sb_status write_list(sb_trace_writer *writer, int64_t *id) {
    bool stored;
    SB_TRY(identify(writer, "SELECT 1 FROM lists WHERE id = ?", id, &stored));
    if (stored)
        return SB_OK;
    sb_text_clear(&writer->packed);
    for (int64_t at = 0; at < writer->words.length; at += (int64_t)strlen(writer->words.bytes + at) + 1) {
        int64_t text;
        SB_TRY(sb_intern_text(writer->database, writer->words.bytes + at, &text));
        uint8_t key[SB_KEY_BYTES];
        sb_store_le(key, (uint64_t)text, SB_KEY_BYTES);
        sb_text_append(&writer->packed, key, sizeof key);
    }
    SB_TRY(sb_text_status(&writer->packed));
    return sb_database_run(writer->database, "INSERT INTO lists VALUES (?, ?)",
                           SB_VALUES(SB_INTEGER(*id), SB_BLOB(sb_text_string(&writer->packed), writer->packed.length)));
}

static const char *source_of(const sb_op_record *op) {
    return op->source ? op->source : "";
}

static sb_status insert_program(sb_database *database, const stretch *part, int64_t id) {
    for (int64_t seq = 0, slot = 0; seq < part->op_count; seq++) {
        const sb_op_record *op = &part->ops[seq];
        SB_TRY(sb_database_run(database, "INSERT INTO ops VALUES (?, ?, ?, ?, ?, ?, ?)",
                               SB_VALUES(SB_INTEGER(id), SB_INTEGER(seq), SB_TEXT(sb_phase_names[op->phase]),
                                         SB_TEXT(op->op), SB_TEXT(op->place), SB_TEXT(source_of(op)),
                                         SB_TEXT(op->inputs))));
        for (int64_t output = 0; output < op->output_count; output++, slot++)
            SB_TRY(sb_database_run(database, "INSERT INTO outputs VALUES (?, ?, ?, ?, ?)",
                                   SB_VALUES(SB_INTEGER(id), SB_INTEGER(seq), SB_INTEGER(output), SB_INTEGER(slot),
                                             SB_TEXT(part->outputs[slot].name))));
    }
    return SB_OK;
}

static sb_status write_program(sb_trace_writer *writer, const stretch *part, int64_t *id) {
    sb_text_clear(&writer->words);
    for (int64_t seq = 0, slot = 0; seq < part->op_count; seq++) {
        const sb_op_record *op = &part->ops[seq];
        add_word(&writer->words, sb_phase_names[op->phase]);
        add_word(&writer->words, op->op);
        add_word(&writer->words, op->place);
        add_word(&writer->words, source_of(op));
        add_word(&writer->words, op->inputs);
        for (int64_t output = 0; output < op->output_count; output++)
            add_word(&writer->words, part->outputs[slot++].name);
        add_word(&writer->words, "");
    }
    bool stored;
    SB_TRY(identify(writer, "SELECT 1 FROM ops WHERE program = ? LIMIT 1", id, &stored));
    return stored ? SB_OK : insert_program(writer->database, part, *id);
}

static sb_status pack_fingerprints(sb_trace_writer *writer, const stretch *part) {
    sb_text_clear(&writer->packed);
    sb_text_clear(&writer->sketches);
    for (int64_t slot = 0; slot < part->output_count; slot++) {
        uint8_t hash[SB_HASH_BYTES], sketch[SB_SKETCH_BYTES];
        sb_pack_hash(hash, part->outputs[slot].fingerprint.hash);
        sb_text_append(&writer->packed, hash, sizeof hash);
        if (part->ops->sketched) {
            sb_pack_sketch(sketch, &part->outputs[slot].fingerprint);
            sb_text_append(&writer->sketches, sketch, sizeof sketch);
        }
    }
    SB_TRY(sb_text_status(&writer->sketches));
    return sb_text_status(&writer->packed);
}

static sb_status write_stretch(sb_trace_writer *writer, int64_t step, const stretch *part) {
    int64_t program, arguments, shapes;
    SB_TRY(write_program(writer, part, &program));

    sb_text_clear(&writer->words);
    for (int64_t seq = 0; seq < part->op_count; seq++)
        add_word(&writer->words, part->ops[seq].arguments);
    SB_TRY(write_list(writer, &arguments));

    sb_text_clear(&writer->words);
    for (int64_t slot = 0; slot < part->output_count; slot++)
        add_word(&writer->words, part->outputs[slot].shape);
    SB_TRY(write_list(writer, &shapes));

    SB_TRY(pack_fingerprints(writer, part));
    return sb_database_run(
        writer->database, "INSERT INTO traces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        SB_VALUES(SB_INTEGER(step), SB_INTEGER(part->ops->stage), SB_INTEGER(part->ops->shard), SB_INTEGER(part->start),
                  SB_INTEGER(program), SB_INTEGER(arguments), SB_INTEGER(shapes),
                  SB_BLOB(sb_text_string(&writer->packed), writer->packed.length),
                  SB_BLOB(part->ops->sketched ? writer->sketches.bytes : NULL, writer->sketches.length)));
}

static bool is_same_stage(const sb_op_record *a, const sb_op_record *b) {
    return a->stage == b->stage && a->shard == b->shard;
}

// Long lists are cut where their content says, so that two which differ in a few ops share all other stretches.
static bool begins_stretch(const sb_op_record *op) {
    return sb_hash_mix(sb_hash_text(0, op->inputs, strlen(op->inputs))) % CUT_ODDS == 0;
}

sb_status sb_trace_write(sb_trace_writer *writer, int64_t step, int64_t start, const sb_trace *trace) {
    for (const sb_op_record *op = trace->ops, *end = op ? op + trace->op_count : NULL; op < end;) {
        stretch part = {.ops = op, .outputs = trace->outputs + op->first_output, .start = start};
        do {
            part.op_count++;
            part.output_count += op++->output_count;
        } while (op < end && is_same_stage(op, part.ops) && (part.op_count < LEAST_STRETCH || !begins_stretch(op)));
        SB_TRY(write_stretch(writer, step, &part));
        start = op < end && is_same_stage(op, part.ops) ? start + part.op_count : 0;
    }
    return SB_OK;
}

void sb_trace_writer_release(sb_trace_writer *writer) {
    sb_text_release(&writer->words);
    sb_text_release(&writer->packed);
    sb_text_release(&writer->sketches);
}
