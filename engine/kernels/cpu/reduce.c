// Reductions. The terms of a chunk are laid out as [term][element], for a few neighbouring elements of the result; the
// contract's lanes are then whole rows, and vectors run across elements, or across lanes when there is one element.
#include <stdalign.h>
#include <string.h>

#include "base/integers.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/cpu/tiles.h"

enum { MOST_WIDTH = SB_TILE_FLOATS / SB_REDUCE_LANES };

// One level of the tree: every chunk of terms to one value in `results`, as [output][chunk][element].
typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch;
    sb_loops terms, elements;
    int64_t term_count, element_count, chunks;
    int64_t width, across, pieces, tasks; // a piece is a chunk of `width` elements; `across` of them span the last loop
    float *results;
} level;

// Writes the formula's outputs for `count` terms from `first`, of `width` elements from those at `origin`.
static void evaluate(const level *self, float *const *origin, int64_t first, int64_t count, int64_t width,
                     float values[][SB_TILE_FLOATS]) {
    const sb_launch *launch = self->launch;
    const int64_t *term_stride = self->terms.stride[self->terms.rank - 1];
    const int64_t *element_stride = self->elements.stride[self->elements.rank - 1];
    int64_t run_length = self->terms.size[self->terms.rank - 1];
    for (int64_t done = 0, run; done < count; done += run) {
        run = sb_min(count - done, run_length - (first + done) % run_length);
        sb_tile tile = {
            .rows = width == 1 ? 1 : run, .columns = width == 1 ? run : width, .constant = launch->constant};
        int64_t column_stride[SB_MAX_OPERANDS];
        for (int i = 0; i < launch->input_count; i++) {
            tile.data[i] = origin[i];
            tile.row_stride[i] = term_stride[i];
            column_stride[i] = width == 1 ? term_stride[i] : element_stride[i];
        }
        sb_loops_seek(&self->terms, self->terms.rank, first + done, tile.data);
        for (int output = 0, i = launch->input_count; output < launch->output_count; output++, i++) {
            tile.data[i] = values[output] + done * width;
            tile.row_stride[i] = width;
            column_stride[i] = 1;
        }
        sb_apply_strided(self->cpu, launch, &tile, column_stride);
    }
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

    alignas(SB_ALIGNMENT) float lanes[SB_MAX_OUTPUTS][SB_TILE_FLOATS], values[SB_MAX_OUTPUTS][SB_TILE_FLOATS];
    float identity = launch->combine == SB_SUM ? 0.0F : -__builtin_inff();
    for (int output = 0; output < launch->output_count; output++)
        for (int64_t i = 0; i < row; i++)
            lanes[output][i] = identity;

    int64_t end = sb_min((chunk + 1) * SB_REDUCE_CHUNK, self->term_count),
            step = SB_TILE_FLOATS / row * SB_REDUCE_LANES;
    for (int64_t first = chunk * SB_REDUCE_CHUNK; first < end; first += step) {
        int64_t count = sb_min(step, end - first), rounds = count / SB_REDUCE_LANES;
        evaluate(self, origin, first, count, width, values);
        for (int output = 0; output < launch->output_count; output++) {
            inner->combine(launch->combine, lanes[output], values[output], row, rounds, row);
            inner->combine(launch->combine, lanes[output], values[output] + rounds * row, count * width - rounds * row,
                           1, 0);
        }
    }
    for (int output = 0; output < launch->output_count; output++) {
        for (int64_t half = row / 2; half >= width; half /= 2)
            inner->combine(launch->combine, lanes[output], lanes[output] + half, half, 1, 0);
        memcpy(self->results + (output * self->chunks + chunk) * self->element_count + element, lanes[output],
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
    self.width = along_terms ? 1 : sb_min(run_length, MOST_WIDTH);
    self.across = sb_divide_up(run_length, self.width);
    self.pieces = self.chunks * (self.element_count / run_length) * self.across;
    self.tasks = sb_pool_task_count(cpu->pool, self.term_count * self.element_count, SB_ELEMENT_GRAIN);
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
