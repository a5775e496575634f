// ResNets, with torchvision's layers, names and starting weights.
#pragma once

#include "engine/models/model.h"

enum { SB_RESNET_STAGES = 4 };

extern const sb_model_type sb_resnet18, sb_resnet34, sb_resnet50, sb_resnet101;

typedef struct {
    int64_t depth; // 18, 34, 50 or 101
    int64_t width; // the first convolution's channels
    bool frozen_batch_norm;
    int64_t frozen_stages; // 1 freezes the weights of conv1 and bn1, 2 those of layer1 too, and so on up to 5
} sb_resnet;

// Of the output of layer1 (stage 0) to layer4.
int64_t sb_resnet_channels(const sb_resnet *resnet, int stage);
// Adds all but the pooling and `fc`, with `prefix` before each name. Gives the nodes that end layer1 to layer4.
void sb_add_resnet_trunk(sb_builder *builder, const sb_resnet *resnet, const char *prefix, int64_t input,
                         int64_t ends[SB_RESNET_STAGES]);
