// The handle, the version and the error messages.
#include <stdio.h>

#include "tests/standin/cudnn/double.h"

const char dnn_handle_tag[] = "cuDNN handle";
static _Thread_local const char *last_reason = "";

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    *handle = vendor_new(sizeof(dnn_handle), dnn_handle_tag);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    vendor_free(handle, dnn_handle_tag);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    dnn_handle *self = vendor_live(handle, dnn_handle_tag);
    self->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetVersion(void) {
    return (size_t)standin_setting("CUDNN_VERSION", CUDNN_VERSION);
}

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int *value) {
    *value = vendor_version_part(cudnnGetVersion(), type);
    return CUDNN_STATUS_SUCCESS;
}

#define NAME(status)                                                                                                   \
    case status: return #status

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (status) {
        NAME(CUDNN_STATUS_SUCCESS);
        NAME(CUDNN_STATUS_NOT_SUPPORTED);
        NAME(CUDNN_STATUS_NOT_SUPPORTED_SHAPE);
        NAME(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE);
        NAME(CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN);
        NAME(CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH);
    default: return "a status that the double never returns";
    }
}

cudnnStatus_t dnn_refuse(cudnnStatus_t status, const char *reason) {
    last_reason = reason;
    return status;
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    snprintf(message, max_size, "%s", last_reason);
    last_reason = "";
}
