#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>

void cli_notice(const char *label, const char *text) {
    sb_text line = {0};
    sb_text_append_printable(&line, text);
    fprintf(stderr, "%s%s\n", label, line.failed ? "out of memory" : sb_text_string(&line));
    sb_text_release(&line);
}

int cli_trouble(void) {
    cli_notice("samebits: ", sb_last_error());
    return EXIT_TROUBLE;
}

int cli_finish(sb_status status, sb_text *result, int exit_status) {
    if (status == SB_OK && (fputs(sb_text_string(result), stdout) == EOF || fflush(stdout) != 0))
        status = SB_FAIL_ERRNO("cannot write the result");
    sb_text_release(result);
    return status == SB_OK ? exit_status : cli_trouble();
}

const char *cli_value(const cli_arguments *arguments, int option, const char *fallback) {
    const cli_values *values = &arguments->options[option];
    return values->count > 0 ? values->items[values->count - 1] : fallback;
}

bool cli_is_set(const cli_arguments *arguments, int option) {
    return arguments->options[option].count > 0;
}

static int print_help(const cli_command *command) {
    sb_text help = {0};
    const char *parts[2] = {command->operands, command->option_count ? "[OPTION]..." : ""};
    bool options_first = command->operand_count == CLI_COMMAND_LINE;
    sb_text_format(&help, "Usage: samebits %s", command->name);
    for (int i = 0; i < 2; i++)
        sb_text_format(&help, "%s%s", *parts[i ^ options_first] ? " " : "", parts[i ^ options_first]);
    sb_text_format(&help, "\n%s.\n", command->summary);
    for (int i = 0; i < command->option_count; i++) {
        const cli_option *option = &command->options[i];
        char spelling[64];
        snprintf(spelling, sizeof spelling, "%s%s%s %s", option->short_name ? option->short_name : "",
                 option->short_name ? ", " : "", option->name, option->value ? option->value : "");
        sb_text_format(&help, "%s  %-24s%s\n", i == 0 ? "\n" : "", spelling, option->help);
    }
    sb_text_format(&help, "\nExample: %s\n", command->example);
    return cli_finish(sb_text_status(&help), &help, EXIT_SUCCESS);
}

static sb_status find_option(const cli_command *command, sb_arena *arena, const char *name, int *index) {
    const char **names = sb_arena_allocate(arena, command->option_count + 1, sizeof *names);
    if (!names)
        return SB_NO_MEMORY;
    for (*index = 0; *index < command->option_count; ++*index) {
        const cli_option *option = &command->options[*index];
        if (sb_equal(name, option->name) || (option->short_name && sb_equal(name, option->short_name)))
            return SB_OK;
        names[*index] = option->name;
    }
    if (command->option_count == 0)
        return SB_FAIL(SB_INVALID, "%s has no options", command->name);
    return SB_FAIL(SB_INVALID, "%s has no option %s; %s", command->name, name, sb_suggest(name, names).text);
}

// Takes the option at words[*at], and moves on past its value.
static sb_status take_option(const cli_command *command, int count, char **words, int *at, cli_arguments *arguments) {
    const char *word = words[*at], *equals = sb_starts_with(word, "--") ? strchr(word, '=') : NULL;
    const char *name = equals ? sb_arena_format(&arguments->arena, "%.*s", (int)(equals - word), word) : word;
    int index;
    SB_TRY(find_option(command, &arguments->arena, name, &index));
    const char *takes = command->options[index].value, *value = equals ? equals + 1 : "";
    if (!takes && equals)
        return SB_FAIL(SB_INVALID, "%s takes no value", name);
    if (takes && !equals && *at + 1 < count && !sb_starts_with(words[*at + 1], "--"))
        value = words[++*at];
    if (takes && !*value)
        return SB_FAIL(SB_INVALID, "%s needs a value: %s %s", name, name, takes);
    cli_values *values = &arguments->options[index];
    values->items[values->count++] = value;
    return SB_OK;
}

static sb_status parse(const cli_command *command, int count, char **words, cli_arguments *arguments) {
    sb_arena *arena = &arguments->arena;
    arguments->operands.items = sb_arena_allocate(arena, count + 1, sizeof(char *));
    arguments->options = sb_arena_allocate(arena, command->option_count, sizeof(cli_values));
    for (int i = 0; arguments->options && i < command->option_count; i++)
        arguments->options[i].items = sb_arena_allocate(arena, count, sizeof(char *));
    if (!arguments->operands.items || !arguments->options || arena->failed)
        return SB_NO_MEMORY;

    bool options_ended = false;
    for (int at = 0; at < count; at++) {
        if (options_ended || words[at][0] != '-')
            arguments->operands.items[arguments->operands.count++] = words[at];
        else if (sb_equal(words[at], "--"))
            options_ended = true;
        else
            SB_TRY(take_option(command, count, words, &at, arguments));
        options_ended |= command->operand_count == CLI_COMMAND_LINE && arguments->operands.count > 0;
    }
    if (command->operand_count == CLI_COMMAND_LINE)
        return arguments->operands.count > 0
                   ? SB_OK
                   : SB_FAIL(SB_INVALID, "%s needs a command to run, as in: %s", command->name, command->example);
    if (arguments->operands.count != command->operand_count)
        return SB_FAIL(SB_INVALID, "%s takes %s, and was given %d name%s; see samebits %s --help", command->name,
                       *command->operands ? command->operands : "nothing", arguments->operands.count,
                       arguments->operands.count == 1 ? "" : "s", command->name);
    return SB_OK;
}

int cli_run(const cli_command *command, int count, char **words) {
    for (int at = 0; at < count && !sb_equal(words[at], "--"); at++)
        if (sb_equal(words[at], "--help") || sb_equal(words[at], "-h"))
            return print_help(command);
    cli_arguments arguments = {.table = command->options};
    int exit_status = parse(command, count, words, &arguments) == SB_OK ? command->run(&arguments) : cli_trouble();
    sb_arena_release(&arguments.arena);
    return exit_status;
}
