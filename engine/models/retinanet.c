#include "engine/models/retinanet.h"

#include <math.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "engine/data/view.h"
#include "engine/math/host.h"
#include "engine/models/resnet.h"
#include "engine/ops/detection.h"

enum { LATERALS = 3, PRETRAINED_FROZEN_STAGES = 2 };
static const double head_deviation = 0.01, prior = 0.01; // the chance that an untrained head gives each class

typedef struct {
    const char *backbone;
    sb_resnet resnet;
    int64_t channels, head_convs;
    sb_detector detector;
    sb_anchor_loss loss;
} settings;

#define AT(member) offsetof(settings, member)
#define SHARE .least = 0, .most = 1

static const sb_field fields[] = {
    {"backbone", SB_FIELD_TEXT, AT(backbone), .fallback = "resnet50"},
    {"width", SB_FIELD_INTEGER, AT(resnet.width), "64", .least = 1, .most = 1024},
    {"frozen_batch_norm", SB_FIELD_FLAG, AT(resnet.frozen_batch_norm), .fallback = "null"},
    {"frozen_stages", SB_FIELD_INTEGER, AT(resnet.frozen_stages), "null", .least = 0, .most = SB_RESNET_STAGES + 1,
     .role = SB_ROLE_FROZEN},
    {"channels", SB_FIELD_INTEGER, AT(channels), "256", .least = 1, .most = 4096},
    {"head_convs", SB_FIELD_INTEGER, AT(head_convs), "4", .least = 0, .most = 16},
    {"anchor_size", SB_FIELD_INTEGER, AT(detector.anchors.size), "32", .least = 2, .most = 1024},
    {"anchor_scales", SB_FIELD_INTEGER, AT(detector.anchors.scales), "3", .least = 1, .most = SB_MOST_SCALES},
    {"anchor_ratios", SB_FIELD_REALS, AT(detector.anchors.ratios), "[0.5, 1, 2]", .least = 0.01, .most = 100},
    {"foreground_iou", SB_FIELD_REAL, AT(detector.matching.foreground), "0.5", SHARE, .above_least = true},
    {"background_iou", SB_FIELD_REAL, AT(detector.matching.background), "0.4", SHARE, .above_least = true},
    {"focal_alpha", SB_FIELD_REAL, AT(loss.alpha), "0.25", SHARE},
    {"focal_gamma", SB_FIELD_REAL, AT(loss.gamma), "2", .least = 0, .most = 16},
    {"smooth_l1_beta", SB_FIELD_REAL, AT(loss.beta), "0", .least = 0, .most = 1000},
    // Only evaluations read these, and through them early stopping.
    {"score_threshold", SB_FIELD_REAL, AT(detector.decoding.score_threshold), "0.05", SHARE, .below_most = true,
     .role = SB_ROLE_STOPPING},
    {"max_candidates", SB_FIELD_INTEGER, AT(detector.decoding.candidates), "1000", .least = 1, .most = 1e5,
     .role = SB_ROLE_STOPPING},
    {"nms_iou", SB_FIELD_REAL, AT(detector.decoding.nms_overlap), "0.5", SHARE, .role = SB_ROLE_STOPPING},
    {"max_detections", SB_FIELD_INTEGER, AT(detector.decoding.detections), "300", .least = 1, .most = 1e4,
     .role = SB_ROLE_STOPPING},
    {0},
};

static bool is_given(const sb_model *model, const char *key) {
    const sb_yaml *value = sb_yaml_get(model->origin, key);
    return value && value->type != SB_YAML_NULL;
}

// Statistics that were never measured would leave a deep trunk without any norm, so only a pretrained one is frozen.
static void fill_in(sb_schema *schema, const sb_model *model, void *own_settings) {
    sb_resnet *resnet = &((settings *)own_settings)->resnet;
    if (!is_given(model, "frozen_batch_norm")) {
        resnet->frozen_batch_norm = model->weights != NULL;
        sb_schema_set_value(schema, "model.frozen_batch_norm", model->weights ? "true" : "false");
    }
    if (!is_given(model, "frozen_stages")) {
        resnet->frozen_stages = model->weights ? PRETRAINED_FROZEN_STAGES : 0;
        sb_schema_set_value(schema, "model.frozen_stages",
                            sb_arena_format(schema->arena, "%lld", (long long)resnet->frozen_stages));
    }
}

static sb_status choose_trunk(const sb_model *model, sb_resnet *resnet) {
    static const char *const names[] = {"resnet18", "resnet34", "resnet50", "resnet101", NULL};
    static const int64_t depths[] = {18, 34, 50, 101};
    const settings *self = model->settings;
    int choice = sb_word_index(self->backbone, names);
    if (choice < 0)
        return SB_FAIL_AT(sb_schema_place(model->origin, "backbone"), "model.backbone", "'%s' is unknown; %s",
                          self->backbone, sb_suggest(self->backbone, names).text);
    *resnet = self->resnet;
    resnet->depth = depths[choice];
    return SB_OK;
}

static int64_t add_pyramid_conv(sb_builder *builder, const char *name, int64_t input, int64_t input_channels,
                                sb_conv_shape shape) {
    shape.bias = true;
    sb_start weight = {SB_START_UNIFORM, sqrt(3 / (double)(input_channels * shape.kernel * shape.kernel))};
    int64_t node = sb_add_conv(builder, SB_NAME(builder, "backbone.fpn.%s", name), input, shape);
    if (sb_ends_with(name, ".0")) // before torchvision 0.13, the block was the convolution itself
        sb_node_at(builder, node)->alias = SB_NAME(builder, "backbone.fpn.%.*s", (int)strlen(name) - 2, name);
    return sb_start_with(builder, node, weight, (sb_start){SB_START_CONSTANT});
}

// From the top down over the trunk's last three stages, and then two levels above them.
static void add_pyramid(sb_builder *builder, const sb_resnet *resnet, int64_t channels, int64_t levels[SB_LEVELS]) {
    int64_t stages[SB_RESNET_STAGES], merged = 0;
    sb_add_resnet_trunk(builder, resnet, "backbone.body.", SB_INPUT_NODE, stages);
    for (int i = LATERALS - 1; i >= 0; i--) {
        int64_t lateral = add_pyramid_conv(builder, SB_NAME(builder, "inner_blocks.%d.0", i), stages[i + 1],
                                           sb_resnet_channels(resnet, i + 1), (sb_conv_shape){channels, 1, 1});
        if (merged) {
            merged = sb_add_plain(builder, &sb_upsample_op, SB_NAME(builder, "backbone.fpn.upsample%d", i), merged);
            lateral = sb_add_pair(builder, &sb_add_op, SB_NAME(builder, "backbone.fpn.add%d", i), lateral, merged);
        }
        merged = lateral;
        levels[i] = add_pyramid_conv(builder, SB_NAME(builder, "layer_blocks.%d.0", i), merged, channels,
                                     (sb_conv_shape){channels, 3, 1});
    }
    sb_conv_shape halving = {channels, 3, 2};
    levels[LATERALS] = add_pyramid_conv(builder, "extra_blocks.p6", levels[LATERALS - 1], channels, halving);
    int64_t relu = sb_add_plain(builder, &sb_relu_op, "backbone.fpn.extra_blocks.relu", levels[LATERALS]);
    levels[LATERALS + 1] = add_pyramid_conv(builder, "extra_blocks.p7", relu, channels, halving);
}

static const char *at_level(sb_builder *builder, const char *name, int level) {
    return SB_NAME(builder, "%s.p%d", name, SB_FINEST_LEVEL + level);
}

// Every level runs the same weights.
static int64_t add_head_conv(sb_builder *builder, const char *module, int level, int64_t input, int64_t channels,
                             double bias) {
    int64_t node =
        sb_add_conv(builder, at_level(builder, module, level), input, (sb_conv_shape){channels, 3, 1, .bias = true});
    sb_node_at(builder, node)->module = module;
    return sb_start_with(builder, node, (sb_start){SB_START_NORMAL, head_deviation},
                         (sb_start){SB_START_CONSTANT, bias});
}

static int64_t add_tower(sb_builder *builder, const settings *self, const char *head, int level, int64_t node) {
    for (int i = 0; i < self->head_convs; i++) {
        node = add_head_conv(builder, SB_NAME(builder, "%s.conv.%d.0", head, i), level, node, self->channels, 0);
        sb_node_at(builder, node)->alias = SB_NAME(builder, "%s.conv.%d", head, 2 * i);
        node = sb_add_plain(builder, &sb_relu_op, at_level(builder, SB_NAME(builder, "%s.conv.%d.1", head, i), level),
                            node);
    }
    return node;
}

static void add_heads(sb_builder *builder, const settings *self, const int64_t *levels, sb_detector *detector) {
    int64_t shapes = sb_anchor_shapes(&detector->anchors);
    for (int level = 0; level < SB_LEVELS; level++) {
        int64_t tower = add_tower(builder, self, "head.classification_head", level, levels[level]);
        detector->logit_nodes[level] = add_head_conv(builder, "head.classification_head.cls_logits", level, tower,
                                                     shapes * detector->classes, sb_log64(prior / (1 - prior)));
        tower = add_tower(builder, self, "head.regression_head", level, levels[level]);
        detector->offset_nodes[level] =
            add_head_conv(builder, "head.regression_head.bbox_reg", level, tower, shapes * SB_OFFSETS, 0);
        sb_node_at(builder, detector->logit_nodes[level])->is_head = true;
        sb_node_at(builder, detector->logit_nodes[level])->is_result = true;
        sb_node_at(builder, detector->offset_nodes[level])->is_result = true;
    }
}

static int64_t set_up(sb_builder *builder, int64_t node, const void *own_settings, const char *arguments) {
    sb_node_at(builder, node)->settings = own_settings;
    sb_node_at(builder, node)->arguments = arguments;
    return node;
}

static int64_t add_targets(sb_builder *builder, const sb_detector *detector) {
    const sb_anchor_settings *anchors = &detector->anchors;
    const char *ratios = "";
    for (int i = 0; i < anchors->ratios.count; i++)
        ratios = SB_NAME(builder, "%s%s%s", ratios, i ? "," : "", sb_format_real(anchors->ratios.value[i]).text);
    const char *arguments =
        SB_NAME(builder, "anchor_size=%lld anchor_scales=%lld anchor_ratios=[%s] foreground_iou=%s background_iou=%s",
                (long long)anchors->size, (long long)anchors->scales, ratios,
                sb_format_real(detector->matching.foreground).text, sb_format_real(detector->matching.background).text);
    return set_up(builder, sb_add_pair(builder, &sb_match_anchors_op, "targets", SB_INPUT_NODE, SB_LABEL_NODE),
                  detector, arguments);
}

// The levels' losses are added from the finest up, and the sum is called `name`.
static int64_t add_loss(sb_builder *builder, const sb_op *op, const char *name, const char *arguments,
                        const sb_anchor_loss *losses, const int64_t *outputs, int64_t targets) {
    int64_t sum = 0;
    for (int level = 0; level < SB_LEVELS; level++) {
        const char *own = at_level(builder, name, level);
        int64_t loss =
            set_up(builder, sb_add_pair(builder, op, own, outputs[level], targets), &losses[level], arguments);
        const char *sum_name = level == SB_LEVELS - 1 ? name : SB_NAME(builder, "%s.sum", own);
        sum = sum ? sb_add_pair(builder, &sb_add_losses_op, sum_name, sum, loss) : loss;
    }
    return sum;
}

static sb_status add_losses(sb_builder *builder, const settings *self, const sb_detector *detector) {
    sb_anchor_loss *losses = sb_arena_allocate(builder->arena, SB_LEVELS, sizeof *losses);
    if (!losses)
        return SB_NO_MEMORY;
    for (int level = 0; level < SB_LEVELS; level++)
        losses[level] = (sb_anchor_loss){detector, level, self->loss.alpha, self->loss.gamma, self->loss.beta};
    const char *focal = SB_NAME(builder, "focal_alpha=%s focal_gamma=%s", sb_format_real(self->loss.alpha).text,
                                sb_format_real(self->loss.gamma).text);
    const char *smooth = SB_NAME(builder, "smooth_l1_beta=%s", sb_format_real(self->loss.beta).text);
    int64_t targets = add_targets(builder, detector);
    int64_t classes =
        add_loss(builder, &sb_focal_loss_op, "loss.classification", focal, losses, detector->logit_nodes, targets);
    int64_t boxes = add_loss(builder, &sb_smooth_l1_loss_op, "loss.bbox_regression", smooth, losses,
                             detector->offset_nodes, targets);
    sb_add_pair(builder, &sb_add_losses_op, "loss", classes, boxes);
    return SB_OK;
}

static sb_status write_retinanet(sb_builder *builder, const sb_model *model, const sb_dataset *dataset) {
    const settings *self = model->settings;
    sb_resnet resnet;
    SB_TRY(choose_trunk(model, &resnet));
    if (self->detector.matching.background > self->detector.matching.foreground)
        return SB_FAIL_AT(sb_schema_place(model->origin, "background_iou"), "model.background_iou",
                          "must be at most model.foreground_iou");
    sb_detector *detector = sb_arena_allocate(builder->arena, 1, sizeof *detector);
    if (!detector)
        return SB_NO_MEMORY;
    *detector = self->detector;
    detector->classes = model->classes;
    builder->graph->detector = detector;
    builder->graph->nodes[SB_LABEL_NODE].shape = SB_SHAPE(dataset->most_boxes, SB_BOX_FLOATS);

    int64_t levels[SB_LEVELS];
    add_pyramid(builder, &resnet, self->channels, levels);
    add_heads(builder, self, levels, detector);
    return add_losses(builder, self, detector);
}

const sb_model_type sb_retinanet = {"retinanet",     fields,          sizeof(settings),
                                    write_retinanet, .detects = true, .fill_in = fill_in};
