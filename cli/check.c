#include <stdio.h>
#include <stdlib.h>

#include "base/drafts.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/safetensors.h"
#include "cli/check_plan.h"
#include "cli/reporting.h"
#include "compare/noise.h"
#include "compare/report.h"
#include "compare/watch.h"

#define SAY(self, ...) sb_arena_format(&(self)->job.arguments->arena, __VA_ARGS__)

static const cli_option options[] = {
    {"--update", NULL, "make the new run the reference, or the first one"},
    {"--output", "RUN.db", "keep the new run here (REFERENCE.check.db, and only if the check fails)", "-o"},
    {"--steps", "N|A:B", "check only the first N steps, or steps A to B-1"},
    CLI_TRAINING_OPTIONS,
    CLI_EXACT_OPTION,
    CLI_DETAIL_OPTIONS,
    CLI_REPORT_OPTIONS,
    {"--force", NULL, "overwrite the kept run"},
    {0},
};

typedef struct {
    cli_job job;
    cli_check_plan plan;
    sb_run *run, *again;
    sb_verdict verdict;
    bool passed;
    sb_watch watch;
    sb_tolerance tolerance;
} checking;

// In the run's process, which must open the files for itself.
static sb_status start_watching(void *context, cli_recording *recording) {
    checking *self = context;
    cli_arguments *arguments = self->job.arguments;
    self->watch = (sb_watch){.arena = &arguments->arena, .first_step = self->plan.first};
    SB_TRY(sb_run_open(self->job.reference, &self->watch.reference));
    if (cli_is_set(arguments, "--noise")) {
        sb_run *band;
        SB_TRY(sb_run_open(cli_value(arguments, "--noise", NULL), &band));
        SB_TRY(sb_tolerance_read(band, &self->tolerance));
        self->watch.tolerance = &self->tolerance;
    }
    recording->onlooker = sb_watch_start(&self->watch);
    return SB_OK;
}

static sb_status compare(checking *self) {
    const cli_check_plan *plan = &self->plan;
    bool ran_over = !plan->updates && self->run->steps > plan->reference->steps && plan->end == INT64_MAX &&
                    self->run->ending.state == SB_RUN_COMPLETE;
    sb_verdict_release(&self->verdict);
    SB_TRY(sb_compare(plan->reference, self->run, plan->first, ran_over ? plan->reference->steps : plan->end,
                      &self->verdict));
    SB_TRY(cli_weigh(self->job.arguments, &self->verdict));
    // Steps that agree make up neither for a crash after them, nor for an evaluation that is gone. What follows the
    // last of them is missing from any run that was stopped there.
    sb_verdict *verdict = &self->verdict;
    int64_t end = verdict->first_step + verdict->steps_compared, lacking = verdict->first_unmatched[0];
    bool is_whole = self->run->ending.state == SB_RUN_COMPLETE &&
                    (lacking < 0 || (lacking == end && (ran_over || end < plan->reference->steps)));
    if (!is_whole && verdict->outcome == SB_IDENTICAL)
        verdict->outcome = SB_INCOMPLETE;
    self->passed = is_whole && (verdict->outcome == SB_IDENTICAL || (verdict->noise && verdict->noise->excuses));
    return SB_OK;
}

static sb_status keep_run(checking *self) {
    const cli_check_plan *plan = &self->plan;
    SB_TRY(sb_copy_file(plan->rerun.recording.path, plan->kept_path));
    SB_TRY(cli_keep_tensors(&self->job, &plan->rerun, ".", plan->kept_stem, NULL));
    self->run->path = plan->kept_path;
    cli_notice("samebits: ", SAY(self, "the new run is kept in %s", plan->kept_path));
    return SB_OK;
}

static bool asks_to_keep(const cli_arguments *arguments) {
    return cli_is_set(arguments, "--output") || cli_is_set(arguments, "--dump");
}

static sb_status check(checking *self, sb_text *out) {
    cli_arguments *arguments = self->job.arguments;
    cli_rerun *rerun = &self->plan.rerun;
    rerun->prepare = start_watching;
    rerun->context = self;
    SB_TRY(cli_job_run(&self->job, rerun, &self->run));
    if (self->run->steps == 0)
        return cli_expect_complete(&self->job, rerun, self->run);
    SB_TRY(cli_expect_fresh_start(&self->job, self->plan.reference, self->run, !self->job.has_out));
    SB_TRY(compare(self));
    if (!self->passed || asks_to_keep(arguments)) {
        if (keep_run(self) != SB_OK) // the verdict matters more
            cli_notice("samebits: warning: ", sb_last_error());
        SB_TRY(compare(self)); // under the name that it now has
    }
    if (self->passed && self->verdict.outcome != SB_IDENTICAL && !cli_is_set(arguments, "--json"))
        sb_text_format(out, "PASSED: the run stays inside the noise band\n");
    return cli_report(arguments, &self->verdict, self->passed, out);
}

// Detections go with the weights that found them.
static sb_status replace_results(checking *self, const char *stem, const char *weights) {
    const char *from = self->plan.rerun.recording.stem, *found = SAY(self, "%s.detections.json", from);
    const char *detections = SAY(self, "%s.detections.json", stem);
    bool had_detections = remove(detections) == 0;
    SB_TRY(sb_copy_file(SAY(self, "%s.safetensors", from), weights));
    return had_detections && sb_path_exists(found) ? sb_copy_file(found, detections) : SB_OK;
}

static sb_status replace_reference(checking *self) {
    const cli_rerun *rerun = &self->plan.rerun;
    char target[PATH_MAX]; // a link stays a link
    const char *path = self->job.reference, *stem;
    SB_TRY(sb_copy_file(rerun->recording.path, realpath(path, target) ? target : path));
    SB_TRY(cli_read_stem(self->job.arguments, path, &stem));
    const char *weights = SAY(self, "%s.safetensors", stem); // replaced only if they are the old run's
    sb_digest digest;
    if (self->plan.reference && !sb_is_pytorch(&self->run->header) &&
        sb_safetensors_digest(weights, &digest) == SB_OK &&
        sb_equal(sb_digest_hex(&digest).text, self->plan.reference->ending.weights_sha256))
        SB_TRY(replace_results(self, stem, weights));
    cli_notice("samebits: ", SAY(self, "%s is now the new run, of %lld steps", path, (long long)self->run->steps));
    return SB_OK;
}

static sb_status update(checking *self, sb_text *out) {
    cli_arguments *arguments = self->job.arguments;
    sb_run *old = self->plan.reference;
    SB_TRY(cli_job_run(&self->job, &self->plan.rerun, &self->run));
    if (cli_expect_complete(&self->job, &self->plan.rerun, self->run) != SB_OK ||
        (old && cli_expect_fresh_start(&self->job, old, self->run, !self->job.has_out) != SB_OK))
        return SB_FAIL(SB_INVALID, "%s is not updated, since %s", self->job.reference, sb_last_error());
    if (asks_to_keep(arguments))
        SB_TRY(keep_run(self));
    if (old) {
        SB_TRY(compare(self));
        SB_TRY(cli_report(arguments, &self->verdict, true, out));
    } else {
        self->run->path = self->job.reference;
        SB_TRY(cli_is_set(arguments, "--json") ? sb_run_json(self->run, out) : sb_run_text(self->run, out));
    }
    self->passed = true;
    return replace_reference(self);
}

// Which op it is becomes known only once its tensors are gone, so the training is taken that far once more.
static sb_status keep_tensors(checking *self, const sb_finding *root) {
    int64_t step = root->site.step;
    // A PyTorch layer has many ops. For one of the recorder's own, all of them are saved.
    bool names_op = sb_is_pytorch(&self->run->header) && strstr(root->site.op, "::");
    const char *dump =
        SAY(self, "%lld:%s%s%s", (long long)step, root->site.place, names_op ? "/" : "", names_op ? root->site.op : "");
    if (!names_op && !*root->site.place)
        return SB_FAIL(SB_UNSUPPORTED, "it belongs to no layer");
    cli_rerun rerun = {.name = "the run that saves them",
                       .recording = {.steps = step + 1, .detail.level = SB_DETAIL_STEPS, .dumps = {&dump, 1}},
                       .options = self->plan.rerun.options};
    cli_notice("samebits: ",
               SAY(self, "running to step %lld again, to save the op's inputs and outputs", (long long)step));
    self->job.is_quiet = true;
    SB_TRY(cli_job_run(&self->job, &rerun, &self->again));
    SB_TRY(cli_expect_fresh_start(&self->job, self->run, self->again, true));
    sb_entries kept = {0};
    SB_TRY(cli_keep_tensors(&self->job, &rerun, ".step", self->plan.kept_stem, &kept));
    if (kept.count == 0 || self->again->steps == 0)
        return SB_FAIL(SB_UNSUPPORTED, "a second run had none for %s", dump);
    for (int64_t i = 0; i < kept.count; i++)
        cli_notice("samebits: saved ", kept.items[i].key);

    sb_step_record last[2];
    int64_t common = sb_min(self->run->steps, self->again->steps);
    SB_TRY(sb_run_read_step(self->run, common - 1, &self->run->arena, &last[0]));
    SB_TRY(sb_run_read_step(self->again, common - 1, &self->run->arena, &last[1]));
    if (memcmp(&last[0].chain, &last[1].chain, sizeof(sb_digest)) != 0)
        cli_notice("samebits: warning: ", "the second run did not repeat the first, so these tensors are its own");
    return SB_OK;
}

static sb_status start(checking *self, sb_text *out) {
    SB_TRY(cli_prepare_reports(self->job.arguments));
    SB_TRY(cli_plan_check(&self->job, &self->plan));
    SB_TRY(cli_job_start(&self->job));
    return self->plan.updates ? update(self, out) : check(self, out);
}

static int run(cli_arguments *arguments) {
    const cli_values *operands = &arguments->operands;
    checking self = {.job = {arguments, operands->count > 1 ? operands->items[1] : NULL, operands->items[0]}};
    sb_text out = {0};
    sb_status status = start(&self, &out);
    int exit_status = cli_finish(status, &out, self.passed ? EXIT_SUCCESS : cli_exit_status(self.verdict.outcome));
    const sb_finding *root = self.verdict.findings;
    if (exit_status == EXIT_DIVERGED && root && root->site.place && keep_tensors(&self, root) != SB_OK)
        cli_notice("samebits: warning: the op's tensors were not saved: ", sb_last_error());
    sb_verdict_release(&self.verdict);
    sb_run_close(self.plan.reference);
    sb_run_close(self.run);
    sb_run_close(self.again);
    cli_job_end(&self.job);
    return exit_status;
}

const cli_command cli_check = {
    .name = "check",
    .summary = "Run a training again, and stop at its first difference from a reference. Exits as diff does",
    .operands = "REFERENCE.db [CONFIG | -- COMMAND...]",
    .least_operands = 1,
    .most_operands = 2,
    .takes_command = true,
    .options = options,
    .example = "samebits check reference.db -- python train.py --output {out}",
    .run = run,
    .on_trouble = cli_report_trouble,
};
