#include "capture/import/settings.h"

#include "base/numbers.h"
#include "capture/import/formats.h"
#include "capture/import/names.h"
#include "capture/import/scan.h"

enum { DEEPEST_LITERAL = 8 };

static const char *spell(sb_arena *arena, const char *key, const sb_yaml *node, int depth);

// The quote that is open after this character, or 0.
static char quote_after(char open, char c) {
    return (char)(c == open ? 0 : !open && (c == '\'' || c == '"') ? c : open);
}

// Python's literals are YAML's flow style, but for the brackets of tuples.
static const sb_yaml *parse_literal(sb_arena *arena, const char *text) {
    char *flow = sb_arena_allocate(arena, (int64_t)strlen(text) + 1, 1), quote = 0;
    for (size_t i = 0; flow && text[i]; i++) {
        char c = text[i];
        quote = quote_after(quote, c);
        flow[i] = (char)(quote ? c : c == '(' ? '[' : c == ')' ? ']' : c);
    }
    sb_yaml *node;
    return flow && sb_yaml_parse(arena, flow, "a literal", &node) == SB_OK ? node : NULL;
}

static const char *spell_scalar(sb_arena *arena, const char *text) {
    // Detectron2 prints the empty string as nothing, which YAML reads as null.
    if (!*text || sb_matches(text, "None ~ null Null NULL"))
        return "null";
    if (sb_matches_any_case(text, "true false"))
        return *text == 't' || *text == 'T' ? "true" : "false";
    double number;
    if (strpbrk(text, ".eE") && sb_parse_real(text, &number))
        return sb_arena_copy(arena, sb_format_real(number).text);
    return text;
}

static const char *spell_items(sb_arena *arena, const sb_yaml *node, const char *separator, int depth) {
    sb_text list = {0};
    for (int64_t i = 0; i < node->count; i++) {
        const char *key = node->type == SB_YAML_MAP ? node->items[i]->key : "";
        sb_text_format(&list, "%s%s%s%s", i ? separator : "", key, *key ? ": " : "",
                       spell(arena, key, node->items[i], depth));
    }
    const char *text = sb_arena_copy(arena, sb_text_string(&list));
    arena->failed |= list.failed;
    sb_text_release(&list);
    return text;
}

static const char *spell_untagged(sb_arena *arena, const sb_yaml *node, int depth) {
    if (node->type == SB_YAML_LIST)
        return sb_arena_format(arena, "[%s]", spell_items(arena, node, ", ", depth));
    if (node->type == SB_YAML_MAP)
        return sb_arena_format(arena, "{%s}", spell_items(arena, node, ", ", depth));
    bool is_literal = depth < DEEPEST_LITERAL && sb_matches(node->text, "(*) \\[*] {*}");
    const sb_yaml *literal = is_literal ? parse_literal(arena, node->text) : NULL;
    return literal ? spell_untagged(arena, literal, depth + 1) : spell_scalar(arena, node->text);
}

static const char *spell(sb_arena *arena, const char *key, const sb_yaml *node, int depth) {
    const char *python = sb_after_mark(node->tag, ":python/"), *text;
    if (python && sb_matches(python, "*pathlib*Path") && node->type == SB_YAML_LIST) {
        text = spell_items(arena, node, "/", depth);
        text += sb_starts_with(text, "//");
    } else {
        text = spell_untagged(arena, node, depth);
        if (python && !sb_equal(python, "tuple"))
            text = sb_arena_format(arena, SB_UNEVALUATED "%s %s", python, text);
    }
    return sb_names_secret(key) && !sb_matches(text, "null true false") ? "(withheld)" : text;
}

static void put(sb_log *log, const char *key, const sb_yaml *node) {
    sb_entries *config = &log->launch->config;
    const char *value = spell(log->arena, key, node, 0);
    sb_entry entry = {key, value, sb_role_of_setting(log->format->framework, key, value), ""};
    const sb_entry *known = sb_entries_find(config, key);
    if (known)
        config->items[known - config->items] = entry;
    else if (config->count < SB_MOST_KEYS)
        sb_entries_add(log->arena, config, entry);
    if (!known && config->count == SB_MOST_KEYS)
        SB_WARN(log, "only the first %d settings of %s were taken", SB_MOST_KEYS, log->name);
}

void sb_log_add_setting(sb_log *log, const char *key, const char *value) {
    put(log, key, &(sb_yaml){.type = SB_YAML_SCALAR, .text = value});
}

void sb_log_add_settings(sb_log *log, const char *prefix, const sb_yaml *map) {
    for (int64_t i = 0; map->type == SB_YAML_MAP && i < map->count; i++) {
        const sb_yaml *node = map->items[i];
        const char *key = sb_arena_format(log->arena, "%s%s", prefix, node->key);
        if (node->type == SB_YAML_MAP && node->count > 0 && !sb_names_secret(key))
            sb_log_add_settings(log, sb_arena_format(log->arena, "%s.", key), node);
        else
            put(log, key, node);
    }
}

// Up to the comma or bracket that ends a Python expression.
static size_t expression_length(const char *text) {
    size_t length = 0;
    char quote = 0;
    for (int depth = 0; text[length]; length++) {
        char c = text[length];
        quote = quote_after(quote, c);
        if (!quote && depth == 0 && (c == ',' || c == ')'))
            break;
        if (!quote)
            depth += (strchr("([{", c) != NULL) - (strchr(")]}", c) != NULL);
    }
    return length;
}

void sb_log_add_namespace(sb_log *log, const char *text) {
    for (text = sb_after_mark(text, "Namespace("); text && strchr(text, '='); text = sb_after_prefix(text, ",")) {
        const char *key = sb_next_piece(log->arena, &text, "=");
        size_t length = expression_length(text);
        if (!text[length])
            return; // the line was cut
        size_t quotes = length >= 2 && (*text == '\'' || *text == '"');
        sb_log_add_setting(log, key, sb_trimmed(log->arena, text + quotes, length - 2 * quotes));
        text += length;
    }
}

sb_status sb_log_read_settings(sb_log *log, const char *prefix) {
    sb_yaml *root;
    SB_TRY(sb_yaml_parse_foreign(log->arena, log->text, log->path, &root));
    if (root->type != SB_YAML_MAP)
        return SB_FAIL_AT(root, "", "the options are not a map of keys and values");
    sb_log_add_settings(log, prefix, root);
    return SB_OK;
}

bool sb_log_has_key(const sb_log *log, const char *key) {
    for (int64_t i = 0; i < log->line_count; i++)
        if (sb_after_prefix(sb_after_prefix(log->lines[i], key), ":"))
            return true;
    return false;
}

int64_t sb_log_count_setting(const sb_log *log, const char *key) {
    int64_t count = 0;
    sb_scan_count(sb_entries_value(&log->launch->config, key), &count);
    return count;
}
