// Runs the engine as the options say, with its progress on stderr.
#pragma once

#include "cli/recording.h"
#include "engine/train/train.h"

extern const char *const cli_devices[]; // ends with NULL

// clang-format off
#define CLI_TRAINING_OPTIONS \
    {"--set", "KEY=VALUE", "change a config key; may be repeated"}, \
    {"--mode", "MODE", "exact; or vendor or fast, for OpenBLAS, or cuBLAS and cuDNN", .choices = sb_mode_names}, \
    {"--kernels-from", "RUN.db", "choose the kernels that this run chose, and take its mode"}, \
    {"--device", "DEVICE", "cpu (the default), cuda, or cuda:N", .choices = cli_devices}, \
    {"--threads", "N", "compute threads on the CPU (every core)"}, \
    {"--isa", "ISA", "scalar, avx2, avx512 or neon (the best that the CPU has)", .choices = sb_isa_names}, \
    {"--memory-limit", "SIZE", "as 500M or 5.5G: recompute activations to stay within it, with the same bits"}
// clang-format on

// From the file `name`, or if there is none the example of that name, with the changes of --set. On failure too, the
// config must be released.
sb_status cli_load_config(cli_arguments *arguments, const char *name, sb_config *config) SB_MUST_USE;

// By --device, --threads and --isa, for the mode and the pinned run in `how`.
sb_status cli_open_backend(const cli_arguments *arguments, const sb_train_options *how, sb_backend **backend)
    SB_MUST_USE;

// Joins them if a launcher started more than one. On failure too, they must be left.
sb_status cli_join_ranks(const cli_arguments *arguments, sb_ranks *ranks) SB_MUST_USE;

// A signal to stop ends the run after its step, as interrupted. Without a path in `recording`, nothing is recorded.
sb_status cli_run_engine(cli_arguments *arguments, const cli_recording *recording, sb_config *config,
                         sb_train_result *result) SB_MUST_USE;
