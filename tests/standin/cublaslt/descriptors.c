// The handle and the descriptors. As in the real library, values are judged when they are used, not when they are set.
#include <string.h>

#include "tests/standin/cublaslt/double.h"

const char lt_handle_tag[] = "cuBLASLt handle", lt_preference_tag[] = "cuBLASLt preference";
static const char operation_tag[] = "cuBLASLt matmul descriptor", layout_tag[] = "cuBLASLt matrix layout";

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    *lightHandle = vendor_new(sizeof(char *), lt_handle_tag);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    vendor_free(lightHandle, lt_handle_tag);
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void) {
    return (size_t)standin_setting("CUBLAS_VERSION", CUBLAS_VERSION);
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value) {
    *value = vendor_version_part(cublasLtGetVersion(), type);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    default: return "a status that the double never returns";
    }
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    return cublasLtGetStatusName(status);
}

void lt_set(void *field, size_t field_bytes, int attribute, const void *value, size_t bytes) {
    REQUIRE(value && bytes == field_bytes, "cuBLASLt: attribute %d takes %zu bytes, not %zu at %p", attribute,
            field_bytes, bytes, value);
    memcpy(field, value, bytes);
}

void lt_get(const void *field, size_t field_bytes, int attribute, void *value, size_t bytes, size_t *written) {
    if (bytes || !written)
        lt_set(value, field_bytes, attribute, value ? field : NULL, bytes);
    if (written)
        *written = field_bytes;
}

#define SET(field) (lt_set(&(field), sizeof(field), attr, buf, sizeInBytes), CUBLAS_STATUS_SUCCESS)

// Unlike the handle, a descriptor may be NULL.
static cublasStatus_t destroy(void *descriptor, const char *tag) {
    if (descriptor)
        vendor_free(descriptor, tag);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
    lt_operation *operation = vendor_new(sizeof *operation, operation_tag);
    *operation = (lt_operation){operation_tag, computeType, scaleType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    *matmulDesc = (void *)operation;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return destroy(matmulDesc, operation_tag);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc, cublasLtMatmulDescAttributes_t attr,
                                              const void *buf, size_t sizeInBytes) {
    lt_operation *operation = vendor_live(matmulDesc, operation_tag);
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return SET(operation->transpose[LT_A]);
    case CUBLASLT_MATMUL_DESC_TRANSB: return SET(operation->transpose[LT_B]);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return SET(operation->epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return SET(operation->bias);
    default: standin_violation("cuBLASLt: the double lacks matmul attribute %d", attr);
    }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
    lt_layout *layout = vendor_new(sizeof *layout, layout_tag);
    *layout = (lt_layout){layout_tag, type, CUBLASLT_ORDER_COL, 1, (int64_t)rows, (int64_t)cols, ld};
    *matLayout = (void *)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return destroy(matLayout, layout_tag);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout, cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
    lt_layout *layout = vendor_live(matLayout, layout_tag);
    switch (attr) {
    case CUBLASLT_MATRIX_LAYOUT_ORDER: return SET(layout->order);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return SET(layout->batches);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return SET(layout->batch_stride);
    default: standin_violation("cuBLASLt: the double lacks layout attribute %d", attr);
    }
}

lt_preference lt_default_preference(void) {
    return (lt_preference){lt_preference_tag, 0, UINT64_MAX, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    lt_preference *preference = vendor_new(sizeof *preference, lt_preference_tag);
    *preference = lt_default_preference();
    *pref = (void *)preference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return destroy(pref, lt_preference_tag);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr, const void *buf,
                                                    size_t sizeInBytes) {
    lt_preference *preference = vendor_live(pref, lt_preference_tag);
    switch (attr) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return SET(preference->workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return SET(preference->reductions);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return SET(preference->alignment[LT_A]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return SET(preference->alignment[LT_B]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return SET(preference->alignment[LT_C]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return SET(preference->alignment[LT_D]);
    case CUBLASLT_MATMUL_PREF_IMPL_MASK: return SET(preference->implementations);
    default: standin_violation("cuBLASLt: the double lacks preference attribute %d", attr);
    }
}

bool lt_supports_types(cublasComputeType_t compute_type, cudaDataType_t scale_type) {
    return scale_type == CUDA_R_32F &&
           (compute_type == CUBLAS_COMPUTE_32F || compute_type == CUBLAS_COMPUTE_32F_PEDANTIC ||
            compute_type == CUBLAS_COMPUTE_32F_FAST_TF32);
}

static bool check_layout(const lt_layout *layout, int matrix) {
    int name = 'A' + matrix;
    int64_t line = layout->order == CUBLASLT_ORDER_ROW ? layout->columns : layout->rows;
    REQUIRE(layout->leading >= line || (matrix == LT_C && layout->leading == 0),
            "cuBLASLt: the leading dimension of %c is %lld, below %lld", name, (long long)layout->leading,
            (long long)line);
    REQUIRE(layout->batches > 0 && layout->batch_stride >= 0, "cuBLASLt: bad batch count or stride of %c", name);
    return layout->type == CUDA_R_32F && (layout->order == CUBLASLT_ORDER_COL || layout->order == CUBLASLT_ORDER_ROW) &&
           layout->rows > 0 && layout->rows <= INT32_MAX && layout->columns > 0 && layout->columns <= INT32_MAX &&
           layout->leading <= INT32_MAX;
}

bool lt_describe(lt_problem *problem, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                 const cublasLtMatrixLayout_t layouts[LT_MATRICES]) {
    vendor_live(handle, lt_handle_tag);
    const lt_operation *op = vendor_live(operation, operation_tag);
    problem->operation = *op;
    bool supported = lt_supports_types(op->compute_type, op->scale_type);
    int64_t rows[LT_MATRICES], columns[LT_MATRICES];
    for (int i = 0; i < LT_MATRICES; i++) {
        const lt_layout *layout = vendor_live(layouts[i], layout_tag);
        problem->layouts[i] = *layout;
        supported &= check_layout(layout, i);
        REQUIRE(layout->batches == problem->layouts[LT_A].batches, "cuBLASLt: the batch counts differ");
        int32_t transpose = i <= LT_B ? op->transpose[i] : CUBLAS_OP_N;
        REQUIRE(transpose >= CUBLAS_OP_N && transpose <= CUBLAS_OP_C, "cuBLASLt: no transposition %d", transpose);
        rows[i] = transpose ? layout->columns : layout->rows;
        columns[i] = transpose ? layout->rows : layout->columns;
    }
    problem->m = rows[LT_D];
    problem->n = columns[LT_D];
    problem->k = columns[LT_A];
    REQUIRE(rows[LT_A] == problem->m && rows[LT_B] == problem->k && columns[LT_B] == problem->n &&
                rows[LT_C] == problem->m && columns[LT_C] == problem->n,
            "cuBLASLt: the shapes of op(A), op(B), C and D do not fit");
    const lt_layout *d = &problem->layouts[LT_D];
    REQUIRE(d->batches == 1 || d->batch_stride > 0, "cuBLASLt: all batches of D lie in one place");
    return supported && problem->layouts[LT_C].order == d->order &&
           (op->epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
            (op->epilogue == CUBLASLT_EPILOGUE_BIAS && d->order == CUBLASLT_ORDER_COL));
}
