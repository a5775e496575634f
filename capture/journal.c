#include "capture/journal.h"

#include "base/drafts.h"
#include "base/numbers.h"

static const uint8_t magic[] = {0xD9, 0xD5, 0x05, 0xF9, 0x20, 0xA1, 0x63, 0xD7};

sb_path_text sb_journal_path(const char *path) {
    sb_path_text journal;
    if (snprintf(journal.text, sizeof journal.text, "%s-journal", sb_follow_link(path).text) >=
        (int)sizeof journal.text)
        *journal.text = '\0'; // cut short, it might name the database itself
    return journal;
}

// Reads at the start or the end, and says whether that begins with the magic number.
static bool read_magic(const char *path, bool at_end, uint8_t *bytes, size_t length) {
    sb_path_text name = sb_journal_path(path);
    FILE *journal = sb_is_regular_file(name.text) ? fopen(name.text, "rbe") : NULL;
    if (!journal)
        return false;
    bool is_read = (!at_end || fseek(journal, -(long)length, SEEK_END) == 0) && fread(bytes, length, 1, journal) == 1;
    fclose(journal);
    return is_read && memcmp(bytes, magic, sizeof magic) == 0;
}

bool sb_broke_off_first_commit(const char *path) {
    enum { PAGE_COUNT_AT = 16, COMMIT_COUNT_AT = 24 };
    uint8_t journal[PAGE_COUNT_AT + 4], header[COMMIT_COUNT_AT + 4] = {0};
    if (!read_magic(path, false, journal, sizeof journal) || sb_load_le(journal + PAGE_COUNT_AT, 4) != 0)
        return false;
    // A file of several commits has been copied over the one that the journal belongs to.
    FILE *database = fopen(path, "rbe");
    if (!database)
        return false;
    bool is_read = fread(header, sizeof header, 1, database) == 1 || !ferror(database);
    fclose(database);
    return is_read && __builtin_bswap32((uint32_t)sb_load_le(header + COMMIT_COUNT_AT, 4)) <= 1;
}

sb_status sb_copy_with_journal(const char *from, const char *to) {
    sb_path_text journal = sb_journal_path(from);
    if (sb_is_regular_file(journal.text))
        SB_TRY(sb_copy_file(journal.text, sb_journal_path(to).text));
    // Such an end follows the name of a "super-journal": any file at all, which SQLite would delete. Ours have none.
    uint8_t end[sizeof magic];
    if (read_magic(to, true, end, sizeof end))
        return SB_FAIL(SB_INVALID, "%s is not a journal that samebits wrote; remove it", journal.text);
    return sb_copy_file(from, to);
}
