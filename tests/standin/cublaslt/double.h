// A double of cuBLASLt for float32. Where the real library would answer a mistake with INVALID_VALUE, or not notice
// it, this one reports a violation.
#pragma once

#include <cublasLt.h>

#include "tests/standin/vendor_math.h"

enum { LT_A, LT_B, LT_C, LT_D, LT_MATRICES };

typedef struct {
    const char *tag;
    cublasComputeType_t compute_type;
    cudaDataType_t scale_type;
    int32_t transpose[2];
    uint32_t epilogue;
    const float *bias;
} lt_operation;

typedef struct {
    const char *tag;
    cudaDataType_t type;
    int32_t order, batches;
    int64_t rows, columns, leading, batch_stride;
} lt_layout;

typedef struct {
    const char *tag;
    uint64_t workspace_bytes, implementations;
    uint32_t reductions, alignment[LT_MATRICES];
} lt_preference;

typedef struct {
    lt_operation operation;
    lt_layout layouts[LT_MATRICES];
    int64_t m, n, k;
} lt_problem;

// What an algorithm makes of a problem.
typedef struct {
    vendor_method method;
    uint32_t alignment;
    size_t workspace_bytes;
    bool in_place; // the workspace holds counters, not sums
} lt_plan;

extern const char lt_handle_tag[], lt_preference_tag[];

void lt_set(void *field, size_t field_bytes, int attribute, const void *value, size_t bytes);
void lt_get(const void *field, size_t field_bytes, int attribute, void *value, size_t bytes, size_t *written);

bool lt_supports_types(cublasComputeType_t compute_type, cudaDataType_t scale_type);
// Checks that the descriptors fit each other, and copies them. False if the problem is valid but unsupported.
bool lt_describe(lt_problem *problem, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                 const cublasLtMatrixLayout_t layouts[LT_MATRICES]);
lt_preference lt_default_preference(void);

// Returns the number of results.
int lt_rank(const lt_problem *problem, const lt_preference *preference, int capacity,
            cublasLtMatmulHeuristicResult_t *results);
// False if the algorithm does not support the problem.
bool lt_make_plan(lt_plan *plan, const lt_problem *problem, const cublasLtMatmulAlgo_t *algo);
