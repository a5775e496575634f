#include "cli/help.h"

#include <stdio.h>

cli_spelling cli_spell_arguments(const cli_command *command) {
    const char *options = command->options->name ? " [OPTION]..." : "";
    cli_spelling spelling;
    snprintf(spelling.text, sizeof spelling.text, "%s%s%s%s", command->takes_command ? options : "",
             *command->operands ? " " : "", command->operands, command->takes_command ? "" : options);
    return spelling;
}

cli_spelling cli_spell_option(const cli_option *option) {
    cli_spelling spelling;
    snprintf(spelling.text, sizeof spelling.text, "%s%s%s%s%s", option->short_name ? option->short_name : "",
             option->short_name ? ", " : "", option->name, cli_needs_value(option) ? " " : "",
             option->value ? option->value : "");
    return spelling;
}

void cli_describe_commands(sb_text *help) {
    sb_text_format(
        help, "Usage: samebits COMMAND [ARGUMENT]...\n"
              "Records trainings, says where and why two runs part, and trains with the same bits everywhere.\n\n");
    for (const cli_command *const *command = cli_commands; *command; command++)
        sb_text_format(help, "  %-9s%s\n", (*command)->name, (*command)->summary);
    sb_text_format(help,
                   "\nsamebits COMMAND --help lists a command's options, and samebits --version gives the release.\n"
                   "To compare two machines: samebits train shapes on each, then samebits diff on the two files.\n");
}

void cli_describe_command(const cli_command *command, sb_text *help) {
    sb_text_format(help, "Usage: samebits %s%s\n%s.\n%s", command->name, cli_spell_arguments(command).text,
                   command->summary, command->options->name ? "\n" : "");
    for (const cli_option *option = command->options; option->name; option++)
        sb_text_format(help, "  %-24s%s\n", cli_spell_option(option).text, option->help);
    sb_text_format(help, "\nExample: %s\n", command->example);
}
