// Goes through the lists in a JSON file's top object, with one entry parsed at a time. Whole, a file with outlines
// would take many times its size in memory. Private to engine/coco/.
#pragma once

#include "base/json.h"

typedef struct {
    const char *key; // the file must have this list, once
    // The message of a failure is given the file's name and the entry's place.
    sb_status (*take)(void *context, const json_t *entry);
} sb_json_list;

// Refuses a file of another kind by its first bytes.
sb_status sb_json_check_start(const char *path, const sb_text *start, const char *key) SB_MUST_USE;
// Of a file whose start has passed.
sb_status sb_json_visit_lists(const char *path, const sb_text *content, const sb_json_list *lists, int count,
                              void *context) SB_MUST_USE;
