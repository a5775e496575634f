#include "engine/graph/recompute.h"

#include <string.h>

#include "base/integers.h"
#include "engine/graph/layout.h"
#include "engine/graph/rehearsal.h"

enum { BUDGET_STEPS = 64 }; // budgets are tried one part in so many apart
enum { MOST_MISSES = 5 };

// The program as it was written, and what is known of it.
struct sb_original {
    sb_program program;
    sb_dataflow flow;
    int64_t least_bytes;  // of temporaries; -1 until it is asked for
    int64_t least_budget; // the rehearsal that gives it
};

// A program that is being written from a rehearsal. Each repeat writes new temporaries, which take over from the old.
typedef struct {
    const sb_dataflow *flow;
    sb_arena *arena;
    sb_program_op *ops; // NULL if only the layout is wanted
    sb_temporary *temporaries;
    int64_t op_count, temporary_count, bytes;
    int64_t *current; // for each of the original temporaries, the one that stands for it
} draft;

static void *copy_of(draft *self, const void *items, int64_t count, size_t item_size) {
    void *copy = count > 0 ? sb_arena_allocate(self->arena, count, item_size) : NULL;
    return copy ? memcpy(copy, items, (size_t)count * item_size) : NULL;
}

static void redirect(const draft *self, int64_t *buffer) {
    if (*buffer >= SB_REGION_COUNT)
        *buffer = SB_REGION_COUNT + self->current[*buffer - SB_REGION_COUNT];
}

static void copy_op(draft *self, sb_program_op op) {
    op.inputs = copy_of(self, op.inputs, op.input_count, sizeof *op.inputs);
    op.outputs = copy_of(self, op.outputs, op.output_count, sizeof *op.outputs);
    op.instructions = copy_of(self, op.instructions, op.instruction_count, sizeof *op.instructions);
    for (int64_t i = 0; op.inputs && i < op.input_count; i++)
        redirect(self, &op.inputs[i].buffer);
    for (int64_t i = 0; op.outputs && i < op.output_count; i++)
        redirect(self, &op.outputs[i].value.buffer);
    for (int64_t index = 0; op.instructions && index < op.instruction_count; index++) {
        sb_instruction *instruction = &op.instructions[index];
        for (int i = 0; i < instruction->launch.input_count; i++)
            redirect(self, &instruction->in[i].buffer);
        for (int i = 0; i < instruction->launch.output_count; i++)
            redirect(self, &instruction->out[i].buffer);
    }
    self->ops[self->op_count] = op;
}

static void touch(draft *self, const sb_temporary_set *set) {
    for (int64_t i = 0; i < set->count; i++) {
        sb_temporary *temporary = &self->temporaries[self->current[set->items[i]]];
        temporary->first_op = sb_min(temporary->first_op, self->op_count);
        temporary->last_op = sb_max(temporary->last_op, self->op_count);
    }
}

static void add_original(draft *self, int64_t op) {
    const sb_temporary_set *touched = &self->flow->touched[op];
    touch(self, touched);
    for (const int64_t *number = touched->items; number < touched->items + touched->count; number++) {
        const sb_temporary *original = &self->flow->program->temporaries[*number];
        if (original->first_op == op) {
            self->temporaries[*number].overwrites = original->overwrites;
            redirect(self, &self->temporaries[*number].overwrites);
        }
    }
    if (self->ops)
        copy_op(self, self->flow->program->ops[op]);
    self->op_count++;
}

static void add_repeat(draft *self, const sb_recipe *recipe) {
    touch(self, &recipe->reads);
    for (int64_t i = 0; i < recipe->writes.count; i++) {
        int64_t number = recipe->writes.items[i];
        self->current[number] = self->temporary_count;
        self->temporaries[self->temporary_count++] = (sb_temporary){
            .bytes = self->temporaries[number].bytes, .first_op = self->op_count, .last_op = self->op_count};
    }
    const sb_program_op *op = &self->flow->program->ops[recipe->op];
    if (self->ops)
        copy_op(self, (sb_program_op){op->phase, op->op, op->place, op->arguments, .input_names = "",
                                      .instructions = op->instructions + recipe->first_instruction,
                                      .instruction_count = recipe->instruction_count, .is_repeat = true});
    self->op_count++;
}

// The original temporaries keep their numbers, by which the program's results are known.
static sb_status start_draft(draft *self, const sb_rehearsal *rehearsal) {
    const sb_program *program = self->flow->program;
    int64_t count = self->temporary_count = program->temporary_count;
    for (int64_t i = 0; i < rehearsal->count; i++)
        count += rehearsal->repeats[i].recipe->writes.count;
    self->temporaries = sb_arena_allocate(self->arena, count, sizeof *self->temporaries);
    self->current = sb_arena_allocate(self->arena, program->temporary_count, sizeof *self->current);
    if (!self->temporaries || !self->current)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < program->temporary_count; i++) {
        const sb_temporary *original = &program->temporaries[i];
        self->current[i] = i;
        self->temporaries[i] = (sb_temporary){.bytes = original->bytes,
                                              .first_op = self->flow->histories[i].use_count > 0 ? INT64_MAX : 0,
                                              .last_op = original->last_op == SB_KEPT ? SB_KEPT : 0};
    }
    return SB_OK;
}

static sb_status write_draft(draft *self, const sb_rehearsal *rehearsal) {
    SB_TRY(start_draft(self, rehearsal));
    for (int64_t op = 0, next = 0; op < self->flow->program->op_count; op++) {
        while (next < rehearsal->count && rehearsal->repeats[next].before_op == op)
            add_repeat(self, rehearsal->repeats[next++].recipe);
        add_original(self, op);
    }
    SB_TRY(sb_arena_status(self->arena));
    return sb_lay_out(self->temporaries, self->temporary_count, &self->bytes);
}

// A layout has gaps, so it may take more than the budget. INT64_MAX if the budget is not feasible.
static sb_status bytes_for(const sb_dataflow *flow, int64_t budget, sb_rehearsal *rehearsal, int64_t *bytes) {
    SB_TRY(sb_rehearse(flow, budget, rehearsal));
    sb_arena arena = {0};
    draft trial = {flow, &arena, .bytes = INT64_MAX};
    sb_status status = rehearsal->is_feasible ? write_draft(&trial, rehearsal) : SB_OK;
    sb_arena_release(&arena);
    *bytes = trial.bytes;
    return status;
}

static int64_t step_at(int64_t budget) {
    return sb_max(budget / BUDGET_STEPS, SB_ALIGNMENT);
}

// Lowers `enough`. A rehearsal is greedy, so it may get through on less than a budget that stopped it.
static sb_status find_lowest_budget(const sb_dataflow *flow, sb_rehearsal *rehearsal, int64_t *enough) {
    for (int64_t too_low = 0; *enough - too_low > step_at(*enough);) {
        int64_t middle = too_low + (*enough - too_low) / 2;
        SB_TRY(sb_rehearse(flow, middle, rehearsal));
        *(rehearsal->is_feasible ? enough : &too_low) = middle;
    }
    for (int64_t budget = *enough, misses = 0; misses < MOST_MISSES;) {
        budget -= 2 * step_at(budget);
        SB_TRY(sb_rehearse(flow, budget, rehearsal));
        misses = rehearsal->is_feasible && budget > 0 ? 0 : misses + 1;
        *enough = misses == 0 ? budget : *enough;
    }
    return SB_OK;
}

// A rehearsal counts a temporary and the one that overwrites it both.
static int64_t most_overwritten(const sb_program *program) {
    int64_t most = 0;
    for (int64_t i = 0; i < program->temporary_count; i++)
        most = sb_max(most, program->temporaries[i].overwrites ? program->temporaries[i].bytes : 0);
    return most;
}

static sb_status find_least(sb_original *original, sb_rehearsal *rehearsal) {
    if (original->least_bytes >= 0)
        return SB_OK;
    int64_t least = original->program.temporary_bytes, lowest = least;
    SB_TRY(find_lowest_budget(&original->flow, rehearsal, &lowest));
    int64_t overcount = most_overwritten(&original->program);
    for (int64_t budget = lowest, bytes; budget < least + overcount; budget += step_at(budget)) {
        SB_TRY(bytes_for(&original->flow, budget, rehearsal, &bytes));
        original->least_budget = bytes < least ? budget : original->least_budget;
        least = sb_min(least, bytes);
    }
    original->least_bytes = least;
    return SB_OK;
}

// With the highest budget whose layout fits.
static sb_status rehearse_for(sb_original *original, int64_t room, sb_rehearsal *rehearsal) {
    SB_TRY(find_least(original, rehearsal));
    if (room < original->least_bytes)
        return SB_FAIL(SB_NO_MEMORY, "a program needs %lld bytes more than were planned",
                       (long long)(original->least_bytes - room));
    int64_t highest = room + most_overwritten(&original->program);
    for (int64_t budget = highest, bytes; budget > original->least_budget; budget -= step_at(budget)) {
        SB_TRY(bytes_for(&original->flow, budget, rehearsal, &bytes));
        if (bytes <= room)
            return SB_OK;
    }
    return sb_rehearse(&original->flow, original->least_budget, rehearsal);
}

static sb_status keep_original(sb_program *program) {
    if (program->original)
        return SB_OK;
    sb_original *original = sb_arena_allocate(&program->arena, 1, sizeof *original);
    if (!original)
        return SB_NO_MEMORY;
    *original = (sb_original){*program, .least_bytes = -1};
    SB_TRY(sb_trace_dataflow(&program->arena, &original->program, &original->flow));
    program->original = original;
    return SB_OK;
}

sb_status sb_program_least_bytes(sb_program *program, int64_t *bytes) {
    SB_TRY(keep_original(program));
    sb_rehearsal rehearsal = {0};
    sb_status status = find_least(program->original, &rehearsal);
    sb_free(rehearsal.repeats);
    *bytes = program->original->least_bytes + program->workspace_bytes;
    return status;
}

static sb_status rewrite(sb_program *program, const sb_rehearsal *rehearsal) {
    const sb_dataflow *flow = &program->original->flow;
    draft self = {flow, &program->arena,
                  sb_arena_allocate(&program->arena, flow->program->op_count + rehearsal->count, sizeof *self.ops)};
    SB_TRY(self.ops ? write_draft(&self, rehearsal) : SB_NO_MEMORY);
    program->ops = self.ops;
    program->op_count = program->op_capacity = self.op_count;
    program->temporaries = self.temporaries;
    program->temporary_count = program->temporary_capacity = self.temporary_count;
    program->temporary_bytes = self.bytes;
    program->repeated_work = rehearsal->work / flow->work;
    return SB_OK;
}

sb_status sb_program_fit(sb_program *program, int64_t room) {
    if (sb_program_bytes(program) <= room)
        return SB_OK;
    SB_TRY(keep_original(program));
    sb_rehearsal rehearsal = {0};
    sb_status status = rehearse_for(program->original, room - program->workspace_bytes, &rehearsal);
    if (status == SB_OK)
        status = rewrite(program, &rehearsal);
    sb_free(rehearsal.repeats);
    return status;
}
