#include "base/fpu.h"
#include "capture/record.h"
#include "engine/kernels/reference/reference.h"

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)backend;
    (void)call;
    static void (*const kernels[SB_PRIMITIVE_COUNT])(const sb_launch *) = {
        [SB_PRODUCT] = sb_reference_product,
        [SB_CONVOLUTION] = sb_reference_convolution,
        [SB_CONVOLUTION_INPUT_GRADIENT] = sb_reference_convolution_input_gradient,
        [SB_CONVOLUTION_FILTER_GRADIENT] = sb_reference_convolution_filter_gradient,
        [SB_MAP] = sb_reference_map,
        [SB_REDUCE] = sb_reference_reduce,
        [SB_WINDOW] = sb_reference_window,
        [SB_WINDOW_GRADIENT] = sb_reference_window_gradient,
        [SB_GATHER] = sb_reference_gather,
        [SB_GATHER_GRADIENT] = sb_reference_gather_gradient,
        [SB_RANDOM] = sb_reference_random,
        [SB_SPARSE_PRODUCT] = sb_reference_sparse_product,
        [SB_SCAN] = sb_reference_scan,
    };
    sb_fpu_state found = sb_fpu_enter();
    kernels[launch->primitive](launch);
    sb_fpu_leave(found);
    return SB_OK;
}

sb_kernel sb_reference_kernel(void) {
    return (sb_kernel){.run = run, .choice.name = SB_EXACT_KERNEL "reference"};
}

static sb_status choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    (void)backend;
    (void)launch;
    (void)wish;
    *kernel = sb_reference_kernel();
    return SB_OK;
}

static sb_status fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums, sb_call call) {
    (void)backend;
    (void)call;
    *sums = sb_fingerprint_sums_of(tensor, sketched, SB_ISA_SCALAR, NULL);
    return SB_OK;
}

static void describe(const sb_backend *backend, sb_arena *arena, sb_entries *environment) {
    (void)backend;
    sb_entries_add(arena, environment, (sb_entry){"device", "reference", SB_ROLE_MACHINE, NULL});
}

static void destroy(sb_backend *backend) {
    sb_free(backend);
}

sb_status sb_reference_backend(sb_backend **backend) {
    *backend = sb_allocate(1, sizeof **backend);
    if (!*backend)
        return SB_NO_MEMORY;
    **backend = (sb_backend){choose, fingerprint, describe, destroy};
    return SB_OK;
}
