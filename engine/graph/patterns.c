#include "engine/graph/patterns.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"

enum { MOST_PATTERNS = 256, LONGEST_PATTERN = 200, MOST_EXAMPLES = 12 };

sb_status sb_read_patterns(sb_schema *schema, const sb_yaml *node, const char *path, const char *role,
                           sb_patterns *patterns) {
    int64_t count = node->type == SB_YAML_LIST ? node->count : node->type != SB_YAML_NULL;
    if (count > MOST_PATTERNS)
        return SB_FAIL_AT(node, path, "the limit is %d patterns, not %lld", MOST_PATTERNS, (long long)count);
    const sb_yaml **items = sb_arena_allocate(schema->arena, count, sizeof(sb_yaml *));
    if (!items)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        const sb_yaml *item = items[i] = node->type == SB_YAML_LIST ? node->items[i] : node;
        if (item->type != SB_YAML_SCALAR || !*item->text || strlen(item->text) > LONGEST_PATTERN)
            return SB_FAIL_AT(item, path, "expected names or patterns of up to %d letters, such as [layer1, '*.bias']",
                              LONGEST_PATTERN);
        const char *key = sb_arena_format(schema->arena, "%s.%lld", path, (long long)i);
        sb_entries_add(schema->arena, &schema->resolved, (sb_entry){key, item->text, role, NULL});
    }
    *patterns = (sb_patterns){items, count, path};
    return sb_arena_status(schema->arena);
}

bool sb_pattern_picks(const char *pattern, const char *name) {
    char below[LONGEST_PATTERN + sizeof ".*"];
    snprintf(below, sizeof below, "%s.*", pattern);
    return fnmatch(pattern, name, 0) == 0 || fnmatch(below, name, 0) == 0;
}

bool sb_patterns_pick(const sb_patterns *patterns, const char *name) {
    for (int64_t i = 0; i < patterns->count; i++)
        if (sb_pattern_picks(patterns->items[i]->text, name))
            return true;
    return false;
}

// Names with the same first part stand together, so each part is listed once.
static sb_status refuse(const sb_patterns *patterns, const sb_yaml *item, const char *const *names, const char *what) {
    sb_text starts = {0};
    for (int i = 0, count = 0; names[i] && count <= MOST_EXAMPLES; i++) {
        size_t length = strcspn(names[i], ".");
        if (i > 0 && strncmp(names[i], names[i - 1], length + 1) == 0)
            continue;
        if (count++ < MOST_EXAMPLES)
            sb_text_format(&starts, "%s%.*s", i > 0 ? ", " : "", (int)length, names[i]);
        else
            sb_text_format(&starts, ", ...");
    }
    sb_status status = SB_FAIL_AT(item, patterns->path, "'%s' matches no %s; their names begin with %s", item->text,
                                  what, sb_text_string(&starts));
    sb_text_release(&starts);
    return status;
}

sb_status sb_check_patterns(const sb_patterns *patterns, const char *const *names, const char *what) {
    for (int64_t i = 0; i < patterns->count; i++) {
        const char *const *name = names;
        while (*name && !sb_pattern_picks(patterns->items[i]->text, *name))
            name++;
        if (!*name)
            return refuse(patterns, patterns->items[i], names, what);
    }
    return SB_OK;
}
