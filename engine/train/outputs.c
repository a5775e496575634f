// The files that a training leaves: its run file, its checkpoints and its final weights.
#include <stdio.h>

#include "base/drafts.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/mounts.h"
#include "base/safetensors.h"
#include "capture/environment.h"
#include "engine/kernels/contract.h"
#include "engine/train/training.h"

static void describe_environment(sb_training *self) {
    sb_arena *arena = &self->config->arena;
    const sb_run *pinned = self->options->pinned;
    self->backend->describe(self->backend, arena, &self->environment);
    if (pinned)
        sb_entries_add(arena, &self->environment,
                       (sb_entry){"kernels_from", sb_digest_hex(&pinned->digest).text, SB_ROLE_PLACEMENT, NULL});
    sb_describe_machine(arena, &self->environment);
    if (self->dataset.records[SB_IMAGES].files)
        sb_describe_image_libraries(arena, &self->environment);
    for (int64_t i = 0; i < self->crew.environment.count; i++)
        sb_entries_add(arena, &self->environment, self->crew.environment.items[i]);
}

static sb_status open_writer(sb_training *self, const sb_run_header *header) {
    const sb_train_options *options = self->options;
    sb_writer_options how = {.replace = options->replace || (options->resume && sb_run_is_blank(options->run_path)),
                             .small = options->detail.level == SB_DETAIL_STEPS,
                             .onlooker = options->onlooker};
    if (options->resume && !self->past.is_found && !how.replace && sb_path_exists(options->run_path))
        return SB_FAIL(SB_INVALID, "another run has just started %s; try again", options->run_path);
    if (!self->past.is_found)
        return sb_writer_create(options->run_path, how, header, &self->witness.writer);
    sb_restart restart = {self->past.steps, self->result->steps, self->result->digest};
    return sb_writer_resume(options->run_path, how, header, &restart, &self->witness.writer);
}

// Beside the weights that found them.
static const char *detections_path(sb_arena *arena, const char *weights) {
    return sb_arena_format(arena, "%.*s.detections.json", (int)(strrchr(weights, '.') - weights), weights);
}

static void remove_weights(sb_arena *arena, const char *weights) {
    remove(detections_path(arena, weights));
    remove(weights);
}

// The writer's lock shows that these are no live run's.
static void clear_leftovers(sb_training *self) {
    const sb_train_options *options = self->options;
    const char *weights = options->stem ? sb_safetensors_path(&self->config->arena, options->stem, true) : NULL;
    if (options->replace) { // should this run fail, what the last one left must not pass for its own
        sb_remove_all_checkpoints(&self->checkpoints);
        if (weights)
            remove_weights(&self->config->arena, weights);
    }
    if (!options->replace && !options->resume)
        return;
    sb_remove_checkpoints_after(&self->checkpoints, self->result->steps);
    sb_remove_checkpoint_drafts(&self->checkpoints);
    sb_remove_drafts(options->run_path);
    if (weights)
        sb_remove_drafts(weights);
}

sb_status sb_open_run_file(sb_training *self) {
    sb_config *config = self->config;
    const sb_train_options *options = self->options;
    sb_detail_text detail = sb_detail_format(&options->detail);
    describe_environment(self);
    sb_run_header header = {.source = "engine",
                            .step_rule = "one batch and one update of the weights, counted from 0",
                            .mode = sb_mode_names[options->mode],
                            .numerics = SB_NUMERICS_VERSION,
                            .detail = detail.text,
                            .planned_steps = config->steps,
                            .stop_at = options->stop_at,
                            .config = config->resolved,
                            .environment = self->environment,
                            .data = self->dataset.records,
                            .data_count = self->dataset.record_count};
    sb_graph_list_streams(&config->graph, &config->arena, &header.seeds);
    sb_sampler_list_streams(&self->sampler, (uint64_t)config->seed, &config->arena, &header.seeds);
    SB_TRY(sb_arena_status(&config->arena));
    SB_TRY(open_writer(self, &header));
    clear_leftovers(self);
    return SB_OK;
}

// Before what cannot be made up for later.
static void wait_for_folder(sb_training *self) {
    const char *folder = sb_parent_path(&self->config->arena, self->options->stem);
    if (self->has_waited_in_vain || self->config->arena.failed || sb_is_folder(folder))
        return;
    SB_NOTIFY(self, "warning: the folder %s is gone; waiting a minute for it", folder);
    self->has_waited_in_vain = !sb_wait_for_folder(folder);
}

void sb_take_checkpoint(sb_training *self, bool is_last) {
    const sb_train_result *result = self->result;
    if (!self->options->checkpoints || !self->witness.writer || self->checkpointed == result->steps)
        return;
    if (is_last && self->options->stem)
        wait_for_folder(self);
    // The file first: a checkpoint is of no use until its steps are on record.
    sb_status status = sb_writer_sync(self->witness.writer, is_last);
    if (status == SB_OK)
        status = sb_add_checkpoint(&self->checkpoints, result->steps, result->digest, &self->trainer, &self->best);
    if (status == SB_OK)
        status = sb_writer_set_entry(self->witness.writer, SB_LIST_RUN, &(sb_entry){"has_checkpoints", "1", ""});
    if (status == SB_OK || is_last)
        self->checkpointed = result->steps;
    if (status != SB_OK)
        SB_NOTIFY(self, "warning: no checkpoint after %lld steps: %s", (long long)result->steps, sb_last_error());
}

const char *sb_find_weights(const sb_training *self, const char *sha256) {
    sb_arena *arena = &self->config->arena;
    const char *stem = self->options->stem, *path = sb_safetensors_path(arena, stem, true);
    for (int number = 2; sb_path_exists(path); path = sb_arena_format(arena, "%s.%d.safetensors", stem, number++)) {
        sb_digest digest;
        if (sb_is_regular_file(path) && sb_safetensors_digest(path, &digest) == SB_OK &&
            sb_equal(sb_digest_hex(&digest).text, sha256))
            return path;
    }
    return NULL;
}

// A run knows its own file of weights by the digest, which is on record before the file is there, so that a later
// stretch replaces it wherever a kill fell.
static sb_status claim_weights(sb_training *self, const char **path) {
    sb_digest digest;
    SB_TRY(sb_save_weights(&self->trainer, NULL, &digest));
    SB_TRY(sb_writer_check_name(self->witness.writer)); // or these names are another run's too
    const char *own = self->past.is_found ? sb_find_weights(self, self->past.weights_sha256) : NULL;
    if (own) {
        remove_weights(&self->config->arena, own);
        *path = own;
    }
    sb_digest_text hex = sb_digest_hex(&digest);
    SB_TRY(sb_writer_set_entry(self->witness.writer, SB_LIST_RUN, &(sb_entry){"saved_weights_sha256", hex.text, ""}));
    if (sb_writer_sync(self->witness.writer, false) != SB_OK)
        SB_NOTIFY(self, "warning: %s", sb_last_error());
    return SB_OK;
}

// A complete run's last evaluation is the test of its final weights.
static sb_status save_detections(sb_training *self, const char *weights) {
    const sb_text *found = &self->trainer.detections;
    const char *path = detections_path(&self->config->arena, weights);
    SB_TRY(sb_arena_status(&self->config->arena));
    SB_TRY(sb_coco_write_results(path, &self->dataset.split[SB_TEST_SPLIT].truth, (const sb_detection *)found->bytes,
                                 found->length / (int64_t)sizeof(sb_detection)));
    snprintf(self->result->detections_path, sizeof self->result->detections_path, "%s", path);
    return SB_OK;
}

const char *sb_rescue_weights(sb_training *self) {
    sb_arena *arena = &self->config->arena;
    const char *folder;
    if (!self->options->stem || *self->result->weights_path || sb_make_scratch_folder(arena, &folder) != SB_OK)
        return NULL;
    const char *path = sb_arena_format(arena, "%s/weights.safetensors", folder);
    if (!arena->failed && sb_save_weights(&self->trainer, path, &(sb_digest){0}) == SB_OK)
        return path;
    sb_remove_scratch_folder(folder);
    return NULL;
}

sb_status sb_save_final_weights(sb_training *self, bool is_complete, sb_digest_text *hex) {
    const sb_train_options *options = self->options;
    if (options->stem)
        wait_for_folder(self);
    const char *path =
        options->stem ? sb_safetensors_path(&self->config->arena, options->stem, options->replace) : NULL;
    if (path && options->checkpoints && self->witness.writer)
        SB_TRY(claim_weights(self, &path));
    SB_TRY(sb_arena_status(&self->config->arena));
    sb_digest digest;
    SB_TRY(sb_save_weights(&self->trainer, path, &digest));
    snprintf(self->result->weights_path, sizeof self->result->weights_path, "%s", path ? path : "");
    *hex = sb_digest_hex(&digest);
    return path && is_complete && self->result->evaluation.has[SB_MEAN_SCORE] ? save_detections(self, path) : SB_OK;
}
