#include "compare/pytorch/pair.h"

#include <math.h>

#include "base/numbers.h"

const char *sb_say_hash(const sb_pair *pair, uint64_t hash) {
    return SB_SAY(pair, "%016llx", (unsigned long long)hash);
}

sb_status sb_pair_read_step(const sb_pair *pair, int64_t step, sb_arena *arena, sb_step_record record[2]) {
    for (int side = 0; side < 2; side++) {
        SB_TRY(sb_run_read_step(pair->run[side], step - pair->offset[side], arena, &record[side]));
        record[side].step = step;
    }
    return SB_OK;
}

static const char *find_word(const char *words, const char *key) {
    size_t length = strlen(key);
    for (const char *at = words; *at; at += strcspn(at, " "), at += strspn(at, " ")) {
        const char *name = at + sb_starts_with(at, SB_IDLE_MARK);
        if (strncmp(name, key, length) == 0 && name[length] == '=')
            return name + length + 1;
    }
    return NULL;
}

bool sb_has_word(const char *words, const char *key) {
    return find_word(words, key);
}

const char *sb_word_value(sb_arena *arena, const char *words, const char *key) {
    const char *value = find_word(words, key);
    return value ? sb_arena_format(arena, "%.*s", (int)strcspn(value, " "), value) : NULL;
}

bool sb_cite_word(const sb_pair *pair, sb_finding *finding, const char *key, const char *a, const char *b) {
    const char *left = sb_word_value(pair->arena, a, key), *right = sb_word_value(pair->arena, b, key);
    if (left && right ? sb_equal(left, right) : left == right)
        return false;
    sb_cite_values(pair->verdict, finding, key, left, right);
    return true;
}

static bool are_equal_numbers(const char *a, const char *b, double tolerance) {
    double left, right;
    return sb_parse_real(a, &left) && sb_parse_real(b, &right) && fabs(left - right) <= tolerance * fabs(left);
}

sb_differences sb_differing_arguments(sb_arena *arena, const char *a, const char *b, bool shared) {
    sb_differences all = sb_differing_words(arena, a, b), kept = {0};
    for (int64_t i = 0; i < all.count; i++) {
        sb_difference item = all.items[i];
        bool in_both = item.value[0] && item.value[1];
        if (in_both ? are_equal_numbers(item.value[0], item.value[1], 0) : shared)
            continue;
        for (int side = 0; side < 2; side++) // the dispatcher leaves out an argument that has its default
            item.value[side] = item.value[side] ? item.value[side] : "the default";
        sb_differences_add(arena, &kept, item);
    }
    return kept;
}

bool sb_cite_config_with(const sb_pair *pair, sb_finding *finding, const char *a, const char *b) {
    const char *const wanted[2] = {a, b};
    bool any = false;
    for (int64_t i = 0; i < pair->verdict->differences.count; i++) {
        const sb_difference *difference = &pair->verdict->differences.items[i];
        bool matches = sb_equal(difference->section, "config");
        for (int side = 0; side < 2 && matches; side++)
            matches = wanted[side] && difference->value[side] &&
                      (sb_equal(wanted[side], difference->value[side]) ||
                       are_equal_numbers(wanted[side], difference->value[side], 1e-6));
        if (matches)
            sb_differences_add(pair->arena, &finding->evidence, *difference);
        any |= matches;
    }
    return any;
}

bool sb_cites_config(const sb_finding *finding) {
    for (int64_t i = 0; i < finding->evidence.count; i++)
        if (sb_equal(finding->evidence.items[i].section, "config"))
            return true;
    return false;
}
