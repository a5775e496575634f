// What a shell can offer in each place, told from the names that the help gives to values and operands.
#pragma once

#include "cli/command.h"

typedef enum {
    CLI_NOTHING,
    CLI_CHOICES, // the option's own
    CLI_FILES,
    CLI_FOLDERS,
    CLI_EXAMPLES,
    CLI_CONFIGS, // files and examples
    CLI_OFFER_COUNT
} cli_offer;

cli_offer cli_value_offer(const cli_option *option);
cli_offer cli_last_operand_offer(const cli_command *command); // those before it are files

void cli_append_words(sb_text *out, const char *const *words); // with spaces between them
// Each character that is in `special` becomes the string at the same place in `replacements`.
void cli_append_escaped(sb_text *out, const char *text, const char *special, const char *const *replacements);
