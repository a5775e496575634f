#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"
#include "cli/help.h"
#include "cli/terminal.h"

const cli_command *const cli_commands[] = {&cli_record, &cli_train, &cli_import, &cli_show,    &cli_diff,   &cli_check,
                                           &cli_vary,   &cli_noise, &cli_replay, &cli_example, &cli_doctor, NULL};

sb_status cli_find_command(const char *name, const cli_command **command) {
    const char *names[SB_COUNT(cli_commands)] = {0};
    for (int i = 0; cli_commands[i]; i++)
        names[i] = cli_commands[i]->name;
    int index = sb_word_index(name, names);
    if (index < 0)
        return SB_FAIL(SB_INVALID, "'%s' is not a command; %s", name, sb_suggest(name, names).text);
    *command = cli_commands[index];
    return SB_OK;
}

void cli_notice(const char *label, const char *text) {
    sb_text line = {0};
    sb_text_append_printable(&line, text);
    fprintf(stderr, "%s%s\n", label, line.failed ? "out of memory" : sb_text_string(&line));
    sb_text_release(&line);
}

static bool had_trouble;

int cli_trouble(void) {
    had_trouble = true;
    cli_notice("samebits: ", sb_last_error());
    return EXIT_TROUBLE;
}

int cli_finish(sb_status status, sb_text *result, int exit_status) {
    if (status == SB_OK && (!cli_put_result(sb_text_string(result), stdout) || fflush(stdout) != 0))
        status = SB_FAIL_ERRNO("cannot write the result");
    sb_text_release(result);
    return status == SB_OK ? exit_status : cli_trouble();
}

cli_values cli_all_values(const cli_arguments *arguments, const char *option) {
    for (int i = 0; arguments->table[i].name; i++)
        if (sb_equal(arguments->table[i].name, option))
            return arguments->options[i];
    return (cli_values){0};
}

const char *cli_value(const cli_arguments *arguments, const char *option, const char *fallback) {
    cli_values values = cli_all_values(arguments, option);
    return values.count > 0 ? values.items[values.count - 1] : fallback;
}

bool cli_is_set(const cli_arguments *arguments, const char *option) {
    return cli_all_values(arguments, option).count > 0;
}

sb_status cli_add_value(cli_arguments *arguments, const char *option, const char *value) {
    cli_values *values = arguments->options;
    for (const cli_option *row = arguments->table; !sb_equal(row->name, option); row++)
        values++;
    int64_t capacity = values->count;
    if (!sb_arena_reserve(&arguments->arena, &values->items, &capacity, values->count + 1, sizeof value))
        return SB_NO_MEMORY;
    values->items[values->count++] = value;
    return SB_OK;
}

static int count_options(const cli_command *command) {
    int count = 0;
    while (command->options[count].name)
        count++;
    return count;
}

static bool takes_only_command(const cli_command *command) {
    return command->takes_command && command->most_operands == 0;
}

static int print_help(const cli_command *command) {
    sb_text help = {0};
    cli_describe_command(command, &help);
    return cli_finish(sb_text_status(&help), &help, EXIT_SUCCESS);
}

static sb_status find_option(const cli_command *command, sb_arena *arena, const char *name, int *index) {
    const char **names = sb_arena_allocate(arena, count_options(command) + 1, sizeof *names);
    if (!names)
        return SB_NO_MEMORY;
    for (*index = 0; *index < count_options(command); ++*index) {
        const cli_option *option = &command->options[*index];
        if (sb_equal(name, option->name) || (option->short_name && sb_equal(name, option->short_name)))
            return SB_OK;
        names[*index] = option->name;
    }
    if (count_options(command) == 0)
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
    takes = cli_needs_value(&command->options[index]) || equals ? takes : NULL;
    if (!takes && equals)
        return SB_FAIL(SB_INVALID, "%s takes no value", name);
    if (takes && !equals && *at + 1 < count && !sb_starts_with(words[*at + 1], "--"))
        value = words[++*at];
    if (takes && !*value)
        return SB_FAIL(SB_INVALID, "%s needs a value: %s%s%s", name, name, *takes == '[' ? "" : " ", takes);
    cli_values *values = &arguments->options[index];
    values->items[values->count++] = value;
    return SB_OK;
}

static sb_status parse(const cli_command *command, int count, char **words, cli_arguments *arguments) {
    sb_arena *arena = &arguments->arena;
    arguments->operands.items = sb_arena_allocate(arena, count, sizeof(char *));
    arguments->command.items = sb_arena_allocate(arena, count + 1, sizeof(char *));
    arguments->options = sb_arena_allocate(arena, count_options(command), sizeof(cli_values));
    for (int i = 0; arguments->options && i < count_options(command); i++)
        arguments->options[i].items = sb_arena_allocate(arena, count, sizeof(char *));
    if (!arguments->operands.items || !arguments->command.items || !arguments->options || arena->failed)
        return SB_NO_MEMORY;

    cli_values *rest = NULL;    // where words go once the options have ended
    const char *mistake = NULL; // the first; on_trouble needs the options behind it too
    for (int at = 0; at < count; at++) {
        if (!rest && words[at][0] != '-' && takes_only_command(command))
            rest = &arguments->command;
        if (rest || words[at][0] != '-') {
            cli_values *list = rest ? rest : &arguments->operands;
            list->items[list->count++] = words[at];
        } else if (sb_equal(words[at], "--")) {
            rest = command->takes_command ? &arguments->command : &arguments->operands;
        } else if (take_option(command, count, words, &at, arguments) != SB_OK && !mistake) {
            mistake = sb_arena_copy(arena, sb_last_error());
        }
    }
    SB_TRY(sb_arena_status(arena));
    if (mistake)
        return SB_FAIL(SB_INVALID, "%s", mistake);
    if ((takes_only_command(command) || rest == &arguments->command) && arguments->command.count == 0)
        return SB_FAIL(SB_INVALID, "%s needs a command to run, as in: %s", command->name, command->example);
    if (arguments->operands.count < command->least_operands || arguments->operands.count > command->most_operands)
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
    if (had_trouble && command->on_trouble && !arguments.arena.failed)
        command->on_trouble(&arguments);
    sb_arena_release(&arguments.arena);
    return exit_status;
}
