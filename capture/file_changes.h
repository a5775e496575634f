// What differs between two copies of a data set, file by file. A name reaches no bit, so a file that has another and
// keeps its place is no change.
#pragma once

#include "capture/reader.h"

// In the order of how much they explain: a missing class renumbers the labels of all that follow.
typedef enum {
    SB_FILE_ONLY_IN_FIRST,
    SB_FILE_ONLY_IN_SECOND,
    SB_FILE_CONTENT,
    SB_FILE_LABELS,
    SB_FILE_MOVED, // to another place among the files that both have
    SB_FILE_CHANGE_KINDS,
} sb_file_change_kind;

typedef struct {
    sb_file_change_kind kind;
    int64_t number[2]; // of the sample in each copy, or -1
} sb_file_change;

typedef struct sb_file_changes {
    const sb_sample_file *files[2];
    int64_t file_count[2];
    sb_file_change *changes; // by kind, and then by number
    int64_t change_count, of_kind[SB_FILE_CHANGE_KINDS];
} sb_file_changes;

// Fills in the rest from the files and their counts. It lives in the arena.
sb_status sb_find_file_changes(sb_arena *arena, sb_file_changes *copies) SB_MUST_USE;

// Its path, or "sample 17" if that is not on record.
const char *sb_name_sample_file(sb_arena *arena, const sb_sample_file *files, int64_t number);

// For refusing data: how the second copy departs from the first, as "bees/7.jpg has other content, and 2 more files
// differ". It is "" if nothing does, or if memory runs out.
const char *sb_describe_file_changes(sb_arena *arena, sb_file_changes copies);
// The same, against a run's copy; also "" unless both list their files.
const char *sb_describe_other_files(sb_arena *arena, const sb_run *run, const sb_data_record *here);
