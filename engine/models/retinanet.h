// RetinaNet on a ResNet, with torchvision's layers, names and starting weights.
#pragma once

#include "engine/models/model.h"

extern const sb_model_type sb_retinanet;
