// The module that gives products to cuBLASLt. That reads matrices by columns, so it is asked for C' = B' A'.
#include <stdio.h>
#include <stdlib.h>

#include <cublasLt.h>

#include "base/integers.h"
#include "base/modules.h"
#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/vendor/candidates.h"

// What NVIDIA advises for Hopper and later. It is the same on every machine, as the heuristics go by it.
enum { MOST_WORKSPACE_BYTES = 32 << 20, MOST_RESULTS = 32 };

static const sb_named_number tiles[] = {
#include "cublas_tiles.inc"
};
static const sb_named_number stages[] = {
#include "cublas_stages.inc"
};
static const sb_named_number reductions[] = {{CUBLASLT_REDUCTION_SCHEME_NONE, "none"},
                                             {CUBLASLT_REDUCTION_SCHEME_INPLACE, "in_place"},
                                             {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, "compute_type"},
                                             {CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, "output_type"},
                                             {0}};
static const sb_named_number compute_types[] = {{CUBLAS_COMPUTE_32F, "32f"},
                                                {CUBLAS_COMPUTE_32F_PEDANTIC, "32f_pedantic"},
                                                {CUBLAS_COMPUTE_32F_FAST_TF32, "32f_fast_tf32"},
                                                {0}};
static const sb_named_number notes[] = {{CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA, "fma"},
                                        {CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA, "hmma"},
                                        {CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F, "accumulator_32f"},
                                        {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16F, "input_16f"},
                                        {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_16BF, "input_16bf"},
                                        {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32, "input_tf32"},
                                        {CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_32F, "input_32f"},
                                        {0}};

// All that tells one algorithm from another. The first is set when the algorithm is made.
static const struct {
    const char *key;
    cublasLtMatmulAlgoConfigAttributes_t attribute;
    size_t bytes;
    const sb_named_number *names;
} fields[] = {
    {"algorithm", CUBLASLT_ALGO_CONFIG_ID, 4, NULL},
    {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4, tiles},
    {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4, stages},
    {"split_k", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4, NULL},
    {"reduction", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4, reductions},
    {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4, NULL},
    {"custom", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4, NULL},
    {"inner_shape", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2, NULL},
    {"cluster_shape", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2, NULL},
};

typedef struct {
    cublasComputeType_t compute;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t b, a, c;
    cublasLtMatmulAlgo_t algorithm;
    size_t workspace_bytes;
} plan;

static sb_status check(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return SB_OK;
    if (status == CUBLAS_STATUS_ALLOC_FAILED)
        return SB_FAIL(SB_NO_MEMORY, "cuBLASLt ran out of memory; nvidia-smi lists the programs that hold the GPU's");
    bool refused = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
    return SB_FAIL(refused ? SB_UNSUPPORTED : SB_SYSTEM, "cuBLASLt says: %s (%s)", cublasLtGetStatusString(status),
                   cublasLtGetStatusName(status));
}

static void discard(void *opaque) {
    plan *self = opaque;
    if (!self)
        return;
    cublasLtMatmulDescDestroy(self->operation);
    cublasLtMatrixLayoutDestroy(self->a);
    cublasLtMatrixLayoutDestroy(self->b);
    cublasLtMatrixLayoutDestroy(self->c);
    sb_free(self);
}

// The layout whose columns are the tensor's rows; or, with *form set to CUBLAS_OP_T, its columns.
static sb_status describe_matrix(const sb_tensor *tensor, cublasOperation_t *form, cublasLtMatrixLayout_t *layout) {
    const int64_t *size = tensor->shape.size, *stride = tensor->stride;
    int inner = tensor->shape.rank - 1, outer = inner - 1;
    *form = size[inner] == 1 || stride[inner] == 1 ? CUBLAS_OP_N : CUBLAS_OP_T;
    if (*form == CUBLAS_OP_T)
        outer = inner--;
    int64_t leading = size[outer] == 1 ? size[inner] : stride[outer];
    if ((size[inner] > 1 && stride[inner] != 1) || leading < size[inner])
        return SB_FAIL(SB_UNSUPPORTED, "cuBLASLt takes no matrix with these strides");
    SB_TRY(
        check(cublasLtMatrixLayoutCreate(layout, CUDA_R_32F, (uint64_t)size[inner], (uint64_t)size[outer], leading)));
    if (tensor->shape.rank == 2)
        return SB_OK;
    int32_t count = (int32_t)size[0];
    SB_TRY(check(cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count)));
    return check(
        cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride, sizeof *stride));
}

static sb_status set_number(const plan *self, cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    return check(cublasLtMatmulDescSetAttribute(self->operation, attribute, &value, sizeof value));
}

static sb_status set_bias(const plan *self, const void *bias) {
    return check(
        cublasLtMatmulDescSetAttribute(self->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
}

static uint32_t alignment_of(const sb_launch *launch) {
    return (uint32_t)sb_max(launch->alignment, SB_ELEMENT_BYTES);
}

static sb_status describe_problem(const sb_launch *launch, plan *self) {
    cublasOperation_t a_form, b_form, c_form;
    SB_TRY(describe_matrix(&launch->in[0], &a_form, &self->a));
    SB_TRY(describe_matrix(&launch->in[1], &b_form, &self->b));
    SB_TRY(describe_matrix(&launch->out[0], &c_form, &self->c));
    if (c_form != CUBLAS_OP_N || (launch->input_count == 3 && !sb_is_dense(&launch->in[2])))
        return SB_FAIL(SB_UNSUPPORTED, "cuBLASLt takes no result or bias with these strides");
    SB_TRY(check(cublasLtMatmulDescCreate(&self->operation, self->compute, CUDA_R_32F)));
    SB_TRY(set_number(self, CUBLASLT_MATMUL_DESC_TRANSA, b_form));
    SB_TRY(set_number(self, CUBLASLT_MATMUL_DESC_TRANSB, a_form));
    if (launch->input_count < 3)
        return SB_OK;
    SB_TRY(set_number(self, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
    // The heuristics read the bias's alignment from its address, which it does not have yet.
    return set_bias(self, (void *)(uintptr_t)alignment_of(launch)); // NOLINT(performance-no-int-to-ptr)
}

static sb_status make_plan(const sb_launch *launch, cublasComputeType_t compute, plan **made) {
    *made = sb_allocate(1, sizeof **made);
    if (!*made)
        return SB_NO_MEMORY;
    (*made)->compute = compute;
    return describe_problem(launch, *made);
}

// Both x86-64 and Arm are little-endian, so a narrower field is the start of a wider one.
static sb_status describe_algorithm(const plan *self, sb_allowance allowed, sb_candidate *candidate) {
    uint64_t flags = 0;
    size_t written;
    SB_TRY(check(cublasLtMatmulAlgoCapGetAttribute(&self->algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, &flags,
                                                   sizeof flags, &written)));
    bool tf32 = flags & (CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32);
    if (tf32 && !allowed.tf32)
        return SB_FAIL(SB_UNSUPPORTED, "cuBLASLt would run it on tensor cores");
    *candidate = (sb_candidate){.workspace_bytes = (int64_t)self->workspace_bytes};
    for (int i = 0; i < SB_COUNT(fields); i++) {
        int32_t value = 0;
        SB_TRY(check(cublasLtMatmulAlgoConfigGetAttribute(&self->algorithm, fields[i].attribute, &value,
                                                          fields[i].bytes, &written)));
        sb_settings_append(candidate, "%s=%s ", fields[i].key, sb_word_for(fields[i].names, value).text);
        if (i == 0)
            snprintf(candidate->name, sizeof candidate->name, "cuBLASLt algorithm %d", value);
    }
    sb_settings_append(candidate, "compute=%s", sb_word_for(compute_types, self->compute).text);
    sb_settings_append_notes(candidate, notes, flags);
    sb_settings_append(candidate, " %s", tf32 ? SB_TF32_SETTING : SB_FP32_SETTING);
    return SB_OK;
}

// Hands the plan to the candidate, or discards it.
static sb_status offer(plan *self, sb_status status, sb_allowance allowed, sb_candidate *candidate) {
    status = status == SB_OK ? describe_algorithm(self, allowed, candidate) : status;
    candidate->plan = status == SB_OK ? self : NULL;
    if (status != SB_OK)
        discard(self);
    return status;
}

static sb_status ask_heuristics(cublasLtHandle_t handle, const plan *self, uint32_t alignment,
                                cublasLtMatmulHeuristicResult_t *results, int *count) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    cublasLtMatmulPreference_t wishes;
    SB_TRY(check(cublasLtMatmulPreferenceCreate(&wishes)));
    uint64_t bytes = MOST_WORKSPACE_BYTES;
    cublasStatus_t status =
        cublasLtMatmulPreferenceSetAttribute(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, sizeof bytes);
    for (int i = 0; !status && i < SB_COUNT(alignments); i++)
        status = cublasLtMatmulPreferenceSetAttribute(wishes, alignments[i], &alignment, sizeof alignment);
    if (!status)
        status = cublasLtMatmulAlgoGetHeuristic(handle, self->operation, self->b, self->a, self->c, self->c, wishes,
                                                MOST_RESULTS, results, count);
    cublasLtMatmulPreferenceDestroy(wishes);
    return check(status);
}

// Variables can turn the plain type to tensor cores. The pedantic one they cannot, but it has fewer kernels.
static cublasComputeType_t compute_type(sb_allowance allowed) {
    const char *override = getenv("NVIDIA_TF32_OVERRIDE");
    bool steered = (override && *override != '0') || getenv("CUBLAS_EMULATE_SINGLE_PRECISION");
    return allowed.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : steered ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
}

static sb_status list(void *handle, const sb_launch *launch, sb_allowance allowed, sb_candidate *candidates, int room,
                      int *count) {
    cublasLtMatmulHeuristicResult_t results[MOST_RESULTS];
    int found = 0;
    plan *self;
    sb_status status = make_plan(launch, compute_type(allowed), &self);
    status = status == SB_OK ? ask_heuristics(handle, self, alignment_of(launch), results, &found) : status;
    discard(self);
    SB_TRY(status);

    *count = 0;
    for (int i = 0; i < found && *count < room && (status == SB_OK || status == SB_UNSUPPORTED); i++) {
        if (results[i].state != CUBLAS_STATUS_SUCCESS)
            continue;
        status = make_plan(launch, compute_type(allowed), &self);
        if (self) {
            self->algorithm = results[i].algo;
            self->workspace_bytes = results[i].workspaceSize;
        }
        status = offer(self, status, allowed, &candidates[*count]);
        *count += status == SB_OK;
    }
    return sb_end_listing(status, discard, candidates, count, "cuBLASLt has no algorithm for it that this mode allows");
}

// cublasLtMatmulAlgoCheck sees no addresses, so it leaves their alignment to us.
static sb_status check_alignment(const plan *self, uint32_t alignment) {
    static const cublasLtMatmulAlgoCapAttributes_t needs[] = {
        CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES};
    for (int i = 0; i < SB_COUNT(needs); i++) {
        uint32_t needed;
        size_t written;
        SB_TRY(check(cublasLtMatmulAlgoCapGetAttribute(&self->algorithm, needs[i], &needed, sizeof needed, &written)));
        if (needed > alignment)
            return SB_FAIL(SB_UNSUPPORTED, "here it needs operands aligned to %u bytes", needed);
    }
    return SB_OK;
}

static sb_status restore_algorithm(cublasLtHandle_t handle, const char *settings, plan *self) {
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; !status && i < SB_COUNT(fields); i++) {
        int64_t value;
        SB_TRY(sb_settings_number(settings, fields[i].key, fields[i].names, &value));
        status = i == 0 ? cublasLtMatmulAlgoInit(handle, self->compute, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F,
                                                 CUDA_R_32F, (int)value, &self->algorithm)
                        : cublasLtMatmulAlgoConfigSetAttribute(&self->algorithm, fields[i].attribute, &value,
                                                               fields[i].bytes);
    }
    cublasLtMatmulHeuristicResult_t result;
    if (!status)
        status = cublasLtMatmulAlgoCheck(handle, self->operation, self->b, self->a, self->c, self->c, &self->algorithm,
                                         &result);
    if (status)
        return SB_FAIL(SB_UNSUPPORTED, "cuBLASLt has no such algorithm for this GPU (%s)",
                       cublasLtGetStatusName(status));
    self->workspace_bytes = result.workspaceSize;
    return self->workspace_bytes <= MOST_WORKSPACE_BYTES
               ? SB_OK
               : SB_FAIL(SB_UNSUPPORTED, "here it needs %.0f MB of workspace", (double)self->workspace_bytes / 1e6);
}

static sb_status rebuild(void *handle, const sb_launch *launch, sb_allowance allowed, const char *settings,
                         sb_candidate *candidate) {
    const char *word = sb_settings_find(settings, "compute");
    const sb_named_number *compute = compute_types;
    for (sb_word name = word ? sb_take_word(&word, "") : (sb_word){""};
         compute->name && !sb_equal(compute->name, name.text);)
        compute++;
    if (!compute->name)
        return SB_FAIL(SB_UNSUPPORTED, "its compute type is not one that this build knows");
    plan *self;
    sb_status status = make_plan(launch, (cublasComputeType_t)compute->number, &self);
    status = status == SB_OK ? restore_algorithm(handle, settings, self) : status;
    status = status == SB_OK ? check_alignment(self, alignment_of(launch)) : status;
    return offer(self, status, allowed, candidate);
}

static sb_status run(void *handle, const sb_launch *launch, sb_call call) {
    const plan *self = call.prepared;
    const float one = 1, zero = 0;
    void *c = launch->out[0].data;
    if (launch->input_count == 3)
        SB_TRY(set_bias(self, launch->in[2].data));
    return check(cublasLtMatmul(handle, self->operation, &one, launch->in[1].data, self->b, launch->in[0].data, self->a,
                                &zero, c, self->c, c, self->c, &self->algorithm,
                                self->workspace_bytes ? call.workspace : NULL, self->workspace_bytes, call.stream));
}

static sb_status open_library(void **handle) {
    cublasLtHandle_t made;
    SB_TRY(check(cublasLtCreate(&made)));
    *handle = made;
    return SB_OK;
}

static void close_library(void *handle) {
    cublasLtDestroy(handle);
}

static const sb_vendor_module module = {
    "cuBLASLt", true, cublasLtGetVersion, open_library, close_library, list, rebuild, run, discard};
SB_MODULE(module);
