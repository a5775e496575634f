// Building the tree from libyaml's events. libyaml itself lets duplicate keys and undefined aliases through, and
// limits neither nesting nor what aliases expand to.
#include <yaml.h>

#include "base/files.h"
#include "base/text.h"
#include "base/yaml.h"

enum { MAX_BYTES = 1 << 20, MAX_DEPTH = 64, MAX_NODES = 100000, MAX_KEYS = 1000, MAX_ANCHORS = 1000 };

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event; // the current one
    sb_arena *arena;
    const char *text, *source;
    size_t length;
    bool is_file, keeps_tags;
    int64_t nodes;
    struct {
        const char *name;
        const sb_yaml *node;
    } anchors[MAX_ANCHORS];
    int anchor_count;
} loader;

static sb_yaml place(const loader *self, size_t line) {
    return (sb_yaml){.source = self->source, .line = self->is_file ? (int)line + 1 : 0};
}

static bool line_has_tab(const loader *self, size_t line) {
    for (size_t i = 0, at = 0; i < self->length && at <= line; at += self->text[i++] == '\n')
        if (at == line && self->text[i] == '\t')
            return true;
    return false;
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
                      parser->context ? parser->context : "",
                      line_has_tab(self, parser->problem_mark.line) ? "; indent with spaces, not tabs" : "");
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

static sb_status copy_node(loader *self, const sb_yaml *original, int depth, sb_yaml **copy) {
    SB_TRY(new_node(self, original->type, original, depth, copy));
    (*copy)->text = original->text;
    (*copy)->tag = original->tag;
    for (int64_t i = 0; i < original->count; i++) {
        sb_yaml *item;
        SB_TRY(copy_node(self, original->items[i], depth + 1, &item));
        SB_TRY(sb_yaml_append(self->arena, *copy, original->items[i]->key, item));
    }
    return SB_OK;
}

static sb_status read_alias(loader *self, const sb_yaml *at, int depth, sb_yaml **node) {
    const char *name = (const char *)self->event.data.alias.anchor;
    for (int i = self->anchor_count - 1; i >= 0; i--)
        if (sb_equal(self->anchors[i].name, name))
            return copy_node(self, self->anchors[i].node, depth, node);
    return SB_FAIL_AT(at, "", "the alias *%s has no anchor &%s before it", name, name);
}

static sb_status read_scalar(loader *self, sb_yaml *node) {
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)self->event.data.scalar.value;
    if (strlen(text) != self->event.data.scalar.length)
        return SB_FAIL_AT(node, "", "a value holds a NUL character");
    if (self->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && sb_word_index(text, nulls) >= 0)
        node->type = SB_YAML_NULL;
    node->text = sb_arena_copy(self->arena, text);
    return sb_arena_status(self->arena);
}

static sb_status add_entry(loader *self, sb_yaml *map, const char *key, sb_yaml *value) {
    if (map->count == MAX_KEYS)
        return SB_FAIL_AT(value, "", "more than %d keys in one map", MAX_KEYS);
    return sb_yaml_append(self->arena, map, key, value);
}

// `<<: *a` or `<<: [*a, *b]`: keys that are already there win.
static sb_status merge(loader *self, sb_yaml *map, const sb_yaml *from) {
    if (from->type != SB_YAML_MAP && from->type != SB_YAML_LIST)
        return SB_FAIL_AT(from, "", "the merge key << takes a map or a list of maps");
    for (int64_t i = 0; i < from->count; i++) {
        sb_yaml *item = from->items[i];
        if (from->type == SB_YAML_LIST)
            SB_TRY(merge(self, map, item));
        else if (!sb_yaml_get(map, item->key))
            SB_TRY(add_entry(self, map, item->key, item));
    }
    return SB_OK;
}

static sb_status read_node(loader *self, int depth, sb_yaml **node);

static sb_status read_map(loader *self, int depth, sb_yaml *map) {
    const sb_yaml *merged = NULL;
    SB_TRY(advance(self));
    while (self->event.type != YAML_MAPPING_END_EVENT) {
        sb_yaml *key, *value;
        SB_TRY(read_node(self, depth + 1, &key));
        if (key->type != SB_YAML_SCALAR)
            return SB_FAIL_AT(key, "", "a key must be a word");
        SB_TRY(advance(self));
        SB_TRY(read_node(self, depth + 1, &value));
        value->line = key->line;
        bool merges = sb_equal(key->text, "<<");
        const sb_yaml *earlier = merges ? merged : sb_yaml_get(map, key->text);
        if (earlier && self->is_file)
            return SB_FAIL_AT(key, key->text, "duplicate key; it is also on line %d", earlier->line);
        if (earlier)
            return SB_FAIL_AT(key, key->text, "duplicate key");
        if (merges)
            merged = value;
        else
            SB_TRY(add_entry(self, map, key->text, value));
        SB_TRY(advance(self));
    }
    return merged ? merge(self, map, merged) : SB_OK;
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
    if (!name)
        return SB_OK;
    if (self->anchor_count == MAX_ANCHORS)
        return SB_FAIL_AT(&at, "", "more than %d anchors", MAX_ANCHORS);
    self->anchors[self->anchor_count].name = name;
    self->anchors[self->anchor_count++].node = *node;
    return SB_OK;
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

static sb_status parse(loader *self, sb_yaml **root) {
    if (!yaml_parser_initialize(&self->parser))
        return SB_FAIL_MEMORY();
    yaml_parser_set_input_string(&self->parser, (const unsigned char *)self->text, self->length);
    sb_status status = read_stream(self, root);
    yaml_event_delete(&self->event);
    yaml_parser_delete(&self->parser);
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
    sb_status status = sb_read_file(path, MAX_BYTES, &content);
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
