// cublasLtMatmul: the checks of its pointers, and the work that it queues.
#include <string.h>

#include "tests/standin/cublaslt/double.h"

typedef struct {
    lt_problem problem;
    lt_plan plan;
    float alpha, beta;
    const float *a, *b, *c;
    float *d, *workspace;
} matmul;

// The place of an element of op(matrix).
static int64_t place(const lt_problem *problem, int matrix, int64_t batch, int64_t row, int64_t column) {
    const lt_layout *layout = &problem->layouts[matrix];
    bool transposed = matrix <= LT_B && problem->operation.transpose[matrix] != CUBLAS_OP_N;
    bool by_rows = (layout->order == CUBLASLT_ORDER_ROW) != transposed;
    return batch * layout->batch_stride + (by_rows ? row * layout->leading + column : column * layout->leading + row);
}

static void run(const void *arguments) {
    const matmul *job = arguments;
    const lt_problem *problem = &job->problem;
    int64_t m = problem->m, n = problem->n, k = problem->k;
    bool holds_sums = job->plan.workspace_bytes && !job->plan.in_place;
    if (job->plan.in_place)
        memset(job->workspace, 0xff, job->plan.workspace_bytes);
    vendor_product product = vendor_product_new(m, n, k);
    for (int64_t batch = 0; batch < problem->layouts[LT_D].batches; batch++) {
        for (int64_t i = 0; i < m * k; i++)
            product.a[i] = job->a[place(problem, LT_A, batch, i / k, i % k)];
        for (int64_t i = 0; i < k * n; i++)
            product.b[i] = job->b[place(problem, LT_B, batch, i / n, i % n)];
        vendor_multiply(&product, job->plan.method, holds_sums ? job->workspace : NULL);
        for (int64_t i = 0; i < m * n; i++) {
            float value = job->alpha * product.c[i];
            if (job->beta != 0)
                value += job->beta * job->c[place(problem, LT_C, batch, i / n, i % n)];
            if (problem->operation.bias)
                value += problem->operation.bias[i / n];
            job->d[place(problem, LT_D, batch, i / n, i % n)] = value;
        }
    }
    vendor_product_free(&product);
    vendor_spend(job->plan.method.kind);
}

static vendor_span span_of(const lt_problem *problem, int matrix, const float *start) {
    int64_t rows = matrix == LT_B ? problem->k : problem->m, columns = matrix == LT_A ? problem->k : problem->n;
    int64_t last = place(problem, matrix, problem->layouts[matrix].batches - 1, rows - 1, columns - 1);
    return (vendor_span){start, (size_t)(last + 1) * sizeof(float)};
}

static void check_memory(const matmul *job, vendor_span workspace) {
    static const char *const names[] = {"cuBLASLt's A", "cuBLASLt's B", "cuBLASLt's C", "cuBLASLt's D"};
    const lt_problem *problem = &job->problem;
    REQUIRE(workspace.bytes >= job->plan.workspace_bytes, "cuBLASLt: the algorithm needs %zu bytes of workspace",
            job->plan.workspace_bytes);
    if (workspace.bytes)
        vendor_require_device("cuBLASLt's workspace", workspace, 256);

    const float *starts[] = {job->a, job->b, job->c, job->d};
    vendor_span output = span_of(problem, LT_D, job->d);
    for (int i = 0; i < LT_MATRICES; i++) {
        if (i == LT_C && job->beta == 0 && !job->c)
            continue;
        vendor_span span = span_of(problem, i, starts[i]);
        vendor_require_device(names[i], span, job->plan.alignment);
        REQUIRE(!vendor_overlap(span, workspace), "%s overlaps the workspace", names[i]);
        REQUIRE(i > LT_B || !vendor_overlap(span, output), "%s overlaps D", names[i]);
    }
    const lt_layout *c = &problem->layouts[LT_C], *d = &problem->layouts[LT_D];
    REQUIRE(job->c != job->d || (c->leading == d->leading && c->batch_stride == d->batch_stride),
            "cuBLASLt: C is D, but their layouts differ");

    vendor_span bias = {problem->operation.bias, (size_t)problem->m * sizeof(float)};
    if (problem->operation.epilogue == CUBLASLT_EPILOGUE_BIAS)
        vendor_require_device("cuBLASLt's bias", bias, sizeof(float));
    else
        REQUIRE(!bias.start, "cuBLASLt: a bias pointer needs the bias epilogue");
}

static float host_scalar(const void *scalar) {
    REQUIRE(scalar && !standin_is_device_memory(scalar, 1), "cuBLASLt: alpha and beta must be on the host");
    return *(const float *)scalar;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc, const void *alpha,
                              const void *A, cublasLtMatrixLayout_t Adesc, const void *B, cublasLtMatrixLayout_t Bdesc,
                              const void *beta, const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo, void *workspace,
                              size_t workspaceSizeInBytes, cudaStream_t stream) {
    matmul job = {
        .alpha = host_scalar(alpha), .beta = host_scalar(beta), .a = A, .b = B, .c = C, .d = D, .workspace = workspace};
    if (!lt_describe(&job.problem, lightHandle, computeDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    cublasLtMatmulHeuristicResult_t best;
    if (!algo) {
        lt_preference preference = lt_default_preference();
        preference.workspace_bytes = workspaceSizeInBytes;
        if (!lt_rank(&job.problem, &preference, 1, &best))
            return CUBLAS_STATUS_NOT_SUPPORTED;
        algo = &best.algo;
    }
    if (!lt_make_plan(&job.plan, &job.problem, algo))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    check_memory(&job, (vendor_span){workspace, workspaceSizeInBytes});
    standin_enqueue(stream, run, &job, sizeof job);
    return CUBLAS_STATUS_SUCCESS;
}
