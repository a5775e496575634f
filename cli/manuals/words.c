#include "cli/manuals/words.h"

cli_offer cli_value_offer(const cli_option *option) {
    const char *value = option->value ? option->value : "";
    if (option->choices)
        return CLI_CHOICES;
    if (sb_ends_with(value, ".db") || sb_equal(value, "FILE"))
        return CLI_FILES;
    return sb_equal(value, "DIR") || sb_equal(value, "FOLDER") ? CLI_FOLDERS : CLI_NOTHING;
}

cli_offer cli_last_operand_offer(const cli_command *command) {
    if (command == &cli_example)
        return CLI_EXAMPLES;
    if (strstr(command->operands, "CONFIG"))
        return CLI_CONFIGS;
    return command->most_operands > 0 || command->takes_command ? CLI_FILES : CLI_NOTHING;
}

void cli_append_words(sb_text *out, const char *const *words) {
    for (int i = 0; words[i]; i++)
        sb_text_format(out, "%s%s", i > 0 ? " " : "", words[i]);
}

void cli_append_escaped(sb_text *out, const char *text, const char *special, const char *const *replacements) {
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            sb_text_format(out, "%s", replacements[found - special]);
        else
            sb_text_append(out, text, 1);
    }
}
