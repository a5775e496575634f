// A double of cuDNN's graph API for one float32 convolution in two dimensions. Where the real library would answer a
// mistake with BAD_PARAM, or not notice it, this one reports a violation.
#pragma once

#include <cudnn.h>

#include "tests/standin/vendor_math.h"

#define LIST(type, capacity)                                                                                           \
    struct {                                                                                                           \
        int64_t count;                                                                                                 \
        type at[capacity];                                                                                             \
    }

typedef LIST(int64_t, CUDNN_DIM_MAX) dnn_numbers;

// A descriptor holds copies of those that it was given, so they may be destroyed early. The real library allows that.
typedef struct {
    cudnnDataType_t type;
    dnn_numbers extents, strides;
    int64_t uid, alignment;
    bool is_virtual, is_by_value;
} dnn_tensor;

typedef struct {
    cudnnDataType_t type;
    cudnnConvolutionMode_t mode;
    int64_t dimensions;
    dnn_numbers dilations, strides, before, after;
} dnn_convolution;

// A gradient takes its tensor's place.
typedef enum { DNN_X, DNN_W, DNN_Y, DNN_TENSORS } dnn_role;

typedef struct {
    dnn_tensor tensors[DNN_TENSORS];
    dnn_role output;
    dnn_convolution convolution;
    float alpha, beta;
} dnn_operation;

typedef struct {
    dnn_operation operation;
    void *handle;
    int64_t engine_count;
} dnn_graph;

typedef struct {
    dnn_graph graph;
    int64_t index;
    LIST(cudnnBackendNumericalNote_t, 1) notes;
    LIST(cudnnBackendBehaviorNote_t, 1) behaviours;
} dnn_engine;

typedef struct {
    cudnnBackendKnobType_t type;
    int64_t value;
} dnn_knob;

typedef struct {
    dnn_engine engine;
    LIST(dnn_knob, CUDNN_KNOB_TYPE_COUNTS) knobs;
    vendor_method method;
    int64_t workspace_bytes;
} dnn_config;

typedef struct {
    dnn_graph graph;
    cudnnBackendHeurMode_t mode;
    LIST(dnn_config, 6) results;
} dnn_heuristics;

typedef struct {
    dnn_config config;
    void *handle;
} dnn_plan;

typedef struct {
    dnn_numbers uids;
    LIST(void *, CUDNN_DIM_MAX) pointers;
    void *workspace;
} dnn_pack;

typedef union {
    dnn_tensor tensor;
    dnn_convolution convolution;
    dnn_operation operation;
    dnn_graph graph;
    dnn_engine engine;
    dnn_knob knob;
    dnn_config config;
    dnn_heuristics heuristics;
    dnn_plan plan;
    dnn_pack pack;
} dnn_content;

typedef struct {
    const char *tag;
    cudaStream_t stream;
} dnn_handle;

extern const char dnn_handle_tag[];

// Keeps the reason for cudnnGetLastErrorString, and returns the status.
cudnnStatus_t dnn_refuse(cudnnStatus_t status, const char *reason);
const dnn_content *dnn_finalized(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type);

cudnnStatus_t dnn_finalize(cudnnBackendDescriptorType_t type, dnn_content *content);
cudnnStatus_t dnn_finalize_engine(dnn_engine *engine);
cudnnStatus_t dnn_finalize_config(dnn_config *config);
cudnnStatus_t dnn_finalize_heuristics(dnn_heuristics *heuristics);
cudnnStatus_t dnn_finalize_plan(const dnn_plan *plan);

enum { DNN_ENGINE_COUNT = 81 };

int64_t dnn_groups(const dnn_operation *operation);
int64_t dnn_elements(const dnn_tensor *tensor);
