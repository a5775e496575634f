// Launches maps, reductions and random draws.
#include <string.h>

#include "capture/record.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/cuda/cuda.h"

sb_device_loops sb_device_loops_of(const sb_loops *loops) {
    sb_device_loops result = {.rank = loops->rank};
    for (int i = 0; i < loops->rank; i++) {
        int axis = loops->rank - 1 - i;
        result.size[i] = sb_divisor_of(loops->size[axis]);
        for (int operand = 0; operand < loops->operands; operand++)
            result.stride[i][operand] = (uint32_t)loops->stride[axis][operand];
    }
    return result;
}

// Whether the operand is in aligned fours along the innermost of `elements`, wherever the `outer` loops are.
static bool comes_in_fours(const sb_tensor *tensor, int operand, const sb_loops *elements, const sb_loops *outer) {
    int64_t bits = 0;
    for (int axis = 0; axis < elements->rank - 1; axis++)
        bits |= elements->stride[axis][operand];
    for (int axis = 0; outer && axis < outer->rank; axis++)
        bits |= outer->stride[axis][operand];
    return elements->stride[elements->rank - 1][operand] == 1 && bits % 4 == 0 &&
           (uintptr_t)tensor->data % SB_VECTOR_ALIGNMENT == 0;
}

// Fills in the arguments, and says whether a thread can take four elements. `terms` are a reduction's, whose outputs
// may lie in any way.
static bool describe_elements(const sb_launch *launch, const sb_tensor *operands, sb_loops elements,
                              const sb_loops *terms, sb_map_arguments *arguments) {
    int last = elements.rank - 1;
    bool wide = elements.size[last] % 4 == 0;
    for (int i = 0; i < elements.operands; i++) {
        arguments->data[i] = operands[i].data;
        bool is_free = i < launch->input_count ? elements.stride[last][i] == 0 : terms != NULL;
        wide &= is_free || comes_in_fours(&operands[i], i, &elements, terms);
    }
    int width = wide ? 4 : 1;
    elements.size[last] /= width;
    for (int i = 0; i < elements.operands; i++)
        elements.stride[last][i] *= width;
    memcpy(arguments->constant, launch->constant, sizeof launch->constant);
    arguments->elements = sb_device_loops_of(&elements);
    arguments->element_count = sb_divisor_of(sb_shape_count(&launch->out[0].shape) / width);
    return wide;
}

static sb_status run_map(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    sb_tensor operands[SB_MAX_OPERANDS];
    sb_loops elements = sb_map_loops(launch, operands, 1);
    sb_map_arguments arguments = {0};
    bool wide = describe_elements(launch, operands, elements, NULL, &arguments);
    return sb_cuda_launch_threads(sb_cuda_of(backend), sb_map_kernel(launch->formula, wide),
                                  arguments.element_count.value, &arguments, call);
}

sb_kernel sb_cuda_map(void) {
    return (sb_kernel){.run = run_map, .choice.name = SB_CUDA_KERNEL};
}

static int64_t term_count(const sb_launch *launch) {
    return sb_shape_count(&launch->in[0].shape) / sb_shape_count(&launch->out[0].shape);
}

// Leaves each chunk's results in `outputs`, `chunk_stride` apart.
static sb_status reduce_chunks(const sb_cuda *cuda, const sb_launch *launch, const sb_tensor *outputs,
                               int64_t chunk_stride, sb_call call) {
    const int *axes = sb_axes_in_order;
    int kept = launch->out[0].shape.rank, reduced = launch->in[0].shape.rank - kept, count = launch->input_count;
    sb_tensor operands[SB_MAX_OPERANDS];
    memcpy(operands, launch->in, (size_t)count * sizeof operands[0]);
    for (int i = 0; i < launch->output_count; i++)
        operands[count++] = sb_broadcast(outputs[i], launch->in[0].shape);
    sb_loops terms = sb_loops_over(operands, launch->input_count, axes, reduced, 1);
    sb_reduce_arguments arguments = {.terms = sb_device_loops_of(&terms),
                                     .term_count = (uint32_t)term_count(launch),
                                     .chunks = (uint32_t)sb_divide_up(term_count(launch), SB_REDUCE_CHUNK),
                                     .chunk_stride = (uint32_t)chunk_stride,
                                     .maximum = launch->combine == SB_MAXIMUM,
                                     .terms_adjoin = terms.stride[terms.rank - 1][0] == 1};
    bool wide = describe_elements(launch, operands, sb_loops_over(operands, count, axes + reduced, kept, 1), &terms,
                                  &arguments.map);
    int64_t jobs = (int64_t)arguments.chunks * arguments.map.element_count.value;
    return sb_cuda_launch_threads(cuda, sb_reduce_kernel(launch->formula, wide), jobs * SB_WARP, &arguments, call);
}

static int64_t partial_bytes(int64_t chunks, int64_t elements) {
    return sb_round_up(chunks * elements * SB_ELEMENT_BYTES, SB_ALIGNMENT);
}

static sb_status run_reduce(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    int64_t chunks = sb_divide_up(term_count(launch), SB_REDUCE_CHUNK),
            elements = sb_shape_count(&launch->out[0].shape);
    if (chunks == 1)
        return reduce_chunks(sb_cuda_of(backend), launch, launch->out, 0, call);
    sb_tensor partials[SB_MAX_OUTPUTS];
    for (int i = 0; i < launch->output_count; i++) {
        partials[i] = sb_dense(call.workspace, SB_F32, launch->out[0].shape);
        call.workspace = (char *)call.workspace + partial_bytes(chunks, elements);
    }
    SB_TRY(reduce_chunks(sb_cuda_of(backend), launch, partials, elements, call));

    // An output of rank SB_MAX_RANK would have no axis to reduce, and so one chunk.
    sb_shape by_chunk = {.rank = launch->out[0].shape.rank + 1, .size = {chunks}};
    memcpy(by_chunk.size + 1, launch->out[0].shape.size, (size_t)(by_chunk.rank - 1) * sizeof by_chunk.size[0]);
    sb_launch next = {SB_REDUCE, 1, 1, .formula = SB_FORMULA_copy, .combine = launch->combine};
    for (int i = 0; i < launch->output_count; i++) {
        next.in[0] = sb_dense(partials[i].data, SB_F32, by_chunk);
        next.out[0] = launch->out[i];
        SB_TRY(run_reduce(backend, &next, call));
    }
    return SB_OK;
}

sb_kernel sb_cuda_reduce(const sb_launch *launch) {
    sb_kernel kernel = {.run = run_reduce, .choice.name = SB_CUDA_KERNEL};
    int64_t outputs = launch->output_count, elements = sb_shape_count(&launch->out[0].shape);
    for (int64_t terms = term_count(launch); terms > SB_REDUCE_CHUNK; outputs = 1) {
        terms = sb_divide_up(terms, SB_REDUCE_CHUNK);
        kernel.workspace_bytes += outputs * partial_bytes(terms, elements);
    }
    return kernel;
}

static sb_status run_random(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    const sb_draws *draws = &launch->draws;
    sb_random_arguments arguments = {launch->out[0].data, draws->stream, draws->time, draws->first_index,
                                     (uint32_t)sb_shape_count(&launch->out[0].shape)};
    int64_t blocks = sb_divide_up((int64_t)(draws->first_index % 4) + arguments.count, 4);
    return sb_cuda_launch_threads(sb_cuda_of(backend), sb_random_kernel(), blocks, &arguments, call);
}

sb_kernel sb_cuda_random(void) {
    return (sb_kernel){.run = run_random, .choice.name = SB_CUDA_KERNEL};
}
