#include "compare/dependence.h"

#include "base/integers.h"
#include "compare/pytorch/pair.h"

enum { SEARCHED_STEPS = 16 };

static bool is_same_text(const char *a, const char *b) {
    return a && b ? sb_equal(a, b) : a == b;
}

// A race that strikes at an op is blamed on whatever else differs there.
static bool is_masked(const sb_finding *found, const sb_finding *anyway) {
    bool is_earlier = found->step < anyway->step || (found->step == anyway->step && found->phase < anyway->phase);
    return !is_earlier && (found->step > anyway->step || found->phase > anyway->phase ||
                           found->cause == anyway->cause || is_same_text(found->op, anyway->op));
}

// Any two runs may evaluate different things, and `diff` lets them. Two of one command may not.
static sb_status insist_on_results(sb_verdict *verdict) {
    const int64_t *first = verdict->first_unmatched;
    int64_t step = first[0] < 0 || first[1] < 0 ? sb_max(first[0], first[1]) : sb_min(first[0], first[1]);
    if (verdict->outcome != SB_IDENTICAL || step < 0)
        return SB_OK;
    sb_finding finding = sb_finding_at(sb_max(step - 1, 0), SB_PHASE_EVALUATION);
    finding.confidence = SB_LOW;
    sb_conclude(&finding, SB_CAUSE_UNKNOWN, "the training is the same, but the runs evaluate or save different things",
                "look at how the samples for evaluation are chosen and ordered");
    verdict->outcome = SB_DIVERGED;
    return sb_add_finding(verdict, finding);
}

sb_status sb_judge_variation(const sb_dependence *dependence, sb_variation *variation, sb_run *other) {
    const sb_verdict *verdict = &variation->verdict, *repeat = &dependence->variations[0].verdict;
    SB_TRY(sb_compare(other, variation->run, 0, INT64_MAX, &variation->verdict));
    SB_TRY(insist_on_results(&variation->verdict));
    if (verdict->outcome == SB_INCOMPLETE) {
        variation->effect = SB_FAILED;
        variation->note =
            sb_arena_format(&variation->verdict.arena, "it agrees over %lld steps, but has another length",
                            (long long)verdict->steps_compared);
    } else if (verdict->outcome == SB_IDENTICAL) {
        variation->effect = SB_SAME;
    } else {
        bool differs_anyway = verdict != repeat && repeat->finding_count > 0;
        variation->effect = differs_anyway && is_masked(verdict->findings, repeat->findings) ? SB_MASKED : SB_DIFFERS;
    }
    return SB_OK;
}

void sb_variation_clear(sb_variation *variation) {
    sb_verdict_release(&variation->verdict);
    sb_run_close(variation->run);
    variation->verdict = (sb_verdict){0};
    variation->run = NULL;
}

sb_outcome sb_dependence_outcome(const sb_dependence *dependence) {
    sb_outcome outcome = SB_IDENTICAL;
    for (int i = 0; i < dependence->count; i++) {
        if (dependence->variations[i].effect == SB_DIFFERS)
            return SB_DIVERGED;
        outcome = dependence->variations[i].effect == SB_FAILED ? SB_INCOMPLETE : outcome;
    }
    return outcome;
}

void sb_dependence_release(sb_dependence *dependence) {
    for (int i = 0; i < dependence->count; i++)
        sb_variation_clear(&dependence->variations[i]);
    sb_run_close(dependence->base);
    sb_arena_release(&dependence->arena);
}

typedef void op_visitor(void *context, const sb_op_record *op);

static sb_status visit_first_ops(sb_run *run, op_visitor *visit, void *context, bool *has_ops) {
    *has_ops = false;
    for (int64_t step = 0; step <= sb_min(run->steps, SEARCHED_STEPS); step++) {
        sb_arena arena = {0};
        sb_trace trace;
        sb_status status = sb_run_read_trace(run, step, &arena, &trace);
        for (int64_t i = 0; status == SB_OK && i < trace.op_count; i++) {
            *has_ops |= strstr(trace.ops[i].op, "::") != NULL;
            visit(context, &trace.ops[i]);
        }
        sb_arena_release(&arena);
        SB_TRY(status);
    }
    return SB_OK;
}

typedef struct {
    sb_arena *arena;
    const char *key, **value;
} word_search;

static void look_for_word(void *context, const sb_op_record *op) {
    const word_search *self = context;
    if (!*self->value)
        *self->value = sb_word_value(self->arena, op->arguments, self->key);
}

sb_status sb_find_op_word(sb_run *run, const char *key, const char **value, bool *has_ops) {
    *value = NULL;
    return visit_first_ops(run, look_for_word, &(word_search){&run->arena, key, value}, has_ops);
}

typedef struct {
    sb_dependence *dependence;
    int64_t capacity;
    sb_entries seen; // "op place"
} race_search;

static void note_racy(race_search *self, const char *op, const char *place, bool is_here) {
    sb_dependence *dependence = self->dependence;
    sb_arena *arena = &dependence->arena;
    const char *site = sb_arena_format(arena, "%s %s", op, place);
    if (sb_entries_find(&self->seen, site))
        return;
    sb_entries_add(arena, &self->seen, (sb_entry){site, ""});
    int64_t i = 0;
    while (i < dependence->racy_count && !sb_equal(dependence->racy_ops[i].op, op))
        i++;
    if (!sb_arena_reserve(arena, &dependence->racy_ops, &self->capacity, i + 1, sizeof(sb_racy_op)))
        return;
    if (i == dependence->racy_count)
        dependence->racy_ops[dependence->racy_count++] =
            (sb_racy_op){sb_arena_copy(arena, op), sb_arena_copy(arena, place)};
    dependence->racy_ops[i].places++;
    dependence->racy_ops[i].is_here |= is_here;
}

static void look_for_race(void *context, const sb_op_record *op) {
    bool is_here = strstr(op->arguments, "~deterministic=False") && !strstr(op->arguments, "~cudnn.deterministic=True");
    if (is_here || strstr(op->arguments, "~races_on=gpu"))
        note_racy(context, op->op, *op->place ? op->place : op->source, is_here);
}

sb_status sb_find_racy_ops(sb_dependence *dependence) {
    sb_run *run = dependence->base;
    race_search search = {dependence};
    dependence->has_ops = true;
    if (sb_is_pytorch(&run->header))
        SB_TRY(visit_first_ops(run, look_for_race, &search, &dependence->has_ops));
    for (const sb_kernel_record *kernel = run->kernels; kernel < run->kernels + run->kernel_count; kernel++)
        if (sb_says_racy(kernel->settings))
            note_racy(&search, kernel->op, kernel->place, true);
    return sb_arena_status(&dependence->arena);
}
