#include "engine/graph/dataflow.h"

#include "base/integers.h"

// Roughly, in the time that reading or writing an element takes. They steer only what is recomputed, never a bit.
enum { PRODUCTS_PER_ELEMENT = 16, LAUNCH_WORK = 1024 };
// What is this many times smaller than the largest temporary is not worth dropping, as with a norm's statistics.
enum { NEGLIGIBLE = 1024 };

typedef struct {
    sb_arena *arena;
    sb_dataflow *flow;
    bool *changes; // by buffer: whether a launch that is repeated later might find other values there
    int64_t largest;
} tracer;

static bool contains(const sb_temporary_set *set, int64_t number) {
    for (int64_t i = 0; i < set->count; i++)
        if (set->items[i] == number)
            return true;
    return false;
}

static void add(sb_arena *arena, sb_temporary_set *set, int64_t buffer) {
    int64_t number = buffer - SB_REGION_COUNT;
    if (number >= 0 && !contains(set, number) &&
        sb_arena_reserve(arena, &set->items, &set->capacity, set->count + 1, sizeof number))
        set->items[set->count++] = number;
}

// Broadcast operands count for what they store.
static double elements_of(const sb_tensor *tensors, int count) {
    double elements = 0;
    for (int i = 0; i < count; i++)
        elements += (double)sb_min(sb_span_of(&tensors[i]), sb_shape_count(&tensors[i].shape));
    return elements;
}

static double products_of(const sb_launch *launch) {
    if (!sb_is_contraction(launch))
        return 0;
    const sb_shape *left = &launch->in[0].shape;
    if (launch->primitive == SB_PRODUCT)
        return (double)sb_shape_count(&launch->out[0].shape) * (double)left->size[left->rank - 1];
    sb_convolution_roles roles = sb_roles_of(launch);
    return (double)sb_shape_count(&roles.result->shape) * (double)sb_shape_count(&roles.filter->shape) /
           (double)roles.filter->shape.size[0];
}

static double work_of(const sb_launch *launch) {
    return LAUNCH_WORK + elements_of(launch->in, launch->input_count) + elements_of(launch->out, launch->output_count) +
           products_of(launch) / PRODUCTS_PER_ELEMENT;
}

static void trace_instruction(tracer *self, int64_t op, const sb_instruction *instruction) {
    sb_dataflow *flow = self->flow;
    flow->work += work_of(&instruction->launch);
    for (int i = 0; i < instruction->launch.input_count; i++)
        add(self->arena, &flow->touched[op], instruction->in[i].buffer);
    for (int i = 0; i < instruction->launch.output_count; i++) {
        int64_t buffer = instruction->out[i].buffer;
        add(self->arena, &flow->touched[op], buffer);
        self->changes[buffer] |=
            buffer < SB_REGION_COUNT || flow->program->temporaries[buffer - SB_REGION_COUNT].first_op != op;
    }
}

// Observers read an op's named values, so those count even where no launch touches them.
static void trace_op(tracer *self, int64_t index) {
    const sb_program_op *op = &self->flow->program->ops[index];
    sb_temporary_set *touched = &self->flow->touched[index];
    for (int64_t i = 0; i < op->instruction_count; i++)
        trace_instruction(self, index, &op->instructions[i]);
    for (int64_t i = 0; i < op->input_count; i++)
        add(self->arena, touched, op->inputs[i].buffer);
    for (int64_t i = 0; i < op->output_count; i++)
        add(self->arena, touched, op->outputs[i].value.buffer);
    for (int64_t i = 0; i < touched->count; i++) {
        sb_history *history = &self->flow->histories[touched->items[i]];
        if (sb_arena_reserve(self->arena, &history->uses, &history->use_capacity, history->use_count + 1, sizeof index))
            history->uses[history->use_count++] = index;
    }
}

static bool write_the_same(const sb_instruction *a, const sb_instruction *b) {
    for (int i = 0; i < a->launch.output_count; i++)
        for (int j = 0; j < b->launch.output_count; j++)
            if (a->out[i].buffer == b->out[j].buffer)
                return true;
    return false;
}

// How many launches from `first` it takes until all that they write is final.
static int64_t recipe_length(const sb_program_op *op, int64_t first) {
    int64_t end = first + 1;
    for (int64_t i = first; i < end; i++)
        for (int64_t later = end; later < op->instruction_count; later++)
            if (write_the_same(&op->instructions[i], &op->instructions[later]))
                end = later + 1;
    return end - first;
}

// Every region that is written changes, which is what keeps running statistics from being updated twice.
static bool is_repeatable(const tracer *self, const sb_instruction *instruction) {
    for (int i = 0; i < instruction->launch.input_count; i++)
        if (self->changes[instruction->in[i].buffer])
            return false;
    for (int i = 0; i < instruction->launch.output_count; i++) {
        int64_t buffer = instruction->out[i].buffer;
        if (self->changes[buffer] || self->flow->program->temporaries[buffer - SB_REGION_COUNT].last_op == SB_KEPT)
            return false;
    }
    return !sb_says_racy(instruction->kernel.choice.settings);
}

static void consider(tracer *self, sb_recipe recipe) {
    sb_dataflow *flow = self->flow;
    const sb_instruction *first = flow->program->ops[recipe.op].instructions + recipe.first_instruction;
    for (const sb_instruction *each = first; each < first + recipe.instruction_count; each++) {
        if (!is_repeatable(self, each))
            return;
        recipe.work += work_of(&each->launch);
        for (int i = 0; i < each->launch.input_count; i++)
            if (!contains(&recipe.writes, each->in[i].buffer - SB_REGION_COUNT))
                add(self->arena, &recipe.reads, each->in[i].buffer);
        for (int i = 0; i < each->launch.output_count; i++)
            add(self->arena, &recipe.writes, each->out[i].buffer);
    }
    int64_t bytes = 0;
    for (int64_t i = 0; i < recipe.writes.count; i++)
        bytes += flow->program->temporaries[recipe.writes.items[i]].bytes;
    if (bytes >= self->largest / NEGLIGIBLE &&
        sb_arena_reserve(self->arena, &flow->recipes, &flow->recipe_capacity, flow->recipe_count + 1, sizeof recipe))
        flow->recipes[flow->recipe_count++] = recipe;
}

// Gradients are left out: they die young, and each depends on all that came before.
static void find_recipes(tracer *self, int64_t index) {
    const sb_program_op *op = &self->flow->program->ops[index];
    if (op->phase != SB_PHASE_FORWARD && op->phase != SB_PHASE_EVALUATION)
        return;
    for (int64_t first = 0, length; first < op->instruction_count; first += length) {
        length = recipe_length(op, first);
        consider(self, (sb_recipe){index, first, length});
    }
}

static void link_recipes(sb_dataflow *flow) {
    for (int64_t index = flow->recipe_count - 1; index >= 0; index--) {
        const sb_recipe *recipe = &flow->recipes[index];
        int64_t last_wanted = 0;
        for (int64_t i = 0; i < recipe->writes.count; i++) {
            sb_history *made = &flow->histories[recipe->writes.items[i]];
            made->recipe = recipe;
            last_wanted = sb_max(last_wanted, made->last_wanted);
        }
        for (int64_t i = 0; i < recipe->reads.count; i++) {
            sb_history *read = &flow->histories[recipe->reads.items[i]];
            read->last_wanted = sb_max(read->last_wanted, last_wanted);
        }
    }
}

sb_status sb_trace_dataflow(sb_arena *arena, const sb_program *program, sb_dataflow *flow) {
    *flow = (sb_dataflow){program, sb_arena_allocate(arena, program->op_count, sizeof *flow->touched),
                          sb_arena_allocate(arena, program->temporary_count, sizeof *flow->histories)};
    tracer self = {arena, flow, sb_arena_allocate(arena, SB_REGION_COUNT + program->temporary_count, sizeof(bool))};
    SB_TRY(sb_arena_status(arena));
    for (int64_t i = 0; i < program->temporary_count; i++) {
        self.largest = sb_max(self.largest, program->temporaries[i].bytes);
        flow->histories[i].last_wanted = program->temporaries[i].last_op;
    }
    for (int64_t op = 0; op < program->op_count; op++)
        trace_op(&self, op);
    for (int64_t op = 0; op < program->op_count; op++)
        find_recipes(&self, op);
    link_recipes(flow);
    return sb_arena_status(arena);
}
