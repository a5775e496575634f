// The pass over a tensor that capture/fingerprint.c makes on the CPU. The hash is a sum of integers, so warps add their
// rows to it in any order. The sketch rounds, and keeps the CPU's order.
#include "engine/kernels/cuda/device/common.cuh"

namespace {

constexpr int warps_per_block = SB_BLOCK_THREADS / SB_WARP, fours_per_lane = SB_ROW_LENGTH / (4 * SB_WARP);

struct alignas(16) four_words {
    uint32_t at[4];
};

SB_DEVICE const four_words &four_at(const uint32_t *address) {
    return *reinterpret_cast<const four_words *>(address);
}

SB_DEVICE void add_atomically(uint64_t *total, uint64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long *>(total), static_cast<unsigned long long>(value));
}

// Zeros past the end.
SB_DEVICE four_words load_four(const sb_fingerprint_arguments &work, uint32_t first) {
    if (work.wide && first + 4 <= work.count)
        return four_at(work.data + first);
    four_words words = {};
    SB_UNROLL_FULLY
    for (uint32_t j = 0; j < 4; j++) {
        if (first + j < work.count) {
            uint32_t offset = 0;
            seek<1>(work.elements, first + j, &offset);
            words.at[j] = work.data[offset];
        }
    }
    return words;
}

// Half the warp adds the signed values, and the other half their squares. Every product here is exact.
SB_DEVICE void sketch_row(const float *values, uint32_t length, uint32_t lane, uint64_t row_key, double *results) {
    double sum = 0;
    for (uint32_t i = lane % SB_ROW_LANES; i < length; i += SB_ROW_LANES) {
        double value = values[i];
        sum = __fma_rn(value, lane < SB_ROW_LANES ? 1.0 : value, sum);
    }
    double pair = sum + __shfl_down_sync(whole_warp, sum, SB_SKETCH_SUMS);
    if (lane < SB_SKETCH_SUMS)
        results[sb_row_turn(row_key, static_cast<int>(lane))] = sb_row_sign(row_key) * pair;
    else if (lane >= SB_ROW_LANES)
        results[SB_SKETCH_SUMS + lane - SB_ROW_LANES] = sum;
}

template <bool sketched>
__global__ void __launch_bounds__(SB_BLOCK_THREADS) sum_rows(const sb_fingerprint_arguments work) {
    struct alignas(16) signed_rows {
        float at[warps_per_block][sketched ? SB_ROW_LENGTH : 1];
    };
    SB_SHARED(signed_rows, shared);
    const uint32_t warp = threadIdx.x / SB_WARP, lane = threadIdx.x % SB_WARP;
    uint64_t hash = 0;
    uint32_t non_finite = 0;
    for (uint32_t row = blockIdx.x * warps_per_block + warp; row < work.rows; row += gridDim.x * warps_per_block) {
        const uint32_t first = row * SB_ROW_LENGTH, filled = min(work.count - first, uint32_t{SB_ROW_LENGTH});
        const uint32_t length = (filled + SB_ROW_LANES - 1) / SB_ROW_LANES * SB_ROW_LANES;
        four_words fours[fours_per_lane];
        SB_UNROLL_FULLY
        for (int i = 0; i < fours_per_lane; i++)
            fours[i] = load_four(work, first + 4 * (i * SB_WARP + lane));

        uint64_t sums[2] = {};
        SB_UNROLL_FULLY
        for (int i = 0; i < fours_per_lane; i++) {
            const uint32_t column = 4 * (i * SB_WARP + lane);
            if (column >= length)
                continue;
            uint32_t *words = fours[i].at;
            const four_words sign_bits = four_at(work.keys->sign_bit + column);
            floats<4> values;
            SB_UNROLL_FULLY
            for (int j = 0; j < 4; j++) {
                bool finite = !work.floats || (words[j] & SB_FLOAT_EXPONENT) != SB_FLOAT_EXPONENT;
                non_finite += !finite;
                values.at[j] = finite ? sb_from_bits(words[j] ^ sign_bits.at[j]) : 0.0F;
                words[j] = finite || !(words[j] & SB_FLOAT_FRACTION) ? words[j] : uint32_t{SB_CANONICAL_NAN};
            }
            if constexpr (sketched)
                floats_at<4>(&shared.at[warp][column]) = values;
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
        hash += sb_row_hash(sb_row_key(row), sums[0], sums[1]);
        if constexpr (sketched) {
            __syncwarp();
            sketch_row(shared.at[warp], length, lane, sb_row_key(row), work.by_row + row * SB_ROW_DOUBLES);
            __syncwarp();
        }
    }
    if (lane == 0)
        add_atomically(&work.sums->values, hash);
    if (non_finite > 0)
        add_atomically(&work.sums->non_finite, non_finite);
}

__global__ void __launch_bounds__(SB_MOST_SEGMENTS *SB_ROW_DOUBLES) add_sketches(const sb_fingerprint_arguments work) {
    struct segment_sums {
        double at[SB_MOST_SEGMENTS][SB_ROW_DOUBLES];
    };
    SB_SHARED(segment_sums, shared);
    const int64_t segments = sb_segment_count(work.rows), segment = threadIdx.x / SB_ROW_DOUBLES;
    const uint32_t which = threadIdx.x % SB_ROW_DOUBLES;
    if (segment < segments) {
        double sum = 0;
        const int64_t end = sb_part_start(work.rows, segments, segment + 1);
        SB_OVERLAP_LOADS
        for (int64_t row = sb_part_start(work.rows, segments, segment); row < end; row++)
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

const void *sb_fingerprint_kernel(bool sketched) {
    return sketched ? SB_ADDRESS_OF(sum_rows<true>) : SB_ADDRESS_OF(sum_rows<false>);
}

const void *sb_sketch_kernel() {
    return SB_ADDRESS_OF(add_sketches);
}
