// The entry points of libsamebits.so, which python/samebits/_native.py declares again for ctypes. The caller owns all
// memory, and vouches that it is there. Any thread may call them, also after a fork.
#pragma once

#include "capture/fingerprint.h"
#include "engine/kernels/gpu/modules.h"

#define SB_ENTRY __attribute__((visibility("default")))

// All that a fingerprint needs of a tensor but its address. Python packs one for each dtype, shape and strides.
typedef struct {
    uint64_t dtype; // its number in the hash
    int64_t encoding;
    int64_t parts; // of an element: 2 for a complex number
    int64_t rank;
    int64_t axes[]; // the sizes, then the strides in bytes
} sb_layout;

// Of the tensor, or from `first_axis` 1, of one index of its leading axis. Returns the hash of the dtype and shape.
uint64_t sb_array_of_layout(const sb_layout *layout, int first_axis, const void *data, sb_array *array);

SB_ENTRY const char *sb_library_error(void);
// An sb_keep, or -1 with the error set.
SB_ENTRY int sb_library_keep_at(const char *detail, int64_t step, int64_t tensors_per_step);

SB_ENTRY sb_fingerprint sb_library_take(const sb_layout *layout, const void *data, int sketched);
// The hash for each index of the leading axis.
SB_ENTRY void sb_library_rows(const sb_layout *layout, const void *data, uint64_t *hashes);
SB_ENTRY uint64_t sb_library_hash_bytes(const void *data, int64_t count);
SB_ENTRY void sb_library_hash_pieces(const char *data, int64_t piece_bytes, int64_t count, uint64_t *hashes);
SB_ENTRY uint64_t sb_library_hash_append(uint64_t hash, uint64_t item);

// openmp.c: lets this thread's calls use the OpenMP threads of a library that is loaded, and says that it has
// `threads`. Returns 0 if it has no such runtime. A forked child starts without them.
SB_ENTRY int sb_library_borrow_threads(const char *library_path, int threads);
// The threads that are worth their while for so many bytes.
sb_team sb_openmp_team(int64_t bytes);
// For this thread alone, once it has borrowed them.
sb_team sb_whole_openmp_team(int threads);

// launches.c: the exact kernels. A backend serves one thread at a time.

// An sb_launch, as python/samebits/_exact/launcher.py packs it. The inputs of a map are broadcast to its outputs, and
// those of a reduction to the first.
typedef struct {
    int64_t primitive, formula, combine, inputs, outputs;
    sb_geometry geometry;
    uint64_t key, time;
    double constant[SB_MAX_CONSTANTS];
    int64_t operands[]; // of each: the address, sb_dtype and rank, the sizes, and the strides in elements
} sb_request;

// The number with this name, or -1.
SB_ENTRY int sb_library_primitive(const char *name);
SB_ENTRY int sb_library_formula(const char *name);

// On threads of its own, or on those that this thread has borrowed.
SB_ENTRY sb_status sb_library_open_cpu(int threads, int borrowed, sb_backend **cpu);
SB_ENTRY sb_status sb_library_check_kernels(const sb_backend *backend);
SB_ENTRY void sb_library_close(sb_backend *backend);
// Returns 0 once it is run or queued; the bytes of workspace that it needs, if those are more; or -1 with the error
// set.
SB_ENTRY int64_t sb_library_launch(const sb_backend *backend, const sb_request *request, void *workspace, int64_t bytes,
                                   void *stream);

// scalars.c: as in engine/math/host.h.

SB_ENTRY double sb_library_exp(double x);
SB_ENTRY double sb_library_log(double x);
SB_ENTRY double sb_library_cos_pi(double x);
SB_ENTRY double sb_library_power(double base, int64_t exponent);

// gpu.c: the same on a GPU; sb_print_queue_calls, in engine/kernels/gpu/modules.h, has the rules. These return an
// sb_status, and take one thread at a time. A GPU stays open until the process ends.

// `home` is this library's folder. The kernels must pass a test against the CPU's.
SB_ENTRY sb_status sb_library_open_gpu(const char *home, int ordinal, sb_backend **gpu);
SB_ENTRY sb_status sb_library_open_queue(const sb_backend *gpu, void *stream, sb_print_queue **queue);
SB_ENTRY sb_status sb_library_queue_take(sb_print_queue *queue, const sb_layout *layout, const void *data, int sketched,
                                         sb_fingerprint *result);
SB_ENTRY sb_status sb_library_queue_rows(sb_print_queue *queue, const sb_layout *layout, const void *data,
                                         uint64_t *hashes);
SB_ENTRY sb_status sb_library_settle(sb_print_queue *queue);

// kernel_names.c: the kernels that a thread launches between two calls, which do not nest. CUPTI has room for one
// subscriber, so we hold that place only while some thread is between them.

SB_ENTRY sb_status sb_library_start_watching(const char *cupti_path);
// Returns the mangled names, each ended by a newline; NULL if memory ran out. The caller passes them to
// sb_library_free.
SB_ENTRY char *sb_library_stop_watching(void);
SB_ENTRY void sb_library_free(void *memory);
