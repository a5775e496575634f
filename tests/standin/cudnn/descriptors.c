// The life of a descriptor, and the table of attributes that drives it.
#include <string.h>

#include "tests/standin/cudnn/double.h"

static const char descriptor_tag[] = "cuDNN descriptor";

typedef struct {
    const char *tag;
    cudnnBackendDescriptorType_t type;
    bool finalized;
    uint64_t given; // a bit for each row of the table
    dnn_content content;
} dnn_descriptor;

typedef enum { OPTIONAL, REQUIRED, READ_ONLY } dnn_use;

typedef struct {
    cudnnBackendAttributeName_t name;
    const char *text;
    cudnnBackendDescriptorType_t owner;
    dnn_use use;
    cudnnBackendAttributeType_t type;
    cudnnBackendDescriptorType_t child;
    size_t offset, element_bytes;
    int64_t capacity; // 0 if no list; a list's count lies just before its elements
} dnn_attribute;

#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define MEMBER(path) (((dnn_content *)0)->path)
#define ONE(path) offsetof(dnn_content, path), sizeof MEMBER(path), 0
#define MANY(path) offsetof(dnn_content, path) + sizeof(int64_t), sizeof *MEMBER(path).at, COUNT(MEMBER(path).at)
#define VALUE(name) CUDNN_TYPE_##name, 0
#define CHILD(name) CUDNN_TYPE_BACKEND_DESCRIPTOR, KIND(name)
#define ROW(owner, name, ...)                                                                                          \
    { CUDNN_ATTR_##name, #name, KIND(owner), __VA_ARGS__ }
#define OPERATION_ROW(owner, name, ...)                                                                                \
    ROW(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##name, REQUIRED, __VA_ARGS__)
#define OPERATION(owner, prefix, x, w, y)                                                                              \
    OPERATION_ROW(owner, prefix##_ALPHA, VALUE(FLOAT), ONE(operation.alpha)),                                          \
        OPERATION_ROW(owner, prefix##_BETA, VALUE(FLOAT), ONE(operation.beta)),                                        \
        OPERATION_ROW(owner, prefix##_CONV_DESC, CHILD(CONVOLUTION), ONE(operation.convolution)),                      \
        OPERATION_ROW(owner, prefix##_##x, CHILD(TENSOR), ONE(operation.tensors[DNN_X])),                              \
        OPERATION_ROW(owner, prefix##_##w, CHILD(TENSOR), ONE(operation.tensors[DNN_W])),                              \
        OPERATION_ROW(owner, prefix##_##y, CHILD(TENSOR), ONE(operation.tensors[DNN_Y]))

static const dnn_attribute attributes[] = {
    ROW(TENSOR, TENSOR_DATA_TYPE, REQUIRED, VALUE(DATA_TYPE), ONE(tensor.type)),
    ROW(TENSOR, TENSOR_DIMENSIONS, REQUIRED, VALUE(INT64), MANY(tensor.extents)),
    ROW(TENSOR, TENSOR_STRIDES, REQUIRED, VALUE(INT64), MANY(tensor.strides)),
    ROW(TENSOR, TENSOR_UNIQUE_ID, REQUIRED, VALUE(INT64), ONE(tensor.uid)),
    ROW(TENSOR, TENSOR_BYTE_ALIGNMENT, REQUIRED, VALUE(INT64), ONE(tensor.alignment)),
    ROW(TENSOR, TENSOR_IS_VIRTUAL, OPTIONAL, VALUE(BOOLEAN), ONE(tensor.is_virtual)),
    ROW(TENSOR, TENSOR_IS_BY_VALUE, OPTIONAL, VALUE(BOOLEAN), ONE(tensor.is_by_value)),
    ROW(CONVOLUTION, CONVOLUTION_COMP_TYPE, REQUIRED, VALUE(DATA_TYPE), ONE(convolution.type)),
    ROW(CONVOLUTION, CONVOLUTION_CONV_MODE, REQUIRED, VALUE(CONVOLUTION_MODE), ONE(convolution.mode)),
    ROW(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, REQUIRED, VALUE(INT64), ONE(convolution.dimensions)),
    ROW(CONVOLUTION, CONVOLUTION_DILATIONS, REQUIRED, VALUE(INT64), MANY(convolution.dilations)),
    ROW(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, REQUIRED, VALUE(INT64), MANY(convolution.strides)),
    ROW(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, REQUIRED, VALUE(INT64), MANY(convolution.before)),
    ROW(CONVOLUTION, CONVOLUTION_POST_PADDINGS, REQUIRED, VALUE(INT64), MANY(convolution.after)),
    OPERATION(FORWARD, FORWARD, X, W, Y),
    OPERATION(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    OPERATION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    ROW(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, OPTIONAL, VALUE(HANDLE), ONE(graph.handle)),
    ROW(OPERATIONGRAPH, OPERATIONGRAPH_OPS, REQUIRED, CHILD(OPERATION_CONVOLUTION_FORWARD), ONE(graph.operation)),
    ROW(OPERATIONGRAPH, OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, READ_ONLY, VALUE(INT64), ONE(graph.engine_count)),
    ROW(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, REQUIRED, CHILD(OPERATIONGRAPH), ONE(heuristics.graph)),
    ROW(ENGINEHEUR, ENGINEHEUR_MODE, REQUIRED, VALUE(HEUR_MODE), ONE(heuristics.mode)),
    ROW(ENGINEHEUR, ENGINEHEUR_RESULTS, READ_ONLY, CHILD(ENGINECFG), MANY(heuristics.results)),
    ROW(ENGINE, ENGINE_OPERATION_GRAPH, REQUIRED, CHILD(OPERATIONGRAPH), ONE(engine.graph)),
    ROW(ENGINE, ENGINE_GLOBAL_INDEX, REQUIRED, VALUE(INT64), ONE(engine.index)),
    ROW(ENGINE, ENGINE_NUMERICAL_NOTE, READ_ONLY, VALUE(NUMERICAL_NOTE), MANY(engine.notes)),
    ROW(ENGINE, ENGINE_BEHAVIOR_NOTE, READ_ONLY, VALUE(BEHAVIOR_NOTE), MANY(engine.behaviours)),
    ROW(KNOB_CHOICE, KNOB_CHOICE_KNOB_TYPE, REQUIRED, VALUE(KNOB_TYPE), ONE(knob.type)),
    ROW(KNOB_CHOICE, KNOB_CHOICE_KNOB_VALUE, REQUIRED, VALUE(INT64), ONE(knob.value)),
    ROW(ENGINECFG, ENGINECFG_ENGINE, REQUIRED, CHILD(ENGINE), ONE(config.engine)),
    ROW(ENGINECFG, ENGINECFG_KNOB_CHOICES, OPTIONAL, CHILD(KNOB_CHOICE), MANY(config.knobs)),
    ROW(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, OPTIONAL, VALUE(HANDLE), ONE(plan.handle)),
    ROW(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, REQUIRED, CHILD(ENGINECFG), ONE(plan.config)),
    ROW(EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, READ_ONLY, VALUE(INT64), ONE(plan.config.workspace_bytes)),
    ROW(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, REQUIRED, VALUE(INT64), MANY(pack.uids)),
    ROW(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, REQUIRED, VALUE(VOID_PTR), MANY(pack.pointers)),
    ROW(VARIANT_PACK, VARIANT_PACK_WORKSPACE, OPTIONAL, VALUE(VOID_PTR), ONE(pack.workspace)),
};
_Static_assert(COUNT(attributes) <= 64, "a row needs a bit of dnn_descriptor.given");

static const dnn_attribute *find(const dnn_descriptor *self, cudnnBackendAttributeName_t name,
                                 cudnnBackendAttributeType_t type) {
    for (const dnn_attribute *row = attributes; row < attributes + COUNT(attributes); row++) {
        if (row->name != name || row->owner != self->type)
            continue;
        REQUIRE(type == row->type, "cuDNN: %s has type %d, not %d", row->text, row->type, type);
        return row;
    }
    standin_violation("cuDNN: the double knows no attribute %d in a descriptor of type %d", name, self->type);
}

// The three operations count as one type.
static dnn_descriptor *of_type(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type) {
    dnn_descriptor *self = vendor_live(descriptor, descriptor_tag);
    bool is_gradient = self->type == KIND(OPERATION_CONVOLUTION_BACKWARD_DATA) ||
                       self->type == KIND(OPERATION_CONVOLUTION_BACKWARD_FILTER);
    REQUIRE(type == (is_gradient ? KIND(OPERATION_CONVOLUTION_FORWARD) : self->type),
            "cuDNN: a descriptor has type %d, not %d", self->type, type);
    return self;
}

const dnn_content *dnn_finalized(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type) {
    const dnn_descriptor *self = of_type(descriptor, type);
    REQUIRE(self->finalized, "cuDNN: a descriptor of type %d is used before it is finalized", self->type);
    return &self->content;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
    dnn_descriptor *self = vendor_new(sizeof *self, descriptor_tag);
    self->type = descriptorType;
    *descriptor = self;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    vendor_free(descriptor, descriptor_tag);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements) {
    dnn_descriptor *self = vendor_live(descriptor, descriptor_tag);
    bool is_double = attributeType == CUDNN_TYPE_DOUBLE; // alpha and beta may come as float or double
    const dnn_attribute *row = find(self, attributeName, is_double ? CUDNN_TYPE_FLOAT : attributeType);
    REQUIRE(!self->finalized, "cuDNN: %s is set after finalizing", row->text);
    REQUIRE(row->use != READ_ONLY, "cuDNN: %s is read-only", row->text);
    REQUIRE(row->capacity ? elementCount >= 0 && elementCount <= row->capacity : elementCount == 1,
            "cuDNN: %s cannot take %lld elements", row->text, (long long)elementCount);
    REQUIRE(arrayOfElements || !elementCount, "cuDNN: %s is set from NULL", row->text);

    char *field = (char *)&self->content + row->offset;
    for (int64_t i = 0; i < elementCount; i++) {
        const void *element = (const char *)arrayOfElements + i * (row->child ? sizeof(void *) : row->element_bytes);
        if (row->child)
            element = dnn_finalized(*(const cudnnBackendDescriptor_t *)element, row->child);
        if (is_double)
            *(float *)field = (float)*(const double *)element;
        else
            memcpy(field + i * row->element_bytes, element, row->element_bytes);
    }
    if (row->type == CUDNN_TYPE_HANDLE)
        vendor_live(*(void **)field, dnn_handle_tag);
    if (row->capacity)
        memcpy(field - sizeof elementCount, &elementCount, sizeof elementCount);
    self->given |= UINT64_C(1) << (row - attributes);
    return CUDNN_STATUS_SUCCESS;
}

// Asked for a count alone, cuDNN 9.19 overstates the results of the heuristics and denies that there are knobs.
static int64_t announced(cudnnBackendAttributeName_t name, int64_t count) {
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && count)
        return count + 2;
    return name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES ? 0 : count;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t requestedElementCount,
                                       int64_t *elementCount, void *arrayOfElements) {
    const dnn_descriptor *self = vendor_live(descriptor, descriptor_tag);
    const dnn_attribute *row = find(self, attributeName, attributeType);
    REQUIRE(self->finalized, "cuDNN: %s is read before finalizing", row->text);
    int64_t room = arrayOfElements ? requestedElementCount : 0, count = 1;
    REQUIRE(room > 0 || (room == 0 && elementCount), "cuDNN: no room for %s", row->text);
    const char *field = (const char *)&self->content + row->offset;
    if (row->capacity)
        memcpy(&count, field - sizeof count, sizeof count);
    if (elementCount)
        *elementCount = !room ? announced(attributeName, count) : count < room ? count : room;

    for (int64_t i = 0; i < room; i++) {
        // The caller must have created all the descriptors, even those that stay empty.
        dnn_descriptor *child = row->child ? of_type(((void **)arrayOfElements)[i], row->child) : NULL;
        if (i >= count)
            continue;
        void *element = child ? (char *)&child->content : (char *)arrayOfElements + i * row->element_bytes;
        memcpy(element, field + i * row->element_bytes, row->element_bytes);
        if (child)
            child->finalized = true;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    dnn_descriptor *self = vendor_live(descriptor, descriptor_tag);
    REQUIRE(!self->finalized, "cuDNN: a descriptor of type %d is already finalized", self->type);
    for (int i = 0; i < COUNT(attributes); i++)
        REQUIRE(attributes[i].owner != self->type || attributes[i].use != REQUIRED || (self->given >> i & 1),
                "cuDNN: %s must be set before finalizing", attributes[i].text);
    cudnnStatus_t status = dnn_finalize(self->type, &self->content);
    self->finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}
