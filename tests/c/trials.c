#include "tests/c/trials.h"

#include <math.h>
#include <stdlib.h>

#include "engine/kernels/contract.h"

// Exactly as long as the tensor, so that the sanitizers see any step outside.
static int64_t fill(const trial *self, sb_tensor *tensor, sb_dtype dtype, sb_shape shape) {
    static const float specials[] = {0.0F, -0.0F, 1e-40F, -1e-44F, 1e-25F, 3e38F, INFINITY, -INFINITY, NAN};
    *tensor = sb_dense(NULL, dtype, shape);
    int64_t span = self->tidy || self->launch.primitive == SB_RANDOM ? sb_shape_count(&shape) : random_layout(tensor);
    if (self->tidy && self->launch.primitive == SB_PRODUCT && shape.rank > 1 && tensor != self->launch.out &&
        random_between(0, 1)) {
        tensor->stride[shape.rank - 1] = shape.size[shape.rank - 2]; // transposed
        tensor->stride[shape.rank - 2] = 1;
    }
    float *values = tensor->data = sb_allocate(span, sizeof(float));
    CHECK(values, "out of memory");
    for (int64_t i = 0; i < span; i++) {
        values[i] = random_float();
        if (self->special && random_between(0, 7) == 0) // mostly finite, or every long sum would be NaN
            values[i] = specials[random_between(0, random_between(0, 30) ? 4 : SB_COUNT(specials) - 1)];
    }
    return span;
}

static sb_tensor *input(trial *self, sb_dtype dtype, sb_shape shape) {
    sb_tensor *tensor = &self->launch.in[self->launch.input_count++];
    fill(self, tensor, dtype, shape);
    return tensor;
}

static void output(trial *self, sb_dtype dtype, sb_shape shape) {
    int index = self->launch.output_count++;
    self->span[index] = fill(self, &self->launch.out[index], dtype, shape);
}

static void integer_input(trial *self, sb_shape shape, int64_t least, int64_t most) {
    sb_tensor *tensor = input(self, SB_I32, shape);
    for (int64_t i = 0; i < sb_shape_count(&shape); i++)
        ((int32_t *)tensor->data)[sb_offset_of(tensor, i)] = (int32_t)random_between(least, most);
}

static int64_t awkward_size(const trial *self) {
    if (self->tidy)
        return ONE_OF(4, 4, 8, 12, 32, 36, 68, 132);
    return ONE_OF(1, 1, 2, 3, 5, 6, 7, 8, 13, 16, 17, 31, 33, 48, 64, 67, 97, 131);
}

void product_of(trial *self, int64_t groups, int64_t m, int64_t n, int64_t k) {
    self->launch.primitive = SB_PRODUCT;
    input(self, SB_F32, groups ? SB_SHAPE(groups, m, k) : SB_SHAPE(m, k));
    input(self, SB_F32, groups ? SB_SHAPE(groups, k, n) : SB_SHAPE(k, n));
    if (random_between(0, 1))
        input(self, SB_F32, SB_SHAPE(n));
    output(self, SB_F32, groups ? SB_SHAPE(groups, m, n) : SB_SHAPE(m, n));
}

void make_product(trial *self, int index) {
    // Each side of the contract's limits and of the cache blocks.
    static const int64_t edges[][3] = {
        {7, 19, SB_LONGEST_CHAIN},
        {7, 19, SB_LONGEST_CHAIN + 1},
        {2, 3, 131072},
        {2, 3, 131073},
        {1, 1, 300001},
        {13, 1100, 390},
        {205, 70, 771},
        {67, 67, 6000},
    };
    static const int64_t tidy_edges[][3] = {{8, 12, SB_LONGEST_CHAIN + 4}, {132, 260, 100}, {4, 4, 11000}};
    if (self->tidy && index < SB_COUNT(tidy_edges)) {
        product_of(self, index == 2 ? 2 : 0, tidy_edges[index][0], tidy_edges[index][1], tidy_edges[index][2]);
        return;
    }
    if (!self->tidy && index < SB_COUNT(edges)) {
        product_of(self, 0, edges[index][0], edges[index][1], edges[index][2]);
        return;
    }
    int64_t groups = ONE_OF(0, 0, 0, 1, 3), m = awkward_size(self), n = awkward_size(self);
    product_of(self, groups, m, n, awkward_size(self));
}

static sb_shape random_window(sb_geometry *geometry, sb_shape *image, bool pools) {
    sb_shape result = *image;
    for (int axis = 0; axis < 2; axis++) {
        do {
            geometry->size[axis] = ONE_OF(1, 2, 3, 3, 5);
            geometry->stride[axis] = ONE_OF(1, 1, 2, 2, 3, 4);
            geometry->dilation[axis] = pools ? 1 : ONE_OF(1, 1, 1, 2, 3);
            geometry->padding[axis] = random_between(0, pools ? geometry->size[axis] - 1 : 3);
            result.size[axis + 1] = sb_window_positions(geometry, axis, image->size[axis + 1]);
        } while (result.size[axis + 1] == 0);
    }
    return result;
}

static sb_shape random_image(int64_t channels) {
    int64_t samples = random_between(1, 3), rows = random_between(1, 11);
    return SB_SHAPE(samples, rows, random_between(1, 11), channels);
}

static void convolution_of(trial *self, int index, sb_shape image, sb_shape filter, sb_shape result) {
    sb_primitive primitive = self->launch.primitive = SB_CONVOLUTION + index % 3;
    input(self, SB_F32, primitive == SB_CONVOLUTION ? image : result);
    input(self, SB_F32, primitive == SB_CONVOLUTION_FILTER_GRADIENT ? image : filter);
    if (primitive == SB_CONVOLUTION && random_between(0, 1))
        input(self, SB_F32, SB_SHAPE(result.size[3]));
    output(self, SB_F32,
           primitive == SB_CONVOLUTION                  ? result
           : primitive == SB_CONVOLUTION_INPUT_GRADIENT ? image
                                                        : filter);
}

void make_convolution(trial *self, int index) {
    sb_geometry *geometry = &self->launch.geometry;
    bool depthwise = index % 4 == 1;
    geometry->groups = depthwise ? ONE_OF(2, 7, 8, 19, 70) : ONE_OF(1, 1, 1, 2, 3);
    int64_t inputs = depthwise ? 1 : ONE_OF(1, 2, 3, 8, 17),
            outputs = depthwise ? ONE_OF(1, 1, 2) : ONE_OF(1, 3, 8, 17, 35);
    if (self->tidy && !depthwise) {
        inputs = ONE_OF(4, 8, 20);
        outputs = ONE_OF(4, 8, 36);
    }
    sb_shape image = random_image(inputs * geometry->groups);
    if (self->tidy && index == 2)
        image = SB_SHAPE(5, 71, 67, (inputs = 4) * (geometry->groups = 1));
    if (!self->tidy && index < 6) // enough pixels for the filter's gradient to be cut into blocks
        image = SB_SHAPE(5, 71, 67, (inputs = 1) * (geometry->groups = sb_min(geometry->groups, 7)));
    sb_shape result = random_window(geometry, &image, false);
    result.size[3] = outputs * geometry->groups;
    sb_shape filter = SB_SHAPE(result.size[3], geometry->size[0], geometry->size[1], inputs);
    convolution_of(self, index, image, filter, result);
}

// Channels lie side by side, in numbers on each side of a vector, a cache line and a CPU task's slice.
void make_depthwise(trial *self, int index) {
    self->tidy = true;
    int64_t channels = self->launch.geometry.groups = index < 9 ? 19 : ONE_OF(2, 7, 16, 17, 40, 72, 257, 300);
    sb_shape image = index < 9 ? SB_SHAPE(3, 47, 43, channels) : random_image(channels), result;
    if (index >= 9 && channels < 50) // rows of several tiles, whatever the stride
        image.size[2] += random_between(0, 30);
    do // the first have enough pixels for the filter's gradient to be cut into blocks
        result = random_window(&self->launch.geometry, &image, false);
    while (index < 9 && sb_shape_count(&result) / channels <= SB_LONGEST_CHAIN);
    const int64_t *size = self->launch.geometry.size;
    convolution_of(self, index, image, SB_SHAPE(channels, size[0], size[1], 1), result);
}

static void store_by_planes(sb_tensor *tensors, int count) {
    for (sb_tensor *each = tensors; each < tensors + count; each++) {
        const int64_t *size = each->shape.size;
        if (each->shape.rank == 4)
            *each = sb_permute(sb_dense(each->data, SB_F32, SB_SHAPE(size[0], size[3], size[1], size[2])),
                               (int[]){0, 2, 3, 1});
    }
}

// As PyTorch lays images and filters out. Half of the filters have one tap.
void make_planar_convolution(trial *self, int index) {
    self->tidy = true;
    sb_geometry *geometry = &self->launch.geometry;
    *geometry = (sb_geometry){{1, 1}, {1, 1}, {0, 0}, {1, 1}, 1};
    int64_t inputs = ONE_OF(3, 8, 19, 70), outputs = ONE_OF(2, 8, 21, 67);
    sb_shape image = index < 6 ? SB_SHAPE(2, 53, 51, inputs = 9) : random_image(inputs);
    sb_shape result = index % 2 ? random_window(geometry, &image, false) : image;
    result.size[3] = outputs;
    convolution_of(self, index, image, SB_SHAPE(outputs, geometry->size[0], geometry->size[1], inputs), result);
    store_by_planes(self->launch.in, self->launch.input_count);
    store_by_planes(self->launch.out, self->launch.output_count);
}

static sb_shape random_shape(const trial *self, int rank, int64_t most) {
    sb_shape shape = {.rank = rank};
    do {
        for (int axis = 0; axis < rank; axis++)
            shape.size[axis] = random_between(0, 9) ? awkward_size(self) : random_between(1000, 2200);
    } while (sb_shape_count(&shape) > most);
    return shape;
}

static void formula_operands(trial *self, sb_shape terms, sb_shape result) {
    const sb_formula_info *formula = &sb_formulas[self->launch.formula];
    for (int i = 0; i < formula->inputs; i++) {
        sb_shape own = terms;
        for (int axis = 0; i > 0 && axis < own.rank; axis++)
            own.size[axis] = random_between(0, 3) ? own.size[axis] : 1;
        sb_tensor *tensor = input(self, SB_F32, own);
        *tensor = sb_broadcast(*tensor, terms);
    }
    for (int i = 0; i < formula->outputs; i++)
        output(self, SB_F32, result);
    for (int i = 0; i < SB_MAX_CONSTANTS; i++)
        self->launch.constant[i] = fabsf(random_float());
}

void make_map(trial *self, int index) {
    self->launch.primitive = SB_MAP;
    self->launch.formula = index % SB_FORMULA_COUNT;
    sb_shape shape = random_shape(self, (int)random_between(0, 4), 40000);
    formula_operands(self, shape, shape);
}

void make_reduction(trial *self, int index) {
    self->launch.primitive = SB_REDUCE;
    sb_formula formula = index % SB_LAYER_FORMULA_COUNT;
    self->launch.formula = formula == SB_FORMULA_fill ? SB_FORMULA_copy : formula;
    self->launch.combine = random_between(0, 3) ? SB_SUM : SB_MAXIMUM;
    sb_shape terms = random_shape(self, (int)random_between(1, 4), 40000),
             result = {.rank = (int)random_between(0, terms.rank - 1)};
    if (self->tidy && index % 8 == 1) { // two levels of fours
        terms = SB_SHAPE(3, 700, 12);
        result.rank = 1;
    }
    if (!self->tidy && index == 0) { // three levels of chunks
        terms = SB_SHAPE(SB_REDUCE_CHUNK + 3, SB_REDUCE_CHUNK + 1);
        result.rank = 0;
        self->launch.combine = SB_SUM;
    }
    for (int axis = 0; axis < result.rank; axis++)
        result.size[axis] = terms.size[terms.rank - result.rank + axis];
    formula_operands(self, terms, result);
}

void make_window(trial *self, int index) {
    sb_shape image = random_image(awkward_size(self)), result = random_window(&self->launch.geometry, &image, true);
    bool forward = index % 2, maximum = (self->launch.combine = SB_MAXIMUM + index % 3) == SB_MAXIMUM;
    self->launch.primitive = forward ? SB_WINDOW : SB_WINDOW_GRADIENT;
    input(self, SB_F32, forward ? image : result);
    output(self, SB_F32, forward ? result : image);
    if (maximum && forward)
        output(self, SB_I32, result);
    if (maximum && !forward)
        integer_input(self, result, 0, sb_min(image.size[1] * image.size[2], 12));
}

void make_gather(trial *self, int index) {
    int64_t rows = awkward_size(self), width = awkward_size(self), picks = ONE_OF(1, 1, 3, 40);
    bool forward = index % 2;
    self->launch.primitive = forward ? SB_GATHER : SB_GATHER_GRADIENT;
    input(self, SB_F32, SB_SHAPE(rows, forward ? width : picks));
    integer_input(self, SB_SHAPE(rows, picks), -1, width);
    output(self, SB_F32, SB_SHAPE(rows, forward ? picks : width));
}

// Some rows have no entry.
void make_sparse_product(trial *self, int index) {
    int64_t groups = ONE_OF(1, 1, 3), rows = awkward_size(self), height = awkward_size(self);
    int64_t columns = awkward_size(self), entries = index % 4 ? awkward_size(self) : 700;
    self->launch.primitive = SB_SPARSE_PRODUCT;
    sb_tensor *starts = input(self, SB_I32, SB_SHAPE(rows + 1));
    for (int64_t row = 0, start = 0; row <= rows; row++) {
        ((int32_t *)starts->data)[sb_offset_of(starts, row)] = (int32_t)start;
        start = sb_min(start + random_between(0, 2 * entries / rows + 1), entries);
    }
    integer_input(self, SB_SHAPE(entries), 0, height - 1);
    input(self, SB_F32, SB_SHAPE(entries));
    input(self, SB_F32, SB_SHAPE(groups, height, columns));
    output(self, SB_F32, SB_SHAPE(groups, rows, columns));
}

void make_scan(trial *self, int index) {
    sb_shape shape = random_shape(self, 3, 40000);
    self->launch.primitive = SB_SCAN;
    self->launch.combine = index % 2 ? SB_MULTIPLY : SB_SUM;
    input(self, SB_F32, shape);
    output(self, SB_F32, shape);
}

void make_draws(trial *self, int index) {
    self->launch.primitive = SB_RANDOM;
    self->launch.draws.stream.key = random_bits();
    self->launch.draws.time = random_bits();
    // Some cross the point where the counter's low word wraps.
    self->launch.draws.first_index = (index % 2 ? (1ULL << 34) - 100 : 0) + (uint64_t)random_between(0, 50);
    output(self, SB_F32, random_shape(self, 2, 40000));
}

static bool agree(const sb_tensor *tensor, float expected, float got, float tolerance) {
    if (tolerance > 0)
        return fabsf(expected - got) <= tolerance;
    uint32_t bits[2];
    memcpy(&bits[0], &expected, sizeof expected);
    memcpy(&bits[1], &got, sizeof got);
    return bits[0] == bits[1] || (tensor->dtype == SB_F32 && isnan(expected) && isnan(got));
}

static sb_launch with_own_outputs(const trial *self) {
    sb_launch copy = self->launch;
    for (int i = 0; i < copy.output_count; i++) {
        copy.out[i].data = sb_allocate(self->span[i], sizeof(float));
        CHECK(copy.out[i].data, "out of memory");
        memcpy(copy.out[i].data, self->launch.out[i].data, (size_t)self->span[i] * sizeof(float));
    }
    return copy;
}

static void free_tensors(sb_tensor *tensors, int count) {
    for (int i = 0; i < count; i++)
        sb_free(tensors[i].data);
}

void release_trial(trial *self) {
    free_tensors(self->launch.in, self->launch.input_count);
    free_tensors(self->launch.out, self->launch.output_count);
}

int hold_to(const sb_backend *oracle, const contender *contenders, int count, course trials) {
    int inexact = 0;
    for (int index = trials.first; index < trials.end; index++) {
        reseed((uint64_t)index);
        trial self = {.special = trials.tolerance == 0 && index % 5 == 4, .tidy = trials.tidy};
        trials.make(&self, index);
        sb_launch expected = with_own_outputs(&self);
        OK(sb_launch_once(oracle, &expected, NULL, NULL));
        for (const contender *each = contenders; each < contenders + count; each++) {
            sb_launch got = with_own_outputs(&self);
            sb_kernel kernel;
            OK(sb_launch_once(each->backend, &got, each->wish, &kernel));
            inexact += !sb_names_exact_kernel(kernel.choice.name);
            for (int i = 0; i < got.output_count; i++) {
                const float *want = expected.out[i].data, *have = got.out[i].data;
                for (int64_t at = 0; at < self.span[i]; at++)
                    CHECK(agree(&got.out[i], want[at], have[at], trials.tolerance * (1 + fabsf(want[at]))),
                          "trial %d, %s to %s, on %s %s: offset %lld is %a, not %a", index,
                          sb_primitive_names[got.primitive], sb_shape_format(&got.out[i].shape).text,
                          kernel.choice.name, kernel.choice.settings ? kernel.choice.settings : "", (long long)at,
                          have[at], want[at]);
            }
            free_tensors(got.out, got.output_count);
        }
        free_tensors(expected.out, expected.output_count);
        release_trial(&self);
    }
    return inexact;
}
