// A training config, read and checked as far as that is possible without the data. docs/config.md lists the keys.
#pragma once

#include "engine/data/data_config.h"
#include "engine/models/model.h"
#include "engine/train/optimizer.h"
#include "engine/train/schedule.h"
#include "engine/train/stopping.h"

typedef struct {
    sb_arena arena;      // holds everything below
    sb_entries resolved; // every key, defaults included
    const sb_yaml *train_origin;

    int64_t seed;
    sb_data_config data;
    sb_model model;
    sb_graph graph; // not yet built
    int64_t steps, batch_size, shards, eval_every, checkpoint_every, keep_checkpoints;
    double clip_norm; // 0 for none
    sb_optimizer optimizer;
    sb_schedule schedule;
    sb_stopping stopping;
} sb_config;

// Each override is "KEY=VALUE", with the value in YAML. On failure too, the config must be released.
sb_status sb_config_load(const char *path, const char *const *overrides, int override_count, sb_config *config)
    SB_MUST_USE;
// The same from text, which errors call `source`. Its relative paths start from the working folder.
sb_status sb_config_parse(const char *text, const char *source, const char *const *overrides, int override_count,
                          sb_config *config) SB_MUST_USE;
// The config that an engine run was trained with. Every key is spelled out in it, so an override moves no default with
// it. If the data is not on this machine, loading it says which override to give. The run may be closed afterwards.
sb_status sb_config_from_run(const sb_run *run, const char *const *overrides, int override_count, sb_config *config)
    SB_MUST_USE;
void sb_config_release(sb_config *config);

// Whether a run can go on only while the entry stays as it is.
bool sb_binds_run(const sb_entry *entry);
