#include "engine/replay/verify.h"

#include "base/integers.h"
#include "capture/file_changes.h"
#include "engine/kernels/contract.h"

enum { MOST_REASONS = 4 };

typedef struct {
    const sb_repetition *of;
    sb_arena arena;
    const char *reasons;
    int reason_count;
} inquiry;

// The earliest in the step, or NULL.
static const char *differing_part(const sb_step_record *mine, const sb_step_record *theirs) {
    static const struct {
        sb_part part;
        const char *words;
    } parts[] = {{SB_PART_SAMPLES, "the choice of samples"},  {SB_PART_INPUTS, "the batch"},
                 {SB_PART_BUFFERS, "the running statistics"}, {SB_PART_NONE, "the loss"},
                 {SB_PART_GRADIENTS, "the gradients"},        {SB_PART_WEIGHTS, "the weights"},
                 {SB_PART_OPTIMIZER, "the optimizer's state"}};
    for (int i = 0; i < SB_COUNT(parts); i++) {
        sb_part part = parts[i].part;
        if (part == SB_PART_NONE ? sb_canonical_bits(mine->loss) != sb_canonical_bits(theirs->loss)
                                 : mine->hash[part] != theirs->hash[part])
            return parts[i].words;
    }
    return NULL;
}

static const char *describe_op(inquiry *self, const sb_op_record *op) {
    bool names_shard = op->stage == SB_STAGE_SHARD && self->of->config->shards > 1;
    return sb_arena_format(&self->arena, "%s (%s, %s%s)", op->place, op->op, sb_phase_names[op->phase],
                           names_shard ? sb_arena_format(&self->arena, ", shard %d", op->shard) : "");
}

// NULL if every op on record came out the same.
static const char *differing_op(inquiry *self, const sb_trace *mine, const sb_trace *theirs) {
    for (int64_t index = 0; index < theirs->op_count; index++) {
        const sb_op_record *recorded = &theirs->ops[index], *op = index < mine->op_count ? &mine->ops[index] : NULL;
        if (!op || !sb_equal(op->place, recorded->place) || !sb_equal(op->op, recorded->op) ||
            op->phase != recorded->phase || op->output_count != recorded->output_count)
            return sb_arena_format(&self->arena, "the order of ops, where the run has %s", describe_op(self, recorded));
        for (int64_t i = 0; i < op->output_count; i++) {
            const sb_output_record *output = &mine->outputs[op->first_output + i];
            if (output->fingerprint.hash != theirs->outputs[recorded->first_output + i].fingerprint.hash)
                return sb_arena_format(&self->arena, "the output %s of %s", output->name, describe_op(self, op));
        }
    }
    return NULL;
}

static void give_reason(inquiry *self, const char *reason) {
    if (++self->reason_count <= MOST_REASONS + 1)
        self->reasons = sb_arena_format(&self->arena, "%s%s%s", self->reasons, *self->reasons ? "; " : "",
                                        self->reason_count > MOST_REASONS ? "and more" : reason);
}

static void compare_value(inquiry *self, const char *key, const char *mine, const char *theirs) {
    if (!sb_equal(mine, theirs))
        give_reason(self, sb_arena_format(&self->arena, "%.100s is %.100s here and %.100s in the run", key,
                                          *mine ? mine : "absent", *theirs ? theirs : "absent"));
}

static bool reaches_bits(const sb_entry *entry) {
    return !sb_equal(entry->role, SB_ROLE_PLACEMENT) && !sb_equal(entry->role, SB_ROLE_IDLE) &&
           !sb_equal(entry->role, SB_ROLE_MACHINE) && !sb_equal(entry->role, SB_ROLE_STOPPING);
}

static void compare_entries(inquiry *self, const sb_entries *mine, const sb_entries *theirs) {
    for (const sb_entry *entry = theirs->items; entry < theirs->items + theirs->count; entry++)
        if (reaches_bits(entry) && self->reason_count <= MOST_REASONS)
            compare_value(self, entry->key, sb_entries_value(mine, entry->key), entry->value);
    for (const sb_entry *entry = mine->items; entry < mine->items + mine->count; entry++) {
        if (!reaches_bits(entry) || self->reason_count > MOST_REASONS)
            continue;
        const sb_entry *other = sb_entries_find(theirs, entry->key);
        if (!other || !reaches_bits(other))
            compare_value(self, entry->key, entry->value, other ? other->value : "");
    }
}

static void compare_data(inquiry *self) {
    const sb_run_header *header = &self->of->run->header;
    for (const sb_data_record *theirs = header->data; theirs < header->data + header->data_count; theirs++) {
        for (int i = 0; i < SB_CONTENT_COUNT; i++) {
            const sb_data_record *mine = &self->of->dataset->records[i];
            if (*mine->path && sb_equal(mine->name, theirs->name) && !sb_equal(mine->sha256, theirs->sha256))
                give_reason(self, sb_arena_format(&self->arena, "%s is not the run's %s", mine->path, mine->name));
        }
    }
    const char *change = sb_describe_other_files(&self->arena, self->of->run, &self->of->dataset->records[SB_IMAGES]);
    if (*change)
        give_reason(self, change);
    if (self->reason_count > 0)
        give_reason(self, "give the folder that holds the run's data with --set data.path=FOLDER");
}

static bool is_exact(const sb_run *run) {
    return sb_equal(run->header.mode, sb_mode_names[SB_MODE_EXACT]);
}

static void compare_kernels(inquiry *self, int64_t step) {
    const sb_run during = sb_run_during(self->of->run, sb_run_stretch_at(self->of->run, step)), *run = &during;
    if (run->header.numerics != SB_NUMERICS_VERSION)
        give_reason(self, sb_arena_format(&self->arena, "this samebits has numerics %d, and the run %lld",
                                          SB_NUMERICS_VERSION, (long long)run->header.numerics));
    for (int64_t i = 0; i < run->kernel_count; i++) {
        if (sb_says_racy(run->kernels[i].settings)) {
            give_reason(self, "the run had kernels that are not deterministic");
            break;
        }
    }
    const char *ranks = sb_entries_value(&run->header.environment, SB_RANKS_KEY);
    if (*ranks && !is_exact(run))
        give_reason(self, sb_arena_format(&self->arena,
                                          "its %.20s ranks added their gradients in an all-reduce, which one process "
                                          "cannot repeat",
                                          ranks));
    sb_entries here = {0};
    self->of->backend->describe(self->of->backend, &self->arena, &here);
    const sb_entries *there = &run->header.environment;
    const char *devices[] = {sb_entries_value(&here, "gpu"), sb_entries_value(there, "gpu")};
    if (!*devices[0] == !*devices[1])
        compare_entries(self, &here, there);
    else if (!is_exact(run))
        compare_value(self, "the device", *devices[0] ? devices[0] : "the CPU", *devices[1] ? devices[1] : "the CPU");
}

// Only what can reach the difference is named: no kernel touches the batch, and the data reaches nothing but that.
static const char *explain(inquiry *self, int64_t step, bool in_batch) {
    if (in_batch)
        compare_data(self);
    compare_entries(self, &self->of->config->resolved, &self->of->run->header.config);
    if (!in_batch)
        compare_kernels(self, step);
    if (in_batch || is_exact(self->of->run))
        return self->reason_count > 0 ? self->reasons
                                      : "the config and the data agree, so try 'samebits doctor' on both machines";
    return sb_arena_format(&self->arena, "%s%sa run in %s mode repeats only with the kernels of its own machine",
                           self->reasons, *self->reasons ? "; " : "", self->of->run->header.mode);
}

static sb_status verify(inquiry *self, const sb_step_record *step, const sb_trace *trace, int64_t *ops_on_record) {
    sb_run *run = self->of->run;
    sb_step_record recorded;
    SB_TRY(sb_run_read_step(run, step->step, &self->arena, &recorded));
    const char *part = differing_part(step, &recorded);
    if (!part && !ops_on_record)
        return SB_OK;

    sb_trace theirs = {0};
    SB_TRY(sb_run_read_trace(run, step->step, &self->arena, &theirs));
    const char *op = differing_op(self, trace, &theirs);
    if (ops_on_record)
        *ops_on_record = theirs.op_count;
    if (!part && !op)
        return SB_OK;
    bool in_batch = step->hash[SB_PART_SAMPLES] != recorded.hash[SB_PART_SAMPLES] ||
                    step->hash[SB_PART_INPUTS] != recorded.hash[SB_PART_INPUTS];
    const char *reasons = explain(self, step->step, in_batch);
    SB_TRY(sb_arena_status(&self->arena));
    return SB_FAIL(SB_INVALID, "cannot reproduce %s here: step %lld differs from the record, first in %s: %s",
                   run->path, (long long)step->step, op && !in_batch ? op : part, reasons);
}

sb_status sb_verify_step(const sb_repetition *repetition, const sb_step_record *step, const sb_trace *trace,
                         int64_t *ops_on_record) {
    inquiry self = {.of = repetition, .reasons = ""};
    sb_status status = verify(&self, step, trace, ops_on_record);
    sb_arena_release(&self.arena);
    return status;
}
