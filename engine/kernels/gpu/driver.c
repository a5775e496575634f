#include "engine/kernels/gpu/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/modules.h"

// From cuda.h, which a build without the toolkit lacks.
enum { STUB_LIBRARY = 34, NO_DEVICE = 100, DRIVER_MISMATCH = 803 };
enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

typedef struct {
    unsigned char bytes[16];
} uuid;

typedef struct {
    int (*start)(unsigned flags);
    int (*version)(int *version);
    int (*count)(int *count);
    int (*device)(int *device, int ordinal);
    int (*name)(char *name, int room, int device);
    int (*uuid)(uuid *id, int device);
    int (*attribute)(int *value, int attribute, int device);
    int (*memory)(size_t *bytes, int device);
} calls;

static bool find_calls(void *library, calls *cuda) {
    return sb_find_function(library, "cuInit", &cuda->start) &&
           sb_find_function(library, "cuDriverGetVersion", &cuda->version) &&
           sb_find_function(library, "cuDeviceGetCount", &cuda->count) &&
           sb_find_function(library, "cuDeviceGet", &cuda->device) &&
           sb_find_function(library, "cuDeviceGetName", &cuda->name) &&
           sb_find_function(library, "cuDeviceGetUuid", &cuda->uuid) && // _v2 would tell the slices of a card apart
           sb_find_function(library, "cuDeviceGetAttribute", &cuda->attribute) &&
           sb_find_function(library, "cuDeviceTotalMem_v2", &cuda->memory);
}

// Only the management library knows it, on WSL too.
static void read_release(sb_driver *driver) {
    int (*start)(void), (*stop)(void), (*version)(char *text, unsigned room);
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library || !sb_find_function(library, "nvmlInit_v2", &start) ||
        !sb_find_function(library, "nvmlShutdown", &stop) ||
        !sb_find_function(library, "nvmlSystemGetDriverVersion", &version) || start() != 0)
        return;
    char release[sizeof driver->release];
    if (version(release, sizeof release) == 0)
        snprintf(driver->release, sizeof driver->release, "%s", release);
    stop();
}

static sb_status explain(int error) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    switch (error) {
    case NO_DEVICE:
        return visible
                   ? SB_FAIL(SB_UNSUPPORTED, "the NVIDIA driver shows no GPU, with CUDA_VISIBLE_DEVICES='%s'", visible)
                   : SB_FAIL(SB_UNSUPPORTED, "the NVIDIA driver finds no GPU");
    case STUB_LIBRARY:
        return SB_FAIL(SB_UNSUPPORTED, "the libcuda.so.1 that loaded is the toolkit's stub, not a driver; take its "
                                       "folder off LD_LIBRARY_PATH");
    case DRIVER_MISMATCH:
        return SB_FAIL(SB_UNSUPPORTED,
                       "the NVIDIA driver's library and its kernel module are of different releases, as "
                       "after an update; restart the machine");
    default: return SB_FAIL(SB_UNSUPPORTED, "the NVIDIA driver failed with error %d; see what nvidia-smi says", error);
    }
}

static void write_uuid(uuid id, sb_gpu *gpu) {
    char *end = stpcpy(gpu->uuid, "GPU");
    for (int i = 0; i < SB_COUNT(id.bytes); i++) {
        bool begins_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, sizeof "-ff", "%s%02x", begins_group ? "-" : "", id.bytes[i]);
    }
}

static int read_gpu(const calls *cuda, int ordinal, sb_gpu *gpu) {
    int device, major = 0, minor = 0;
    size_t bytes = 0;
    uuid id = {0};
    int error = cuda->device(&device, ordinal);
    error = error ? error : cuda->name(gpu->name, sizeof gpu->name, device);
    error = error ? error : cuda->uuid(&id, device);
    error = error ? error : cuda->attribute(&major, CAPABILITY_MAJOR, device);
    error = error ? error : cuda->attribute(&minor, CAPABILITY_MINOR, device);
    error = error ? error : cuda->attribute(&gpu->multiprocessors, MULTIPROCESSOR_COUNT, device);
    error = error ? error : cuda->memory(&bytes, device);
    write_uuid(id, gpu);
    gpu->capability = 10 * major + minor;
    gpu->memory_bytes = (int64_t)bytes;
    return error;
}

sb_status sb_probe_driver(sb_driver *driver) {
    *driver = (sb_driver){.release = "unknown"};
    calls cuda;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library || !find_calls(library, &cuda))
        return SB_FAIL(SB_UNSUPPORTED, "there is no NVIDIA driver (%s)", dlerror());
    read_release(driver);
    int count = 0, error = cuda.version(&driver->ceiling);
    error = error ? error : cuda.start(0);
    error = error ? error : cuda.count(&count);
    for (int i = 0; !error && i < sb_min(count, SB_MOST_GPUS); i++)
        error = read_gpu(&cuda, i, &driver->gpus[i]);
    if (error || count == 0)
        return explain(error ? error : NO_DEVICE);
    driver->gpu_count = (int)sb_min(count, SB_MOST_GPUS);
    return SB_OK;
}
