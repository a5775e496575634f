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

static void copy_row(float *to, const sb_tensor *image, int64_t sample, int64_t row) {
    const int64_t *stride = image->stride, columns = image->shape.size[2], channels = image->shape.size[3];
    const float *from = (const float *)image->data + sample * stride[0] + row * stride[1];
    if (stride[2] == channels && (channels == 1 || stride[3] == 1)) {
        memcpy(to, from, (size_t)(columns * channels) * sizeof(float));
    } else if (stride[3] == 1) {
        for (int64_t column = 0; column < columns; column++)
            memcpy(to + column * channels, from + column * stride[2], (size_t)channels * sizeof(float));
    } else { // a plane for each channel, as a batch has them
        for (int64_t channel = 0; channel < channels; channel++)
            for (int64_t column = 0; column < columns; column++)
                to[column * channels + channel] = from[column * stride[2] + channel * stride[3]];
    }
}

static void pad_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const padding *pad = context;
    const sb_tensor *source = pad->margins.source;
    const int64_t *inner = source->shape.size, *outer = pad->padded.shape.size;
    int64_t lines = outer[0] * outer[1], width = outer[2] * outer[3], copied = inner[2] * inner[3];
    int64_t left = pad->margins.before[1] * outer[3], end = sb_part_start(lines, pad->tasks, task + 1);
    for (int64_t line = sb_part_start(lines, pad->tasks, task); line < end; line++) {
        float *to = (float *)pad->padded.data + line * width;
        int64_t row = line % outer[1] - pad->margins.before[0];
        if (row < 0 || row >= inner[1]) {
            memset(to, 0, (size_t)width * sizeof(float));
            continue;
        }
        memset(to, 0, (size_t)left * sizeof(float));
        copy_row(to + left, source, line / outer[1], row);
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
