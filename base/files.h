// Paths and folders, and the reading of a whole file.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

bool sb_path_exists(const char *path);
bool sb_is_folder(const char *path);
bool sb_is_regular_file(const char *path);
bool sb_is_same_file(const char *a, const char *b);
// The folder that holds `path`: "." for a bare name.
const char *sb_parent_path(sb_arena *arena, const char *path);
// Expands a leading "~", and puts a relative path under `folder` unless that is NULL.
const char *sb_resolve_path(sb_arena *arena, const char *folder, const char *path);

typedef struct {
    char text[PATH_MAX];
} sb_path_text;
sb_path_text sb_follow_link(const char *path); // the path itself, unless it is a link that leads somewhere
sb_path_text sb_program_folder(void);          // of the running program

// Reads the file into `content`, which is empty. More than `limit` bytes is an error; see base/input.h.
sb_status sb_read_file(const char *path, int64_t limit, sb_text *content) SB_MUST_USE;

// Makes the folder and those above it, as far as they are missing.
sb_status sb_make_folders(sb_arena *arena, const char *folder) SB_MUST_USE;
// Whether that would give a folder to write in. Changes nothing.
sb_status sb_check_folder(sb_arena *arena, const char *folder) SB_MUST_USE;

// A new private folder under TMPDIR, and its removal together with all that is in it.
sb_status sb_make_scratch_folder(sb_arena *arena, const char **folder) SB_MUST_USE;
void sb_remove_scratch_folder(const char *folder);
