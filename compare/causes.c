#include "compare/causes.h"

#include <math.h>

#include "base/numbers.h"
#include "base/text.h"
#include "compare/align.h"
#include "compare/differences.h"

sb_finding sb_finding_at(int64_t step, sb_phase phase) {
    return (sb_finding){.step = step,
                        .phase = phase,
                        .shard = -1,
                        .size = NAN,
                        .observed = "",
                        .cause = SB_CAUSE_UNKNOWN,
                        .reason = "",
                        .advice = ""};
}

sb_status sb_add_finding(sb_verdict *verdict, sb_finding finding) {
    if (!sb_arena_reserve(&verdict->arena, &verdict->findings, &verdict->finding_capacity, verdict->finding_count + 1,
                          sizeof finding))
        return SB_NO_MEMORY;
    int64_t at = verdict->finding_count++;
    for (; at > 1; at--) { // the root stays first
        const sb_finding *before = &verdict->findings[at - 1];
        if (before->step < finding.step || (before->step == finding.step && before->phase <= finding.phase))
            break;
        verdict->findings[at] = *before;
    }
    verdict->findings[at] = finding;

    for (int64_t i = 0; i < verdict->differences.count; i++)
        for (int64_t j = 0; j < finding.evidence.count; j++)
            verdict->differences.items[i].is_evidence |=
                sb_equal(verdict->differences.items[i].key, finding.evidence.items[j].key) &&
                sb_equal(verdict->differences.items[i].section, finding.evidence.items[j].section);
    return sb_arena_status(&verdict->arena);
}

static bool conclude(sb_finding *finding, sb_cause cause, const char *reason, const char *advice) {
    finding->cause = cause;
    finding->reason = reason;
    finding->advice = advice;
    return true;
}

void sb_cite_values(sb_verdict *verdict, sb_finding *finding, const char *key, const char *a, const char *b) {
    sb_differences_add(&verdict->arena, &finding->evidence, (sb_difference){"step", key, .value = {a, b}});
}

// Cites the differences of one role, or those of them that belong to `owner` or whose key ends in `suffix`.
static bool cite_some(sb_verdict *verdict, sb_finding *finding, const char *role, const char *owner,
                      const char *suffix) {
    int64_t before = finding->evidence.count;
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *difference = &verdict->differences.items[i];
        if (sb_equal(difference->role, role) && (!owner || sb_equal(difference->owner, owner)) &&
            (!suffix || sb_ends_with(difference->key, suffix)))
            sb_differences_add(&verdict->arena, &finding->evidence, *difference);
    }
    return finding->evidence.count > before;
}

static bool cite(sb_verdict *verdict, sb_finding *finding, const char *role) {
    return cite_some(verdict, finding, role, NULL, NULL);
}

bool sb_blame_seed(sb_verdict *verdict, sb_finding *finding) {
    return cite(verdict, finding, SB_ROLE_SEED) &&
           conclude(finding, SB_CAUSE_SEED, "the generators were seeded differently", "give both runs the same seed");
}

static void cite_first_other_sample(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    for (int64_t i = 0;
         record[0].samples && record[1].samples && i < record[0].sample_count && i < record[1].sample_count; i++) {
        if (record[0].samples[i] == record[1].samples[i])
            continue;
        sb_arena *arena = &verdict->arena;
        sb_cite_values(verdict, finding, sb_arena_format(arena, "sample at place %lld", (long long)i),
                       sb_arena_format(arena, "%d", record[0].samples[i]),
                       sb_arena_format(arena, "%d", record[1].samples[i]));
        return;
    }
}

bool sb_blame_batch_size(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    if (record[0].sample_count == record[1].sample_count)
        return false;
    if (cite(verdict, finding, SB_ROLE_BATCH))
        return conclude(finding, SB_CAUSE_HYPERPARAMETER, "the batches differ in size",
                        "give both runs the same batch size; to fit less memory, raise train.shards in both");
    return cite(verdict, finding, SB_ROLE_REMAINDER) &&
           conclude(finding, SB_CAUSE_DATA_ORDER, "only one run trains on an epoch's short last batch",
                    "keep that batch in both runs, or drop it in both");
}

bool sb_blame_samples(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    if (!sb_part_differs(record, SB_PART_SAMPLES) || !cite(verdict, finding, SB_ROLE_SAMPLES))
        return false;
    cite_first_other_sample(verdict, record, finding);
    return conclude(finding, SB_CAUSE_DATA_ORDER, "the batches hold different samples",
                    "shuffle both runs' data in the same way");
}

bool sb_blame_content(sb_verdict *verdict, sb_finding *finding) {
    bool settings = cite(verdict, finding, SB_ROLE_INPUTS), files = cite(verdict, finding, SB_ROLE_TRAIN_CONTENT);
    bool order = cite(verdict, finding, SB_ROLE_TRAIN_ORDER);
    if (settings && (files || order)) // the batch's hash cannot tell which of them got there first
        return conclude(finding, SB_CAUSE_DATA_CONTENT, "the training data and its settings are not the same",
                        "give both runs the same data, augmentation and normalization");
    if (settings)
        return conclude(finding, SB_CAUSE_DATA_CONTENT, "the samples are augmented or normalized differently",
                        "give both runs the same augmentation and normalization");
    if (files)
        return conclude(finding, SB_CAUSE_DATA_CONTENT, "the training data is not the same",
                        "train both runs on the same data; 'samebits show' lists each file's SHA-256");
    return order && conclude(finding, SB_CAUSE_DATA_ORDER, "the data files hold the same samples in another order",
                             "give both runs the same copy of the data");
}

bool sb_blame_shards(sb_verdict *verdict, sb_finding *finding) {
    return cite(verdict, finding, SB_ROLE_SHARDS) &&
           conclude(finding, SB_CAUSE_DISTRIBUTION,
                    "the batch is cut into other shards, which changes batch statistics and the order of sums",
                    "give both runs the same train.shards; it is part of the experiment, and any machine can run any "
                    "number");
}

bool sb_blame_arguments(sb_verdict *verdict, const char *layer, sb_finding *finding) {
    return cite_some(verdict, finding, SB_ROLE_MODEL, layer, NULL) &&
           conclude(finding, SB_CAUSE_HYPERPARAMETER,
                    sb_arena_format(&verdict->arena, "%s has other arguments", layer ? layer : "a layer"),
                    "give that layer the same settings in both runs");
}

bool sb_blame_layers(sb_verdict *verdict, sb_finding *finding) {
    if (!cite(verdict, finding, SB_ROLE_CONNECTION))
        return false;
    cite(verdict, finding, SB_ROLE_NAME); // of the layers that were renumbered
    return conclude(finding, SB_CAUSE_PROGRAM, "the models differ in their layers or connections",
                    "give both runs the same layers");
}

bool sb_blame_model(sb_verdict *verdict, sb_finding *finding) {
    bool layers = sb_blame_layers(verdict, finding);
    return cite(verdict, finding, SB_ROLE_MODEL)
               ? conclude(finding, SB_CAUSE_PROGRAM, "the models differ", "give both runs the same layers")
               : layers;
}

bool sb_blame_names(sb_verdict *verdict, sb_finding *finding) {
    return cite(verdict, finding, SB_ROLE_NAME) &&
           conclude(finding, SB_CAUSE_SEED, "a layer's name selects its random stream, and the names differ",
                    "give the layer the same name in both runs");
}

bool sb_blame_config_of_model(sb_verdict *verdict, sb_finding *finding) {
    if (!sb_blame_layers(verdict, finding) && !sb_blame_arguments(verdict, NULL, finding) &&
        !sb_blame_names(verdict, finding))
        return false;
    finding->confidence = SB_MEDIUM;
    return true;
}

bool sb_blame_rate(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    if (record[0].lr == record[1].lr)
        return false;
    bool by_rate = cite(verdict, finding, SB_ROLE_RATE);
    bool by_schedule = sb_schedule_differs(verdict->run, record) && cite(verdict, finding, SB_ROLE_SCHEDULE);
    bool by_length =
        by_schedule && finding->evidence.count == 1 && sb_ends_with(finding->evidence.items[0].key, ".steps");
    sb_cite_values(verdict, finding, "lr", sb_arena_copy(&verdict->arena, sb_format_real(record[0].lr).text),
                   sb_arena_copy(&verdict->arena, sb_format_real(record[1].lr).text));
    const char *advice =
        by_length ? "the schedule is stretched over train.steps: keep that equal, and end a run early with --steps"
        : by_rate && !by_schedule ? "give both runs the same rate"
                                  : "give both runs the same rate and schedule";
    return conclude(finding, SB_CAUSE_HYPERPARAMETER,
                    by_schedule ? "the schedules give different learning rates" : "the learning rates differ", advice);
}

bool sb_blame_optimizer(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    sb_differences settings = sb_differing_words(&verdict->arena, record[0].settings, record[1].settings);
    bool other_type = false;
    for (int64_t i = 0; i < settings.count; i++) {
        const sb_difference *setting = &settings.items[i];
        other_type |= sb_equal(setting->key, "type");
        if (!cite_some(verdict, finding, SB_ROLE_OPTIMIZER, NULL,
                       sb_arena_format(&verdict->arena, ".%s", setting->key)))
            sb_differences_add(&verdict->arena, &finding->evidence, *setting);
    }
    if (other_type)
        return conclude(finding, SB_CAUSE_PROGRAM, "the runs use different optimizers",
                        "give both runs the same optimizer");
    return settings.count > 0 && conclude(finding, SB_CAUSE_HYPERPARAMETER, "the optimizer's settings differ",
                                          "give both runs the same optimizer settings");
}

// The kernels that an op ran on, joined. Ours all give the same bits, so they are named only if it had no other.
static const char *kernels_of(sb_verdict *verdict, const sb_run *run, const sb_op_record *op, bool *all_exact) {
    const char *names[2] = {"", ""}; // exact, vendor
    for (int64_t i = 0; i < run->kernel_count; i++) {
        const sb_kernel_record *kernel = &run->kernels[i];
        if (kernel->phase != op->phase || !sb_equal(kernel->place, op->place) || !sb_equal(kernel->op, op->op))
            continue;
        const char **list = &names[!sb_starts_with(kernel->kernel, SB_EXACT_KERNEL)];
        if (!strstr(*list, kernel->kernel))
            *list = sb_arena_format(&verdict->arena, "%s%s%s", *list, **list ? "; " : "", kernel->kernel);
    }
    *all_exact = !*names[1];
    return *all_exact ? names[0] : names[1];
}

void sb_blame_machine(sb_verdict *verdict, const sb_op_record *op, sb_finding *finding) {
    bool exact[2];
    const char *kernels[2] = {"", ""};
    for (int side = 0; side < 2; side++) {
        exact[side] = sb_equal(verdict->run[side]->header.mode, "exact");
        if (op)
            kernels[side] = kernels_of(verdict, verdict->run[side], op, &exact[side]);
    }
    static const char use_exact[] = "run both with --mode exact for equal bits";

    if (exact[0] && exact[1]) {
        if (cite_some(verdict, finding, SB_ROLE_MODE, NULL, "numerics")) {
            conclude(finding, SB_CAUSE_KERNEL, "the runs follow different versions of the numerics",
                     "run both with the same version of samebits");
            return;
        }
        cite(verdict, finding, SB_ROLE_MACHINE);
        finding->confidence = op ? SB_MEDIUM : SB_LOW;
        conclude(finding, SB_CAUSE_HARDWARE, "exact kernels disagree, so one run departs from exact mode",
                 "repeat both runs: one that differs from itself points to faulty memory or a faulty CPU; if each "
                 "repeats, run scripts/test on both machines and report the two files as a bug");
        return;
    }

    if (!sb_equal(kernels[0], kernels[1]))
        sb_cite_values(verdict, finding, "kernel", kernels[0], kernels[1]);
    if (exact[0] != exact[1])
        cite(verdict, finding, SB_ROLE_MODE); // and the vendor's settings are only one run's
    else
        cite(verdict, finding, SB_ROLE_KERNELS);
    if (finding->evidence.count > 0) {
        finding->confidence = op ? SB_HIGH : SB_MEDIUM;
        conclude(finding, SB_CAUSE_KERNEL, "the same sum was rounded in another order", use_exact);
    } else if (cite(verdict, finding, SB_ROLE_MACHINE)) {
        finding->confidence = SB_LOW;
        conclude(finding, SB_CAUSE_KERNEL,
                 "the vendor's kernel has the same name in both, but ran on another machine or build", use_exact);
    } else {
        finding->confidence = op ? SB_MEDIUM : SB_LOW;
        conclude(finding, SB_CAUSE_RACE, "the same kernel, machine and settings gave another result", use_exact);
    }
}
