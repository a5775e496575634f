// A YAML document as a tree that remembers where each value was written. Nodes live in the caller's arena.
//
// Scalars stay text: what `1e-4` or `yes` means is up to whoever knows the type (base/schema.h). Aliases and merge keys
// are expanded, so no node is shared. Tags are refused, except in other programs' files.
#pragma once

#include "base/error.h"
#include "base/memory.h"

enum { SB_YAML_MOST_BYTES = 1 << 20, SB_YAML_LONGEST_KEY = 1024 };

typedef enum { SB_YAML_NULL, SB_YAML_SCALAR, SB_YAML_LIST, SB_YAML_MAP } sb_yaml_type;

typedef struct sb_yaml sb_yaml;
struct sb_yaml {
    sb_yaml_type type;
    const char *key;  // in the parent, if that is a map
    const char *text; // of a scalar
    const char *tag;  // or NULL
    bool is_plain;    // a scalar that was written with no quotes
    sb_yaml **items;  // of a list or a map
    int64_t count, capacity;
    const char *source; // a file's name, or what else the text came from
    int line;           // from 1; 0 if the source is not a file
};

sb_status sb_yaml_load(sb_arena *arena, const char *path, sb_yaml **root) SB_MUST_USE;
// For text that is not a file's, such as a flag's value.
sb_status sb_yaml_parse(sb_arena *arena, const char *text, const char *source, sb_yaml **root) SB_MUST_USE;
// For the text of a file that another program wrote. Its tags are kept as text, and never acted on.
sb_status sb_yaml_parse_foreign(sb_arena *arena, const char *text, const char *path, sb_yaml **root) SB_MUST_USE;

sb_yaml *sb_yaml_get(const sb_yaml *map, const char *key); // NULL if absent, or if `map` is not one

// An empty node written at the same place as `origin`; NULL when memory runs out.
sb_yaml *sb_yaml_new(sb_arena *arena, sb_yaml_type type, const sb_yaml *origin);
sb_status sb_yaml_append(sb_arena *arena, sb_yaml *parent, const char *key, sb_yaml *item) SB_MUST_USE;
// Replaces the node, in place, by the map {key: node}.
sb_status sb_yaml_wrap(sb_arena *arena, sb_yaml *node, const char *key) SB_MUST_USE;
// Puts `value` at a path such as "model.layers.0.conv" or "model.layers[0].conv", making maps on the way. A null
// value removes what is there.
sb_status sb_yaml_set(sb_arena *arena, sb_yaml *root, const char *path, sb_yaml *value) SB_MUST_USE;

// Sets the error "file:line: path: message".
void sb_yaml_set_error(const sb_yaml *at, const char *path, const char *format, ...) SB_PRINTF(3, 4);
#define SB_FAIL_AT(at, path, ...) (sb_yaml_set_error(at, path, __VA_ARGS__), SB_INVALID)
