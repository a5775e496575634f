#include "compare/machine.h"

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "compare/causes.h"
#include "compare/differences.h"

// TF32 keeps 11 bits of each input, which moves a result by some 1e-4. A gap below this is not its doing.
static const double rounding_size = 2e-6;

// What each run computed the differing tensor with.
typedef struct {
    const sb_kernel_record *kernel[2]; // both NULL if that is not known
    bool exact[2];
    bool at_op;
} suspects;

static bool is_exact(const sb_kernel_record *kernel) {
    return sb_starts_with(kernel->kernel, SB_EXACT_KERNEL);
}

static bool uses_tf32(const sb_kernel_record *kernel) {
    return kernel && strstr(kernel->settings, SB_TF32_SETTING);
}

static bool is_racy(const sb_kernel_record *kernel) {
    return kernel && strstr(kernel->settings, SB_RACY_NOTE);
}

static bool are_alike(const sb_kernel_record *a, const sb_kernel_record *b) {
    return (is_exact(a) && is_exact(b)) || (sb_equal(a->kernel, b->kernel) && sb_equal(a->settings, b->settings));
}

static bool is_same_library(const sb_kernel_record *a, const sb_kernel_record *b) {
    return strncmp(a->kernel, b->kernel, strcspn(a->kernel, " ") + 1) == 0;
}

static void cite_kernels(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    const sb_kernel_record *a = from->kernel[0], *b = from->kernel[1];
    if (!a || (are_alike(a, b) && !is_racy(a)))
        return;
    sb_arena *arena = &verdict->arena;
    sb_cite_values(verdict, finding, from->at_op ? "kernel" : sb_arena_format(arena, "kernel of %s", a->output),
                   a->kernel, b->kernel);
    if (uses_tf32(a) != uses_tf32(b))
        sb_cite_values(verdict, finding, "kernel.math", uses_tf32(a) ? "tf32" : "fp32", uses_tf32(b) ? "tf32" : "fp32");
}

// The first is in the kernel's name.
static void cite_settings(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    const sb_kernel_record *a = from->kernel[0], *b = from->kernel[1];
    if (!a || !is_same_library(a, b))
        return;
    sb_differences settings = sb_differing_words(&verdict->arena, a->settings + strcspn(a->settings, " "),
                                                 b->settings + strcspn(b->settings, " "));
    for (const sb_difference *item = settings.items; item < settings.items + settings.count; item++)
        if (!sb_equal(item->key, "math"))
            sb_cite_values(verdict, finding, sb_arena_format(&verdict->arena, "kernel.%s", item->key), item->value[0],
                           item->value[1]);
}

// The differences in GPU, library and variables that reach these kernels.
static bool cite_steering(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    int64_t before = finding->evidence.count;
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *difference = &verdict->differences.items[i];
        if (!sb_starts_with(difference->role, SB_ROLE_KERNELS))
            continue;
        const char *library = difference->role + strlen(SB_ROLE_KERNELS);
        library += strspn(library, " ");
        if (!from->kernel[0] || sb_starts_with(from->kernel[0]->kernel, library) ||
            sb_starts_with(from->kernel[1]->kernel, library))
            sb_differences_add(&verdict->arena, &finding->evidence, *difference);
    }
    return finding->evidence.count > before;
}

static void blame_exact(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    if (sb_cite_some(verdict, finding, SB_ROLE_MODE, NULL, "numerics")) {
        sb_conclude(finding, SB_CAUSE_KERNEL, "the runs follow different versions of the numerics",
                    "run both with the same version of samebits");
        return;
    }
    sb_cite(verdict, finding, SB_ROLE_MACHINE);
    finding->confidence = from->at_op ? SB_MEDIUM : SB_LOW;
    sb_conclude(finding, SB_CAUSE_HARDWARE, "exact kernels disagree, so one run departs from exact mode",
                "run 'samebits doctor' on both machines, and repeat both runs: one that differs from itself points to "
                "faulty memory or a faulty processor; if each repeats, report the two files as a bug");
}

static const char *with_capability(sb_verdict *verdict, int side) {
    const sb_run *run = verdict->run[side];
    const char *capability = sb_entries_value(&run->header.environment, "gpu.capability");
    return *capability ? sb_arena_format(&verdict->arena, "%s (%s mode, compute capability %s)", run->path,
                                         run->header.mode, capability)
                       : sb_arena_format(&verdict->arena, "%s (on the CPU)", run->path);
}

static void blame_precision(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    int side = uses_tf32(from->kernel[1]);
    sb_cite_some(verdict, finding, SB_ROLE_MODE, NULL, "mode");
    sb_cite_some(verdict, finding, SB_ROLE_KERNELS, NULL, "gpu.capability");
    sb_cite_some(verdict, finding, SB_ROLE_KERNELS, NULL, "TF32_OVERRIDE");
    cite_settings(verdict, from, finding);
    sb_conclude(finding, SB_CAUSE_PRECISION,
                sb_arena_format(&verdict->arena, "TF32 is in use in %s, not in %s", with_capability(verdict, side),
                                with_capability(verdict, !side)),
                "run both with --mode exact for equal bits; --mode vendor turns TF32 off, which would shrink this gap "
                "to rounding");
}

static void blame(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    static const char use_exact[] = "run both with --mode exact for equal bits";
    if (from->exact[0] && from->exact[1]) {
        blame_exact(verdict, from, finding);
        return;
    }
    finding->confidence = from->at_op ? SB_HIGH : SB_MEDIUM;
    cite_kernels(verdict, from, finding);
    if (uses_tf32(from->kernel[0]) != uses_tf32(from->kernel[1]) && !(finding->size < rounding_size)) {
        blame_precision(verdict, from, finding);
        return;
    }

    bool other_kernel =
        from->exact[0] != from->exact[1] || (from->kernel[0] && !are_alike(from->kernel[0], from->kernel[1]));
    if (other_kernel)
        sb_cite_some(verdict, finding, SB_ROLE_MODE, NULL, "mode");
    // Against an exact kernel, what steers the vendor's is only one run's, and beside the point.
    bool steered = from->exact[0] == from->exact[1] && cite_steering(verdict, from, finding);
    cite_settings(verdict, from, finding);
    if (other_kernel || steered) {
        bool can_pin = !steered && from->kernel[0] && is_same_library(from->kernel[0], from->kernel[1]) &&
                       !is_racy(from->kernel[0]);
        sb_conclude(finding, SB_CAUSE_KERNEL, "the same sum was rounded in another order",
                    can_pin ? sb_arena_format(&verdict->arena, "%s; or repeat one run's choices with --kernels-from %s",
                                              use_exact, verdict->run[0]->path)
                            : use_exact);
    } else if (is_racy(from->kernel[0])) {
        sb_conclude(finding, SB_CAUSE_RACE,
                    "the kernel is the same in both, and its vendor marks it as not deterministic",
                    "run both with --mode exact for equal bits; --mode vendor repeats on one machine");
    } else if (sb_cite(verdict, finding, SB_ROLE_MACHINE)) {
        finding->confidence = SB_LOW;
        sb_conclude(finding, SB_CAUSE_KERNEL,
                    "the vendor's kernel has the same name in both, but ran on another machine or build", use_exact);
    } else {
        finding->confidence = from->at_op ? SB_MEDIUM : SB_LOW;
        sb_conclude(finding, SB_CAUSE_RACE, "the same kernel, machine and settings gave another result", use_exact);
    }
}

// An op may have several kernels, and others again for another number of samples. Any that is not a product or a
// convolution is exact, so one of those stands for all.
static const sb_kernel_record *kernel_behind(const sb_run *run, const sb_op_record *op, const char *output,
                                             int64_t samples) {
    const sb_kernel_record *found = NULL;
    for (const sb_kernel_record *kernel = run->kernels; kernel < run->kernels + run->kernel_count; kernel++) {
        if (kernel->phase != op->phase || !sb_equal(kernel->place, op->place) || !sb_equal(kernel->op, op->op))
            continue;
        if (kernel->samples == samples && sb_equal(kernel->output, output))
            return kernel;
        found = *kernel->problem ? found : kernel;
    }
    return found;
}

static suspects by_modes(const sb_verdict *verdict) {
    return (suspects){
        .exact = {sb_equal(verdict->run[0]->header.mode, "exact"), sb_equal(verdict->run[1]->header.mode, "exact")}};
}

void sb_blame_machine_at_root(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    suspects from = {.at_op = true};
    for (int side = 0; side < 2; side++) {
        const sb_op_record *op = at->root.op[side];
        int64_t batch = at->record[side].sample_count, shards = sb_max(at->summary[side].shards, 1);
        int64_t shard = sb_min(sb_max(op->shard, 0), shards - 1); // whatever a damaged file says
        int64_t samples = sb_part_start(batch, shards, shard + 1) - sb_part_start(batch, shards, shard);
        from.kernel[side] = kernel_behind(verdict->run[side], op, at->root.output[side]->name, samples);
        from.exact[side] = !from.kernel[side] || is_exact(from.kernel[side]); // an op with none only passes values on
    }
    if (!from.kernel[0] || !from.kernel[1])
        from.kernel[0] = from.kernel[1] = NULL;
    blame(verdict, &from, finding);
}

static const sb_kernel_record *counterpart(const sb_run *run, const sb_kernel_record *of) {
    for (const sb_kernel_record *kernel = run->kernels; kernel < run->kernels + run->kernel_count; kernel++)
        if (kernel->phase == of->phase && sb_equal(kernel->problem, of->problem))
            return kernel;
    return NULL;
}

static bool ran_in(const sb_verdict *verdict, const sb_scene *at, sb_phase phase, const sb_kernel_record *kernel) {
    if (!at)
        return kernel->phase == SB_PHASE_EVALUATION;
    int64_t batch = at->record[0].sample_count, shards = 1;
    const sb_entries *config = &verdict->run[0]->header.config;
    for (int64_t i = 0; i < config->count; i++)
        if (sb_equal(config->items[i].role, SB_ROLE_SHARDS) && !sb_parse_integer(config->items[i].value, &shards))
            return false;
    shards = sb_max(sb_min(shards, batch), 1);
    return kernel->phase <= phase &&
           (kernel->samples == batch / shards || kernel->samples == sb_divide_up(batch, shards));
}

// Higher for a likelier cause. A step's loss would all but surely have shown a difference in its forward pass.
static int suspicion(const sb_kernel_record *a, const sb_kernel_record *b, sb_phase phase) {
    int kind = uses_tf32(a) != uses_tf32(b) ? 3 : !are_alike(a, b) ? 2 : is_racy(a) ? 1 : 0;
    return kind > 0 && a->phase == phase ? kind + 3 : kind;
}

void sb_blame_machine_in_phase(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    suspects from = by_modes(verdict);
    const sb_run *run = verdict->run[0];
    int most = 0;
    for (const sb_kernel_record *a = run->kernels; a < run->kernels + run->kernel_count; a++) {
        const sb_kernel_record *b =
            *a->problem && ran_in(verdict, at, finding->phase, a) ? counterpart(verdict->run[1], a) : NULL;
        if (b && suspicion(a, b, finding->phase) > most) {
            most = suspicion(a, b, finding->phase);
            from.kernel[0] = a;
            from.kernel[1] = b;
        }
    }
    blame(verdict, &from, finding);
}
