#include "bench/peak.h"

#include "base/vector/vector.h"

// More chains than the latency of an fma times the units that do them: as many as a product's tile keeps in registers.
enum { CHAINS = 6 * SB_TILE_VECTORS, ROUNDS = 20000 };

double SB_OF_VARIANT(bench_peak)(void) {
    volatile float unknown = 0.5F; // so that the compiler can neither work the sums out nor drop them
    sb_floats factor = sb_splat(unknown), sums[CHAINS];
    SB_UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = sb_splat(unknown);
    for (int round = 0; round < ROUNDS; round++) {
        SB_UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sb_fma(factor, factor, sums[i]);
    }
    volatile sb_floats result;
    SB_UNROLL
    for (int i = 0; i < CHAINS; i++)
        result = sums[i];
    (void)result;
    return 2.0 * SB_LANES * CHAINS * ROUNDS;
}
