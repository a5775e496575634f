#include "base/json.h"
#include "cli/replay_report.h"

static json_t *group_json(const sb_contenders *contenders, const sb_trial_output *output, const sb_group *group) {
    json_t *names = json_array();
    for (int i = 0; i < contenders->count; i++)
        if (sb_group_of(output, i) == group)
            names = sb_json_append(names, json_string(contenders->items[i].name));
    const sb_accuracy *accuracy = &group->accuracy;
    return json_pack("{s:o, s:b, s:b, s:I, s:I, s:o, s:o, s:o, s:o}", "kernels", names, "recorded",
                     group == output->groups, "nearest", sb_is_nearest(output, group), "differing_from_float64",
                     (json_int_t)accuracy->differing, "differing_from_record", (json_int_t)group->differing_from_record,
                     "worst_ulps", sb_json_real(accuracy->worst_ulps), "worst_at",
                     accuracy->worst_at < 0 ? json_null() : json_integer(accuracy->worst_at), "error",
                     sb_json_real(accuracy->error), "file", sb_json_text(group->file));
}

static json_t *output_json(const sb_contenders *contenders, const sb_trial_output *output) {
    json_t *shape = json_array(), *results = json_array();
    for (int axis = 0; axis < output->tensor.shape.rank; axis++)
        shape = sb_json_append(shape, json_integer(output->tensor.shape.size[axis]));
    for (int i = 0; i < output->group_count; i++)
        results = sb_json_append(results, group_json(contenders, output, &output->groups[i]));
    return json_pack("{s:o, s:s, s:o, s:o}", "name", sb_json_text(output->name), "dtype",
                     sb_dtype_name(output->tensor.dtype), "shape", shape, "results", results);
}

static json_t *trial_json(const sb_replay *replay, const sb_trial *trial) {
    json_t *choices = json_object(), *outputs = json_array();
    for (int i = 0; i < replay->contenders.count; i++)
        if (trial->kernels[i])
            choices = sb_json_set(choices, replay->contenders.items[i].name, sb_json_text(trial->kernels[i]));
    for (int i = 0; i < trial->output_count; i++)
        outputs = sb_json_append(outputs, output_json(&replay->contenders, &trial->outputs[i]));
    return json_pack("{s:s, s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "phase", sb_phase_names[trial->phase], "op",
                     sb_json_text(trial->op), "where", sb_json_text(trial->place), "shard",
                     trial->shard < 0 ? json_null() : json_integer(trial->shard), "on_record",
                     trial->sequence < replay->ops_on_record, "file", sb_json_text(trial->file), "float64_file",
                     sb_json_text(trial->truth_file), "choices", choices, "outputs", outputs);
}

sb_status cli_replay_json(const sb_replay *replay, sb_text *out) {
    json_t *unavailable = json_object(), *ops = json_array();
    for (int i = 0; i < replay->contenders.count; i++) {
        const sb_contender *contender = &replay->contenders.items[i];
        if (contender->absence)
            unavailable = sb_json_set(unavailable, contender->name, sb_json_text(contender->absence));
    }
    for (int64_t i = 0; i < replay->trial_count; i++)
        ops = sb_json_append(ops, trial_json(replay, &replay->trials[i]));
    SB_TRY(sb_json_write(json_pack("{s:I, s:I, s:o, s:o, s:o, s:o}", "step", (json_int_t)replay->step, "first_step",
                                   (json_int_t)replay->first_step, "mode", sb_json_text(replay->run->header.mode),
                                   "failure", sb_json_text(replay->failure), "unavailable", unavailable, "ops", ops),
                         JSON_INDENT(2), out));
    sb_text_append(out, "\n", 1);
    return sb_text_status(out);
}
