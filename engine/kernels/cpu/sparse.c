// Sparse products: threads share the rows of the output.
#include "base/integers.h"
#include "engine/kernels/cpu/cpu.h"

typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch;
    int64_t lines, tasks;
} job;

static void multiply_lines(void *context, int64_t task, int thread) {
    (void)thread;
    const job *self = context;
    self->cpu->inner->sparse->multiply(self->launch, sb_part_start(self->lines, self->tasks, task),
                                       sb_part_start(self->lines, self->tasks, task + 1));
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)call;
    const int64_t *size = launch->out[0].shape.size;
    job self = {sb_cpu_of(backend), launch, size[0] * size[1]};
    int64_t work = size[0] * size[2] * (size[1] + launch->in[1].shape.size[0]);
    self.tasks = sb_pool_task_count(self.cpu->pool, work, SB_ELEMENT_GRAIN);
    sb_pool_run(self.cpu->pool, self.tasks, multiply_lines, &self);
    return SB_OK;
}

sb_kernel sb_cpu_sparse_product(const sb_cpu *cpu) {
    return (sb_kernel){.run = run, .choice.name = cpu->inner->name};
}
