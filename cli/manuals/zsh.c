#include <limits.h>

#include "cli/manuals/manuals.h"
#include "cli/manuals/words.h"

static const char *const actions[CLI_OFFER_COUNT] = {[CLI_NOTHING] = " ",
                                                     [CLI_CHOICES] = "(",
                                                     [CLI_FILES] = "_files",
                                                     [CLI_FOLDERS] = "_files -/",
                                                     [CLI_EXAMPLES] = "($examples)",
                                                     [CLI_CONFIGS] = "_samebits_configs"};

// Within single quotes, for a specification of _arguments.
static void append(sb_text *out, const char *text) {
    cli_append_escaped(out, text, "'[]:", (const char *const[]){"'\\''", "\\[", "\\]", "\\:"});
}

static void write_option(const char *name, const char *joint, const cli_option *option, sb_text *out) {
    sb_text_format(out, "        '*%s%s[", name, joint);
    append(out, option->help);
    sb_text_format(out, "]");
    if (option->value) {
        sb_text_format(out, cli_needs_value(option) ? ":" : "::");
        append(out, option->value);
        sb_text_format(out, ":%s", actions[cli_value_offer(option)]);
    }
    if (option->choices) {
        cli_append_words(out, option->choices);
        sb_text_format(out, ")");
    }
    sb_text_format(out, "'\n");
}

static void write_operands(const cli_command *command, sb_text *out) {
    if (command->most_operands == INT_MAX) {
        sb_text_format(out, "        '*: :_files'\n");
        return;
    }
    for (int i = 1; i <= command->most_operands; i++)
        sb_text_format(out, "        \"%d: :%s\"\n", i,
                       actions[i < command->most_operands ? CLI_FILES : cli_last_operand_offer(command)]);
    if (command->takes_command && command->most_operands == 0)
        sb_text_format(out, "        '(-)1: :_command_names -e' '*:: :_normal'\n");
}

void cli_write_zsh(const cli_command *command, sb_text *out) {
    sb_text_format(out, "summaries+=('%s:", command->name);
    append(out, command->summary);
    sb_text_format(out, "')\nif [[ $command == %s ]]; then\n    takes_command=%d\n    specifications=(\n",
                   command->name, command->takes_command);
    for (const cli_option *option = command->options; option->name; option++) {
        write_option(option->name, cli_needs_value(option) ? "=" : option->value ? "=-" : "", option, out);
        if (option->short_name)
            write_option(option->short_name, "", option, out);
    }
    write_operands(command, out);
    sb_text_format(out, "    )\nfi\n");
}
