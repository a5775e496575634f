// Turns the flat entries of a run file back into the tree of a config, for config.c to read like any other.
#pragma once

#include "base/yaml.h"
#include "capture/reader.h"

// Refuses a run that the engine did not make. The nodes name the run's file as their source.
sb_status sb_recorded_config(sb_arena *arena, const sb_run *run, sb_yaml **root) SB_MUST_USE;
