#include "engine/models/mobilenet.h"

#include "base/integers.h"
#include "base/numbers.h"

enum { SMALL, LARGE };
enum { PLAIN, EXCITES = 1, HARD = 2 }; // HARD: hard-swish in place of ReLU
enum { STEM_CHANNELS = 16, CHANNEL_UNIT = 8, SQUEEZE = 4, LAST_EXPANSION = 6 };

typedef struct {
    double width_multiplier, dropout, eps;
    bool frozen_batch_norm;
} settings;

static const sb_field fields[] = {
    {"width_multiplier", SB_FIELD_REAL, offsetof(settings, width_multiplier), "1", .least = 0, .most = 16,
     .above_least = true},
    {"dropout", SB_FIELD_REAL, offsetof(settings, dropout), "0.2", .least = 0, .most = 1},
    {"batch_norm_eps", SB_FIELD_REAL, offsetof(settings, eps), "1e-3", .least = 0, .most = FLT_MAX,
     .above_least = true},
    {"frozen_batch_norm", SB_FIELD_FLAG, offsetof(settings, frozen_batch_norm), .fallback = "false"},
    {0},
};

typedef struct {
    int kernel, expanded, channels, stride, traits;
} block;

// Tables 2 and 1 of "Searching for MobileNetV3".
static const block small_blocks[] = {
    {3, 16, 16, 2, EXCITES},         {3, 72, 24, 2, PLAIN},           {3, 88, 24, 1, PLAIN},
    {5, 96, 40, 2, EXCITES | HARD},  {5, 240, 40, 1, EXCITES | HARD}, {5, 240, 40, 1, EXCITES | HARD},
    {5, 120, 48, 1, EXCITES | HARD}, {5, 144, 48, 1, EXCITES | HARD}, {5, 288, 96, 2, EXCITES | HARD},
    {5, 576, 96, 1, EXCITES | HARD}, {5, 576, 96, 1, EXCITES | HARD},
};

static const block large_blocks[] = {
    {3, 16, 16, 1, PLAIN},
    {3, 64, 24, 2, PLAIN},
    {3, 72, 24, 1, PLAIN},
    {5, 72, 40, 2, EXCITES},
    {5, 120, 40, 1, EXCITES},
    {5, 120, 40, 1, EXCITES},
    {3, 240, 80, 2, HARD},
    {3, 200, 80, 1, HARD},
    {3, 184, 80, 1, HARD},
    {3, 184, 80, 1, HARD},
    {3, 480, 112, 1, EXCITES | HARD},
    {3, 672, 112, 1, EXCITES | HARD},
    {5, 672, 160, 2, EXCITES | HARD},
    {5, 960, 160, 1, EXCITES | HARD},
    {5, 960, 160, 1, EXCITES | HARD},
};

static const struct {
    const block *blocks;
    int count, hidden_features;
} designs[] = {
    [SMALL] = {small_blocks, SB_COUNT(small_blocks), 1024},
    [LARGE] = {large_blocks, SB_COUNT(large_blocks), 1280},
};

// The network so far.
typedef struct {
    sb_builder *builder;
    const settings *settings;
    int64_t end, channels;
    const char *scope, *timm_scope; // of the block
    int parts, norms;               // in the block
} network;

// To the nearest multiple of the unit, but upwards if that would lose more than a tenth.
static int64_t round_channels(double channels) {
    int64_t rounded = sb_max((int64_t)(channels + CHANNEL_UNIT / 2.0) / CHANNEL_UNIT, 1) * CHANNEL_UNIT;
    return (double)rounded < 0.9 * channels ? rounded + CHANNEL_UNIT : rounded;
}

static int64_t scaled(const network *self, int channels) {
    return round_channels(channels * self->settings->width_multiplier);
}

static void enter(network *self, const char *scope, const char *timm_scope) {
    self->scope = scope;
    self->timm_scope = timm_scope;
    self->parts = self->norms = 0;
}

static void call_in_timm(const network *self, int64_t node, const char *name) {
    sb_node_at(self->builder, node)->alias = SB_NAME(self->builder, "%s%s", self->timm_scope, name);
}

// A convolution, its batch norm and maybe an activation, as PART.0, PART.1 and PART.2.
static void add_unit(network *self, const char *part, const char *timm_name, sb_conv_shape shape,
                     const sb_op *activation) {
    sb_builder *builder = self->builder;
    bool is_frozen = self->settings->frozen_batch_norm;
    self->end = sb_add_conv(builder, SB_NAME(builder, "%s.0", part), self->end, shape);
    call_in_timm(self, self->end, timm_name);
    self->end = sb_add_layer(builder, is_frozen ? &sb_frozen_batch_norm_op : &sb_batch_norm_op,
                             SB_NAME(builder, "%s.1", part), self->end, "eps: %s%s",
                             sb_format_real(self->settings->eps).text, is_frozen ? "" : ", momentum: 0.01");
    call_in_timm(self, self->end, SB_NAME(builder, "bn%d", ++self->norms));
    if (activation)
        self->end = sb_add_plain(builder, activation, SB_NAME(builder, "%s.2", part), self->end);
    self->channels = shape.channels;
}

static const char *next_part(network *self) {
    return SB_NAME(self->builder, "%s.block.%d", self->scope, self->parts++);
}

static void add_excitation(network *self, const char *part) {
    sb_builder *builder = self->builder;
    int64_t quarter = self->channels / SQUEEZE;
    int64_t node = sb_add_plain(builder, &sb_global_avg_pool_op, SB_NAME(builder, "%s.avgpool", part), self->end);
    node = sb_add_conv(builder, SB_NAME(builder, "%s.fc1", part), node,
                       (sb_conv_shape){round_channels((double)quarter), 1, 1, .bias = true});
    call_in_timm(self, node, "se.conv_reduce");
    node = sb_add_plain(builder, &sb_relu_op, SB_NAME(builder, "%s.activation", part), node);
    node = sb_add_conv(builder, SB_NAME(builder, "%s.fc2", part), node,
                       (sb_conv_shape){self->channels, 1, 1, .bias = true});
    call_in_timm(self, node, "se.conv_expand");
    node = sb_add_plain(builder, &sb_hard_sigmoid_op, SB_NAME(builder, "%s.scale_activation", part), node);
    self->end = sb_add_pair(builder, &sb_gate_op, SB_NAME(builder, "%s.gate", part), node, self->end);
}

static void add_block(network *self, const block *design) {
    const sb_op *activation = design->traits & HARD ? &sb_hard_swish_op : &sb_relu_op;
    int64_t input = self->end, input_channels = self->channels, expanded = scaled(self, design->expanded);
    bool expands = expanded != input_channels;
    if (expands)
        add_unit(self, next_part(self), "conv_pw", (sb_conv_shape){expanded, 1, 1}, activation);
    add_unit(self, next_part(self), "conv_dw", (sb_conv_shape){expanded, design->kernel, design->stride, expanded},
             activation);
    if (design->traits & EXCITES)
        add_excitation(self, next_part(self));
    add_unit(self, next_part(self), expands ? "conv_pwl" : "conv_pw",
             (sb_conv_shape){scaled(self, design->channels), 1, 1}, NULL);
    if (design->stride == 1 && self->channels == input_channels)
        self->end =
            sb_add_pair(self->builder, &sb_add_op, SB_NAME(self->builder, "%s.add", self->scope), self->end, input);
}

// timm counts blocks within stages, and a stage is a run of blocks with the same channels.
static void add_features(network *self, const block *blocks, int count) {
    sb_builder *builder = self->builder;
    enter(self, "features.0", "");
    add_unit(self, self->scope, "conv_stem", (sb_conv_shape){scaled(self, STEM_CHANNELS), 3, 2}, &sb_hard_swish_op);
    int stage = 0;
    for (int i = 0, first = 0; i < count; i++) {
        if (blocks[i].channels != blocks[first].channels) {
            stage++;
            first = i;
        }
        enter(self, SB_NAME(builder, "features.%d", i + 1), SB_NAME(builder, "blocks.%d.%d.", stage, i - first));
        add_block(self, &blocks[i]);
    }
    enter(self, SB_NAME(builder, "features.%d", count + 1), SB_NAME(builder, "blocks.%d.0.", stage + 1));
    add_unit(self, self->scope, "conv", (sb_conv_shape){LAST_EXPANSION * self->channels, 1, 1}, &sb_hard_swish_op);
}

static int64_t add_linear(sb_builder *builder, const char *name, const char *timm_name, int64_t input,
                          int64_t features) {
    int64_t node = sb_add_layer(builder, &sb_linear_op, name, input, "features: %lld", (long long)features);
    sb_node_at(builder, node)->alias = timm_name;
    return sb_start_with(builder, node, (sb_start){SB_START_NORMAL, 0.01}, (sb_start){SB_START_CONSTANT});
}

static sb_status write_classifier(sb_builder *builder, const sb_model *model, const sb_dataset *dataset) {
    (void)dataset;
    network self = {builder, model->settings, SB_INPUT_NODE};
    int size = model->type->variant;
    add_features(&self, designs[size].blocks, designs[size].count);
    int64_t node = sb_add_plain(builder, &sb_global_avg_pool_op, "avgpool", self.end);
    node = sb_add_plain(builder, &sb_flatten_op, "flatten", node);
    node = add_linear(builder, "classifier.0", "conv_head", node, scaled(&self, designs[size].hidden_features));
    node = sb_add_plain(builder, &sb_hard_swish_op, "classifier.1", node);
    node = sb_add_layer(builder, &sb_dropout_op, "classifier.2", node, "p: %s",
                        sb_format_real(self.settings->dropout).text);
    node = add_linear(builder, "classifier.3", "classifier", node, model->classes);
    sb_node_at(builder, node)->is_head = true;
    sb_add_pair(builder, &sb_cross_entropy_op, "loss", node, SB_LABEL_NODE);
    if (self.settings->eps != 1e-5)
        builder->graph->alias_warning =
            "timm trains this model with another batch norm; add --set model.batch_norm_eps=1e-5";
    return SB_OK;
}

const sb_model_type sb_mobilenet_v3_small = {"mobilenet_v3_small", fields, sizeof(settings), write_classifier, SMALL};
const sb_model_type sb_mobilenet_v3_large = {"mobilenet_v3_large", fields, sizeof(settings), write_classifier, LARGE};
