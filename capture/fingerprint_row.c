// Compiled once for each vector instruction set. The plain statement of the same sums is in fingerprint.c.
#include "capture/fingerprint_row.h"

#include <stdalign.h>

#include "base/memory.h"
#include "base/vector/vector.h"

enum { DOUBLES = SB_LANES / 2, SUM_VECTORS = SB_ROW_LANES / DOUBLES };

// The processor's own prefetching stops at the end of a page, and does not follow long strides.
enum { WORDS_PER_CACHE_LINE = 16, BYTES_AHEAD = 8192, STRIDES_AHEAD = 24 };

// The address may lie outside the tensor, so it is reckoned as an integer.
static inline void prefetch(const void *address, int64_t distance) {
    __builtin_prefetch((const void *)((uintptr_t)address + (uintptr_t)distance), 0, 2); // NOLINT(*-no-int-to-ptr)
}

typedef enum { HASH, HASH_AND_PROBE, HASH_AND_SKETCH } pass;

// Sets the hash, and the sketch if asked. Returns false, unless the pass is HASH, if a word is not a finite float.
SB_TEMPLATE bool sum_words(const float *row, int length, int64_t index, const sb_row_keys *keys, pass kind,
                           sb_row_sums *sums) {
    sb_longs first = {0}, second = {0};
    sb_words probe = {0};
    sb_doubles sum[SUM_VECTORS] = {{0}}, squares[SUM_VECTORS] = {{0}};
    for (int64_t i = 0; i < length; i += SB_ROW_LANES) {
        prefetch(row + i, BYTES_AHEAD);
        SB_UNROLL
        for (int64_t lane = 0; lane < SB_ROW_LANES; lane += SB_LANES) {
            sb_words words = sb_load_words(row + i + lane);
            first += sb_multiply_pairs(words + sb_load_words(keys->hash[0] + i + lane));
            second += sb_multiply_pairs(words + sb_load_words(keys->hash[1] + i + lane));
            if (kind == HASH_AND_PROBE) // with a sketch, the squares tell
                probe |= (sb_words)((words & SB_FLOAT_EXPONENT) == SB_FLOAT_EXPONENT);
        }
        SB_UNROLL
        for (int64_t v = 0; v < SUM_VECTORS; v++) {
            if (kind != HASH_AND_SKETCH)
                break;
            // Both products are exact in double, so fusing them changes nothing.
            sb_doubles values = sb_load_widened(row + i + v * DOUBLES);
            sum[v] = sb_fma_doubles(values, (sb_doubles)sb_load_words(keys->sign + i + v * DOUBLES), sum[v]);
            squares[v] = sb_fma_doubles(values, values, squares[v]);
        }
    }

    sb_doubles all_squares = {0};
    SB_UNROLL
    for (int64_t v = 0; v < SUM_VECTORS; v++) {
        if (kind != HASH_AND_SKETCH)
            break;
        memcpy(sums->sum + v * DOUBLES, &sum[v], sizeof sum[v]);
        memcpy(sums->squares + v * DOUBLES, &squares[v], sizeof squares[v]);
        all_squares += squares[v];
    }
    sb_longs flags = (sb_longs)probe | (sb_longs)(all_squares * 0.0); // +0 unless a square is not finite
    uint64_t any = 0, first_sum = 0, second_sum = 0;
    SB_UNROLL
    for (int lane = 0; lane < DOUBLES; lane++) {
        first_sum += first[lane];
        second_sum += second[lane];
        any |= flags[lane];
    }
    sums->hash = sb_row_hash(sb_row_key(index), first_sum, second_sum);
    return any == 0;
}

static uint64_t hash_words(const void *words, int length, int64_t index, const sb_row_keys *keys) {
    sb_row_sums sums;
    sum_words(words, length, index, keys, HASH, &sums);
    return sums.hash;
}

static bool sum_finite_floats(const sb_row *row, const void *words, const sb_row_keys *keys, sb_row_sums *sums) {
    return row->sketched ? sum_words(words, row->length, row->index, keys, HASH_AND_SKETCH, sums)
                         : sum_words(words, row->length, row->index, keys, HASH_AND_PROBE, sums);
}

static void sum_floats(const sb_row *row, const void *words, const sb_row_keys *keys, sb_row_sums *sums) {
    if (sum_finite_floats(row, words, keys, sums))
        return;
    // Attention masks are full of infinities, so this path has to be quick too.
    alignas(SB_ALIGNMENT) uint32_t canonical[SB_ROW_LENGTH], finite[SB_ROW_LENGTH];
    int non_finite = 0;
    for (int64_t i = 0; i < row->length; i++) {
        uint32_t word;
        memcpy(&word, (const char *)words + i * 4, 4);
        canonical[i] = sb_canonical_word(word);
        finite[i] = sb_word_is_finite(word) ? word : 0;
        non_finite += !sb_word_is_finite(word);
    }
    if (row->sketched)
        sum_finite_floats(row, finite, keys, sums);
    sums->hash = hash_words(canonical, row->length, row->index, keys);
    sums->non_finite = non_finite;
}

// The words of such a row fill two rows of the hash.
static uint64_t hash_longs(const sb_row *row, const void *longs, const sb_row_keys *keys) {
    int words = 2 * row->length;
    uint64_t hash = hash_words(longs, (int)sb_min(words, SB_ROW_LENGTH), 2 * row->index, keys);
    if (words > SB_ROW_LENGTH)
        hash += hash_words((const uint32_t *)longs + SB_ROW_LENGTH, words - SB_ROW_LENGTH, 2 * row->index + 1, keys);
    return hash;
}

static void sum_doubles(const sb_row *row, const sb_row_keys *keys, sb_row_sums *sums) {
    alignas(SB_ALIGNMENT) uint64_t canonical[SB_ROW_LENGTH];
    int64_t non_finite = 0;
    for (int64_t i = 0; i < row->length; i++) {
        uint64_t bits;
        memcpy(&bits, (const char *)row->elements + i * 8, 8);
        canonical[i] = sb_canonical_long(bits);
        non_finite += !sb_long_is_finite(bits);
    }
    sums->hash = hash_longs(row, canonical, keys);
    sums->non_finite = non_finite;
    if (!row->sketched)
        return;

    sb_doubles sum[SUM_VECTORS] = {{0}}, squares[SUM_VECTORS] = {{0}};
    for (int64_t i = 0; i < row->length; i += SB_ROW_LANES) {
        SB_UNROLL
        for (int64_t v = 0; v < SUM_VECTORS; v++) {
            sb_longs bits = (sb_longs)sb_load_words(canonical + i + v * DOUBLES);
            sb_doubles values = (sb_doubles)(bits & (sb_longs)((bits & SB_DOUBLE_EXPONENT) != SB_DOUBLE_EXPONENT));
            sum[v] += values * (sb_doubles)sb_load_words(keys->sign + i + v * DOUBLES);
            squares[v] += values * values;
        }
    }
    memcpy(sums->sum, sum, sizeof sum);
    memcpy(sums->squares, squares, sizeof squares);
}

SB_TEMPLATE const void *widen(const sb_row *row, sb_encoding encoding, uint32_t *restrict words) {
    const uint8_t *bytes = row->elements;
    for (int64_t i = 0, length = row->length; i < length; i++) {
        uint16_t bits = bytes[i];
        if (encoding != SB_BITS8)
            memcpy(&bits, bytes + i * 2, 2);
        words[i] = sb_word_of(bits, encoding);
    }
    return words;
}

static void sum_row(const sb_row *row, const sb_row_keys *keys, sb_row_sums *sums) {
    alignas(SB_ALIGNMENT) uint32_t words[SB_ROW_LENGTH];
    sums->non_finite = 0;
    switch (row->encoding) {
    case SB_BITS8: sums->hash = hash_words(widen(row, SB_BITS8, words), row->length, row->index, keys); break;
    case SB_BITS16: sums->hash = hash_words(widen(row, SB_BITS16, words), row->length, row->index, keys); break;
    case SB_BITS32: sums->hash = hash_words(row->elements, row->length, row->index, keys); break;
    case SB_BITS64: sums->hash = hash_longs(row, row->elements, keys); break;
    case SB_FLOAT16: sum_floats(row, widen(row, SB_FLOAT16, words), keys, sums); break;
    case SB_BFLOAT16: sum_floats(row, widen(row, SB_BFLOAT16, words), keys, sums); break;
    case SB_FLOAT32: sum_floats(row, row->elements, keys, sums); break;
    case SB_FLOAT64: sum_doubles(row, keys, sums); break;
    }
}

// Of words. A last tile that would not be whole overlaps the one before.
static void transpose_words(sb_transposition block) {
    for (int64_t next = 0; next < block.length; next += SB_TRANSPOSE) {
        int64_t first = sb_min(next, block.length - SB_TRANSPOSE);
        for (int64_t next_line = 0; next_line < block.lines; next_line += SB_TRANSPOSE) {
            int64_t line = sb_min(next_line, block.lines - SB_TRANSPOSE);
            const float *rows[SB_TRANSPOSE];
            SB_UNROLL
            for (int i = 0; i < SB_TRANSPOSE; i++) {
                rows[i] = (const float *)(block.from + (first + i) * block.stride) + line;
                if (next_line % WORDS_PER_CACHE_LINE == 0)
                    prefetch(rows[i], STRIDES_AHEAD * block.stride);
            }
            sb_transpose(rows, (float *)(block.to + line * block.pitch) + first, block.pitch / (int64_t)sizeof(float));
        }
    }
}

// Neighbouring lines of narrow elements are transposed together as words, which are then taken apart.
SB_TEMPLATE void transpose_narrow(sb_transposition block, int bytes) {
    enum { LENGTH = 128 };
    const int64_t per_word = 4 / bytes, lines = SB_TRANSPOSE * per_word, length = sb_min(LENGTH, block.length);
    alignas(SB_ALIGNMENT) uint32_t tile[SB_TRANSPOSE][LENGTH];
    for (int64_t next = 0; next < block.length; next += length) {
        int64_t count = sb_max(SB_TRANSPOSE, sb_min(length, block.length - next));
        int64_t first = sb_min(next, block.length - count);
        for (int64_t next_line = 0; next_line < block.lines; next_line += lines) {
            int64_t line = sb_min(next_line, block.lines - lines);
            transpose_words((sb_transposition){block.from + first * block.stride + line * bytes, (char *)tile,
                                               SB_TRANSPOSE, count, block.stride, sizeof tile[0]});
            for (int64_t k = 0; k < lines; k++) {
                char *restrict to = block.to + (line + k) * block.pitch + first * bytes;
                for (int64_t i = 0; i < count; i++) {
                    uint16_t element = (uint16_t)(tile[k / per_word][i] >> k % per_word * bytes * 8);
                    if (bytes == 1)
                        to[i] = (char)element;
                    else
                        memcpy(to + i * 2, &element, 2);
                }
            }
        }
    }
}

static bool transpose(const sb_transposition *block) {
    if (block->bytes > 4 || block->lines * block->bytes < SB_TRANSPOSE * (int64_t)sizeof(float) ||
        block->length < SB_TRANSPOSE)
        return false;
    if (block->bytes == 4)
        transpose_words(*block);
    else if (block->bytes == 2)
        transpose_narrow(*block, 2);
    else
        transpose_narrow(*block, 1);
    return true;
}

const sb_row_kernels SB_OF_VARIANT(sb_row_kernels) = {.sum = sum_row, .transpose = transpose};
