// Logs show no op, so a cause is a difference on record that can reach the step, and seldom more than likely.
#include "compare/logs/explain.h"

#include <math.h>
#include <stdlib.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "compare/causes.h"
#include "compare/logs/descriptions.h"

#define RECORD_BOTH "record both runs with 'samebits record' to find the first op that differs"

typedef enum {
    AT_ONCE, // it changes the first loss, so it is no cause of runs that agreed at first
    SETTING, // it changes the training, and is a finding even behind another
    FAINT,   // it may change nothing, and is blamed only for want of anything else
} reach;

typedef struct {
    const char *role;
    reach reach;
    sb_cause cause;
    sb_confidence confidence; // at best
    const char *reason, *advice;
} suspect;

// Those that surely change a loss come first.
static const suspect suspects[] = {
    {SB_ROLE_FRAMEWORK, SETTING, SB_CAUSE_PROGRAM, SB_HIGH, "the logs are from different frameworks",
     "compare two runs of one program"},
    {SB_ROLE_PROGRAM, SETTING, SB_CAUSE_PROGRAM, SB_MEDIUM, "the configs name other models or optimizers",
     "give both runs the same model and optimizer"},
    {SB_ROLE_WEIGHTS, AT_ONCE, SB_CAUSE_WEIGHTS, SB_MEDIUM, "the configs name other starting weights",
     "start both runs from the same file"},
    {SB_ROLE_INPUTS, SETTING, SB_CAUSE_DATA_CONTENT, SB_MEDIUM, "the data, or how it is prepared, differs",
     "give both runs the same data, sizes and augmentation"},
    {SB_ROLE_BATCH, SETTING, SB_CAUSE_HYPERPARAMETER, SB_MEDIUM, "the batches differ in size or number",
     "give both runs the same batch size and data"},
    {SB_ROLE_SAMPLES, SETTING, SB_CAUSE_DATA_ORDER, SB_MEDIUM, "the samples are drawn in another way",
     "give both runs the same sampler"},
    {SB_ROLE_OPTIMIZER, SETTING, SB_CAUSE_HYPERPARAMETER, SB_MEDIUM, "the optimizer's settings differ",
     "give both runs the same optimizer settings"},
    {SB_ROLE_MODEL, SETTING, SB_CAUSE_HYPERPARAMETER, SB_MEDIUM, "settings of the model or its loss differ",
     "give both runs the same settings"},
    {SB_ROLE_SHARDS, SETTING, SB_CAUSE_DISTRIBUTION, SB_MEDIUM, "the batch is spread over the devices in another way",
     "run both on the same number of devices"},
    {SB_ROLE_PRECISION, SETTING, SB_CAUSE_PRECISION, SB_MEDIUM, "the runs were set to compute in other precisions",
     "give both runs the same precision"},
    {SB_ROLE_DEVICE, SETTING, SB_CAUSE_KERNEL, SB_MEDIUM,
     "the runs trained on different kinds of device, which round differently and have their own generators",
     "run both on one kind of device, or " RECORD_BOTH},
    {SB_ROLE_WORKERS, FAINT, SB_CAUSE_RNG_STREAM, SB_LOW,
     "the numbers of loader workers differ, and each worker draws its own augmentations",
     "give both runs the same number of workers"},
    {SB_ROLE_OTHER, FAINT, SB_CAUSE_HYPERPARAMETER, SB_LOW, "the configs differ in settings whose effect is not known",
     "make them equal, or " RECORD_BOTH},
    {SB_ROLE_KERNELS, FAINT, SB_CAUSE_KERNEL, SB_MEDIUM,
     "the processors, libraries or switches that choose the kernels differ",
     "run both on one machine, or " RECORD_BOTH},
};

static const char *printed(sb_arena *arena, const sb_metric_record *metric) {
    return sb_arena_copy(arena, isnan(metric->value) ? "NaN" : sb_format_real(metric->value).text);
}

static void cite_pair(sb_verdict *verdict, sb_finding *finding, sb_logged_pair pair) {
    sb_cite_values(verdict, finding, pair.in[0]->name, printed(&verdict->arena, pair.in[0]),
                   printed(&verdict->arena, pair.in[1]));
}

static bool is_unseeded(const sb_run *run) {
    const sb_entry *seed = sb_logged_seed(run);
    return seed && (run->header.seeds.count > 0 || *seed->value == '-' || sb_equal(seed->value, "null"));
}

static bool blame_seed(sb_verdict *verdict, sb_finding *finding) {
    const sb_entry *seed[2] = {sb_logged_seed(verdict->run[0]), sb_logged_seed(verdict->run[1])};
    bool unseeded = is_unseeded(verdict->run[0]) || is_unseeded(verdict->run[1]);
    bool generated = verdict->run[0]->header.seeds.count > 0 && verdict->run[1]->header.seeds.count > 0;
    if (!sb_cite(verdict, finding, SB_ROLE_SEED)) {
        if (!unseeded || generated)
            return false;
        sb_cite_values(verdict, finding, seed[seed[0] == NULL]->key, seed[0] ? seed[0]->value : NULL,
                       seed[1] ? seed[1]->value : NULL);
    }
    finding->confidence = unseeded && !generated ? SB_MEDIUM : SB_HIGH;
    return sb_conclude(finding, SB_CAUSE_SEED,
                       unseeded ? "a run with no seed in its config draws its own" : "the seeds differ",
                       "set the same seed in both configs");
}

// The first iteration's loss is computed before the optimizer has done anything.
static bool follows_update(const sb_verdict *verdict, const sb_finding *finding) {
    return finding->step > 0 || finding->phase != SB_PHASE_FORWARD ||
           sb_equal(verdict->run[0]->header.log.unit, "epoch");
}

// A setting of the rate is to blame only once the logged rates differ, unless the logs have none.
static bool blame_rate(sb_verdict *verdict, const sb_log_walk *walk, sb_finding *finding) {
    bool seen = walk->rate.in[0] && walk->rate.in[0]->step <= finding->step;
    if ((walk->has_rate && !seen) || !follows_update(verdict, finding))
        return false;
    bool by_rate = sb_cite(verdict, finding, SB_ROLE_RATE), by_schedule = sb_cite(verdict, finding, SB_ROLE_SCHEDULE);
    bool by_length = seen && !by_rate && !by_schedule && sb_cite(verdict, finding, SB_ROLE_LENGTH);
    if (!by_rate && !by_schedule && !by_length)
        return false;
    if (seen)
        cite_pair(verdict, finding, walk->rate);
    // The schedule also follows the number of batches.
    bool other_batches = sb_has_difference_of(verdict, SB_ROLE_BATCH) || sb_has_difference_of(verdict, SB_ROLE_INPUTS);
    finding->confidence = seen && !(by_length && other_batches) ? SB_HIGH : SB_MEDIUM;
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER,
                       by_length ? "the learning rates differ, as their schedule is stretched over the run's length"
                                 : "the learning rates differ",
                       by_length ? "plan both runs for the same length, and stop one early if need be"
                                 : "give both runs the same rate and schedule");
}

// With no setting to explain it, another rate may also follow from other losses, as on a plateau.
static bool blame_logged_rate(sb_verdict *verdict, const sb_log_walk *walk, sb_finding *finding) {
    if (!walk->rate.in[0] || walk->rate.in[0]->step > finding->step || !follows_update(verdict, finding))
        return false;
    cite_pair(verdict, finding, walk->rate);
    finding->confidence = SB_MEDIUM;
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the logged learning rates differ",
                       "give both runs the same rate and schedule");
}

static bool was_resumed_within(const sb_run *run, int64_t after, int64_t up_to) {
    const char *steps = sb_entries_value(&run->header.environment, SB_RESUMED_AT);
    for (char *end; *steps; steps = end + (*end != '\0')) {
        long long step = strtoll(steps, &end, 10);
        if (step > after && step <= up_to)
            return true;
    }
    return false;
}

static bool blame_resume(sb_verdict *verdict, const sb_log_walk *walk, sb_finding *finding) {
    if (walk->last_agreed < 0 || !(was_resumed_within(verdict->run[0], walk->last_agreed, finding->step) ||
                                   was_resumed_within(verdict->run[1], walk->last_agreed, finding->step)))
        return false;
    if (!sb_cite_some(verdict, finding, SB_ROLE_MACHINE, NULL, SB_RESUMED_AT) &&
        !sb_cite_some(verdict, finding, SB_ROLE_UNDECIDED, NULL, SB_RESUMED_AT))
        return false;
    finding->confidence = SB_MEDIUM;
    return sb_conclude(finding, SB_CAUSE_RESUME, "the runs agree until one is resumed from a checkpoint",
                       "keep the generators and the loader's place in the checkpoint, or do not resume");
}

// The first step that only one run trains without mosaics, or INT64_MAX.
static int64_t end_of_mosaic(const sb_verdict *verdict) {
    int64_t step[2];
    for (int side = 0; side < 2; side++) {
        const char *text = sb_entries_value(&verdict->run[side]->header.config, SB_MOSAIC_OFF_AT);
        if (!*text)
            return INT64_MAX;
        if (!sb_parse_integer(text, &step[side]))
            step[side] = INT64_MAX;
    }
    return step[0] == step[1] ? INT64_MAX : sb_min(step[0], step[1]);
}

static bool blame_mosaic(sb_verdict *verdict, const sb_log_walk *walk, sb_finding *finding) {
    int64_t step = end_of_mosaic(verdict);
    if (step <= walk->last_agreed || step > finding->step || !sb_cite(verdict, finding, SB_ROLE_MOSAIC))
        return false;
    sb_cite(verdict, finding, SB_ROLE_LENGTH);
    finding->confidence = SB_MEDIUM;
    return sb_conclude(finding, SB_CAUSE_DATA_CONTENT, "one run has turned its mosaic augmentation off",
                       "give both runs the same epochs and close_mosaic");
}

static bool blame(sb_verdict *verdict, const sb_log_walk *walk, const suspect *candidate, sb_finding *finding) {
    bool agreed = walk->last_agreed >= 0;
    if ((agreed && candidate->reach == AT_ONCE) || !sb_cite(verdict, finding, candidate->role))
        return false;
    // Rounding takes time to reach the printed digits, but a setting that changes the training seldom does.
    bool doubtful = agreed && candidate->reach == SETTING && candidate->cause != SB_CAUSE_KERNEL;
    bool seeded = sb_logged_seed(verdict->run[0]) && sb_logged_seed(verdict->run[1]);
    doubtful |= !agreed && !seeded && candidate->cause == SB_CAUSE_KERNEL;
    // Another card is no better a suspect than files that may be others, unless the runs began alike.
    if (!agreed && candidate->reach == FAINT && candidate->cause == SB_CAUSE_KERNEL)
        doubtful |= sb_cite(verdict, finding, SB_ROLE_FOLDER);
    finding->confidence = doubtful ? SB_LOW : candidate->confidence;
    return sb_conclude(finding, candidate->cause, candidate->reason, candidate->advice);
}

static void admit_unknown(sb_verdict *verdict, sb_finding *finding) {
    bool libraries = sb_cite(verdict, finding, SB_ROLE_LIBRARY), folders = sb_cite(verdict, finding, SB_ROLE_FOLDER);
    finding->confidence = SB_LOW;
    sb_conclude(finding, SB_CAUSE_UNKNOWN,
                libraries || folders ? "the logs show only other versions or folders, which may or may not matter"
                                     : "nothing in the logs shows why",
                RECORD_BOTH);
}

static const char *describe_root(sb_verdict *verdict, const sb_log_walk *walk) {
    sb_arena *arena = &verdict->arena;
    const sb_metric_record *const *root = walk->root.in;
    const char *text =
        sb_arena_format(arena, "%s (%s) is %.10g in %s and %.10g in %s.", root[0]->name, root[0]->subject,
                        root[0]->value, verdict->run[0]->path, root[1]->value, verdict->run[1]->path);
    if (walk->values_at_root > 1)
        text = sb_arena_format(arena, "%s %lld of the %lld values at this step differ%s beyond their printed digits.",
                               text, (long long)walk->differing_at_root, (long long)walk->values_at_root,
                               walk->differing_at_root == 1 ? "s" : "");
    if (walk->last_agreed >= 0)
        return sb_arena_format(arena, "%s The logs agree up to step %lld.", text, (long long)walk->last_agreed);
    return root[0]->step == verdict->first_step ? sb_arena_format(arena, "%s No earlier step was compared.", text)
                                                : text;
}

// Other settings that would have parted the runs by themselves. Counts them in *count.
static sb_status add_rivals(sb_verdict *verdict, const sb_log_walk *walk, const suspect *blamed, int *count) {
    for (const suspect *rival = suspects; rival < suspects + SB_COUNT(suspects); rival++) {
        sb_finding finding = sb_finding_at(verdict->findings->step, verdict->findings->phase);
        if (rival == blamed || rival->reach == FAINT || !blame(verdict, walk, rival, &finding))
            continue;
        finding.confidence = SB_LOW;
        SB_TRY(sb_add_finding(verdict, finding));
        ++*count;
    }
    return SB_OK;
}

// Blames the first suspect that fits, of the faint ones or of the others.
static const suspect *blame_first(sb_verdict *verdict, const sb_log_walk *walk, bool faint, sb_finding *root) {
    for (const suspect *candidate = suspects; candidate < suspects + SB_COUNT(suspects); candidate++)
        if ((candidate->reach == FAINT) == faint &&
            (follows_update(verdict, root) || !sb_equal(candidate->role, SB_ROLE_OPTIMIZER)) &&
            blame(verdict, walk, candidate, root))
            return candidate;
    return NULL;
}

sb_status sb_explain_logs(sb_verdict *verdict, const sb_log_walk *walk) {
    sb_finding root = sb_finding_at(walk->root.in[0]->step, sb_phase_of_logged(walk->root.in[0]));
    root.where = walk->root.in[0]->name;
    root.size = sb_logged_gap(walk->root);
    root.observed = describe_root(verdict, walk);

    const suspect *blamed = NULL;
    bool by_seed = walk->last_agreed < 0 && root.phase != SB_PHASE_OPTIMIZER && blame_seed(verdict, &root);
    // Other images move an epoch's loss far more than a rate that has just begun to differ.
    bool by_mosaic = !by_seed && blame_mosaic(verdict, walk, &root);
    bool by_rate = !by_seed && !by_mosaic && blame_rate(verdict, walk, &root);
    if (!by_seed && !by_rate && !by_mosaic && !blame_resume(verdict, walk, &root) &&
        !(blamed = blame_first(verdict, walk, false, &root)) && !blame_logged_rate(verdict, walk, &root) &&
        !(blamed = blame_first(verdict, walk, true, &root)))
        admit_unknown(verdict, &root);
    SB_TRY(sb_add_finding(verdict, root));

    int rivals = 0;
    SB_TRY(add_rivals(verdict, walk, blamed, &rivals));
    if (rivals > 0 && verdict->findings->confidence != SB_LOW)
        verdict->findings->confidence++;
    sb_finding later = sb_finding_at(sb_max(end_of_mosaic(verdict), root.step), SB_PHASE_FORWARD);
    int64_t end = sb_min(verdict->run[0]->header.log.steps, verdict->run[1]->header.log.steps);
    if (!by_mosaic && later.step < sb_min(end, verdict->asked_end) && blame_mosaic(verdict, walk, &later))
        SB_TRY(sb_add_finding(verdict, later));
    later = sb_finding_at(walk->rate.in[0] ? walk->rate.in[0]->step : root.step, SB_PHASE_OPTIMIZER);
    return !by_rate && blame_rate(verdict, walk, &later) ? sb_add_finding(verdict, later) : SB_OK;
}
