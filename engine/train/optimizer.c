#include "engine/train/optimizer.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "engine/math/host.h"

#define AT(member) offsetof(sb_optimizer, member)

static const char path[] = "train.optimizer";
static const char *const type_names[] = {"sgd", "adam", "adamw", NULL};

static const sb_field type_field[] = {{"type", SB_FIELD_TEXT, 0, .fallback = "sgd"}, {0}};

static const sb_field sgd_fields[] = {
    {"momentum", SB_FIELD_REAL, AT(momentum), "0", .least = 0, .most = FLT_MAX},
    {"dampening", SB_FIELD_REAL, AT(dampening), "0", .least = 0, .most = 1},
    {"nesterov", SB_FIELD_FLAG, AT(nesterov), .fallback = "false"},
    {0},
};

static const sb_field adam_fields[] = {
    {"betas", SB_FIELD_REALS, AT(betas), "[0.9, 0.999]", .least = 0, .most = 1, .below_most = true},
    {"eps", SB_FIELD_REAL, AT(eps), "1e-8", .least = 0, .most = FLT_MAX},
    {0},
};

static const sb_field groups_part[] = {{"groups", SB_FIELD_NESTED, 0, .fallback = "[]"}, {0}};
static const sb_field match_part[] = {{"match", SB_FIELD_NESTED, 0, .fallback = NULL}, {0}};

static const sb_field group_fields[] = {
    {"lr", SB_FIELD_REAL, offsetof(sb_weight_group, lr), "null", .least = 0, .most = FLT_MAX},
    {"weight_decay", SB_FIELD_REAL, offsetof(sb_weight_group, weight_decay), "null", .least = 0, .most = FLT_MAX},
    {0},
};

static sb_status read_groups(sb_schema *schema, const sb_yaml *list, sb_optimizer *optimizer) {
    static const char list_path[] = "train.optimizer.groups";
    SB_TRY(sb_schema_expect_list(list, list_path, "[{match: fc, lr: 0.01}]"));
    if (list->count > SB_MOST_GROUPS)
        return SB_FAIL_AT(list, list_path, "the limit is %d groups, not %lld", SB_MOST_GROUPS, (long long)list->count);
    optimizer->group_count = list->count;
    optimizer->groups = sb_arena_allocate(schema->arena, list->count, sizeof *optimizer->groups);
    if (!optimizer->groups)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < list->count; i++) {
        sb_weight_group *group = &optimizer->groups[i];
        *group = (sb_weight_group){.lr = optimizer->lr, .weight_decay = optimizer->weight_decay};
        sb_yaml *match;
        const sb_section sections[] = {{match_part, &match, NULL}, {group_fields, group, SB_ROLE_OPTIMIZER}};
        const char *group_path = sb_arena_format(schema->arena, "%s.%lld", list_path, (long long)i);
        SB_TRY(sb_schema_read(schema, list->items[i], group_path, sections, SB_COUNT(sections)));
        SB_TRY(sb_read_patterns(schema, match, sb_arena_format(schema->arena, "%s.match", group_path),
                                SB_ROLE_OPTIMIZER, &group->match));
        if (group->match.count == 0)
            return SB_FAIL_AT(match, group->match.path, "needs at least one pattern");
    }
    return SB_OK;
}

// What is in effect, from the entries after the type. With no decay, AdamW is Adam.
static void describe(sb_schema *schema, int64_t first_entry, sb_optimizer *optimizer) {
    bool is_adam = optimizer->type == SB_ADAMW && optimizer->weight_decay == 0;
    for (int64_t i = 0; i < optimizer->group_count; i++)
        is_adam &= optimizer->groups[i].weight_decay == 0;
    const char *text = sb_arena_format(schema->arena, "type=%s", type_names[is_adam ? SB_ADAM : optimizer->type]);
    for (int64_t i = first_entry; i < schema->resolved.count; i++) {
        const sb_entry *entry = &schema->resolved.items[i];
        if (!sb_equal(entry->role, SB_ROLE_RATE))
            text = sb_arena_format(schema->arena, "%s %s%s=%s", text,
                                   sb_equal(entry->role, SB_ROLE_IDLE) ? SB_IDLE_MARK : "", entry->key + sizeof path,
                                   entry->value);
    }
    optimizer->settings = text;
}

sb_status sb_read_optimizer(sb_schema *schema, const sb_yaml *map, sb_optimizer *optimizer) {
    int type;
    SB_TRY(sb_schema_choose(schema, map, path, "type", type_names, "sgd", &type));
    *optimizer = (sb_optimizer){.type = type};
    const sb_field common_fields[] = {
        {"lr", SB_FIELD_REAL, AT(lr), "0.001", .least = 0, .most = FLT_MAX, .role = SB_ROLE_RATE},
        {"weight_decay", SB_FIELD_REAL, AT(weight_decay), type == SB_ADAMW ? "0.01" : "0", .least = 0, .most = FLT_MAX},
        {0},
    };
    SB_TRY(sb_schema_refuse(schema, map, path, type == SB_SGD ? adam_fields : sgd_fields, type_names[type]));

    const char *name;
    sb_yaml *groups;
    int64_t first_entry = schema->resolved.count;
    const sb_section sections[] = {{type_field, &name, SB_ROLE_OPTIMIZER},
                                   {common_fields, optimizer, SB_ROLE_OPTIMIZER},
                                   {type == SB_SGD ? sgd_fields : adam_fields, optimizer, SB_ROLE_OPTIMIZER},
                                   {groups_part, &groups, NULL}};
    SB_TRY(sb_schema_read(schema, map, path, sections, SB_COUNT(sections)));
    SB_TRY(read_groups(schema, groups, optimizer));
    if (optimizer->nesterov && (optimizer->momentum == 0 || optimizer->dampening != 0))
        return SB_FAIL_AT(sb_schema_place(map, "nesterov"), "train.optimizer.nesterov",
                          "needs a momentum above 0 and no dampening");
    if (type != SB_SGD && optimizer->betas.count != 2)
        return SB_FAIL_AT(sb_schema_place(map, "betas"), "train.optimizer.betas",
                          "expected two numbers, such as [0.9, 0.999]");

    if (optimizer->momentum == 0)
        sb_schema_set_role(schema, "train.optimizer.dampening", SB_ROLE_IDLE);
    describe(schema, first_entry + 1, optimizer);
    return sb_arena_status(schema->arena);
}

// The number of groups if it is in none.
static int64_t group_of(const sb_optimizer *optimizer, const char *weight) {
    int64_t group = 0;
    while (group < optimizer->group_count && !sb_patterns_pick(&optimizer->groups[group].match, weight))
        group++;
    return group;
}

sb_status sb_check_groups(sb_arena *arena, const sb_optimizer *optimizer, const sb_graph *graph) {
    const char **names;
    SB_TRY(sb_graph_weight_names(arena, graph, false, &names));
    bool has_weights[SB_MOST_GROUPS + 1] = {0};
    for (const char **name = names; *name; name++)
        has_weights[group_of(optimizer, *name)] = true;
    for (int64_t i = 0; i < optimizer->group_count; i++) {
        const sb_patterns *match = &optimizer->groups[i].match;
        SB_TRY(sb_check_patterns(match, names, "weight that learns"));
        if (!has_weights[i])
            return SB_FAIL_AT(match->items[0], match->path,
                              "earlier groups take all that this matches; put it before them");
    }
    return SB_OK;
}

int sb_optimizer_state_count(const sb_optimizer *optimizer) {
    return optimizer->type != SB_SGD ? 2 : optimizer->momentum != 0;
}

const char *sb_optimizer_state_name(const sb_optimizer *optimizer, int index) {
    return optimizer->type == SB_SGD ? "momentum" : index == 0 ? "exp_avg" : "exp_avg_sq";
}

static const char *name_of(sb_program *program, const sb_parameter *weight, const char *suffix) {
    return sb_arena_format(&program->arena, "%s.%s", weight->name, suffix);
}

const char *sb_total_gradient_name(sb_program *program, const sb_parameter *weight) {
    return name_of(program, weight, "total_grad");
}

static sb_value total_gradient(sb_program *program, const sb_parameter *weight) {
    sb_value gradient = sb_parameter_gradient(weight);
    gradient.name = sb_total_gradient_name(program, weight);
    return gradient;
}

// The squares are summed for each weight, and then over the weights. Returns the factor.
static sb_value write_norm(sb_program *program, const sb_graph *graph, double clip_norm) {
    sb_begin_op(program, SB_PHASE_OPTIMIZER, "clip_norm", "gradient", "");
    sb_value by_weight = sb_new_value(program, SB_F32, SB_SHAPE(graph->parameter_count));
    sb_value next = sb_reshaped(by_weight, SB_SCALAR);
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        if (graph->parameters[i]->is_buffer)
            continue;
        sb_reduce_into(program, SB_SUM, SB_FORMULA_square, SB_LIST(total_gradient(program, graph->parameters[i])),
                       SB_LIST(next));
        next.offset++;
    }
    sb_value squares = sb_new_value(program, SB_F32, SB_SCALAR), norm = sb_new_value(program, SB_F32, SB_SCALAR);
    sb_value factor = sb_new_value(program, SB_F32, SB_SCALAR);
    sb_reduce_into(program, SB_SUM, SB_FORMULA_copy, SB_LIST(sb_reshaped(by_weight, SB_SHAPE(next.offset))),
                   SB_LIST(squares));
    sb_map_into(program, SB_FORMULA_clip_factor, SB_LIST(squares), SB_CONSTANTS((float)clip_norm),
                SB_LIST(norm, factor));
    sb_keep_result(program, factor);
    return sb_name_output(program, factor, "gradient.clip_factor", SB_PART_NONE);
}

static void write_weight_update(const sb_optimizer *optimizer, const sb_graph *graph, const sb_parameter *parameter,
                                sb_update *update) {
    sb_program *program = &update->program;
    sb_value weight = sb_parameter_value(parameter), gradient = total_gradient(program, parameter), state[2] = {0};
    sb_begin_op(program, SB_PHASE_OPTIMIZER, type_names[optimizer->type], parameter->name, "");
    if (update->clip_factor.name)
        gradient = sb_map(program, SB_FORMULA_multiply, SB_LIST(gradient, update->clip_factor), NULL);

    int state_count = sb_optimizer_state_count(optimizer);
    for (int i = 0; i < state_count; i++)
        state[i] = sb_in_region(SB_REGION_OPTIMIZER, i * graph->weight_floats + parameter->offset, SB_F32,
                                parameter->shape, name_of(program, parameter, sb_optimizer_state_name(optimizer, i)));
    sb_formula with_momentum = optimizer->nesterov ? SB_FORMULA_sgd_nesterov : SB_FORMULA_sgd_momentum;
    sb_formula formula = state_count == 2 ? SB_FORMULA_adam : state_count == 1 ? with_momentum : SB_FORMULA_sgd;
    sb_instruction *instruction = sb_map_into(program, formula, SB_LIST(weight, gradient, state[0], state[1]), NULL,
                                              SB_LIST(weight, state[0], state[1]));
    if (instruction)
        instruction->live_constants = update->constants[group_of(optimizer, parameter->name)];

    sb_name_output(program, weight, weight.name, SB_PART_WEIGHTS);
    for (int i = 0; i < state_count; i++)
        sb_name_output(program, state[i], state[i].name, SB_PART_OPTIMIZER);
}

void sb_write_update(const sb_optimizer *optimizer, double clip_norm, const sb_graph *graph, sb_update *update) {
    if (clip_norm > 0)
        update->clip_factor = write_norm(&update->program, graph, clip_norm);
    for (int64_t i = 0; i < graph->parameter_count; i++)
        if (!graph->parameters[i]->is_buffer)
            write_weight_update(optimizer, graph, graph->parameters[i], update);
}

// Worked out in float64 and rounded once, in the order that the formulas read them.
static void set_constants(const sb_optimizer *optimizer, int64_t step, double lr, double decay, float *constants) {
    double beta1 = optimizer->betas.value[0], beta2 = optimizer->betas.value[1];
    bool decoupled = optimizer->type == SB_ADAMW;
    // The first momentum is the gradient itself, undamped.
    const double sgd[SB_MAX_CONSTANTS] = {-lr, decay, optimizer->momentum, step == 0 ? 1 : 1 - optimizer->dampening};
    const double adam[SB_MAX_CONSTANTS] = {-lr / (1 - sb_power(beta1, step + 1)),
                                           decoupled ? 0 : decay,
                                           decoupled ? 1 - lr * decay : 1,
                                           1 - beta1,
                                           beta2,
                                           1 - beta2,
                                           sqrt(1 - sb_power(beta2, step + 1)),
                                           optimizer->eps};
    for (int i = 0; i < SB_MAX_CONSTANTS; i++)
        constants[i] = (float)(optimizer->type == SB_SGD ? sgd[i] : adam[i]);
}

void sb_set_update_step(const sb_optimizer *optimizer, const sb_schedule *schedule, int64_t step, int64_t steps,
                        sb_update *update) {
    const sb_weight_group rest = {.lr = optimizer->lr, .weight_decay = optimizer->weight_decay};
    for (int64_t i = 0; i <= optimizer->group_count; i++) {
        const sb_weight_group *group = i < optimizer->group_count ? &optimizer->groups[i] : &rest;
        set_constants(optimizer, step, sb_learning_rate(schedule, group->lr, step, steps), group->weight_decay,
                      update->constants[i]);
    }
}
