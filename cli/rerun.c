#include "cli/rerun.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/drafts.h"
#include "base/files.h"
#include "cli/recorder.h"
#include "compare/resumed.h"

#define OUT_MARK "{out}"

enum { SECONDS_TO_OBJECT = 5, SHOWN_LOG_BYTES = 2000 };

static sb_status check_command(cli_job *job) {
    static const cli_option engines[] = {CLI_TRAINING_OPTIONS, {0}};
    cli_arguments *arguments = job->arguments;
    if (job->config)
        return SB_FAIL(SB_INVALID, "give a config or a command, not both");
    for (const cli_option *option = engines; option->name; option++)
        if (cli_is_set(arguments, option->name))
            return SB_FAIL(SB_INVALID, "%s is for the engine's configs; a command has its own flags", option->name);
    job->mode = job->mode ? job->mode : SB_MODE_NAME_NATIVE;
    SB_TRY(cli_read_exact(arguments, &job->mode));
    if (cli_check_program(&arguments->arena, arguments->command.items[0]) != 0)
        return SB_INVALID;
    for (int i = 0; i < arguments->command.count; i++)
        job->has_out |= strstr(arguments->command.items[i], OUT_MARK) != NULL;
    if (job->has_out)
        return SB_OK;
    cli_notice("samebits: warning: ",
               "the command has no " OUT_MARK ", and will be run again: it may overwrite its checkpoints, or resume "
               "from them. Write " OUT_MARK " for its output folder, and each run gets a fresh one.");
    if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "Starting in %d seconds; Ctrl-C cancels.\n", SECONDS_TO_OBJECT);
        sleep(SECONDS_TO_OBJECT);
    }
    return SB_OK;
}

sb_status cli_job_start(cli_job *job) {
    sb_arena *arena = &job->arguments->arena;
    if (job->arguments->command.count > 0)
        SB_TRY(check_command(job));
    else if (cli_is_set(job->arguments, "--exact"))
        return SB_FAIL(SB_INVALID, "--exact is for a command after --; the engine has --mode, and is exact by default");
    else if (!job->config && !job->reference)
        return SB_FAIL(SB_INVALID, "give a config, or a command after --");
    else if (job->config && sb_ends_with(job->config, ".py"))
        return SB_FAIL(SB_INVALID, "%s is no config; write: -- python %s", job->config, job->config);
    sb_seat seat;
    if (job->arguments->command.count == 0 && sb_find_seat(&seat) == SB_OK && seat.size > 1)
        cli_notice("samebits: warning: ", "only 'samebits train' uses ranks, so this process trains alone. To check "
                                          "ranks, train on them and give the run file to 'samebits diff'.");
    SB_TRY(sb_make_scratch_folder(arena, &job->folder));
    char whole[PATH_MAX]; // the command may change its folder
    job->folder = realpath(job->folder, whole) ? sb_arena_copy(arena, whole) : job->folder;
    return sb_arena_status(arena);
}

void cli_job_end(cli_job *job) {
    if (job->folder)
        sb_remove_scratch_folder(job->folder);
}

typedef struct {
    const cli_job *job;
    cli_rerun *rerun;
    const char *out;
} attempt;

static const char *with_out(sb_arena *arena, const char *word, const char *out) {
    const char *mark = strstr(word, OUT_MARK);
    return mark ? sb_arena_format(arena, "%.*s%s%s", (int)(mark - word), word, out,
                                  with_out(arena, mark + strlen(OUT_MARK), out))
                : word;
}

static sb_status run_command(const attempt *self) {
    cli_arguments *arguments = self->job->arguments;
    if (mkdir(self->out, 0777) != 0)
        return SB_FAIL_ERRNO("cannot make %s", self->out);
    for (int i = 0; i < arguments->command.count; i++)
        arguments->command.items[i] = with_out(&arguments->arena, arguments->command.items[i], self->out);
    cli_recorded result;
    return cli_run_recorder(&arguments->arena, &self->rerun->recording, arguments->command.items, &result);
}

static sb_status run_config(const attempt *self) {
    const cli_job *job = self->job;
    cli_values overrides = cli_all_values(job->arguments, "--set");
    sb_config config;
    sb_run *reference;
    if (job->config) {
        SB_TRY(cli_load_config(job->arguments, job->config, &config));
    } else {
        SB_TRY(sb_run_open(job->reference, &reference));
        SB_TRY(sb_config_from_run(reference, overrides.items, overrides.count, &config));
    }
    sb_train_result result;
    sb_status status = cli_run_engine(job->arguments, &self->rerun->recording, &config, &result);
    return result.state == SB_RUN_FAILED ? SB_OK : status; // the file says why
}

// In a process that ends with it, so nothing is released.
static sb_status run_alone(void *context) {
    const attempt *self = context;
    cli_rerun *rerun = self->rerun;
    for (int64_t i = 0; i < rerun->variables.count; i++)
        if (setenv(rerun->variables.items[i].key, rerun->variables.items[i].value, 1) != 0)
            return SB_FAIL_MEMORY();
    for (int64_t i = 0; i < rerun->options.count; i++)
        SB_TRY(cli_add_value(self->job->arguments, rerun->options.items[i].key, rerun->options.items[i].value));
    if (rerun->prepare)
        SB_TRY(rerun->prepare(rerun->context, &rerun->recording));
    return self->job->arguments->command.count > 0 ? run_command(self) : run_config(self);
}

static const char *log_path(const cli_job *job, const cli_rerun *rerun) {
    return sb_arena_format(&job->arguments->arena, "%s.log", rerun->recording.stem);
}

sb_status cli_job_run(cli_job *job, cli_rerun *rerun, sb_run **run) {
    sb_arena *arena = &job->arguments->arena;
    cli_recording *recording = &rerun->recording;
    recording->stem = sb_arena_format(arena, "%s/run%d", job->folder, ++job->count);
    recording->is_rerun = true;
    recording->mode = job->mode;
    recording->path = sb_arena_format(arena, "%s.db", recording->stem);
    attempt self = {job, rerun, sb_arena_format(arena, "%s/out%d", job->folder, job->count)};
    SB_TRY(sb_arena_status(arena));

    int output = job->is_quiet ? open(log_path(job, rerun), O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : STDERR_FILENO;
    if (output < 0)
        return SB_FAIL_ERRNO("cannot write in %s", job->folder);
    sb_status status = cli_child_call(run_alone, &self, output);
    if (job->is_quiet)
        close(output);
    sb_remove_scratch_folder(self.out);
    SB_TRY(status);
    SB_TRY(sb_run_open(recording->path, run));
    (*run)->path = rerun->name;
    return SB_OK;
}

static void show_end_of_log(const char *path) {
    FILE *log = fopen(path, "re");
    if (!log)
        return;
    char line[SHOWN_LOG_BYTES];
    bool is_whole = fseek(log, -SHOWN_LOG_BYTES, SEEK_END) != 0;
    for (; fgets(line, sizeof line, log); is_whole = true) {
        line[strcspn(line, "\n")] = '\0';
        if (is_whole)
            cli_notice("  | ", line);
    }
    fclose(log);
}

sb_status cli_expect_complete(const cli_job *job, const cli_rerun *rerun, const sb_run *run) {
    if (run->ending.state == SB_RUN_COMPLETE && run->steps > 0)
        return SB_OK;
    if (job->is_quiet && sb_is_pytorch(&run->header))
        show_end_of_log(log_path(job, rerun));
    bool was_stopped = sb_is_pytorch(&run->header) && run->steps > 0 && run->steps == rerun->recording.steps;
    if (run->ending.state == SB_RUN_FAILED)
        return SB_FAIL(SB_SYSTEM, "%s failed: %s%s", run->path, run->ending.reason,
                       was_stopped ? ". Its training was stopped early, so leave out whatever needs a finished one"
                                   : "");
    if (run->ending.state != SB_RUN_COMPLETE)
        return SB_FAIL(SB_SYSTEM, "%s was cut short after %lld steps", run->path, (long long)run->steps);
    return SB_FAIL(
        SB_INVALID, "%s made no step: the command trains nothing that can be recorded%s", run->path,
        job->has_out ? "" : ", or found the finished work of an earlier run; write " OUT_MARK " for its output folder");
}

sb_status cli_refuse_resume(const cli_job *job, const sb_run *run, const char *sign) {
    return SB_FAIL(SB_INVALID, "%s resumed from an earlier run's files, so nothing can be concluded: %s. %s", run->path,
                   sign,
                   job->has_out ? "The command reads them from outside " OUT_MARK "; turn its resuming off"
                                : "Write " OUT_MARK " for the command's output folder, or turn its resuming off");
}

sb_status cli_expect_fresh_start(const cli_job *job, sb_run *earlier, sb_run *later, bool is_likely) {
    const char *sign;
    SB_TRY(sb_find_sign_of_resume(earlier, later, is_likely, &sign));
    return sign ? cli_refuse_resume(job, later, sign) : SB_OK;
}

// The scratch folder's name is no pattern.
static const char *escaped(sb_arena *arena, const char *text) {
    int plain = (int)strcspn(text, "*?[\\");
    return text[plain]
               ? sb_arena_format(arena, "%.*s\\%c%s", plain, text, text[plain], escaped(arena, text + plain + 1))
               : text;
}

sb_status cli_keep_tensors(const cli_job *job, const cli_rerun *rerun, const char *prefix, const char *stem,
                           sb_entries *kept) {
    sb_arena *arena = &job->arguments->arena;
    glob_t found = {0};
    const char *pattern = sb_arena_format(arena, "%s%s*safetensors", escaped(arena, rerun->recording.stem), prefix);
    int outcome = glob(pattern, 0, NULL, &found);
    sb_status status = outcome == GLOB_NOSPACE ? SB_FAIL_MEMORY() : SB_OK;
    for (size_t i = 0; i < found.gl_pathc && status == SB_OK; i++) {
        const char *rest = found.gl_pathv[i] + strlen(rerun->recording.stem);
        const char *path =
            sb_safetensors_path(arena, sb_arena_format(arena, "%s%.*s", stem, (int)(strrchr(rest, '.') - rest), rest),
                                cli_is_set(job->arguments, "--force"));
        status = arena->failed ? SB_NO_MEMORY : sb_copy_file(found.gl_pathv[i], path);
        if (kept)
            sb_entries_add(arena, kept, (sb_entry){path, ""});
    }
    globfree(&found);
    return status;
}
