#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/drafts.h"
#include "base/files.h"
#include "base/numbers.h"
#include "cli/changes.h"
#include "cli/child.h"
#include "cli/reporting.h"
#include "cli/rerun.h"
#include "compare/dependence.h"

#define SAY(self, ...) sb_arena_format(&(self)->job.arguments->arena, __VA_ARGS__)
#define BASE_NAME "unchanged"

enum { USUAL_STEPS = 5 };

static const cli_option options[] = {
    {"--steps", "N", "the length of each run (5)"},
    {"--output", "DIR", "keep the run files there, for diff", "-o"},
    CLI_TRAINING_OPTIONS,
    CLI_EXACT_OPTION,
    CLI_DETAIL_OPTIONS,
    {"--json", NULL, "for programs"},
    {"--force", NULL, "overwrite the run files in DIR"},
    {0},
};

typedef struct {
    cli_job job;
    const char *folder; // to keep the runs in, or NULL
    cli_recording recording;
    sb_dependence found;
} study;

static const char *file_name(study *self, const char *name) {
    char *stem = (char *)SAY(self, "%s", sb_equal(name, cli_change_kinds[0].name) ? "repeat" : name);
    for (char *space = stem; (space = strchr(space, ' '));)
        *space = '-';
    return self->folder ? SAY(self, "%s/%s", self->folder, stem) : stem;
}

static sb_status prepare_folder(study *self) {
    if (mkdir(self->folder, 0777) != 0 && errno != EEXIST)
        return SB_FAIL_ERRNO("cannot make the folder %s", self->folder);
    if (!sb_is_folder(self->folder))
        return SB_FAIL(SB_INVALID, "%s is no folder; vary makes several run files", self->folder);
    SB_TRY(cli_check_output(self->job.arguments, SAY(self, "%s.db", file_name(self, BASE_NAME))));
    for (const cli_change_kind *kind = cli_change_kinds; kind->name; kind++)
        SB_TRY(cli_check_output(self->job.arguments, SAY(self, "%s.db", file_name(self, kind->name))));
    return SB_OK;
}

static sb_status read_options(cli_arguments *arguments, study *self) {
    self->folder = cli_value(arguments, "--output", NULL);
    SB_TRY(cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &self->recording.steps));
    SB_TRY(cli_read_detail(arguments, "auto", &self->recording));
    if (self->recording.dumps.count > 0 && !self->folder)
        return SB_FAIL(SB_INVALID, "--dump needs a folder for the tensors; give one with -o");
    return self->folder ? prepare_folder(self) : SB_OK;
}

static sb_status train(study *self, const char *name, const cli_change *change, sb_run **run) {
    const char *stem = file_name(self, name);
    cli_rerun rerun = {self->folder ? SAY(self, "%s.db", stem) : SAY(self, "the %s run", stem), self->recording,
                       change->variables, change->options};
    bool is_repeat = sb_equal(name, cli_change_kinds[0].name);
    cli_notice("samebits: ", is_repeat    ? "repeating that"
                             : change->to ? SAY(self, "changing %s: %s -> %s", name, change->from, change->to)
                                          : "running unchanged");
    SB_TRY(cli_job_run(&self->job, &rerun, run));
    if (self->folder && !(is_repeat && change->to)) {
        SB_TRY(sb_copy_file(rerun.recording.path, rerun.name));
        SB_TRY(cli_keep_tensors(&self->job, &rerun, ".step", stem, NULL));
    }
    return cli_expect_complete(&self->job, &rerun, *run);
}

static sb_status expect_fresh_start(const study *self, const sb_variation *variation) {
    SB_TRY(cli_expect_fresh_start(&self->job, self->found.base, variation->run, true));
    for (const sb_variation *earlier = self->found.variations; earlier < variation; earlier++)
        if (earlier->run && earlier->effect == SB_DIFFERS)
            SB_TRY(cli_expect_fresh_start(&self->job, earlier->run, variation->run, true));
    return SB_OK;
}

// Weights from an unseeded NumPy generator differ too, and were not loaded.
static bool is_loaded(sb_run *run) {
    sb_step_record first;
    return sb_run_read_step(run, 0, &run->arena, &first) == SB_OK && strstr(first.settings, "~loaded=");
}

static bool took_effect(const study *self, const sb_variation *variation, const char *witness) {
    return !witness || !sb_equal(sb_entries_value(&self->found.base->header.environment, witness),
                                 sb_entries_value(&variation->run->header.environment, witness));
}

// A race or a missing seed may spare the first two runs, and strike in a later one. If two runs with one change differ,
// that is what the plain repeat should have shown.
static sb_status confirm(study *self, sb_variation *variation, const cli_change *change) {
    sb_variation *repeat = self->found.variations;
    const sb_finding *root = variation->verdict.findings;
    bool is_certain =
        root->confidence == SB_HIGH && (root->cause == SB_CAUSE_KERNEL || root->cause == SB_CAUSE_PRECISION);
    if (is_certain || repeat->effect != SB_SAME)
        return SB_OK;
    sb_variation_clear(repeat);
    SB_TRY(train(self, repeat->name, change, &repeat->run));
    SB_TRY(cli_expect_fresh_start(&self->job, variation->run, repeat->run, true));
    SB_TRY(sb_judge_variation(&self->found, repeat, variation->run));
    variation->effect = repeat->effect == SB_DIFFERS ? SB_MASKED : SB_DIFFERS;
    return SB_OK;
}

static sb_status try_change(study *self, sb_variation *variation, const cli_change *change) {
    sb_dependence *found = &self->found;
    bool is_repeat = variation == found->variations;
    sb_status status = train(self, variation->name, change, &variation->run);
    if (status != SB_OK && (is_repeat || cli_is_asked_to_stop()))
        return status;
    if (status != SB_OK) { // the other changes can still tell something
        variation->effect = SB_FAILED;
        variation->note = SAY(self, "%s", sb_last_error());
        return SB_OK;
    }
    SB_TRY(expect_fresh_start(self, variation));
    SB_TRY(sb_judge_variation(found, variation,
                              change->follows_previous && variation[-1].run ? variation[-1].run : found->base));
    sb_cause cause = variation->effect == SB_DIFFERS ? variation->verdict.findings->cause : SB_CAUSE_UNKNOWN;
    if (is_repeat && (cause == SB_CAUSE_RESUME || cause == SB_CAUSE_WEIGHTS) && is_loaded(variation->run))
        return cli_refuse_resume(&self->job, variation->run,
                                 "the weights that it loads have changed since the run before");
    if (variation->effect == SB_SAME && !took_effect(self, variation, change->witness)) {
        variation->effect = SB_UNTRIED;
        variation->note = SAY(self, "it stayed %s, so the program sets it itself", change->from);
    }
    return variation->effect == SB_DIFFERS && !is_repeat ? confirm(self, variation, change) : SB_OK;
}

static sb_status vary_one(study *self, const cli_change_kind *kind) {
    sb_dependence *found = &self->found;
    sb_variation *variation = &found->variations[found->count++];
    const sb_finding *anyway = found->variations[0].verdict.findings;
    *variation = (sb_variation){.name = kind->name, .effect = SB_SAME};
    for (int attempt = 0; attempt < kind->attempts && variation->effect == SB_SAME; attempt++) {
        cli_change change = {0};
        SB_TRY(kind->plan(&found->arena, found->base, attempt, &change));
        SB_TRY(sb_arena_status(&found->arena));
        if (!change.excuse && anyway && anyway->cause == SB_CAUSE_SEED)
            change.excuse = "without a seed, every run differs";
        if (change.excuse) {
            variation->effect = SB_UNTRIED;
            variation->note = change.excuse;
            return SB_OK;
        }
        sb_variation_clear(variation);
        variation->from = change.from;
        variation->to = attempt > 0 ? SAY(self, "%s, %s", variation->to, change.to) : change.to;
        SB_TRY(try_change(self, variation, &change));
    }
    return SB_OK;
}

static sb_status vary(cli_arguments *arguments, study *self, sb_text *out) {
    SB_TRY(read_options(arguments, self));
    SB_TRY(cli_job_start(&self->job));
    // Left to itself, Python takes another for each run, and no run would be unchanged.
    const char *seed = getenv(CLI_HASH_SEED);
    if (!(seed && sb_parse_integer(seed, &(int64_t){0})) && setenv(CLI_HASH_SEED, "0", 1) != 0)
        return SB_FAIL_MEMORY();
    SB_TRY(train(self, BASE_NAME, &(cli_change){0}, &self->found.base));
    SB_TRY(sb_find_racy_ops(&self->found));
    for (const cli_change_kind *kind = cli_change_kinds; kind->name; kind++)
        SB_TRY(vary_one(self, kind));
    return cli_is_set(arguments, "--json") ? sb_dependence_json(&self->found, out)
                                           : sb_dependence_text(&self->found, out);
}

static int run(cli_arguments *arguments) {
    study self = {
        .job = {arguments, arguments->operands.count > 0 ? arguments->operands.items[0] : NULL, .is_quiet = true},
        .recording.steps = USUAL_STEPS};
    sb_text out = {0};
    sb_status status = vary(arguments, &self, &out);
    int exit_status = cli_finish(status, &out, cli_exit_status(sb_dependence_outcome(&self.found)));
    sb_dependence_release(&self.found);
    cli_job_end(&self.job);
    return exit_status;
}

const cli_command cli_vary = {
    .name = "vary",
    .summary = "Run a few steps again, changing one thing at a time, and list what the result depends on",
    .operands = "(CONFIG | -- COMMAND...)",
    .most_operands = 1,
    .takes_command = true,
    .options = options,
    .example = "samebits vary -- python train.py --output {out}",
    .run = run,
};
