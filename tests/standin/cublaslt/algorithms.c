// The catalogue of algorithms, and the heuristics. None is nondeterministic: cublasLt.h says that even the in-place
// reduction keeps its sequence.
#include <string.h>

#include "tests/standin/cublaslt/double.h"

// Each algorithm has a twin, at id + WIDE, that gives the same bits but needs 16-byte alignment instead of 4.
enum { PLAIN, SPLIT, TF32, FAMILIES, WIDE = 10 };

static const struct {
    vendor_kind kind;
    uint32_t tile, stages;
    uint16_t inner_shape;
} families[FAMILIES] = {
    [PLAIN] = {VENDOR_PLAIN, CUBLASLT_MATMUL_TILE_128x128, CUBLASLT_MATMUL_STAGES_8x4},
    [SPLIT] = {VENDOR_SPLIT, CUBLASLT_MATMUL_TILE_64x64, CUBLASLT_MATMUL_STAGES_8x5},
    [TF32] = {VENDOR_TF32, CUBLASLT_MATMUL_TILE_128x64, CUBLASLT_MATMUL_STAGES_16x3,
              CUBLASLT_MATMUL_INNER_SHAPE_MMA1688},
};

// The content of a cublasLtMatmulAlgo_t. It holds no pointer, since callers may store it.
typedef struct {
    uint32_t magic, version;
    cublasComputeType_t compute_type;
    int32_t id, slices;
    uint32_t tile, reduction, swizzle, option, stages;
    uint16_t inner_shape, cluster_shape;
} algorithm;

enum { MAGIC = 0x616c676f };

static algorithm blank(cublasComputeType_t compute_type, int id) {
    return (algorithm){MAGIC, (uint32_t)cublasLtGetVersion(), compute_type, id, .slices = 1};
}

static cublasLtMatmulAlgo_t pack(algorithm self) {
    cublasLtMatmulAlgo_t algo = {0};
    memcpy(&algo, &self, sizeof self);
    return algo;
}

static algorithm unpack(const cublasLtMatmulAlgo_t *algo) {
    algorithm self;
    memcpy(&self, algo, sizeof self);
    REQUIRE(self.magic == MAGIC, "cuBLASLt: the algorithm was never initialized");
    REQUIRE(self.version == cublasLtGetVersion(), "cuBLASLt: the algorithm comes from version %u", self.version);
    return self;
}

static uint32_t alignment_of(algorithm self) {
    return self.id >= WIDE ? 16 : 4;
}

static uint64_t flags_of(algorithm self) {
    return CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F |
           (self.id % WIDE == TF32 ? CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32
                                   : CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_32F);
}

static uint16_t cluster_shape(void) {
    return standin_capability() >= 90 ? CUBLASLT_CLUSTER_SHAPE_1x1x1 : CUBLASLT_CLUSTER_SHAPE_AUTO;
}

static bool is_available(algorithm self) {
    return self.id % WIDE != TF32 || (self.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && vendor_has_tf32());
}

// Strict about every field, so that a caller who drops one while rebuilding an algorithm finds out.
static bool is_configured(algorithm self) {
    int family = self.id % WIDE;
    bool reduces = self.reduction == CUBLASLT_REDUCTION_SCHEME_INPLACE ||
                   self.reduction == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE ||
                   self.reduction == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
    return self.tile == families[family].tile && self.stages == families[family].stages &&
           self.inner_shape == families[family].inner_shape && self.cluster_shape == cluster_shape() &&
           self.swizzle == (family == PLAIN) && self.option <= (family == SPLIT) &&
           (self.slices > 1 ? family == SPLIT && reduces : self.slices >= 0 && !self.reduction);
}

bool lt_make_plan(lt_plan *plan, const lt_problem *problem, const cublasLtMatmulAlgo_t *algo) {
    algorithm self = unpack(algo);
    REQUIRE(self.compute_type == problem->operation.compute_type, "cuBLASLt: the algorithm is for compute type %d",
            self.compute_type);
    *plan = (lt_plan){.method = {families[self.id % WIDE].kind, self.slices > 1 ? self.slices : 1, self.option},
                      .alignment = alignment_of(self),
                      .in_place = self.reduction == CUBLASLT_REDUCTION_SCHEME_INPLACE};
    if (self.slices > 1)
        plan->workspace_bytes = plan->in_place ? 64 : (size_t)(self.slices * problem->m * problem->n) * sizeof(float);
    int64_t step = plan->alignment / (int64_t)sizeof(float);
    for (int i = 0; i < LT_MATRICES; i++) {
        const lt_layout *layout = &problem->layouts[i];
        if (layout->leading % step || (layout->batches > 1 && layout->batch_stride % step))
            return false;
    }
    return is_available(self) && is_configured(self);
}

typedef struct {
    int family;
    int32_t slices;
    uint32_t reduction;
} suggestion;

static bool suggest(cublasLtMatmulHeuristicResult_t *result, const lt_problem *problem, const lt_preference *preference,
                    suggestion choice, int twin) {
    algorithm self = blank(problem->operation.compute_type, choice.family + twin);
    self.tile = families[choice.family].tile;
    self.stages = families[choice.family].stages;
    self.inner_shape = families[choice.family].inner_shape;
    self.cluster_shape = cluster_shape();
    self.swizzle = choice.family == PLAIN;
    self.option = choice.family == SPLIT;
    self.slices = choice.slices;
    self.reduction = choice.reduction;
    cublasLtMatmulAlgo_t algo = pack(self);
    lt_plan plan;
    bool fits = lt_make_plan(&plan, problem, &algo) && plan.workspace_bytes <= preference->workspace_bytes &&
                !(self.reduction & ~preference->reductions) && !(flags_of(self) & ~preference->implementations);
    for (int i = 0; i < LT_MATRICES; i++)
        fits &= preference->alignment[i] >= plan.alignment;
    if (fits)
        *result = (cublasLtMatmulHeuristicResult_t){algo, plan.workspace_bytes, CUBLAS_STATUS_SUCCESS, 1};
    return fits;
}

int lt_rank(const lt_problem *problem, const lt_preference *preference, int capacity,
            cublasLtMatmulHeuristicResult_t *results) {
    if (standin_setting("NO_ENGINES", 0))
        return 0;
    const suggestion plain = {PLAIN, 1}, split = {SPLIT, 4, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
    const suggestion ranking[] = {{TF32, 1},
                                  vendor_prefers_split() ? split : plain,
                                  vendor_prefers_split() ? plain : split,
                                  {SPLIT, 3, CUBLASLT_REDUCTION_SCHEME_INPLACE}};
    int count = 0;
    for (int i = 0; i < COUNT(ranking) && count < capacity; i++)
        count += suggest(&results[count], problem, preference, ranking[i], WIDE) ||
                 suggest(&results[count], problem, preference, ranking[i], 0);
    return count;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount) {
    REQUIRE(requestedAlgoCount > 0 && heuristicResultsArray && returnAlgoCount, "cuBLASLt: no room for results");
    const lt_preference *wishes = vendor_live(preference, lt_preference_tag);
    *returnAlgoCount = 0;
    for (int i = 0; i < requestedAlgoCount; i++)
        heuristicResultsArray[i] = (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_NOT_SUPPORTED};
    lt_problem problem;
    if (!lt_describe(&problem, lightHandle, operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *returnAlgoCount = lt_rank(&problem, wishes, requestedAlgoCount, heuristicResultsArray);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t lightHandle, cublasComputeType_t computeType,
                                      cudaDataType_t scaleType, cudaDataType_t Atype, cudaDataType_t Btype,
                                      cudaDataType_t Ctype, cudaDataType_t Dtype, int algoId,
                                      cublasLtMatmulAlgo_t *algo) {
    vendor_live(lightHandle, lt_handle_tag);
    if (algoId < 0 || algoId >= 2 * WIDE || algoId % WIDE >= FAMILIES)
        return CUBLAS_STATUS_INVALID_VALUE; // no violation: the id may come from another version
    algorithm self = blank(computeType, algoId);
    if (!lt_supports_types(computeType, scaleType) || Atype != CUDA_R_32F || Btype != CUDA_R_32F ||
        Ctype != CUDA_R_32F || Dtype != CUDA_R_32F || !is_available(self))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *algo = pack(self);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
                                       cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                       cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                       const cublasLtMatmulAlgo_t *algo, cublasLtMatmulHeuristicResult_t *result) {
    lt_problem problem;
    lt_plan plan;
    if (!lt_describe(&problem, lightHandle, operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}) ||
        !lt_make_plan(&plan, &problem, algo))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    result->workspaceSize = plan.workspace_bytes;
    result->wavesCount = 1;
    return result->state = CUBLAS_STATUS_SUCCESS;
}

static void *field_of(algorithm *self, cublasLtMatmulAlgoConfigAttributes_t attribute, size_t *bytes) {
    void *const fields[] = {&self->id,     &self->tile,   &self->slices,      &self->reduction,    &self->swizzle,
                            &self->option, &self->stages, &self->inner_shape, &self->cluster_shape};
    REQUIRE(attribute <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, "cuBLASLt: no configuration attribute %d", attribute);
    *bytes = attribute >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? sizeof(uint16_t) : sizeof(uint32_t);
    return fields[attribute];
}

cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr, const void *buf,
                                                    size_t sizeInBytes) {
    REQUIRE(attr != CUBLASLT_ALGO_CONFIG_ID, "cuBLASLt: an algorithm's id is read-only");
    algorithm self = unpack(algo);
    size_t bytes;
    void *field = field_of(&self, attr, &bytes);
    lt_set(field, bytes, attr, buf, sizeInBytes);
    *algo = pack(self);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr, void *buf,
                                                    size_t sizeInBytes, size_t *sizeWritten) {
    algorithm self = unpack(algo);
    size_t bytes;
    const void *field = field_of(&self, attr, &bytes);
    lt_get(field, bytes, attr, buf, sizeInBytes, sizeWritten);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                 cublasLtMatmulAlgoCapAttributes_t attr, void *buf, size_t sizeInBytes,
                                                 size_t *sizeWritten) {
    uint64_t flags = flags_of(unpack(algo));
    uint32_t alignment = alignment_of(unpack(algo));
    if (attr == CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS)
        lt_get(&flags, sizeof flags, attr, buf, sizeInBytes, sizeWritten);
    else if (attr >= CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES && attr <= CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES)
        lt_get(&alignment, sizeof alignment, attr, buf, sizeInBytes, sizeWritten);
    else
        standin_violation("cuBLASLt: the double lacks capability attribute %d", attr);
    return CUBLAS_STATUS_SUCCESS;
}
