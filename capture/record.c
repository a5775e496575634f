#include "capture/record.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "base/numbers.h"

const char *const sb_phase_names[] = {"setup",  "data",      "forward",    "backward",
                                      "reduce", "optimizer", "evaluation", NULL};
const char *const sb_run_state_names[] = {"unfinished", "complete", "interrupted", "failed", NULL};

const sb_data_record *sb_find_data(const sb_run_header *header, const char *name) {
    for (int64_t i = 0; i < header->data_count; i++)
        if (sb_equal(header->data[i].name, name))
            return &header->data[i];
    return NULL;
}

uint64_t sb_sample_file_content(const sb_digest *digest) {
    return __builtin_bswap64(sb_load_le(digest->bytes, 8));
}

uint64_t sb_canonical_bits(double value) {
    return isnan(value) ? 0x7FF8000000000000U : sb_double_bits(value);
}

void sb_chain_extend(sb_digest *chain, const sb_step_record *step) {
    const uint64_t fields[] = {(uint64_t)step->step,        step->hash[SB_PART_INPUTS],  sb_canonical_bits(step->loss),
                               step->hash[SB_PART_WEIGHTS], step->hash[SB_PART_BUFFERS], step->hash[SB_PART_OUTPUTS]};
    uint8_t link[sizeof chain->bytes + sizeof fields];
    memcpy(link, chain->bytes, sizeof chain->bytes);
    for (size_t i = 0; i < SB_COUNT(fields); i++)
        sb_store_le(link + sizeof chain->bytes + 8 * i, fields[i], 8);
    *chain = sb_sha256_of(link, sizeof link - (step->hash[SB_PART_OUTPUTS] ? 0 : 8));
}

int sb_metric_order(const sb_metric_record *a, const sb_metric_record *b) {
    return a->step != b->step ? (a->step > b->step) - (a->step < b->step) : strcmp(a->name, b->name);
}

bool sb_logged_values_differ(const sb_metric_record *a, const sb_metric_record *b) {
    if (isnan(a->value) || isnan(b->value))
        return isnan(a->value) != isnan(b->value);
    // One number is always printed the same way to the same digits.
    if (a->rounding == b->rounding || isinf(a->value) || isinf(b->value))
        return a->value != b->value;
    double parsing = 0x1p-51 * fabs(a->value); // what reading decimals into doubles adds
    return fabs(a->value - b->value) > a->rounding + b->rounding + parsing;
}

sb_status sb_trace_add_op(sb_arena *arena, sb_trace *trace, sb_op_record op) {
    if (!sb_arena_reserve(arena, &trace->ops, &trace->op_capacity, trace->op_count + 1, sizeof op))
        return SB_NO_MEMORY;
    op.first_output = trace->output_count;
    op.output_count = 0;
    trace->ops[trace->op_count++] = op;
    return SB_OK;
}

sb_status sb_trace_add_output(sb_arena *arena, sb_trace *trace, sb_output_record output) {
    if (!sb_arena_reserve(arena, &trace->outputs, &trace->output_capacity, trace->output_count + 1, sizeof output))
        return SB_NO_MEMORY;
    trace->outputs[trace->output_count++] = output;
    trace->ops[trace->op_count - 1].output_count++;
    return SB_OK;
}

const char *sb_take_class(sb_arena *arena, const char **classes) {
    const char *line = *classes;
    int length = (int)strcspn(line, "\n");
    *classes += length + (line[length] == '\n');
    return sb_arena_format(arena, "%.*s", length, line);
}
