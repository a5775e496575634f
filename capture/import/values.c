#include "capture/import/values.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/integers.h"
#include "base/numbers.h"

enum { LARGEST_EXPONENT = 300 };

static bool parse_special(const char *text, double *number) {
    const char *word = text + (*text == '-' || *text == '+');
    if (strcasecmp(word, "nan") == 0)
        *number = NAN;
    else if (strcasecmp(word, "inf") == 0 || strcasecmp(word, "infinity") == 0)
        *number = *text == '-' ? -INFINITY : INFINITY;
    else
        return false;
    return true;
}

bool sb_value_parse(const char *text, sb_value *value) {
    if (parse_special(text, &value->metric.value))
        return true;
    if (!sb_parse_real(text, &value->metric.value))
        return false;
    bool after_point = false;
    for (; *text && tolower((unsigned char)*text) != 'e'; text++) {
        after_point |= *text == '.';
        if (!isdigit((unsigned char)*text))
            continue;
        value->printed.digits += value->printed.digits > 0 || *text != '0';
        value->printed.decimals += after_point;
    }
    long exponent = *text ? strtol(text + 1, NULL, 10) : 0;
    value->printed.decimals -= (int)sb_max(-LARGEST_EXPONENT, sb_min(exponent, LARGEST_EXPONENT));
    return true;
}

void sb_values_add(sb_arena *arena, sb_values *values, sb_value value) {
    value.order = values->count;
    if (sb_arena_reserve(arena, &values->items, &values->capacity, values->count + 1, sizeof value))
        values->items[values->count++] = value;
}

static int by_name(const void *first, const void *second) {
    return strcmp(((const sb_value *)first)->metric.name, ((const sb_value *)second)->metric.name);
}

static int by_place(const void *first, const void *second) {
    const sb_value *a = first, *b = second;
    int order = sb_metric_order(&a->metric, &b->metric);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

void sb_values_sort(sb_values *values) {
    if (values->count == 0)
        return;
    qsort(values->items, (size_t)values->count, sizeof *values->items, by_place);
    int64_t kept = 0;
    for (int64_t i = 0; i < values->count; i++) {
        kept -= kept > 0 && sb_metric_order(&values->items[kept - 1].metric, &values->items[i].metric) == 0;
        values->items[kept] = values->items[i];
        values->items[kept].order = kept;
        kept++;
    }
    values->count = kept;
}

static double unit_of(int64_t decimals) {
    double power = 1;
    for (int64_t i = sb_min(llabs(decimals), LARGEST_EXPONENT); i > 0; i--)
        power *= 10;
    return decimals > 0 ? 1 / power : power;
}

// A column is printed to so many decimals, or to so many digits, or to the fewer of both. The most of each that any of
// its values shows is a bound that holds whichever it is.
static void settle_column(sb_value *column, int64_t count) {
    int64_t digits = 0, decimals = -LARGEST_EXPONENT;
    for (const sb_value *value = column; value < column + count; value++) {
        if (!isfinite(value->metric.value))
            continue;
        digits = sb_max(digits, sb_max(value->printed.digits, value->least.digits));
        decimals = sb_max(decimals, sb_max(value->printed.decimals, value->least.decimals));
    }
    for (sb_value *value = column; value < column + count; value++) {
        sb_printing printed = value->printed;
        int64_t kept = printed.digits ? sb_min(decimals, printed.decimals + digits - printed.digits) : decimals;
        if (isfinite(value->metric.value))
            value->metric.rounding = value->is_cut ? unit_of(printed.decimals) : unit_of(kept) / 2;
    }
}

void sb_values_settle(sb_values *values) {
    if (values->count == 0)
        return;
    sb_values_sort(values);
    qsort(values->items, (size_t)values->count, sizeof *values->items, by_name);
    for (int64_t first = 0, end = 0; first < values->count; first = end) {
        while (end < values->count && by_name(&values->items[first], &values->items[end]) == 0)
            end++;
        settle_column(&values->items[first], end - first);
    }
    sb_values_sort(values);
}
