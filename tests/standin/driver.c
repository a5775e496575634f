// The pretended machine, and the driver's calls that describe it.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cuda.h>

#include "tests/standin/machine.h"

standin_counts standin_counted;

long standin_setting(const char *name, long fallback) {
    char variable[64];
    snprintf(variable, sizeof variable, "STANDIN_%s", name);
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : fallback;
}

void standin_violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("GPU stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    _exit(99);
}

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("STANDIN_REPORT");
    FILE *stream = path ? fopen(path, "w") : NULL;
    if (!stream)
        return;
    fprintf(stream, "{\"allocations\": %ld, \"copies_back\": %ld, \"bytes_back\": %ld, \"waits\": %ld}\n",
            standin_counted.allocations, standin_counted.copies_back, standin_counted.bytes_back,
            standin_counted.waits);
    fclose(stream);
}

int standin_capability(void) {
    return (int)standin_setting("CAPABILITY", 86);
}

int standin_multiprocessors(void) {
    return (int)standin_setting("MULTIPROCESSORS", 68);
}

size_t standin_memory_bytes(void) {
    return (size_t)standin_setting("MEMORY_MB", 4000) * 1000000;
}

CUresult cuInit(unsigned Flags) {
    return Flags ? CUDA_ERROR_INVALID_VALUE : standin_setting("GPUS", 1) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = (int)standin_setting("DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = (int)standin_setting("GPUS", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < standin_setting("GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    (void)dev;
    snprintf(name, (size_t)len, "stand-in for a GPU");
    return CUDA_SUCCESS;
}

// Each host has cards of its own.
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    *uuid = (CUuuid){0};
    for (size_t i = 0; host[i]; i++)
        uuid->bytes[i % 15] = (char)(uuid->bytes[i % 15] * 31 + host[i]);
    uuid->bytes[15] = (char)dev;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    (void)dev;
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = standin_capability() / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = standin_capability() % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *pi = standin_multiprocessors(); break;
    default: standin_violation("attribute %d is not pretended", attrib);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    (void)dev;
    *bytes = standin_memory_bytes();
    return CUDA_SUCCESS;
}

// The management library's, whose header does not come with every toolkit.
int nvmlInit_v2(void) {
    return 0;
}

int nvmlShutdown(void) {
    return 0;
}

int nvmlSystemGetDriverVersion(char *version, unsigned length) {
    snprintf(version, length, "%ld.00", standin_setting("RELEASE", 580));
    return 0;
}
