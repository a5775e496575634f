#include "compare/differences.h"

#include "base/text.h"
#include "compare/layers.h"

void sb_differences_add(sb_arena *arena, sb_differences *list, sb_difference difference) {
    difference.role = difference.role ? difference.role : "";
    difference.owner = difference.owner ? difference.owner : "";
    if (sb_arena_reserve(arena, &list->items, &list->capacity, list->count + 1, sizeof difference))
        list->items[list->count++] = difference;
}

void sb_lines_add(sb_arena *arena, sb_lines *lines, const char *line) {
    if (sb_arena_reserve(arena, &lines->items, &lines->capacity, lines->count + 1, sizeof line))
        lines->items[lines->count++] = line;
}

typedef struct {
    sb_arena *arena;
    sb_differences list;
    const char *section;
} listing;

// `mine` is from run `side`, and `theirs` from the other. Going over both runs, a pair is added from the first only.
static void add_pair(listing *self, int side, const sb_entry *mine, const sb_entry *theirs) {
    if (theirs && (side == 1 || sb_equal(mine->value, theirs->value)))
        return;
    bool idle_here = theirs && sb_equal(mine->role, SB_ROLE_IDLE);
    sb_difference difference = {self->section, mine->key, .role = idle_here ? theirs->role : mine->role};
    difference.value[side] = mine->value;
    difference.value[!side] = theirs ? theirs->value : NULL;
    sb_differences_add(self->arena, &self->list, difference);
}

// Entries that belong to a layer are left to compare/layers.c.
static void add_entries(listing *self, const char *section, const sb_entries *a, const sb_entries *b) {
    const sb_entries *const entries[2] = {a, b};
    self->section = section;
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < entries[side]->count; i++) {
            const sb_entry *mine = &entries[side]->items[i];
            // Most runs list their keys in the same order.
            bool in_step = i < entries[!side]->count && sb_equal(entries[!side]->items[i].key, mine->key);
            if (!*mine->owner)
                add_pair(self, side, mine,
                         in_step ? &entries[!side]->items[i] : sb_entries_find(entries[!side], mine->key));
        }
    }
}

const char *sb_role_of_data(const char *split, bool is_of_order) {
    if (sb_equal(split, "train"))
        return is_of_order ? SB_ROLE_TRAIN_ORDER : SB_ROLE_TRAIN_CONTENT;
    return sb_equal(split, "validation") ? SB_ROLE_VALIDATION_CONTENT : SB_ROLE_TEST_CONTENT;
}

static void describe_classes(sb_arena *arena, const char *names, const char *role, sb_entries *entries) {
    for (long long label = 0; *names; label++) {
        const char *key = sb_arena_format(arena, SB_CLASS_KEY "%lld", label);
        sb_entries_add(arena, entries, (sb_entry){key, sb_take_class(arena, &names), role, NULL});
    }
}

static sb_entries describe_data(sb_arena *arena, const sb_run_header *mine, const sb_run_header *theirs) {
    sb_entries entries = {0};
    for (int64_t i = 0; i < mine->data_count; i++) {
        const sb_data_record *data = &mine->data[i], *other = sb_find_data(theirs, data->name);
        bool has_same_samples = other && sb_equal(data->unordered, other->unordered);
        const char *role = sb_role_of_data(data->split, has_same_samples);
        if (other && other->classes && *other->classes && data->classes) // a name alone reaches no bit
            describe_classes(arena, data->classes, has_same_samples ? SB_ROLE_IDLE : role, &entries);
        sb_entries_add(arena, &entries,
                       (sb_entry){sb_arena_format(arena, "%s.sha256", data->name), data->sha256, role, NULL});
        sb_entries_add(arena, &entries,
                       (sb_entry){sb_arena_format(arena, "%s.samples", data->name),
                                  sb_arena_format(arena, "%lld", (long long)data->samples), role, NULL});
    }
    return entries;
}

static sb_entries describe_run(sb_arena *arena, const sb_run_header *header) {
    sb_entries entries = {0};
    const char *numerics = sb_arena_format(arena, "%lld", (long long)header->numerics);
    sb_entries_add(arena, &entries, (sb_entry){"mode", header->mode, SB_ROLE_MODE, NULL});
    sb_entries_add(arena, &entries, (sb_entry){"numerics", numerics, SB_ROLE_MODE, NULL});
    sb_entries_add(arena, &entries, (sb_entry){"detail", header->detail, SB_ROLE_PLACEMENT, NULL});
    return entries;
}

sb_differences sb_list_differences(sb_arena *arena, sb_run *const run[2], const sb_layer_list layers[2]) {
    const sb_run_header *a = &run[0]->header, *b = &run[1]->header;
    const sb_entries facts[2] = {describe_run(arena, a), describe_run(arena, b)};
    const sb_entries data[2] = {describe_data(arena, a, b), describe_data(arena, b, a)};
    listing self = {.arena = arena};
    add_entries(&self, "config", &a->config, &b->config);
    sb_add_layer_differences(arena, layers, &self.list);
    add_entries(&self, "data", &data[0], &data[1]);
    add_entries(&self, "run", &facts[0], &facts[1]);
    add_entries(&self, "environment", &a->environment, &b->environment);
    return self.list;
}

sb_differences sb_differing_environments(sb_arena *arena, const sb_entries *a, const sb_entries *b) {
    listing self = {.arena = arena};
    add_entries(&self, "environment", a, b);
    return self.list;
}

static sb_entries split_words(sb_arena *arena, const char *text) {
    sb_entries entries = {0};
    for (; *text; text += strspn(text, " ")) {
        bool idle = sb_starts_with(text, SB_IDLE_MARK);
        const char *key = text + idle, *key_end = key + strcspn(key, "= "), *value = key_end + (*key_end == '=');
        text = value + strcspn(value, " ");
        sb_entries_add(arena, &entries,
                       (sb_entry){sb_arena_format(arena, "%.*s", (int)(key_end - key), key),
                                  sb_arena_format(arena, "%.*s", (int)(text - value), value), idle ? SB_ROLE_IDLE : "",
                                  NULL});
    }
    return entries;
}

sb_differences sb_differing_words(sb_arena *arena, const char *a, const char *b) {
    const sb_entries words[2] = {split_words(arena, a), split_words(arena, b)};
    listing self = {.arena = arena, .section = "step"};
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < words[side].count; i++) {
            const sb_entry *mine = &words[side].items[i], *theirs = sb_entries_find(&words[!side], mine->key);
            if (!*mine->role || (theirs && !*theirs->role))
                add_pair(&self, side, mine, theirs);
        }
    }
    return self.list;
}
