#include <unistd.h>

#include "capture/record.h"
#include "engine/kernels/cpu/chain.h"
#include "engine/kernels/reference/reference.h"

#define INNER(variant, name)                                                                                           \
    {                                                                                                                  \
        SB_EXACT_KERNEL name, &sb_inner_product_##variant, &sb_inner_elementwise_##variant,                            \
            &sb_inner_window_##variant, &sb_inner_depthwise_##variant, &sb_inner_sparse_##variant                      \
    }

static const sb_inner *inner_of(sb_isa isa) {
    static const sb_inner by_isa[SB_ISA_COUNT] = {
        [SB_ISA_SCALAR] = INNER(scalar, "scalar"),
#if defined(__x86_64__)
        [SB_ISA_AVX2] = INNER(avx2, "avx2"),
        [SB_ISA_AVX512] = INNER(avx512, "avx512"),
#else
        [SB_ISA_NEON] = INNER(neon, "neon"),
#endif
    };
#if defined(__x86_64__)
    static const sb_inner scalar_fma = INNER(scalar_fma, "scalar");
    if (isa == SB_ISA_SCALAR && __builtin_cpu_supports("fma"))
        return &scalar_fma;
#endif
    return &by_isa[isa];
}

sb_kernel sb_cpu_kernel(const sb_cpu *cpu, const sb_launch *launch) {
    if (sb_needs_relaying(launch))
        return sb_cpu_relaid(cpu, launch);
    if (sb_suits_depthwise(launch))
        return sb_cpu_depthwise(cpu, launch);
    if (sb_is_contraction(launch))
        return sb_cpu_product(cpu, launch);
    switch (launch->primitive) {
    case SB_MAP: return sb_cpu_map(cpu);
    case SB_REDUCE: return sb_cpu_reduce(cpu, launch);
    case SB_WINDOW:
    case SB_WINDOW_GRADIENT: return sb_cpu_window(cpu);
    case SB_RANDOM: return sb_cpu_random(cpu);
    case SB_SPARSE_PRODUCT: return sb_cpu_sparse_product(cpu);
    default: return sb_reference_kernel(); // gathers pick one label a sample, and a scan waits for each sum
    }
}

static sb_status choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    (void)wish;
    *kernel = sb_cpu_kernel(sb_cpu_of(backend), launch);
    return SB_OK;
}

static sb_status fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums, sb_call call) {
    (void)call;
    *sums = sb_fingerprint_sums_of(tensor, sketched, sb_cpu_of(backend)->isa, sb_cpu_of(backend)->pool);
    return SB_OK;
}

static void describe(const sb_backend *backend, sb_arena *arena, sb_entries *environment) {
    const sb_cpu *cpu = sb_cpu_of(backend);
    const char *threads = sb_arena_format(arena, "%d", sb_pool_threads(cpu->pool));
    sb_entries_add(arena, environment, (sb_entry){"device", "cpu", SB_ROLE_MACHINE, NULL});
    sb_entries_add(arena, environment, (sb_entry){"isa", sb_isa_names[cpu->isa], SB_ROLE_MACHINE, NULL});
    sb_entries_add(arena, environment, (sb_entry){"threads", threads, SB_ROLE_MACHINE, NULL});
}

static void destroy(sb_backend *backend) {
    sb_pool_destroy(sb_cpu_of(backend)->pool);
    sb_free(sb_cpu_of(backend)->chain);
    sb_free(backend);
}

static int64_t second_level_cache_bytes(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0)
        return bytes;
#endif
    return 512 << 10;
}

sb_status sb_cpu_start(sb_cpu *cpu, sb_isa isa, int threads) {
    if (!sb_isa_available(isa))
        return SB_FAIL(SB_UNSUPPORTED, "this CPU cannot run %s; the best that it can is %s", sb_isa_names[isa],
                       sb_isa_names[sb_isa_best()]);
    *cpu = (sb_cpu){.backend = {choose, fingerprint, describe, destroy, .deferral = &sb_cpu_deferral},
                    .isa = isa,
                    .inner = inner_of(isa),
                    .cache_bytes = second_level_cache_bytes()};
    cpu->chain = sb_chain_create();
    sb_status status = cpu->chain ? sb_pool_create(threads, &cpu->pool) : SB_NO_MEMORY;
    if (status != SB_OK)
        sb_free(cpu->chain);
    return status;
}

sb_status sb_cpu_backend(sb_isa isa, int threads, sb_backend **backend) {
    sb_cpu *cpu = sb_allocate(1, sizeof *cpu);
    sb_status status = cpu ? sb_cpu_start(cpu, isa, threads) : SB_NO_MEMORY;
    if (status == SB_OK)
        *backend = &cpu->backend;
    else
        sb_free(cpu);
    return status;
}

sb_status sb_cpu_backend_on(sb_isa isa, sb_team team, sb_backend **backend) {
    SB_TRY(sb_cpu_backend(isa, 1, backend));
    sb_cpu *cpu = (sb_cpu *)*backend;
    sb_pool_destroy(cpu->pool);
    cpu->pool = NULL;
    sb_status status = sb_pool_borrow(team, &cpu->pool);
    if (status != SB_OK)
        destroy(*backend);
    return status;
}
