// What a replay found, for people and for programs. docs/replay.md explains the figures and lists the keys.
#pragma once

#include "engine/replay/replay.h"

// Every figure, op by op.
sb_status cli_replay_text(const sb_replay *replay, sb_text *out) SB_MUST_USE;
// A line for each output. `folder` is where the tensors were saved, or NULL.
sb_status cli_replay_table(const sb_replay *replay, const char *folder, sb_text *out) SB_MUST_USE;
sb_status cli_replay_json(const sb_replay *replay, sb_text *out) SB_MUST_USE;
