// How the commands are spelled for people: by --help, and by the manuals that the build writes.
#pragma once

#include "cli/command.h"

typedef struct {
    char text[128];
} cli_spelling;

cli_spelling cli_spell_arguments(const cli_command *command); // " CONFIG [OPTION]...", to follow its name
cli_spelling cli_spell_option(const cli_option *option);      // "-o, --output RUN.db"

void cli_describe_commands(sb_text *help);
void cli_describe_command(const cli_command *command, sb_text *help);
