// Reads YAML maps into structs, by tables of fields. Every value read, or filled in by default, is also added to a list
// in one canonical spelling, so that two ways to write the same setting give the same list.
#pragma once

#include <float.h>

#include "base/entries.h"
#include "base/yaml.h"

enum { SB_MAX_REALS = 4, SB_MAX_INTEGERS = 32 };

typedef struct {
    int count;
    double value[SB_MAX_REALS];
} sb_reals;

typedef struct {
    int count;
    int64_t value[SB_MAX_INTEGERS];
} sb_integers;

typedef enum {
    SB_FIELD_INTEGER,  // int64_t
    SB_FIELD_PAIR,     // int64_t[2], written as one number or as two
    SB_FIELD_INTEGERS, // sb_integers, written as one number or as a list
    SB_FIELD_REAL,     // double
    SB_FIELD_REALS,    // sb_reals, written as one number or as a list
    SB_FIELD_FLAG,     // bool
    SB_FIELD_TEXT,     // const char *
    SB_FIELD_PATH,     // const char *; if relative, then to the file that it is written in
    SB_FIELD_NESTED,   // sb_yaml *, for the caller to read; a null node if absent
} sb_field_type;

// A table of fields ends with a zeroed one.
typedef struct {
    const char *key;
    sb_field_type type;
    size_t offset;
    // The default, as YAML. NULL: the key is required. "null": the target keeps its value. "=key": as that key, which
    // is a required one.
    const char *fallback;
    double least, most;           // for numbers
    bool above_least, below_most; // the bound itself is refused
    const char *role;             // for the list, if it is not the section's
} sb_field;

typedef struct {
    const sb_field *fields;
    void *target;
    const char *role;
} sb_section;

typedef struct {
    sb_arena *arena;
    sb_entries resolved;
    const char *const *often_misplaced; // whole paths, to suggest for a key found at another level; may be NULL
} sb_schema;

// Reads a map whose keys are those of the sections together. A null node counts as an empty map, and a null value as
// an absent key. `path` is the map's own, such as "train.optimizer".
sb_status sb_schema_read(sb_schema *schema, const sb_yaml *map, const char *path, const sb_section *sections,
                         int section_count) SB_MUST_USE;

// The index in `words` of the word under `key`, or of `fallback` if the key is absent.
sb_status sb_schema_choose(sb_schema *schema, const sb_yaml *map, const char *path, const char *key,
                           const char *const *words, const char *fallback, int *choice) SB_MUST_USE;

// Lists of variants, such as layers: an item is `relu`, `{linear: 10}` or `{linear: {features: 10}}`. The lookup gives
// the key that a bare value stands for ("features"), or NULL.
typedef const char *sb_short_key(const char *variant);
// Rewrites the items that it understands in the last of those forms, so that every setting has a path.
sb_status sb_schema_expand_variants(sb_arena *arena, sb_yaml *list, sb_short_key *short_key) SB_MUST_USE;
// Which of `words` item `index` of an expanded list is, with its settings and their path.
sb_status sb_schema_variant(sb_schema *schema, const sb_yaml *list, const char *path, int64_t index,
                            const char *const *words, int *choice, const sb_yaml **settings, const char **settings_path)
    SB_MUST_USE;
sb_status sb_schema_expect_list(const sb_yaml *node, const char *path, const char *example) SB_MUST_USE;

// Refuses these fields by name, for keys that belong to another `type` than the one chosen.
sb_status sb_schema_refuse(sb_schema *schema, const sb_yaml *map, const char *path, const sb_field *fields,
                           const char *type) SB_MUST_USE;

// For a role that depends on values. `key` is a whole path that has been read.
void sb_schema_set_role(sb_schema *schema, const char *key, const char *role);
// The same for a default. `value` is in the canonical spelling, and lives in the arena.
void sb_schema_set_value(sb_schema *schema, const char *key, const char *value);

// Where to point an error about `key`: at its value, or at the map if the key was left out.
const sb_yaml *sb_schema_place(const sb_yaml *map, const char *key);
