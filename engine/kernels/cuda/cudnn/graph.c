#include "engine/kernels/cuda/cudnn/graph.h"

#include <string.h>

#include "base/integers.h"

enum { IMAGE = 1, FILTER, RESULT };

sb_status sb_cudnn_check(cudnnStatus_t status) {
    if (status == CUDNN_STATUS_SUCCESS)
        return SB_OK;
    if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
        return SB_FAIL(SB_NO_MEMORY, "cuDNN ran out of GPU memory; nvidia-smi lists the programs that hold it");
    char detail[256] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    detail[strcspn(detail, "\n")] = 0;
    bool refused = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
    return SB_FAIL(refused ? SB_UNSUPPORTED : SB_SYSTEM, "cuDNN says %s%s%s", cudnnGetErrorString(status),
                   *detail ? ": " : "", detail);
}

sb_descriptor sb_descriptor_new(sb_descriptors *owner, cudnnBackendDescriptorType_t type) {
    if (owner->status == SB_OK && !sb_reserve(&owner->items, &owner->capacity, owner->count + 1, sizeof(sb_descriptor)))
        owner->status = SB_NO_MEMORY;
    if (owner->status == SB_OK)
        owner->status = sb_cudnn_check(cudnnBackendCreateDescriptor(type, &owner->items[owner->count]));
    return owner->status == SB_OK ? owner->items[owner->count++] : NULL;
}

void sb_descriptor_set(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (owner->status == SB_OK)
        owner->status = sb_cudnn_check(cudnnBackendSetAttribute(descriptor, name, type, count, values));
}

void sb_descriptor_link(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                        sb_descriptor other) {
    sb_descriptor_set(owner, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other);
}

sb_descriptor sb_descriptor_finalize(sb_descriptors *owner, sb_descriptor descriptor) {
    if (owner->status == SB_OK)
        owner->status = sb_cudnn_check(cudnnBackendFinalize(descriptor));
    return descriptor;
}

int64_t sb_descriptor_get(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t room, void *values) {
    int64_t count = 0;
    if (owner->status == SB_OK)
        owner->status = sb_cudnn_check(cudnnBackendGetAttribute(descriptor, name, type, room, &count, values));
    return owner->status == SB_OK ? sb_min(count, room) : 0;
}

int64_t sb_descriptor_get_children(sb_descriptors *owner, sb_descriptor descriptor, cudnnBackendAttributeName_t name,
                                   cudnnBackendDescriptorType_t type, int64_t room, sb_descriptor *children) {
    for (int64_t i = 0; i < room; i++)
        children[i] = sb_descriptor_new(owner, type);
    return sb_descriptor_get(owner, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, children);
}

sb_status sb_descriptors_release(sb_descriptors *owner) {
    sb_status status = owner->status;
    while (owner->count > 0)
        cudnnBackendDestroyDescriptor(owner->items[--owner->count]);
    sb_free(owner->items);
    *owner = (sb_descriptors){0};
    return status;
}

// cuDNN counts channels as the second axis, wherever they lie.
static sb_descriptor describe_tensor(sb_descriptors *owner, const sb_launch *launch, const sb_tensor *ours,
                                     int64_t id) {
    if (owner->status == SB_OK && !sb_is_dense(ours))
        owner->status = SB_FAIL(SB_UNSUPPORTED, "only dense, channels-last tensors go to cuDNN");
    sb_tensor tensor = sb_permute(sb_dense(NULL, SB_F32, ours->shape), (const int[]){0, 3, 1, 2});
    int64_t alignment = sb_max(launch->alignment, SB_ELEMENT_BYTES);
    sb_descriptor made = sb_descriptor_new(owner, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    sb_descriptor_set(owner, made, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1,
                      &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    sb_descriptor_set(owner, made, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, tensor.shape.size);
    sb_descriptor_set(owner, made, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, tensor.stride);
    sb_descriptor_set(owner, made, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id);
    sb_descriptor_set(owner, made, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment);
    return sb_descriptor_finalize(owner, made);
}

// The groups follow from the tensors' channels.
static sb_descriptor describe_geometry(sb_descriptors *owner, const sb_geometry *geometry) {
    sb_descriptor made = sb_descriptor_new(owner, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1,
                      &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1,
                      &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &(int64_t){2});
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2, geometry->padding);
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 2, geometry->padding);
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 2, geometry->dilation);
    sb_descriptor_set(owner, made, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 2, geometry->stride);
    return sb_descriptor_finalize(owner, made);
}

typedef struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t alpha, beta, geometry, image, filter, result;
} operation_names;

#define ATTRIBUTE(direction, name) CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_##name
#define OPERATION(type, direction, image, filter, result)                                                              \
    {                                                                                                                  \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR, ATTRIBUTE(direction, ALPHA),                          \
            ATTRIBUTE(direction, BETA), ATTRIBUTE(direction, CONV_DESC), ATTRIBUTE(direction, image),                  \
            ATTRIBUTE(direction, filter), ATTRIBUTE(direction, result)                                                 \
    }

static const operation_names operations[] = {
    [SB_CONVOLUTION] = OPERATION(FORWARD, FORWARD, X, W, Y),
    [SB_CONVOLUTION_INPUT_GRADIENT] = OPERATION(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    [SB_CONVOLUTION_FILTER_GRADIENT] = OPERATION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
};

sb_descriptor sb_convolution_graph(sb_descriptors *owner, cudnnHandle_t handle, const sb_launch *launch) {
    const operation_names *names = &operations[launch->primitive];
    sb_convolution_roles roles = sb_roles_of(launch);
    sb_descriptor operation = sb_descriptor_new(owner, names->type);
    sb_descriptor_set(owner, operation, names->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    sb_descriptor_set(owner, operation, names->beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    sb_descriptor_link(owner, operation, names->geometry, describe_geometry(owner, &launch->geometry));
    sb_descriptor_link(owner, operation, names->image, describe_tensor(owner, launch, roles.image, IMAGE));
    sb_descriptor_link(owner, operation, names->filter, describe_tensor(owner, launch, roles.filter, FILTER));
    sb_descriptor_link(owner, operation, names->result, describe_tensor(owner, launch, roles.result, RESULT));

    sb_descriptor graph = sb_descriptor_new(owner, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    sb_descriptor_link(owner, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, sb_descriptor_finalize(owner, operation));
    sb_descriptor_set(owner, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    return sb_descriptor_finalize(owner, graph);
}

sb_descriptor sb_convolution_addresses(sb_descriptors *owner, const sb_launch *launch, void *workspace) {
    sb_convolution_roles roles = sb_roles_of(launch);
    const int64_t ids[] = {IMAGE, FILTER, RESULT};
    void *addresses[] = {roles.image->data, roles.filter->data, roles.result->data};
    sb_descriptor pack = sb_descriptor_new(owner, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    sb_descriptor_set(owner, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, SB_COUNT(ids), ids);
    sb_descriptor_set(owner, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, SB_COUNT(ids),
                      addresses);
    sb_descriptor_set(owner, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
    return sb_descriptor_finalize(owner, pack);
}
