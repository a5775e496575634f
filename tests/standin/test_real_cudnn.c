// Our cuDNN module against the real library, which can plan for a GPU that it is only told about. The linker sends the
// module's calls that name a handle through here. Nothing is run.
#include <stdio.h>

#include <cudnn.h>

#include "base/modules.h"
#include "engine/kernels/gpu/modules.h"
#include "tests/c/support.h"

extern const sb_module_header sb_module;
static cudnnBackendDescriptor_t described_gpu;

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the names are the linker's
__typeof__(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    cudnnBackendAttributeName_t gpu_name =
        name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH ? CUDNN_ATTR_ENGINEHEUR_DEVICEPROP
        : name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH   ? CUDNN_ATTR_ENGINE_DEVICEPROP
        : name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE    ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP
                                                      : 0;
    if (gpu_name)
        __real_cudnnBackendSetAttribute(descriptor, gpu_name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &described_gpu);
    return type == CUDNN_TYPE_HANDLE ? CUDNN_STATUS_SUCCESS
                                     : __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

typedef struct {
    int capability, multiprocessors, shared_bytes;
} card;

static const card t4 = {75, 40, 65536}, rtx3080 = {86, 68, 101376}, h100 = {90, 132, 232448};

// The JSON is what cuDNN 9.19 writes for a GPU. A release that reads another has its tests skipped.
static void pretend(card gpu) {
    char text[1024];
    snprintf(text, sizeof text,
             "{\"deviceVer\":%d0,\"multiProcessorCount\":%d,\"maxSharedMemoryPerBlockOptin\":%d,\"warpSize\":32,"
             "\"maxSharedMemoryPerBlock\":49152,\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,"
             "\"maxCtasPerSM\":16,\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":1536,\"regsPerBlock\":65536,"
             "\"totalGlobalMem\":10000000000,\"smClockRateKHz\":1710000,\"l2CacheSize\":5242880,"
             "\"maxBlockSize\":[1024,1024,64],\"memClockRateKHz\":9501000,\"maxGridSize\":[2147483647,65535,65535],"
             "\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0,\"driverVer\":13000,"
             "\"deviceName\":\"GPU\"}",
             gpu.capability, gpu.multiprocessors, gpu.shared_bytes);
    if (described_gpu)
        cudnnBackendDestroyDescriptor(described_gpu);
    if (cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &described_gpu) ||
        cudnnBackendSetAttribute(described_gpu, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                 (int64_t)strlen(text) + 1, text) ||
        cudnnBackendFinalize(described_gpu))
        skip();
}

typedef struct {
    int64_t samples, side, inputs, outputs, kernel, stride, dilation, groups;
    int alignment;
} layer;

// From the examples, the fixtures and ResNet.
static const layer layers[] = {
    {16, 56, 64, 64, 3, 1, 1, 1, 16},     {64, 28, 1, 32, 3, 1, 1, 1, 16}, {16, 224, 3, 64, 7, 2, 1, 1, 16},
    {16, 14, 1024, 2048, 1, 2, 1, 1, 16}, {7, 29, 3, 5, 3, 1, 1, 1, 4},    {7, 7, 18, 18, 3, 1, 2, 18, 16},
    {7, 7, 18, 18, 1, 1, 1, 3, 16},
};

static sb_launch launch_of(const layer *of, sb_primitive primitive) {
    int64_t padding = of->kernel / 2 * of->dilation;
    sb_launch launch = {primitive, 2, 1, .alignment = of->alignment};
    launch.geometry = (sb_geometry){{of->kernel, of->kernel},
                                    {of->stride, of->stride},
                                    {padding, padding},
                                    {of->dilation, of->dilation},
                                    of->groups};
    int64_t side = sb_window_positions(&launch.geometry, 0, of->side);
    sb_convolution_roles roles = sb_roles_of(&launch);
    *(sb_tensor *)roles.image = sb_dense(NULL, SB_F32, SB_SHAPE(of->samples, of->side, of->side, of->inputs));
    *(sb_tensor *)roles.filter =
        sb_dense(NULL, SB_F32, SB_SHAPE(of->outputs, of->kernel, of->kernel, of->inputs / of->groups));
    *(sb_tensor *)roles.result = sb_dense(NULL, SB_F32, SB_SHAPE(of->samples, side, side, of->outputs));
    OK(sb_launch_check(&launch));
    return launch;
}

static const sb_vendor_module *cudnn(void) {
    return sb_module.interface;
}

static const sb_allowance strict = {0}, anything = {.tf32 = true, .races = true};

static sb_candidate first_choice(const sb_launch *launch, sb_allowance allowed) {
    sb_candidate first;
    int count;
    OK(cudnn()->list(NULL, launch, allowed, &first, 1, &count));
    cudnn()->discard(first.plan);
    return first;
}

TEST(every_convolution_has_a_deterministic_float32_engine_that_can_be_pinned) {
    const card cards[] = {t4, rtx3080, h100};
    for (int i = 0; i < SB_COUNT(cards); i++) {
        pretend(cards[i]);
        for (int j = 0; j < 3 * SB_COUNT(layers); j++) {
            sb_launch launch = launch_of(&layers[j / 3], SB_CONVOLUTION + j % 3);
            sb_candidate chosen = first_choice(&launch, strict), again;
            CHECK(strstr(chosen.settings, SB_FP32_SETTING) && !strstr(chosen.settings, SB_RACY_NOTE) &&
                      !strstr(chosen.settings, "tensor_core"),
                  "%s", chosen.settings);
            OK(cudnn()->rebuild(NULL, &launch, strict, chosen.settings, &again));
            assert_string_equal(again.settings, chosen.settings);
            cudnn()->discard(again.plan);
        }
    }
}

TEST(tf32_is_chosen_on_ampere_and_cannot_be_pinned_on_turing) {
    sb_launch launch = launch_of(&layers[0], SB_CONVOLUTION);
    pretend(rtx3080);
    sb_candidate chosen = first_choice(&launch, anything), again;
    assert_non_null(strstr(chosen.settings, SB_TF32_SETTING));
    assert_null(strstr(chosen.settings, "knobs=none"));
    OK(cudnn()->rebuild(NULL, &launch, anything, chosen.settings, &again));
    cudnn()->discard(again.plan);
    FAILS_WITH(cudnn()->rebuild(NULL, &launch, strict, chosen.settings, &again), "uses TF32");
    pretend(t4);
    assert_int_equal(cudnn()->rebuild(NULL, &launch, anything, chosen.settings, &again), SB_UNSUPPORTED);
}

TEST(a_pin_that_makes_no_sense_is_refused) {
    static const char *const pins[] = {"",
                                       "engine=1",
                                       "engine=-1 knobs=none",
                                       "engine=9999 knobs=none",
                                       "engine=1 knobs=tile_size:99999",
                                       "engine=1 knobs=63:1",
                                       "engine=1 knobs=what:1",
                                       "engine=1 knobs=edge"};
    sb_launch launch = launch_of(&layers[0], SB_CONVOLUTION);
    pretend(rtx3080);
    for (int i = 0; i < SB_COUNT(pins); i++) {
        sb_candidate made;
        CHECK(cudnn()->rebuild(NULL, &launch, anything, pins[i], &made) == SB_UNSUPPORTED, "'%s' was taken", pins[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_convolution_has_a_deterministic_float32_engine_that_can_be_pinned),
        cmocka_unit_test(tf32_is_chosen_on_ampere_and_cannot_be_pinned_on_turing),
        cmocka_unit_test(a_pin_that_makes_no_sense_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
