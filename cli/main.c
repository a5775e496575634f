#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"
#include "capture/environment.h"
#include "cli/command.h"

static const cli_command *const commands[] = {&cli_record, &cli_train,   &cli_import, &cli_show,
                                              &cli_diff,   &cli_check,   &cli_vary,   &cli_noise,
                                              &cli_replay, &cli_example, &cli_doctor};

static void print_usage(FILE *stream) {
    fputs("Usage: samebits COMMAND [ARGUMENT]...\n"
          "Records trainings, says where and why two runs part, and trains with the same bits everywhere.\n\n",
          stream);
    for (int i = 0; i < SB_COUNT(commands); i++)
        fprintf(stream, "  %-8s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nsamebits COMMAND --help lists a command's options.\n", stream);
}

int main(int count, char **words) {
    if (count < 2) {
        print_usage(stderr);
        return EXIT_TROUBLE;
    }
    if (sb_word_index(words[1], (const char *const[]){"--help", "-h", "help", NULL}) >= 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (sb_equal(words[1], "--version")) {
        printf("samebits %s\n", sb_version());
        return EXIT_SUCCESS;
    }

    const char *names[SB_COUNT(commands) + 1] = {0};
    for (int i = 0; i < SB_COUNT(commands); i++) {
        names[i] = commands[i]->name;
        if (sb_equal(words[1], names[i]))
            return cli_run(commands[i], count - 2, words + 2);
    }
    sb_set_error("'%s' is not a command; %s", words[1], sb_suggest(words[1], names).text);
    return cli_trouble();
}
