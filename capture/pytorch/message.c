#include "capture/pytorch/message.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <unistd.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/json.h"
#include "base/numbers.h"

#define FAIL_GARBLED(what) SB_FAIL(SB_INVALID, "the recorder sent %s; is it from another version of samebits?", what)

int64_t sb_message_length(const void *frame) {
    uint32_t lengths[2];
    memcpy(lengths, frame, sizeof lengths);
    return (int64_t)SB_MESSAGE_PREFIX + lengths[0] + lengths[1];
}

sb_status sb_message_parse(const void *frame, sb_message *message) {
    uint32_t lengths[2];
    memcpy(lengths, frame, sizeof lengths);
    const char *text = (const char *)frame + SB_MESSAGE_PREFIX;
    *message = (sb_message){frame, sb_message_length(frame), NULL, (const uint8_t *)text + lengths[0], lengths[1]};
    SB_TRY(sb_json_read(text, lengths[0], JSON_ALLOW_NUL, NULL, &message->head));
    return message->head ? SB_OK : FAIL_GARBLED("a message that cannot be read");
}

void sb_message_release(sb_message *message) {
    json_decref(message->head);
}

static const char *text_of(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

static const char *text_at(const json_t *array, size_t index) {
    return text_of(json_array_get(array, index));
}

static uint64_t bits_at(const json_t *array, size_t index) {
    return (uint64_t)json_integer_value(json_array_get(array, index));
}

const char *sb_field_text(const json_t *object, const char *key) {
    return text_of(json_object_get(object, key));
}

int64_t sb_field_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static sb_status read_phase(const char *name, sb_phase *phase) {
    int index = sb_word_index(name, sb_phase_names);
    *phase = index < 0 ? SB_PHASE_SETUP : (sb_phase)index;
    return index < 0 ? FAIL_GARBLED("an unknown phase") : SB_OK;
}

const char *sb_anonymous_text(sb_arena *arena, const char *text) {
    enum { SHORTEST_HOST = 4 }; // a shorter name is more likely to be there by chance
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    size_t length = strlen(host);
    text = sb_anonymous_path(arena, text);
    if (length < SHORTEST_HOST || sb_equal(host, "localhost"))
        return text;
    for (const char *at = strstr(text, host); at; at = strstr(at + 1, host)) {
        int kept = (int)(at - text);
        if ((kept > 0 && isalnum((unsigned char)at[-1])) || isalnum((unsigned char)at[length]))
            continue;
        text = sb_arena_format(arena, "%.*sHOST%s", kept, text, at + length);
        if (arena->failed)
            break;
        at = text + kept;
    }
    return text;
}

static sb_status write_entry(sb_writer *writer, sb_list list, const json_t *row) {
    sb_arena arena = {0};
    // A host may be named like a key, or like a library; only these two lists hold free text.
    const char *key = text_at(row, 0), *value = text_at(row, 1);
    sb_entry entry = {list == SB_LIST_REMARKS ? sb_anonymous_text(&arena, key) : sb_anonymous_path(&arena, key),
                      list == SB_LIST_CONFIG ? sb_anonymous_text(&arena, value) : sb_anonymous_path(&arena, value),
                      text_at(row, 2)};
    sb_status status = arena.failed ? SB_NO_MEMORY : sb_writer_set_entry(writer, list, &entry);
    sb_arena_release(&arena);
    return status;
}

sb_status sb_write_facts(sb_writer *writer, const json_t *head) {
    static const char *const lists[SB_LIST_COUNT] = {"run", "config", "environment", "seeds", "remarks"};
    size_t i;
    json_t *row;
    for (sb_list list = 0; list < SB_LIST_COUNT; list++) {
        json_array_foreach(json_object_get(head, lists[list]), i, row) {
            SB_TRY(write_entry(writer, list, row));
        }
    }
    json_array_foreach(json_object_get(head, "kernels"), i, row) {
        sb_kernel_record kernel = {.op = text_at(row, 1),
                                   .place = text_at(row, 2),
                                   .shape = text_at(row, 3),
                                   .primitive = "",
                                   .kernel = text_at(row, 4),
                                   .settings = "",
                                   .problem = text_at(row, 5),
                                   .output = ""};
        SB_TRY(read_phase(text_at(row, 0), &kernel.phase));
        SB_TRY(sb_writer_add_kernel(writer, &kernel));
    }
    return SB_OK;
}

// The binary data that has not been used yet.
typedef struct {
    const uint8_t *next;
    int64_t left;
} cursor;

static sb_status take(cursor *data, void *items, int64_t count, size_t item_size) {
    if (count < 0 || count > data->left / (int64_t)item_size)
        return FAIL_GARBLED("too little data");
    memcpy(items, data->next, (size_t)count * item_size);
    data->next += count * (int64_t)item_size;
    data->left -= count * (int64_t)item_size;
    return SB_OK;
}

static sb_status take_word(cursor *words, const char **word) {
    const uint8_t *end = memchr(words->next, 0, (size_t)words->left);
    if (!end)
        return FAIL_GARBLED("an op that is cut short");
    *word = (const char *)words->next;
    words->left -= end + 1 - words->next;
    words->next = end + 1;
    return SB_OK;
}

static sb_status read_op(sb_arena *arena, sb_op_record op, cursor *words, cursor *prints, sb_trace *trace) {
    const char *phase, **fields[] = {&phase, &op.op, &op.place, &op.source, &op.inputs, &op.arguments};
    for (int i = 0; i < SB_COUNT(fields); i++)
        SB_TRY(take_word(words, fields[i]));
    SB_TRY(read_phase(phase, &op.phase));
    SB_TRY(sb_trace_add_op(arena, trace, op));
    for (;;) {
        sb_output_record output = {0};
        SB_TRY(take_word(words, &output.name));
        if (!*output.name)
            return SB_OK;
        SB_TRY(take_word(words, &output.shape));
        SB_TRY(take(prints, &output.fingerprint, 1, sizeof output.fingerprint));
        SB_TRY(sb_trace_add_output(arena, trace, output));
    }
}

static sb_status read_ops(sb_arena *arena, const json_t *head, int shard, cursor *data, sb_trace *trace) {
    cursor words = {data->next, sb_field_integer(head, "op_bytes")};
    if (words.left < 0 || words.left > data->left)
        return FAIL_GARBLED("too little data");
    *data = (cursor){data->next + words.left, data->left - words.left};
    sb_op_record op = {
        .stage = SB_STAGE_SHARD, .shard = shard, .sketched = json_is_true(json_object_get(head, "sketched"))};
    while (words.left > 0)
        SB_TRY(read_op(arena, op, &words, data, trace));
    return SB_OK;
}

static sb_status write_stretch(sb_arena *arena, sb_writer *writer, const sb_message *message, int64_t step, int shard,
                               int64_t *op_count) {
    cursor data = {message->data, message->data_length};
    sb_trace trace = {0};
    SB_TRY(read_ops(arena, message->head, shard, &data, &trace));
    SB_TRY(sb_writer_add_ops(writer, step, *op_count, &trace));
    *op_count += trace.op_count;

    sb_sample_list samples = {sb_field_text(message->head, "names"), NULL, sb_field_integer(message->head, "samples")};
    uint64_t *hashes = sb_arena_allocate(arena, data.left / 8, 8);
    if (!hashes)
        return SB_NO_MEMORY;
    SB_TRY(take(&data, hashes, samples.count, sizeof *hashes));
    samples.hashes = hashes;
    if (samples.count > 0)
        SB_TRY(sb_writer_add_samples(writer, step, shard, &samples));

    sb_results results = {.count = data.left / (int64_t)sizeof(sb_result)};
    results.items = sb_arena_allocate(arena, results.count, sizeof(sb_result));
    if (!results.items)
        return SB_NO_MEMORY;
    SB_TRY(take(&data, results.items, results.count, sizeof(sb_result)));
    return results.count > 0 ? sb_writer_add_results(writer, step, shard, &results) : SB_OK;
}

sb_status sb_write_stretch(sb_writer *writer, const sb_message *message, int64_t step, int shard, int64_t *op_count) {
    sb_arena arena = {0};
    sb_status status = write_stretch(&arena, writer, message, step, shard, op_count);
    sb_arena_release(&arena);
    return status;
}

// What all ranks agree on, as they should on the weights, keeps its hash: it then compares with one rank's.
static uint64_t merge_hashes(const json_t *records, sb_part part) {
    uint64_t first = 0, all = 0;
    bool alike = true;
    size_t i;
    json_t *record;
    json_array_foreach(records, i, record) {
        uint64_t hash = bits_at(json_object_get(record, "hashes"), part);
        first = i == 0 ? hash : first;
        alike &= hash == first;
        all = sb_hash_append(all, hash);
    }
    return alike ? first : all;
}

// Reals travel as their bits, since JSON has no NaN.
static double real_field(const json_t *record, const char *key) {
    return sb_double_from_bits((uint64_t)sb_field_integer(record, key));
}

sb_status sb_write_step(sb_writer *writer, const json_t *records, int64_t step, sb_digest *chain) {
    const json_t *first = json_array_get(records, 0);
    double lr = real_field(first, "lr");
    sb_step_record merged = {.step = step,
                             .epoch = sb_field_integer(first, "epoch"),
                             .lr = isnan(lr) ? 0 : lr,
                             .settings = sb_field_text(first, "settings")};
    size_t i;
    json_t *item;
    json_array_foreach(records, i, item) {
        merged.loss += real_field(item, "loss") / (double)json_array_size(records);
        merged.sample_count += sb_field_integer(item, "samples");
    }
    for (sb_part part = 0; part < SB_PART_COUNT; part++)
        merged.hash[part] = merge_hashes(records, part);
    sb_chain_extend(chain, &merged);
    merged.chain = *chain;
    SB_TRY(sb_writer_add_step(writer, &merged, &(sb_trace){0}));

    const char *name;
    json_object_foreach(json_object_get(first, "losses"), name, item) {
        sb_metric_record part = {step, name, sb_double_from_bits((uint64_t)json_integer_value(item)), ""};
        SB_TRY(sb_writer_add_metric(writer, &part));
    }
    json_object_foreach(json_object_get(first, "metrics"), name, item) {
        sb_metric_record metric = {step, name, sb_double_from_bits(bits_at(item, 1)), text_at(item, 0)};
        if (!json_object_get(json_object_get(first, "losses"), name))
            SB_TRY(sb_writer_add_metric(writer, &metric));
    }
    return SB_OK;
}
