#include "engine/kernels/contraction.h"

#include "base/integers.h"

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
    int64_t size, stride, step[2];
} axis;

static bool continues(const sb_index *index, const axis *inner) {
    int last = index->rank - 1;
    return last >= 0 && index->stride[last] == inner->size * inner->stride &&
           index->step[last][0] == inner->size * inner->step[0] && index->step[last][1] == inner->size * inner->step[1];
}

static sb_index nest(axis outer, axis middle, axis inner) {
    const axis axes[] = {outer, middle, inner};
    sb_index index = {.size = {1}, .stride = {1}};
    for (int i = 0; i < SB_COUNT(axes); i++) {
        if (axes[i].size == 1)
            continue;
        bool merges = continues(&index, &axes[i]);
        int to = merges ? index.rank - 1 : index.rank++;
        index.size[to] = axes[i].size * (merges ? index.size[to] : 1);
        index.stride[to] = axes[i].stride;
        index.step[to][0] = axes[i].step[0];
        index.step[to][1] = axes[i].step[1];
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
    sb_index rows = matrix.rows;
    matrix.rows = matrix.columns;
    matrix.columns = rows;
    return matrix;
}

static sb_contraction problem_of(int64_t groups, sb_matrix a, sb_matrix b, sb_matrix c) {
    return (sb_contraction){groups, length(&c.rows), length(&c.columns), length(&a.columns), a, b, c, NULL, 0, 0};
}

sb_contraction sb_transposed_problem(const sb_contraction *problem) {
    return problem_of(problem->groups, transposed(problem->b), transposed(problem->a), transposed(problem->c));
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

sb_margins sb_margins_of(const sb_launch *launch) {
    if (launch->primitive == SB_PRODUCT)
        return (sb_margins){0};
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    bool backward = launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT;
    sb_margins margins = {.source = backward ? roles.result : roles.image};
    for (int i = 0; i < 2; i++) {
        margins.before[i] = margins.after[i] = geometry->padding[i];
        if (backward) { // as far as the outputs reach that would read the image's first and last position
            int64_t reach = (geometry->size[i] - 1) * geometry->dilation[i] - geometry->padding[i];
            int64_t last = (roles.image->shape.size[i + 1] - 1 + geometry->padding[i]) / geometry->stride[i];
            margins.before[i] = sb_max(reach, 0) / geometry->stride[i];
            margins.after[i] = sb_max(last + 1 - roles.result->shape.size[i + 1], 0);
        }
        margins.any |= margins.before[i] > 0 || margins.after[i] > 0;
    }
    return margins;
}

// Windows over an image. Each pair is by rows, then by columns, and in the image's own positions.
typedef struct {
    int64_t start[2], positions[2], position_step[2], taps[2], tap_step[2];
} sweep;

// The image as windows by taps.
static sb_matrix patch_matrix(const sb_launch *launch, const sb_tensor *padded, sweep by) {
    sb_margins margins = sb_margins_of(launch);
    const sb_tensor *image = padded ? padded : margins.source;
    const int64_t *size = image->shape.size, *stride = image->stride, channels = size[3] / launch->geometry.groups;
    sb_matrix matrix = {.data = image->data, .group_stride = channels * stride[3], .bounded = margins.any && !padded};
    axis positions[2], taps[2];
    for (int i = 0; i < 2; i++) {
        positions[i] = (axis){by.positions[i], by.position_step[i] * stride[i + 1]};
        taps[i] = (axis){by.taps[i], by.tap_step[i] * stride[i + 1]};
        positions[i].step[i] = matrix.bounded ? by.position_step[i] : 0;
        taps[i].step[i] = matrix.bounded ? by.tap_step[i] : 0;
        matrix.start[i] = by.start[i] + (padded ? margins.before[i] : 0);
        matrix.extent[i] = size[i + 1];
        matrix.origin += matrix.start[i] * stride[i + 1];
    }
    matrix.rows = nest((axis){size[0], stride[0]}, positions[0], positions[1]);
    matrix.columns = nest(taps[0], taps[1], (axis){channels, stride[3]});
    return matrix;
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

static sb_contraction input_gradient_problem(const sb_launch *launch, const sb_tensor *padded, int64_t part) {
    const sb_geometry *geometry = &launch->geometry;
    const sb_tensor *image = &launch->out[0], *filter = &launch->in[1];
    const int64_t *by = filter->stride, *to = image->stride;
    int64_t samples = image->shape.size[0], inputs = filter->shape.size[3];
    int64_t outputs = filter->shape.size[0] / geometry->groups;
    phase y = phase_of(geometry, 0, part / phase_count(launch, 1), image->shape.size[1]);
    phase x = phase_of(geometry, 1, part % phase_count(launch, 1), image->shape.size[2]);

    sb_matrix a = patch_matrix(launch, padded,
                               (sweep){.start = {y.first_output, x.first_output},
                                       .positions = {y.positions, x.positions},
                                       .position_step = {1, 1},
                                       .taps = {y.taps, x.taps},
                                       .tap_step = {y.output_step, x.output_step}});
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

int64_t sb_contraction_count(const sb_launch *launch) {
    return phase_count(launch, 0) * phase_count(launch, 1);
}

sb_contraction sb_lower(const sb_launch *launch, const sb_tensor *padded, int64_t part) {
    if (launch->primitive == SB_PRODUCT) {
        int64_t batch = launch->out[0].shape.rank == 3 ? launch->out[0].shape.size[0] : 1;
        return with_bias(problem_of(batch, plain_matrix(&launch->in[0]), plain_matrix(&launch->in[1]),
                                    plain_matrix(&launch->out[0])),
                         launch);
    }
    if (launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT)
        return input_gradient_problem(launch, padded, part);

    int64_t groups = launch->geometry.groups;
    sb_convolution_roles roles = sb_roles_of(launch);
    sweep windows;
    for (int i = 0; i < 2; i++) {
        windows.start[i] = -launch->geometry.padding[i];
        windows.positions[i] = roles.result->shape.size[i + 1];
        windows.position_step[i] = launch->geometry.stride[i];
        windows.taps[i] = launch->geometry.size[i];
        windows.tap_step[i] = launch->geometry.dilation[i];
    }
    sb_matrix patches = patch_matrix(launch, padded, windows);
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
