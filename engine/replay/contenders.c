#include "engine/replay/contenders.h"

#include "base/numbers.h"
#include "base/text.h"
#include "engine/kernels/gpu/driver.h"

int sb_gpu_in(const sb_entries *environment) {
    const char *device = sb_entries_value(environment, "device");
    int64_t gpu;
    bool is_gpu = sb_starts_with(device, "cuda:") && sb_parse_integer(device + strlen("cuda:"), &gpu);
    return is_gpu && gpu >= 0 && gpu < SB_MOST_GPUS ? (int)gpu : -1;
}

sb_status sb_excuse_contender(sb_arena *arena, sb_contender *contender, sb_status status) {
    if (status != SB_UNSUPPORTED && status != SB_NO_MEMORY)
        return status == SB_OK ? SB_OK : SB_FAIL(status, "%s: %s", contender->name, sb_last_error());
    if (!contender->absence)
        contender->absence = sb_arena_copy(arena, sb_last_error());
    return sb_arena_status(arena);
}

// `training` is NULL unless it is of this kind.
static sb_contender *enter(sb_contenders *contenders, const char *name, bool is_vendor, const sb_backend *training) {
    sb_contender *contender = &contenders->items[contenders->count++];
    *contender = (sb_contender){.name = name, .backend = training, .is_vendor = is_vendor, .is_pinned = training};
    return contender;
}

static sb_status admit(sb_arena *arena, sb_contender *contender, sb_status opened) {
    contender->backend = contender->owned;
    return sb_excuse_contender(arena, contender, opened);
}

static sb_status open_cpu(sb_arena *arena, const sb_backend *openblas, int threads, sb_contenders *contenders) {
    sb_contender *next = enter(contenders, "reference", false, NULL);
    SB_TRY(admit(arena, next, sb_reference_backend(&next->owned)));
    for (sb_isa isa = 0; isa < SB_ISA_COUNT; isa++) {
        if (!sb_isa_available(isa))
            continue;
        next = enter(contenders, sb_isa_names[isa], false, NULL);
        SB_TRY(admit(arena, next, sb_cpu_backend(isa, threads, &next->owned)));
    }
    // OpenBLAS has one count of threads for the whole process, so a second backend would change the training's.
    next = enter(contenders, "openblas", true, openblas);
    return openblas ? SB_OK : admit(arena, next, sb_openblas_backend(sb_isa_best(), threads, &next->owned));
}

sb_status sb_contenders_open(sb_arena *arena, const sb_backend *training, sb_mode mode, int threads,
                             sb_contenders *contenders) {
    contenders->count = 0;
    sb_entries environment = {0};
    training->describe(training, arena, &environment);
    int gpu = sb_gpu_in(&environment);
    SB_TRY(open_cpu(arena, gpu < 0 && mode != SB_MODE_EXACT ? training : NULL, threads, contenders));
    sb_driver driver;
    sb_status found = sb_probe_driver(&driver);
    if (found != SB_OK)
        return admit(arena, enter(contenders, "cuda", false, NULL), found);
    for (sb_mode own = 0; own < SB_MODE_COUNT; own++) {
        sb_contender *next = enter(contenders, sb_arena_format(arena, "cuda-%s", sb_mode_names[own]),
                                   own != SB_MODE_EXACT, gpu >= 0 && own == mode ? training : NULL);
        if (!next->backend)
            SB_TRY(admit(arena, next, sb_cuda_backend(gpu < 0 ? 0 : gpu, own, &next->owned)));
    }
    return sb_arena_status(arena);
}

void sb_contenders_close(sb_contenders *contenders) {
    for (int i = 0; i < contenders->count; i++) {
        sb_backend_destroy(contenders->items[i].owned);
        contenders->items[i].backend = contenders->items[i].owned = NULL;
    }
}
