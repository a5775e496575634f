// Convolutions and windows on images whose channels lie apart, as PyTorch's usually do. The tuned kernels need them
// side by side, so such operands go through copies in the workspace.
#include "base/integers.h"
#include "engine/kernels/cpu/cpu.h"

static bool lies_apart(const sb_tensor *tensor) {
    return tensor->shape.rank == 4 && tensor->shape.size[3] > 1 && tensor->stride[3] != 1;
}

bool sb_needs_relaying(const sb_launch *launch) {
    bool is_convolution = sb_is_contraction(launch) && launch->primitive != SB_PRODUCT;
    if (!is_convolution && launch->primitive != SB_WINDOW && launch->primitive != SB_WINDOW_GRADIENT)
        return false;
    bool any = false;
    for (int i = 0; i < launch->input_count; i++)
        any |= lies_apart(&launch->in[i]);
    for (int i = 0; i < launch->output_count; i++)
        any |= lies_apart(&launch->out[i]);
    return any;
}

// Points the launch at its copies, and returns the bytes that they take. `workspace` may be NULL.
static int64_t place_copies(sb_launch *launch, char *workspace) {
    int64_t bytes = 0;
    for (int i = 0; i < launch->input_count + launch->output_count; i++) {
        sb_tensor *tensor = i < launch->input_count ? &launch->in[i] : &launch->out[i - launch->input_count];
        if (!lies_apart(tensor))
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
        if (lies_apart(&launch->in[i]))
            sb_cpu_copy(cpu, &relaid.in[i], &launch->in[i]);
    SB_TRY(sb_cpu_kernel(cpu, &relaid).run(backend, &relaid, call));
    for (int i = 0; i < launch->output_count; i++)
        if (lies_apart(&launch->out[i]))
            sb_cpu_copy(cpu, &launch->out[i], &relaid.out[i]);
    return SB_OK;
}

sb_kernel sb_cpu_relaid(const sb_cpu *cpu, const sb_launch *launch) {
    sb_launch relaid = *launch;
    int64_t bytes = place_copies(&relaid, NULL);
    sb_kernel kernel = sb_cpu_kernel(cpu, &relaid);
    return (sb_kernel){run, bytes + kernel.workspace_bytes, kernel.choice};
}
