// Files that appear under their name whole or not at all, even across a power cut.
#pragma once

#include "base/files.h"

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

// Copies through a draft.
sb_status sb_copy_file(const char *from, const char *to) SB_MUST_USE;
