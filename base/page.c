#include "base/page.h"

enum { WIDTH = 110 };

void sb_page_line(sb_page *page, const char *text) {
    if (!page->out) {
        sb_entries_add(&page->arena, &page->outline, (sb_entry){"", text});
        return;
    }
    sb_text_append_printable(page->out, text);
    sb_text_append(page->out, "\n", 1);
}

// As many whole words as fit, and at least one.
static int fitting_length(const char *text, int room) {
    int length = (int)strcspn(text, " ");
    while (text[length]) {
        int longer = length + 1 + (int)strcspn(text + length + 1, " ");
        if (longer > room)
            break;
        length = longer;
    }
    return length;
}

void sb_page_paragraph(sb_page *page, const char *label, const char *text) {
    if (!page->out && *text) {
        sb_entries_add(&page->arena, &page->outline, (sb_entry){label, text});
        return;
    }
    int indent = (int)strlen(label);
    for (; *text; label = "") {
        int length = fitting_length(text, WIDTH - indent);
        sb_page_line(page, SB_PIECE(page, "%-*s%.*s", indent, label, length, text));
        text += length;
        text += strspn(text, " ");
    }
}

const char *sb_page_join(sb_page *page, const char *list, const char *separator, const char *item) {
    return SB_PIECE(page, "%s%s%s", list, *list ? separator : "", item);
}

sb_status sb_page_finish(sb_page *page) {
    sb_status status = sb_arena_status(&page->arena);
    sb_arena_release(&page->arena);
    return status == SB_OK && page->out ? sb_text_status(page->out) : status;
}
