#include "tests/fuzz/draws.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "capture/record.h"

static uint64_t state;

void start_draws(unsigned seed) {
    state = seed;
}

int64_t draw(int64_t bound) {
    return (int64_t)(sb_hash_mix(state += 0x9E3779B97F4A7C15U) % (uint64_t)sb_max(bound, 1));
}

int64_t change_integer(int64_t old) {
    int64_t near = (int64_t)((uint64_t)old + (uint64_t)ONE_OF(int, -2, -1, 1, 1, 2)), power = 1LL << draw(33);
    LLVMFuzzerMutate((uint8_t *)&old, sizeof old, sizeof old);
    return ONE_OF(int64_t, near, near, old, draw(4), -1, power, power, power - 1, INT32_MAX, INT32_MIN,
                  SB_MOST_LOGGED_STEPS - 1, INT64_MAX, INT64_MIN, (int64_t)sb_double_bits(NAN),
                  (int64_t)sb_double_bits(INFINITY));
}

size_t mutate_text(uint8_t *bytes, size_t length, size_t room) {
    if (draw(32) == 0)
        return length - (size_t)draw(sb_min((int64_t)length, 32));
    size_t start = (size_t)draw((int64_t)length), end;
    while (start < length && !isdigit(bytes[start]))
        start++;
    for (end = start; end < length && isdigit(bytes[end]);)
        end++;
    char number[32];
    snprintf(number, sizeof number, "%lld", (long long)(draw(2) ? 1LL << draw(17) : change_integer(draw(4))));
    const char *value =
        draw(3) ? number : ONE_OF(const char *, "[]", "{}", "[1]", "[1, 2, 3, 4, 5]", "null", "\"\"", "1e39");
    size_t size = strlen(value);
    if (draw(3) > 0 || start == end || length + size > room)
        return LLVMFuzzerMutate(bytes, length, room);
    memmove(bytes + start + size, bytes + end, length - end);
    for (size_t i = 0; i < size; i++)
        bytes[start + i] = (uint8_t)value[i];
    return length - (end - start) + size;
}
