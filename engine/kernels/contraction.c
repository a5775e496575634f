#include "engine/kernels/contraction.h"

#include <string.h>

#include "base/fpu.h"
#include "base/integers.h"
#include "base/memory.h"

void sb_index_offsets(const sb_index *index, int64_t first, int64_t count, int64_t *offsets) {
    int last = index->rank - 1;
    int64_t at[3] = {0}, width = index->size[last], stride = index->stride[last];
    for (int axis = last; axis >= 0 && first > 0; axis--) {
        at[axis] = first % index->size[axis];
        first /= index->size[axis];
    }
    while (count > 0) {
        int64_t offset = 0, run = sb_min(count, width - at[last]);
        for (int axis = 0; axis <= last; axis++)
            offset += at[axis] * index->stride[axis];
        for (int64_t i = 0; i < run; i++)
            *offsets++ = offset + i * stride;
        count -= run;
        at[last] = 0;
        for (int axis = last - 1; axis >= 0 && ++at[axis] == index->size[axis]; axis--)
            at[axis] = 0;
    }
}

typedef struct {
    int64_t size, stride;
} axis;

static sb_index nest(axis outer, axis middle, axis inner) {
    const axis axes[] = {outer, middle, inner};
    sb_index index = {.size = {1}, .stride = {1}};
    for (int i = 0; i < SB_COUNT(axes); i++) {
        if (axes[i].size == 1)
            continue;
        bool merges = index.rank > 0 && index.stride[index.rank - 1] == axes[i].size * axes[i].stride;
        int to = merges ? index.rank - 1 : index.rank++;
        index.size[to] = axes[i].size * (merges ? index.size[to] : 1);
        index.stride[to] = axes[i].stride;
    }
    index.rank = (int)sb_max(index.rank, 1);
    return index;
}

static sb_index single(int64_t size, int64_t stride) {
    return nest((axis){1, 0}, (axis){1, 0}, (axis){size, stride});
}

static int64_t length(const sb_index *index) {
    int64_t product = 1;
    for (int i = 0; i < index->rank; i++)
        product *= index->size[i];
    return product;
}

static sb_matrix transposed(sb_matrix matrix) {
    return (sb_matrix){matrix.data, matrix.origin, matrix.group_stride, matrix.columns, matrix.rows};
}

static sb_contraction problem_of(int64_t groups, sb_matrix a, sb_matrix b, sb_matrix c) {
    return (sb_contraction){groups, length(&c.rows), length(&c.columns), length(&a.columns), a, b, c, NULL, 0, 0};
}

static sb_matrix plain_matrix(const sb_tensor *tensor) {
    int last = tensor->shape.rank - 1;
    return (sb_matrix){tensor->data, 0, last == 2 ? tensor->stride[0] : 0,
                       single(tensor->shape.size[last - 1], tensor->stride[last - 1]),
                       single(tensor->shape.size[last], tensor->stride[last])};
}

// An image as pixels by the channels of a group.
static sb_matrix pixel_matrix(const sb_tensor *image, int64_t groups) {
    const int64_t *size = image->shape.size, *stride = image->stride, channels = size[3] / groups;
    return (sb_matrix){image->data, 0, channels * stride[3],
                       nest((axis){size[0], stride[0]}, (axis){size[1], stride[1]}, (axis){size[2], stride[2]}),
                       single(channels, stride[3])};
}

// A filter as the output channels of a group by taps.
static sb_matrix filter_matrix(const sb_tensor *filter, int64_t groups) {
    const int64_t *size = filter->shape.size, *stride = filter->stride, outputs = size[0] / groups;
    return (sb_matrix){filter->data, 0, outputs * stride[0], single(outputs, stride[0]),
                       nest((axis){size[1], stride[1]}, (axis){size[2], stride[2]}, (axis){size[3], stride[3]})};
}

// A padded image as output pixels by taps.
static sb_matrix patch_matrix(const sb_tensor *padded, const sb_geometry *geometry, const sb_shape *result) {
    const int64_t *stride = padded->stride, channels = padded->shape.size[3] / geometry->groups;
    return (sb_matrix){padded->data, 0, channels * stride[3],
                       nest((axis){result->size[0], stride[0]},
                            (axis){result->size[1], geometry->stride[0] * stride[1]},
                            (axis){result->size[2], geometry->stride[1] * stride[2]}),
                       nest((axis){geometry->size[0], geometry->dilation[0] * stride[1]},
                            (axis){geometry->size[1], geometry->dilation[1] * stride[2]}, (axis){channels, stride[3]})};
}

// The image that a launch reads through windows, with zeros round it.
typedef struct {
    const sb_tensor *source;
    sb_tensor padded; // the source itself if it needs none
    int64_t before[2];
    int64_t bytes, tasks;
} padding;

static padding padding_of(const sb_launch *launch, void *memory) {
    if (launch->primitive == SB_PRODUCT)
        return (padding){0};
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    bool backward = launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT;
    padding pad = {.source = backward ? roles.result : roles.image};
    sb_shape shape = pad.source->shape;
    for (int i = 0; i < 2; i++) {
        int64_t after = pad.before[i] = geometry->padding[i];
        if (backward) { // as far as the outputs reach that would read the image's first and last position
            int64_t reach = (geometry->size[i] - 1) * geometry->dilation[i] - geometry->padding[i];
            int64_t last = (roles.image->shape.size[i + 1] - 1 + geometry->padding[i]) / geometry->stride[i];
            pad.before[i] = sb_max(reach, 0) / geometry->stride[i];
            after = sb_max(last + 1 - shape.size[i + 1], 0);
        }
        shape.size[i + 1] += pad.before[i] + after;
    }
    bool needed = !sb_shape_equal(&shape, &pad.source->shape);
    pad.padded = needed ? sb_dense(memory, SB_F32, shape) : *pad.source;
    pad.bytes = needed ? sb_round_up(sb_shape_count(&shape) * SB_ELEMENT_BYTES, SB_ALIGNMENT) : 0;
    return pad;
}

static void pad_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const padding *pad = context;
    const int64_t *inner = pad->source->shape.size, *outer = pad->padded.shape.size;
    int64_t lines = outer[0] * outer[1], width = outer[2] * outer[3], copied = inner[2] * inner[3];
    int64_t left = pad->before[1] * outer[3], end = sb_part_start(lines, pad->tasks, task + 1);
    bool dense = sb_is_dense(pad->source);
    for (int64_t line = sb_part_start(lines, pad->tasks, task); line < end; line++) {
        float *to = (float *)pad->padded.data + line * width;
        int64_t row = line % outer[1] - pad->before[0], first = (line / outer[1] * inner[1] + row) * copied;
        if (row < 0 || row >= inner[1]) {
            memset(to, 0, (size_t)width * sizeof(float));
            continue;
        }
        memset(to, 0, (size_t)left * sizeof(float));
        if (dense)
            memcpy(to + left, (const float *)pad->source->data + first, (size_t)copied * sizeof(float));
        else
            sb_read_elements(pad->source, first, copied, to + left);
        memset(to + left + copied, 0, (size_t)(width - left - copied) * sizeof(float));
    }
}

// With a stride, input positions fall into phases: those of one phase are all read by the same evenly spaced taps, and
// their gradient is a convolution of stride 1 with just these.
typedef struct {
    int64_t phase, positions;
    int64_t first_tap, taps, tap_step;
    int64_t first_output, output_step; // the output that reads the first position with the first tap, and with the next
} phase;

static phase phase_of(const sb_geometry *geometry, int i, int64_t start, int64_t input_size) {
    int64_t stride = geometry->stride[i], dilation = geometry->dilation[i];
    phase result = {.phase = start, .positions = sb_divide_up(input_size - start, stride)};
    for (int64_t tap = 0; tap < geometry->size[i]; tap++) {
        int64_t distance = start + geometry->padding[i] - tap * dilation;
        if (distance % stride != 0)
            continue;
        if (result.taps == 0) {
            result.first_tap = tap;
            result.first_output = distance / stride;
        } else if (result.taps == 1) {
            result.tap_step = tap - result.first_tap;
            result.output_step = distance / stride - result.first_output;
        }
        result.taps++;
    }
    return result;
}

static int64_t phase_count(const sb_launch *launch, int i) {
    bool phased = launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT;
    return phased ? sb_min(launch->geometry.stride[i], launch->out[0].shape.size[i + 1]) : 1;
}

static sb_contraction input_gradient_problem(const sb_launch *launch, const padding *pad, int64_t part) {
    const sb_geometry *geometry = &launch->geometry;
    const sb_tensor *image = &launch->out[0], *filter = &launch->in[1];
    const int64_t *from = pad->padded.stride, *by = filter->stride, *to = image->stride;
    int64_t samples = image->shape.size[0], inputs = filter->shape.size[3];
    int64_t outputs = filter->shape.size[0] / geometry->groups;
    phase y = phase_of(geometry, 0, part / phase_count(launch, 1), image->shape.size[1]);
    phase x = phase_of(geometry, 1, part % phase_count(launch, 1), image->shape.size[2]);

    sb_matrix a = {
        pad->padded.data, (y.first_output + pad->before[0]) * from[1] + (x.first_output + pad->before[1]) * from[2],
        outputs * from[3], nest((axis){samples, from[0]}, (axis){y.positions, from[1]}, (axis){x.positions, from[2]}),
        nest((axis){y.taps, y.output_step * from[1]}, (axis){x.taps, x.output_step * from[2]},
             (axis){outputs, from[3]})};
    sb_matrix b = {filter->data, y.first_tap * by[1] + x.first_tap * by[2], outputs * by[0],
                   nest((axis){y.taps, y.tap_step * by[1]}, (axis){x.taps, x.tap_step * by[2]}, (axis){outputs, by[0]}),
                   single(inputs, by[3])};
    sb_matrix c = {image->data, y.phase * to[1] + x.phase * to[2], inputs * to[3],
                   nest((axis){samples, to[0]}, (axis){y.positions, geometry->stride[0] * to[1]},
                        (axis){x.positions, geometry->stride[1] * to[2]}),
                   single(inputs, to[3])};
    return problem_of(geometry->groups, a, b, c);
}

static sb_contraction with_bias(sb_contraction problem, const sb_launch *launch) {
    if (launch->input_count == 3) {
        problem.bias = launch->in[2].data;
        problem.bias_stride = launch->in[2].stride[0];
        problem.bias_group_stride = launch->primitive == SB_PRODUCT ? 0 : problem.columns * problem.bias_stride;
    }
    return problem;
}

static sb_contraction lower(const sb_launch *launch, const padding *pad, int64_t part) {
    if (launch->primitive == SB_PRODUCT) {
        int64_t batch = launch->out[0].shape.rank == 3 ? launch->out[0].shape.size[0] : 1;
        return with_bias(problem_of(batch, plain_matrix(&launch->in[0]), plain_matrix(&launch->in[1]),
                                    plain_matrix(&launch->out[0])),
                         launch);
    }
    if (launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT)
        return input_gradient_problem(launch, pad, part);

    int64_t groups = launch->geometry.groups;
    sb_convolution_roles roles = sb_roles_of(launch);
    sb_matrix patches = patch_matrix(&pad->padded, &launch->geometry, &roles.result->shape);
    sb_matrix filter = filter_matrix(roles.filter, groups), result = pixel_matrix(roles.result, groups);
    if (launch->primitive == SB_CONVOLUTION)
        return with_bias(problem_of(groups, patches, transposed(filter), result), launch);
    // Kernels are vectorized along C's columns, or across groups if there is one column. Taps make long rows; with few
    // taps, or a depthwise filter, the transposed problem does better.
    int64_t outputs = length(&filter.rows), taps = length(&filter.columns);
    if (outputs == 1 || (taps < 32 && outputs > taps))
        return problem_of(groups, transposed(patches), result, transposed(filter));
    return problem_of(groups, transposed(result), patches, filter);
}

bool sb_is_contraction(const sb_launch *launch) {
    return launch->primitive <= SB_CONVOLUTION_FILTER_GRADIENT;
}

int64_t sb_contraction_workspace_bytes(const sb_launch *launch, const sb_contractor *contractor) {
    padding pad = padding_of(launch, NULL);
    int64_t most = 0;
    for (int64_t part = 0; part < phase_count(launch, 0) * phase_count(launch, 1); part++) {
        sb_contraction problem = lower(launch, &pad, part);
        most = sb_max(most, contractor->workspace_bytes(contractor->context, &problem));
    }
    return pad.bytes + most;
}

void sb_contract_launch(const sb_launch *launch, const sb_contractor *contractor, void *workspace) {
    sb_fpu_state found = sb_fpu_enter();
    padding pad = padding_of(launch, workspace);
    if (pad.bytes > 0) {
        pad.tasks = sb_pool_task_count(contractor->pool, pad.bytes, 65536);
        sb_pool_run(contractor->pool, pad.tasks, pad_rows, &pad);
    }
    for (int64_t part = 0; part < phase_count(launch, 0) * phase_count(launch, 1); part++) {
        sb_contraction problem = lower(launch, &pad, part);
        contractor->run(contractor->context, &problem, (char *)workspace + pad.bytes);
    }
    sb_fpu_leave(found);
}
