// Put before a .cu file, this lets a host C++ compiler build its kernels for the stand-in.
#pragma once

#include <cstring>

#include "tests/standin/standin.h"
#include "tests/standin/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the names are CUDA's
#undef __global__
#undef __device__
#undef __forceinline__
#undef __launch_bounds__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

#define threadIdx (standin_current.thread)
#define blockIdx (standin_current.block)
#define gridDim (standin_current.blocks)
#define __syncthreads standin_sync_block
#define __syncwarp standin_sync_warp
#define __fma_rn __builtin_fma

template <class type> type __shfl_down_sync(unsigned mask, type value, unsigned distance) {
    if (mask != 0xFFFFFFFFU)
        standin_violation("only whole warps shuffle here");
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    bits = standin_shuffle_down(bits, distance);
    std::memcpy(&value, &bits, sizeof value);
    return value;
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

// Integers only, as in the exact kernels.
inline void atomicAdd(unsigned long long *total, unsigned long long value) {
    *total += value;
}

inline uint32_t min(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

inline int32_t max(int32_t a, int32_t b) {
    return a > b ? a : b;
}

template <class arguments> arguments standin_arguments_of(void (*kernel)(arguments));

template <auto kernel> const void *standin_address_of() {
    using arguments = decltype(standin_arguments_of(kernel));
    static const standin_kernel entry = {[](const void *given) { kernel(*static_cast<const arguments *>(given)); },
                                         sizeof(arguments)};
    return &entry;
}

#define SB_ADDRESS_OF(...) standin_address_of<&__VA_ARGS__>()
#define SB_SHARED(type, name) auto &name = *static_cast<type *>(standin_shared_memory(sizeof(type))) // NOLINT
#define SB_UNROLL_FULLY
#define SB_OVERLAP_LOADS
#define SB_DO_NOT_UNROLL
