#include "compare/machine.h"

#include "base/text.h"
#include "compare/causes.h"
#include "compare/differences.h"
#include "compare/kernels.h"

// TF32 keeps 11 bits of each input, which moves a result by some 1e-4. A gap below this is not its doing.
static const double rounding_size = 2e-6;

// What each run computed the differing tensor with.
typedef struct {
    const sb_kernel_record *kernel[2]; // both NULL if that is not known
    bool exact[2];
    bool at_op;
    sb_run run[2]; // as they were in the stretches that did the work
    sb_differences machines;
} suspects;

static suspects suspects_of(sb_verdict *verdict, const sb_finding *finding) {
    int64_t step = finding->step + (finding->phase == SB_PHASE_EVALUATION);
    suspects from = {0};
    for (int side = 0; side < 2; side++)
        from.run[side] = sb_run_during(verdict->run[side], sb_run_stretch_at(verdict->run[side], step));
    from.machines =
        sb_differing_environments(&verdict->arena, &from.run[0].header.environment, &from.run[1].header.environment);
    return from;
}

static bool cite_machines(sb_verdict *verdict, const suspects *from, sb_finding *finding, const char *role,
                          const char *suffix) {
    int64_t before = finding->evidence.count;
    for (int64_t i = 0; i < from->machines.count; i++) {
        const sb_difference *difference = &from->machines.items[i];
        if (sb_equal(difference->role, role) && sb_ends_with(difference->key, suffix))
            sb_differences_add(&verdict->arena, &finding->evidence, *difference);
    }
    return finding->evidence.count > before;
}

static void cite_kernels(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    const sb_kernel_record *a = from->kernel[0], *b = from->kernel[1];
    if (!a || (sb_kernels_are_alike(a, b) && !sb_is_racy(a)))
        return;
    sb_arena *arena = &verdict->arena;
    sb_cite_values(verdict, finding, from->at_op ? "kernel" : sb_arena_format(arena, "kernel of %s", a->output),
                   a->kernel, b->kernel);
    if (sb_uses_tf32(a) != sb_uses_tf32(b))
        sb_cite_values(verdict, finding, "kernel.math", sb_uses_tf32(a) ? "tf32" : "fp32",
                       sb_uses_tf32(b) ? "tf32" : "fp32");
}

// The first is in the kernel's name.
static void cite_settings(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    const sb_kernel_record *a = from->kernel[0], *b = from->kernel[1];
    if (!a || !sb_is_same_library(a, b))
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
    for (int64_t i = 0; i < from->machines.count; i++) {
        const sb_difference *difference = &from->machines.items[i];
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
    cite_machines(verdict, from, finding, SB_ROLE_MACHINE, "");
    finding->confidence = from->at_op ? SB_MEDIUM : SB_LOW;
    finding->should_repeat = true;
    sb_conclude(finding, SB_CAUSE_HARDWARE, "exact kernels disagree, so one run departs from exact mode",
                "run 'samebits doctor' on both machines, and repeat both runs: one that differs from itself points to "
                "faulty memory or a faulty processor; if each repeats, report the two files as a bug");
}

static const char *with_capability(sb_verdict *verdict, const suspects *from, int side) {
    const sb_run *run = &from->run[side];
    if (from->kernel[side] && from->kernel[side]->shard > 0) // the run's own entries are rank 0's
        return sb_arena_format(&verdict->arena, "%s (on the rank of shard %lld)", run->path,
                               (long long)from->kernel[side]->shard);
    const char *capability = sb_entries_value(&run->header.environment, "gpu.capability");
    return *capability ? sb_arena_format(&verdict->arena, "%s (%s mode, compute capability %s)", run->path,
                                         run->header.mode, capability)
                       : sb_arena_format(&verdict->arena, "%s (on the CPU)", run->path);
}

static void blame_precision(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    int side = sb_uses_tf32(from->kernel[1]);
    sb_cite_some(verdict, finding, SB_ROLE_MODE, NULL, "mode");
    cite_machines(verdict, from, finding, SB_ROLE_KERNELS, "gpu.capability");
    cite_machines(verdict, from, finding, SB_ROLE_KERNELS, "TF32_OVERRIDE");
    cite_settings(verdict, from, finding);
    sb_conclude(finding, SB_CAUSE_PRECISION,
                sb_arena_format(&verdict->arena, "TF32 is in use%s%s in %s, not in %s", from->at_op ? "" : " for ",
                                from->at_op ? "" : from->kernel[side]->place, with_capability(verdict, from, side),
                                with_capability(verdict, from, !side)),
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
    if (sb_uses_tf32(from->kernel[0]) != sb_uses_tf32(from->kernel[1]) && !(finding->size < rounding_size)) {
        blame_precision(verdict, from, finding);
        return;
    }

    bool other_kernel = from->exact[0] != from->exact[1] ||
                        (from->kernel[0] && !sb_kernels_are_alike(from->kernel[0], from->kernel[1]));
    if (other_kernel)
        sb_cite_some(verdict, finding, SB_ROLE_MODE, NULL, "mode");
    // Against an exact kernel, what steers the vendor's is only one run's, and beside the point.
    bool steered = from->exact[0] == from->exact[1] && cite_steering(verdict, from, finding);
    cite_settings(verdict, from, finding);
    if (!other_kernel && sb_is_racy(from->kernel[0])) { // making the machines alike would not help
        finding->confidence = steered ? SB_MEDIUM : finding->confidence;
        sb_conclude(finding, SB_CAUSE_RACE,
                    "the kernel is the same in both, and its vendor marks it as not deterministic",
                    "run both with --mode exact for equal bits; --mode vendor repeats on one machine");
    } else if (other_kernel || steered) {
        bool can_pin = !steered && from->kernel[0] && sb_is_same_library(from->kernel[0], from->kernel[1]) &&
                       !sb_is_racy(from->kernel[0]);
        sb_conclude(finding, SB_CAUSE_KERNEL, "the same sum was rounded in another order",
                    can_pin ? sb_arena_format(&verdict->arena, "%s; or repeat one run's choices with --kernels-from %s",
                                              use_exact, verdict->run[0]->path)
                            : use_exact);
    } else if (cite_machines(verdict, from, finding, SB_ROLE_MACHINE, "")) {
        finding->confidence = SB_LOW;
        sb_conclude(finding, SB_CAUSE_KERNEL,
                    "the vendor's kernel has the same name in both, but ran on another machine or build", use_exact);
    } else {
        finding->confidence = from->at_op ? SB_MEDIUM : SB_LOW;
        finding->should_repeat = from->at_op;
        sb_conclude(finding, SB_CAUSE_RACE, "the same kernel, machine and settings gave another result", use_exact);
    }
}

static const char *describe_sum(sb_verdict *verdict, const sb_kernel_record *all_reduce) {
    return all_reduce ? sb_arena_format(&verdict->arena, "%s, %s", all_reduce->kernel, all_reduce->settings)
                      : "the tree over the shards";
}

static bool blame_all_reduce(sb_verdict *verdict, const suspects *from, sb_finding *finding) {
    const char *a = describe_sum(verdict, sb_all_reduce_of(&from->run[0])),
               *b = describe_sum(verdict, sb_all_reduce_of(&from->run[1]));
    if (sb_equal(a, b))
        return false;
    cite_machines(verdict, from, finding, SB_ROLE_MACHINE, SB_RANKS_KEY);
    sb_cite_values(verdict, finding, "sum of gradients", a, b);
    finding->confidence = from->at_op ? SB_HIGH : SB_MEDIUM;
    finding->only_reorders = true;
    return sb_conclude(finding, SB_CAUSE_DISTRIBUTION, "the shards' gradients were added in another order",
                       "run both with --mode exact, in which the number of ranks changes no bit");
}

void sb_blame_machine_at_root(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    suspects from = suspects_of(verdict, finding);
    from.at_op = true;
    if (finding->phase == SB_PHASE_REDUCE && blame_all_reduce(verdict, &from, finding))
        return;
    for (int side = 0; side < 2; side++) {
        const sb_op_record *op = at->root.op[side];
        from.kernel[side] =
            sb_kernel_behind(&from.run[side], &at->record[side], op, at->trace[side].outputs[op->first_output].shape,
                             at->root.output[side]->name);
        from.exact[side] = !from.kernel[side] || sb_names_exact_kernel(from.kernel[side]->kernel);
    }
    if (!from.kernel[0] || !from.kernel[1])
        from.kernel[0] = from.kernel[1] = NULL;
    blame(verdict, &from, finding);
}

// Higher for a likelier cause. A step's loss would all but surely have shown a difference in its forward pass.
static int suspicion(const sb_kernel_record *a, const sb_kernel_record *b, sb_phase phase) {
    int kind = sb_uses_tf32(a) != sb_uses_tf32(b) ? 3 : !sb_kernels_are_alike(a, b) ? 2 : sb_is_racy(a) ? 1 : 0;
    return kind > 0 && a->phase == phase ? kind + 3 : kind;
}

void sb_blame_machine_in_phase(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    suspects from = suspects_of(verdict, finding);
    for (int side = 0; side < 2; side++)
        from.exact[side] = sb_equal(from.run[side].header.mode, "exact");
    int most = 0, side = from.exact[0] && !from.exact[1]; // an exact run does not list all its kernels
    const sb_run *run = &from.run[side];
    for (const sb_kernel_record *a = run->kernels; a < run->kernels + run->kernel_count; a++) {
        if (a->phase > finding->phase || !sb_kernel_ran_in(run, at ? &at->record[side] : NULL, a))
            continue;
        const sb_kernel_record *b = sb_kernel_for_same_work(&verdict->arena, &from.run[!side], a);
        int mine = b ? suspicion(a, b, finding->phase) : 0;
        if (mine > most || (mine == most && most > 0 && a->step > from.kernel[side]->step)) { // the older agreed
            most = mine;
            from.kernel[side] = a;
            from.kernel[!side] = b;
        }
    }
    if (most > 0 || finding->phase != SB_PHASE_BACKWARD || !blame_all_reduce(verdict, &from, finding))
        blame(verdict, &from, finding);
}

// The other run's kernel for the same work. Where the shapes differ too, they may be why only one kernel has TF32, so
// then a kernel counts only if that run has TF32 nowhere.
static const sb_kernel_record *rival_of(sb_arena *arena, const sb_kernel_record *kernel, const sb_run *other,
                                        const sb_step_record *step) {
    const sb_kernel_record *rival = sb_kernel_for_same_work(arena, other, kernel);
    if (rival)
        return rival;
    for (const sb_kernel_record *each = other->kernels; each < other->kernels + other->kernel_count; each++) {
        if (sb_uses_tf32(each))
            return NULL;
        if (each->phase == kernel->phase && sb_equal(each->output, kernel->output) &&
            sb_kernel_ran_in(other, step, each))
            rival = each;
    }
    return rival;
}

bool sb_blame_tf32(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    suspects from = suspects_of(verdict, finding);
    for (int side = 0; side < 2; side++) {
        const sb_run *run = &from.run[side];
        for (const sb_kernel_record *mine = run->kernels; mine < run->kernels + run->kernel_count; mine++) {
            if (mine->phase != finding->phase || !sb_uses_tf32(mine) || !sb_kernel_ran_in(run, &record[side], mine))
                continue;
            from.kernel[side] = mine;
            from.kernel[!side] = rival_of(&verdict->arena, mine, &from.run[!side], &record[!side]);
            if (!from.kernel[!side] || sb_uses_tf32(from.kernel[!side]))
                continue;
            finding->op = mine->op;
            finding->where = mine->place;
            cite_kernels(verdict, &from, finding);
            blame_precision(verdict, &from, finding);
            return true;
        }
    }
    return false;
}
