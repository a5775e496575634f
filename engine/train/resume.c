// Going on with a run: whether it is this training's, and from which checkpoint.
#include <stdio.h>

#include "base/files.h"
#include "base/numbers.h"
#include "capture/environment.h"
#include "capture/file_changes.h"
#include "engine/kernels/contract.h"
#include "engine/train/training.h"

#define REFUSE(run, format, ...) SB_FAIL(SB_INVALID, "cannot resume %s: " format, (run)->path, __VA_ARGS__)
#define START_ANEW "a changed experiment needs a new run file (-o)"

static sb_status check_entry(const sb_run *run, const char *key, const sb_entry *now, const sb_entry *then) {
    if (now && then && sb_equal(now->value, then->value))
        return SB_OK;
    return REFUSE(run, "%.200s is %.200s, and was %.200s%s; " START_ANEW, key, now ? now->value : "absent",
                  then ? then->value : "absent",
                  sb_equal(key, "train.steps") ? ", over which the schedule is stretched" : "");
}

static sb_status check_config(const sb_config *config, const sb_run *run) {
    const sb_entries *now = &config->resolved, *then = &run->header.config;
    for (const sb_entry *entry = then->items; entry < then->items + then->count; entry++)
        if (sb_binds_run(entry))
            SB_TRY(check_entry(run, entry->key, sb_entries_find(now, entry->key), entry));
    for (const sb_entry *entry = now->items; entry < now->items + now->count; entry++)
        if (sb_binds_run(entry))
            SB_TRY(check_entry(run, entry->key, entry, sb_entries_find(then, entry->key)));
    if (config->steps < run->header.planned_steps)
        return REFUSE(run, "train.steps is %lld, and was %lld; it can only be raised. To stop sooner, use --steps",
                      (long long)config->steps, (long long)run->header.planned_steps);
    return SB_OK;
}

static sb_status refuse_data(const sb_dataset *dataset, const sb_run *run, int record) {
    const sb_data_record *now = &dataset->records[record], *images = dataset->records;
    while (!sb_equal(images->split, now->split))
        images++;
    sb_arena arena = {0};
    const char *change = sb_describe_other_files(&arena, run, images);
    sb_status status =
        REFUSE(run, "%s%sthe %s are not those that it was started with; %s", now->path, *now->path ? ": " : "",
               now->name, *change ? change : "'samebits show' lists their SHA-256");
    sb_arena_release(&arena);
    return status;
}

static sb_status check_data(const sb_dataset *dataset, const sb_run *run) {
    for (int i = 0; i < dataset->record_count; i++)
        if (i >= run->header.data_count || !sb_equal(dataset->records[i].sha256, run->header.data[i].sha256))
            return refuse_data(dataset, run, i);
    if (dataset->record_count < run->header.data_count)
        return REFUSE(run, "it was started with %s, which the data now lacks",
                      run->header.data[dataset->record_count].name);
    return SB_OK;
}

static sb_status check_run(const sb_training *self, const sb_run *run) {
    const sb_run_header *header = &run->header;
    const char *mode = sb_mode_names[self->options->mode];
    if (!sb_equal(header->source, "engine") || run->twins > 0)
        return REFUSE(run, "%s; choose another name with -o",
                      run->twins > 0 ? "it holds a noise band" : "it was not made by 'samebits train'");
    SB_TRY(check_config(self->config, run));
    SB_TRY(check_data(&self->dataset, run));
    if (!sb_equal(header->mode, mode))
        return REFUSE(run, "the mode is %s, and was %.20s; give --mode %.20s", mode, header->mode, header->mode);
    if (header->numerics != SB_NUMERICS_VERSION)
        return REFUSE(run, "this samebits has numerics %d, and the run %lld; use the version that started it",
                      SB_NUMERICS_VERSION, (long long)header->numerics);
    if (run->steps > self->steps)
        return REFUSE(run, "it has %lld steps already, which is more than --steps %lld", (long long)run->steps,
                      (long long)self->steps);
    return SB_OK;
}

sb_status sb_open_past(sb_training *self, sb_run **run) {
    const char *path = self->options->run_path;
    if (!sb_path_exists(path) || sb_run_is_blank(path))
        return SB_OK;
    sb_status status = sb_run_open(path, run);
    return status == SB_OK ? check_run(self, *run) : SB_FAIL(status, "cannot resume: %s", sb_last_error());
}

// No refusal, since the command line of a restarted job still asks for what its first stretch gave.
static void warn_of_passed_steps(const sb_training *self) {
    const sb_train_options *options = self->options;
    for (int i = 0; i < options->dump_count; i++)
        if (options->dumps[i].step < self->result->steps)
            SB_NOTIFY(self,
                      "warning: --dump %lld:%s: that step is not taken again; 'samebits replay' saves its tensors",
                      (long long)options->dumps[i].step, options->dumps[i].place);
}

bool sb_is_done(sb_training *self, const sb_run *run) {
    if (run->ending.state != SB_RUN_COMPLETE || (run->steps < self->steps && !run->ending.stopped_early))
        return false;
    sb_train_result *result = self->result;
    *result = (sb_train_result){.state = SB_RUN_COMPLETE,
                                .first_step = run->steps,
                                .steps = run->steps,
                                .stopped_early = run->ending.stopped_early,
                                .best_steps = run->ending.best_steps,
                                .loss = run->last_loss,
                                .evaluation = sb_recorded_evaluation(run),
                                .digest = run->digest};
    const char *weights = self->options->stem ? sb_find_weights(self, run->ending.weights_sha256) : NULL;
    snprintf(result->weights_path, sizeof result->weights_path, "%s", weights ? weights : "");
    SB_NOTIFY(self, "%s is complete, so there is nothing to resume", run->path);
    warn_of_passed_steps(self);
    return true;
}

static sb_status load(sb_training *self, sb_run *run, const sb_checkpoint_file *file) {
    sb_checkpoint_label label = {self->checkpoints.experiment, file->steps};
    sb_step_record last;
    SB_TRY(sb_run_read_chain(run, file->steps, &label.chain));
    SB_TRY(sb_run_read_step(run, file->steps - 1, &run->arena, &last));
    SB_TRY(sb_checkpoint_load(file->path, &label, &self->trainer, &self->best));
    self->result->first_step = self->result->steps = self->checkpointed = file->steps;
    self->result->digest = self->witness.record.chain = label.chain;
    self->result->loss = last.loss;
    return SB_OK;
}

sb_status sb_load_nearest(sb_training *self, sb_run *run, int64_t most) {
    SB_TRY(sb_find_checkpoints(&self->checkpoints, run));
    for (int64_t i = self->checkpoints.count - 1; i >= 0; i--) {
        const sb_checkpoint_file *file = &self->checkpoints.own[i];
        if (file->steps > most)
            continue;
        sb_status status = load(self, run, file);
        if (status == SB_UNSUPPORTED)
            return SB_FAIL(status, "cannot use %s: %s", file->path, sb_last_error());
        if (status != SB_INVALID) // one that cannot be read just now may well be sound
            return status;
        SB_NOTIFY(self, "warning: the checkpoint %s is damaged: %s", file->path, sb_last_error());
    }
    return SB_OK;
}

static uint64_t link_of(const sb_digest *chain) {
    return sb_load_le(chain->bytes, sizeof(uint64_t));
}

static sb_status remember_retaken(sb_training *self, sb_run *run) {
    sb_arena *arena = &self->config->arena;
    int64_t first = self->result->steps;
    self->past.retaken = sb_arena_allocate(arena, run->steps - first, sizeof *self->past.retaken);
    if (!self->past.retaken)
        return SB_NO_MEMORY;
    const char *machine = NULL;
    for (int64_t step = first; step < run->steps; step++) {
        const sb_stretch *stretch = sb_run_stretch_at(run, step);
        if (!machine || step == stretch->first_step)
            machine = sb_summarize_machine(arena, &stretch->environment);
        sb_arena scratch = {0};
        sb_step_record record;
        sb_status status = sb_run_read_step(run, step, &scratch, &record);
        sb_arena_release(&scratch);
        SB_TRY(status);
        self->past.retaken[step - first] = (struct sb_earlier_step){link_of(&record.chain), machine};
    }
    return SB_OK;
}

sb_status sb_take_up(sb_training *self, sb_run *run) {
    SB_TRY(run ? sb_load_nearest(self, run, run->steps) : sb_find_checkpoints(&self->checkpoints, NULL));
    if (!run)
        return SB_OK;
    bool is_exact = self->options->mode == SB_MODE_EXACT;
    if (!is_exact && run->ending.state == SB_RUN_COMPLETE && self->result->steps < run->steps)
        return REFUSE(run,
                      "%s lacks the checkpoint of its end, and in %s mode steps that are taken again may replace "
                      "those of the finished run with others",
                      self->checkpoints.path, run->header.mode);
    // Starting again would drop the steps from the record, without which the checkpoints are of no use.
    if (run->has_checkpoints && !sb_is_folder(self->checkpoints.path))
        return REFUSE(run,
                      "its checkpoints are missing. Move their folder to %s, or make an empty one of that name to take "
                      "all %lld steps again",
                      self->checkpoints.path, (long long)run->steps);
    self->past = (sb_past){true, run->steps, sb_arena_copy(&self->config->arena, run->saved_weights_sha256)};
    return is_exact ? remember_retaken(self, run) : SB_OK;
}

void sb_announce_resume(const sb_training *self) {
    const char *path = self->options->run_path, *folder = self->checkpoints.path;
    long long first = self->result->steps, again = self->past.steps - first;
    if (self->checkpoints.stranger_count > 0)
        SB_NOTIFY(self, "%s holds checkpoints of steps that %s does not have; they are left alone", folder, path);
    if (!self->past.is_found)
        return;
    const char *tail = again == 0 ? ""
                       : again == 1
                           ? "; 1 step on record is taken again"
                           : sb_arena_format(&self->config->arena, "; %lld steps on record are taken again", again);
    if (first > 0)
        SB_NOTIFY(self, "resuming %s from its checkpoint after %lld step%s%s", path, first, first == 1 ? "" : "s",
                  tail);
    else
        SB_NOTIFY(self, "%s has no sound checkpoint in %s, so it starts from step 0%s", path, folder, tail);
    warn_of_passed_steps(self);
}

sb_status sb_check_retaken(sb_training *self) {
    const sb_step_record *record = &self->witness.record;
    if (!self->past.retaken || record->step >= self->past.steps)
        return SB_OK;
    struct sb_earlier_step earlier = self->past.retaken[record->step - self->result->first_step];
    if (earlier.link == link_of(&record->chain))
        return SB_OK;
    self->past.retaken = NULL; // all that follows differs too
    sb_arena *arena = &self->config->arena;
    const char *warning =
        sb_arena_format(arena,
                        "step %lld was taken twice with different results, first on (%s) and then on (%s), whose "
                        "result is kept. One of "
                        "the two departs from exact mode: run 'samebits doctor' on both",
                        (long long)record->step, earlier.machine, sb_summarize_machine(arena, &self->environment));
    SB_NOTIFY(self, "warning: %s", warning);
    SB_TRY(sb_writer_set_entry(self->witness.writer, SB_LIST_REMARKS, &(sb_entry){warning, SB_REMARK_WARNING, ""}));
    return sb_writer_flush(self->witness.writer);
}
