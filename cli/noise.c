#include <math.h>
#include <stdlib.h>

#include "base/drafts.h"
#include "base/files.h"
#include "capture/band.h"
#include "cli/rerun.h"
#include "compare/align.h"
#include "compare/report.h"
#include "compare/rounding.h"

enum { USUAL_TWINS = 8, MOST_TWINS = 1000 };

static const cli_option options[] = {
    {"--output", "BAND.db", "the unchanged run with its band (band.db)", "-o"},
    {"--twins", "N", "how many nudged runs to make (8)"},
    {"--steps", "N", "stop each run after N steps"},
    CLI_TRAINING_OPTIONS,
    CLI_EXACT_OPTION,
    CLI_DETAIL_OPTIONS,
    {"--json", NULL, "for programs"},
    {"--force", NULL, "overwrite BAND.db"},
    {0},
};

typedef struct {
    cli_job job;
    const char *path, *stem;
    int64_t twins;
    cli_rerun unchanged;
    sb_run *run, *twin, *saved;
    sb_band band;
    bool is_felt; // some twin differs from the run
} measurement;

static sb_status read_options(cli_arguments *arguments, measurement *self) {
    self->path = cli_value(arguments, "--output", "band.db");
    SB_TRY(cli_read_stem(arguments, self->path, &self->stem));
    SB_TRY(cli_read_count(arguments, "--twins", MOST_TWINS, &self->twins));
    SB_TRY(cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &self->unchanged.recording.steps));
    SB_TRY(cli_read_detail(arguments, "steps", &self->unchanged.recording));
    if (self->job.config && sb_is_same_file(self->path, self->job.config))
        return SB_FAIL(SB_INVALID, "%s is the config; give the band another name", self->path);
    return cli_check_output(arguments, self->path);
}

// The engine has no hidden state, and only its fast mode may race.
static bool needs_repeat(const measurement *self) {
    const cli_arguments *arguments = self->job.arguments;
    return arguments->command.count > 0 || sb_equal(cli_value(arguments, "--mode", ""), "fast") ||
           cli_is_set(arguments, "--kernels-from");
}

static sb_status train(measurement *self, cli_rerun *rerun, sb_run **run) {
    cli_notice("samebits: ", sb_arena_format(&self->job.arguments->arena, "run %d of %lld: %s", self->job.count + 1,
                                             (long long)self->twins + 1 + needs_repeat(self), rerun->name));
    SB_TRY(cli_job_run(&self->job, rerun, run));
    return cli_expect_complete(&self->job, rerun, *run);
}

static sb_status train_twin(measurement *self, const char *name, int64_t nudge) {
    sb_run_close(self->twin);
    self->twin = NULL;
    cli_rerun rerun = {name,
                       {.steps = self->unchanged.recording.steps, .detail.level = SB_DETAIL_STEPS, .nudge = nudge}};
    SB_TRY(train(self, &rerun, &self->twin));
    return cli_expect_fresh_start(&self->job, self->run, self->twin, true);
}

// A band that held the effect of seeds or samples would excuse any bug.
static sb_status refuse(const measurement *self, const char *reason) {
    return SB_FAIL(SB_INVALID,
                   "%s differs from the unchanged run by more than rounding, so there can be no band: %s. "
                   "'samebits vary' finds what keeps a training from repeating",
                   self->twin->path, reason);
}

static sb_status repeat(measurement *self) {
    SB_TRY(train_twin(self, "the repeat", 0));
    sb_verdict verdict;
    const char *doubt = NULL;
    sb_status status = sb_compare(self->run, self->twin, 0, INT64_MAX, &verdict);
    status = status == SB_OK ? sb_doubt_rounding(&verdict, true, &doubt) : status;
    if (status == SB_OK && doubt)
        status = refuse(self, doubt);
    self->band.races = verdict.outcome == SB_DIVERGED;
    sb_verdict_release(&verdict);
    return status;
}

static sb_status warn_of_gaps(const measurement *self) {
    double *losses;
    SB_TRY(sb_run_read_losses(self->twin, &self->twin->arena, &losses));
    int64_t step = 0;
    while (step < self->run->steps && step < self->twin->steps &&
           (isfinite(losses[step]) || !isfinite(self->band.own_losses[step])))
        step++;
    if (step < self->run->steps)
        cli_notice("samebits: warning: ",
                   sb_arena_format(
                       &self->twin->arena, "%s %s step %lld. So one ULP does more to this training than the band shows",
                       self->twin->path, step == self->twin->steps ? "ends before" : "has no finite loss in",
                       (long long)step));
    return SB_OK;
}

static sb_status add_twin(measurement *self, int64_t number) {
    static const double widest_first_gap = 0.01; // one ULP of a bfloat16 weight stays under it
    sb_step_record first[2];
    SB_TRY(train_twin(self, sb_arena_format(&self->job.arguments->arena, "twin %lld", (long long)number), number));
    // The repeat may have had the same order of a set by chance.
    SB_TRY(sb_read_steps((sb_run *[]){self->run, self->twin}, 0, &self->twin->arena, first));
    if (sb_part_differs(first, SB_PART_INPUTS))
        return refuse(self, "it has another first batch");
    if (fabs(first[0].loss - first[1].loss) > widest_first_gap * fabs(first[0].loss))
        return refuse(self, "it has another first loss");
    self->is_felt |= memcmp(&self->run->digest, &self->twin->digest, sizeof(sb_digest)) != 0;
    SB_TRY(warn_of_gaps(self));
    return sb_band_widen(&self->band, self->twin);
}

static bool has_values(const sb_band *band) {
    for (int64_t step = 0; step < band->run->steps; step++)
        if (isfinite(band->own_losses[step]))
            return true;
    return band->run->metric_count > 0;
}

static sb_status save(measurement *self) {
    const char *copy = sb_arena_format(&self->job.arguments->arena, "%s/band.db", self->job.folder);
    SB_TRY(sb_copy_file(self->unchanged.recording.path, copy));
    SB_TRY(sb_band_write(&self->band, copy));
    SB_TRY(sb_copy_file(copy, self->path));
    return cli_keep_tensors(&self->job, &self->unchanged, ".step", self->stem, NULL);
}

static sb_status measure(cli_arguments *arguments, measurement *self, sb_text *out) {
    SB_TRY(read_options(arguments, self));
    SB_TRY(cli_job_start(&self->job));
    SB_TRY(train(self, &self->unchanged, &self->run));
    SB_TRY(sb_band_start(self->run, &self->band));
    if (!has_values(&self->band))
        return SB_FAIL(SB_INVALID, "the command has no loss to measure a band of: it never calls backward on a number");
    if (needs_repeat(self))
        SB_TRY(repeat(self));
    for (int64_t number = 1; number <= self->twins; number++)
        SB_TRY(add_twin(self, number));
    if (!self->is_felt)
        return SB_FAIL(SB_UNSUPPORTED, "no nudge changed a bit: the command's weights are no parameters of a "
                                       "torch.nn.Module or an optimizer, or they all start at zero");
    SB_TRY(save(self));
    SB_TRY(sb_run_open(self->path, &self->saved));
    return cli_is_set(arguments, "--json") ? sb_run_json(self->saved, out) : sb_band_text(self->saved, out);
}

static int run(cli_arguments *arguments) {
    measurement self = {.job = {arguments, arguments->operands.count > 0 ? arguments->operands.items[0] : NULL},
                        .twins = USUAL_TWINS,
                        .unchanged.name = "the unchanged run"};
    sb_text out = {0};
    int exit_status = cli_finish(measure(arguments, &self, &out), &out, EXIT_SUCCESS);
    sb_run_close(self.run);
    sb_run_close(self.twin);
    sb_run_close(self.saved);
    cli_job_end(&self.job);
    return exit_status;
}

const cli_command cli_noise = {
    .name = "noise",
    .summary = "Measure how far rounding alone moves a training, for diff --noise and check --noise",
    .operands = "(CONFIG | -- COMMAND...)",
    .most_operands = 1,
    .takes_command = true,
    .options = options,
    .example = "samebits noise -o band.db -- python train.py --output {out}",
    .run = run,
};
