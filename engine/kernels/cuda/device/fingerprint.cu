// The pass over a tensor that capture/fingerprint.c makes on the CPU. The hash is a sum of integers, so warps add their
// rows to it in any order. The sketch rounds, and keeps the CPU's order.
#include <type_traits>

#include "engine/kernels/cuda/device/common.cuh"

namespace {

constexpr int warps_per_block = SB_BLOCK_THREADS / SB_WARP, fours_per_lane = SB_ROW_LENGTH / (4 * SB_WARP);

struct alignas(16) four_words {
    uint32_t at[4];
};

template <class unit> struct alignas(4 * sizeof(unit)) four_units { unit at[4]; };

SB_DEVICE const four_words &four_at(const uint32_t *address) {
    return *reinterpret_cast<const four_words *>(address);
}

SB_DEVICE void add_atomically(uint64_t *total, uint64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long *>(total), static_cast<unsigned long long>(value));
}

// Zeros past the end.
template <class unit>
SB_DEVICE four_words load_four(const sb_fingerprint_arguments &work, const unit *data, uint32_t first) {
    four_words words = {};
    if (work.wide && first + 4 <= work.count) {
        const four_units<unit> units = *reinterpret_cast<const four_units<unit> *>(data + first);
        SB_UNROLL_FULLY
        for (int j = 0; j < 4; j++)
            words.at[j] = units.at[j];
        return words;
    }
    SB_UNROLL_FULLY
    for (uint32_t j = 0; j < 4; j++) {
        if (first + j < work.count) {
            uint32_t offset = 0;
            seek<1>(work.units, first + j, &offset);
            words.at[j] = data[offset];
        }
    }
    return words;
}

// These two make the words canonical, and return how many elements are not finite. For a sketch they store the signed
// values of the others, and zeros for those.
template <bool sketched>
SB_DEVICE uint32_t clean_four(four_words &words, const uint32_t *sign_bit, float *signed_values) {
    const four_words sign_bits = four_at(sign_bit);
    floats<4> values;
    uint32_t non_finite = 0;
    SB_UNROLL_FULLY
    for (int j = 0; j < 4; j++) {
        const bool finite = sb_word_is_finite(words.at[j]);
        non_finite += !finite;
        values.at[j] = finite ? sb_from_bits(words.at[j] ^ sign_bits.at[j]) : 0.0F;
        words.at[j] = sb_canonical_word(words.at[j]);
    }
    if constexpr (sketched)
        floats_at<4>(signed_values) = values;
    return non_finite;
}

template <bool sketched>
SB_DEVICE uint32_t clean_four(four_words &words, const uint32_t *sign_bit, double *signed_values) {
    uint32_t non_finite = 0;
    SB_UNROLL_FULLY
    for (int j = 0; j < 4; j += 2) {
        const uint64_t bits = sb_canonical_long(uint64_t{words.at[j + 1]} << 32 | words.at[j]);
        non_finite += !sb_long_is_finite(bits);
        if constexpr (sketched) {
            const uint64_t signed_bits = sb_long_is_finite(bits) ? bits ^ uint64_t { sign_bit[j / 2] } << 32 : 0;
            double value;
            memcpy(&value, &signed_bits, sizeof value);
            signed_values[j / 2] = value;
        }
        words.at[j] = static_cast<uint32_t>(bits);
        words.at[j + 1] = static_cast<uint32_t>(bits >> 32);
    }
    return non_finite;
}

// Half the warp adds the signed values, and the other half their squares.
template <class real> SB_DEVICE double add_values(const real *values, uint32_t length, uint32_t lane, double sum) {
    for (uint32_t i = lane % SB_ROW_LANES; i < length; i += SB_ROW_LANES) {
        const double value = values[i], factor = lane < SB_ROW_LANES ? 1.0 : value;
        // A product of floats is exact, so fusing it changes nothing.
        sum = sizeof(real) == sizeof(float) ? __fma_rn(value, factor, sum) : sum + value * factor;
    }
    return sum;
}

SB_DEVICE void store_row_sketch(double sum, uint32_t lane, uint64_t row_key, double *results) {
    double pair = sum + __shfl_down_sync(whole_warp, sum, SB_SKETCH_SUMS);
    if (lane < SB_SKETCH_SUMS)
        results[sb_row_turn(row_key, static_cast<int>(lane))] = sb_row_sign(row_key) * pair;
    else if (lane >= SB_ROW_LANES)
        results[SB_SKETCH_SUMS + lane - SB_ROW_LANES] = sum;
}

// What a thread has found in a row of elements.
struct row_sums {
    uint64_t hash; // in lane 0
    uint32_t non_finite;
    double sketch;
};

// A row of the hash, by a whole warp. An element of `real` has one word, or two.
template <bool sketched, class unit, class real>
SB_DEVICE void sum_words(const sb_fingerprint_arguments &work, const unit *data, uint32_t word_row, real *values,
                         row_sums &found) {
    constexpr uint32_t words_each = sizeof(real) / sizeof(uint32_t), padding = SB_ROW_LANES * words_each;
    const uint32_t lane = threadIdx.x % SB_WARP, first = word_row * SB_ROW_LENGTH;
    const uint32_t length = (min(work.count - first, uint32_t{SB_ROW_LENGTH}) + padding - 1) / padding * padding;
    const uint32_t *sign_bit = work.keys->sign_bit + first / words_each % SB_ROW_LENGTH;
    four_words fours[fours_per_lane];
    SB_UNROLL_FULLY
    for (int i = 0; i < fours_per_lane; i++)
        fours[i] = load_four(work, data, first + 4 * (i * SB_WARP + lane));

    uint64_t sums[2] = {};
    SB_UNROLL_FULLY
    for (int i = 0; i < fours_per_lane; i++) {
        const uint32_t column = 4 * (i * SB_WARP + lane), element = column / words_each;
        if (column >= length)
            continue;
        uint32_t *words = fours[i].at;
        if constexpr (sizeof(unit) == 2) {
            SB_UNROLL_FULLY
            for (int j = 0; j < 4; j++)
                words[j] = sb_word_of(words[j], work.encoding);
        }
        if (sizeof(unit) > 1 && sb_is_floating(work.encoding))
            found.non_finite += clean_four<sketched>(fours[i], sign_bit + element, values + (sketched ? element : 0));
        SB_UNROLL_FULLY
        for (int pass = 0; pass < 2; pass++) {
            const four_words keys = four_at(work.keys->hash[pass] + column);
            sums[pass] += uint64_t{words[0] + keys.at[0]} * (words[1] + keys.at[1]) +
                          uint64_t{words[2] + keys.at[2]} * (words[3] + keys.at[3]);
        }
    }
    SB_UNROLL_FULLY
    for (int half = SB_WARP / 2; half > 0; half /= 2) {
        sums[0] += __shfl_down_sync(whole_warp, sums[0], half);
        sums[1] += __shfl_down_sync(whole_warp, sums[1], half);
    }
    found.hash += sb_row_hash(sb_row_key(word_row), sums[0], sums[1]);
    if constexpr (sketched) {
        __syncwarp();
        found.sketch = add_values(values, length / words_each, lane, found.sketch);
        __syncwarp();
    }
}

template <int bytes, bool sketched>
__global__ void __launch_bounds__(SB_BLOCK_THREADS, bytes == 8 ? 3 : 4) sum_rows(const sb_fingerprint_arguments work) {
    using unit = std::conditional_t<bytes == 1, uint8_t, std::conditional_t<bytes == 2, uint16_t, uint32_t>>;
    using real = std::conditional_t<bytes == 8, double, float>;
    constexpr uint32_t words_each = sizeof(real) / sizeof(uint32_t);
    struct alignas(16) signed_rows {
        real at[warps_per_block][sketched ? SB_ROW_LENGTH / words_each : 1];
    };
    SB_SHARED(signed_rows, shared);
    const uint32_t warp = threadIdx.x / SB_WARP, lane = threadIdx.x % SB_WARP, tasks = work.items * work.rows.value;
    row_sums found = {};
    for (uint32_t task = blockIdx.x * warps_per_block + warp; task < tasks; task += gridDim.x * warps_per_block) {
        uint32_t item = task;
        const uint32_t row = sb_split_off(&item, work.rows);
        const unit *data = reinterpret_cast<const unit *>(work.data + item * work.item_stride);
        found.sketch = 0;
        SB_DO_NOT_UNROLL
        for (uint32_t part = 0; part < words_each; part++)
            if ((row * words_each + part) * SB_ROW_LENGTH < work.count)
                sum_words<sketched>(work, data, row * words_each + part, shared.at[warp], found);
        if constexpr (sketched)
            store_row_sketch(found.sketch, lane, sb_row_key(row), work.by_row + row * SB_ROW_DOUBLES);
        if (!work.sums && lane == 0) {
            add_atomically(work.item_values + item, found.hash);
            found.hash = 0;
        }
    }
    if (work.sums && lane == 0)
        add_atomically(&work.sums->values, found.hash);
    if (work.sums && found.non_finite > 0)
        add_atomically(&work.sums->non_finite, found.non_finite);
}

template <int bytes> const void *kernel_for(bool sketched) {
    return sketched ? SB_ADDRESS_OF(sum_rows<bytes, true>) : SB_ADDRESS_OF(sum_rows<bytes, false>);
}

__global__ void __launch_bounds__(SB_MOST_SEGMENTS *SB_ROW_DOUBLES) add_sketches(const sb_fingerprint_arguments work) {
    struct segment_sums {
        double at[SB_MOST_SEGMENTS][SB_ROW_DOUBLES];
    };
    SB_SHARED(segment_sums, shared);
    const int64_t segments = sb_segment_count(work.rows.value), segment = threadIdx.x / SB_ROW_DOUBLES;
    const uint32_t which = threadIdx.x % SB_ROW_DOUBLES;
    if (segment < segments) {
        double sum = 0;
        const int64_t end = sb_part_start(work.rows.value, segments, segment + 1);
        SB_OVERLAP_LOADS
        for (int64_t row = sb_part_start(work.rows.value, segments, segment); row < end; row++)
            sum += work.by_row[row * SB_ROW_DOUBLES + which];
        shared.at[segment][which] = sum;
    }
    __syncthreads();

    double total = 0;
    if (threadIdx.x < SB_SKETCH_SUMS) {
        for (int i = 0; i < segments; i++)
            total += shared.at[i][threadIdx.x];
        work.sums->sum[threadIdx.x] = total;
    } else if (threadIdx.x == SB_WARP) {
        for (int i = 0; i < segments; i++)
            for (int j = SB_SKETCH_SUMS; j < SB_ROW_DOUBLES; j++)
                total += shared.at[i][j];
        work.sums->squares = total;
    }
}

} // namespace

const void *sb_fingerprint_kernel(int element_bytes, bool sketched) {
    switch (element_bytes) {
    case 1: return SB_ADDRESS_OF(sum_rows<1, false>);
    case 2: return kernel_for<2>(sketched);
    case 4: return kernel_for<4>(sketched);
    default: return kernel_for<8>(sketched);
    }
}

const void *sb_sketch_kernel() {
    return SB_ADDRESS_OF(add_sketches);
}
