// Reading, writing and naming files.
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
// Text that may hold paths, without the user's name: the home folder becomes "~", the name elsewhere "USER".
const char *sb_anonymous_path(sb_arena *arena, const char *path);
// What such a path was, if it was this user's: each "USER" becomes their name.
const char *sb_personal_path(sb_arena *arena, const char *path);

typedef struct {
    char text[PATH_MAX];
} sb_path_text;
sb_path_text sb_follow_link(const char *path); // the path itself, unless it is a link that leads somewhere
sb_path_text sb_program_folder(void);          // of the running program

// Reads the file into `content`, which is empty. More than `limit` bytes is an error; see base/input.h.
sb_status sb_read_file(const char *path, int64_t limit, sb_text *content) SB_MUST_USE;

// A file that appears under its name whole or not at all, even across a power cut.
typedef struct {
    FILE *stream; // write here; errors are found when the draft is published
    const char *path;
    char draft_path[PATH_MAX];
} sb_draft;

sb_status sb_draft_open(sb_draft *draft, const char *path) SB_MUST_USE;
sb_status sb_draft_copy(sb_draft *draft, const char *from, const char *to) SB_MUST_USE; // opens and fills it
sb_status sb_draft_publish(sb_draft *draft) SB_MUST_USE; // closes the draft, whatever it returns
void sb_draft_discard(sb_draft *draft);
// If the name is a draft's, the length of the name that it was to get; or else 0.
size_t sb_drafted_length(const char *name);
// Those that killed processes left of the file. Nobody else may be writing it.
void sb_remove_drafts(const char *path);

// Whether a draft could be published under the name: for before work that takes long.
sb_status sb_check_writable(const char *path) SB_MUST_USE;

// Makes the folder and those above it, as far as they are missing.
sb_status sb_make_folders(sb_arena *arena, const char *folder) SB_MUST_USE;
// Whether that would give a folder to write in. Changes nothing.
sb_status sb_check_folder(sb_arena *arena, const char *folder) SB_MUST_USE;

// Copies through a draft.
sb_status sb_copy_file(const char *from, const char *to) SB_MUST_USE;

// A new private folder under TMPDIR, and its removal together with all that is in it.
sb_status sb_make_scratch_folder(sb_arena *arena, const char **folder) SB_MUST_USE;
void sb_remove_scratch_folder(const char *folder);

// Whether the folder is on NFS, SMB, 9P (WSL's Windows drives) or FUSE (Google Drive, cloud buckets).
bool sb_is_remote_folder(const char *folder);
// Whether the file system of an open file has the locks that SQLite takes.
bool sb_takes_locks(int descriptor);
// Gives a folder that is gone a minute to come back, as a mount may. Returns whether it is there.
bool sb_wait_for_folder(const char *folder);
