// Pooling: threads share the rows of the output.
#include "base/integers.h"
#include "engine/kernels/cpu/cpu.h"

typedef struct {
    const sb_launch *launch;
    void (*run_row)(const sb_launch *launch, int64_t sample, int64_t row);
    int64_t tasks;
} pooling;

static void run_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const pooling *self = context;
    const int64_t *size = self->launch->out[0].shape.size;
    int64_t lines = size[0] * size[1], end = sb_part_start(lines, self->tasks, task + 1);
    for (int64_t line = sb_part_start(lines, self->tasks, task); line < end; line++)
        self->run_row(self->launch, line / size[1], line % size[1]);
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)call;
    const sb_cpu *cpu = sb_cpu_of(backend);
    int64_t elements = sb_shape_count(&launch->in[0].shape) + sb_shape_count(&launch->out[0].shape);
    pooling self = {launch, launch->primitive == SB_WINDOW ? cpu->inner->window->forward : cpu->inner->window->gradient,
                    sb_pool_task_count(cpu->pool, elements, SB_ELEMENT_GRAIN)};
    sb_pool_run(cpu->pool, self.tasks, run_rows, &self);
    return SB_OK;
}

sb_kernel sb_cpu_window(const sb_cpu *cpu) {
    return (sb_kernel){.run = run, .choice.name = cpu->inner->name};
}
