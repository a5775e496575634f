// The parts of a contraction that take a thread for each output: depthwise convolutions and their like, and the sum
// over blocks that were worked out side by side.
#include "engine/kernels/cuda/device/matrix.cuh"

namespace {

// Columns come first and then groups, which together are an image's channels.
struct output {
    uint32_t row, column, group;

    SB_DEVICE output(const sb_contraction_arguments &problem, uint32_t number) : row(number) {
        column = sb_split_off(&row, problem.across);
        group = sb_split_off(&row, problem.groups);
    }

    SB_DEVICE uint32_t offset_in(const sb_device_matrix &c) const {
        return place_of_row(c, group, row).offset + place_of(c.columns, column).offset;
    }
};

// `down` counts the thread blocks that cover the outputs once.
__global__ void __launch_bounds__(SB_BLOCK_THREADS, 3) thin_product(const sb_contraction_arguments problem) {
    // Every output has its terms at the same distances, so the threads work these out together.
    struct term_places {
        place a[SB_BLOCK_THREADS], b[SB_BLOCK_THREADS];
    };
    SB_SHARED(term_places, terms);

    uint32_t span = blockIdx.x;
    const output mine(problem, sb_split_off(&span, problem.down) * SB_BLOCK_THREADS + threadIdx.x);
    const uint32_t first = span * problem.span, end = min(first + problem.span, problem.a.columns.length);
    const place a = place_of_row(problem.a, mine.group, mine.row), b = place_of_row(problem.b, mine.group, mine.column);

    float total = 0, chain = 0;
    for (uint32_t term = first; term < end; term += SB_BLOCK_THREADS) {
        __syncthreads();
        terms.a[threadIdx.x] = place_of(problem.a.columns, term + threadIdx.x);
        terms.b[threadIdx.x] = place_of(problem.b.columns, term + threadIdx.x);
        __syncthreads();
        for (uint32_t k = 0, count = min(end - term, uint32_t{SB_BLOCK_THREADS}); k < count; k += SB_THIN_TERMS) {
            float x[SB_THIN_TERMS] = {}, y[SB_THIN_TERMS] = {};
            SB_UNROLL_FULLY
            for (int i = 0; i < SB_THIN_TERMS; i++) {
                if (k + i >= count)
                    break;
                x[i] = read<1>(problem.a, a + terms.a[k + i]).at[0];
                y[i] = read<1>(problem.b, b + terms.b[k + i]).at[0];
            }
            SB_UNROLL_FULLY
            for (int i = 0; i < SB_THIN_TERMS; i++)
                chain = sb_fma(x[i], y[i], chain);
        }
        if ((term + SB_BLOCK_THREADS) % problem.block_length == 0) {
            total += chain;
            chain = 0;
        }
    }
    if (mine.row < problem.c.rows.length)
        problem.c.data[mine.offset_in(problem.c) + span * problem.span_stride] =
            total + chain + bias_of(problem, mine.group, mine.column);
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) add_blocks(const sb_contraction_arguments problem) {
    const output mine(problem, thread_number());
    if (mine.row >= problem.c.rows.length)
        return;
    float total = 0;
    SB_OVERLAP_LOADS
    for (uint32_t block = 0; block < problem.span; block++)
        total += problem.a.data[block * problem.span_stride + thread_number()];
    problem.c.data[mine.offset_in(problem.c)] = total + bias_of(problem, mine.group, mine.column);
}

} // namespace

const void *sb_thin_kernel() {
    return SB_ADDRESS_OF(thin_product);
}

const void *sb_add_blocks_kernel() {
    return SB_ADDRESS_OF(add_blocks);
}
