#include "base/numbers.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 128 };

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

// A host program may have set a locale with a decimal comma. Returns what to hand back to uselocale.
static locale_t enter_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

// Drops underscores between digits, and refuses what strtod would take but we do not: hex, inf, nan, spaces.
static bool plain_digits(const char *text, char plain[LONGEST_NUMBER]) {
    size_t length = 0;
    for (const char *at = text; *at; at++) {
        if (*at == '_' && at > text && is_digit(at[-1]) && is_digit(at[1]))
            continue;
        if (length + 1 == LONGEST_NUMBER || !strchr("0123456789+-.eE", *at))
            return false;
        plain[length++] = *at;
    }
    plain[length] = '\0';
    return length > 0;
}

bool sb_parse_real(const char *text, double *value) {
    char plain[LONGEST_NUMBER], *end;
    if (!plain_digits(text, plain))
        return false;
    locale_t previous = enter_c_locale();
    *value = strtod(plain, &end);
    uselocale(previous);
    return *end == '\0' && isfinite(*value);
}

bool sb_parse_integer(const char *text, int64_t *value) {
    char plain[LONGEST_NUMBER], *end;
    if (!plain_digits(text, plain))
        return false;
    errno = 0;
    *value = strtoll(plain, &end, 10);
    if (*end == '\0')
        return errno == 0;
    double real;
    if (!sb_parse_real(text, &real) || real <= -0x1p53 || real >= 0x1p53)
        return false;
    *value = (int64_t)real;
    return (double)*value == real;
}

bool sb_may_group_thousands(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits >= 1 && digits <= 3 && text[0] != '0' && text[digits] == '.' &&
           strspn(text + digits + 1, "0123456789") == 3 && (!text[digits + 4] || text[digits + 4] == '.');
}

bool sb_parse_size(const char *text, int64_t *bytes) {
    char digits[32];
    size_t length = strspn(text, "0123456789._");
    double size;
    if (snprintf(digits, sizeof digits, "%.*s", (int)length, text) >= (int)sizeof digits ||
        !sb_parse_real(digits, &size))
        return false;
    const char *unit = text + length + strspn(text + length, " "), *prefixes = "kKmMgGtT";
    const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    if (prefix) {
        bool is_binary = unit[1] == 'i' || unit[1] == 'I';
        unit += 1 + is_binary;
        for (ptrdiff_t power = (prefix - prefixes) / 2; power >= 0; power--)
            size *= is_binary ? 1024 : 1000;
    }
    unit += *unit == 'B' || *unit == 'b';
    if (*unit || size < 1 || size > 0x1p62)
        return false;
    *bytes = (int64_t)(size + 0.5);
    return true;
}

sb_number_text sb_format_real(double value) {
    sb_number_text number;
    locale_t previous = enter_c_locale();
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(number.text, sizeof number.text, "%.*g", digits, value);
        if (strtod(number.text, NULL) == value)
            break;
    }
    uselocale(previous);
    return number;
}

sb_number_text sb_format_size(int64_t bytes, sb_rounding_way way) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    int power = 0; // of ten, by which the three digits are scaled
    for (; bytes >= 1000 && power < 12; power++)
        bytes = bytes / 10 + (way == SB_ROUND_UP && bytes % 10 > 0);
    int unit = (power + 2) / 3, decimals = 3 * unit - power, scale = decimals == 2 ? 100 : 10;
    sb_number_text size;
    if (decimals == 0)
        snprintf(size.text, sizeof size.text, "%lld %s", (long long)bytes, units[unit]);
    else
        snprintf(size.text, sizeof size.text, "%d.%0*d %s", (int)bytes / scale, decimals, (int)bytes % scale,
                 units[unit]);
    return size;
}

void sb_format_hex(const void *bytes, size_t length, char *text) {
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *at = bytes; length > 0; at++, length--) {
        *text++ = digits[*at >> 4];
        *text++ = digits[*at & 15];
    }
    *text = '\0';
}
