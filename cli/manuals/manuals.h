// What the build writes from the commands' tables, so that it cannot drift from them. Each format has a template, whose
// {{commands}} becomes what its function gives for each command in turn.
#pragma once

#include "cli/command.h"

void cli_write_man(const cli_command *command, sb_text *out);
void cli_write_bash(const cli_command *command, sb_text *out);
void cli_write_zsh(const cli_command *command, sb_text *out);
void cli_write_fish(const cli_command *command, sb_text *out);
