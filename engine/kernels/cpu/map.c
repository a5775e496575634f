// Map and random draws: each element stands alone, so they are taken in whatever order suits the memory.
#include <string.h>

#include "base/integers.h"
#include "engine/kernels/cpu/tiles.h"

typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch;
    sb_tensor operands[SB_MAX_OPERANDS];
    sb_loops loops; // the last two are a tile's rows and columns
    int64_t tile_rows, tile_columns, tiles_down, tiles_across, tiles, tasks;
} mapping;

static void map_tiles(void *context, int64_t task, int thread) {
    (void)thread;
    const mapping *self = context;
    const sb_loops *loops = &self->loops;
    int rows = loops->rank - 2, columns = loops->rank - 1;
    int64_t end = sb_part_start(self->tiles, self->tasks, task + 1);
    for (int64_t index = sb_part_start(self->tiles, self->tasks, task); index < end; index++) {
        int64_t column = index % self->tiles_across * self->tile_columns;
        int64_t row = index / self->tiles_across % self->tiles_down * self->tile_rows;
        sb_tile tile = {.rows = sb_min(self->tile_rows, loops->size[rows] - row),
                        .columns = sb_min(self->tile_columns, loops->size[columns] - column),
                        .constant = self->launch->constant};
        for (int i = 0; i < loops->operands; i++) {
            tile.row_stride[i] = loops->stride[rows][i];
            tile.data[i] =
                (float *)self->operands[i].data + row * tile.row_stride[i] + column * loops->stride[columns][i];
        }
        sb_loops_seek(loops, rows, index / self->tiles_across / self->tiles_down, tile.data);
        sb_apply_strided(self->cpu, self->launch, &tile, loops->stride[columns]);
    }
}

void sb_cpu_apply(const sb_cpu *cpu, const sb_launch *launch) {
    mapping self = {.cpu = cpu, .launch = launch};
    self.loops = sb_map_loops(launch, self.operands, 2);

    int64_t count = sb_shape_count(&launch->out[0].shape);
    int64_t rows = self.loops.size[self.loops.rank - 2], columns = self.loops.size[self.loops.rank - 1];
    self.tile_columns = sb_min(columns, SB_TILE_FLOATS);
    self.tile_rows = SB_TILE_FLOATS / self.tile_columns;
    self.tiles_down = sb_divide_up(rows, self.tile_rows);
    self.tiles_across = sb_divide_up(columns, self.tile_columns);
    self.tiles = count / (rows * columns) * self.tiles_down * self.tiles_across;
    self.tasks = sb_pool_task_count(self.cpu->pool, count, SB_ELEMENT_GRAIN);
    sb_pool_run(self.cpu->pool, self.tasks, map_tiles, &self);
}

static sb_status run_map(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)call;
    sb_cpu_apply(sb_cpu_of(backend), launch);
    return SB_OK;
}

sb_kernel sb_cpu_map(const sb_cpu *cpu) {
    return (sb_kernel){.run = run_map, .choice.name = cpu->inner->name};
}

typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch;
    int64_t count, tasks;
} drawing;

static void draw_part(void *context, int64_t task, int thread) {
    (void)thread;
    const drawing *self = context;
    int64_t first = sb_part_start(self->count, self->tasks, task),
            end = sb_part_start(self->count, self->tasks, task + 1);
    self->cpu->inner->elementwise->draw(&self->launch->draws, first, end - first,
                                        (float *)self->launch->out[0].data + first);
}

static sb_status run_random(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)call;
    drawing self = {.cpu = sb_cpu_of(backend), .launch = launch, .count = sb_shape_count(&launch->out[0].shape)};
    self.tasks = sb_pool_task_count(self.cpu->pool, self.count, SB_ELEMENT_GRAIN / 4);
    sb_pool_run(self.cpu->pool, self.tasks, draw_part, &self);
    return SB_OK;
}

sb_kernel sb_cpu_random(const sb_cpu *cpu) {
    return (sb_kernel){.run = run_random, .choice.name = cpu->inner->name};
}
