// Building the tree from libyaml's events. libyaml itself lets duplicate keys and undefined aliases through, and
// limits neither nesting nor what aliases expand to.
#include <yaml.h>

#include "base/files.h"
#include "base/input.h"
#include "base/integers.h"
#include "base/yaml.h"

enum {
    MAX_DEPTH = 64,
    MAX_NODES = 100000,
    MAX_TEXT = 4 << 20,
    MAX_KEYS = 1000,
    /* and anchors */ MAX_DIRECTIVES = 100
};

#define NO_BREAK_SPACE "\xC2\xA0"
#define RETYPE_SPACES "; the text has no-break spaces, as from a web page: replace them by plain ones"

// A map while it is being read, with its keys in order, since each new one is looked for among those before it.
typedef struct {
    sb_yaml *map;
    uint16_t order[MAX_KEYS];
} growing_map;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event; // the current one
    sb_arena *arena;
    const char *text, *source;
    size_t length;
    bool is_file, keeps_tags;
    int64_t nodes, text_bytes;
    growing_map anchors; // of copies that share the nodes' items
} loader;

static sb_yaml place(const loader *self, size_t line) {
    return (sb_yaml){.source = self->source, .line = self->is_file ? (int)line + 1 : 0};
}

// What editors, word processors and web pages do to a line, which libyaml's words do not point to.
static const char *advise_on_line(const loader *self, size_t line) {
    const char *start = self->text, *end = start + self->length, *next;
    for (; line > 0 && (next = memchr(start, '\n', (size_t)(end - start))); line--)
        start = next + 1;
    size_t length = strcspn(start, "\n");
    const char *context = self->parser.context ? self->parser.context : "";
    if (strstr(context, "quoted") && memchr(start, '\\', length))
        return "; put text with a backslash in single quotes";
    if (memchr(start, '\t', length))
        return "; indent with spaces, not tabs";
    if (sb_starts_with(start, "```"))
        return "; remove the lines with ```, which only mark code on a page";
    return memmem(self->text, (size_t)(start - self->text) + length, NO_BREAK_SPACE, 2) ? RETYPE_SPACES : "";
}

static sb_status syntax_error(const loader *self) {
    const yaml_parser_t *parser = &self->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return SB_FAIL_MEMORY();
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 0;
        for (size_t i = 0; i < parser->problem_offset && i < self->length; i++)
            line += self->text[i] == '\n';
        sb_yaml at = place(self, line);
        return SB_FAIL_AT(&at, "", "not UTF-8 text (%s); save the config as UTF-8", parser->problem);
    }
    sb_yaml at = place(self, parser->problem_mark.line);
    return SB_FAIL_AT(&at, "", "not valid YAML: %s%s%s%s", parser->problem, parser->context ? " " : "",
                      parser->context ? parser->context : "", advise_on_line(self, parser->problem_mark.line));
}

static sb_status advance(loader *self) {
    yaml_event_delete(&self->event);
    return yaml_parser_parse(&self->parser, &self->event) ? SB_OK : syntax_error(self);
}

static sb_status new_node(loader *self, sb_yaml_type type, const sb_yaml *at, int depth, sb_yaml **node) {
    if (depth > MAX_DEPTH)
        return SB_FAIL_AT(at, "", "nested more than %d levels deep", MAX_DEPTH);
    if (++self->nodes > MAX_NODES)
        return SB_FAIL_AT(at, "", "more than %d values, counting what aliases repeat", MAX_NODES);
    *node = sb_yaml_new(self->arena, type, at);
    return *node ? SB_OK : SB_NO_MEMORY;
}

// Copies share their text, but whoever prints the tree pays for each.
static sb_status count_text(loader *self, const sb_yaml *node) {
    const char *const parts[] = {node->key, node->text, node->tag};
    for (int i = 0; i < SB_COUNT(parts); i++)
        self->text_bytes += parts[i] ? (int64_t)strlen(parts[i]) : 0;
    if (self->text_bytes > MAX_TEXT)
        return SB_FAIL_AT(node, "", "more than %d MiB of text, counting what aliases repeat", MAX_TEXT >> 20);
    return SB_OK;
}

static sb_status copy_node(loader *self, const sb_yaml *original, int depth, sb_yaml **copy) {
    SB_TRY(count_text(self, original));
    SB_TRY(new_node(self, original->type, original, depth, copy));
    (*copy)->text = original->text;
    (*copy)->tag = original->tag;
    (*copy)->is_plain = original->is_plain;
    for (int64_t i = 0; i < original->count; i++) {
        sb_yaml *item;
        SB_TRY(copy_node(self, original->items[i], depth + 1, &item));
        SB_TRY(sb_yaml_append(self->arena, *copy, original->items[i]->key, item));
    }
    return SB_OK;
}

// NULL if the key is not there. *place is where it is in the order, or would be.
static sb_yaml *find_entry(const growing_map *growing, const char *key, int64_t *place) {
    int64_t end = growing->map->count;
    for (*place = 0; *place < end;) {
        int64_t middle = (*place + end) / 2;
        sb_yaml *item = growing->map->items[growing->order[middle]];
        int order = strcmp(item->key, key);
        if (order == 0)
            return item;
        *(order < 0 ? place : &end) = middle + (order < 0);
    }
    return NULL;
}

// Unless the key is there already. Then *earlier is its value, and otherwise NULL.
static sb_status add_entry(loader *self, growing_map *growing, const char *key, sb_yaml *value, sb_yaml **earlier) {
    int64_t place, count = growing->map->count;
    if ((*earlier = find_entry(growing, key, &place)))
        return SB_OK;
    if (count == MAX_KEYS)
        return SB_FAIL_AT(value, "", "more than %d %s", MAX_KEYS,
                          growing == &self->anchors ? "anchors" : "keys in one map");
    memmove(&growing->order[place + 1], &growing->order[place], (size_t)(count - place) * sizeof *growing->order);
    growing->order[place] = (uint16_t)count;
    return sb_yaml_append(self->arena, growing->map, key, value);
}

static sb_status add_anchor(loader *self, const char *name, const sb_yaml *node) {
    sb_yaml *copy = sb_yaml_new(self->arena, node->type, node), *earlier;
    if (!copy)
        return SB_NO_MEMORY;
    *copy = *node;
    copy->key = name;
    SB_TRY(add_entry(self, &self->anchors, name, copy, &earlier));
    if (earlier)
        *earlier = *copy;
    return SB_OK;
}

static sb_status read_alias(loader *self, const sb_yaml *at, int depth, sb_yaml **node) {
    const char *name = (const char *)self->event.data.alias.anchor;
    const sb_yaml *anchored = find_entry(&self->anchors, name, &(int64_t){0});
    if (anchored)
        return copy_node(self, anchored, depth, node);
    return SB_FAIL_AT(at, "", "the alias *%s has no anchor &%s before it", name, name);
}

static sb_status read_scalar(loader *self, sb_yaml *node) {
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)self->event.data.scalar.value;
    if (strlen(text) != self->event.data.scalar.length)
        return SB_FAIL_AT(node, "", "a value holds a NUL character");
    node->is_plain = self->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (node->is_plain && sb_word_index(text, nulls) >= 0)
        node->type = SB_YAML_NULL;
    node->text = sb_arena_copy(self->arena, text);
    return sb_arena_status(self->arena);
}

// `<<: *a` or `<<: [*a, *b]`: keys that are already there win.
static sb_status merge(loader *self, growing_map *map, const sb_yaml *from) {
    if (from->type != SB_YAML_MAP && from->type != SB_YAML_LIST)
        return SB_FAIL_AT(from, "", "the merge key << takes a map or a list of maps");
    for (int64_t i = 0; i < from->count; i++) {
        sb_yaml *item = from->items[i];
        if (from->type == SB_YAML_LIST)
            SB_TRY(merge(self, map, item));
        else
            SB_TRY(add_entry(self, map, item->key, item, &(sb_yaml *){NULL}));
    }
    return SB_OK;
}

static sb_status read_node(loader *self, int depth, sb_yaml **node);

static sb_status read_map(loader *self, int depth, sb_yaml *map) {
    growing_map growing = {map};
    sb_yaml *merged = NULL;
    SB_TRY(advance(self));
    while (self->event.type != YAML_MAPPING_END_EVENT) {
        sb_yaml *key, *value;
        SB_TRY(read_node(self, depth + 1, &key));
        if (key->type != SB_YAML_SCALAR)
            return SB_FAIL_AT(key, "", "a key must be a word");
        if (!self->keeps_tags && strstr(key->text, NO_BREAK_SPACE))
            return SB_FAIL_AT(key, "", "'%.80s' is no key" RETYPE_SPACES, key->text);
        if (strlen(key->text) > SB_YAML_LONGEST_KEY)
            return SB_FAIL_AT(key, "", "a key is longer than %d bytes", SB_YAML_LONGEST_KEY);
        SB_TRY(advance(self));
        SB_TRY(read_node(self, depth + 1, &value));
        value->line = key->line;
        bool merges = sb_equal(key->text, "<<");
        sb_yaml *earlier = merged;
        if (merges)
            merged = value;
        else
            SB_TRY(add_entry(self, &growing, key->text, value, &earlier));
        if (earlier && self->is_file)
            return SB_FAIL_AT(key, key->text, "duplicate key; it is also on line %d", earlier->line);
        if (earlier)
            return SB_FAIL_AT(key, key->text, "duplicate key");
        SB_TRY(advance(self));
    }
    return merged ? merge(self, &growing, merged) : SB_OK;
}

static sb_status read_list(loader *self, int depth, sb_yaml *list) {
    SB_TRY(advance(self));
    while (self->event.type != YAML_SEQUENCE_END_EVENT) {
        sb_yaml *item;
        SB_TRY(read_node(self, depth + 1, &item));
        SB_TRY(sb_yaml_append(self->arena, list, NULL, item));
        SB_TRY(advance(self));
    }
    return SB_OK;
}

// Reads the node that starts at the current event, and stops on its last.
static sb_status read_node(loader *self, int depth, sb_yaml **node) {
    const yaml_event_t *event = &self->event;
    sb_yaml at = place(self, event->start_mark.line);
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(self, &at, depth, node);

    bool is_scalar = event->type == YAML_SCALAR_EVENT, is_map = event->type == YAML_MAPPING_START_EVENT;
    // The three kinds of event begin with the same two fields.
    const yaml_char_t *anchor = event->data.scalar.anchor, *tag = event->data.scalar.tag;
    if (tag && !self->keeps_tags)
        return SB_FAIL_AT(&at, "", "YAML tags are not supported (%s); write the plain value", (const char *)tag);
    const char *name = anchor ? sb_arena_copy(self->arena, (const char *)anchor) : NULL;

    SB_TRY(new_node(self, is_scalar ? SB_YAML_SCALAR : is_map ? SB_YAML_MAP : SB_YAML_LIST, &at, depth, node));
    (*node)->tag = tag ? sb_arena_copy(self->arena, (const char *)tag) : NULL;
    SB_TRY(is_scalar ? read_scalar(self, *node)
           : is_map  ? read_map(self, depth, *node)
                     : read_list(self, depth, *node));
    SB_TRY(count_text(self, *node));
    return name ? add_anchor(self, name, *node) : SB_OK;
}

static sb_status read_stream(loader *self, sb_yaml **root) {
    sb_yaml at = place(self, 0);
    SB_TRY(new_node(self, SB_YAML_NULL, &at, 0, root));
    SB_TRY(advance(self)); // the stream's start
    SB_TRY(advance(self));
    while (self->event.type == YAML_DOCUMENT_START_EVENT) {
        sb_yaml *document;
        SB_TRY(advance(self));
        SB_TRY(read_node(self, 0, &document));
        if (document->type != SB_YAML_NULL && (*root)->type != SB_YAML_NULL)
            return SB_FAIL_AT(document, "", "a second YAML document starts here; there must be only one");
        if (document->type != SB_YAML_NULL)
            *root = document;
        SB_TRY(advance(self)); // the document's end
        SB_TRY(advance(self));
    }
    return sb_arena_status(self->arena);
}

// libyaml holds each %TAG against all before it, and reads them all before its first event.
static sb_status check_extent(const loader *self) {
    if (self->length > SB_YAML_MOST_BYTES)
        return SB_FAIL(SB_INVALID, "%s is larger than the limit of %d MiB", self->source, SB_YAML_MOST_BYTES >> 20);
    int directives = 0;
    for (const char *at = self->text; (at = strstr(at, "%TAG")); at++)
        if (++directives > MAX_DIRECTIVES)
            return SB_FAIL(SB_INVALID, "%s: more than %d %%TAG directives", self->source, MAX_DIRECTIVES);
    return SB_OK;
}

static sb_status parse(loader *self, sb_yaml **root) {
    SB_TRY(check_extent(self));
    if (!yaml_parser_initialize(&self->parser))
        return SB_FAIL_MEMORY();
    sb_yaml anchors = {SB_YAML_MAP};
    self->anchors.map = &anchors;
    yaml_parser_set_input_string(&self->parser, (const unsigned char *)self->text, self->length);
    sb_status status = read_stream(self, root);
    yaml_event_delete(&self->event);
    yaml_parser_delete(&self->parser);
    self->anchors.map = NULL;
    return status;
}

sb_status sb_yaml_parse(sb_arena *arena, const char *text, const char *source, sb_yaml **root) {
    loader self = {.arena = arena, .text = text, .length = strlen(text), .source = sb_arena_copy(arena, source)};
    return parse(&self, root);
}

sb_status sb_yaml_parse_foreign(sb_arena *arena, const char *text, const char *path, sb_yaml **root) {
    loader self = {.arena = arena, .text = text, .length = strlen(text), .source = sb_arena_copy(arena, path)};
    self.is_file = self.keeps_tags = true;
    return parse(&self, root);
}

sb_status sb_yaml_load(sb_arena *arena, const char *path, sb_yaml **root) {
    sb_text content = {0};
    sb_status status = sb_read_file(path, SB_YAML_MOST_BYTES, &content);
    if (status == SB_OK)
        status = sb_convert_utf16(path, &content);
    if (status == SB_OK) {
        loader self = {.arena = arena,
                       .text = sb_text_string(&content),
                       .length = (size_t)content.length,
                       .source = sb_arena_copy(arena, path),
                       .is_file = true};
        status = parse(&self, root);
    }
    sb_text_release(&content);
    return status;
}
