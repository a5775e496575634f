// The files behind --html and --junit. They replace older reports without asking, and so must never be anything else
// that the command knows of.
#pragma once

#include "cli/command.h"

// Writes the file that `option` names, whole or not at all, unless `status` is a failure. Releases the content.
sb_status cli_write_report(cli_arguments *arguments, const char *option, sb_status status, sb_text *content)
    SB_MUST_USE;
