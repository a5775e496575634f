// What the GPU modules that compute offer. "cuda" is the backend, and needs only a driver. It loads "cublas" and
// "cudnn", which link those libraries, when a vendor mode first has work for them.
#pragma once

#include "engine/kernels/backend.h"
#include "engine/kernels/gpu/driver.h"

// Fingerprints of another library's tensors, taken on a stream of that library's, behind whatever work it holds. The
// results gather on the GPU until `settle`, or until there is no more room. A queue serves one thread at a time, and
// makes its GPU that thread's current one.
typedef struct sb_print_queue sb_print_queue;

typedef struct {
    // The backend must outlive the queue.
    sb_status (*open)(const sb_backend *gpu, void *stream, sb_print_queue **queue);
    void (*close)(sb_print_queue *queue);

    // `header` is the hash of the dtype and shape. The results must stay where they are until the next `settle`. After
    // a failure they are not written.
    sb_status (*take)(sb_print_queue *queue, const sb_array *array, uint64_t header, bool sketched,
                      sb_fingerprint *result);
    // The hashes of `items` arrays like the first, `stride` bytes apart.
    sb_status (*hash_items)(sb_print_queue *queue, const sb_array *first, uint64_t header, int64_t items,
                            int64_t stride, uint64_t *hashes);
    // Waits for our own work alone, and writes the results. If any was ever lost, this and all later calls fail.
    sb_status (*settle)(sb_print_queue *queue);
} sb_print_queue_calls;

typedef struct {
    int runtime;          // linked in: 13000 for 13.0
    const char *toolkit;  // the version of the nvcc that built it
    const char *families; // "7.5, 8.0 and PTX for 8.0"
    sb_status (*open)(const sb_driver *driver, int gpu, sb_mode mode, sb_backend **backend);
    const sb_print_queue_calls *print_queue;
} sb_cuda_module;

// Which of a library's kernels may be used.
typedef struct {
    bool tf32, races;
} sb_allowance;

// A kernel that is ready for one problem.
typedef struct {
    void *plan; // the library's, to be discarded
    char name[48], settings[720];
    int64_t workspace_bytes;
} sb_candidate;

enum { SB_VENDOR_ALIGNMENT = 256 }; // of a workspace

typedef struct {
    const char *name; // how its kernels' names begin
    bool adds_bias;
    size_t (*version)(void); // 91900 for 9.19.0
    sb_status (*open)(void **handle);
    void (*close)(void *handle);

    // Both return SB_UNSUPPORTED, with the reason, where they have no kernel. The first lists the best by the library's
    // heuristics, best first. The second builds the one that a candidate's settings describe, which may be any text.
    sb_status (*list)(void *handle, const sb_launch *launch, sb_allowance allowed, sb_candidate *candidates, int room,
                      int *count);
    sb_status (*rebuild)(void *handle, const sb_launch *launch, sb_allowance allowed, const char *settings,
                         sb_candidate *candidate);
    // The call's `prepared` is a plan.
    sb_status (*run)(void *handle, const sb_launch *launch, sb_call call);
    void (*discard)(void *plan);
} sb_vendor_module;

// For printf's "%zu.%zu.%zu".
#define SB_VENDOR_VERSION_PARTS(version) (version) / 10000, (version) / 100 % 100, (version) % 100

// SB_UNSUPPORTED says what is missing, and the remedy.
sb_status sb_load_cuda(const sb_cuda_module **module) SB_MUST_USE;

// For products, or else for convolutions.
static inline const char *sb_vendor_module_name(bool products) {
    return products ? "cublas" : "cudnn";
}
