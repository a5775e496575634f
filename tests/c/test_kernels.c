// Every tuned kernel equals the reference bit for bit, on random shapes and strides, and writes nothing else.
#include <math.h>
#include <stdlib.h>

#include "engine/kernels/contract.h"
#include "tests/c/support.h"

typedef struct {
    sb_launch launch;
    int64_t span[SB_MAX_OUTPUTS];
    bool special; // put in NaNs, infinities, zeros and denormals
} trial;

// Exactly as long as the tensor, so that the sanitizers see any step outside.
static int64_t fill(const trial *self, sb_tensor *tensor, sb_dtype dtype, sb_shape shape) {
    static const float specials[] = {0.0F, -0.0F, 1e-40F, -1e-44F, 1e-25F, 3e38F, INFINITY, -INFINITY, NAN};
    *tensor = sb_dense(NULL, dtype, shape);
    int64_t span = self->launch.primitive == SB_RANDOM ? sb_shape_count(&shape) : random_layout(tensor);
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

static int64_t awkward_size(void) {
    return ONE_OF(1, 1, 2, 3, 5, 6, 7, 8, 13, 16, 17, 31, 33, 48, 64, 67, 97, 131);
}

static void product_of(trial *self, int64_t groups, int64_t m, int64_t n, int64_t k) {
    self->launch.primitive = SB_PRODUCT;
    input(self, SB_F32, groups ? SB_SHAPE(groups, m, k) : SB_SHAPE(m, k));
    input(self, SB_F32, groups ? SB_SHAPE(groups, k, n) : SB_SHAPE(k, n));
    if (random_between(0, 1))
        input(self, SB_F32, SB_SHAPE(n));
    output(self, SB_F32, groups ? SB_SHAPE(groups, m, n) : SB_SHAPE(m, n));
}

static void make_product(trial *self, int index) {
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
    if (index < SB_COUNT(edges)) {
        product_of(self, 0, edges[index][0], edges[index][1], edges[index][2]);
        return;
    }
    int64_t groups = ONE_OF(0, 0, 0, 1, 3), m = awkward_size(), n = awkward_size();
    product_of(self, groups, m, n, awkward_size());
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

static void make_convolution(trial *self, int index) {
    sb_geometry *geometry = &self->launch.geometry;
    bool depthwise = index % 4 == 1;
    geometry->groups = depthwise ? ONE_OF(2, 7, 8, 19, 70) : ONE_OF(1, 1, 1, 2, 3);
    int64_t inputs = depthwise ? 1 : ONE_OF(1, 2, 3, 8, 17),
            outputs = depthwise ? ONE_OF(1, 1, 2) : ONE_OF(1, 3, 8, 17, 35);
    sb_shape image = random_image(inputs * geometry->groups);
    if (index < 6) // enough pixels for the filter's gradient to be cut into blocks
        image = SB_SHAPE(5, 71, 67, (inputs = 1) * (geometry->groups = sb_min(geometry->groups, 7)));
    sb_shape result = random_window(geometry, &image, false);
    result.size[3] = outputs * geometry->groups;
    sb_shape filter = SB_SHAPE(result.size[3], geometry->size[0], geometry->size[1], inputs);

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

static sb_shape random_shape(int rank, int64_t most) {
    sb_shape shape = {.rank = rank};
    do {
        for (int axis = 0; axis < rank; axis++)
            shape.size[axis] = random_between(0, 9) ? awkward_size() : random_between(1000, 2200);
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

static void make_map(trial *self, int index) {
    self->launch.primitive = SB_MAP;
    self->launch.formula = index % SB_FORMULA_COUNT;
    sb_shape shape = random_shape((int)random_between(0, 4), 40000);
    formula_operands(self, shape, shape);
}

static void make_reduction(trial *self, int index) {
    self->launch.primitive = SB_REDUCE;
    self->launch.formula = index % SB_FORMULA_COUNT == SB_FORMULA_fill ? SB_FORMULA_copy : index % SB_FORMULA_COUNT;
    self->launch.combine = random_between(0, 3) ? SB_SUM : SB_MAXIMUM;
    sb_shape terms = random_shape((int)random_between(1, 4), 40000),
             result = {.rank = (int)random_between(0, terms.rank - 1)};
    if (index == 0) { // three levels of chunks
        terms = SB_SHAPE(SB_REDUCE_CHUNK + 3, SB_REDUCE_CHUNK + 1);
        result.rank = 0;
        self->launch.combine = SB_SUM;
    }
    for (int axis = 0; axis < result.rank; axis++)
        result.size[axis] = terms.size[terms.rank - result.rank + axis];
    formula_operands(self, terms, result);
}

static void make_window(trial *self, int index) {
    sb_shape image = random_image(awkward_size()), result = random_window(&self->launch.geometry, &image, true);
    bool forward = index % 2, maximum = (self->launch.combine = SB_MAXIMUM + index % 3) == SB_MAXIMUM;
    self->launch.primitive = forward ? SB_WINDOW : SB_WINDOW_GRADIENT;
    input(self, SB_F32, forward ? image : result);
    output(self, SB_F32, forward ? result : image);
    if (maximum && forward)
        output(self, SB_I32, result);
    if (maximum && !forward)
        integer_input(self, result, 0, sb_min(image.size[1] * image.size[2], 12));
}

static void make_draws(trial *self, int index) {
    self->launch.primitive = SB_RANDOM;
    self->launch.draws.stream.key = random_bits();
    self->launch.draws.time = random_bits();
    // Some cross the point where the counter's low word wraps.
    self->launch.draws.first_index = (index % 2 ? (1ULL << 34) - 100 : 0) + (uint64_t)random_between(0, 50);
    output(self, SB_F32, random_shape(2, 40000));
}

typedef void maker(trial *self, int index);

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

// The workspace starts as NaNs, so that reading what was never written shows.
static void launch_dirty(const sb_backend *backend, const sb_launch *launch) {
    OK(sb_launch_check(launch));
    sb_kernel kernel = backend->choose(backend, launch);
    void *workspace = sb_allocate(kernel.workspace_bytes, 1);
    CHECK(workspace, "out of memory");
    memset(workspace, 0xFF, (size_t)kernel.workspace_bytes);
    OK(kernel.run(backend, launch, (sb_call){.workspace = workspace}));
    sb_free(workspace);
}

static void hold_to(const sb_backend *oracle, sb_backend *const *backends, int backend_count, maker *make, int trials,
                    float tolerance) {
    for (int index = 0; index < trials; index++) {
        reseed((uint64_t)index);
        trial self = {.special = tolerance == 0 && index % 5 == 4};
        make(&self, index);
        sb_launch expected = with_own_outputs(&self);
        launch_dirty(oracle, &expected);
        for (int b = 0; b < backend_count; b++) {
            sb_launch got = with_own_outputs(&self);
            launch_dirty(backends[b], &got);
            for (int i = 0; i < got.output_count; i++) {
                const float *want = expected.out[i].data, *have = got.out[i].data;
                for (int64_t at = 0; at < self.span[i]; at++)
                    CHECK(agree(&got.out[i], want[at], have[at], tolerance * (1 + fabsf(want[at]))),
                          "trial %d, %s to %s, backend %d: offset %lld is %a, not %a", index,
                          sb_primitive_names[got.primitive], sb_shape_format(&got.out[i].shape).text, b, (long long)at,
                          have[at], want[at]);
            }
            free_tensors(got.out, got.output_count);
        }
        free_tensors(expected.out, expected.output_count);
        free_tensors(self.launch.in, self.launch.input_count);
        free_tensors(self.launch.out, self.launch.output_count);
    }
}

static void equal_the_reference(void **state, maker *make, int trials) {
    sb_isa isa = isa_or_skip(state);
    sb_backend *reference, *tuned[2];
    OK(sb_reference_backend(&reference));
    OK(sb_cpu_backend(isa, 1, &tuned[0]));
    OK(sb_cpu_backend(isa, 3, &tuned[1]));
    hold_to(reference, tuned, 2, make, trials, 0);
    sb_backend_destroy(reference);
    sb_backend_destroy(tuned[0]);
    sb_backend_destroy(tuned[1]);
}

TEST(products_equal_the_reference) {
    equal_the_reference(state, make_product, 200);
}

TEST(convolutions_equal_the_reference) {
    equal_the_reference(state, make_convolution, 360);
}

TEST(maps_equal_the_reference) {
    equal_the_reference(state, make_map, 10 * SB_FORMULA_COUNT + 1);
}

TEST(reductions_equal_the_reference) {
    equal_the_reference(state, make_reduction, 8 * SB_FORMULA_COUNT);
}

TEST(windows_equal_the_reference) {
    equal_the_reference(state, make_window, 300);
}

TEST(draws_equal_the_reference) {
    equal_the_reference(state, make_draws, 20);
}

// Too slow for the reference as a whole. A row's result does not depend on the others, so some rows stand for all.
TEST(a_large_product_of_many_blocks_equals_the_reference_row_by_row) {
    sb_backend *reference, *tuned;
    OK(sb_reference_backend(&reference));
    OK(sb_cpu_backend(sb_isa_best(), 3, &tuned));
    reseed(1);
    trial self = {0};
    product_of(&self, 0, 331, 337, SB_LONGEST_CHAIN + 700);
    launch_dirty(tuned, &self.launch);
    for (int64_t row = 0; row < 331; row += 110) {
        float expected[337];
        sb_launch one = self.launch;
        one.in[0].data = (float *)one.in[0].data + row * one.in[0].stride[0];
        one.in[0].shape.size[0] = 1;
        one.out[0] = sb_dense(expected, SB_F32, SB_SHAPE(1, 337));
        OK(sb_launch_once(reference, &one));
        float got[337];
        sb_read_elements(&self.launch.out[0], row * 337, 337, got);
        assert_memory_equal(got, expected, sizeof got);
    }
    free_tensors(self.launch.in, self.launch.input_count);
    free_tensors(self.launch.out, self.launch.output_count);
    sb_backend_destroy(reference);
    sb_backend_destroy(tuned);
}

TEST(openblas_agrees_with_the_reference_up_to_rounding) {
    sb_backend *reference, *vendor;
    if (sb_openblas_backend(sb_isa_best(), 2, &vendor) == SB_UNSUPPORTED)
        skip();
    OK(sb_reference_backend(&reference));
    hold_to(reference, &vendor, 1, make_product, 100, 1e-3F);
    hold_to(reference, &vendor, 1, make_convolution, 180, 1e-3F);
    sb_backend_destroy(reference);
    sb_backend_destroy(vendor);
}

TEST(operands_that_do_not_fit_are_refused) {
    sb_launch product = {.primitive = SB_PRODUCT, .input_count = 2, .output_count = 1};
    product.in[0] = sb_dense(NULL, SB_F32, SB_SHAPE(2, 3));
    product.in[1] = sb_dense(NULL, SB_F32, SB_SHAPE(3, 4));
    product.out[0] = sb_dense(NULL, SB_F32, SB_SHAPE(2, 4));
    OK(sb_launch_check(&product));
    product.in[1].shape.size[0] = 5;
    FAILS_WITH(sb_launch_check(&product), "do not fit");

    sb_launch map = {.primitive = SB_MAP, .formula = SB_FORMULA_relu, .input_count = 1, .output_count = 1};
    map.in[0] = map.out[0] = sb_dense(NULL, SB_F32, SB_SHAPE(0, 3));
    FAILS_WITH(sb_launch_check(&map), "empty");
    map.out[0] = sb_dense(NULL, SB_F32, SB_SHAPE(2, 3));
    map.in[0] = sb_broadcast(sb_dense(NULL, SB_F32, SB_SHAPE(2)), SB_SHAPE(2, 3));
    FAILS_WITH(sb_launch_check(&map), "do not fit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EVERY_ISA(products_equal_the_reference),
        ON_EVERY_ISA(convolutions_equal_the_reference),
        ON_EVERY_ISA(maps_equal_the_reference),
        ON_EVERY_ISA(reductions_equal_the_reference),
        ON_EVERY_ISA(windows_equal_the_reference),
        ON_EVERY_ISA(draws_equal_the_reference),
        cmocka_unit_test(a_large_product_of_many_blocks_equals_the_reference_row_by_row),
        cmocka_unit_test(openblas_agrees_with_the_reference_up_to_rounding),
        cmocka_unit_test(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
