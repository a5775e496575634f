// Each op and its gradient against the float64 oracle, on awkward shapes.
#include <math.h>
#include <stdio.h>

#include "engine/models/layers.h"
#include "engine/ops/ops.h"
#include "tests/c/oracle.h"
#include "tests/c/support.h"

enum { MOST_PROBES = 40, MOST_OUTPUTS = 1 << 18 };

// One op, run forward and backward on its own.
typedef struct {
    sb_arena arena;
    sb_graph graph;
    sb_program program;
    sb_runner runner;
    sb_pass_kind kind;
    sb_layer layer;
    const char *text;
    oracle_case c;
    oracle *truth;
    double *y;
    const float *dy;
} rig;

static const float *read_value(rig *self, sb_value value) {
    sb_tensor tensor = sb_runner_tensor(&self->runner, &self->program, value);
    OK(sb_fetch_tensor(self->runner.backend, &self->arena, &tensor));
    float *values = allocate(&self->arena, sb_shape_count(&tensor.shape), sizeof(float));
    sb_read_elements(&tensor, 0, sb_shape_count(&tensor.shape), values);
    return values;
}

static double *widen(rig *self, const float *values, int64_t count) {
    double *wide = allocate(&self->arena, count, sizeof(double));
    for (int64_t i = 0; i < count; i++)
        wide[i] = values[i];
    return wide;
}

// With no text, the op is the loss.
static const sb_node *build_node(rig *self, sb_shape sample) {
    sb_schema schema = {.arena = &self->arena};
    sb_yaml *list;
    const char *layers = self->text ? sb_arena_format(&self->arena, "[%s, flatten, {linear: 1}]", self->text)
                                    : sb_arena_format(&self->arena, "[{linear: %lld}]", (long long)sample.size[0]);
    OK(sb_yaml_parse(&self->arena, layers, "test", &list));
    OK(sb_schema_expand_variants(&self->arena, list, sb_layer_short_key));
    OK(sb_read_layers(&schema, list, "layers", &self->graph));
    OK(sb_graph_build(&self->arena, &self->graph, sample, 7));
    bool is_gate = self->truth == oracle_gate; // which comes after the layer that makes its factors
    return &self->graph.nodes[self->text ? SB_FIRST_LAYER + is_gate : self->graph.node_count - 1];
}

static void write_program(rig *self, const sb_node *node) {
    sb_layer *layer = &self->layer;
    *layer = (sb_layer){.program = &self->program, .node = node, .kind = &self->kind, .wants_gradient = {true, true}};
    layer->in[0] = layer->in[1] = sb_source_value(&self->graph, SB_INPUT_NODE, self->c.samples);
    layer->in[1].buffer = SB_REGION_OPTIMIZER;
    if (node->op == &sb_gate_op)
        layer->in[0] = sb_reshaped(layer->in[0], SB_SHAPE(self->c.samples, 1, 1, self->c.channels));
    if (!self->text)
        layer->in[1] = sb_source_value(&self->graph, SB_LABEL_NODE, self->c.samples);
    for (int i = 0; i < node->parameter_count; i++) {
        layer->parameter[i] = sb_parameter_value(&node->parameters[i]);
        layer->parameter_gradient[i] = sb_parameter_gradient(&node->parameters[i]);
    }
    sb_begin_op(&self->program, SB_PHASE_FORWARD, "op", "op", "");
    node->op->forward(layer);
    layer->out_gradient = sb_in_region(SB_REGION_OTHER_GRADIENTS, 0, SB_F32, layer->out.tensor.shape, "dy");
    node->op->backward(layer);
}

static void fill_region(rig *self, sb_region region, const void *elements, int64_t count) {
    void **memory = &self->runner.region[region];
    OK(sb_device_allocate(self->runner.backend, count * SB_ELEMENT_BYTES, memory));
    OK(sb_device_copy(self->runner.backend, *memory, elements, count * SB_ELEMENT_BYTES, SB_TO_DEVICE));
}

static void run_op(rig *self, const sb_backend *backend, float shift, float scale) {
    oracle_case *c = &self->c;
    sb_shape sample = c->rows ? SB_SHAPE(c->rows, c->columns, c->channels) : SB_SHAPE(c->channels);
    c->rows = sb_max(c->rows, 1);
    c->columns = sb_max(c->columns, 1);
    self->kind = (sb_pass_kind){c->samples, c->samples, true, true};
    const sb_node *node = build_node(self, sample);
    write_program(self, node);

    int64_t count = c->samples * sb_shape_count(&sample);
    float *x = random_floats(&self->arena, count),
          *dy = random_floats(&self->arena, sb_shape_count(&self->layer.out.tensor.shape));
    int32_t *labels = allocate(&self->arena, c->samples, sizeof *labels);
    for (int64_t i = 0; i < count; i++)
        x[i] = shift + scale * x[i];
    for (int64_t i = 0; i < c->samples; i++)
        labels[i] = (int32_t)random_between(0, c->channels - 1);
    dy[0] = self->text ? dy[0] : 1; // nothing comes after the loss
    float *second = random_floats(&self->arena, count);
    int64_t weights = self->graph.weight_floats, buffers = self->graph.buffer_floats;
    self->runner = (sb_runner){.backend = backend};
    fill_region(self, SB_REGION_IMAGES, x, count);
    fill_region(self, SB_REGION_LABELS, labels, c->samples);
    fill_region(self, SB_REGION_OPTIMIZER, second, count);
    fill_region(self, SB_REGION_WEIGHTS, random_floats(&self->arena, weights), weights);
    fill_region(self, SB_REGION_GRADIENTS, random_floats(&self->arena, weights), weights);
    fill_region(self, SB_REGION_BUFFERS,
                node->op == &sb_frozen_batch_norm_op ? random_floats(&self->arena, buffers)
                                                     : allocate(&self->arena, buffers, sizeof(float)),
                buffers);
    fill_region(self, SB_REGION_OTHER_GRADIENTS, dy, sb_shape_count(&self->layer.out.tensor.shape));
    void *memory;
    OK(sb_runner_prepare(&self->runner, &self->program));
    OK(sb_device_allocate(backend, self->runner.memory_bytes, &memory));
    self->runner.memory = memory;
    OK(sb_runner_run(&self->runner, &self->program));

    self->dy = dy;
    self->y = allocate(&self->arena, MOST_OUTPUTS, sizeof(double));
    c->labels = labels;
    c->x = widen(self, x, count);
    c->second = widen(self, second, count);
    for (int i = 0; i < node->parameter_count; i++)
        c->parameter[i] =
            widen(self, read_value(self, self->layer.parameter[i]), sb_shape_count(&node->parameters[i].shape));
    if (node->op == &sb_dropout_op)
        c->mask = read_value(self, self->layer.saved[0]);
}

static double magnitude(const float *values, int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (double)values[i] * values[i];
    return sqrt(squares / (double)count);
}

// The derivative of sum(y * dy) by one number that the oracle reads.
static double slope(rig *self, double *number) {
    const double original = *number, nudge = 1e-7;
    *number = original + nudge;
    int64_t count = self->truth(&self->c, self->y);
    double *below = self->y + count, sum = 0;
    *number = original - nudge;
    self->truth(&self->c, below);
    *number = original;
    for (int64_t i = 0; i < count; i++)
        sum += (self->y[i] - below[i]) / (2 * nudge) * self->dy[i];
    return sum;
}

static void check_gradient(rig *self, const char *what, sb_value gradient, double *numbers, double tolerance) {
    int64_t count = sb_shape_count(&gradient.tensor.shape);
    const float *got = read_value(self, gradient);
    double allowed = tolerance * magnitude(got, count) + 1e-6;
    for (int64_t probe = 0; probe < sb_min(count, MOST_PROBES); probe++) {
        int64_t i = count <= MOST_PROBES || probe == 0 ? probe : probe == 1 ? count - 1 : random_between(0, count - 1);
        double expected = slope(self, &numbers[i]);
        CHECK(fabs(got[i] - expected) <= allowed, "%s: %s gradient %lld is %g, not %g", self->layer.node->arguments,
              what, (long long)i, got[i], expected);
    }
}

// A share of each tensor's typical size: some tens of float32's rounding errors.
static const double usual_tolerance = 1e-5;

static void check_against_oracle(rig *self, double tolerance) {
    const sb_layer *layer = &self->layer;
    int64_t count = sb_shape_count(&layer->out.tensor.shape);
    CHECK(2 * count <= MOST_OUTPUTS, "the case is too large");
    assert_int_equal(self->truth(&self->c, self->y), count);
    const float *y = read_value(self, layer->out);
    double allowed = tolerance * magnitude(y, count) + 1e-7;
    for (int64_t i = 0; i < count; i++)
        CHECK(fabs(y[i] - self->y[i]) <= allowed, "%s: output %lld is %g, not %g", layer->node->arguments, (long long)i,
              y[i], self->y[i]);

    check_gradient(self, "input", layer->in_gradient[0], self->c.x, tolerance);
    if (layer->node->op->second_key)
        check_gradient(self, "second input", layer->in_gradient[1], self->c.second, tolerance);
    for (int i = 0; sb_learns(layer, i); i++)
        check_gradient(self, layer->node->parameters[i].name, layer->parameter_gradient[i], self->c.parameter[i],
                       tolerance);
}

static sb_backend *backends[2]; // the reference and the best tuned one; or a GPU

typedef struct {
    float shift, scale; // of the inputs
    double tolerance;
    void (*also)(rig *self);
} variation;

static void check_varied(const char *text, oracle *truth, oracle_case c, variation how) {
    if (!backends[0])
        backends[0] = gpu_or_skip(SB_MODE_EXACT);
    for (int i = 0; i < SB_COUNT(backends) && backends[i]; i++) {
        reseed(11);
        rig self = {.text = text, .truth = truth, .c = c};
        run_op(&self, backends[i], how.shift, how.scale ? how.scale : 1);
        check_against_oracle(&self, how.tolerance ? how.tolerance : usual_tolerance);
        if (how.also)
            how.also(&self);
        for (int region = 0; region < SB_REGION_COUNT; region++)
            sb_device_free(backends[i], self.runner.region[region]);
        sb_device_free(backends[i], self.runner.memory);
        sb_program_release(&self.program);
        sb_arena_release(&self.arena);
    }
}

static void check(const char *text, oracle *truth, oracle_case c) {
    check_varied(text, truth, c, (variation){0});
}

// Samples, rows, columns and channels; with no rows, vectors.
static const oracle_case shapes[] = {{1, 1, 1, 1}, {2, 0, 0, 1},   {3, 0, 0, 37},
                                     {1, 7, 5, 3}, {5, 3, 11, 17}, {2, 23, 29, 67}};

static const char *describe_window(char text[256], const char *op, const oracle_case *c, const char *more) {
    snprintf(text, 256, "{%s: {kernel: [%d, %d], stride: [%d, %d], padding: [%d, %d], %s}}", op, (int)c->kernel[0],
             (int)c->kernel[1], (int)c->stride[0], (int)c->stride[1], (int)c->padding[0], (int)c->padding[1], more);
    return text;
}

TEST(conv_agrees) {
    // The shape, then outputs, kernel, stride, padding, dilation, groups and bias.
    static const oracle_case cases[] = {
        {1, 1, 1, 1, 1, {1, 1}, {1, 1}, {0, 0}, {1, 1}, 1, true},
        {2, 7, 5, 3, 5, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1, true},
        {3, 11, 13, 7, 17, {3, 5}, {2, 3}, {1, 2}, {1, 1}, 1, false},
        {2, 8, 8, 6, 9, {2, 2}, {3, 3}, {0, 0}, {1, 1}, 3, true},    // pixels that nothing reads
        {2, 9, 7, 19, 19, {3, 3}, {2, 2}, {1, 1}, {1, 1}, 19, true}, // depthwise
        {1, 7, 7, 5, 10, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 5, false},
        {2, 13, 11, 2, 3, {3, 2}, {2, 2}, {3, 0}, {2, 3}, 1, true},
        {1, 2, 3, 3, 2, {1, 1}, {1, 1}, {2, 2}, {1, 1}, 1, true},   // windows wholly in the padding
        {1, 3, 3, 577, 2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1, true}, // a forward sum of several blocks
        {1, 3, 3, 2, 577, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1, true}, // the same for the input's gradient
        {3, 43, 41, 1, 2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1, true}, // and for the filter's
    };
    for (const oracle_case *c = cases; c < cases + SB_COUNT(cases); c++) {
        char text[256], more[128];
        snprintf(more, sizeof more, "channels: %d, dilation: [%d, %d], groups: %d, bias: %s", (int)c->outputs,
                 (int)c->dilation[0], (int)c->dilation[1], (int)c->groups, c->bias ? "true" : "false");
        check(describe_window(text, "conv", c, more), oracle_conv, *c);
    }
}

TEST(linear_agrees) {
    static const int64_t cases[][3] = {{1, 1, 1}, {7, 13, 17}, {1, 131, 67}, {67, 3, 1}, {2, 5303, 3}, {5303, 2, 3}};
    for (int i = 0; i < SB_COUNT(cases); i++) {
        char text[64];
        snprintf(text, sizeof text, "{linear: {features: %d, bias: %s}}", (int)cases[i][2], i == 2 ? "false" : "true");
        check(text, oracle_linear, (oracle_case){cases[i][0], 0, 0, cases[i][1], cases[i][2], .bias = i != 2});
    }
}

// They began at zero, and the momentum is 0.25.
static void check_running_statistics(rig *self) {
    const float *means = read_value(self, self->layer.parameter[2]),
                *variances = read_value(self, self->layer.parameter[3]);
    double n = (double)(self->c.samples * self->c.rows * self->c.columns);
    for (int64_t channel = 0; channel < self->c.channels; channel++) {
        double mean, variance;
        oracle_moments(&self->c, channel, &mean, &variance);
        assert_true(fabs(means[channel] - 0.25 * mean) <= 1e-6 * (1 + fabs(mean)));
        assert_true(fabs(variances[channel] - 0.25 * variance * n / (n - 1)) <= 1e-6);
    }
}

TEST(batch_norm_agrees) {
    for (int i = 1; i < SB_COUNT(shapes); i++) {
        oracle_case c = shapes[i];
        c.eps = 0.01;
        check_varied("{batch_norm: {eps: 0.01, momentum: 0.25}}", oracle_batch_norm, c,
                     (variation){.also = check_running_statistics});
    }
}

// The mean itself is only good to 1e-5 here. The mean of squares minus the squared mean would be off by 1e-3.
TEST(batch_norm_keeps_the_variance_of_inputs_far_from_zero) {
    check_varied("batch_norm", oracle_batch_norm, (oracle_case){5, 7, 7, 3, .eps = 1e-5},
                 (variation){.shift = 100, .tolerance = 1e-4});
}

TEST(pools_agree) {
    static const oracle_case cases[] = {
        {1, 1, 1, 1, 0, {1, 1}, {1, 1}, {0, 0}, {1, 1}},   {2, 7, 9, 3, 0, {2, 2}, {2, 2}, {0, 0}, {1, 1}},
        {3, 11, 7, 17, 0, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, {1, 5, 13, 8, 0, {2, 5}, {1, 3}, {1, 2}, {1, 1}},
        {2, 8, 8, 5, 0, {2, 2}, {3, 3}, {0, 0}, {1, 1}},
    };
    for (int i = 0; i < SB_COUNT(cases); i++) {
        char text[256];
        oracle_case c = cases[i];
        check(describe_window(text, "max_pool", &c, ""), oracle_max_pool, c);
        check(describe_window(text, "avg_pool", &c, "count_include_pad: false"), oracle_avg_pool, c);
        c.count_padding = true;
        check(describe_window(text, "avg_pool", &c, ""), oracle_avg_pool, c);
        check("global_avg_pool", oracle_avg_pool,
              (oracle_case){c.samples, c.rows, c.columns, c.channels, 0, {c.rows, c.columns}, {1, 1}, {0, 0}, {1, 1}});
    }
}

TEST(relu_flatten_and_add_agree) {
    for (int i = 0; i < SB_COUNT(shapes); i++) {
        check("relu", oracle_relu, shapes[i]);
        check("flatten", oracle_flatten, shapes[i]);
        check("{add: input}", oracle_add, shapes[i]);
    }
}

// The variances are random too, so eps must make up for those below zero.
TEST(frozen_batch_norm_agrees) {
    for (int i = 0; i < SB_COUNT(shapes); i++) {
        oracle_case c = shapes[i];
        c.eps = 2;
        check("{frozen_batch_norm: {eps: 2}}", oracle_frozen_batch_norm, c);
    }
}

TEST(hard_activations_agree_on_both_sides_of_their_bends) {
    for (int i = 0; i < SB_COUNT(shapes); i++) {
        check_varied("hard_sigmoid", oracle_hard_sigmoid, shapes[i], (variation){.scale = 5});
        check_varied("hard_swish", oracle_hard_swish, shapes[i], (variation){.scale = 5});
    }
}

TEST(gate_agrees) {
    for (int i = 0; i < SB_COUNT(shapes); i++)
        if (shapes[i].rows > 0)
            check("global_avg_pool, {gate: input}", oracle_gate, shapes[i]);
    check("global_avg_pool, {gate: input}", oracle_gate, (oracle_case){2, 33, 35, 5}); // a sum of several chunks
}

static void check_mask(rig *self) {
    int64_t count = sb_shape_count(&self->layer.out.tensor.shape), dropped = 0;
    for (int64_t i = 0; i < count; i++) {
        dropped += self->c.mask[i] == 0;
        assert_true(self->c.mask[i] == 0 || self->c.mask[i] == (float)(1 / 0.7));
    }
    assert_true(fabs((double)dropped - 0.3 * (double)count) <= 4 * sqrt(0.21 * (double)count));
}

TEST(dropout_agrees_and_drops_its_share) {
    for (int i = 0; i < SB_COUNT(shapes); i++)
        check_varied("{dropout: 0.3}", oracle_dropout, shapes[i], (variation){.also = check_mask});
}

TEST(cross_entropy_agrees) {
    static const int64_t cases[][2] = {{1, 1}, {1, 2}, {7, 10}, {67, 3}, {3, 1031}};
    for (int i = 0; i < SB_COUNT(cases); i++) {
        oracle_case c = {.samples = cases[i][0], .channels = cases[i][1]};
        check_varied(NULL, oracle_cross_entropy, c, (variation){.scale = 4});
        check_varied(NULL, oracle_cross_entropy, c, (variation){.shift = 200, .scale = 4}); // exp would overflow
    }
}

static int open_backends(void **state) {
    (void)state;
    return sb_reference_backend(&backends[0]) != SB_OK || sb_cpu_backend(sb_isa_best(), 2, &backends[1]) != SB_OK;
}

static int close_backends(void **state) {
    (void)state;
    sb_backend_destroy(backends[0]);
    sb_backend_destroy(backends[1]);
    return 0;
}

// With the argument "cuda", on the GPU.
int main(int count, char **words) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conv_agrees),
        cmocka_unit_test(linear_agrees),
        cmocka_unit_test(batch_norm_agrees),
        cmocka_unit_test(batch_norm_keeps_the_variance_of_inputs_far_from_zero),
        cmocka_unit_test(pools_agree),
        cmocka_unit_test(relu_flatten_and_add_agree),
        cmocka_unit_test(frozen_batch_norm_agrees),
        cmocka_unit_test(hard_activations_agree_on_both_sides_of_their_bends),
        cmocka_unit_test(gate_agrees),
        cmocka_unit_test(dropout_agrees_and_drops_its_share),
        cmocka_unit_test(cross_entropy_agrees),
    };
    return cmocka_run_group_tests(tests, count > 1 && sb_equal(words[1], "cuda") ? NULL : open_backends,
                                  close_backends);
}
