#include "cli/manuals/manuals.h"
#include "cli/manuals/words.h"

static const char *const offers[CLI_OFFER_COUNT] = {[CLI_NOTHING] = "-f",
                                                    [CLI_CHOICES] = "-f",
                                                    [CLI_FILES] = "-F",
                                                    [CLI_FOLDERS] = "-f -a '(__fish_complete_directories)'",
                                                    [CLI_EXAMPLES] = "-f -a \"$examples\"",
                                                    [CLI_CONFIGS] = "-F -a \"$examples\""};

static void end_with_description(sb_text *out, const char *text) {
    sb_text_format(out, " -d '");
    cli_append_escaped(out, text, "'\\", (const char *const[]){"\\'", "\\\\"});
    sb_text_format(out, "'\n");
}

static void write_option(const cli_command *command, const cli_option *option, sb_text *out) {
    sb_text_format(out, "complete -c samebits -n '__samebits_in %s' -l %s", command->name, option->name + 2);
    if (option->short_name)
        sb_text_format(out, " -s %s", option->short_name + 1);
    if (option->value)
        sb_text_format(out, "%s %s", cli_needs_value(option) ? " -r" : "", offers[cli_value_offer(option)]);
    if (option->choices) {
        sb_text_format(out, " -a '");
        cli_append_words(out, option->choices);
        sb_text_format(out, "'");
    }
    end_with_description(out, option->help);
}

void cli_write_fish(const cli_command *command, sb_text *out) {
    sb_text_format(out, "complete -c samebits -n __samebits_is_new -a %s", command->name);
    end_with_description(out, command->summary);
    sb_text_format(out, "complete -c samebits -n '__samebits_in %s' %s\n", command->name,
                   offers[cli_last_operand_offer(command)]);
    if (command->takes_command)
        sb_text_format(out, "complete -c samebits -n '__samebits_runs %s' -a '(__samebits_complete_command)'\n",
                       command->name);
    for (const cli_option *option = command->options; option->name; option++)
        write_option(command, option, out);
    sb_text_format(out, "\n");
}
