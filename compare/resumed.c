#include "compare/resumed.h"

#include <stdlib.h>

#include "compare/pytorch/pair.h"

static bool says(sb_arena *arena, const sb_step_record *record, const char *key, const char *value) {
    const char *given = sb_word_value(arena, record->settings, key);
    return given && sb_equal(given, value);
}

sb_status sb_find_sign_of_resume(sb_run *earlier, sb_run *later, bool is_likely, const char **sign) {
    sb_arena *arena = &later->arena;
    *sign = NULL;
    if (!sb_is_pytorch(&later->header) || earlier->steps == 0 || later->steps == 0)
        return SB_OK;
    sb_step_record before, after;
    SB_TRY(sb_run_read_step(earlier, 0, arena, &before));
    SB_TRY(sb_run_read_step(later, 0, arena, &after));
    const char *start = sb_word_value(arena, after.settings, "start"),
               *loaded = sb_word_value(arena, after.settings, "loaded");
    if (!start || says(arena, &before, "start", start))
        return sb_arena_status(arena);

    int64_t step = earlier->steps - 1;
    for (uint64_t weights = strtoull(start, NULL, 16); step >= 0 && earlier->weights[step] != weights;)
        step--;
    if (step >= 0)
        *sign = sb_arena_format(arena, "it starts from the weights that %s has after step %lld", earlier->path,
                                (long long)step);
    else if (loaded && says(arena, &after, "optimizer_state", "kept") &&
             !says(arena, &before, "optimizer_state", "kept"))
        *sign = sb_arena_format(arena, "it loads an optimizer's state at %s, and %s does not", loaded, earlier->path);
    else if (loaded && is_likely && !sb_has_word(before.settings, "loaded"))
        *sign = sb_arena_format(arena, "it loads weights at %s, and %s does not", loaded, earlier->path);
    return sb_arena_status(arena);
}
