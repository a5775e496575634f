#include "capture/file_changes.h"

#include "base/hash_index.h"

typedef struct {
    sb_file_changes *copies;
    int64_t *partner[2]; // the same sample's number in the other copy, or -1
    int64_t *next;       // of the second copy's files: the next with the same key
} pairing;

typedef enum { BY_NAME_AND_CONTENT, BY_CONTENT_AND_LABELS, BY_CONTENT, BY_NAME, BY_NUMBER, CRITERIA } criterion;

// False if the file cannot be paired in this way.
static bool key_of(const pairing *self, criterion by, int side, int64_t number, uint64_t *key) {
    const sb_file_changes *copies = self->copies;
    const sb_sample_file *file = &copies->files[side][number];
    if (self->partner[side][number] >= 0)
        return false;
    if (by == BY_NUMBER) { // all that is left to go by, without names
        *key = (uint64_t)number;
        return copies->file_count[0] == copies->file_count[1] && (!*file->path || !*copies->files[!side][number].path);
    }
    if (by == BY_CONTENT || by == BY_CONTENT_AND_LABELS) {
        *key = sb_hash_append(file->content, by == BY_CONTENT ? 0 : file->labels);
        return true;
    }
    *key = sb_hash_text(by == BY_NAME ? 0 : file->content, file->path, strlen(file->path));
    return *file->path;
}

// Files with one key, as duplicates have, are paired in order.
static sb_status pair(const pairing *self, criterion by) {
    sb_arena scratch = {0};
    sb_hash_index first_with;
    const int64_t *count = self->copies->file_count, none = count[1];
    SB_TRY(sb_hash_index_make(&scratch, count[1], &first_with));
    uint64_t key;
    for (int64_t theirs = count[1] - 1; theirs >= 0; theirs--) {
        if (!key_of(self, by, 1, theirs, &key))
            continue;
        int64_t later = sb_hash_index_get(&first_with, key);
        self->next[theirs] = later < 0 ? none : later;
        sb_hash_index_put(&first_with, key, theirs);
    }
    for (int64_t mine = 0; mine < count[0]; mine++) {
        int64_t theirs = key_of(self, by, 0, mine, &key) ? sb_hash_index_get(&first_with, key) : -1;
        if (theirs < 0 || theirs == none)
            continue;
        sb_hash_index_put(&first_with, key, self->next[theirs]);
        self->partner[0][mine] = theirs;
        self->partner[1][theirs] = mine;
    }
    sb_arena_release(&scratch);
    return SB_OK;
}

static bool is_renamed(const pairing *self, int64_t mine) {
    return !sb_equal(self->copies->files[0][mine].path, self->copies->files[1][self->partner[0][mine]].path);
}

static bool are_alike(const sb_sample_file *a, const sb_sample_file *b) {
    return a->content == b->content && a->labels == b->labels;
}

// Marks the first copy's files that have another sample in their place, among those that both copies have. One that is
// renamed pushes others along, so if there are such, they alone are marked.
static void mark_moves(const pairing *self, bool *moved) {
    const sb_file_changes *copies = self->copies;
    bool by_renaming = false;
    for (int64_t mine = 0, theirs = 0; mine < copies->file_count[0]; mine++) {
        if (self->partner[0][mine] < 0)
            continue;
        while (self->partner[1][theirs] < 0)
            theirs++;
        moved[mine] =
            self->partner[0][mine] != theirs && !are_alike(&copies->files[0][mine], &copies->files[1][theirs]);
        by_renaming |= moved[mine] && is_renamed(self, mine);
        theirs++;
    }
    for (int64_t mine = 0; by_renaming && mine < copies->file_count[0]; mine++)
        moved[mine] = moved[mine] && is_renamed(self, mine);
}

// SB_FILE_CHANGE_KINDS if there is none.
static sb_file_change_kind kind_of(const sb_file_changes *copies, const int64_t number[2], const bool *moved) {
    if (number[0] < 0 || number[1] < 0)
        return number[1] < 0 ? SB_FILE_ONLY_IN_FIRST : SB_FILE_ONLY_IN_SECOND;
    const sb_sample_file *a = &copies->files[0][number[0]], *b = &copies->files[1][number[1]];
    return a->content != b->content ? SB_FILE_CONTENT
           : a->labels != b->labels ? SB_FILE_LABELS
           : moved[number[0]]       ? SB_FILE_MOVED
                                    : SB_FILE_CHANGE_KINDS;
}

static sb_status list_changes(sb_arena *arena, const pairing *self, const bool *moved) {
    sb_file_changes *copies = self->copies;
    int64_t capacity = 0;
    for (sb_file_change_kind kind = 0; kind < SB_FILE_CHANGE_KINDS; kind++) {
        int side = kind == SB_FILE_ONLY_IN_SECOND;
        for (int64_t number = 0; number < copies->file_count[side]; number++) {
            sb_file_change change = {kind};
            change.number[side] = number;
            change.number[!side] = self->partner[side][number];
            if (kind_of(copies, change.number, moved) != kind)
                continue;
            if (!sb_arena_reserve(arena, &copies->changes, &capacity, copies->change_count + 1, sizeof change))
                return SB_NO_MEMORY;
            copies->changes[copies->change_count++] = change;
            copies->of_kind[kind]++;
        }
    }
    return SB_OK;
}

static sb_status find_changes(sb_arena *arena, sb_arena *scratch, sb_file_changes *copies) {
    const int64_t *count = copies->file_count;
    pairing self = {copies, .next = sb_arena_allocate(scratch, count[1], sizeof *self.next)};
    bool *moved = sb_arena_allocate(scratch, count[0], sizeof *moved);
    for (int side = 0; side < 2; side++) {
        self.partner[side] = sb_arena_allocate(scratch, count[side], sizeof *self.partner[side]);
        SB_TRY(sb_arena_status(scratch));
        for (int64_t number = 0; number < count[side]; number++)
            self.partner[side][number] = -1;
    }
    for (criterion by = 0; by < CRITERIA; by++)
        SB_TRY(pair(&self, by));
    mark_moves(&self, moved);
    return list_changes(arena, &self, moved);
}

sb_status sb_find_file_changes(sb_arena *arena, sb_file_changes *copies) {
    sb_arena scratch = {0};
    sb_status status = find_changes(arena, &scratch, copies);
    sb_arena_release(&scratch);
    return status;
}

const char *sb_name_sample_file(sb_arena *arena, const sb_sample_file *files, int64_t number) {
    return *files[number].path ? files[number].path : sb_arena_format(arena, "sample %lld", (long long)number);
}

const char *sb_describe_file_changes(sb_arena *arena, sb_file_changes copies) {
    static const char *const words[] = {[SB_FILE_ONLY_IN_FIRST] = "is missing",
                                        [SB_FILE_ONLY_IN_SECOND] = "is new",
                                        [SB_FILE_CONTENT] = "has other content",
                                        [SB_FILE_LABELS] = "has other labels",
                                        [SB_FILE_MOVED] = "comes at another place in the order"};
    if (sb_find_file_changes(arena, &copies) != SB_OK || copies.change_count == 0)
        return "";
    const sb_file_change *first = copies.changes;
    int side = first->number[1] >= 0;
    const char *text = sb_arena_format(
        arena, "%s %s", sb_name_sample_file(arena, copies.files[side], first->number[side]), words[first->kind]);
    long long more = copies.change_count - 1;
    return more == 0
               ? text
               : sb_arena_format(arena, "%s, and %lld more file%s", text, more, more == 1 ? " differs" : "s differ");
}

const char *sb_describe_other_files(sb_arena *arena, const sb_run *run, const sb_data_record *here) {
    const sb_data_record *there = sb_find_data(&run->header, here->name);
    const sb_sample_file *files;
    if (!there || !here->files || sb_run_read_files(run, there, arena, &files) != SB_OK || !files)
        return "";
    return sb_describe_file_changes(arena, (sb_file_changes){{files, here->files}, {there->samples, here->samples}});
}
