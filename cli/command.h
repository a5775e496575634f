// What the commands share: their table, their arguments, and how they end. Only this folder prints or exits.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/text.h"

enum { EXIT_DIVERGED = 1, EXIT_TROUBLE = 2 };

typedef struct {
    const char *name;  // "--output"
    const char *value; // what it takes, as the help shows it; NULL for a switch
    const char *help;
    const char *short_name;
    const char *const *choices; // for a shell to offer; they end with NULL
} cli_option;

// A value in brackets, as "[=warn]", may be left out, and otherwise follows an equals sign.
static inline bool cli_needs_value(const cli_option *option) {
    return option->value && *option->value != '[';
}

typedef struct {
    const char **items;
    int count;
} cli_values;

typedef struct {
    sb_arena arena;
    const cli_option *table;
    cli_values operands;
    cli_values command;  // the user's, followed by NULL
    cli_values *options; // by their place in the table; a switch's value is ""
} cli_arguments;

typedef struct {
    const char *name, *summary;
    const char *operands; // as the help shows them
    int least_operands, most_operands;
    bool takes_command;        // after "--"; or, if it takes no operand, from the first word that is no option
    const cli_option *options; // they end with a zeroed one
    const char *example;
    int (*run)(cli_arguments *arguments);         // returns the exit status
    void (*on_trouble)(cli_arguments *arguments); // optional: follows cli_trouble, even that over a wrong option
} cli_command;

extern const cli_command cli_train, cli_record, cli_import, cli_show, cli_diff, cli_check, cli_vary, cli_noise,
    cli_replay, cli_example, cli_doctor;
extern const cli_command *const cli_commands[]; // ends with NULL

sb_status cli_find_command(const char *name, const cli_command **command) SB_MUST_USE;
// Parses the words after the command's name, and runs it or prints its help.
int cli_run(const cli_command *command, int count, char **words);

// Options go by their long names, so that commands can share a reader. One that the command lacks is never given.
cli_values cli_all_values(const cli_arguments *arguments, const char *option);
const char *cli_value(const cli_arguments *arguments, const char *option, const char *fallback); // the last
bool cli_is_set(const cli_arguments *arguments, const char *option);

// As if it had been typed last. The command must have the option.
sb_status cli_add_value(cli_arguments *arguments, const char *option, const char *value) SB_MUST_USE;

// Prints a line on stderr, with the text made harmless.
void cli_notice(const char *label, const char *text);
// Prints the last error as one line, and returns EXIT_TROUBLE.
int cli_trouble(void);
// Prints and releases a result, unless `status` is a failure. Returns `exit_status`, or EXIT_TROUBLE.
int cli_finish(sb_status status, sb_text *result, int exit_status);
