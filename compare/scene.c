#include "compare/scene.h"

static void keep_only_setup(sb_trace *trace) {
    int64_t count = 0;
    while (count < trace->op_count && trace->ops[count].stage == SB_STAGE_SETUP)
        count++;
    if (count < trace->op_count)
        trace->output_count = trace->ops[count].first_output;
    trace->op_count = count;
}

sb_status sb_read_scene(sb_verdict *verdict, int64_t step, bool even_dead, sb_scene *at) {
    at->step = step;
    SB_TRY(sb_read_steps(verdict->run, step, &verdict->arena, at->record));
    for (int side = 0; side < 2; side++) {
        SB_TRY(sb_run_summarize_trace(verdict->run[side], step, &at->summary[side]));
        SB_TRY(sb_run_read_trace(verdict->run[side], step, &verdict->arena, &at->trace[side]));
    }
    at->has_ops = at->summary[0].has_ops && at->summary[1].has_ops;
    for (int side = 0; side < 2 && !at->has_ops; side++)
        keep_only_setup(&at->trace[side]);
    return sb_localize(&verdict->arena, at->trace, even_dead, &at->root);
}
