// The loops round the register tile. None of the sizes chosen here reaches a result: a chain that is interrupted goes
// on from its stored value, and threads share out only outputs and the contract's blocks.
//
// A task packs a block of B to stay in cache, and streams it past strips of A, which it reads in place wherever the
// terms of a row lie together.
#include <stdalign.h>
#include <string.h>

#include "base/integers.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/cpu/contractor.h"
#include "engine/kernels/cpu/cpu.h"

enum {
    MOST_DEPTH = 512,              // terms between visits to C
    MOST_DEPTH_APART = 128,        // the same where A's terms lie apart, and each takes a line of the first-level cache
    MOST_DEPTH_PACKED = 256,       // and where A is packed, which is done again for each block of B
    MOST_COLUMNS = 1024,           // of a packed block of B
    MOST_COLUMNS_IN_PLACE = 128,   // across which a strip of A is read as it lies, if its terms lie apart
    BAND_ROWS = 16 * SB_TILE_ROWS, // rows whose offsets are worked out, or that are packed, together
    PARTIAL_FLOATS = 1 << 20,      // for the sums of blocks that are computed side by side
    TASK_GRAIN = 1 << 18,          // multiply-adds
    TERMS_AHEAD = 8,               // how far packing prefetches
};

// Each thread's share of the workspace.
typedef struct {
    int64_t a_terms[MOST_DEPTH], b_terms[MOST_DEPTH], packed_terms[MOST_DEPTH_PACKED], b_columns[MOST_COLUMNS];
    alignas(SB_ALIGNMENT) float addend[MOST_COLUMNS];
    float packed_a[BAND_ROWS * MOST_DEPTH_PACKED + BAND_ROWS / SB_TILE_ROWS * SB_LINE_FLOATS];
    float packed_b[];
} scratch;

typedef struct {
    const sb_cpu *cpu;
    sb_contraction problem;
    bool lanewise, terms_apart, packs_a;
    int64_t depth_step, column_step, scratch_bytes;
    int64_t row_parts, column_parts;

    // Unless the sums go straight into C, they go into dense partial results: slot 0 for the total so far, and one for
    // each block of a wave.
    bool direct;
    int64_t block_length, blocks, wave_blocks, slot_floats;

    char *scratches;
    float *partials;
    int64_t first_block, wave_size, fold_tasks;
} plan;

static bool is_contiguous(const sb_index *index) {
    return index->rank == 1 && index->stride[0] == 1;
}

// With one column a group and the groups side by side in A, the groups become the columns.
static bool make_lanewise(sb_contraction *problem) {
    if (problem->columns > 1 || problem->groups == 1 || problem->a.group_stride != 1)
        return false;
    problem->b.columns = (sb_index){1, {problem->groups}, {problem->b.group_stride}};
    problem->c.columns = (sb_index){1, {problem->groups}, {problem->c.group_stride}};
    problem->bias_stride = problem->bias_group_stride;
    problem->columns = problem->groups;
    problem->groups = 1;
    return true;
}

// A filter's gradient has the output channels as rows, and packing B copies each pixel once for each tap. With few
// channels it is turned round, so that the windows are A, and read in place. A long sum has partial results anyway.
static void turn_if_flat(sb_contraction *problem, const sb_inner_product *inner) {
    if (problem->bias || problem->depth <= SB_LONGEST_CHAIN || !is_contiguous(&problem->a.rows) ||
        problem->rows < inner->lanes || problem->rows > MOST_COLUMNS_IN_PLACE || problem->b.columns.rank == 1)
        return;
    *problem = sb_transposed_problem(problem);
}

// The size of equal steps of at most `most`, itself a multiple of `unit`, that cover `total`.
static int64_t even_step(int64_t total, int64_t most, int64_t unit) {
    return sb_round_up(sb_divide_up(total, sb_divide_up(total, most)), unit);
}

// Every task packs its own B and reads its own A: cutting the rows repeats the one, cutting the columns the other.
static void choose_parts(plan *self) {
    const sb_contraction *problem = &self->problem;
    const sb_inner_product *inner = self->cpu->inner->product;
    int64_t strips = sb_divide_up(problem->rows, SB_TILE_ROWS),
            panels = sb_divide_up(problem->columns, inner->tile_columns);
    int64_t units = problem->groups * self->wave_blocks, threads = sb_pool_threads(self->cpu->pool);
    int64_t work = units * problem->rows * problem->columns * sb_min(problem->depth, self->block_length);
    int64_t tasks = sb_pool_task_count(self->cpu->pool, work, TASK_GRAIN);

    double least = 0;
    for (int64_t row_parts = 1; row_parts <= sb_min(strips, tasks); row_parts++) {
        for (int64_t column_parts = 1; column_parts <= sb_min(panels, tasks / row_parts); column_parts++) {
            // Roughly the cycles of one task for each term.
            double rows = (double)(sb_divide_up(strips, row_parts) * SB_TILE_ROWS);
            int64_t columns = sb_divide_up(panels, column_parts) * inner->tile_columns;
            double cost = (double)columns * (rows / (2 * inner->lanes) + 0.5) +
                          rows * 0.25 * (double)sb_divide_up(columns, self->column_step);
            // Cores differ in speed, so on average the others wait for part of the last task.
            cost *= (double)sb_divide_up(units * row_parts * column_parts, threads) + 0.1;
            if (least == 0 || cost < least) {
                least = cost;
                self->row_parts = row_parts;
                self->column_parts = column_parts;
            }
        }
    }
}

// Half of a large second-level cache. CPUs with a small one have a third level that keeps up with the tile, and there a
// wide block does better, because each new strip of A and C costs a dozen TLB misses.
static int64_t b_block_bytes(int64_t cache_bytes) {
    const int64_t megabyte = 1 << 20;
    return cache_bytes >= megabyte ? sb_min(cache_bytes / 2, megabyte) : 3 * megabyte / 2;
}

static plan make_plan(const sb_cpu *cpu, const sb_contraction *original) {
    plan self = {.cpu = cpu, .problem = *original};
    const sb_contraction *problem = &self.problem;
    int64_t tile_columns = cpu->inner->product->tile_columns, depth = sb_max(problem->depth, 1);
    self.lanewise = make_lanewise(&self.problem);
    if (!self.lanewise)
        turn_if_flat(&self.problem, cpu->inner->product);
    self.terms_apart = !self.lanewise && problem->a.columns.stride[problem->a.columns.rank - 1] != 1;
    self.packs_a = self.terms_apart && problem->columns > MOST_COLUMNS_IN_PLACE;

    self.block_length = sb_block_length(depth);
    self.blocks = sb_divide_up(depth, self.block_length);
    self.direct = problem->depth == 0 || (self.blocks == 1 && is_contiguous(&problem->c.columns));
    self.slot_floats = self.direct ? 0 : problem->groups * problem->rows * problem->columns;
    self.wave_blocks = self.direct ? 1 : even_step(self.blocks, sb_max(PARTIAL_FLOATS / self.slot_floats, 1), 1);

    int64_t block_floats = b_block_bytes(cpu->cache_bytes) / SB_ELEMENT_BYTES;
    int64_t most_depth = self.packs_a ? MOST_DEPTH_PACKED : self.terms_apart ? MOST_DEPTH_APART : MOST_DEPTH;
    self.depth_step = even_step(sb_min(depth, self.block_length), most_depth, 8);
    self.column_step = sb_min(MOST_COLUMNS, block_floats / self.depth_step / tile_columns * tile_columns);
    self.column_step = sb_min(self.column_step, sb_round_up(problem->columns, tile_columns));
    self.scratch_bytes =
        sb_round_up((int64_t)sizeof(scratch) + self.depth_step * self.column_step * SB_ELEMENT_BYTES, SB_ALIGNMENT);
    choose_parts(&self);
    return self;
}

static int64_t workspace_bytes(const void *cpu, const sb_contraction *problem) {
    plan self = make_plan(cpu, problem);
    int64_t slots = self.wave_blocks + (self.blocks > self.wave_blocks);
    return sb_pool_threads(self.cpu->pool) * self.scratch_bytes + slots * self.slot_floats * SB_ELEMENT_BYTES;
}

// Copies the band so that each strip's terms follow each other, and points it at the copy. A few terms at a time
// across all strips, so that the source is read in long runs.
static void pack_a(sb_band *band, int64_t row_offsets[BAND_ROWS], scratch *local) {
    const int64_t *terms = band->a_terms, strips = sb_divide_up(band->rows, SB_TILE_ROWS);
    const int64_t pitch = band->depth * SB_TILE_ROWS + SB_LINE_FLOATS; // so that strips fall into different cache sets
    for (int64_t first = 0, end; first < band->depth; first = end) {
        end = sb_min(first + TERMS_AHEAD, band->depth);
        for (int64_t strip = 0; strip < strips; strip++) {
            const int64_t *rows = row_offsets + strip * SB_TILE_ROWS;
            const float *from = band->a + rows[0];
            float *to = local->packed_a + strip * pitch;
            for (int64_t k = end; strip % 2 == 0 && k < sb_min(end + TERMS_AHEAD, band->depth); k++)
                __builtin_prefetch(from + terms[k]);
            if (sb_is_run(rows, SB_TILE_ROWS)) {
                for (int64_t k = first; k < end; k++)
                    memcpy(to + k * SB_TILE_ROWS, from + terms[k], SB_TILE_ROWS * sizeof(float));
                continue;
            }
            for (int64_t k = first; k < end; k++)
                for (int row = 0; row < SB_TILE_ROWS; row++)
                    to[k * SB_TILE_ROWS + row] = band->a[rows[row] + terms[k]];
        }
    }
    for (int64_t row = 0; row < strips * SB_TILE_ROWS; row++)
        row_offsets[row] = row / SB_TILE_ROWS * pitch + row % SB_TILE_ROWS;
    band->a = local->packed_a;
    band->a_terms = local->packed_terms;
}

static void band_offsets(const sb_index *index, int64_t first, int64_t count, int64_t offsets[BAND_ROWS]) {
    sb_index_offsets(index, first, count, offsets);
    for (int64_t row = count; row % SB_TILE_ROWS != 0; row++)
        offsets[row] = offsets[count - 1];
}

// One task's share of the work, with A and C moved to its group and block.
typedef struct {
    const float *a;
    float *c;
    sb_index c_rows;
    int64_t first_row, end_row;
} share;

// `block` is a band but for its rows.
static void multiply_rows(const plan *self, const share *part, const sb_band *block, scratch *local) {
    for (int64_t first = part->first_row; first < part->end_row; first += BAND_ROWS) {
        int64_t a_rows[BAND_ROWS], c_rows[BAND_ROWS];
        sb_band band = *block;
        band.rows = sb_min(BAND_ROWS, part->end_row - first);
        band.a_rows = a_rows;
        band.c_rows = c_rows;
        band_offsets(&self->problem.a.rows, first, band.rows, a_rows);
        band_offsets(&part->c_rows, first, band.rows, c_rows);
        if (self->packs_a)
            pack_a(&band, a_rows, local);
        self->cpu->inner->product->multiply(&band);
    }
}

static void multiply_task(void *context, int64_t task, int thread) {
    const plan *self = context;
    const sb_contraction *problem = &self->problem;
    const sb_inner_product *inner = self->cpu->inner->product;
    scratch *local = (scratch *)(self->scratches + thread * self->scratch_bytes);

    int64_t column_part = task % self->column_parts, row_part = task / self->column_parts % self->row_parts;
    int64_t unit = task / self->column_parts / self->row_parts, group = unit / self->wave_size;
    int64_t block = self->first_block + unit % self->wave_size, slot = unit % self->wave_size + (self->first_block > 0);
    int64_t first_term = block * self->block_length, end_term = sb_min(first_term + self->block_length, problem->depth);
    int64_t strips = sb_divide_up(problem->rows, SB_TILE_ROWS),
            panels = sb_divide_up(problem->columns, inner->tile_columns);
    int64_t first_column = sb_part_start(panels, self->column_parts, column_part) * inner->tile_columns;
    int64_t end_column =
        sb_min(sb_part_start(panels, self->column_parts, column_part + 1) * inner->tile_columns, problem->columns);

    share part = {sb_matrix_group(&problem->a, group), sb_matrix_group(&problem->c, group), problem->c.rows,
                  sb_part_start(strips, self->row_parts, row_part) * SB_TILE_ROWS,
                  sb_min(sb_part_start(strips, self->row_parts, row_part + 1) * SB_TILE_ROWS, problem->rows)};
    if (!self->direct) {
        part.c = self->partials + slot * self->slot_floats + group * problem->rows * problem->columns;
        part.c_rows = (sb_index){1, {problem->rows}, {problem->columns}};
    }
    for (int64_t k = 0; self->packs_a && k < self->depth_step; k++)
        local->packed_terms[k] = k * SB_TILE_ROWS;

    int64_t column_step = even_step(end_column - first_column, self->column_step, inner->tile_columns);
    for (int64_t column = first_column; column < end_column; column += column_step) {
        sb_band band = {.a = part.a + (self->lanewise ? column : 0),
                        .a_terms = local->a_terms,
                        .b = local->packed_b,
                        .c = part.c + column,
                        .columns = sb_min(column_step, end_column - column),
                        .prefetches_a = !self->terms_apart,
                        .lanewise = self->lanewise};
        sb_index_offsets(&problem->b.columns, column, band.columns, local->b_columns);
        for (int64_t j = 0; self->direct && j < sb_round_up(band.columns, inner->lanes); j++)
            local->addend[j] = j < band.columns ? sb_contraction_addend(problem, group, column + j) : 0;

        for (int64_t term = first_term; term < end_term; term += self->depth_step) {
            band.depth = sb_min(self->depth_step, end_term - term);
            band.resumes = term > first_term;
            band.addend = self->direct && term + band.depth == end_term ? local->addend : NULL;
            sb_index_offsets(&problem->a.columns, term, band.depth, local->a_terms);
            sb_index_offsets(&problem->b.rows, term, band.depth, local->b_terms);
            inner->pack_b(&(sb_block){sb_matrix_group(&problem->b, group), local->b_terms, local->b_columns, band.depth,
                                      band.columns},
                          local->packed_b);
            multiply_rows(self, &part, &band, local);
        }
    }
}

// Finishes a row of C, counted over all groups, from its sums. Without any, they are +0.
static void write_line(const sb_contraction *problem, int64_t line, const float *sums) {
    int64_t group = line / problem->rows, offset, stride = problem->c.columns.stride[0];
    sb_index_offsets(&problem->c.rows, line % problem->rows, 1, &offset);
    float *c = sb_matrix_group(&problem->c, group) + offset;
    if (!problem->bias && is_contiguous(&problem->c.columns)) { // a loop that compilers vectorize
        for (int64_t j = 0; j < problem->columns; j++)
            c[j] = sums ? sums[j] + 0.0F : 0.0F;
        return;
    }
    for (int64_t j = 0; j < problem->columns; j++) {
        offset = j * stride;
        if (problem->c.columns.rank > 1)
            sb_index_offsets(&problem->c.columns, j, 1, &offset);
        c[offset] = (sums ? sums[j] : 0.0F) + sb_contraction_addend(problem, group, j);
    }
}

// Adds a wave's blocks to the total in order, and after the last wave writes C.
static void fold_task(void *context, int64_t task, int thread) {
    (void)thread;
    const plan *self = context;
    const sb_contraction *problem = &self->problem;
    int64_t lines = problem->groups * problem->rows, end = sb_part_start(lines, self->fold_tasks, task + 1);
    int64_t later_slots = self->wave_size - (self->first_block == 0);
    for (int64_t line = sb_part_start(lines, self->fold_tasks, task); line < end; line++) {
        float *total = problem->depth > 0 ? self->partials + line * problem->columns : NULL;
        for (int64_t slot = 1; slot <= later_slots; slot++)
            self->cpu->inner->elementwise->combine(SB_SUM, total, total + slot * self->slot_floats, problem->columns, 1,
                                                   0);
        if (self->first_block + self->wave_size == self->blocks)
            write_line(problem, line, total);
    }
}

static void contract(const void *cpu, const sb_contraction *problem, void *workspace) {
    plan self = make_plan(cpu, problem);
    sb_pool *pool = self.cpu->pool;
    int64_t outputs = problem->groups * problem->rows * problem->columns;
    self.scratches = workspace;
    self.partials = (float *)(self.scratches + sb_pool_threads(pool) * self.scratch_bytes);
    self.fold_tasks = sb_pool_task_count(pool, outputs * self.wave_blocks, SB_ELEMENT_GRAIN);
    for (; self.first_block < self.blocks; self.first_block += self.wave_blocks) {
        self.wave_size = sb_min(self.wave_blocks, self.blocks - self.first_block);
        if (problem->depth > 0)
            sb_pool_run(pool, self.problem.groups * self.wave_size * self.row_parts * self.column_parts, multiply_task,
                        &self);
        if (!self.direct || problem->depth == 0)
            sb_pool_run(pool, self.fold_tasks, fold_task, &self);
    }
}

static sb_contractor contractor_of(const sb_cpu *cpu) {
    return (sb_contractor){cpu, workspace_bytes, contract, cpu->pool};
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    sb_contractor contractor = contractor_of(sb_cpu_of(backend));
    sb_contract_launch(launch, &contractor, call.workspace);
    return SB_OK;
}

sb_kernel sb_cpu_product(const sb_cpu *cpu, const sb_launch *launch) {
    sb_contractor contractor = contractor_of(cpu);
    return (sb_kernel){run, sb_contraction_workspace_bytes(launch, &contractor), {cpu->inner->name}};
}
