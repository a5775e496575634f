#include "engine/train/choices.h"

#include "base/text.h"

typedef struct {
    const sb_run *pinned;
    sb_notice_callback *notify;
    void *context;
    sb_arena arena;
    sb_entries told; // passes for other numbers of samples would say the same again
    long long launches, honoured, racy;
} report;

static const char *settings_of(const sb_choice *choice) {
    return choice->settings ? choice->settings : "";
}

// Exact kernels all give the same bits, so any of them stands for any other.
static bool is_honoured(const sb_choice *wish, const sb_choice *choice) {
    if (sb_names_exact_kernel(wish->name))
        return sb_names_exact_kernel(choice->name);
    return sb_equal(wish->name, choice->name) && sb_equal(settings_of(wish), settings_of(choice));
}

static bool is_exact(const sb_run *run) {
    return sb_equal(run->header.mode, sb_mode_names[SB_MODE_EXACT]);
}

// NULL if there is nothing to say.
static const char *complaint(report *self, const sb_instruction *instruction) {
    const sb_kernel *kernel = &instruction->kernel;
    const sb_choice *wish = &instruction->wish;
    if (!self->pinned)
        return kernel->remark;
    if (!wish->name)
        return is_exact(self->pinned) && sb_names_exact_kernel(kernel->choice.name)
                   ? NULL
                   : sb_arena_format(&self->arena, "%s has no kernel for these shapes", self->pinned->path);
    if (is_honoured(wish, &kernel->choice))
        return NULL;
    return sb_arena_format(&self->arena, "cannot honour %s (%s)", wish->name,
                           kernel->remark ? kernel->remark : "it means another kernel here");
}

static void report_launch(report *self, const sb_program_op *op, const sb_instruction *instruction) {
    const char *text = complaint(self, instruction);
    self->launches++;
    self->honoured += !text;
    self->racy += sb_says_racy(instruction->kernel.choice.settings);
    if (!text)
        return;
    const char *name = instruction->kernel.choice.name;
    bool is_namesake = instruction->wish.name && sb_equal(instruction->wish.name, name);
    text = sb_arena_format(&self->arena, "%s, %s %s: %s; running %s%s", op->place, sb_phase_names[op->phase],
                           sb_primitive_names[instruction->launch.primitive], text, name,
                           is_namesake ? " with other settings" : "");
    if (sb_entries_find(&self->told, text))
        return;
    sb_entries_add(&self->arena, &self->told, (sb_entry){text, ""});
    self->notify(self->context, text);
}

// The same algorithm may round in another way on another GPU, or in another release of its library.
static void report_machine(report *self, const sb_backend *backend) {
    sb_entries here = {0};
    backend->describe(backend, &self->arena, &here);
    for (int64_t i = 0; i < here.count; i++) {
        const sb_entry *mine = &here.items[i], *theirs = sb_entries_find(&self->pinned->header.environment, mine->key);
        if (sb_starts_with(mine->role, SB_ROLE_KERNELS) && theirs && !sb_equal(mine->value, theirs->value))
            self->notify(self->context,
                         sb_arena_format(&self->arena,
                                         "%s is %s here and %s in %s, so equal kernels may give other bits", mine->key,
                                         mine->value, theirs->value, self->pinned->path));
    }
}

sb_status sb_report_choices(const sb_trainer *trainer, sb_notice_callback *notify, void *context) {
    report self = {trainer->runner.pinned, notify, context};
    for (const sb_cached_pass *cached = trainer->passes; cached < trainer->passes + trainer->pass_count; cached++) {
        const sb_program *program = &cached->pass.program;
        for (int64_t op = 0; op < program->op_count; op++)
            for (int64_t i = 0; !program->ops[op].is_repeat && i < program->ops[op].instruction_count; i++)
                if (sb_is_contraction(&program->ops[op].instructions[i].launch))
                    report_launch(&self, &program->ops[op], &program->ops[op].instructions[i]);
    }
    if (self.pinned) {
        notify(context, sb_arena_format(&self.arena, "%lld of %lld products and convolutions run as in %s",
                                        self.honoured, self.launches, self.pinned->path));
        if (self.racy > 0)
            notify(context,
                   sb_arena_format(&self.arena, "%lld are not deterministic, so no run can repeat them", self.racy));
        if (self.honoured > 0 && !is_exact(self.pinned))
            report_machine(&self, trainer->runner.backend);
    }
    sb_status status = sb_arena_status(&self.arena);
    sb_arena_release(&self.arena);
    return status;
}
