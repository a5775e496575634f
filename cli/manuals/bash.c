#include "cli/manuals/manuals.h"
#include "cli/manuals/words.h"

// As the template's _samebits_offer knows them.
static const char *const offers[CLI_OFFER_COUNT] = {
    [CLI_NOTHING] = "",        [CLI_CHOICES] = "",          [CLI_FILES] = "FILES",
    [CLI_FOLDERS] = "FOLDERS", [CLI_EXAMPLES] = "EXAMPLES", [CLI_CONFIGS] = "CONFIGS"};

static void write_value(const char *name, const cli_option *option, sb_text *out) {
    sb_text_format(out, " [%s%s]='%s", name, cli_needs_value(option) ? "" : "=", offers[cli_value_offer(option)]);
    if (option->choices)
        cli_append_words(out, option->choices);
    sb_text_format(out, "'");
}

void cli_write_bash(const cli_command *command, sb_text *out) {
    sb_text_format(out, "    commands+=(%s)\n    if [[ $command == %s ]]; then\n", command->name, command->name);
    sb_text_format(out, "        operands=%d last='%s' takes_command=%d\n        options=(--help",
                   command->most_operands, offers[cli_last_operand_offer(command)], command->takes_command);
    for (const cli_option *option = command->options; option->name; option++)
        sb_text_format(out, " %s", option->name);
    sb_text_format(out, ")\n        values=(");
    for (const cli_option *option = command->options; option->name; option++) {
        if (option->value)
            write_value(option->name, option, out);
        if (option->value && option->short_name)
            write_value(option->short_name, option, out);
    }
    sb_text_format(out, " )\n    fi\n");
}
