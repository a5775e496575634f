// cudnnBackendExecute: the checks of its pointers, and the convolutions, each as one matrix product a group.
#include <string.h>

#include "tests/standin/cudnn/double.h"

typedef struct {
    dnn_operation operation;
    vendor_method method;
    float *data[DNN_TENSORS], *workspace;
    size_t workspace_bytes;
} convolution_job;

// One group's share of a tensor, as a matrix. For x and y a row is a pixel of the batch and a column a channel.
// For w a row is a filter, and a column a tap and a channel.
typedef struct {
    float *data;
    const int64_t *extents, *strides;
    int64_t channels, pixels;
} view;

static view view_of(const convolution_job *job, dnn_role role, int64_t group) {
    const dnn_tensor *tensor = &job->operation.tensors[role];
    const int64_t *extents = tensor->extents.at, *strides = tensor->strides.at;
    int axis = role == DNN_W ? 0 : 1;
    int64_t share = extents[axis] / dnn_groups(&job->operation);
    return (view){job->data[role] + group * share * strides[axis], extents, strides, share,
                  extents[0] * extents[2] * extents[3]};
}

// The first channel of a pixel.
static float *pixel_at(const view *v, int64_t pixel) {
    int64_t width = v->extents[3], height = v->extents[2];
    return v->data + pixel / width / height * v->strides[0] + pixel / width % height * v->strides[2] +
           pixel % width * v->strides[3];
}

static float *weight_at(const view *w, int64_t filter, int64_t tap, int64_t channel) {
    return w->data + filter * w->strides[0] + channel * w->strides[1] + tap / w->extents[3] * w->strides[2] +
           tap % w->extents[3] * w->strides[3];
}

// The pixel of `to` that a tap joins to a pixel of `from`, or NULL. One of the two is x, the other y.
static const float *neighbour(const dnn_operation *operation, const view *from, const view *to, int64_t pixel,
                              int64_t tap) {
    const dnn_convolution *convolution = &operation->convolution;
    const int64_t *window = operation->tensors[DNN_W].extents.at;
    const float *found = to->data;
    for (int axis = 3; axis >= 2; axis--) {
        int64_t here = pixel % from->extents[axis], step = tap % window[axis];
        if (convolution->mode == CUDNN_CONVOLUTION)
            step = window[axis] - 1 - step;
        int64_t shift = step * convolution->dilations.at[axis - 2] - convolution->before.at[axis - 2];
        int64_t stride = convolution->strides.at[axis - 2];
        bool towards_y = operation->output == DNN_X;
        int64_t there = towards_y ? (here - shift) / stride : here * stride + shift;
        if (there < 0 || there >= to->extents[axis] || (towards_y && (here - shift) % stride))
            return NULL;
        found += there * to->strides[axis];
        pixel /= from->extents[axis];
        tap /= window[axis];
    }
    return found + pixel * to->strides[0];
}

// Fills a zeroed matrix: a row for each pixel of `from`, a column for each tap and channel of `to`.
static void unfold(float *matrix, const dnn_operation *operation, const view *from, const view *to, int64_t taps) {
    for (int64_t i = 0; i < from->pixels * taps; i++) {
        const float *source = neighbour(operation, from, to, i / taps, i % taps);
        for (int64_t channel = 0; source && channel < to->channels; channel++)
            matrix[i * to->channels + channel] = source[channel * to->strides[1]];
    }
}

static void blend(const dnn_operation *operation, float *target, float sum) {
    *target = operation->beta == 0 ? operation->alpha * sum : operation->alpha * sum + operation->beta * *target;
}

// The forward pass and the gradient of the data differ only in which tensor is read and which is written.
static void convolve(const convolution_job *job, const view *source, const view *w, const view *target) {
    int64_t taps = w->extents[2] * w->extents[3], n = target->channels;
    vendor_product product = vendor_product_new(target->pixels, n, taps * source->channels);
    unfold(product.a, &job->operation, target, source, taps);
    for (int64_t i = 0; i < product.k * n; i++) {
        int64_t tap = i / n / source->channels, from = i / n % source->channels, to = i % n;
        product.b[i] = job->operation.output == DNN_Y ? *weight_at(w, to, tap, from) : *weight_at(w, from, tap, to);
    }
    vendor_multiply(&product, job->method, job->workspace);
    for (int64_t i = 0; i < product.m * n; i++)
        blend(&job->operation, pixel_at(target, i / n) + i % n * target->strides[1], product.c[i]);
    vendor_product_free(&product);
}

static void filter_gradient(const convolution_job *job, const view *x, const view *w, const view *y) {
    int64_t taps = w->extents[2] * w->extents[3], n = taps * x->channels, k = y->pixels;
    vendor_product product = vendor_product_new(y->channels, n, k);
    for (int64_t i = 0; i < product.m * k; i++)
        product.a[i] = pixel_at(y, i % k)[i / k * y->strides[1]];
    unfold(product.b, &job->operation, y, x, taps);
    vendor_multiply(&product, job->method, job->workspace);
    for (int64_t i = 0; i < product.m * n; i++)
        blend(&job->operation, weight_at(w, i / n, i % n / x->channels, i % x->channels), product.c[i]);
    vendor_product_free(&product);
}

static void run(const void *arguments) {
    const convolution_job *job = arguments;
    if (job->workspace)
        memset(job->workspace, 0xff, job->workspace_bytes);
    for (int64_t group = 0; group < dnn_groups(&job->operation); group++) {
        view x = view_of(job, DNN_X, group), w = view_of(job, DNN_W, group), y = view_of(job, DNN_Y, group);
        if (job->operation.output == DNN_Y)
            convolve(job, &x, &w, &y);
        else if (job->operation.output == DNN_X)
            convolve(job, &y, &w, &x);
        else
            filter_gradient(job, &x, &w, &y);
    }
    vendor_spend(job->method.kind);
}

static float *bound_to(const dnn_pack *pack, int64_t uid) {
    for (int64_t i = 0; i < pack->uids.count; i++)
        if (pack->uids.at[i] == uid)
            return pack->pointers.at[i];
    standin_violation("cuDNN: the variant pack lacks the uid %lld", (long long)uid);
}

static vendor_span span_of(const convolution_job *job, dnn_role role) {
    const dnn_tensor *tensor = &job->operation.tensors[role];
    int64_t last = 0;
    for (int i = 0; i < 4; i++)
        last += (tensor->extents.at[i] - 1) * tensor->strides.at[i];
    return (vendor_span){job->data[role], (size_t)(last + 1) * sizeof(float)};
}

static void check_memory(const convolution_job *job) {
    static const char *const names[] = {"cuDNN's x or dx", "cuDNN's w or dw", "cuDNN's y or dy"};
    const dnn_operation *operation = &job->operation;
    vendor_span output = span_of(job, operation->output), workspace = {job->workspace, job->workspace_bytes};
    REQUIRE(output.bytes >= (size_t)dnn_elements(&operation->tensors[operation->output]) * sizeof(float),
            "cuDNN: the output's strides make its elements overlap");
    if (workspace.bytes)
        vendor_require_device("cuDNN's workspace", workspace, 16);
    for (dnn_role role = DNN_X; role < DNN_TENSORS; role++) {
        vendor_span span = span_of(job, role);
        vendor_require_device(names[role], span, (size_t)operation->tensors[role].alignment);
        REQUIRE(!vendor_overlap(span, workspace), "%s overlaps the workspace", names[role]);
        REQUIRE(role == operation->output || !vendor_overlap(span, output), "%s overlaps the output", names[role]);
    }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    const dnn_handle *context = vendor_live(handle, dnn_handle_tag);
    const dnn_config *config = &dnn_finalized(executionPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)->plan.config;
    const dnn_pack *pack = &dnn_finalized(variantPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)->pack;
    convolution_job job = {config->engine.graph.operation, config->method,
                           .workspace = config->workspace_bytes ? pack->workspace : NULL,
                           .workspace_bytes = (size_t)config->workspace_bytes};
    for (int i = 0; i < DNN_TENSORS; i++)
        job.data[i] = bound_to(pack, job.operation.tensors[i].uid);
    check_memory(&job);
    standin_enqueue(context->stream, run, &job, sizeof job);
    return CUDNN_STATUS_SUCCESS;
}
