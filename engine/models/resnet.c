#include "engine/models/resnet.h"

enum { BOTTLENECK_DEPTH = 50, EXPANSION = 4 };

static const sb_field fields[] = {
    {"width", SB_FIELD_INTEGER, offsetof(sb_resnet, width), "64", .least = 1, .most = 1024},
    {"frozen_batch_norm", SB_FIELD_FLAG, offsetof(sb_resnet, frozen_batch_norm), .fallback = "false"},
    {0},
};

// The trunk so far.
typedef struct {
    sb_builder *builder;
    const sb_op *norm;
    int64_t end, channels;
} trunk;

// SCOPEconvN and SCOPEbnN
static int64_t add_conv_and_norm(const trunk *self, const char *scope, int number, int64_t input, sb_conv_shape shape) {
    sb_builder *builder = self->builder;
    int64_t conv = sb_add_conv(builder, SB_NAME(builder, "%sconv%d", scope, number), input, shape);
    return sb_add_plain(builder, self->norm, SB_NAME(builder, "%sbn%d", scope, number), conv);
}

static void add_block(trunk *self, const char *scope, bool is_bottleneck, int64_t width, int64_t stride) {
    sb_builder *builder = self->builder;
    // A bottleneck's stride is on its 3x3 convolution, which makes this "version 1.5".
    const sb_conv_shape basic[] = {{width, 3, stride}, {width, 3, 1}};
    const sb_conv_shape bottleneck[] = {{width, 1, 1}, {width, 3, stride}, {width * EXPANSION, 1, 1}};
    const sb_conv_shape *shapes = is_bottleneck ? bottleneck : basic;
    int count = is_bottleneck ? 3 : 2;
    int64_t main = self->end, shortcut = self->end, channels = shapes[count - 1].channels;
    for (int i = 1; i <= count; i++) {
        main = add_conv_and_norm(self, scope, i, main, shapes[i - 1]);
        if (i < count)
            main = sb_add_plain(builder, &sb_relu_op, SB_NAME(builder, "%srelu%d", scope, i), main);
    }
    if (stride != 1 || channels != self->channels) {
        shortcut = sb_add_conv(builder, SB_NAME(builder, "%sdownsample.0", scope), shortcut,
                               (sb_conv_shape){channels, 1, stride});
        shortcut = sb_add_plain(builder, self->norm, SB_NAME(builder, "%sdownsample.1", scope), shortcut);
    }
    int64_t sum = sb_add_pair(builder, &sb_add_op, SB_NAME(builder, "%sadd", scope), main, shortcut);
    self->end = sb_add_plain(builder, &sb_relu_op, SB_NAME(builder, "%srelu%d", scope, count), sum);
    self->channels = channels;
}

static int count_blocks(int64_t depth, int stage) {
    static const int usual[SB_RESNET_STAGES] = {3, 4, 6, 3};
    return depth == 18 ? 2 : depth == 101 && stage == 2 ? 23 : usual[stage];
}

int64_t sb_resnet_channels(const sb_resnet *resnet, int stage) {
    return (resnet->width << stage) * (resnet->depth >= BOTTLENECK_DEPTH ? EXPANSION : 1);
}

void sb_add_resnet_trunk(sb_builder *builder, const sb_resnet *resnet, const char *prefix, int64_t input,
                         int64_t ends[SB_RESNET_STAGES]) {
    trunk self = {builder, resnet->frozen_batch_norm ? &sb_frozen_batch_norm_op : &sb_batch_norm_op,
                  .channels = resnet->width};
    builder->graph->trunk_prefix = prefix;
    bool freezes = builder->freezes;
    builder->freezes = freezes || resnet->frozen_stages > 0;
    self.end = add_conv_and_norm(&self, prefix, 1, input, (sb_conv_shape){resnet->width, 7, 2});
    self.end = sb_add_plain(builder, &sb_relu_op, SB_NAME(builder, "%srelu", prefix), self.end);
    self.end = sb_add_layer(builder, &sb_max_pool_op, SB_NAME(builder, "%smaxpool", prefix), self.end,
                            "kernel: 3, stride: 2, padding: 1");
    for (int stage = 0; stage < SB_RESNET_STAGES; stage++) {
        builder->freezes = freezes || resnet->frozen_stages > stage + 1;
        for (int block = 0; block < count_blocks(resnet->depth, stage); block++)
            add_block(&self, SB_NAME(builder, "%slayer%d.%d.", prefix, stage + 1, block),
                      resnet->depth >= BOTTLENECK_DEPTH, resnet->width << stage, stage > 0 && block == 0 ? 2 : 1);
        ends[stage] = self.end;
    }
    builder->freezes = freezes;
}

static sb_status write_classifier(sb_builder *builder, const sb_model *model, const sb_dataset *dataset) {
    (void)dataset;
    sb_resnet resnet = *(const sb_resnet *)model->settings;
    resnet.depth = model->type->variant;
    int64_t ends[SB_RESNET_STAGES];
    sb_add_resnet_trunk(builder, &resnet, "", SB_INPUT_NODE, ends);
    int64_t node = sb_add_plain(builder, &sb_global_avg_pool_op, "avgpool", ends[SB_RESNET_STAGES - 1]);
    node = sb_add_plain(builder, &sb_flatten_op, "flatten", node);
    node = sb_add_layer(builder, &sb_linear_op, "fc", node, "features: %lld", (long long)model->classes);
    sb_node_at(builder, node)->is_head = true;
    sb_add_pair(builder, &sb_cross_entropy_op, "loss", node, SB_LABEL_NODE);
    return SB_OK;
}

const sb_model_type sb_resnet18 = {"resnet18", fields, sizeof(sb_resnet), write_classifier, 18};
const sb_model_type sb_resnet34 = {"resnet34", fields, sizeof(sb_resnet), write_classifier, 34};
const sb_model_type sb_resnet50 = {"resnet50", fields, sizeof(sb_resnet), write_classifier, 50};
const sb_model_type sb_resnet101 = {"resnet101", fields, sizeof(sb_resnet), write_classifier, 101};
