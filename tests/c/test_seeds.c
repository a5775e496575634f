#include <math.h>

#include "seeds/stream.h"
#include "tests/c/support.h"

// The known answers that Philox's authors publish with Random123.
TEST(philox_gives_the_published_answers) {
    static const struct {
        uint64_t key;
        sb_philox_block counter, answer;
    } known[] = {
        {0, {{0}}, {{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}}},
        {UINT64_MAX, {{~0U, ~0U, ~0U, ~0U}}, {{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}}},
        {0x299f31d0a4093822,
         {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}},
         {{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}},
    };
    for (int i = 0; i < SB_COUNT(known); i++) {
        sb_philox_block got = sb_philox(known[i].key, known[i].counter);
        assert_memory_equal(&got, &known[i].answer, sizeof got);
    }
}

static sb_stream stream_of(uint64_t seed, const char *name) {
    sb_stream stream = sb_stream_open(seed, name);
    return stream;
}

TEST(every_part_of_a_draws_address_changes_it) {
    const uint64_t high = 1ULL << 40;
    sb_stream stream = stream_of(5, "a");
    const uint32_t words[] = {
        sb_stream_word(stream, 0, 0),
        sb_stream_word(stream_of(6, "a"), 0, 0),
        sb_stream_word(stream_of(5 + high, "a"), 0, 0),
        sb_stream_word(stream_of(5, "b"), 0, 0),
        sb_stream_word(stream, 1, 0),
        sb_stream_word(stream, high, 0),
        sb_stream_word(stream, 0, 1),
        sb_stream_word(stream, 0, 4),
        sb_stream_word(stream, 0, high),
    };
    for (int i = 0; i < SB_COUNT(words); i++)
        for (int j = 0; j < i; j++)
            assert_int_not_equal(words[i], words[j]);
    assert_int_equal(sb_stream_word(stream_of(5, "a"), 0, 0), words[0]);
}

static void expect_uniform(const int *counts, int bins, int draws) {
    double expected = (double)draws / bins, chi_square = 0;
    for (int i = 0; i < bins; i++)
        chi_square += (counts[i] - expected) * (counts[i] - expected) / expected;
    assert_true(chi_square < bins + 5 * sqrt(2.0 * bins));
}

TEST(units_and_bounded_draws_are_uniform) {
    enum { DRAWS = 70000, BINS = 7 };
    int units[BINS] = {0}, bounded[BINS] = {0};
    sb_stream stream = stream_of(1, "x");
    for (uint64_t i = 0; i < DRAWS; i++) {
        units[(int)((double)sb_unit_from_word(sb_stream_word(stream, 0, i)) * BINS)]++;
        bounded[sb_stream_below(stream, 1, i, BINS)]++;
    }
    expect_uniform(units, BINS, DRAWS);
    expect_uniform(bounded, BINS, DRAWS);
    assert_true(sb_unit_from_word(0) == 0 && sb_unit_from_word(UINT32_MAX) < 1);
}

TEST(all_orders_of_four_are_equally_likely) {
    enum { EPOCHS = 48000 };
    int by_code[256] = {0}, counts[24] = {0}, seen = 0;
    sb_stream stream = stream_of(2, "shuffle");
    for (uint64_t epoch = 0; epoch < EPOCHS; epoch++) {
        int32_t order[4];
        sb_stream_permutation(stream, epoch, order, 4);
        assert_int_equal(1 << order[0] | 1 << order[1] | 1 << order[2] | 1 << order[3], 15);
        by_code[order[0] | order[1] << 2 | order[2] << 4 | order[3] << 6]++;
    }
    for (int code = 0; code < 256; code++)
        if (by_code[code])
            counts[seen++] = by_code[code];
    expect_uniform(counts, 24, EPOCHS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_answers),
        cmocka_unit_test(every_part_of_a_draws_address_changes_it),
        cmocka_unit_test(units_and_bounded_draws_are_uniform),
        cmocka_unit_test(all_orders_of_four_are_equally_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
