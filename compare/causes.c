#include "compare/causes.h"

#include <math.h>

#include "base/numbers.h"
#include "base/text.h"
#include "compare/align.h"
#include "compare/differences.h"
#include "compare/sample_files.h"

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

// As when a setting of the config is also an argument of the op.
static void drop_repeats(sb_differences *evidence) {
    int64_t kept = 0;
    for (int64_t i = 0; i < evidence->count; i++) {
        const sb_difference *item = &evidence->items[i];
        bool is_new = true;
        for (const sb_difference *earlier = evidence->items; earlier < evidence->items + kept; earlier++)
            is_new &= !sb_equal(earlier->key, item->key) || !sb_are_same_values(earlier->value[0], item->value[0]) ||
                      !sb_are_same_values(earlier->value[1], item->value[1]);
        if (is_new)
            evidence->items[kept++] = *item;
    }
    evidence->count = kept;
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
    drop_repeats(&verdict->findings[at].evidence);
    return sb_arena_status(&verdict->arena);
}

bool sb_is_cited(const sb_verdict *verdict, const char *key) {
    for (int64_t i = 0; i < verdict->finding_count; i++)
        for (int64_t j = 0; j < verdict->findings[i].evidence.count; j++)
            if (sb_equal(verdict->findings[i].evidence.items[j].key, key))
                return true;
    return false;
}

const char *sb_describe_gap(sb_arena *arena, double size) {
    if (isnan(size))
        return "differs";
    if (size < 0.95)
        return sb_arena_format(
            arena, size < 0.01 ? "differs by about %.0e of its norm" : "differs by about %.1g of its norm", size);
    return size < 1.5 ? "differs by about its norm"
                      : sb_arena_format(arena,
                                        size < 100 ? "differs by about %.0f times its norm"
                                                   : "differs by about %.0e times its norm",
                                        size);
}

bool sb_conclude(sb_finding *finding, sb_cause cause, const char *reason, const char *advice) {
    finding->cause = cause;
    finding->reason = reason;
    finding->advice = advice;
    return true;
}

void sb_cite_values(sb_verdict *verdict, sb_finding *finding, const char *key, const char *a, const char *b) {
    sb_differences_add(&verdict->arena, &finding->evidence, (sb_difference){"step", key, .value = {a, b}});
}

bool sb_cite_some(sb_verdict *verdict, sb_finding *finding, const char *role, const char *owner, const char *suffix) {
    int64_t before = finding->evidence.count;
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *difference = &verdict->differences.items[i];
        if (sb_equal(difference->role, role) && (!owner || sb_equal(difference->owner, owner)) &&
            (!suffix || sb_ends_with(difference->key, suffix)))
            sb_differences_add(&verdict->arena, &finding->evidence, *difference);
    }
    return finding->evidence.count > before;
}

bool sb_cite(sb_verdict *verdict, sb_finding *finding, const char *role) {
    return sb_cite_some(verdict, finding, role, NULL, NULL);
}

bool sb_blame_seed(sb_verdict *verdict, sb_finding *finding) {
    return sb_cite(verdict, finding, SB_ROLE_SEED) &&
           sb_conclude(finding, SB_CAUSE_SEED, "the generators were seeded differently",
                       "give both runs the same seed");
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
    if (sb_cite(verdict, finding, SB_ROLE_BATCH))
        return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the batches differ in size",
                           "give both runs the same batch size; to fit less memory, raise train.shards in both");
    return sb_cite(verdict, finding, SB_ROLE_REMAINDER) &&
           sb_conclude(finding, SB_CAUSE_DATA_ORDER, "only one run trains on an epoch's short last batch",
                       "keep that batch in both runs, or drop it in both");
}

bool sb_blame_samples(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    if (!sb_part_differs(record, SB_PART_SAMPLES) || !sb_cite(verdict, finding, SB_ROLE_SAMPLES))
        return false;
    cite_first_other_sample(verdict, record, finding);
    return sb_conclude(finding, SB_CAUSE_DATA_ORDER, "the batches hold different samples",
                       "shuffle and split both runs' data in the same way");
}

bool sb_blame_content(sb_verdict *verdict, sb_finding *finding) {
    bool settings = sb_cite(verdict, finding, SB_ROLE_INPUTS), files = sb_cite(verdict, finding, SB_ROLE_TRAIN_CONTENT);
    bool order = sb_cite(verdict, finding, SB_ROLE_TRAIN_ORDER);
    if (settings && (files || order)) // the batch's hash cannot tell which of them got there first
        return sb_conclude(finding, SB_CAUSE_DATA_CONTENT,
                           sb_count_other_files(verdict, "the training data and its settings are not the same"),
                           "give both runs the same data, augmentation and normalization");
    if (settings)
        return sb_conclude(finding, SB_CAUSE_DATA_CONTENT, "the samples are augmented or normalized differently",
                           "give both runs the same augmentation and normalization");
    if (files)
        return sb_conclude(
            finding, SB_CAUSE_DATA_CONTENT, sb_count_other_files(verdict, "the training data is not the same"),
            verdict->training_files ? "give both runs the same copy of the data"
                                    : "train both runs on the same data; 'samebits show' lists each file's SHA-256");
    return order && sb_conclude(finding, SB_CAUSE_DATA_ORDER,
                                sb_count_other_files(verdict, "the data files hold the same samples in another order"),
                                "give both runs the same copy of the data");
}

bool sb_blame_shards(sb_verdict *verdict, sb_finding *finding) {
    return sb_cite(verdict, finding, SB_ROLE_SHARDS) &&
           sb_conclude(
               finding, SB_CAUSE_DISTRIBUTION,
               "the batch is cut into other shards, which changes batch statistics and the order of sums",
               "give both runs the same train.shards; it is part of the experiment, and any machine can run any "
               "number");
}

bool sb_blame_arguments(sb_verdict *verdict, const char *layer, sb_finding *finding) {
    // The settings of a model's type belong to no one layer.
    return (sb_cite_some(verdict, finding, SB_ROLE_MODEL, layer, NULL) ||
            sb_cite_some(verdict, finding, SB_ROLE_MODEL, "", NULL)) &&
           sb_conclude(finding, SB_CAUSE_HYPERPARAMETER,
                       sb_arena_format(&verdict->arena, "%s has other arguments", layer ? layer : "a layer"),
                       "give that layer the same settings in both runs");
}

bool sb_blame_layers(sb_verdict *verdict, sb_finding *finding) {
    if (!sb_cite(verdict, finding, SB_ROLE_CONNECTION))
        return false;
    sb_cite(verdict, finding, SB_ROLE_NAME); // of the layers that were renumbered
    return sb_conclude(finding, SB_CAUSE_PROGRAM, "the models differ in their layers or connections",
                       "give both runs the same layers");
}

bool sb_blame_model(sb_verdict *verdict, sb_finding *finding) {
    bool layers = sb_blame_layers(verdict, finding);
    return sb_cite(verdict, finding, SB_ROLE_MODEL)
               ? sb_conclude(finding, SB_CAUSE_PROGRAM, "the models differ", "give both runs the same layers")
               : layers;
}

bool sb_blame_names(sb_verdict *verdict, sb_finding *finding) {
    return sb_cite(verdict, finding, SB_ROLE_NAME) &&
           sb_conclude(finding, SB_CAUSE_SEED, "a layer's name selects its random stream, and the names differ",
                       "give the layer the same name in both runs");
}

bool sb_blame_weights(sb_verdict *verdict, sb_finding *finding) {
    return sb_cite(verdict, finding, SB_ROLE_WEIGHTS) &&
           sb_conclude(finding, SB_CAUSE_WEIGHTS, "the runs start from other weights",
                       "give both runs the same file as model.weights; sha256sum tells which file is which");
}

bool sb_blame_frozen(sb_verdict *verdict, sb_finding *finding) {
    return sb_cite(verdict, finding, SB_ROLE_FROZEN) &&
           sb_conclude(finding, SB_CAUSE_PROGRAM, "the runs freeze other weights",
                       "freeze the same weights in both runs");
}

bool sb_blame_config_of_model(sb_verdict *verdict, sb_finding *finding) {
    if (!sb_blame_layers(verdict, finding) && !sb_blame_arguments(verdict, NULL, finding) &&
        !sb_blame_names(verdict, finding))
        return false;
    finding->confidence = SB_MEDIUM;
    return true;
}

bool sb_blame_config_of_frozen(sb_verdict *verdict, sb_finding *finding) {
    if (finding->step > 0 || !sb_blame_frozen(verdict, finding))
        return false;
    finding->phase = SB_PHASE_BACKWARD;
    finding->confidence = SB_MEDIUM;
    return true;
}

bool sb_blame_rate(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    if (record[0].lr == record[1].lr)
        return false;
    bool by_rate = sb_cite(verdict, finding, SB_ROLE_RATE);
    bool by_schedule = sb_schedule_differs(verdict->run, record) && sb_cite(verdict, finding, SB_ROLE_SCHEDULE);
    bool by_length =
        by_schedule && finding->evidence.count == 1 && sb_ends_with(finding->evidence.items[0].key, ".steps");
    sb_cite_values(verdict, finding, "lr", sb_arena_copy(&verdict->arena, sb_format_real(record[0].lr).text),
                   sb_arena_copy(&verdict->arena, sb_format_real(record[1].lr).text));
    const char *advice =
        by_length ? "the schedule is stretched over train.steps: keep that equal, and end a run early with --steps"
        : by_rate && !by_schedule ? "give both runs the same rate"
                                  : "give both runs the same rate and schedule";
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER,
                       by_schedule ? "the schedules give different learning rates" : "the learning rates differ",
                       advice);
}

bool sb_blame_optimizer(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding) {
    sb_differences settings = sb_differing_words(&verdict->arena, record[0].settings, record[1].settings);
    bool other_type = false;
    for (int64_t i = 0; i < settings.count; i++) {
        const sb_difference *setting = &settings.items[i];
        other_type |= sb_equal(setting->key, "type");
        if (!sb_cite_some(verdict, finding, SB_ROLE_OPTIMIZER, NULL,
                          sb_arena_format(&verdict->arena, ".%s", setting->key)))
            sb_differences_add(&verdict->arena, &finding->evidence, *setting);
    }
    if (other_type)
        return sb_conclude(finding, SB_CAUSE_PROGRAM, "the runs use different optimizers",
                           "give both runs the same optimizer");
    return settings.count > 0 && sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the optimizer's settings differ",
                                             "give both runs the same optimizer settings");
}
