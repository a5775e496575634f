#include "cli/changes.h"

#include <ctype.h>

#include "base/isa.h"
#include "base/numbers.h"
#include "compare/dependence.h"

// python/samebits/_changes.py makes those that no library has a variable for.
#define RECORDER_CHANGE "SAMEBITS_CHANGE"

static const char *fact(const sb_run *run, const char *key) {
    return sb_entries_value(&run->header.environment, key);
}

static void put(sb_arena *arena, sb_entries *list, const char *key, const char *value) {
    sb_entries_add(arena, list, (sb_entry){key, value});
}

static sb_status excuse(cli_change *change, const char *reason) {
    *change = (cli_change){.excuse = reason};
    return SB_OK;
}

static sb_status plan_repeat(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)arena, (void)base, (void)attempt, (void)change;
    return SB_OK;
}

// One thread is the most unlike any other count: libraries take other paths for it.
static sb_status plan_threads(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)attempt;
    bool is_pytorch = sb_is_pytorch(&base->header);
    change->witness = is_pytorch ? "torch.threads" : "threads";
    change->from = fact(base, change->witness);
    change->to = sb_equal(change->from, "1") ? "2" : "1";
    if (!*change->from)
        return excuse(change, "the run is on a GPU");
    if (!is_pytorch) {
        put(arena, &change->options, "--threads", change->to);
        return SB_OK;
    }
    for (const char *const *name = (const char *const[]){"OMP", "MKL", "OPENBLAS", NULL}; *name; name++)
        put(arena, &change->variables, sb_arena_format(arena, "%s_NUM_THREADS", *name), change->to);
    if (!sb_equal(change->to, "1")) // or MKL keeps to the physical cores
        put(arena, &change->variables, "MKL_DYNAMIC", "FALSE");
    return SB_OK;
}

// An older CPU than this one, in each library's words.
static const struct {
    const char *from, *engine, *aten, *onednn, *mkl, *openblas;
} older_cpus[] = {
    {"avx512", "avx2", "avx2", "AVX2", "AVX2", "Haswell"},
    {"avx2", "scalar", "default", "SSE41", "SSE4_2", "Nehalem"},
    {"neon", "scalar", NULL, NULL, NULL, "ARMV8"},
    {"sve", NULL, "default", NULL, NULL, "ARMV8"},
    {0},
};

static sb_status plan_instruction_set(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)attempt;
    bool is_pytorch = sb_is_pytorch(&base->header);
    change->witness = is_pytorch ? "torch.cpu_capability" : "isa";
    char *from = (char *)sb_arena_copy(arena, fact(base, change->witness));
    for (char *at = from; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    int row = 0;
    while (older_cpus[row].from && !sb_starts_with(from, older_cpus[row].from))
        row++;
    change->from = from;
    change->to = is_pytorch ? older_cpus[row].aten : older_cpus[row].engine;
    if (!is_pytorch && sb_equal(from, sb_isa_names[SB_ISA_SCALAR]) && sb_isa_best() != SB_ISA_SCALAR)
        change->to = sb_isa_names[sb_isa_best()];
    if (!change->to)
        return excuse(change, *from || is_pytorch ? "there is no other to choose here" : "the run is on a GPU");

    if (!is_pytorch)
        put(arena, &change->options, "--isa", change->to);
    const char *const variables[][2] = {{"ATEN_CPU_CAPABILITY", older_cpus[row].aten},
                                        {"ONEDNN_MAX_CPU_ISA", older_cpus[row].onednn},
                                        {"DNNL_MAX_CPU_ISA", older_cpus[row].onednn},
                                        {"MKL_ENABLE_INSTRUCTIONS", older_cpus[row].mkl},
                                        {"OPENBLAS_CORETYPE", older_cpus[row].openblas}};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        if (variables[i][1])
            put(arena, &change->variables, variables[i][0], variables[i][1]);
    return SB_OK;
}

static sb_status plan_hash_seed(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    if (!sb_is_pytorch(&base->header))
        return excuse(change, "the engine has none");
    change->witness = "env." CLI_HASH_SEED;
    change->from = fact(base, change->witness);
    int64_t seed;
    seed = sb_parse_integer(change->from, &seed) ? seed : 0;
    change->to = sb_arena_format(arena, "%u", (uint32_t)seed + 1 + (uint32_t)attempt);
    put(arena, &change->variables, CLI_HASH_SEED, change->to);
    return SB_OK;
}

// With fewer workers, the second batch already comes from another. With more, only a later one would.
static sb_status plan_workers(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)attempt;
    bool has_ops = true;
    if (sb_is_pytorch(&base->header))
        SB_TRY(sb_find_op_word(base, "num_workers", &change->from, &has_ops));
    else
        change->from = sb_entries_value(&base->header.config, "data.workers");
    if (!change->from && has_ops)
        return excuse(change, "no DataLoader was used");
    change->to = !change->from ? "others" : sb_equal(change->from, "0") || sb_equal(change->from, "1") ? "2" : "1";
    change->from = change->from ? change->from : "its own";
    if (sb_is_pytorch(&base->header))
        put(arena, &change->variables, RECORDER_CHANGE, "workers");
    else
        put(arena, &change->options, "--set", sb_arena_format(arena, "data.workers=%s", change->to));
    return SB_OK;
}

static sb_status plan_directory_order(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)attempt;
    if (!sb_is_pytorch(&base->header))
        return excuse(change, "the engine sorts what it lists");
    *change = (cli_change){"as is", "reversed"};
    put(arena, &change->variables, RECORDER_CHANGE, "listings");
    return SB_OK;
}

static const char *lacks_gpu_choices(const sb_run *base) {
    if (!*fact(base, "gpu"))
        return "no GPU was used";
    return sb_is_pytorch(&base->header) || sb_equal(base->header.mode, "fast") ? NULL : "only fast mode has it";
}

static sb_status plan_tf32(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)attempt;
    double capability;
    if (lacks_gpu_choices(base))
        return excuse(change, lacks_gpu_choices(base));
    if (sb_parse_real(fact(base, "gpu.capability"), &capability) && capability < 8)
        return excuse(change, "this GPU has none; a newer one would use it unless it is turned off");
    const char *math = NULL;
    bool has_ops = false;
    if (sb_is_pytorch(&base->header))
        SB_TRY(sb_find_op_word(base, "math", &math, &has_ops));
    bool is_on = math || !has_ops;
    *change = (cli_change){is_on ? "on" : "off", is_on ? "off" : "on"};
    // NVIDIA's own containers set the second.
    put(arena, &change->variables, is_on ? "NVIDIA_TF32_OVERRIDE" : "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
        is_on ? "0" : "1");
    return SB_OK;
}

static sb_status plan_autotuning(sb_arena *arena, sb_run *base, int attempt, cli_change *change) {
    (void)attempt;
    if (lacks_gpu_choices(base))
        return excuse(change, lacks_gpu_choices(base));
    if (!sb_is_pytorch(&base->header)) { // vendor mode lacks TF32 as well
        *change = (cli_change){"on", "off", .follows_previous = true};
        put(arena, &change->options, "--mode", "vendor");
        return SB_OK;
    }
    const char *benchmark;
    bool has_ops;
    SB_TRY(sb_find_op_word(base, "benchmark", &benchmark, &has_ops));
    if (!benchmark)
        return excuse(change, has_ops ? "no op uses cuDNN" : "single ops are not on record");
    bool is_on = sb_equal(benchmark, "True");
    *change = (cli_change){is_on ? "on" : "off", is_on ? "off" : "on"};
    put(arena, &change->variables, RECORDER_CHANGE, is_on ? "no-autotuning" : "autotuning");
    return SB_OK;
}

const cli_change_kind cli_change_kinds[] = {
    {"nothing", plan_repeat, 1},
    {"threads", plan_threads, 1},
    {"instruction set", plan_instruction_set, 1},
    {"hash seed", plan_hash_seed, 3}, // half of all seeds put a set of two in the same order
    {"loader workers", plan_workers, 1},
    {"directory order", plan_directory_order, 1},
    {"TF32", plan_tf32, 1},
    {"autotuning", plan_autotuning, 1},
    {0},
};
_Static_assert(sizeof cli_change_kinds / sizeof *cli_change_kinds - 1 <= SB_MOST_VARIATIONS,
               "there is no room for all");
