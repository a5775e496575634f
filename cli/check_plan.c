#include "cli/check_plan.h"

#include "base/drafts.h"
#include "base/files.h"
#include "base/integers.h"
#include "cli/reporting.h"
#include "compare/noise.h"

// Both of `train` and of `diff`: N, or A:B.
static sb_status read_range(const cli_arguments *arguments, cli_check_plan *plan) {
    const char *text = cli_value(arguments, "--steps", ":");
    if (!strchr(text, ':'))
        return cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &plan->end);
    if (sb_step_range_parse(text, &plan->first, &plan->end) != SB_OK)
        return SB_FAIL(SB_INVALID, "--steps: %s", sb_last_error());
    return SB_OK;
}

static sb_status check_kind(const cli_job *job, const sb_run *reference) {
    bool has_command = job->arguments->command.count > 0;
    if (sb_is_imported(&reference->header))
        return SB_FAIL(SB_INVALID, "%s was imported from logs, which cannot prove a run identical; record a reference",
                       reference->path);
    if (sb_is_pytorch(&reference->header) && !has_command)
        return SB_FAIL(SB_INVALID,
                       "%s was recorded from PyTorch, and no command is ever taken from a run file; give it, as in: "
                       "samebits check %s -- python train.py",
                       reference->path, reference->path);
    if (!sb_is_pytorch(&reference->header) && has_command)
        return SB_FAIL(SB_INVALID, "%s is a run of the engine, so it cannot be compared with a command's",
                       reference->path);
    return SB_OK;
}

// A check that could not pass is refused before it costs a training.
static sb_status check_can_pass(const cli_arguments *arguments, const cli_check_plan *plan) {
    sb_run *reference = plan->reference;
    if (sb_max(plan->first + 1, plan->end == INT64_MAX ? 0 : plan->end) > reference->steps)
        return SB_FAIL(SB_INVALID, "%s has %lld steps, which is too few to check", reference->path,
                       (long long)reference->steps);
    if (plan->end == INT64_MAX && reference->ending.state != SB_RUN_COMPLETE)
        return SB_FAIL(SB_INVALID, "%s is %s, so no run can equal it; check the steps that it has with --steps %lld",
                       reference->path, sb_run_state_names[reference->ending.state], (long long)reference->steps);
    if (!cli_is_set(arguments, "--noise"))
        return SB_OK;
    sb_verdict own;
    sb_status status = sb_compare(reference, reference, plan->first, plan->end, &own);
    status = status == SB_OK ? cli_weigh(arguments, &own) : status;
    if (status == SB_OK && own.noise->place != SB_INSIDE)
        status =
            SB_FAIL(SB_INVALID, "--noise: the band does not cover %s: %s", reference->path,
                    own.noise->steps < own.first_step + own.steps_compared ? "it has fewer steps"
                                                                           : "it was measured for another training");
    sb_verdict_release(&own);
    return status;
}

static sb_status check_update(const cli_job *job, const cli_check_plan *plan) {
    const cli_arguments *arguments = job->arguments;
    if (plan->first > 0)
        return SB_FAIL(SB_INVALID, "a reference begins at step 0, so --update takes --steps N");
    if (plan->reference && plan->reference->twins > 0 && !cli_is_set(arguments, "--force"))
        return SB_FAIL(SB_INVALID, "%s holds a noise band, which --update would lose; renew it with 'samebits noise'",
                       job->reference);
    if (!plan->reference && !job->config && arguments->command.count == 0)
        return SB_FAIL(SB_INVALID, "there is no %s yet; to make it, give a config or a command", job->reference);
    return sb_check_writable(job->reference);
}

// The reference's length. A command that ended by itself is left to do so again, since what it does after its last step
// is compared too; it is stopped only if it goes on to another.
static int64_t steps_to_run(const cli_check_plan *plan) {
    const sb_run *reference = plan->reference;
    bool was_cut = reference && reference->header.stop_at == reference->steps;
    if (plan->updates)
        return plan->end < INT64_MAX ? plan->end : was_cut ? reference->steps : 0;
    if (plan->end < reference->steps || reference->ending.state != SB_RUN_COMPLETE)
        return plan->end;
    return reference->steps + (sb_is_pytorch(&reference->header) && !was_cut);
}

static sb_status choose_name(const cli_job *job, cli_check_plan *plan) {
    cli_arguments *arguments = job->arguments;
    sb_arena *arena = &arguments->arena;
    bool replaces = cli_is_set(arguments, "--force");
    const char *path = cli_value(arguments, "--output", NULL), *slash = strrchr(job->reference, '/'), *stem;
    if (!path) {
        SB_TRY(cli_read_stem(arguments, slash ? slash + 1 : job->reference, &stem));
        path = sb_arena_format(arena, "%s.check.db", stem);
        for (int number = 2; !replaces && sb_path_exists(path); number++)
            path = sb_arena_format(arena, "%s.check%d.db", stem, number);
    } else {
        const char *inputs[] = {job->reference, job->config ? job->config : "", cli_value(arguments, "--noise", "")};
        for (int i = 0; i < SB_COUNT(inputs); i++)
            if (sb_is_same_file(path, inputs[i]))
                return SB_FAIL(SB_INVALID, "%s is read by the check; give the new run another name", path);
        SB_TRY(cli_check_output(arguments, path));
    }
    plan->kept_path = path;
    return cli_read_stem(arguments, path, &plan->kept_stem);
}

sb_status cli_plan_check(cli_job *job, cli_check_plan *plan) {
    cli_arguments *arguments = job->arguments;
    *plan =
        (cli_check_plan){.updates = cli_is_set(arguments, "--update"), .end = INT64_MAX, .rerun.name = "the new run"};
    SB_TRY(read_range(arguments, plan));
    if (!plan->updates || sb_path_exists(job->reference)) {
        SB_TRY(sb_run_open(job->reference, &plan->reference));
        SB_TRY(check_kind(job, plan->reference));
    }
    SB_TRY(plan->updates ? check_update(job, plan) : check_can_pass(arguments, plan));

    const sb_run_header *header = plan->reference ? &plan->reference->header : NULL;
    plan->rerun.recording.steps = steps_to_run(plan);
    SB_TRY(cli_read_detail(arguments, header ? header->detail : "auto", &plan->rerun.recording));
    if (header && !sb_is_pytorch(header) && !cli_is_set(arguments, "--mode") &&
        !cli_is_set(arguments, "--kernels-from"))
        sb_entries_add(&arguments->arena, &plan->rerun.options, (sb_entry){"--mode", header->mode});
    if (header && sb_is_pytorch(header) && sb_starts_with(header->mode, SB_MODE_NAME_EXACT))
        job->mode = sb_equal(header->mode, SB_MODE_NAME_EXACT) ? SB_MODE_NAME_EXACT : SB_MODE_NAME_EXACT_WARN;
    return choose_name(job, plan);
}
