#include "compare/scene.h"

#include "compare/layers.h"

static void keep_only_setup(sb_trace *trace) {
    int64_t count = 0;
    while (count < trace->op_count && trace->ops[count].stage == SB_STAGE_SETUP)
        count++;
    if (count < trace->op_count)
        trace->output_count = trace->ops[count].first_output;
    trace->op_count = count;
}

sb_status sb_read_scene(sb_verdict *verdict, int64_t step, bool even_dead, sb_scene *at) {
    at->step = at->effect_step = step;
    SB_TRY(sb_read_steps(verdict->run, step, &verdict->arena, at->record));
    for (int side = 0; side < 2; side++) {
        SB_TRY(sb_run_summarize_trace(verdict->run[side], step, &at->summary[side]));
        SB_TRY(sb_run_read_trace(verdict->run[side], step, &verdict->arena, &at->trace[side]));
    }
    at->has_ops = at->summary[0].has_ops && at->summary[1].has_ops;
    for (int side = 0; side < 2 && !at->has_ops; side++)
        keep_only_setup(&at->trace[side]);
    const char **places[2];
    for (int side = 0; side < 2; side++) {
        places[side] = sb_arena_allocate(&verdict->arena, at->trace[side].op_count, sizeof(char *));
        if (!places[side])
            return SB_NO_MEMORY;
        for (int64_t i = 0; i < at->trace[side].op_count; i++)
            places[side][i] = sb_paired_place(&verdict->arena, verdict->layers, side, at->trace[side].ops[i].place);
    }
    return sb_localize(&verdict->arena, at->trace, places, even_dead, &at->root);
}
