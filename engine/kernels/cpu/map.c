// Map and random draws: each element stands alone, so they are taken in whatever order suits the memory.
#include "engine/kernels/cpu/map.h"

#include "base/integers.h"

void sb_start_mapping(sb_mapping *mapping, const sb_cpu *cpu, const sb_launch *launch) {
    sb_tensor operands[SB_MAX_OPERANDS];
    *mapping = (sb_mapping){cpu, launch, .loops = sb_map_loops(launch, operands, 2)};
    for (int i = 0; i < mapping->loops.operands; i++)
        mapping->data[i] = operands[i].data;
}

void sb_map_range(const sb_mapping *mapping, int64_t first, int64_t end) {
    const sb_loops *loops = &mapping->loops;
    int rows = loops->rank - 2, columns = loops->rank - 1;
    int64_t height = loops->size[rows], width = loops->size[columns];
    while (first < end) { // whole rows, or part of one
        int64_t line = first / width, column = first % width;
        sb_tile tile = {.columns = sb_min(sb_min(width - column, end - first), SB_TILE_FLOATS),
                        .constant = mapping->launch->constant};
        tile.rows = tile.columns < width ? 1 : sb_min((end - first) / width, height - line % height);
        for (int i = 0; i < loops->operands; i++) {
            tile.row_stride[i] = loops->stride[rows][i];
            tile.data[i] = mapping->data[i] + column * loops->stride[columns][i];
        }
        sb_loops_seek(loops, columns, line, tile.data);
        sb_apply_strided(mapping->cpu, mapping->launch, &tile, loops->stride[columns]);
        first += tile.rows * tile.columns;
    }
}

typedef struct {
    sb_mapping mapping;
    int64_t count, tasks;
} sharing;

// Threads part at whole cache lines.
static void map_part(void *context, int64_t task, int thread) {
    (void)thread;
    const sharing *self = context;
    int64_t unit = SB_ALIGNMENT / SB_ELEMENT_BYTES, units = sb_divide_up(self->count, unit);
    sb_map_range(&self->mapping, sb_part_start(units, self->tasks, task) * unit,
                 sb_min(sb_part_start(units, self->tasks, task + 1) * unit, self->count));
}

void sb_cpu_apply(const sb_cpu *cpu, const sb_launch *launch) {
    sharing self = {.count = sb_shape_count(&launch->out[0].shape)};
    sb_start_mapping(&self.mapping, cpu, launch);
    self.tasks = sb_pool_task_count(cpu->pool, self.count, SB_ELEMENT_GRAIN);
    sb_pool_run(cpu->pool, self.tasks, map_part, &self);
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
