// The rule for what to drop follows Dynamic Tensor Rematerialization (Kirisame et al., 2021), but knows the future.
#include "engine/graph/rehearsal.h"

#include <math.h>

#include "base/integers.h"

typedef struct {
    bool is_held;
    int64_t pins;     // ops and recipes that are waiting to read it
    int64_t next_use; // an index into its history
    // The longest chain of work through dropped temporaries: to make it again, and then on to one that an op will need.
    double work_before, work_after;
} slot;

typedef struct {
    const sb_dataflow *flow;
    sb_rehearsal *result;
    slot *slots; // one for each temporary
    int64_t budget, held_bytes, op;
    int64_t recipe_end; // those before it have run
    sb_status status;
} stage;

static void hold(stage *self, int64_t number, bool is_held) {
    slot *each = &self->slots[number];
    self->held_bytes += (is_held - each->is_held) * self->flow->program->temporaries[number].bytes;
    each->is_held = is_held;
}

static bool will_be_used(const stage *self, int64_t number) {
    return self->slots[number].next_use < self->flow->histories[number].use_count;
}

static void weigh_sources(stage *self, const sb_recipe *recipe) {
    double longest = 0;
    for (int64_t i = 0; i < recipe->reads.count; i++) {
        const slot *source = &self->slots[recipe->reads.items[i]];
        if (!source->is_held && source->work_before > longest)
            longest = source->work_before;
    }
    for (int64_t i = 0; i < recipe->writes.count; i++) {
        self->slots[recipe->writes.items[i]].work_before = longest + recipe->work;
        self->slots[recipe->writes.items[i]].work_after = 0;
    }
}

static void weigh_dependants(stage *self, const sb_recipe *recipe) {
    for (int64_t i = 0; i < recipe->writes.count; i++) {
        const slot *made = &self->slots[recipe->writes.items[i]];
        if (made->is_held || (made->work_after == 0 && !will_be_used(self, recipe->writes.items[i])))
            continue;
        for (int64_t j = 0; j < recipe->reads.count; j++) {
            slot *source = &self->slots[recipe->reads.items[j]];
            if (source->work_after < recipe->work + made->work_after)
                source->work_after = recipe->work + made->work_after;
        }
    }
}

// The work that dropping it brings, for each byte and each op that it would be gone. One that nothing will need is
// still worth keeping at the end of a long chain of dropped ones, as a place to start from.
static double price_of(const stage *self, int64_t number) {
    const slot *each = &self->slots[number];
    const sb_history *history = &self->flow->histories[number];
    bool is_used = will_be_used(self, number);
    double work = each->work_before + (is_used || each->work_after > 0 ? each->work_after : -history->recipe->work);
    int64_t absence = (is_used ? history->uses[each->next_use] : history->last_wanted) - self->op;
    return work / ((double)self->flow->program->temporaries[number].bytes * (double)(sb_max(absence, 0) + 1));
}

// -1 if nothing can be dropped.
static int64_t cheapest_to_drop(stage *self) {
    const sb_recipe *recipes = self->flow->recipes;
    for (int64_t index = 0; index < self->recipe_end; index++)
        weigh_sources(self, &recipes[index]);
    int64_t cheapest = -1;
    double lowest = INFINITY;
    for (int64_t index = self->recipe_end - 1; index >= 0; index--) {
        weigh_dependants(self, &recipes[index]);
        for (int64_t i = 0; i < recipes[index].writes.count; i++) {
            int64_t number = recipes[index].writes.items[i];
            const slot *each = &self->slots[number];
            double price = each->is_held && each->pins == 0 ? price_of(self, number) : INFINITY;
            cheapest = price < lowest ? number : cheapest;
            lowest = price < lowest ? price : lowest;
        }
    }
    return cheapest;
}

static bool make_room(stage *self) {
    if (self->held_bytes <= self->budget)
        return true;
    int64_t dropped = cheapest_to_drop(self);
    if (dropped < 0)
        return false;
    hold(self, dropped, false);
    if (!make_room(self))
        return false;
    // A larger one that had to go too may have left room for this one.
    hold(self, dropped, self->held_bytes + self->flow->program->temporaries[dropped].bytes <= self->budget);
    return true;
}

static void pin(stage *self, int64_t number) {
    hold(self, number, true);
    self->slots[number].pins++;
}

static void unpin(stage *self, const sb_temporary_set *set) {
    for (int64_t i = 0; i < set->count; i++)
        self->slots[set->items[i]].pins--;
}

static bool note_repeat(stage *self, const sb_recipe *recipe) {
    sb_rehearsal *result = self->result;
    if (!sb_reserve(&result->repeats, &result->capacity, result->count + 1, sizeof(sb_repeat))) {
        self->status = SB_NO_MEMORY;
        return false;
    }
    result->repeats[result->count++] = (sb_repeat){recipe, self->op};
    result->work += recipe->work;
    return result->work <= self->flow->work;
}

static bool repeat(stage *self, const sb_recipe *recipe);

static bool is_new(const stage *self, int64_t number) {
    return self->slots[number].next_use == 0;
}

// Pins those of the set that earlier ops made. The ones at hand come first, so that making the rest cannot drop them.
static bool gather(stage *self, const sb_temporary_set *set) {
    for (int64_t i = 0; i < set->count; i++)
        self->slots[set->items[i]].pins++;
    for (int64_t i = 0; i < set->count; i++) {
        int64_t number = set->items[i];
        if (!self->slots[number].is_held && !is_new(self, number) &&
            !repeat(self, self->flow->histories[number].recipe))
            return false;
    }
    return true;
}

static bool repeat(stage *self, const sb_recipe *recipe) {
    if (!gather(self, &recipe->reads))
        return false;
    for (int64_t i = 0; i < recipe->writes.count; i++)
        pin(self, recipe->writes.items[i]);
    if (!make_room(self))
        return false;
    unpin(self, &recipe->reads);
    unpin(self, &recipe->writes);
    return note_repeat(self, recipe);
}

static bool run_op(stage *self) {
    const sb_dataflow *flow = self->flow;
    const sb_temporary_set *touched = &flow->touched[self->op];
    if (!gather(self, touched))
        return false;
    for (int64_t i = 0; i < touched->count; i++)
        hold(self, touched->items[i], true);
    if (!make_room(self))
        return false;
    unpin(self, touched);
    for (int64_t i = 0; i < touched->count; i++)
        self->slots[touched->items[i]].next_use++;
    while (self->recipe_end < flow->recipe_count && flow->recipes[self->recipe_end].op <= self->op)
        self->recipe_end++;
    for (int64_t number = 0; number < flow->program->temporary_count; number++)
        if (self->slots[number].is_held && flow->histories[number].last_wanted <= self->op)
            hold(self, number, false);
    return true;
}

sb_status sb_rehearse(const sb_dataflow *flow, int64_t budget, sb_rehearsal *rehearsal) {
    *rehearsal = (sb_rehearsal){.repeats = rehearsal->repeats, .capacity = rehearsal->capacity};
    stage self = {flow, rehearsal, sb_allocate(flow->program->temporary_count, sizeof(slot)), budget};
    if (!self.slots)
        return SB_NO_MEMORY;
    while (self.op < flow->program->op_count && run_op(&self))
        self.op++;
    rehearsal->is_feasible = self.op == flow->program->op_count;
    sb_free(self.slots);
    return self.status;
}
