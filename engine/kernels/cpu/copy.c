// Copies between layouts. Where the two tensors are contiguous along different axes, blocks are transposed in
// registers.
#include "base/integers.h"
#include "engine/kernels/cpu/cpu.h"
#include "engine/kernels/loops.h"

enum { BLOCK_FLOATS = 4096, BLOCK_SIDE = 64 };

typedef struct {
    const sb_cpu *cpu;
    float *from, *to;
    sb_loops loops; // of those two; the source is contiguous along the last but one, and the target along the last
    int64_t block[2], counts[2], blocks, tasks;
} transposition;

static void transpose_blocks(void *context, int64_t task, int thread) {
    (void)thread;
    const transposition *self = context;
    const sb_loops *loops = &self->loops;
    int rows = loops->rank - 2, columns = loops->rank - 1;
    int64_t end = sb_part_start(self->blocks, self->tasks, task + 1);
    for (int64_t index = sb_part_start(self->blocks, self->tasks, task); index < end; index++) {
        int64_t row = index / self->counts[1] % self->counts[0] * self->block[0];
        int64_t column = index % self->counts[1] * self->block[1];
        float *data[] = {self->from + row + column * loops->stride[columns][0],
                         self->to + row * loops->stride[rows][1] + column};
        sb_loops_seek(loops, rows, index / self->counts[1] / self->counts[0], data);
        self->cpu->inner->elementwise->transpose(data[1], loops->stride[rows][1], data[0], loops->stride[columns][0],
                                                 sb_min(self->block[0], loops->size[rows] - row),
                                                 sb_min(self->block[1], loops->size[columns] - column));
    }
}

void sb_cpu_copy(const sb_cpu *cpu, const sb_tensor *to, const sb_tensor *from) {
    sb_launch copy = {SB_MAP, 1, 1, {*from}, {*to}, .formula = SB_FORMULA_copy};
    sb_tensor operands[SB_MAX_OPERANDS];
    transposition self = {cpu, from->data, to->data, sb_map_loops(&copy, operands, 2)};
    int rows = self.loops.rank - 2, columns = self.loops.rank - 1;
    if (self.loops.stride[rows][0] != 1 || self.loops.stride[columns][1] != 1) {
        sb_cpu_apply(cpu, &copy);
        return;
    }
    int64_t count = sb_shape_count(&to->shape), height = self.loops.size[rows], width = self.loops.size[columns];
    self.block[0] = sb_round_up(BLOCK_FLOATS / sb_min(width, BLOCK_SIDE), BLOCK_SIDE);
    self.block[1] = sb_round_up(BLOCK_FLOATS / sb_min(height, BLOCK_SIDE), BLOCK_SIDE);
    self.counts[0] = sb_divide_up(height, self.block[0]);
    self.counts[1] = sb_divide_up(width, self.block[1]);
    self.blocks = count / (height * width) * self.counts[0] * self.counts[1];
    self.tasks = sb_pool_task_count(cpu->pool, count, SB_ELEMENT_GRAIN);
    sb_pool_run(cpu->pool, self.tasks, transpose_blocks, &self);
}
