// One level of a reduction. A thread is one of the contract's lanes, and a warp's shuffles are its tree.
#include "engine/kernels/contract.h"
#include "engine/kernels/cuda/device/formula.cuh"

namespace {

static_assert(int{SB_REDUCE_LANES} == int{SB_WARP});
constexpr int jobs_per_block = SB_BLOCK_THREADS / SB_WARP;

SB_DEVICE float combine(const sb_reduce_arguments &work, float so_far, float term) {
    return work.maximum ? sb_larger(so_far, term) : so_far + term;
}

// One chunk of one element, or of four.
template <class formula> struct job {
    uint32_t chunk, offsets[SB_MAX_OPERANDS] = {};

    SB_DEVICE job(const sb_reduce_arguments &work, uint32_t in_block) : chunk(blockIdx.x * jobs_per_block + in_block) {
        uint32_t element = sb_split_off(&chunk, work.map.element_count);
        seek<formula::inputs + formula::outputs>(work.map.elements, element, offsets);
    }
};

template <class formula, int width>
SB_DEVICE void run_lane(const sb_reduce_arguments &work, const job<formula> &mine, uint32_t lane,
                        floats<width> (&results)[formula::outputs]) {
    constexpr int batch = formula::inputs == 1 ? 8 : formula::inputs <= 3 ? 4 : 1; // terms loaded at once
    const uint32_t end = min((mine.chunk + 1) * SB_REDUCE_CHUNK, work.term_count);
    SB_DO_NOT_UNROLL
    for (uint32_t term = mine.chunk * SB_REDUCE_CHUNK + lane; term < end; term += batch * SB_WARP) {
        operands<formula, width> values[batch];
        SB_UNROLL_FULLY
        for (int k = 0; k < batch; k++) {
            uint32_t offsets[SB_MAX_INPUTS];
            SB_UNROLL_FULLY
            for (int i = 0; i < formula::inputs; i++)
                offsets[i] = mine.offsets[i];
            seek<formula::inputs>(work.terms, min(term + k * SB_WARP, end - 1), offsets);
            values[k].load(work.map, offsets);
        }
        SB_UNROLL_FULLY
        for (int k = 0; k < batch; k++) {
            floats<width> out[formula::outputs];
            values[k].apply(work.map, out);
            SB_UNROLL_FULLY
            for (int i = 0; i < formula::outputs * width; i++) {
                float &result = results[i / width].at[i % width];
                result = term + k * SB_WARP < end ? combine(work, result, out[i / width].at[i % width]) : result;
            }
        }
    }
}

template <class formula, int width>
__global__ void __launch_bounds__(SB_BLOCK_THREADS, 2) reduce(const sb_reduce_arguments work) {
    constexpr int count = formula::outputs * width;
    struct lane_results {
        float at[count][jobs_per_block][SB_WARP + 4]; // the spare four keep the jobs in different banks
    };
    SB_SHARED(lane_results, shared);
    const uint32_t warp = threadIdx.x / SB_WARP, lane = threadIdx.x % SB_WARP;

    // While they read, threads are laid out as the memory is.
    const uint32_t reading_job = work.terms_adjoin ? warp : threadIdx.x % jobs_per_block;
    const uint32_t reading_lane = work.terms_adjoin ? lane : threadIdx.x / jobs_per_block;
    floats<width> results[formula::outputs];
    SB_UNROLL_FULLY
    for (int i = 0; i < count; i++)
        results[i / width].at[i % width] = work.maximum ? -__builtin_inff() : 0.0F;
    run_lane<formula, width>(work, job<formula>(work, reading_job), reading_lane, results);
    SB_UNROLL_FULLY
    for (int i = 0; i < count; i++)
        shared.at[i][reading_job][reading_lane] = results[i / width].at[i % width];
    __syncthreads();

    const job<formula> mine(work, warp);
    if (mine.chunk >= work.chunks)
        return;
    SB_UNROLL_FULLY
    for (int i = 0; i < count; i++) {
        float result = shared.at[i][warp][lane];
        SB_UNROLL_FULLY
        for (int half = SB_WARP / 2; half > 0; half /= 2)
            result = combine(work, result, __shfl_down_sync(whole_warp, result, half));
        const int operand = formula::inputs + i / width;
        const uint32_t in_four = i % width * (work.map.elements.stride[0][operand] / width);
        if (lane == 0)
            work.map.data[operand][mine.offsets[operand] + in_four + mine.chunk * work.chunk_stride] = result;
    }
}

template <class formula> const void *kernel_for(bool wide) {
    if constexpr (formula::inputs > 0)
        return wide ? SB_ADDRESS_OF(reduce<formula, 4>) : SB_ADDRESS_OF(reduce<formula, 1>);
    return nullptr;
}

} // namespace

const void *sb_reduce_kernel(sb_formula formula, bool wide) {
    switch (formula) {
#define X(name, inputs, outputs)                                                                                       \
    case SB_FORMULA_##name: return kernel_for<name##_formula>(wide);
        SB_LAYER_FORMULAS(X)
#undef X
    default: return nullptr;
    }
}
