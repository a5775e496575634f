// Fingerprints on a GPU, by the CUDA module.
#include <string.h>

#include "base/integers.h"
#include "base/memory.h"
#include "base/modules.h"
#include "python/native/library.h"

// Enough for two segments, and ending inside a row.
enum { TRIAL_LINES = 19, TRIAL_LENGTH = 901, TRIAL_WORDS = TRIAL_LINES * TRIAL_LENGTH, ENCODINGS = SB_FLOAT64 + 1 };

static const sb_print_queue_calls *calls;

static void trial_array(const void *data, sb_encoding encoding, bool transposed, sb_array *array) {
    int64_t bytes = sb_encoding_bytes(encoding);
    sb_array_start(array, data, encoding);
    sb_array_add_axis(array, TRIAL_LINES, transposed ? bytes : TRIAL_LENGTH * bytes);
    sb_array_add_axis(array, TRIAL_LENGTH, transposed ? TRIAL_LINES * bytes : bytes);
}

static bool same_bits(const void *a, const void *b, size_t bytes) {
    return memcmp(a, b, bytes) == 0;
}

// Each kernel: one with a sketch reads densely, and one without by strides.
static sb_status compare_kernels(sb_print_queue *queue, const void *on_host, const void *on_device) {
    for (int trial = 0; trial < 2 * ENCODINGS; trial++) {
        bool sketched = trial % 2;
        sb_array array;
        trial_array(on_host, (sb_encoding)(trial / 2), !sketched, &array);
        sb_fingerprint_sums sums = sb_array_sums(&array, sketched, sb_isa_best(), NULL);
        sb_fingerprint expected = sb_fingerprint_from(0, &sums), got;
        array.data = on_device;
        SB_TRY(calls->take(queue, &array, 0, sketched, &got));
        SB_TRY(calls->settle(queue));
        if (!same_bits(&got, &expected, sizeof got))
            return SB_FAIL(SB_UNSUPPORTED, "the GPU's fingerprints differ from the CPU's in a test");
    }
    return SB_OK;
}

// A fingerprint that missed some elements would make different runs look identical. This also loads the kernels now,
// which may wait for the GPU. The elements are random bits under the mask.
static sb_status test_kernels(const sb_backend *gpu, uint64_t mask) {
    uint64_t *words = sb_allocate(TRIAL_WORDS, sizeof *words);
    if (!words)
        return SB_NO_MEMORY;
    for (int i = 0; i < TRIAL_WORDS; i++)
        words[i] = sb_hash_append(0, (uint64_t)i) & mask;
    words[1] = UINT64_MAX; // a NaN in every encoding

    void *on_device = NULL;
    sb_print_queue *queue = NULL;
    int64_t bytes = TRIAL_WORDS * sizeof *words;
    sb_status status = gpu->memory->allocate(gpu, bytes, &on_device);
    status = status != SB_OK ? status : gpu->memory->copy(gpu, on_device, words, bytes, SB_TO_DEVICE);
    status = status != SB_OK ? status : calls->open(gpu, gpu->stream, &queue);
    status = status != SB_OK ? status : compare_kernels(queue, words, on_device);
    if (queue)
        calls->close(queue);
    if (on_device)
        gpu->memory->release(gpu, on_device);
    sb_free(words);
    return status;
}

sb_status sb_library_open_gpu(const char *home, int ordinal, sb_backend **gpu) {
    const void *interface;
    SB_TRY(sb_load_module_from(home, "cuda", &interface));
    const sb_cuda_module *module = interface;
    sb_driver driver;
    SB_TRY(sb_probe_driver(&driver));
    if (ordinal < 0 || ordinal >= driver.gpu_count)
        return SB_FAIL(SB_UNSUPPORTED, "the NVIDIA driver knows no cuda:%d", ordinal);
    calls = module->print_queue;
    SB_TRY(module->open(&driver, ordinal, SB_MODE_EXACT, gpu));
    sb_status status = test_kernels(*gpu, ~(UINT64_C(1) << 62)); // no square of such a float64 overflows
    status = status != SB_OK ? status : test_kernels(*gpu, UINT64_C(0x800F807F807F807F)); // all denormal
    if (status != SB_OK)
        (*gpu)->destroy(*gpu);
    return status;
}

sb_status sb_library_open_queue(const sb_backend *gpu, void *stream, sb_print_queue **queue) {
    return calls->open(gpu, stream, queue);
}

sb_status sb_library_queue_take(sb_print_queue *queue, const sb_layout *layout, const void *data, int sketched,
                                sb_fingerprint *result) {
    sb_array array;
    uint64_t header = sb_array_of_layout(layout, 0, data, &array);
    return calls->take(queue, &array, header, sketched, result);
}

sb_status sb_library_queue_rows(sb_print_queue *queue, const sb_layout *layout, const void *data, uint64_t *hashes) {
    sb_array array;
    uint64_t header = sb_array_of_layout(layout, 1, data, &array);
    return calls->hash_items(queue, &array, header, layout->axes[0], layout->axes[layout->rank], hashes);
}

sb_status sb_library_settle(sb_print_queue *queue) {
    return calls->settle(queue);
}
