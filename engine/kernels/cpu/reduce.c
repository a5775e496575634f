// Reductions. A chunk's terms are added straight into the contract's lanes, for some neighbouring elements of the
// result at a time. Vectors run across those elements, or across the lanes when the terms lie side by side.
#include <stdalign.h>
#include <string.h>

#include "base/integers.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/cpu/tiles.h"

enum { MOST_WIDTH = 256 };

typedef float lanes[SB_MAX_OUTPUTS][SB_REDUCE_LANES * MOST_WIDTH]; // as [output][lane][element]

// One level of the tree: every chunk of terms to one value in `results`, as [output][chunk][element].
typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch;
    sb_loops terms, elements;
    int64_t term_count, element_count, chunks;
    int64_t width, across, pieces, tasks; // a piece is a chunk of `width` elements; `across` of them span the last loop
    float *results;
} level;

// Takes in terms from `first`, of `width` elements from those at `origin`. Returns how many, which is at most `count`.
static int64_t take_terms(const level *self, float *const *origin, int64_t first, int64_t count, int64_t width,
                          lanes sums) {
    const sb_launch *launch = self->launch;
    const int64_t *term_stride = self->terms.stride[self->terms.rank - 1];
    const int64_t *element_stride = self->elements.stride[self->elements.rank - 1];
    int64_t run_length = self->terms.size[self->terms.rank - 1], lane = first % SB_REDUCE_LANES;
    count = sb_min(count, run_length - first % run_length);
    sb_tile tile = {
        .rows = count, .columns = width, .constant = launch->constant, .combine = launch->combine, .first_lane = lane};
    bool across_lanes = width == 1;
    if (across_lanes) { // whole rounds of the lanes, or what is left of one
        tile.columns = sb_min(count, SB_REDUCE_LANES - lane);
        tile.rows = tile.columns == SB_REDUCE_LANES ? count / SB_REDUCE_LANES : 1;
    }
    int64_t column_stride[SB_MAX_OPERANDS];
    for (int i = 0; i < launch->input_count; i++) {
        tile.data[i] = origin[i];
        tile.row_stride[i] = term_stride[i] * (across_lanes ? SB_REDUCE_LANES : 1);
        column_stride[i] = across_lanes ? term_stride[i] : element_stride[i];
    }
    sb_loops_seek(&self->terms, self->terms.rank, first, tile.data);
    for (int output = 0, i = launch->input_count; output < launch->output_count; output++, i++) {
        tile.data[i] = sums[output] + (across_lanes ? lane : 0);
        tile.row_stride[i] = across_lanes ? 0 : width;
        column_stride[i] = 1;
    }
    sb_apply_strided(self->cpu, launch, &tile, column_stride);
    return across_lanes ? tile.rows * tile.columns : count;
}

static void reduce_piece(const level *self, int64_t piece) {
    const sb_launch *launch = self->launch;
    const sb_inner_elementwise *inner = self->cpu->inner->elementwise;
    int64_t run_length = self->elements.size[self->elements.rank - 1], per_chunk = self->pieces / self->chunks;
    int64_t chunk = piece / per_chunk, column = piece % per_chunk % self->across * self->width;
    int64_t element = piece % per_chunk / self->across * run_length + column;
    int64_t width = sb_min(self->width, run_length - column), row = SB_REDUCE_LANES * width;

    float *origin[SB_MAX_OPERANDS] = {0};
    for (int i = 0; i < launch->input_count; i++)
        origin[i] = launch->in[i].data;
    sb_loops_seek(&self->elements, self->elements.rank, element, origin);

    alignas(SB_ALIGNMENT) lanes sums;
    float identity = launch->combine == SB_SUM ? 0.0F : -__builtin_inff();
    for (int output = 0; output < launch->output_count; output++)
        for (int64_t i = 0; i < row; i++)
            sums[output][i] = identity;

    int64_t end = sb_min((chunk + 1) * SB_REDUCE_CHUNK, self->term_count);
    for (int64_t first = chunk * SB_REDUCE_CHUNK; first < end;)
        first += take_terms(self, origin, first, end - first, width, sums);
    for (int output = 0; output < launch->output_count; output++) {
        for (int64_t half = row / 2; half >= width; half /= 2)
            inner->combine(launch->combine, sums[output], sums[output] + half, half, 1, 0);
        memcpy(self->results + (output * self->chunks + chunk) * self->element_count + element, sums[output],
               (size_t)width * sizeof(float));
    }
}

static void reduce_pieces(void *context, int64_t task, int thread) {
    (void)thread;
    const level *self = context;
    int64_t end = sb_part_start(self->pieces, self->tasks, task + 1);
    for (int64_t piece = sb_part_start(self->pieces, self->tasks, task); piece < end; piece++)
        reduce_piece(self, piece);
}

static level level_of(const sb_cpu *cpu, const sb_launch *launch) {
    const int *axes = sb_axes_in_order;
    int kept = launch->out[0].shape.rank, reduced = launch->in[0].shape.rank - kept;
    level self = {.cpu = cpu,
                  .launch = launch,
                  .terms = sb_loops_over(launch->in, launch->input_count, axes, reduced, 1),
                  .elements = sb_loops_over(launch->in, launch->input_count, axes + reduced, kept, 1),
                  .element_count = sb_shape_count(&launch->out[0].shape)};
    self.term_count = sb_shape_count(&launch->in[0].shape) / self.element_count;
    self.chunks = sb_divide_up(self.term_count, SB_REDUCE_CHUNK);

    int last_term = self.terms.rank - 1;
    int64_t run_length = self.elements.size[self.elements.rank - 1];
    bool along_terms = self.terms.stride[last_term][0] == 1 && self.terms.size[last_term] >= SB_REDUCE_LANES;
    int64_t runs = self.chunks * (self.element_count / run_length);
    self.tasks = sb_pool_task_count(cpu->pool, self.term_count * self.element_count, SB_ELEMENT_GRAIN);
    // Whole rows are read fastest, but each thread needs a piece.
    int64_t cuts = sb_max(sb_divide_up(run_length, MOST_WIDTH),
                          sb_divide_up(sb_min(self.tasks, sb_pool_threads(cpu->pool)), runs));
    self.width = along_terms ? 1 : sb_min(run_length, sb_round_up(sb_divide_up(run_length, cuts), SB_LINE_FLOATS));
    self.across = sb_divide_up(run_length, self.width);
    self.pieces = runs * self.across;
    return self;
}

static void reduce(const sb_cpu *cpu, const sb_launch *launch, float *workspace) {
    level self = level_of(cpu, launch);
    self.results = workspace;
    sb_pool_run(cpu->pool, self.tasks, reduce_pieces, &self);

    int64_t per_output = self.chunks * self.element_count;
    for (int output = 0; output < launch->output_count; output++) {
        const sb_tensor *target = &launch->out[output];
        float *results = workspace + output * per_output;
        if (self.chunks > 1) { // the chunks' values are the terms of the next level, whose result takes their place
            sb_launch next = {.primitive = SB_REDUCE, .input_count = 1, .output_count = 1, .combine = launch->combine};
            next.formula = SB_FORMULA_copy;
            next.in[0] = sb_dense(results, SB_F32, SB_SHAPE(self.chunks, self.element_count));
            next.out[0] = sb_dense(results, SB_F32, SB_SHAPE(self.element_count));
            reduce(cpu, &next, workspace + launch->output_count * per_output);
        }
        for (int64_t element = 0; element < self.element_count; element++)
            ((float *)target->data)[sb_offset_of(target, element)] = results[element];
    }
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    reduce(sb_cpu_of(backend), launch, call.workspace);
    return SB_OK;
}

sb_kernel sb_cpu_reduce(const sb_cpu *cpu, const sb_launch *launch) {
    level self = level_of(cpu, launch);
    int64_t rows = launch->output_count * self.chunks;
    for (int64_t chunks = self.chunks; chunks > 1; rows += chunks)
        chunks = sb_divide_up(chunks, SB_REDUCE_CHUNK);
    return (sb_kernel){run, rows * self.element_count * SB_ELEMENT_BYTES, {cpu->inner->name}};
}
