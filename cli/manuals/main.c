// Usage: write_manual FORMAT TEMPLATE OUTPUT
#include <stdlib.h>

#include "base/drafts.h"
#include "base/files.h"
#include "capture/environment.h"
#include "cli/examples.h"
#include "cli/manuals/manuals.h"
#include "cli/manuals/words.h"

enum { LONGEST_TEMPLATE = 1 << 20 };

typedef void writer(const cli_command *command, sb_text *out);

static const char *const formats[] = {"man", "bash", "zsh", "fish", NULL};
static writer *const writers[] = {cli_write_man, cli_write_bash, cli_write_zsh, cli_write_fish};

static bool take(const char **at, const char *mark) {
    bool is_there = sb_starts_with(*at, mark);
    *at += is_there ? strlen(mark) : 0;
    return is_there;
}

static sb_status fill(const char *template, writer *write, sb_text *out) {
    for (const char *at = template; *at;) {
        if (take(&at, "{{commands}}\n"))
            for (const cli_command *const *command = cli_commands; *command; command++)
                write(*command, out);
        else if (take(&at, "{{examples}}"))
            cli_append_words(out, cli_example_names);
        else if (take(&at, "{{version}}"))
            sb_text_format(out, "%s", sb_version());
        else
            sb_text_append(out, at++, 1);
    }
    return sb_text_status(out);
}

static sb_status write_manual(int count, char **words, sb_text *template, sb_text *out) {
    int format = count == 4 ? sb_word_index(words[1], formats) : -1;
    if (format < 0)
        return SB_FAIL(SB_INVALID, "write_manual takes man, bash, zsh or fish, a template, and the file to write");
    SB_TRY(sb_read_file(words[2], LONGEST_TEMPLATE, template));
    SB_TRY(fill(sb_text_string(template), writers[format], out));
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, words[3]));
    fputs(sb_text_string(out), draft.stream);
    return sb_draft_publish(&draft);
}

int main(int count, char **words) {
    sb_text template = {0}, out = {0};
    sb_status status = write_manual(count, words, &template, &out);
    sb_text_release(&template);
    sb_text_release(&out);
    return status == SB_OK ? EXIT_SUCCESS : cli_trouble();
}
