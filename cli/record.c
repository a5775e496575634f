#include <stdlib.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/integers.h"
#include "base/json.h"
#include "capture/environment.h"
#include "capture/pytorch/listener.h"
#include "cli/child.h"
#include "cli/recording.h"

#ifndef SB_CHECKOUT_PACKAGE
#define SB_CHECKOUT_PACKAGE ""
#endif

static const cli_option options[] = {
    {"--output", "RUN.db", "the run file (run.db)", "-o"},
    {"--steps", "N", "end the program after N steps"},
    {"--detail", "LEVEL", "auto (within a size budget), steps, ops, or ops:A:B for steps A to B-1"},
    {"--dump", "STEP:OP", "save the outputs of a layer or op at that step; may be repeated"},
    {"--force", NULL, "overwrite the run file"},
    {0},
};

typedef struct {
    const char *path, *stem, *boot;
    int64_t most_steps;
    sb_detail detail;
    sb_writer *writer;
    sb_collector *collector;
    sb_listener *listener;
    cli_child child;
} recording;

// The folder whose sitecustomize.py starts the recorder in whichever Python the command runs.
static sb_status find_boot(sb_arena *arena, const char **boot) {
    const char *const packages[] = {sb_parent_path(arena, sb_program_folder().text), SB_CHECKOUT_PACKAGE};
    for (int i = 0; i < 2; i++) {
        *boot = sb_arena_format(arena, "%s/_boot", packages[i]);
        if (*packages[i] && sb_path_exists(sb_arena_format(arena, "%s/sitecustomize.py", *boot)))
            return strchr(*boot, ':') ? SB_FAIL(SB_INVALID, "PYTHONPATH cannot hold %s, which has a colon", *boot)
                                      : SB_OK;
    }
    return SB_FAIL(SB_UNSUPPORTED, "the Python part of samebits is missing; run the command from its checkout, or "
                                   "install it with pip");
}

static sb_status read_options(cli_arguments *arguments, recording *self) {
    self->path = cli_value(arguments, "--output", "run.db");
    self->most_steps = INT64_MAX;
    SB_TRY(cli_read_stem(arguments, self->path, &self->stem));
    SB_TRY(cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &self->most_steps));
    SB_TRY(cli_read_detail(arguments, "--detail", &self->detail));
    for (int i = 0; i < cli_all_values(arguments, "--dump").count; i++)
        SB_TRY(
            cli_parse_dump(arguments, cli_all_values(arguments, "--dump").items[i], &(int64_t){0}, &(const char *){0}));
    for (int i = 0; i < arguments->command.count; i++)
        if (sb_is_same_file(self->path, arguments->command.items[i]))
            return SB_FAIL(SB_INVALID, "%s is part of the command; give the run file another name", self->path);
    return find_boot(&arguments->arena, &self->boot);
}

static void on_remark(void *context, const char *kind, const char *text) {
    (void)context;
    cli_notice(sb_equal(kind, SB_REMARK_WARNING) ? "samebits: warning: " : "samebits: note: ", text);
}

static sb_status open_file(cli_arguments *arguments, recording *self) {
    sb_detail_text detail = sb_detail_format(&self->detail);
    sb_run_header header = {.source = SB_SOURCE_PYTORCH, .step_rule = "", .mode = "native", .detail = detail.text};
    sb_describe_machine(&arguments->arena, &header.environment);
    SB_TRY(sb_arena_status(&arguments->arena));
    sb_writer_options how = {.replace = cli_is_set(arguments, "--force"),
                             .small = self->detail.level == SB_DETAIL_STEPS};
    SB_TRY(sb_writer_create(self->path, how, &header, &self->writer));
    SB_TRY(sb_collector_create(self->writer, (sb_collector_options){self->most_steps, on_remark}, &self->collector));
    return sb_listener_create(self->collector, &self->listener);
}

// python/samebits/_options.py reads SAMEBITS_RECORD.
static sb_status set_variables(cli_arguments *arguments, const recording *self) {
    sb_arena *arena = &arguments->arena;
    json_t *dumps = json_array();
    for (int i = 0; i < cli_all_values(arguments, "--dump").count; i++)
        dumps = sb_json_append(dumps, sb_json_text(cli_all_values(arguments, "--dump").items[i]));
    sb_text settings = {0};
    sb_status status = sb_json_write(json_pack("{s:s, s:I, s:o}", "detail", sb_detail_format(&self->detail).text,
                                               "steps", (json_int_t)self->most_steps, "dumps", dumps),
                                     JSON_COMPACT, &settings);
    char here[PATH_MAX] = ".";
    const char *others = getenv("PYTHONPATH");
    const char *const variables[][2] = {
        {"SAMEBITS_RECORD", sb_arena_copy(arena, sb_text_string(&settings))},
        {"SAMEBITS_SOCKET", sb_listener_address(self->listener)},
        {"SAMEBITS_STEM", sb_resolve_path(arena, realpath(".", here), self->stem)},
        {"SAMEBITS_HOME", sb_arena_copy(arena, sb_program_folder().text)},
        {"PYTHONPATH", others && *others ? sb_arena_format(arena, "%s:%s", self->boot, others) : self->boot},
    };
    sb_text_release(&settings);
    SB_TRY(status);
    for (int i = 0; i < SB_COUNT(variables); i++)
        if (setenv(variables[i][0], variables[i][1], 1) != 0)
            return SB_FAIL_MEMORY();
    return sb_arena_status(arena);
}

static sb_status start(cli_arguments *arguments, recording *self) {
    SB_TRY(read_options(arguments, self));
    SB_TRY(open_file(arguments, self));
    SB_TRY(set_variables(arguments, self));
    return cli_child_start(arguments->command.items, &self->child);
}

// A command that ends well may leave a training behind. That is waited for, until we are asked to stop.
static bool is_awaited(recording *self) {
    if (!cli_child_has_ended(&self->child, false))
        return true;
    return self->child.status == 0 && !cli_child_was_interrupted(&self->child) && sb_listener_is_busy(self->listener);
}

static sb_status collect(sb_arena *arena, recording *self) {
    enum { LULL_MS = 250 };
    for (bool heard, unsaved = false; is_awaited(self); unsaved = heard) {
        SB_TRY(sb_listener_serve(self->listener, LULL_MS, &heard));
        if (unsaved && !heard)
            SB_TRY(sb_writer_flush(self->writer));
    }
    int status = self->child.status;
    SB_TRY(sb_listener_drain(self->listener));
    if (cli_child_was_interrupted(&self->child))
        return sb_collector_finish(self->collector, SB_RUN_INTERRUPTED, "");
    if (status == 0)
        return sb_collector_finish(self->collector, SB_RUN_COMPLETE, "");
    return sb_collector_finish(self->collector, SB_RUN_FAILED,
                               WIFSIGNALED(status)
                                   ? sb_arena_format(arena, "the command was killed by signal %d", WTERMSIG(status))
                                   : sb_arena_format(arena, "the command exited with %d", WEXITSTATUS(status)));
}

static void release(recording *self) {
    sb_listener_destroy(self->listener);
    sb_collector_destroy(self->collector);
    sb_writer_destroy(self->writer);
}

static int run(cli_arguments *arguments) {
    sb_arena *arena = &arguments->arena;
    int refusal = cli_check_program(arena, arguments->command.items[0]);
    if (refusal) {
        cli_trouble();
        return refusal;
    }
    recording self = {0};
    if (start(arguments, &self) != SB_OK) {
        release(&self);
        return cli_trouble();
    }
    if (collect(arena, &self) == SB_OK) {
        long long steps = sb_collector_steps(self.collector);
        cli_notice("samebits: ",
                   sb_arena_format(arena, "recorded %lld step%s in %s", steps, steps == 1 ? "" : "s", self.path));
    } else {
        cli_notice("samebits: warning: ",
                   sb_arena_format(arena, "%s; the command goes on, and %s is incomplete", sb_last_error(), self.path));
    }
    release(&self);
    cli_child_has_ended(&self.child, true);
    return cli_child_pass_on(&self.child);
}

const cli_command cli_record = {
    .name = "record",
    .summary = "Run a PyTorch program, unmodified, and record it. Exits as the program does",
    .operands = "-- COMMAND...",
    .takes_command = true,
    .options = options,
    .example = "samebits record -o a.db -- python train.py",
    .run = run,
};
