#include "cli/terminal.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/text.h"

enum { RED = 31, GREEN = 32, YELLOW = 33 };

static const struct {
    const char *word;
    int colour;
} verdicts[] = {
    {"IDENTICAL", GREEN}, {"PASSED", GREEN}, {"REPRODUCED", GREEN}, {"DIVERGED", RED}, {"INCOMPLETE", YELLOW}};

bool cli_is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && sb_equal(kind, "dumb"));
}

// By the convention of NO_COLOR, an empty value asks for nothing.
static bool takes_colour(FILE *stream) {
    const char *refusal = getenv("NO_COLOR");
    return !(refusal && *refusal) && cli_is_terminal(stream);
}

bool cli_put_result(const char *result, FILE *stream) {
    size_t length = strcspn(result, " :");
    for (int i = 0; i < SB_COUNT(verdicts); i++)
        if (length == strlen(verdicts[i].word) && sb_starts_with(result, verdicts[i].word) && takes_colour(stream))
            return fprintf(stream, "\033[1;%dm%s\033[0m%s", verdicts[i].colour, verdicts[i].word, result + length) >= 0;
    return fputs(result, stream) != EOF;
}
