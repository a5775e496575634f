#include "engine/kernels/cpu/contractor.h"

#include <string.h>

#include "base/fpu.h"
#include "base/integers.h"

typedef struct {
    sb_margins margins;
    sb_tensor padded;
    int64_t bytes, tasks;
} padding;

static padding padding_of(const sb_launch *launch, void *memory) {
    padding pad = {.margins = sb_margins_of(launch)};
    if (!pad.margins.any)
        return pad;
    sb_shape shape = pad.margins.source->shape;
    for (int i = 0; i < 2; i++)
        shape.size[i + 1] += pad.margins.before[i] + pad.margins.after[i];
    pad.padded = sb_dense(memory, SB_F32, shape);
    pad.bytes = sb_round_up(sb_shape_count(&shape) * SB_ELEMENT_BYTES, SB_ALIGNMENT);
    return pad;
}

static void pad_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const padding *pad = context;
    const sb_tensor *source = pad->margins.source;
    const int64_t *inner = source->shape.size, *outer = pad->padded.shape.size;
    int64_t lines = outer[0] * outer[1], width = outer[2] * outer[3], copied = inner[2] * inner[3];
    int64_t left = pad->margins.before[1] * outer[3], end = sb_part_start(lines, pad->tasks, task + 1);
    bool dense = sb_is_dense(source);
    for (int64_t line = sb_part_start(lines, pad->tasks, task); line < end; line++) {
        float *to = (float *)pad->padded.data + line * width;
        int64_t row = line % outer[1] - pad->margins.before[0], first = (line / outer[1] * inner[1] + row) * copied;
        if (row < 0 || row >= inner[1]) {
            memset(to, 0, (size_t)width * sizeof(float));
            continue;
        }
        memset(to, 0, (size_t)left * sizeof(float));
        if (dense)
            memcpy(to + left, (const float *)source->data + first, (size_t)copied * sizeof(float));
        else
            sb_read_elements(source, first, copied, to + left);
        memset(to + left + copied, 0, (size_t)(width - left - copied) * sizeof(float));
    }
}

int64_t sb_contraction_workspace_bytes(const sb_launch *launch, const sb_contractor *contractor) {
    padding pad = padding_of(launch, NULL);
    int64_t most = 0;
    for (int64_t part = 0; part < sb_contraction_count(launch); part++) {
        sb_contraction problem = sb_lower(launch, pad.margins.any ? &pad.padded : NULL, part);
        most = sb_max(most, contractor->workspace_bytes(contractor->context, &problem));
    }
    return pad.bytes + most;
}

void sb_contract_launch(const sb_launch *launch, const sb_contractor *contractor, void *workspace) {
    sb_fpu_state found = sb_fpu_enter();
    padding pad = padding_of(launch, workspace);
    if (pad.margins.any) {
        pad.tasks = sb_pool_task_count(contractor->pool, pad.bytes, 65536);
        sb_pool_run(contractor->pool, pad.tasks, pad_rows, &pad);
    }
    for (int64_t part = 0; part < sb_contraction_count(launch); part++) {
        sb_contraction problem = sb_lower(launch, pad.margins.any ? &pad.padded : NULL, part);
        contractor->run(contractor->context, &problem, (char *)workspace + pad.bytes);
    }
    sb_fpu_leave(found);
}
