// The queue of fingerprints that engine/kernels/gpu/modules.h describes.
//
// The stream is someone else's. By the time we settle it may be gone, be capturing a graph, or hold later work that
// waits for another process. So we wait for an event behind our last kernel, and copy on the backend's own stream.
#include <stdio.h>

#include "engine/kernels/cuda/cuda.h"

enum {
    SUMS_WORDS = sizeof(sb_fingerprint_sums) / sizeof(uint64_t),
    MOST_PENDING = 1 << 14,
    MOST_WORDS = 1 << 18,
    LEAST_WORKSPACE = 1 << 20,
    MOST_WORKSPACES = 32, // each is at least twice the one before
};

typedef struct {
    uint64_t header;
    int64_t words;
    sb_fingerprint *result; // or else
    uint64_t *hashes;
} pending;

struct sb_print_queue {
    const sb_cuda *cuda;
    void *stream;
    cudaEvent_t done;
    uint64_t *device_words; // zero from `used_words` on
    int64_t used_words, pending_count;
    char loss[SB_ERROR_CAPACITY]; // why results were lost, if any were
    // Outgrown ones are kept, because freeing waits for the whole GPU.
    void *workspaces[MOST_WORKSPACES];
    int64_t workspace_count, workspace_bytes;
    pending pending[MOST_PENDING];
    uint64_t host_words[MOST_WORDS];
};

// While any thread captures a graph, allocating and waiting spoil that graph unless this thread is "relaxed".
static enum cudaStreamCaptureMode exchange_capture_mode(enum cudaStreamCaptureMode mode) {
    cudaThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static sb_status select_gpu(const sb_cuda *cuda) {
    return sb_cuda_check(cuda, cudaSetDevice(cuda->ordinal), "being selected");
}

static sb_status allocate(const sb_print_queue *queue, int64_t bytes, void **memory) {
    enum cudaStreamCaptureMode found = exchange_capture_mode(cudaStreamCaptureModeRelaxed);
    sb_status status = sb_cuda_memory.allocate(&queue->cuda->backend, bytes, memory);
    exchange_capture_mode(found);
    return status;
}

static sb_status clear_words(const sb_print_queue *queue, int64_t words) {
    const sb_backend *backend = &queue->cuda->backend;
    SB_TRY(sb_cuda_memory.clear(backend, queue->device_words, words * (int64_t)sizeof(uint64_t)));
    return sb_cuda_check(queue->cuda, cudaStreamSynchronize(backend->stream), "working");
}

static sb_status fetch_words(sb_print_queue *queue) {
    SB_TRY(sb_cuda_check(queue->cuda, cudaEventSynchronize(queue->done), "working"));
    SB_TRY(sb_cuda_memory.copy(&queue->cuda->backend, queue->host_words, queue->device_words,
                               queue->used_words * (int64_t)sizeof(uint64_t), SB_FROM_DEVICE));
    return clear_words(queue, queue->used_words);
}

static void write_results(const sb_print_queue *queue) {
    const uint64_t *words = queue->host_words;
    for (const pending *each = queue->pending; each < queue->pending + queue->pending_count; each++) {
        if (each->result) {
            sb_fingerprint_sums sums;
            memcpy(&sums, words, sizeof sums);
            *each->result = sb_fingerprint_from(each->header, &sums);
        }
        for (int64_t i = 0; each->hashes && i < each->words; i++)
            each->hashes[i] = sb_hash_append(each->header, words[i]);
        words += each->words;
    }
}

// A failure here is final: the words may no longer be zero.
static sb_status flush(sb_print_queue *queue) {
    if (queue->pending_count > 0) {
        enum cudaStreamCaptureMode found = exchange_capture_mode(cudaStreamCaptureModeRelaxed);
        if (select_gpu(queue->cuda) == SB_OK && fetch_words(queue) == SB_OK)
            write_results(queue);
        else
            snprintf(queue->loss, sizeof queue->loss, "%s", sb_last_error());
        exchange_capture_mode(found);
        queue->pending_count = queue->used_words = 0;
    }
    return *queue->loss ? SB_FAIL(SB_SYSTEM, "%s", queue->loss) : SB_OK;
}

static sb_status make_room(sb_print_queue *queue, int64_t words) {
    if (*queue->loss || queue->pending_count == MOST_PENDING || queue->used_words + words > MOST_WORDS)
        SB_TRY(flush(queue));
    return select_gpu(queue->cuda);
}

// After a launch, whose status is given. One that failed halfway may still write its words, so it keeps them.
static sb_status add_pending(sb_print_queue *queue, pending added, sb_status launched) {
    sb_status status = sb_cuda_check(queue->cuda, cudaEventRecord(queue->done, queue->stream), "working");
    if (launched != SB_OK || status != SB_OK)
        added = (pending){.words = added.words};
    queue->pending[queue->pending_count++] = added;
    queue->used_words += added.words;
    return launched != SB_OK ? launched : status;
}

static sb_status reserve_workspace(sb_print_queue *queue, int64_t needed) {
    if (needed <= queue->workspace_bytes)
        return SB_OK;
    int64_t bytes = sb_max(needed, sb_max(LEAST_WORKSPACE, 2 * queue->workspace_bytes));
    SB_TRY(allocate(queue, bytes, &queue->workspaces[queue->workspace_count]));
    queue->workspace_count++;
    queue->workspace_bytes = bytes;
    return SB_OK;
}

static sb_status take(sb_print_queue *queue, const sb_array *array, uint64_t header, bool sketched,
                      sb_fingerprint *result) {
    SB_TRY(make_room(queue, SUMS_WORDS));
    sb_call call = {.stream = queue->stream};
    if (sketched && sb_is_floating(array->encoding)) {
        // A larger array is refused below.
        int64_t count = sb_array_count(array) <= SB_CUDA_MOST_ELEMENTS ? sb_array_count(array) : 0;
        SB_TRY(reserve_workspace(queue, sb_max(1, sb_cuda_sketch_workspace_bytes(count))));
        call.workspace = queue->workspaces[queue->workspace_count - 1];
    }
    sb_fingerprint_sums *sums = (sb_fingerprint_sums *)(queue->device_words + queue->used_words);
    return add_pending(queue, (pending){header, SUMS_WORDS, .result = result},
                       sb_cuda_array_sums(queue->cuda, array, sketched, sums, call));
}

static sb_status hash_items(sb_print_queue *queue, const sb_array *first, uint64_t header, int64_t items,
                            int64_t stride, uint64_t *hashes) {
    if (items > MOST_WORDS)
        return SB_FAIL(SB_UNSUPPORTED, "the queue takes up to %d rows at once", MOST_WORDS);
    SB_TRY(make_room(queue, items));
    return add_pending(queue, (pending){header, items, .hashes = hashes},
                       sb_cuda_item_values(queue->cuda, first, items, stride, queue->device_words + queue->used_words,
                                           (sb_call){.stream = queue->stream}));
}

static void close_queue(sb_print_queue *queue) {
    if (queue->done)
        cudaEventDestroy(queue->done);
    for (int64_t i = 0; i < queue->workspace_count; i++)
        cudaFree(queue->workspaces[i]);
    if (queue->device_words)
        cudaFree(queue->device_words);
    sb_free(queue);
}

static sb_status start(sb_print_queue *queue) {
    SB_TRY(select_gpu(queue->cuda));
    SB_TRY(sb_cuda_check(queue->cuda, cudaEventCreateWithFlags(&queue->done, cudaEventDisableTiming), "starting"));
    void *words;
    SB_TRY(allocate(queue, sizeof queue->host_words, &words));
    queue->device_words = words;
    return clear_words(queue, MOST_WORDS);
}

static sb_status open_queue(const sb_backend *gpu, void *stream, sb_print_queue **queue) {
    sb_print_queue *made = sb_allocate(1, sizeof *made);
    if (!made)
        return SB_NO_MEMORY;
    made->cuda = sb_cuda_of(gpu);
    made->stream = stream;
    enum cudaStreamCaptureMode found = exchange_capture_mode(cudaStreamCaptureModeRelaxed);
    sb_status status = start(made);
    if (status == SB_OK)
        *queue = made;
    else
        close_queue(made);
    exchange_capture_mode(found);
    return status;
}

const sb_print_queue_calls sb_cuda_print_queue = {open_queue, close_queue, take, hash_items, flush};
