// The two ways in which a verdict can be wrong, each tried a thousand times: a fault that is missed or misplaced, and
// an alarm about runs that are equal. TRIALS asks for another number.
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "compare/verdict.h"
#include "tests/c/support.h"

static int64_t trials(void) {
    int64_t count;
    return getenv("TRIALS") && sb_parse_integer(getenv("TRIALS"), &count) ? count : 1000;
}

// Overrides for a fixture.
typedef struct {
    const char *fixture, *changes[16];
} experiment;

static const experiment experiments[] = {
    {"small", {"train.steps=3", "train.batch_size=4", "data.samples=10", "data.test_samples=4"}},
    {"residual", {"train.steps=3", "train.batch_size=7", "data.samples=13", "data.test_samples=4", "data.size=13"}},
    {"small",
     {"train.steps=3", "train.batch_size=4", "train.shards=2", "data.samples=10", "data.test_samples=4", "data.size=8",
      "train.optimizer=adam"}},
};

static void change(experiment *self, const char *override) {
    int count = 0;
    while (self->changes[count])
        count++;
    self->changes[count] = override;
}

typedef struct {
    int64_t countdown;  // outputs to let pass
    int64_t seen, step; // how many there were; and that of the flip
    sb_phase phase;
    char op[64], place[64], output[64];
} flipper;

static sb_status flip(void *context, const sb_witness *witness, const sb_program_op *op) {
    flipper *self = context;
    for (const sb_op_output *output = op->outputs; output < op->outputs + op->output_count; output++) {
        if (self->seen++ != self->countdown)
            continue;
        sb_backend_settle(witness->mailbox.backend);
        const sb_tensor *tensor = &output->value.tensor;
        uint32_t *element = tensor->data;
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            element += random_between(0, tensor->shape.size[axis] - 1) * tensor->stride[axis];
        // Integers are used as indices, which a high bit would send out of bounds.
        *element ^= 1U << (tensor->dtype == SB_F32 ? random_between(0, 31) : 0);
        self->step = witness->record.step;
        self->phase = op->phase;
        snprintf(self->op, sizeof self->op, "%s", op->op);
        snprintf(self->place, sizeof self->place, "%s", op->place);
        snprintf(self->output, sizeof self->output, "%s", output->value.name);
    }
    return SB_OK;
}

static sb_status ignore_data(void *context, const sb_dataset *dataset) {
    return (void)context, (void)dataset, SB_OK;
}

static sb_status ignore_op(void *context, const sb_witness *witness, const sb_program_op *op) {
    return (void)context, (void)witness, (void)op, SB_OK;
}

static sb_status ignore_step(void *context, const sb_witness *witness) {
    return (void)context, (void)witness, SB_OK;
}

static sb_run *train_flipping(const experiment *what, const sb_backend *backend, const char *path, flipper *plan) {
    sb_inspector inspector = {plan, ignore_data, ignore_op, flip, ignore_step};
    sb_train_options options = {.run_path = path, .inspector = &inspector, .detail = {SB_DETAIL_OPS, 0, INT64_MAX}};
    sb_status status = train_fixture(what->fixture, what->changes, backend, options, &(sb_train_result){0});
    CHECK(status == SB_OK || status == SB_NOT_FINITE, "%s", sb_last_error());
    sb_run *run;
    OK(sb_run_open(path, &run));
    return run;
}

static bool names_the_flip(const sb_verdict *verdict, const flipper *plan) {
    if (verdict->outcome == SB_DIVERGED) {
        const sb_finding *first = verdict->findings;
        // A batch has no inputs on record that would clear the data.
        sb_cause cause = plan->phase == SB_PHASE_DATA ? SB_CAUSE_UNKNOWN : SB_CAUSE_HARDWARE;
        return first->step == plan->step && first->phase == plan->phase && first->op && sb_equal(first->op, plan->op) &&
               first->where && sb_equal(first->where, plan->place) && first->cause == cause;
    }
    char note[256];
    snprintf(note, sizeof note, "at step %d an output of %s (%s, %s) differs", (int)plan->step, plan->place, plan->op,
             sb_phase_names[plan->phase]);
    sb_run *const *run = verdict->run;
    return verdict->outcome == SB_IDENTICAL && verdict->notes.count == 1 && strstr(verdict->notes.items[0], note) &&
           sb_equal(run[0]->ending.weights_sha256, run[1]->ending.weights_sha256) &&
           run[0]->last_loss == run[1]->last_loss;
}

TEST(every_flipped_bit_is_named_by_step_and_op) {
    enum { KINDS = SB_COUNT(experiments) };
    sb_backend *backend;
    OK(sb_cpu_backend(sb_isa_best(), 1, &backend));
    sb_arena arena = {0};
    sb_run *honest[KINDS];
    flipper census[KINDS];
    for (int kind = 0; kind < KINDS; kind++) {
        census[kind] = (flipper){.countdown = -1};
        const char *path = scratch_path(sb_arena_format(&arena, "honest%d.db", kind));
        honest[kind] = train_flipping(&experiments[kind], backend, path, &census[kind]);
    }

    int notes = 0, misses = 0;
    const char *path = scratch_path("flipped.db");
    for (int64_t trial = 0; trial < trials(); trial++) {
        reseed((uint64_t)trial);
        int64_t kind = trial % KINDS;
        flipper plan = {.countdown = random_between(0, census[kind].seen - 1)};
        sb_run *flipped = train_flipping(&experiments[kind], backend, path, &plan);
        bool comes_first = random_between(0, 1);
        sb_verdict verdict;
        OK(sb_compare(comes_first ? flipped : honest[kind], comes_first ? honest[kind] : flipped, 0, INT64_MAX,
                      &verdict));
        notes += verdict.outcome == SB_IDENTICAL;
        if (!names_the_flip(&verdict, &plan)) {
            misses++;
            const sb_finding *first = verdict.finding_count ? verdict.findings : &(sb_finding){.step = -1};
            print_error("trial %d: %s of %s (%s, %s) at step %d; found %s in %s (%s, %s) at step %d; %s\n", (int)trial,
                        plan.output, plan.place, plan.op, sb_phase_names[plan.phase], (int)plan.step,
                        sb_cause_names[first->cause], first->where ? first->where : "", first->op ? first->op : "",
                        sb_phase_names[first->phase], (int)first->step,
                        verdict.notes.count ? verdict.notes.items[0] : "no note");
        }
        sb_verdict_release(&verdict);
        sb_run_close(flipped);
    }
    print_message("%d flips reached nothing, and are notes\n", notes);
    assert_int_equal(misses, 0);
    assert_true(notes > 0 && notes < trials());
    for (int kind = 0; kind < KINDS; kind++)
        sb_run_close(honest[kind]);
    sb_arena_release(&arena);
    sb_backend_destroy(backend);
}

static sb_backend *any_backend(void) {
    sb_isa isa;
    do
        isa = every_isa[random_between(0, SB_ISA_COUNT - 1)];
    while (!sb_isa_available(isa));
    sb_backend *backend;
    OK(random_between(0, 9) == 0 ? sb_reference_backend(&backend)
                                 : sb_cpu_backend(isa, (int)ONE_OF(1, 1, 2, 3), &backend));
    return backend;
}

// The least that the run fits in, as its refusal of less tells.
static int64_t least_memory(const experiment *what, const sb_backend *backend, sb_train_options options) {
    options.memory_limit = 1;
    FAILS_WITH(train_fixture(what->fixture, what->changes, backend, options, &(sb_train_result){0}), "the run needs ");
    char size[32];
    const char *start = strstr(sb_last_error(), "the run needs ") + strlen("the run needs ");
    snprintf(size, sizeof size, "%.*s", (int)strcspn(start, ":"), start);
    int64_t bytes;
    CHECK(sb_parse_size(size, &bytes), "%s", sb_last_error());
    return bytes;
}

static void train_anywhere(sb_arena *arena, experiment what, sb_train_options options) {
    change(&what, sb_arena_format(arena, "data.workers=%d", (int)random_between(0, 3)));
    change(&what, sb_arena_format(arena, "train.eval_every=%d", (int)random_between(0, 3)));
    change(&what, sb_arena_format(arena, "train.checkpoint_every=%d", (int)random_between(0, 2)));
    sb_backend *backend = any_backend();
    if (random_between(0, 2) == 0)
        options.memory_limit = least_memory(&what, backend, options);
    OK(train_fixture(what.fixture, what.changes, backend, options, &(sb_train_result){0}));
    sb_backend_destroy(backend);
}

// Some are taken in two stretches, each placed in its own way.
static sb_run *place_a_run(sb_arena *arena, const experiment *what, const char *path) {
    static const sb_detail details[] = {{0}, {SB_DETAIL_STEPS}, {SB_DETAIL_OPS, 0, 2}};
    sb_train_options options = {.run_path = path, .detail = details[random_between(0, SB_COUNT(details) - 1)]};
    if (random_between(0, 3) == 0) {
        options.checkpoints = true;
        options.stop_at = random_between(1, 2);
        train_anywhere(arena, *what, options);
        options.stop_at = 0;
        options.resume = true;
    }
    train_anywhere(arena, *what, options);
    sb_run *run;
    OK(sb_run_open(path, &run));
    return run;
}

TEST(equal_runs_on_other_placements_raise_no_alarm) {
    enum { TWINS = 5 };
    for (int64_t pairs = 0; pairs < trials();) {
        reseed((uint64_t)pairs);
        sb_arena arena = {0};
        experiment what = experiments[random_between(0, SB_COUNT(experiments) - 1)];
        change(&what, sb_arena_format(&arena, "seed=%d", (int)pairs));
        change(&what, sb_arena_format(&arena, "train.shards=%d", (int)random_between(1, 2)));
        sb_run *runs[TWINS];
        for (int a = 0; a < TWINS; a++) {
            runs[a] = place_a_run(&arena, &what, scratch_path(sb_arena_format(&arena, "twin%d.db", a)));
            for (int b = 0; b < a; b++, pairs++) {
                sb_verdict verdict;
                OK(sb_compare(runs[a], runs[b], 0, INT64_MAX, &verdict));
                CHECK(verdict.outcome == SB_IDENTICAL && verdict.steps_compared == 3 && verdict.notes.count == 0,
                      "pair %d is %s. %s", (int)pairs, sb_outcome_names[verdict.outcome],
                      verdict.notes.count ? verdict.notes.items[0] : "");
                sb_verdict_release(&verdict);
            }
        }
        for (int a = 0; a < TWINS; a++)
            sb_run_close(runs[a]);
        sb_arena_release(&arena);
    }
}

// An argument is a pattern of tests to leave out.
int main(int count, char **words) {
    if (count > 1)
        cmocka_set_skip_filter(words[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_flipped_bit_is_named_by_step_and_op),
        cmocka_unit_test(equal_runs_on_other_placements_raise_no_alarm),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
