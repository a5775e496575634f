// Launches products and convolutions. The tile, and whether a long sum's blocks go in turn or side by side, are chosen
// for speed by the GPU's size. Neither reaches a bit.
#include "engine/kernels/contraction.h"

#include <math.h>

#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/cuda/cuda.h"

enum { MOST_WORKSPACE_BYTES = 256 << 20 };

typedef struct {
    int rows, columns, terms, threads, resident; // the thin kernel has no rows
    bool reads_singly;
    int percent;
} tile;

static const tile tiles[] = {
#define X(rows, columns, terms, thread_rows, thread_columns, resident, reads_singly, percent)                          \
    {rows, columns, terms, (rows) * (columns) / ((thread_rows) * (thread_columns)), resident, reads_singly, percent},
    SB_TILES(X)
#undef X
        {0, 0, SB_THIN_TERMS, SB_BLOCK_THREADS, 3, true, 6},
};

// Two for each tile, in its order.
#define BOTH(tile) {SB_CUDA_KERNEL, "tile=" tile " blocks=in_turn"}, {SB_CUDA_KERNEL, "tile=" tile " blocks=at_once"},
#define X(rows, columns, ...) BOTH(#rows "x" #columns)
const sb_choice sb_cuda_variants[] = {SB_TILES(X) BOTH("none"){0}};
#undef X
enum { VARIANT_COUNT = SB_COUNT(sb_cuda_variants) - 1 };

static sb_device_index device_index(const sb_index *index, bool bounded) {
    sb_device_index result = {.length = 1, .nested = index->rank > 1 || bounded};
    for (int i = 0; i < 3; i++) {
        int axis = index->rank - 1 - i;
        int64_t size = axis < 0 ? 1 : index->size[axis];
        result.length *= (uint32_t)size;
        if (i < 2)
            result.size[i] = sb_divisor_of(sb_max(size, 1));
        if (axis < 0)
            continue;
        result.stride[i] = (uint32_t)index->stride[axis];
        result.step[i][0] = (uint32_t)index->step[axis][0];
        result.step[i][1] = (uint32_t)index->step[axis][1];
    }
    return result;
}

static sb_device_matrix device_matrix(const sb_matrix *matrix, bool transposed) {
    sb_device_matrix result = {.data = matrix->data,
                               .origin = (uint32_t)matrix->origin,
                               .group_stride = (uint32_t)matrix->group_stride,
                               .extent = {1, 1},
                               .bounded = matrix->bounded,
                               .rows = device_index(transposed ? &matrix->columns : &matrix->rows, matrix->bounded),
                               .columns = device_index(transposed ? &matrix->rows : &matrix->columns, matrix->bounded)};
    for (int i = 0; matrix->bounded && i < 2; i++) {
        result.start[i] = (uint32_t)matrix->start[i];
        result.extent[i] = (uint32_t)matrix->extent[i];
    }
    return result;
}

// Whether each four values of `index`, from a multiple of four, are one aligned piece of memory inside one pixel.
static bool comes_in_fours(const sb_matrix *matrix, int64_t groups, const sb_index *index, const sb_index *other) {
    int last = index->rank - 1;
    int64_t bits = matrix->origin | (groups > 1 ? matrix->group_stride : 0) | index->size[last];
    for (int axis = 0; axis < last; axis++)
        bits |= index->stride[axis];
    for (int axis = 0; axis < other->rank; axis++)
        bits |= other->size[axis] > 1 ? other->stride[axis] : 0;
    return bits % 4 == 0 && (uintptr_t)matrix->data % SB_VECTOR_ALIGNMENT == 0 && index->stride[last] == 1 &&
           index->step[last][0] == 0 && index->step[last][1] == 0;
}

static sb_reading reading_of(const sb_matrix *matrix, int64_t groups, const sb_index *sum, const sb_index *other) {
    return comes_in_fours(matrix, groups, sum, other)   ? SB_FOURS_ALONG_SUM
           : comes_in_fours(matrix, groups, other, sum) ? SB_FOURS_ACROSS_SUM
                                                        : SB_SINGLY;
}

// One problem, as one variant would do it.
typedef struct {
    const tile *tile;
    sb_reading a, b;
    int64_t outputs, spans, span; // thread blocks share a sum by spans of its terms
    int64_t down, across, thread_blocks;
} plan;

static plan plan_for(const sb_contraction *problem, int variant) {
    plan self = {.tile = &tiles[variant / 2],
                 .a = reading_of(&problem->a, problem->groups, &problem->a.columns, &problem->a.rows),
                 .b = reading_of(&problem->b, problem->groups, &problem->b.rows, &problem->b.columns),
                 .outputs = problem->groups * problem->rows * problem->columns,
                 .spans = 1,
                 .span = problem->depth};
    if (self.a == SB_SINGLY || self.b == SB_SINGLY)
        self.a = self.b = SB_SINGLY;
    while (self.a == SB_SINGLY && !self.tile->reads_singly)
        self.tile++;

    int64_t blocks = sb_divide_up(problem->depth, sb_block_length(problem->depth));
    if (variant % 2 && blocks > 1 && blocks * self.outputs * SB_ELEMENT_BYTES <= MOST_WORKSPACE_BYTES) {
        self.spans = blocks;
        self.span = sb_block_length(problem->depth);
    }
    bool thin = self.tile->rows == 0;
    self.down = thin ? sb_divide_up(self.outputs, SB_BLOCK_THREADS) : sb_divide_up(problem->rows, self.tile->rows);
    self.across = thin ? problem->columns : sb_divide_up(problem->columns, self.tile->columns);
    self.thread_blocks = self.spans * self.down * (thin ? 1 : self.across * problem->groups);
    return self;
}

// A rough count of cycles, which only has to rank the variants. An SM is bound by its arithmetic, or else by the wait
// for each slice.
static double cost(const plan *self, int multiprocessors) {
    const double lanes = 128, latency = 500, start = 1500, launch = 5000, bytes_per_cycle = 12;
    const tile *shape = self->tile;
    int64_t load = sb_divide_up(self->thread_blocks, multiprocessors), waves = sb_divide_up(load, shape->resident);
    int64_t slices = sb_divide_up(self->span, shape->terms),
            outputs = sb_max(shape->rows * shape->columns, shape->threads);
    double peak = lanes * shape->percent / 100 * (shape->rows && self->a == SB_SINGLY ? 0.8 : 1);
    double arithmetic = (double)(load * outputs) * (double)(slices * shape->terms) / peak;
    double waiting = (double)(waves * slices) * latency;
    double cycles = (arithmetic > waiting ? arithmetic : waiting) + (double)waves * start;
    if (self->spans > 1)
        cycles +=
            launch + (double)(2 * self->spans * self->outputs * SB_ELEMENT_BYTES) / bytes_per_cycle / multiprocessors;
    return cycles;
}

// Each span's results lie densely, as [row, group, column].
static sb_matrix span_results(const sb_contraction *problem, void *workspace) {
    return (sb_matrix){.data = workspace,
                       .group_stride = problem->columns,
                       .rows = {1, {problem->rows}, {problem->groups * problem->columns}},
                       .columns = {1, {problem->columns}, {1}}};
}

static sb_status run_problem(const sb_cuda *cuda, const sb_contraction *problem, int variant, sb_call call) {
    plan self = plan_for(problem, variant);
    sb_matrix c = self.spans > 1 ? span_results(problem, call.workspace) : problem->c;
    sb_contraction_arguments arguments = {.a = device_matrix(&problem->a, false),
                                          .b = device_matrix(&problem->b, true),
                                          .c = device_matrix(&c, false),
                                          .bias = self.spans > 1 ? NULL : problem->bias,
                                          .bias_stride = (uint32_t)problem->bias_stride,
                                          .bias_group_stride = (uint32_t)problem->bias_group_stride,
                                          .groups = sb_divisor_of(problem->groups),
                                          .across = sb_divisor_of(self.across),
                                          .down = sb_divisor_of(self.down),
                                          .block_length = (uint32_t)sb_block_length(problem->depth),
                                          .span = (uint32_t)self.span,
                                          .span_stride = (uint32_t)self.outputs,
                                          .wide_stores = comes_in_fours(&c, problem->groups, &c.columns, &c.rows)};
    const void *kernel =
        self.tile->rows ? sb_tiled_kernel(self.tile->rows, self.tile->columns, self.a, self.b) : sb_thin_kernel();
    SB_TRY(sb_cuda_launch(cuda, kernel, self.thread_blocks, self.tile->threads, &arguments, call));
    if (self.spans == 1)
        return SB_OK;

    arguments.a.data = call.workspace;
    arguments.c = device_matrix(&problem->c, false);
    arguments.bias = problem->bias;
    arguments.across = sb_divisor_of(problem->columns);
    arguments.span = (uint32_t)self.spans;
    return sb_cuda_launch_threads(cuda, sb_add_blocks_kernel(), self.outputs, &arguments, call);
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    int variant = (int)((const sb_choice *)call.prepared - sb_cuda_variants);
    for (int64_t part = 0; part < sb_contraction_count(launch); part++) {
        sb_contraction problem = sb_lower(launch, NULL, part);
        SB_TRY(run_problem(sb_cuda_of(backend), &problem, variant, call));
    }
    return SB_OK;
}

static bool is_wished(const sb_choice *wish, const sb_choice *variant) {
    return wish && wish->settings && sb_equal(wish->name, variant->name) && sb_equal(wish->settings, variant->settings);
}

sb_kernel sb_cuda_contraction(const sb_cuda *cuda, const sb_launch *launch, const sb_choice *wish) {
    sb_kernel best = {0};
    double least = INFINITY;
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        sb_kernel kernel = {run, 0, sb_cuda_variants[variant], &sb_cuda_variants[variant]};
        double cycles = 0;
        for (int64_t part = 0; part < sb_contraction_count(launch); part++) {
            sb_contraction problem = sb_lower(launch, NULL, part);
            plan self = plan_for(&problem, variant);
            bool stood_in_for = self.tile != &tiles[variant / 2] && problem.depth > 0; // the record should not claim it
            cycles += stood_in_for ? INFINITY : cost(&self, cuda->gpu.multiprocessors);
            if (self.spans > 1)
                kernel.workspace_bytes = sb_max(kernel.workspace_bytes, self.spans * self.outputs * SB_ELEMENT_BYTES);
        }
        if (is_wished(wish, &kernel.choice))
            return kernel;
        if (cycles < least) {
            least = cycles;
            best = kernel;
        }
    }
    return best;
}
