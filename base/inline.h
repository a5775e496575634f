// For functions in headers that CUDA kernels call too, so that the GPU runs the very source that the CPU does.
#pragma once

#ifdef __CUDACC__
#define SB_INLINE static inline __host__ __device__
#else
#define SB_INLINE static inline
#endif
