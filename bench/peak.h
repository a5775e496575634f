// The machine's peak: fused multiply-adds that wait for nothing.
#pragma once

// Does a fraction of a millisecond of them, and returns how many operations that was, at two for each.
typedef double bench_peak_loop(void);

bench_peak_loop bench_peak_avx2, bench_peak_avx512, bench_peak_neon;
