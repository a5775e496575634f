// What all the kernels use. They are built with -fmad=false, so that only sb_fma fuses.
#pragma once

#include "base/vector/vector.h"
#include "engine/kernels/cuda/device/arguments.h"

// The tests also compile the kernels for the host, where tests/standin/device.h spells these in its own way.
#ifdef __CUDACC__
#define SB_SHARED(type, name) __shared__ type name
#define SB_ADDRESS_OF(...) reinterpret_cast<const void *>(&__VA_ARGS__)
#define SB_UNROLL_FULLY _Pragma("unroll")
#define SB_OVERLAP_LOADS _Pragma("unroll 16")
#define SB_DO_NOT_UNROLL _Pragma("unroll 1")
#endif

#define SB_DEVICE __device__ __forceinline__

constexpr unsigned whole_warp = 0xFFFFFFFFU;

SB_DEVICE uint32_t thread_number() {
    return blockIdx.x * SB_BLOCK_THREADS + threadIdx.x;
}

// Floats that are loaded and stored by one instruction.
template <int count> struct alignas(4 * count) floats { float at[count]; };

template <int count> SB_DEVICE floats<count> &floats_at(void *address) {
    return *static_cast<floats<count> *>(address);
}

// Adds to each operand's offset that of the position with this index.
template <int operands> SB_DEVICE void seek(const sb_device_loops &loops, uint32_t index, uint32_t *offsets) {
    int axis = 0;
    SB_DO_NOT_UNROLL
    for (; axis < loops.rank - 1; axis++) {
        uint32_t at = sb_split_off(&index, loops.size[axis]);
        SB_UNROLL_FULLY
        for (int i = 0; i < operands; i++)
            offsets[i] += at * loops.stride[axis][i];
    }
    SB_UNROLL_FULLY
    for (int i = 0; i < operands; i++)
        offsets[i] += index * loops.stride[axis][i];
}
