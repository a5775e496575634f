// Maps, which include the optimizers, and random draws.
#include "engine/kernels/cuda/device/formula.cuh"

namespace {

template <class formula, int width>
__global__ void __launch_bounds__(SB_BLOCK_THREADS) map(const sb_map_arguments work) {
    if (thread_number() >= work.element_count.value)
        return;
    uint32_t offsets[SB_MAX_OPERANDS] = {};
    seek<formula::inputs + formula::outputs>(work.elements, thread_number(), offsets);
    operands<formula, width> values;
    floats<width> out[formula::outputs];
    values.load(work, offsets);
    values.apply(work, out);
    SB_UNROLL_FULLY
    for (int i = 0; i < formula::outputs; i++)
        floats_at<width>(work.data[formula::inputs + i] + offsets[formula::inputs + i]) = out[i];
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) draw(const sb_random_arguments work) {
    sb_philox_block block = sb_stream_block(work.stream, work.time, work.first_index / 4 + thread_number());
    SB_UNROLL_FULLY
    for (uint32_t word = 0; word < 4; word++) {
        uint32_t index = 4 * thread_number() + word - work.first_index % 4; // wraps round before the first
        if (index < work.count)
            work.data[index] = sb_unit_from_word(block.word[word]);
    }
}

} // namespace

const void *sb_map_kernel(sb_formula formula, bool wide) {
    switch (formula) {
#define X(name, inputs, outputs)                                                                                       \
    case SB_FORMULA_##name: return wide ? SB_ADDRESS_OF(map<name##_formula, 4>) : SB_ADDRESS_OF(map<name##_formula, 1>);
        SB_FORMULAS(X)
#undef X
    default: return nullptr;
    }
}

const void *sb_random_kernel() {
    return SB_ADDRESS_OF(draw);
}
