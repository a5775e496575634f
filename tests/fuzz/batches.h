// What a training does first with data that was accepted.
#pragma once

#include "engine/train/config.h"

// Makes the first training batch and the first test batch, unless they are large.
void make_batches(const sb_config *config, const sb_dataset *dataset);

// The same for the files in FOLDER, with `data` as that section of a config.
void load_data(const char *data);
