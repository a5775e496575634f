#include "engine/replay/float64.h"

#define SB_FORMULAS_IN_FLOAT64
#include "engine/kernels/reference/reference.h"
#include "engine/kernels/window_bounds.h"
#include "engine/math/formulas.h"

typedef sb_twin_memory twins;

static double *at(twins memory, const sb_tensor *tensor, int64_t index) {
    return sb_twin_of(memory, tensor) + sb_offset_of(tensor, index);
}

static double *at_pixel(twins memory, const sb_tensor *image, sb_pixel pixel) {
    return sb_twin_of(memory, image) + sb_pixel_offset(image, pixel);
}

static int64_t count_of(const sb_tensor *tensor) {
    return sb_shape_count(&tensor->shape);
}

static void fill(twins memory, const sb_tensor *tensor, double value) {
    for (int64_t index = 0, count = count_of(tensor); index < count; index++)
        *at(memory, tensor, index) = value;
}

// A contraction's sums start from the bias, which goes by the last axis.
static void start_sums(twins memory, const sb_launch *launch) {
    const sb_tensor *result = &launch->out[0];
    int64_t columns = result->shape.size[result->shape.rank - 1];
    for (int64_t index = 0, count = count_of(result); index < count; index++)
        *at(memory, result, index) = launch->input_count == 3 ? *at(memory, &launch->in[2], index % columns) : 0;
}

// Elements at equal distances. With a stride of 0 it is one element, again and again.
typedef struct {
    double *first;
    int64_t stride;
} line;

static void add_products(line sum, line a, line b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sum.first[i * sum.stride] += a.first[i * a.stride] * b.first[i * b.stride];
}

static void product(twins memory, const sb_launch *launch) {
    const sb_tensor *a = &launch->in[0], *b = &launch->in[1], *result = &launch->out[0];
    int last = result->shape.rank - 1;
    int64_t rows = result->shape.size[last - 1], columns = result->shape.size[last], depth = a->shape.size[last];
    start_sums(memory, launch);
    for (int64_t row = 0; row < count_of(result) / columns; row++) // of all groups
        for (int64_t k = 0; k < depth; k++)
            add_products((line){at(memory, result, row * columns), result->stride[last]},
                         (line){at(memory, a, row * depth + k), 0},
                         (line){at(memory, b, (row / rows * depth + k) * columns), b->stride[last]}, columns);
}

// The three convolutions have the same triples of an image's, a filter's and a result's element. Each adds the product
// of two to the third.
static void convolution(twins memory, const sb_launch *launch) {
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    int64_t group_inputs = roles.filter->shape.size[3], group_outputs = roles.filter->shape.size[0] / geometry->groups;
    start_sums(memory, launch);
    for (int64_t index = 0, count = count_of(roles.result); index < count; index++) {
        sb_pixel out = sb_pixel_of(roles.result, index), tap = {.sample = out.channel};
        sb_pixel in = {.sample = out.sample, .channel = out.channel / group_outputs * group_inputs};
        line result = {at_pixel(memory, roles.result, out), 0};
        for (tap.row = 0; tap.row < geometry->size[0]; tap.row++) {
            for (tap.column = 0; tap.column < geometry->size[1]; tap.column++) {
                in.row = sb_tap_position(geometry, 0, out.row, tap.row);
                in.column = sb_tap_position(geometry, 1, out.column, tap.column);
                if (!sb_is_inside(roles.image, in))
                    continue;
                line image = {at_pixel(memory, roles.image, in), roles.image->stride[3]};
                line filter = {at_pixel(memory, roles.filter, tap), roles.filter->stride[3]};
                if (launch->primitive == SB_CONVOLUTION)
                    add_products(result, image, filter, group_inputs);
                else if (launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT)
                    add_products(image, result, filter, group_inputs);
                else
                    add_products(filter, result, image, group_inputs);
            }
        }
    }
}

static void apply(twins memory, const sb_launch *launch, int64_t index, double out[SB_MAX_OUTPUTS]) {
    double in[SB_MAX_INPUTS] = {0}, constants[SB_MAX_CONSTANTS];
    for (int i = 0; i < launch->input_count; i++)
        in[i] = *at(memory, &launch->in[i], index);
    for (int i = 0; i < SB_MAX_CONSTANTS; i++)
        constants[i] = launch->constant[i];
    static void (*const formulas[SB_LAYER_FORMULA_COUNT])(const double *, const double *, double *) = {
#define X(name, inputs, outputs) sb_formula_##name,
        SB_LAYER_FORMULAS(X)
#undef X
    };
    formulas[launch->formula](in, constants, out);
}

static void map(twins memory, const sb_launch *launch) {
    for (int64_t index = 0, count = count_of(&launch->out[0]); index < count; index++) {
        double out[SB_MAX_OUTPUTS] = {0};
        apply(memory, launch, index, out);
        for (int i = 0; i < launch->output_count; i++)
            *at(memory, &launch->out[i], index) = out[i];
    }
}

static void reduce(twins memory, const sb_launch *launch) {
    for (int i = 0; i < launch->output_count; i++)
        fill(memory, &launch->out[i], launch->combine == SB_SUM ? 0 : -INFINITY);
    int64_t results = count_of(&launch->out[0]);
    for (int64_t index = 0, count = count_of(&launch->in[0]); index < count; index++) {
        double terms[SB_MAX_OUTPUTS] = {0};
        apply(memory, launch, index, terms);
        for (int i = 0; i < launch->output_count; i++) {
            double *result = at(memory, &launch->out[i], index % results);
            *result = launch->combine == SB_SUM ? *result + terms[i] : sb_larger(*result, terms[i]);
        }
    }
}

// One window, with the positions of the image that it covers.
typedef struct {
    sb_pixel out;
    sb_span rows, columns;
    double divisor;
} window;

static window window_at(const sb_launch *launch, const sb_tensor *image, const sb_tensor *result, int64_t index) {
    sb_pixel out = sb_pixel_of(result, index);
    return (window){out, sb_window_span(&launch->geometry, 0, out.row, image->shape.size[1]),
                    sb_window_span(&launch->geometry, 1, out.column, image->shape.size[2]),
                    sb_window_divisor(launch, &image->shape, out.row, out.column)};
}

static void pool(twins memory, const sb_launch *launch) {
    const sb_tensor *image = &launch->in[0], *result = &launch->out[0];
    for (int64_t index = 0, count = count_of(result); index < count; index++) {
        window over = window_at(launch, image, result, index);
        sb_pixel in = over.out, best = {in.sample, over.rows.first, over.columns.first, in.channel};
        double sum = 0;
        for (in.row = over.rows.first; in.row < over.rows.end; in.row++) {
            for (in.column = over.columns.first; in.column < over.columns.end; in.column++) {
                double value = *at_pixel(memory, image, in);
                sum += value;
                best = value > *at_pixel(memory, image, best) || isnan(value) ? in : best;
            }
        }
        *at(memory, result, index) =
            launch->combine == SB_MAXIMUM ? *at_pixel(memory, image, best) : sum / over.divisor;
        if (launch->combine == SB_MAXIMUM)
            *at(memory, &launch->out[1], index) = (double)(best.row * image->shape.size[2] + best.column);
    }
}

static void pool_gradient(twins memory, const sb_launch *launch) {
    const sb_tensor *gradient = &launch->in[0], *image = &launch->out[0];
    fill(memory, image, 0);
    for (int64_t index = 0, count = count_of(gradient); index < count; index++) {
        window over = window_at(launch, image, gradient, index);
        sb_pixel in = over.out;
        for (in.row = over.rows.first; in.row < over.rows.end; in.row++) {
            for (in.column = over.columns.first; in.column < over.columns.end; in.column++) {
                if (launch->combine != SB_MAXIMUM)
                    *at_pixel(memory, image, in) += *at(memory, gradient, index) / over.divisor;
                else if (*at(memory, &launch->in[1], index) == (double)(in.row * image->shape.size[2] + in.column))
                    *at_pixel(memory, image, in) += *at(memory, gradient, index);
            }
        }
    }
}

// The element of `source` that a gather's column picks; NULL if it is out of range.
static double *picked(twins memory, const sb_launch *launch, const sb_tensor *source, int64_t index) {
    const sb_tensor *columns = &launch->in[1];
    int64_t width = source->shape.size[1], column = (int64_t)*at(memory, columns, index);
    return column >= 0 && column < width ? at(memory, source, index / columns->shape.size[1] * width + column) : NULL;
}

static void gather(twins memory, const sb_launch *launch) {
    for (int64_t index = 0; index < count_of(&launch->in[1]); index++) {
        const double *source = picked(memory, launch, &launch->in[0], index);
        *at(memory, &launch->out[0], index) = source ? *source : NAN;
    }
}

static void gather_gradient(twins memory, const sb_launch *launch) {
    fill(memory, &launch->out[0], 0);
    for (int64_t index = 0; index < count_of(&launch->in[1]); index++) {
        double *source = picked(memory, launch, &launch->out[0], index);
        if (source)
            *source += *at(memory, &launch->in[0], index);
    }
}

// Draws are exact in float32.
static void draw(twins memory, const sb_launch *launch) {
    const sb_draws *draws = &launch->draws;
    for (int64_t index = 0, count = count_of(&launch->out[0]); index < count; index++)
        *at(memory, &launch->out[0], index) =
            sb_unit_from_word(sb_stream_word(draws->stream, draws->time, draws->first_index + (uint64_t)index));
}

// With no default, the compiler asks for a case when a primitive is added.
void sb_launch_in_float64(sb_twin_memory memory, const sb_launch *launch) {
    switch (launch->primitive) {
    case SB_PRODUCT: product(memory, launch); break;
    case SB_CONVOLUTION:
    case SB_CONVOLUTION_INPUT_GRADIENT:
    case SB_CONVOLUTION_FILTER_GRADIENT: convolution(memory, launch); break;
    case SB_MAP: map(memory, launch); break;
    case SB_REDUCE: reduce(memory, launch); break;
    case SB_WINDOW: pool(memory, launch); break;
    case SB_WINDOW_GRADIENT: pool_gradient(memory, launch); break;
    case SB_GATHER: gather(memory, launch); break;
    case SB_GATHER_GRADIENT: gather_gradient(memory, launch); break;
    case SB_RANDOM: draw(memory, launch); break;
    case SB_SPARSE_PRODUCT: // only PyTorch's ops launch these, and they are not replayed
    case SB_SCAN:
    case SB_PRIMITIVE_COUNT: break;
    }
}
