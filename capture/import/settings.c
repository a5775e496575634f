#include "capture/import/settings.h"

#include "base/numbers.h"
#include "capture/import/formats.h"
#include "capture/import/names.h"
#include "capture/import/scan.h"

enum { DEEPEST_LITERAL = 8 };

static void spell(sb_text *out, const char *key, const sb_yaml *node, int depth);

// The quote that is open after this character, or 0.
static char quote_after(char open, char c) {
    return (char)(c == open ? 0 : !open && (c == '\'' || c == '"') ? c : open);
}

// Python's literals are YAML's flow style, but for the brackets of tuples. They have no aliases, by which each of a
// file's values could grow to the limit of a whole file.
static const sb_yaml *parse_literal(sb_arena *arena, const char *text) {
    char *flow = sb_arena_allocate(arena, (int64_t)strlen(text) + 1, 1), quote = 0;
    for (size_t i = 0; flow && text[i]; i++) {
        char c = text[i];
        quote = quote_after(quote, c);
        flow[i] = (char)(quote ? c : c == '(' ? '[' : c == ')' ? ']' : c);
    }
    sb_yaml *node;
    bool may_have_aliases = strchr(text, '&') && strchr(text, '*');
    sb_status status = !flow ? SB_NO_MEMORY : may_have_aliases ? SB_INVALID : sb_yaml_parse(arena, flow, "", &node);
    arena->failed |= status == SB_NO_MEMORY;
    return status == SB_OK ? node : NULL;
}

// Without quotes, YAML also has `yes` for true and `1_000` for a number.
static void spell_scalar(sb_text *out, const sb_yaml *node) {
    const char *text = node->text;
    double number;
    int64_t whole;
    // Detectron2 prints the empty string as nothing, which YAML reads as null.
    if (!*text || sb_matches(text, "None ~ null Null NULL"))
        sb_text_format(out, "null");
    else if (sb_matches_any_case(text, node->is_plain ? "true yes on" : "true"))
        sb_text_format(out, "true");
    else if (sb_matches_any_case(text, node->is_plain ? "false no off" : "false"))
        sb_text_format(out, "false");
    else if (node->is_plain && strchr(text, '_') && sb_parse_integer(text, &whole))
        sb_text_format(out, "%lld", (long long)whole);
    else if (strpbrk(text, ".eE") && sb_parse_real(text, &number))
        sb_text_format(out, "%s", sb_format_real(number).text);
    else
        sb_text_append(out, text, strlen(text));
}

static void spell_items(sb_text *out, const sb_yaml *node, int64_t first, const char *separator, int depth) {
    for (int64_t i = first; i < node->count; i++) {
        const char *key = node->type == SB_YAML_MAP ? node->items[i]->key : "";
        sb_text_format(out, "%s%s%s", i ? separator : "", key, *key ? ": " : "");
        spell(out, key, node->items[i], depth);
    }
}

static void spell_untagged(sb_text *out, const sb_yaml *node, int depth) {
    if (node->type == SB_YAML_LIST || node->type == SB_YAML_MAP) {
        sb_text_append(out, node->type == SB_YAML_LIST ? "[" : "{", 1);
        spell_items(out, node, 0, ", ", depth);
        sb_text_append(out, node->type == SB_YAML_LIST ? "]" : "}", 1);
        return;
    }
    sb_arena arena = {0};
    bool is_literal = depth < DEEPEST_LITERAL && sb_matches(node->text, "(*) \\[*] {*}");
    const sb_yaml *literal = is_literal ? parse_literal(&arena, node->text) : NULL;
    if (literal)
        spell_untagged(out, literal, depth + 1);
    else
        spell_scalar(out, node);
    out->failed |= arena.failed;
    sb_arena_release(&arena);
}

static void spell(sb_text *out, const char *key, const sb_yaml *node, int depth) {
    const char *python = sb_after_mark(node->tag, ":python/");
    int64_t start = out->length;
    if (python && sb_matches(python, "*pathlib*Path") && node->type == SB_YAML_LIST) {
        spell_items(out, node, node->count > 1 && sb_equal(node->items[0]->text, "/"), "/", depth);
    } else {
        if (python && !sb_equal(python, "tuple"))
            sb_text_format(out, SB_UNEVALUATED "%s ", python);
        spell_untagged(out, node, depth);
    }
    if (*key && sb_names_secret(key) && !sb_matches(sb_text_string(out) + start, "null true false")) {
        out->length = start;
        sb_text_format(out, "(withheld)");
    }
}

static bool is_full(const sb_log *log) {
    return log->launch->config.count == SB_MOST_KEYS;
}

static void put(sb_log *log, const char *key, const sb_yaml *node) {
    sb_entries *config = &log->launch->config;
    const sb_entry *known = sb_entries_find(config, key);
    if (!known && is_full(log))
        return;
    sb_text text = {0};
    spell(&text, key, node, 0);
    const char *value = sb_text_string(&text), *role = sb_role_of_setting(log->format->framework, key, value);
    if (known)
        config->items[known - config->items] = (sb_entry){known->key, sb_arena_copy(log->arena, value), role, ""};
    else
        sb_entries_add(log->arena, config, (sb_entry){key, value, role, ""});
    log->arena->failed |= text.failed;
    sb_text_release(&text);
    if (!known && is_full(log))
        SB_WARN(log, "only the first %d settings of %s were taken", SB_MOST_KEYS, log->name);
}

void sb_log_add_setting(sb_log *log, const char *key, const char *value) {
    put(log, key, &(sb_yaml){.type = SB_YAML_SCALAR, .text = value});
}

void sb_log_add_settings(sb_log *log, const char *prefix, const sb_yaml *map) {
    for (int64_t i = 0; map->type == SB_YAML_MAP && i < map->count && !is_full(log); i++) {
        const sb_yaml *node = map->items[i];
        const char *key = sb_arena_format(log->arena, "%s%s", prefix, node->key);
        if (node->type == SB_YAML_MAP && node->count > 0 && !sb_names_secret(key) && strlen(key) < SB_LONGEST_VALUE)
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
    for (text = sb_after_mark(text, "Namespace("); text && strchr(text, '=') && !is_full(log);
         text = sb_after_prefix(text, ",")) {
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
