// The engine's exact kernels, on PyTorch's tensors.
#include <string.h>

#include "base/fpu.h"
#include "engine/kernels/known_answers.h"
#include "python/native/library.h"

int sb_library_primitive(const char *name) {
    for (int i = 0; i < SB_PRIMITIVE_COUNT; i++)
        if (strcmp(name, sb_primitive_names[i]) == 0)
            return i;
    return -1;
}

int sb_library_formula(const char *name) {
    for (int i = 0; i < SB_FORMULA_COUNT; i++)
        if (strcmp(name, sb_formulas[i].name) == 0)
            return i;
    return -1;
}

sb_status sb_library_open_cpu(int threads, int borrowed, sb_backend **cpu) {
    return borrowed ? sb_cpu_backend_on(sb_isa_best(), sb_whole_openmp_team(threads), cpu)
                    : sb_cpu_backend(sb_isa_best(), threads, cpu);
}

sb_status sb_library_check_kernels(const sb_backend *backend) {
    return sb_check_known_answers(backend);
}

void sb_library_close(sb_backend *backend) {
    backend->destroy(backend);
}

// Returns where the next operand begins.
static const int64_t *read_operand(const int64_t *words, sb_tensor *tensor) {
    int rank = (int)words[2];
    *tensor = (sb_tensor){.dtype = (sb_dtype)words[1], .shape.rank = rank};
    memcpy(&tensor->data, words, sizeof tensor->data);
    memcpy(tensor->shape.size, words + 3, (size_t)rank * sizeof *words);
    memcpy(tensor->stride, words + 3 + rank, (size_t)rank * sizeof *words);
    return words + 3 + 2 * (int64_t)rank;
}

static sb_status read_request(const sb_request *request, sb_launch *launch) {
    *launch = (sb_launch){(sb_primitive)request->primitive,
                          (int)request->inputs,
                          (int)request->outputs,
                          .formula = (sb_formula)request->formula,
                          .combine = (sb_combine)request->combine,
                          .geometry = request->geometry,
                          .draws = {{request->key}, request->time}};
    for (int i = 0; i < SB_MAX_CONSTANTS; i++)
        launch->constant[i] = (float)request->constant[i];
    const int64_t *words = request->operands;
    uintptr_t addresses = 0;
    for (int i = 0; i < launch->input_count + launch->output_count; i++) {
        sb_tensor *tensor = i < launch->input_count ? &launch->in[i] : &launch->out[i - launch->input_count];
        if (words[2] > SB_MAX_RANK)
            return SB_FAIL(SB_UNSUPPORTED, "the exact kernels take at most %d axes", SB_MAX_RANK);
        words = read_operand(words, tensor);
        addresses |= (uintptr_t)tensor->data;
    }
    launch->alignment = sb_alignment_of(addresses);
    bool maps = launch->primitive == SB_MAP;
    for (int i = 0; (maps || launch->primitive == SB_REDUCE) && i < launch->input_count; i++)
        launch->in[i] = sb_broadcast(launch->in[i], maps ? launch->out[0].shape : launch->in[0].shape);
    return sb_launch_check(launch);
}

int64_t sb_library_launch(const sb_backend *backend, const sb_request *request, void *workspace, int64_t bytes,
                          void *stream) {
    sb_fpu_state found = sb_fpu_enter(); // rounding the constants decides bits too
    sb_launch launch;
    sb_kernel kernel = {0};
    sb_status status = read_request(request, &launch);
    status = status != SB_OK ? status : backend->choose(backend, &launch, NULL, &kernel);
    if (status == SB_OK && kernel.workspace_bytes <= bytes)
        status = kernel.run(backend, &launch, (sb_call){workspace, stream, kernel.prepared});
    sb_fpu_leave(found);
    return status != SB_OK ? -1 : kernel.workspace_bytes > bytes ? kernel.workspace_bytes : 0;
}
