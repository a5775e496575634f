#include "compare/kernels.h"

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"

bool sb_uses_tf32(const sb_kernel_record *kernel) {
    return kernel && sb_says_tf32(kernel->settings);
}

bool sb_is_racy(const sb_kernel_record *kernel) {
    return kernel && sb_says_racy(kernel->settings);
}

bool sb_kernels_are_alike(const sb_kernel_record *a, const sb_kernel_record *b) {
    return (sb_names_exact_kernel(a->kernel) && sb_names_exact_kernel(b->kernel)) ||
           (sb_equal(a->kernel, b->kernel) && sb_equal(a->settings, b->settings));
}

bool sb_is_same_library(const sb_kernel_record *a, const sb_kernel_record *b) {
    return strncmp(a->kernel, b->kernel, strcspn(a->kernel, " ") + 1) == 0;
}

// Within bounds, whatever a damaged file says.
static int64_t shard_count(const sb_run *run, const sb_step_record *step) {
    int64_t shards = 1;
    for (int64_t i = 0; i < run->header.config.count; i++)
        if (sb_equal(run->header.config.items[i].role, SB_ROLE_SHARDS))
            sb_parse_integer(run->header.config.items[i].value, &shards);
    return sb_max(sb_min(sb_min(shards, step->sample_count), INT32_MAX), 1);
}

// Where images change their size, an op has a kernel for each. Its first output's shape tells them apart, and failing
// that, runs likeliest part over the newest.
static bool fits_better(const sb_kernel_record *kernel, const sb_kernel_record *best, const char *shape) {
    if (sb_equal(kernel->shape, shape) != sb_equal(best->shape, shape))
        return sb_equal(kernel->shape, shape);
    return kernel->shard != best->shard ? kernel->shard > best->shard : kernel->step >= best->step;
}

// Any of an op's kernels that is not a product or a convolution is exact, so one of those stands for all.
const sb_kernel_record *sb_kernel_behind(const sb_run *run, const sb_step_record *step, const sb_op_record *op,
                                         const char *shape, const char *output) {
    int64_t batch = step->sample_count, shards = shard_count(run, step),
            shard = sb_min(sb_max(op->shard, 0), shards - 1);
    int64_t samples = sb_part_start(batch, shards, shard + 1) - sb_part_start(batch, shards, shard);
    const sb_kernel_record *chosen = NULL, *other = NULL;
    for (const sb_kernel_record *kernel = run->kernels; kernel < run->kernels + run->kernel_count; kernel++) {
        if (kernel->phase != op->phase || !sb_equal(kernel->place, op->place) || !sb_equal(kernel->op, op->op) ||
            (kernel->shard != 0 && kernel->shard != shard) || kernel->step > step->step)
            continue;
        if (kernel->samples == samples && sb_equal(kernel->output, output) &&
            (!chosen || fits_better(kernel, chosen, shape)))
            chosen = kernel;
        other = *kernel->problem ? other : kernel;
    }
    return chosen ? chosen : other;
}

const sb_kernel_record *sb_kernel_for_same_work(sb_arena *arena, const sb_run *run, const sb_kernel_record *kernel) {
    const sb_kernel_record *listed = sb_run_find_kernel(run, kernel->problem, kernel->phase, kernel->place);
    if (listed || !*kernel->problem || !sb_equal(run->header.mode, "exact") || run->kernel_count == 0)
        return listed;
    sb_kernel_record *implied = sb_arena_allocate(arena, 1, sizeof *implied);
    if (implied) {
        *implied = *kernel;
        implied->kernel = run->kernels->kernel;
        implied->settings = "";
        implied->shard = 0;
    }
    return implied;
}

const sb_kernel_record *sb_all_reduce_of(const sb_run *run) {
    for (const sb_kernel_record *kernel = run->kernels; kernel < run->kernels + run->kernel_count; kernel++)
        if (sb_equal(kernel->primitive, SB_ALL_REDUCE))
            return kernel;
    return NULL;
}

bool sb_kernel_ran_in(const sb_run *run, const sb_step_record *step, const sb_kernel_record *kernel) {
    if (!*kernel->problem || (kernel->phase == SB_PHASE_EVALUATION) != !step)
        return false;
    if (!step)
        return true;
    if (kernel->step > step->step)
        return false;
    int64_t shards = shard_count(run, step), least = step->sample_count / shards;
    return kernel->samples == least || (step->sample_count % shards != 0 && kernel->samples == least + 1);
}
