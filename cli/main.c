#include <stdio.h>
#include <stdlib.h>

#include "capture/environment.h"
#include "cli/help.h"

int main(int count, char **words) {
    sb_text out = {0};
    if (count < 2) {
        cli_describe_commands(&out);
        fputs(sb_text_string(&out), stderr);
        sb_text_release(&out);
        return EXIT_TROUBLE;
    }
    if (sb_word_index(words[1], (const char *const[]){"--help", "-h", "help", NULL}) >= 0) {
        cli_describe_commands(&out);
    } else if (sb_equal(words[1], "--version")) {
        sb_text_format(&out, "samebits %s\n", sb_version());
    } else {
        const cli_command *command;
        return cli_find_command(words[1], &command) == SB_OK ? cli_run(command, count - 2, words + 2) : cli_trouble();
    }
    return cli_finish(sb_text_status(&out), &out, EXIT_SUCCESS);
}
