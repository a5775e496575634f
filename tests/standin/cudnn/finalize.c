// What finalizing demands of the descriptors that state a problem.
#include "tests/standin/cudnn/double.h"

static bool all_at_least(const dnn_numbers *numbers, int64_t count, int64_t least) {
    for (int64_t i = 0; i < numbers->count; i++)
        if (numbers->at[i] < least)
            return false;
    return numbers->count == count;
}

static cudnnStatus_t finalize_tensor(const dnn_tensor *tensor) {
    int64_t rank = tensor->extents.count;
    REQUIRE(rank > 0 && all_at_least(&tensor->extents, rank, 1) && all_at_least(&tensor->strides, rank, 1),
            "cuDNN: a tensor needs as many strides as dimensions, all positive");
    REQUIRE(tensor->alignment > 0 && (tensor->type != CUDNN_DATA_FLOAT || tensor->alignment % 4 == 0),
            "cuDNN: a tensor's alignment of %lld is no multiple of its element's size", (long long)tensor->alignment);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_convolution(const dnn_convolution *convolution) {
    int64_t rank = convolution->dimensions;
    REQUIRE(convolution->mode <= CUDNN_CROSS_CORRELATION, "cuDNN: no convolution mode %d", convolution->mode);
    REQUIRE(all_at_least(&convolution->dilations, rank, 1) && all_at_least(&convolution->strides, rank, 1) &&
                all_at_least(&convolution->before, rank, 0) && all_at_least(&convolution->after, rank, 0),
            "cuDNN: each spatial dimension needs a positive dilation and stride, and paddings of 0 or more");
    return CUDNN_STATUS_SUCCESS;
}

int64_t dnn_groups(const dnn_operation *operation) {
    return operation->tensors[DNN_X].extents.at[1] / operation->tensors[DNN_W].extents.at[1];
}

int64_t dnn_elements(const dnn_tensor *tensor) {
    const int64_t *extents = tensor->extents.at;
    return extents[0] * extents[1] * extents[2] * extents[3];
}

static cudnnStatus_t finalize_operation(dnn_operation *operation, dnn_role output) {
    const dnn_convolution *convolution = &operation->convolution;
    operation->output = output;
    if (convolution->dimensions != 2)
        return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "the double convolves in two dimensions only");
    for (int i = 0; i < DNN_TENSORS; i++)
        REQUIRE(operation->tensors[i].extents.count == 4, "cuDNN: a 2-D convolution takes tensors of 4 dimensions");

    // Whatever the strides, the dimensions come as NCHW, KCRS and NKPQ.
    const int64_t *x = operation->tensors[DNN_X].extents.at, *w = operation->tensors[DNN_W].extents.at,
                  *y = operation->tensors[DNN_Y].extents.at;
    REQUIRE(x[0] == y[0], "cuDNN: the batch sizes of x and y differ");
    REQUIRE(x[1] % w[1] == 0 && w[0] == y[1] && w[0] % dnn_groups(operation) == 0,
            "cuDNN: the channels of x, w and y do not fit");
    for (int i = 0; i < 2; i++) {
        int64_t padded = convolution->before.at[i] + x[2 + i] + convolution->after.at[i];
        int64_t window = (w[2 + i] - 1) * convolution->dilations.at[i] + 1;
        REQUIRE(padded >= window && y[2 + i] == (padded - window) / convolution->strides.at[i] + 1,
                "cuDNN: dimension %d of y does not follow from x, w and the convolution", 2 + i);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_graph(dnn_graph *graph) {
    const dnn_tensor *tensors = graph->operation.tensors;
    for (int i = 0; i < DNN_TENSORS; i++) {
        REQUIRE(tensors[i].uid != tensors[(i + 1) % DNN_TENSORS].uid, "cuDNN: two tensors have the uid %lld",
                (long long)tensors[i].uid);
        if (tensors[i].type != CUDNN_DATA_FLOAT || graph->operation.convolution.type != CUDNN_DATA_FLOAT)
            return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "the double computes in float32 only");
        if (tensors[i].is_virtual || tensors[i].is_by_value)
            return dnn_refuse(CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, "a lone convolution needs tensors in memory");
    }
    graph->engine_count = DNN_ENGINE_COUNT;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_pack(const dnn_pack *pack) {
    REQUIRE(pack->uids.count == pack->pointers.count, "cuDNN: a variant pack needs as many pointers as uids");
    for (int64_t i = 0; i < pack->uids.count; i++)
        for (int64_t j = 0; j < i; j++)
            REQUIRE(pack->uids.at[i] != pack->uids.at[j], "cuDNN: a variant pack binds the uid %lld twice",
                    (long long)pack->uids.at[i]);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_finalize(cudnnBackendDescriptorType_t type, dnn_content *content) {
    switch (type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: return finalize_tensor(&content->tensor);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR: return finalize_convolution(&content->convolution);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: return finalize_operation(&content->operation, DNN_Y);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return finalize_operation(&content->operation, DNN_X);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return finalize_operation(&content->operation, DNN_W);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: return finalize_graph(&content->graph);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: return dnn_finalize_heuristics(&content->heuristics);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR: return dnn_finalize_engine(&content->engine);
    case CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR: return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR: return dnn_finalize_config(&content->config);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: return dnn_finalize_plan(&content->plan);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR: return finalize_pack(&content->pack);
    default: standin_violation("cuDNN: the double lacks descriptors of type %d", type);
    }
}
