// The configs of examples/, which the build puts into the program. Each is named after its file, without ".yaml".
#pragma once

#include "base/text.h"

extern const char *const cli_example_names[]; // ends with NULL

const char *cli_example_text(const char *name); // NULL if there is no such example
// For a name that is none, and may be a path such as examples/shapes.yaml.
sb_hint cli_suggest_example(const char *name);
