// Options as flat keys and values, spelled one way whether YAML or Python printed them, so that (1.0, 2.0) equals
// [1, 2]. Nothing is evaluated, and secrets are withheld. Private to capture/import/.
#pragma once

#include "base/yaml.h"
#include "capture/import/log.h"

// These add to the config of the log's launch. A key that is there gets the new value.
void sb_log_add_setting(sb_log *log, const char *key, const char *value);
void sb_log_add_settings(sb_log *log, const char *prefix, const sb_yaml *map);
// From what argparse prints: "Namespace(lr=0.1, steps=[8, 11])".
void sb_log_add_namespace(sb_log *log, const char *text);
// From the whole file, which is a YAML map.
sb_status sb_log_read_settings(sb_log *log, const char *prefix) SB_MUST_USE;

// Whether a line of the log begins with this key, as at the top of a YAML map.
bool sb_log_has_key(const sb_log *log, const char *key);
// A setting of the launch that counts something, or 0.
int64_t sb_log_count_setting(const sb_log *log, const char *key);
