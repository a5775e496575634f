// A map or a fingerprint does little for each byte, so its time is that of fetching them. Those that follow each other
// on tensors of one size are held back as a chain, which then goes through memory once, a piece at a time: batch norm,
// the residual, the activation and all their fingerprints. Each element meets the same operations in the same order.
#include "engine/kernels/cpu/chain.h"

#include "base/integers.h"
#include "capture/fingerprint_parts.h"
#include "engine/kernels/cpu/map.h"

enum {
    MOST_LINKS = 12,
    PIECE_ROWS = 4,                      // of the fingerprint's; the pieces of all the operands stay in cache
    LEAST_ELEMENTS = 32768,              // smaller tensors are still in cache for the next link anyway
    MOST_THREADS = SB_MOST_SEGMENTS / 2, // since a fingerprint's segment is one task
};

typedef struct {
    sb_launch launch; // of a fingerprint, only its one input
    sb_mapping mapping;
    sb_fingerprint_sums *sums; // NULL for a map
    sb_fingerprint_parts parts;
} link;

struct sb_chain {
    int64_t elements;
    int count;
    link links[MOST_LINKS];
};

sb_chain *sb_chain_create(void) {
    return sb_allocate(1, sizeof(sb_chain));
}

static int64_t count_rows(const sb_chain *chain) {
    return sb_divide_up(chain->elements, SB_ROW_LENGTH);
}

static void run_segment(void *context, int64_t segment, int thread) {
    (void)thread;
    sb_chain *chain = context;
    int64_t rows = count_rows(chain), segments = sb_segment_count(rows),
            end = sb_part_start(rows, segments, segment + 1);
    for (int64_t row = sb_part_start(rows, segments, segment); row < end; row += PIECE_ROWS) {
        int64_t next = sb_min(row + PIECE_ROWS, end);
        for (link *each = chain->links; each < chain->links + chain->count; each++) {
            if (each->sums)
                sb_add_fingerprint_rows(&each->parts, segment, row, next);
            else
                sb_map_range(&each->mapping, row * SB_ROW_LENGTH, sb_min(next * SB_ROW_LENGTH, chain->elements));
        }
    }
}

static void settle(const sb_backend *backend) {
    sb_chain *chain = sb_cpu_of(backend)->chain;
    if (chain->count == 0)
        return;
    sb_pool_run(sb_cpu_of(backend)->pool, sb_segment_count(count_rows(chain)), run_segment, chain);
    for (link *each = chain->links; each < chain->links + chain->count; each++)
        if (each->sums)
            *each->sums = sb_add_fingerprint_parts(&each->parts);
    chain->count = 0;
}

// Within a chain, two links may share a whole dense tensor, since each piece of it then passes through them in turn.
static bool collide(const sb_tensor *a, const sb_tensor *b, bool in_chain) {
    uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    if (first + (uintptr_t)sb_span_of(a) * SB_ELEMENT_BYTES <= second ||
        second + (uintptr_t)sb_span_of(b) * SB_ELEMENT_BYTES <= first)
        return false;
    return !(in_chain && first == second && sb_is_dense(a) && sb_is_dense(b));
}

static bool writes_into(const sb_launch *writer, const sb_launch *other, bool in_chain) {
    for (const sb_tensor *out = writer->out; out < writer->out + writer->output_count; out++) {
        for (int i = 0; i < other->input_count; i++)
            if (collide(out, &other->in[i], in_chain))
                return true;
        for (int i = 0; i < other->output_count; i++)
            if (collide(out, &other->out[i], in_chain))
                return true;
    }
    return false;
}

static bool must_follow(const sb_chain *chain, const sb_launch *launch, bool joins) {
    for (const link *each = chain->links; each < chain->links + chain->count; each++)
        if (writes_into(&each->launch, launch, joins) || writes_into(launch, &each->launch, joins))
            return true;
    return false;
}

// Gives the launch a link if `walked`, which may be NULL, is worth one. If not, the caller may run it at once.
static link *join(const sb_backend *backend, const sb_launch *launch, const sb_tensor *walked) {
    const sb_cpu *cpu = sb_cpu_of(backend);
    sb_chain *chain = cpu->chain;
    int64_t elements = walked && sb_is_dense(walked) ? sb_shape_count(&walked->shape) : 0;
    bool joins = elements >= LEAST_ELEMENTS && sb_pool_threads(cpu->pool) <= MOST_THREADS;
    if ((joins && (elements != chain->elements || chain->count == MOST_LINKS)) || must_follow(chain, launch, joins))
        settle(backend);
    if (!joins)
        return NULL;
    chain->elements = elements;
    link *added = &chain->links[chain->count++];
    added->launch = *launch;
    added->sums = NULL;
    return added;
}

static sb_status run(const sb_backend *backend, const sb_kernel *kernel, const sb_launch *launch, void *workspace) {
    link *added = join(backend, launch, kernel->run == sb_cpu_map(sb_cpu_of(backend)).run ? &launch->out[0] : NULL);
    if (!added)
        return sb_kernel_run(backend, kernel, launch, workspace);
    sb_start_mapping(&added->mapping, sb_cpu_of(backend), &added->launch);
    return SB_OK;
}

static sb_status fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums) {
    link *added = join(backend, &(sb_launch){.input_count = 1, .in = {*tensor}}, tensor);
    if (!added)
        return backend->fingerprint(backend, tensor, sketched, sums, (sb_call){0});
    added->sums = sums;
    sb_start_fingerprint(&added->parts, tensor, sketched, sb_cpu_of(backend)->isa);
    return SB_OK;
}

const sb_deferral sb_cpu_deferral = {run, fingerprint, settle};
