#include "cli/recorder.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/integers.h"
#include "base/json.h"
#include "capture/environment.h"
#include "capture/pytorch/listener.h"
#include "engine/kernels/contract.h"

#ifndef SB_CHECKOUT_PACKAGE
#define SB_CHECKOUT_PACKAGE ""
#endif

typedef struct {
    const cli_recording *asked;
    const char *boot;
    int64_t most_steps;
    sb_writer *writer;
    sb_collector *collector;
    sb_listener *listener;
    cli_child child;
} recorder;

// The folder whose sitecustomize.py starts the recorder in whichever Python the command runs.
static sb_status find_boot(sb_arena *arena, const char **boot) {
    const char *const packages[] = {sb_parent_path(arena, sb_program_folder().text), SB_CHECKOUT_PACKAGE};
    for (int i = 0; i < 2; i++) {
        *boot = sb_arena_format(arena, "%s/_boot", packages[i]);
        if (*packages[i] && sb_path_exists(sb_arena_format(arena, "%s/sitecustomize.py", *boot)))
            return strchr(*boot, ':') ? SB_FAIL(SB_INVALID, "PYTHONPATH cannot hold %s, which has a colon", *boot)
                                      : SB_OK;
    }
    SB_TRY(sb_arena_status(arena));
    return SB_FAIL(SB_UNSUPPORTED, "the Python part of samebits is missing; run the command from its checkout, or "
                                   "install it with pip");
}

static void on_remark(void *context, const char *kind, const char *text) {
    (void)context;
    cli_notice(sb_equal(kind, SB_REMARK_WARNING) ? "samebits: warning: " : "samebits: note: ", text);
}

static sb_status open_file(sb_arena *arena, recorder *self) {
    sb_detail_text detail = sb_detail_format(&self->asked->detail);
    sb_run_header header = {.source = SB_SOURCE_PYTORCH,
                            .step_rule = "",
                            .mode = self->asked->mode,
                            .numerics = sb_equal(self->asked->mode, SB_MODE_NAME_NATIVE) ? 0 : SB_NUMERICS_VERSION,
                            .detail = detail.text,
                            .stop_at = self->asked->steps};
    sb_describe_machine(arena, &header.environment);
    SB_TRY(sb_arena_status(arena));
    sb_writer_options how = {.replace = self->asked->replace,
                             .small = self->asked->detail.level == SB_DETAIL_STEPS,
                             .onlooker = self->asked->onlooker};
    SB_TRY(sb_writer_create(self->asked->path, how, &header, &self->writer));
    SB_TRY(sb_collector_create(self->writer, (sb_collector_options){self->most_steps, on_remark}, &self->collector));
    return sb_listener_create(self->collector, &self->listener);
}

// python/samebits/_options.py reads SAMEBITS_RECORD.
static sb_status set_variables(sb_arena *arena, const recorder *self) {
    json_t *dumps = json_array();
    for (int i = 0; i < self->asked->dumps.count; i++)
        dumps = sb_json_append(dumps, sb_json_text(self->asked->dumps.items[i]));
    sb_text settings = {0};
    sb_status status =
        sb_json_write(json_pack("{s:s, s:I, s:o, s:b, s:I, s:s}", "detail", sb_detail_format(&self->asked->detail).text,
                                "steps", (json_int_t)self->most_steps, "dumps", dumps, "rerun", self->asked->is_rerun,
                                "nudge", (json_int_t)self->asked->nudge, "mode", self->asked->mode),
                      JSON_COMPACT, &settings);
    char here[PATH_MAX] = ".";
    const char *others = getenv("PYTHONPATH");
    const char *const variables[][2] = {
        {"SAMEBITS_RECORD", sb_arena_copy(arena, sb_text_string(&settings))},
        {"SAMEBITS_SOCKET", sb_listener_address(self->listener)},
        {"SAMEBITS_STEM", sb_resolve_path(arena, realpath(".", here), self->asked->stem)},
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

// A command that ends well may leave a training behind. That is waited for, until we are asked to stop.
static bool is_awaited(recorder *self) {
    if (!cli_child_has_ended(&self->child, false))
        return true;
    return self->child.status == 0 && !cli_child_was_interrupted(&self->child) && sb_listener_is_busy(self->listener);
}

static sb_status collect(sb_arena *arena, recorder *self) {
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

static void release(recorder *self) {
    sb_listener_destroy(self->listener);
    sb_collector_destroy(self->collector);
    sb_writer_destroy(self->writer);
}

static sb_status start(sb_arena *arena, const char *const *command, recorder *self) {
    SB_TRY(find_boot(arena, &self->boot));
    SB_TRY(open_file(arena, self));
    SB_TRY(set_variables(arena, self));
    return cli_child_start(command, &self->child);
}

sb_status cli_run_recorder(sb_arena *arena, const cli_recording *recording, const char *const *command,
                           cli_recorded *result) {
    recorder self = {recording, .most_steps = recording->steps > 0 ? recording->steps : INT64_MAX};
    sb_status status = start(arena, command, &self);
    *result = (cli_recorded){.steps = -1};
    if (status == SB_OK && collect(arena, &self) == SB_OK)
        result->steps = sb_collector_steps(self.collector);
    else if (status == SB_OK)
        cli_notice("samebits: warning: ", sb_arena_format(arena, "%s; the command goes on, and %s is incomplete",
                                                          sb_last_error(), recording->path));
    release(&self);
    if (status == SB_OK)
        cli_child_has_ended(&self.child, true);
    result->child = self.child;
    return status;
}
