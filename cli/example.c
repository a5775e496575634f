#include <stdlib.h>

#include "cli/command.h"
#include "cli/examples.h"

// Each example opens with a line of comment that says what it is.
static sb_status list(sb_text *out) {
    for (const char *const *name = cli_example_names; *name; name++) {
        const char *text = cli_example_text(*name), *summary = text + strspn(text, "# ");
        sb_text_format(out, "%-20s%.*s\n", *name, (int)strcspn(summary, "\n"), summary);
    }
    return sb_text_status(out);
}

static sb_status copy(const char *name, sb_text *out) {
    const char *text = cli_example_text(name);
    if (!text)
        return SB_FAIL(SB_INVALID, "'%s' is not an example; %s", name, cli_suggest_example(name).text);
    sb_text_append(out, text, strlen(text));
    return sb_text_status(out);
}

static int run(cli_arguments *arguments) {
    sb_text out = {0};
    sb_status status = arguments->operands.count > 0 ? copy(arguments->operands.items[0], &out) : list(&out);
    return cli_finish(status, &out, EXIT_SUCCESS);
}

const cli_command cli_example = {
    .name = "example",
    .summary = "List the built-in configs, or print one to edit",
    .operands = "[NAME]",
    .most_operands = 1,
    .options = (const cli_option[]){{0}},
    .example = "samebits example shapes > mine.yaml",
    .run = run,
};
