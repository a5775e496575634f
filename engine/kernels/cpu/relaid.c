// Convolutions and windows on images whose channels lie apart, as PyTorch's usually do. The tuned kernels need them
// side by side, so such operands go through copies in the workspace.
#include <string.h>

#include "base/integers.h"
#include "engine/kernels/contraction.h"
#include "engine/kernels/cpu/cpu.h"

enum {
    SMALLEST_PLANE = 32, // fewer pixels would leave the vectors half empty
    FEW_CHANNELS = 4,    // too few to transpose in registers
};

static bool lies_apart(const sb_tensor *tensor) {
    return tensor->shape.rank == 4 && tensor->shape.size[3] > 1 && tensor->stride[3] != 1;
}

static bool has_planes(const sb_tensor *image) {
    return lies_apart(image) && image->stride[2] == 1 && image->stride[1] == image->shape.size[2];
}

// A convolution with one tap, on images that are stored plane by plane, is a product of matrices as they lie.
static bool is_product_of_planes(const sb_launch *launch) {
    static const sb_geometry one_tap = {{1, 1}, {1, 1}, {0, 0}, {1, 1}, 1};
    if (!sb_is_contraction(launch) || memcmp(&launch->geometry, &one_tap, sizeof one_tap) != 0)
        return false;
    sb_convolution_roles roles = sb_roles_of(launch);
    return has_planes(roles.image) && has_planes(roles.result) && !lies_apart(roles.filter) &&
           roles.image->shape.size[1] * roles.image->shape.size[2] >= SMALLEST_PLANE;
}

static sb_tensor planes_of(const sb_tensor *image) {
    const int64_t *size = image->shape.size;
    return (sb_tensor){
        image->data, SB_F32, SB_SHAPE(size[0], size[3], size[1] * size[2]), {image->stride[0], image->stride[3], 1}};
}

// For the convolution and its input gradient: the filter, or its transpose, times each sample.
static sb_launch product_of_planes(const sb_launch *launch) {
    const sb_tensor *filter = &launch->in[1];
    int rows = launch->primitive == SB_CONVOLUTION ? 0 : 3, columns = 3 - rows;
    sb_shape shape = SB_SHAPE(launch->in[0].shape.size[0], filter->shape.size[rows], filter->shape.size[columns]);
    sb_tensor matrix = {filter->data, SB_F32, shape, {0, filter->stride[rows], filter->stride[columns]}};
    return (sb_launch){SB_PRODUCT, 2, 1, {matrix, planes_of(&launch->in[0])}, {planes_of(&launch->out[0])}};
}

static sb_status run_on_planes(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    sb_launch product = product_of_planes(launch);
    SB_TRY(sb_cpu_product(sb_cpu_of(backend), &product).run(backend, &product, call));
    if (launch->input_count == 3) {
        sb_tensor result = launch->out[0], bias = sb_broadcast(launch->in[2], result.shape);
        sb_cpu_apply(sb_cpu_of(backend),
                     &(sb_launch){SB_MAP, 2, 1, {result, bias}, {result}, .formula = SB_FORMULA_add});
    }
    return SB_OK;
}

static sb_kernel kernel_on_planes(const sb_cpu *cpu, const sb_launch *launch) {
    if (launch->primitive == SB_CONVOLUTION_FILTER_GRADIENT)
        return sb_cpu_product(cpu, launch);
    sb_launch product = product_of_planes(launch);
    sb_kernel kernel = sb_cpu_product(cpu, &product);
    kernel.run = run_on_planes;
    return kernel;
}

static const sb_tensor *operand(const sb_launch *launch, int i) {
    return i < launch->input_count ? &launch->in[i] : &launch->out[i - launch->input_count];
}

// A photograph that gets margins is relaid by that copy.
static bool needs_copy(const sb_launch *launch, int i) {
    const sb_tensor *tensor = operand(launch, i);
    sb_margins margins = sb_is_contraction(launch) ? sb_margins_of(launch) : (sb_margins){0};
    return lies_apart(tensor) && !(margins.any && margins.source == tensor && tensor->shape.size[3] <= FEW_CHANNELS);
}

bool sb_needs_relaying(const sb_launch *launch) {
    bool is_convolution = sb_is_contraction(launch) && launch->primitive != SB_PRODUCT;
    if (!is_convolution && launch->primitive != SB_WINDOW && launch->primitive != SB_WINDOW_GRADIENT)
        return false;
    bool any = false;
    for (int i = 0; i < launch->input_count + launch->output_count; i++)
        any |= needs_copy(launch, i);
    return any;
}

// Points the launch at its copies, and returns the bytes that they take. `workspace` may be NULL.
static int64_t place_copies(sb_launch *launch, char *workspace) {
    int64_t bytes = 0;
    for (int i = 0; i < launch->input_count + launch->output_count; i++) {
        sb_tensor *tensor = (sb_tensor *)operand(launch, i);
        if (!needs_copy(launch, i))
            continue;
        *tensor = sb_dense(workspace ? workspace + bytes : NULL, tensor->dtype, tensor->shape);
        bytes += sb_round_up(sb_shape_count(&tensor->shape) * SB_ELEMENT_BYTES, SB_ALIGNMENT);
    }
    return bytes;
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    const sb_cpu *cpu = sb_cpu_of(backend);
    sb_launch relaid = *launch;
    call.workspace = (char *)call.workspace + place_copies(&relaid, call.workspace);
    for (int i = 0; i < launch->input_count; i++)
        if (needs_copy(launch, i))
            sb_cpu_copy(cpu, &relaid.in[i], &launch->in[i]);
    SB_TRY(sb_cpu_kernel(cpu, &relaid).run(backend, &relaid, call));
    for (int i = 0; i < launch->output_count; i++)
        if (needs_copy(launch, launch->input_count + i))
            sb_cpu_copy(cpu, &launch->out[i], &relaid.out[i]);
    return SB_OK;
}

sb_kernel sb_cpu_relaid(const sb_cpu *cpu, const sb_launch *launch) {
    if (is_product_of_planes(launch))
        return kernel_on_planes(cpu, launch);
    sb_launch relaid = *launch;
    int64_t bytes = place_copies(&relaid, NULL);
    sb_kernel kernel = sb_cpu_kernel(cpu, &relaid);
    return (sb_kernel){run, bytes + kernel.workspace_bytes, kernel.choice};
}
