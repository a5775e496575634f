// Finding a data set's files. Nothing here depends on the order in which a file system lists them, on the locale, or on
// whether names are composed (NFC, as most systems write them) or decomposed (NFD, as macOS may).
#pragma once

#include "engine/data/dataset.h"

// A name that is not UTF-8 stays as it is. As with sb_arena_format, a failure gives "".
const char *sb_composed_name(sb_arena *arena, const char *name);
const char *sb_decomposed_name(sb_arena *arena, const char *name);

const char *sb_join_path(sb_arena *arena, const char *folder, const char *name);
// What follows data.path in the path, composed; or all of it but the user's name if it lies elsewhere.
const char *sb_name_under_data(sb_arena *arena, const sb_data_config *config, const char *path);

typedef enum { SB_LISTED_FILE, SB_LISTED_FOLDER, SB_LISTED_BROKEN_LINK, SB_LISTED_OTHER } sb_listed_type;

typedef struct {
    const char *name;
    sb_listed_type type; // of what a link leads to
    bool is_hidden;      // by a leading dot, or as what systems and archivers leave behind
} sb_listed;

typedef struct {
    sb_listed *items; // in the order of their names' bytes
    int64_t count, capacity;
} sb_listing;

sb_status sb_list_folder(sb_arena *arena, const char *folder, sb_listing *listing) SB_MUST_USE;

// What people call each split: "val", "valid", "validation". The lists end with NULL.
extern const char *const *const sb_split_words[SB_SPLIT_COUNT];
// The split that these letters name, in any case; or SB_SPLIT_COUNT.
sb_data_split sb_split_called(const char *word, size_t length);

// The files or folders that a format has found for a split.
typedef struct {
    const char *path, *rival; // NULL if there is none, or no second
} sb_candidate;

void sb_add_candidate(sb_candidate *candidate, const char *path);

// Decides each split's path, or NULL, from the candidates and the config's keys for that content, which are called
// SPLIT_`key`. A validation split with no test split beside it serves as that.
sb_status sb_settle_splits(sb_dataset *dataset, sb_data_content content, const char *key,
                           const sb_candidate found[SB_SPLIT_COUNT], const char *paths[SB_SPLIT_COUNT]) SB_MUST_USE;

// Counts things for one message, which names the first few.
typedef struct {
    int64_t count;
    const char *names[3];
} sb_tally;

// Borrows the name.
void sb_tally_add(sb_tally *tally, const char *name);
// "a, b, c and 7 more"
const char *sb_tally_names(sb_arena *arena, const sb_tally *tally);

static inline const char *sb_tally_plural(const sb_tally *tally) {
    return tally->count == 1 ? "" : "s";
}
