#include "engine/kernels/launch.h"

#include <string.h>

const sb_formula_info sb_formulas[] = {
#define X(name, inputs, outputs) {#name, inputs, outputs},
    SB_FORMULAS(X)
#undef X
};

const char *const sb_primitive_names[] = {
    [SB_PRODUCT] = "product",
    [SB_CONVOLUTION] = "convolution",
    [SB_CONVOLUTION_INPUT_GRADIENT] = "convolution_input_gradient",
    [SB_CONVOLUTION_FILTER_GRADIENT] = "convolution_filter_gradient",
    [SB_MAP] = "map",
    [SB_REDUCE] = "reduce",
    [SB_WINDOW] = "window",
    [SB_WINDOW_GRADIENT] = "window_gradient",
    [SB_GATHER] = "gather",
    [SB_GATHER_GRADIENT] = "gather_gradient",
    [SB_RANDOM] = "random",
    [SB_SPARSE_PRODUCT] = "sparse_product",
    [SB_SCAN] = "scan",
};

int64_t sb_window_positions(const sb_geometry *geometry, int axis, int64_t input_size) {
    int64_t span = (geometry->size[axis] - 1) * geometry->dilation[axis] + 1;
    int64_t room = input_size + 2 * geometry->padding[axis] - span;
    return room < 0 ? 0 : room / geometry->stride[axis] + 1;
}

sb_convolution_roles sb_roles_of(const sb_launch *launch) {
    switch (launch->primitive) {
    case SB_CONVOLUTION: return (sb_convolution_roles){&launch->in[0], &launch->in[1], &launch->out[0]};
    case SB_CONVOLUTION_INPUT_GRADIENT: return (sb_convolution_roles){&launch->out[0], &launch->in[1], &launch->in[0]};
    default: return (sb_convolution_roles){&launch->in[1], &launch->out[0], &launch->in[0]};
    }
}

static bool is(const sb_tensor *tensor, sb_dtype dtype, sb_shape shape) {
    return tensor->dtype == dtype && sb_shape_equal(&tensor->shape, &shape);
}

static bool all_are(const sb_tensor *tensors, int count, sb_shape shape) {
    for (int i = 0; i < count; i++)
        if (!is(&tensors[i], SB_F32, shape))
            return false;
    return true;
}

static bool has_operands(const sb_launch *launch, int inputs, int outputs) {
    return launch->input_count == inputs && launch->output_count == outputs;
}

static bool has_two_inputs_and_maybe_bias(const sb_launch *launch, int64_t columns) {
    return has_operands(launch, 2, 1) || (has_operands(launch, 3, 1) && is(&launch->in[2], SB_F32, SB_SHAPE(columns)));
}

static bool product_fits(const sb_launch *launch) {
    sb_shape result = launch->out[0].shape, a = result, b = result;
    int last = result.rank - 1;
    if ((result.rank != 2 && result.rank != 3) || launch->in[0].shape.rank != result.rank)
        return false;
    a.size[last] = b.size[last - 1] = launch->in[0].shape.size[last];
    return has_two_inputs_and_maybe_bias(launch, result.size[last]) && is(&launch->in[0], SB_F32, a) &&
           is(&launch->in[1], SB_F32, b) && launch->out[0].dtype == SB_F32;
}

// Whether `result` is what the window makes of `image`, with that many channels.
static bool images_fit(const sb_geometry *geometry, const sb_tensor *image, const sb_tensor *result, int64_t channels) {
    for (int axis = 0; axis < 2; axis++)
        if (geometry->size[axis] < 1 || geometry->stride[axis] < 1 || geometry->dilation[axis] < 1 ||
            geometry->padding[axis] < 0)
            return false;
    const int64_t *size = image->shape.size;
    return image->dtype == SB_F32 && image->shape.rank == 4 &&
           is(result, SB_F32,
              SB_SHAPE(size[0], sb_window_positions(geometry, 0, size[1]), sb_window_positions(geometry, 1, size[2]),
                       channels));
}

static bool convolution_fits(const sb_launch *launch) {
    sb_convolution_roles roles = sb_roles_of(launch);
    const sb_geometry *geometry = &launch->geometry;
    int64_t inputs = roles.image->shape.size[3], outputs = roles.result->shape.size[3], groups = geometry->groups;
    bool counts_fit = launch->primitive == SB_CONVOLUTION ? has_two_inputs_and_maybe_bias(launch, outputs)
                                                          : has_operands(launch, 2, 1);
    return counts_fit && groups >= 1 && inputs % groups == 0 && outputs % groups == 0 &&
           images_fit(geometry, roles.image, roles.result, outputs) &&
           is(roles.filter, SB_F32, SB_SHAPE(outputs, geometry->size[0], geometry->size[1], inputs / groups));
}

static bool formula_fits(const sb_launch *launch) {
    if ((unsigned)launch->formula >= SB_FORMULA_COUNT ||
        !has_operands(launch, sb_formulas[launch->formula].inputs, sb_formulas[launch->formula].outputs))
        return false;
    sb_shape result = launch->out[0].shape, terms = result;
    if (launch->primitive == SB_REDUCE) {
        terms = launch->in[0].shape;
        if (launch->input_count == 0 || (int)launch->formula >= SB_LAYER_FORMULA_COUNT || terms.rank < result.rank ||
            launch->combine > SB_MAXIMUM)
            return false;
        for (int axis = 0; axis < result.rank; axis++)
            result.size[axis] = terms.size[terms.rank - result.rank + axis];
    }
    return all_are(launch->in, launch->input_count, terms) && all_are(launch->out, launch->output_count, result);
}

static bool window_fits(const sb_launch *launch) {
    bool forward = launch->primitive == SB_WINDOW, with_positions = launch->combine == SB_MAXIMUM;
    const sb_tensor *image = forward ? launch->in : launch->out, *result = forward ? launch->out : launch->in;
    const sb_geometry *geometry = &launch->geometry;
    for (int axis = 0; axis < 2; axis++) // so that every window holds some of the image
        if (geometry->dilation[axis] != 1 || geometry->padding[axis] >= geometry->size[axis])
            return false;
    return has_operands(launch, 1 + (with_positions && !forward), 1 + (with_positions && forward)) &&
           launch->combine != SB_SUM && launch->combine != SB_MULTIPLY &&
           images_fit(geometry, image, result, image->shape.size[3]) &&
           image->shape.size[1] * image->shape.size[2] <= INT32_MAX &&
           (!with_positions || is(&result[1], SB_I32, result->shape));
}

static bool gather_fits(const sb_launch *launch) {
    bool forward = launch->primitive == SB_GATHER;
    const sb_tensor *source = forward ? launch->in : launch->out, *picked = forward ? launch->out : launch->in;
    return has_operands(launch, 2, 1) && is(source, SB_F32, SB_SHAPE(source->shape.size[0], source->shape.size[1])) &&
           is(picked, SB_F32, SB_SHAPE(source->shape.size[0], picked->shape.size[1])) &&
           is(&launch->in[1], SB_I32, picked->shape);
}

static bool sparse_product_fits(const sb_launch *launch) {
    const int64_t *size = launch->out[0].shape.size, entries = launch->in[1].shape.size[0];
    return has_operands(launch, 4, 1) && is(&launch->out[0], SB_F32, SB_SHAPE(size[0], size[1], size[2])) &&
           is(&launch->in[0], SB_I32, SB_SHAPE(size[1] + 1)) && is(&launch->in[1], SB_I32, SB_SHAPE(entries)) &&
           is(&launch->in[2], SB_F32, SB_SHAPE(entries)) &&
           is(&launch->in[3], SB_F32, SB_SHAPE(size[0], launch->in[3].shape.size[1], size[2]));
}

static bool scan_fits(const sb_launch *launch) {
    sb_shape shape = launch->in[0].shape;
    return has_operands(launch, 1, 1) && shape.rank == 3 && is(&launch->in[0], SB_F32, shape) &&
           is(&launch->out[0], SB_F32, shape) && (launch->combine == SB_SUM || launch->combine == SB_MULTIPLY);
}

static bool fits(const sb_launch *launch) {
    switch (launch->primitive) {
    case SB_PRODUCT: return product_fits(launch);
    case SB_MAP:
    case SB_REDUCE: return formula_fits(launch);
    case SB_WINDOW:
    case SB_WINDOW_GRADIENT: return window_fits(launch);
    case SB_GATHER:
    case SB_GATHER_GRADIENT: return gather_fits(launch);
    case SB_RANDOM: return has_operands(launch, 0, 1) && launch->out[0].dtype == SB_F32 && sb_is_dense(launch->out);
    case SB_SPARSE_PRODUCT: return sparse_product_fits(launch);
    case SB_SCAN: return scan_fits(launch);
    default: return convolution_fits(launch);
    }
}

sb_status sb_launch_check(const sb_launch *launch) {
    if ((unsigned)launch->primitive >= SB_PRIMITIVE_COUNT)
        return SB_FAIL(SB_INVALID, "%d is not a primitive", launch->primitive);
    const char *name = sb_primitive_names[launch->primitive];
    if (!fits(launch))
        return SB_FAIL(SB_INVALID, "the operands of a %s do not fit together: the first input is %s, the output %s",
                       name, sb_shape_format(&launch->in[0].shape).text, sb_shape_format(&launch->out[0].shape).text);
    for (int i = 0; i < launch->input_count + launch->output_count; i++) {
        const sb_tensor *tensor = i < launch->input_count ? &launch->in[i] : &launch->out[i - launch->input_count];
        if (sb_shape_count(&tensor->shape) < 1)
            return SB_FAIL(SB_INVALID, "an operand of a %s is empty: %s", name, sb_shape_format(&tensor->shape).text);
    }
    return SB_OK;
}

static const char *append_layout(sb_arena *arena, const char *text, const sb_tensor *tensor) {
    text = sb_arena_format(arena, "%s %s", text, sb_shape_format(&tensor->shape).text);
    if (sb_is_dense(tensor))
        return text;
    sb_shape strides = {.rank = tensor->shape.rank};
    memcpy(strides.size, tensor->stride, sizeof strides.size);
    return sb_arena_format(arena, "%s:%s", text, sb_shape_format(&strides).text);
}

const char *sb_problem_text(sb_arena *arena, const sb_launch *launch) {
    const char *text = sb_primitive_names[launch->primitive];
    for (int i = 0; i < launch->input_count; i++)
        text = append_layout(arena, text, &launch->in[i]);
    text = append_layout(arena, sb_arena_format(arena, "%s ->", text), &launch->out[0]);
    const sb_geometry *geometry = &launch->geometry;
    if (launch->primitive != SB_PRODUCT)
        text = sb_arena_format(arena, "%s stride=%lld,%lld padding=%lld,%lld dilation=%lld,%lld groups=%lld", text,
                               (long long)geometry->stride[0], (long long)geometry->stride[1],
                               (long long)geometry->padding[0], (long long)geometry->padding[1],
                               (long long)geometry->dilation[0], (long long)geometry->dilation[1],
                               (long long)geometry->groups);
    return sb_arena_format(arena, "%s alignment=%d", text, launch->alignment);
}
