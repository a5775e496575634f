#include "base/schema.h"

#include <strings.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"

enum { MAX_KEYS = 32 };

// One value on its way from a node into a struct.
typedef struct {
    sb_arena *arena;
    const sb_field *field;
    const char *path;
    const char *canonical;
} reading;

static const char *describe(sb_arena *arena, const sb_yaml *node) {
    switch (node->type) {
    case SB_YAML_SCALAR: return sb_arena_format(arena, "'%.80s'", node->text);
    case SB_YAML_LIST: return sb_arena_format(arena, "a list of %lld", (long long)node->count);
    case SB_YAML_MAP: return "a map";
    default: return "nothing";
    }
}

static sb_status wrong_type(const reading *self, const sb_yaml *node, const char *expected) {
    const char *advice = strchr(node->text, ',')
                             ? "; write decimals with a point, thousands with no comma and lists in [ ]"
                         : strstr(node->text, "\xC2\xA0") ? "; it has a no-break space"
                                                          : "";
    return SB_FAIL_AT(node, self->path, "expected %s, found %s%s", expected, describe(self->arena, node),
                      node->type == SB_YAML_SCALAR ? advice : "");
}

static sb_status check_range(const reading *self, const sb_yaml *node, double value) {
    const sb_field *field = self->field;
    if (value < field->least || (field->above_least && value == field->least))
        return SB_FAIL_AT(node, self->path, "must be %s %s, not %s", field->above_least ? "above" : "at least",
                          sb_format_real(field->least).text, node->text);
    if (value > field->most || (field->below_most && value == field->most))
        return SB_FAIL_AT(node, self->path, "must be %s %s, not %s", field->below_most ? "below" : "at most",
                          sb_format_real(field->most).text, node->text);
    return SB_OK;
}

static sb_status read_integer(reading *self, const sb_yaml *node, int64_t *value) {
    if (node->type == SB_YAML_SCALAR && sb_may_group_thousands(node->text))
        return SB_FAIL_AT(node, self->path, "found '%.80s'; write a whole number with no point, as 1000 or 1_000",
                          node->text);
    if (node->type != SB_YAML_SCALAR || !sb_parse_integer(node->text, value))
        return wrong_type(self, node, "a whole number");
    self->canonical = sb_arena_format(self->arena, "%lld", (long long)*value);
    return check_range(self, node, (double)*value);
}

static sb_status read_pair(reading *self, const sb_yaml *node, int64_t value[2]) {
    bool is_list = node->type == SB_YAML_LIST;
    if (is_list && node->count != 2)
        return wrong_type(self, node, "one whole number, or [height, width]");
    for (int i = 0; i < 2; i++)
        SB_TRY(read_integer(self, is_list ? node->items[i] : node, &value[i]));
    if (value[0] != value[1])
        self->canonical = sb_arena_format(self->arena, "[%lld,%lld]", (long long)value[0], (long long)value[1]);
    return SB_OK;
}

static sb_status read_integers(reading *self, const sb_yaml *node, sb_integers *integers) {
    bool is_list = node->type == SB_YAML_LIST;
    if (is_list && (node->count < 1 || node->count > SB_MAX_INTEGERS))
        return wrong_type(self, node, sb_arena_format(self->arena, "from 1 to %d whole numbers", SB_MAX_INTEGERS));
    integers->count = is_list ? (int)node->count : 1;
    const char *all = "";
    for (int i = 0; i < integers->count; i++) {
        SB_TRY(read_integer(self, is_list ? node->items[i] : node, &integers->value[i]));
        all = sb_arena_format(self->arena, "%s%s%s", all, i ? "," : "", self->canonical);
    }
    self->canonical = integers->count == 1 ? all : sb_arena_format(self->arena, "[%s]", all);
    return SB_OK;
}

static sb_status read_real(reading *self, const sb_yaml *node, double *value) {
    if (node->type != SB_YAML_SCALAR || !sb_parse_real(node->text, value))
        return wrong_type(self, node, "a number");
    self->canonical = sb_arena_copy(self->arena, sb_format_real(*value).text);
    return check_range(self, node, *value);
}

static sb_status read_reals(reading *self, const sb_yaml *node, sb_reals *reals) {
    bool is_list = node->type == SB_YAML_LIST;
    if (is_list && (node->count < 1 || node->count > SB_MAX_REALS))
        return wrong_type(self, node, "from one to four numbers");
    reals->count = is_list ? (int)node->count : 1;
    const char *all = "";
    for (int i = 0; i < reals->count; i++) {
        SB_TRY(read_real(self, is_list ? node->items[i] : node, &reals->value[i]));
        all = sb_arena_format(self->arena, "%s%s%s", all, i ? "," : "", self->canonical);
    }
    self->canonical = reals->count == 1 ? all : sb_arena_format(self->arena, "[%s]", all);
    return SB_OK;
}

static sb_status read_flag(reading *self, const sb_yaml *node, bool *value) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (int i = 0; node->type == SB_YAML_SCALAR && i < SB_COUNT(words); i++) {
        if (strcasecmp(node->text, words[i]) == 0) {
            *value = i % 2;
            self->canonical = words[i % 2];
            return SB_OK;
        }
    }
    return wrong_type(self, node, "true or false");
}

static sb_status read_text(reading *self, const sb_yaml *node, const char **value) {
    if (node->type != SB_YAML_SCALAR || !*node->text)
        return wrong_type(self, node, self->field->type == SB_FIELD_PATH ? "a path" : "a word");
    if (strlen(node->text) >= PATH_MAX)
        return SB_FAIL_AT(node, self->path, "is longer than %d bytes", PATH_MAX - 1);
    *value = node->text;
    if (self->field->type == SB_FIELD_PATH) {
        const char *folder = node->line > 0 ? sb_parent_path(self->arena, node->source) : NULL;
        *value = sb_resolve_path(self->arena, folder, node->text);
    }
    self->canonical = sb_anonymous_path(self->arena, *value); // people share the list
    return SB_OK;
}

static sb_status read_value(reading *self, const sb_yaml *node, void *target) {
    switch (self->field->type) {
    case SB_FIELD_INTEGER: return read_integer(self, node, target);
    case SB_FIELD_PAIR: return read_pair(self, node, target);
    case SB_FIELD_INTEGERS: return read_integers(self, node, target);
    case SB_FIELD_REAL: return read_real(self, node, target);
    case SB_FIELD_REALS: return read_reals(self, node, target);
    case SB_FIELD_FLAG: return read_flag(self, node, target);
    default: return read_text(self, node, target);
    }
}

static const char *join(sb_arena *arena, const char *path, const char *key) {
    return sb_arena_format(arena, "%s%s%s", path, *path ? "." : "", key);
}

static sb_status read_field(sb_schema *schema, const sb_yaml *map, const char *path, const sb_section *section,
                            const sb_field *field) {
    reading value = {.arena = schema->arena, .field = field, .path = join(schema->arena, path, field->key)};
    void *target = (char *)section->target + field->offset;
    sb_yaml *node = sb_yaml_get(map, field->key);
    if ((!node || node->type == SB_YAML_NULL) && field->fallback && field->fallback[0] == '=')
        node = sb_yaml_get(map, field->fallback + 1);
    if (!node || node->type == SB_YAML_NULL) {
        if (!field->fallback)
            return SB_FAIL_AT(node ? node : map, value.path, "this key is required");
        SB_TRY(sb_yaml_parse(schema->arena, field->fallback, map->source, &node));
        node->line = map->line;
    }
    if (field->type == SB_FIELD_NESTED) {
        *(sb_yaml **)target = node;
        return SB_OK;
    }
    value.canonical = "null";
    if (node->type != SB_YAML_NULL)
        SB_TRY(read_value(&value, node, target));
    sb_entries_add(schema->arena, &schema->resolved,
                   (sb_entry){value.path, value.canonical, field->role ? field->role : section->role, NULL});
    return SB_OK;
}

static sb_status expect_map(sb_arena *arena, const sb_yaml *node, const char *path) {
    if (node->type == SB_YAML_MAP || node->type == SB_YAML_NULL)
        return SB_OK;
    return SB_FAIL_AT(node, path, "expected keys and values, found %s", describe(arena, node));
}

static const char *suggest_key(const sb_schema *schema, const char *word, const char *const *keys) {
    for (const char *const *path = schema->often_misplaced; path && *path; path++) {
        const char *dot = strrchr(*path, '.'), *key = dot ? dot + 1 : *path;
        if (sb_word_index(key, keys) < 0 && (sb_equal(word, key) || sb_has_initials(word, key)))
            return sb_arena_format(schema->arena, "did you mean '%s'?", *path);
    }
    return sb_arena_copy(schema->arena, sb_suggest(word, keys).text);
}

static sb_status check_keys(const sb_schema *schema, const sb_yaml *map, const char *path, const char *const *keys) {
    sb_arena *arena = schema->arena;
    for (int64_t i = 0; i < map->count; i++) {
        const sb_yaml *item = map->items[i];
        if (sb_word_index(item->key, keys) >= 0)
            continue;
        double number; // {lr: 0,05} is YAML for {lr: 0, 05: null}
        if (i > 0 && item->type == SB_YAML_NULL && sb_parse_real(item->key, &number))
            return SB_FAIL_AT(item, join(arena, path, map->items[i - 1]->key),
                              "found '%s,%s'; write decimals with a point, thousands with no comma and lists in [ ]",
                              map->items[i - 1]->text, item->key);
        return SB_FAIL_AT(item, join(arena, path, item->key), "unknown key; %s%s",
                          strchr(item->key, ':') ? "a colon needs a space after it; " : "",
                          suggest_key(schema, item->key, keys));
    }
    return SB_OK;
}

sb_status sb_schema_read(sb_schema *schema, const sb_yaml *map, const char *path, const sb_section *sections,
                         int section_count) {
    SB_TRY(expect_map(schema->arena, map, path));
    const char *keys[MAX_KEYS + 1] = {0};
    int key_count = 0;
    for (int i = 0; i < section_count; i++)
        for (const sb_field *field = sections[i].fields; field && field->key && key_count < MAX_KEYS; field++)
            keys[key_count++] = field->key;
    SB_TRY(check_keys(schema, map, path, keys));

    for (int i = 0; i < section_count; i++)
        for (const sb_field *field = sections[i].fields; field && field->key; field++)
            SB_TRY(read_field(schema, map, path, &sections[i], field));
    return sb_arena_status(schema->arena);
}

sb_status sb_schema_choose(sb_schema *schema, const sb_yaml *map, const char *path, const char *key,
                           const char *const *words, const char *fallback, int *choice) {
    SB_TRY(expect_map(schema->arena, map, path));
    const sb_yaml *node = sb_yaml_get(map, key);
    const char *word = node && node->type != SB_YAML_NULL ? node->text : fallback;
    *choice = sb_word_index(word, words);
    if (*choice >= 0 || !node)
        return SB_OK;
    return SB_FAIL_AT(node, join(schema->arena, path, key), "%s is not known; %s", describe(schema->arena, node),
                      sb_suggest(word, words).text);
}

sb_status sb_schema_expand_variants(sb_arena *arena, sb_yaml *list, sb_short_key *short_key) {
    for (int64_t i = 0; list && list->type == SB_YAML_LIST && i < list->count; i++) {
        sb_yaml *item = list->items[i];
        if (item->type == SB_YAML_SCALAR) {
            item->type = SB_YAML_MAP;
            SB_TRY(sb_yaml_append(arena, item, item->text, sb_yaml_new(arena, SB_YAML_NULL, item)));
        }
        for (int64_t j = 0; item->type == SB_YAML_MAP && j < item->count; j++) {
            sb_yaml *settings = item->items[j];
            const char *key = short_key(settings->key);
            if (key && (settings->type == SB_YAML_SCALAR || settings->type == SB_YAML_LIST))
                SB_TRY(sb_yaml_wrap(arena, settings, key));
        }
    }
    return SB_OK;
}

sb_status sb_schema_variant(sb_schema *schema, const sb_yaml *list, const char *path, int64_t index,
                            const char *const *words, int *choice, const sb_yaml **settings,
                            const char **settings_path) {
    const sb_yaml *item = list->items[index];
    path = sb_arena_format(schema->arena, "%s.%lld", path, (long long)index);
    if (item->type != SB_YAML_MAP || item->count == 0)
        return SB_FAIL_AT(item, path, "expected a name such as '%s', found %s", words[0],
                          describe(schema->arena, item));
    *settings = item->items[0];
    *settings_path = join(schema->arena, path, (*settings)->key);
    *choice = sb_word_index((*settings)->key, words);
    if (*choice < 0)
        return SB_FAIL_AT(*settings, path, "'%s' is not known; %s", (*settings)->key,
                          sb_suggest((*settings)->key, words).text);
    if (item->count > 1)
        return SB_FAIL_AT(item->items[1], join(schema->arena, path, item->items[1]->key),
                          "this item is a '%s', and its settings go inside that, as in %s.KEY", (*settings)->key,
                          *settings_path);
    return SB_OK;
}

sb_status sb_schema_expect_list(const sb_yaml *node, const char *path, const char *example) {
    return node->type == SB_YAML_LIST ? SB_OK : SB_FAIL_AT(node, path, "expected a list, such as %s", example);
}

sb_status sb_schema_refuse(sb_schema *schema, const sb_yaml *map, const char *path, const sb_field *fields,
                           const char *type) {
    for (; fields->key; fields++) {
        const sb_yaml *stray = sb_yaml_get(map, fields->key);
        const char *key = stray ? join(schema->arena, path, fields->key) : NULL;
        if (stray)
            return SB_FAIL_AT(stray, key, "%s has no such setting; remove it, as by --set %s=null", type, key);
    }
    return SB_OK;
}

void sb_schema_set_role(sb_schema *schema, const char *key, const char *role) {
    for (int64_t i = 0; i < schema->resolved.count; i++)
        if (sb_equal(schema->resolved.items[i].key, key))
            schema->resolved.items[i].role = role;
}

void sb_schema_set_value(sb_schema *schema, const char *key, const char *value) {
    for (int64_t i = 0; i < schema->resolved.count; i++)
        if (sb_equal(schema->resolved.items[i].key, key))
            schema->resolved.items[i].value = value;
}

const sb_yaml *sb_schema_place(const sb_yaml *map, const char *key) {
    const sb_yaml *node = sb_yaml_get(map, key);
    return node ? node : map;
}
