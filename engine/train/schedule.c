#include "engine/train/schedule.h"

#include "base/integers.h"
#include "capture/record.h"
#include "engine/math/host.h"

#define AT(member) offsetof(sb_schedule, member)

static const char *const type_names[] = {"constant", "step", "cosine", NULL};

static const sb_field type_field[] = {{"type", SB_FIELD_TEXT, 0, .fallback = "constant"}, {0}};

static const sb_field warmup_fields[] = {
    {"warmup", SB_FIELD_INTEGER, AT(warmup), "0", .least = 0, .most = 1e12},
    {"warmup_factor", SB_FIELD_REAL, AT(warmup_factor), "0.3333333333333333", .least = 0, .most = 1},
    {0},
};

static const sb_field own_fields[][3] = {
    [SB_STEP] = {{"step_size", SB_FIELD_INTEGER, AT(step_size), NULL, .least = 1, .most = 1e12},
                 {"gamma", SB_FIELD_REAL, AT(gamma), "0.1", .least = 0, .most = FLT_MAX}},
    [SB_COSINE] = {{"min_lr", SB_FIELD_REAL, AT(min_lr), "0", .least = 0, .most = FLT_MAX}},
};

sb_status sb_read_schedule(sb_schema *schema, const sb_yaml *map, sb_schedule *schedule) {
    int type;
    SB_TRY(sb_schema_choose(schema, map, "train.schedule", "type", type_names, "constant", &type));
    *schedule = (sb_schedule){.type = type};
    for (int other = 0; other < SB_COUNT(own_fields); other++)
        if (other != type)
            SB_TRY(sb_schema_refuse(schema, map, "train.schedule", own_fields[other], type_names[type]));
    const char *name;
    const sb_section sections[] = {{type_field, &name, SB_ROLE_SCHEDULE},
                                   {own_fields[type], schedule, SB_ROLE_SCHEDULE},
                                   {warmup_fields, schedule, SB_ROLE_SCHEDULE}};
    SB_TRY(sb_schema_read(schema, map, "train.schedule", sections, SB_COUNT(sections)));
    if (schedule->warmup == 0)
        sb_schema_set_role(schema, "train.schedule.warmup_factor", SB_ROLE_IDLE);
    return SB_OK;
}

double sb_learning_rate(const sb_schedule *schedule, double base_lr, int64_t step, int64_t steps) {
    if (step < schedule->warmup)
        return base_lr *
               (schedule->warmup_factor + (1 - schedule->warmup_factor) * (double)step / (double)schedule->warmup);
    int64_t elapsed = step - schedule->warmup;
    switch (schedule->type) {
    case SB_STEP: return base_lr * sb_power(schedule->gamma, elapsed / schedule->step_size);
    case SB_COSINE: {
        double cosine = sb_cos_pi((double)elapsed / (double)(steps - schedule->warmup));
        return schedule->min_lr + (base_lr - schedule->min_lr) * (1 + cosine) / 2;
    }
    default: return base_lr;
    }
}
