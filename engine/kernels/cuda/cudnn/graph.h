// cuDNN's descriptors, and a convolution as a graph of them. Private to the cuDNN module.
#pragma once

#include <cudnn.h>

#include "engine/kernels/launch.h"

typedef cudnnBackendDescriptor_t sb_descriptor;

// Owns descriptors, and keeps the first failure, after which its calls do nothing. A zeroed one is empty.
typedef struct {
    sb_descriptor *items;
    int64_t count, capacity;
    sb_status status;
} sb_descriptors;

sb_status sb_cudnn_check(cudnnStatus_t status) SB_MUST_USE;

sb_descriptor sb_descriptor_new(sb_descriptors *owner, cudnnBackendDescriptorType_t type);
void sb_descriptor_set(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t count, const void *values);
void sb_descriptor_link(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                        sb_descriptor other);
sb_descriptor sb_descriptor_finalize(sb_descriptors *owner, sb_descriptor descriptor);
// Both return how many there are. The second first makes `room` descriptors for cuDNN to fill.
int64_t sb_descriptor_get(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t room, void *values);
int64_t sb_descriptor_get_children(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                                   cudnnBackendDescriptorType_t type, int64_t room, sb_descriptor *children);
// Returns the status.
sb_status sb_descriptors_release(sb_descriptors *owner);

// Without the bias.
sb_descriptor sb_convolution_graph(sb_descriptors *owner, cudnnHandle_t handle, const sb_launch *launch);
// The launch's addresses, under the graph's names for them.
sb_descriptor sb_convolution_addresses(sb_descriptors *owner, const sb_launch *launch, void *workspace);
