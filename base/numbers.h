// Numbers to and from text, the same under every locale.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bits.h"

// Decimal digits with an optional sign; `1_000` and `1e3` are whole numbers too.
bool sb_parse_integer(const char *text, int64_t *value);
// As "10.000", which is ten to a program, and ten thousand in much of the world.
bool sb_may_group_thousands(const char *text);
// Finite decimal numbers only.
bool sb_parse_real(const char *text, double *value);
// At least one byte: "4096", "500M", "5.5 GB" or "6GiB". K, M, G and T are powers of 1000, and with an i of 1024.
bool sb_parse_size(const char *text, int64_t *bytes);

typedef struct {
    char text[32];
} sb_number_text;

// The shortest text that reads back as the same double.
sb_number_text sb_format_real(double value);
// As "12.4 MB", which sb_parse_size reads. A need is rounded up and a supply down, so that either can be relied on.
typedef enum { SB_ROUND_DOWN, SB_ROUND_UP } sb_rounding_way;
sb_number_text sb_format_size(int64_t bytes, sb_rounding_way way);

// Writes 2 * length digits and a terminator.
void sb_format_hex(const void *bytes, size_t length, char *text);

// Files hold little-endian integers on every machine.
static inline void sb_store_le(uint8_t *bytes, uint64_t value, int width) {
    for (int i = 0; i < width; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

static inline uint64_t sb_load_le(const uint8_t *bytes, int width) {
    uint64_t value = 0;
#pragma GCC unroll 8 // which lets the compiler make one load of it
    for (int i = 0; i < width; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}
