// The exact CPU backend's parts. Private to engine/kernels/.
#pragma once

#include "engine/kernels/backend.h"
#include "engine/kernels/cpu/inner/inner.h"

typedef struct sb_chain sb_chain;

typedef struct {
    sb_backend backend; // first, so that a pointer to one is a pointer to the other
    sb_isa isa;
    const sb_inner *inner;
    sb_pool *pool;
    sb_chain *chain;
    int64_t cache_bytes; // of a core's second level
} sb_cpu;

static inline const sb_cpu *sb_cpu_of(const sb_backend *backend) {
    return (const sb_cpu *)backend;
}

// For a backend that is built on this one, and has an sb_cpu as its first member; destroying it frees that memory.
sb_status sb_cpu_start(sb_cpu *cpu, sb_isa isa, int threads) SB_MUST_USE;

// Chooses among the following.
sb_kernel sb_cpu_kernel(const sb_cpu *cpu, const sb_launch *launch);

// A convolution or window with an operand whose channels are not contiguous.
bool sb_needs_relaying(const sb_launch *launch);
sb_kernel sb_cpu_relaid(const sb_cpu *cpu, const sb_launch *launch);
sb_kernel sb_cpu_product(const sb_cpu *cpu, const sb_launch *launch); // and the convolutions
// A convolution with a small filter for each channel, of images whose channels are contiguous.
bool sb_suits_depthwise(const sb_launch *launch);
sb_kernel sb_cpu_depthwise(const sb_cpu *cpu, const sb_launch *launch);
sb_kernel sb_cpu_map(const sb_cpu *cpu);
sb_kernel sb_cpu_reduce(const sb_cpu *cpu, const sb_launch *launch);
sb_kernel sb_cpu_window(const sb_cpu *cpu); // and its gradient
sb_kernel sb_cpu_random(const sb_cpu *cpu);
sb_kernel sb_cpu_sparse_product(const sb_cpu *cpu);

// For the kernels' own use: a map, and a copy of either dtype between tensors of one shape.
void sb_cpu_apply(const sb_cpu *cpu, const sb_launch *launch);
void sb_cpu_copy(const sb_cpu *cpu, const sb_tensor *to, const sb_tensor *from);

// Fewer elements than this are not worth a task of their own.
enum { SB_ELEMENT_GRAIN = 16384 };
