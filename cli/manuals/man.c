#include "cli/help.h"
#include "cli/manuals/manuals.h"
#include "cli/manuals/words.h"

// Unescaped, roff may set these as typographic marks, which no shell takes.
static void append(sb_text *out, const char *before, const char *text, const char *after) {
    sb_text_format(out, "%s", before);
    cli_append_escaped(out, text, "\\-'", (const char *const[]){"\\e", "\\-", "\\(aq"});
    sb_text_format(out, "%s", after);
}

void cli_write_man(const cli_command *command, sb_text *out) {
    sb_text_format(out, ".SS samebits %s", command->name);
    append(out, "", cli_spell_arguments(command).text, "\n");
    append(out, "", command->summary, ".\n");
    for (const cli_option *option = command->options; option->name; option++) {
        append(out, ".TP\n\\fB", cli_spell_option(option).text, "\\fR\n");
        append(out, "", option->help, "\n");
    }
    append(out, ".PP\nExample:\n.RS\n.nf\n", command->example, "\n.fi\n.RE\n");
}
