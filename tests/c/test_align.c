// Alignment on seeded random runs. Each run is one plain run with marks: for each thing on record, a set of steps in
// which it has its other value. Two runs then differ where their marks do, and that gives what to expect.
#include <stdio.h>

#include "compare/align.h"
#include "tests/c/support.h"

enum { RUNS = 40, MOST_STEPS = 24 };

// The first are the parts of a step's hashes.
enum {
    LOSS = SB_PART_OPTIMIZER + 1,
    COUNT,
    RATE,
    SETTING,
    IDLE_SETTING,
    TENSOR,
    EXTRA_OP,
    UNTRACED,
    METRIC,
    SUBJECT,
    UNEVALUATED,
    THINGS,
};

typedef uint32_t step_set;

static struct planned {
    int64_t steps;
    step_set marks[THINGS];
    sb_run *run;
} runs[RUNS];

static step_set steps_between(int64_t first, int64_t end) {
    return first < end ? (1U << end) - (1U << first) : 0;
}

static int64_t first_of(step_set steps) {
    return steps ? __builtin_ctz(steps) : -1;
}

static void add_op(sb_arena *arena, sb_trace *trace, const char *name, uint64_t hash) {
    OK(sb_trace_add_op(arena, trace, (sb_op_record){SB_STAGE_SHARD, 0, SB_PHASE_FORWARD, "relu", name, "", ""}));
    OK(sb_trace_add_output(arena, trace, (sb_output_record){name, "float32[1]", {.hash = hash}}));
}

static void write_step(sb_writer *writer, const struct planned *plan, int64_t step, sb_digest *chain) {
    bool is[THINGS];
    for (int thing = 0; thing < THINGS; thing++)
        is[thing] = plan->marks[thing] >> step & 1;
    sb_arena arena = {0};
    sb_step_record record = {step, .loss = is[LOSS] ? 3 : 2, .lr = is[RATE] ? 0.2 : 0.1, .sample_count = 4 + is[COUNT]};
    record.settings =
        sb_arena_format(&arena, "momentum=%d " SB_IDLE_MARK "clip_norm=%d", is[SETTING], is[IDLE_SETTING]);
    for (int part = 0; part <= SB_PART_OPTIMIZER; part++)
        record.hash[part] = (uint64_t)(100 * step + 10 * part + 1 + is[part]);
    sb_chain_extend(chain, &record);
    record.chain = *chain;
    sb_trace trace = {0};
    if (!is[UNTRACED])
        add_op(&arena, &trace, "relu1", is[TENSOR]);
    if (!is[UNTRACED] && is[EXTRA_OP])
        add_op(&arena, &trace, "relu2", 0);
    OK(sb_writer_add_step(writer, &record, &trace));
    if (!is[UNEVALUATED])
        OK(sb_writer_add_metric(writer, &(sb_metric_record){step, "accuracy", is[METRIC], is[SUBJECT] ? "b" : "a"}));
    sb_arena_release(&arena);
}

static void plan_marks(struct planned *plan) {
    plan->steps = random_between(0, 3) ? MOST_STEPS : random_between(1, MOST_STEPS);
    for (int64_t left = random_between(0, 4); left > 0; left--) {
        int64_t first = random_between(0, MOST_STEPS - 1), end = ONE_OF(first + 1, MOST_STEPS);
        step_set steps = steps_between(first, end);
        plan->marks[random_between(0, THINGS - 1)] ^= random_between(0, 3) ? steps : steps & (step_set)random_bits();
    }
}

static int write_runs(void **state) {
    make_scratch(state);
    reseed(1);
    for (struct planned *plan = runs; plan < runs + RUNS; plan++) {
        plan_marks(plan);
        char name[16];
        snprintf(name, sizeof name, "%d.db", (int)(plan - runs));
        sb_run_header header = {"engine", "", SB_MODE_NAME_EXACT, 1, "ops", MOST_STEPS};
        sb_writer *writer;
        OK(sb_writer_create(scratch_path(name), (sb_writer_options){.small = true}, &header, &writer));
        sb_digest chain = {0};
        for (int64_t step = 0; step < plan->steps; step++)
            write_step(writer, plan, step, &chain);
        OK(sb_writer_finish(writer, &(sb_run_ending){SB_RUN_COMPLETE, "", ""}));
        sb_writer_destroy(writer);
        OK(sb_run_open(scratch_path(name), &plan->run));
    }
    return 0;
}

static int close_runs(void **state) {
    for (int i = 0; i < RUNS; i++)
        sb_run_close(runs[i].run);
    return remove_scratch(state);
}

// Two of the runs, and a range that both have.
typedef struct {
    sb_run *run[2];
    int64_t first, end;
    step_set apart[THINGS], either[THINGS];            // in any step
    step_set range, effects, evaluated, wrong_metrics; // within the range
} pair;

static pair pair_of(int index) {
    const struct planned *a = &runs[index / RUNS], *b = &runs[index % RUNS];
    reseed((uint64_t)index);
    pair self = {{a->run, b->run}, .end = sb_min(a->steps, b->steps)};
    if (random_between(0, 1)) {
        self.first = random_between(0, self.end - 1);
        self.end = random_between(self.first + 1, self.end);
    }
    for (int thing = 0; thing < THINGS; thing++) {
        self.apart[thing] = a->marks[thing] ^ b->marks[thing];
        self.either[thing] = a->marks[thing] | b->marks[thing];
    }
    const step_set *apart = self.apart;
    self.range = steps_between(self.first, self.end);
    self.effects = self.range & (apart[SB_PART_INPUTS] | apart[LOSS] | apart[SB_PART_WEIGHTS] | apart[SB_PART_BUFFERS]);
    self.evaluated = self.range & ~self.either[UNEVALUATED];
    self.wrong_metrics = self.evaluated & ~apart[SUBJECT] & apart[METRIC];
    return self;
}

#define EXPECT(found, expected)                                                                                        \
    CHECK((found) == (expected), "runs %d and %d: %s is %lld, not %lld", index / RUNS, index % RUNS, #found,           \
          (long long)(found), (long long)(expected))

TEST(each_first_difference_is_the_first_that_was_planted) {
    int late_effects = 0, earlier_states = 0, hidden = 0;
    for (int index = 0; index < RUNS * RUNS; index++) {
        pair self = pair_of(index);
        const step_set *apart = self.apart, range = self.range;
        sb_alignment found;
        OK(sb_align(self.run, self.first, self.end, false, &found));
        EXPECT(found.first_effect, first_of(self.effects));
        EXPECT(found.first_count, first_of(range & apart[COUNT]));
        EXPECT(found.first_samples, first_of(range & apart[SB_PART_INPUTS] & apart[SB_PART_SAMPLES]));
        EXPECT(found.first_content, first_of(range & apart[SB_PART_INPUTS] & ~apart[SB_PART_SAMPLES]));
        EXPECT(found.first_lr, first_of(range & apart[RATE]));
        EXPECT(found.first_schedule, first_of(range & apart[RATE]));
        EXPECT(found.first_settings, first_of(range & apart[SETTING]));
        EXPECT(found.growth.one_percent_step, first_of(range & apart[LOSS]));
        EXPECT(found.growth.last_step, self.end - 1);
        EXPECT(found.metric[0] ? found.metric[0]->step : -1, first_of(self.wrong_metrics));
        EXPECT(found.metrics_apart, __builtin_popcount(self.evaluated & apart[SUBJECT]));
        EXPECT(found.metrics_compared, __builtin_popcount(self.evaluated & ~apart[SUBJECT]));

        step_set before = self.effects ? steps_between(self.first, found.first_effect) : range;
        step_set tensors = apart[TENSOR] & ~apart[EXTRA_OP] & ~self.either[UNTRACED];
        EXPECT(found.first_hidden, first_of(before & (tensors | apart[SB_PART_GRADIENTS] | apart[SB_PART_OPTIMIZER])));
        EXPECT(found.untraced_steps, __builtin_popcount(before & self.either[UNTRACED]));

        // The last step before the effect in which the state was the same, even before the range.
        step_set states = apart[SB_PART_WEIGHTS] | apart[SB_PART_BUFFERS] | apart[SB_PART_OPTIMIZER];
        step_set same = steps_between(0, found.first_effect) & ~states;
        EXPECT(found.first_state, !self.effects ? -1 : same ? 32 - __builtin_clz(same) : 0);
        late_effects += found.first_effect > self.first;
        earlier_states += found.first_state < found.first_effect;
        hidden += found.first_hidden >= 0;
    }
    CHECK(late_effects > 100 && earlier_states > 30 && hidden > 100, "the marks make too few cases: %d, %d and %d",
          late_effects, earlier_states, hidden);
}

TEST(verdicts_follow_the_marks_from_either_side_and_when_they_stop_at_the_root) {
    int outcomes[SB_INCOMPLETE + 1] = {0};
    for (int index = 0; index < RUNS * RUNS; index++) {
        pair self = pair_of(index);
        sb_verdict whole, quick, swapped;
        OK(sb_compare(self.run[0], self.run[1], self.first, self.end, &whole));
        OK(sb_compare_to_root(self.run[0], self.run[1], self.first, self.end, &quick));
        OK(sb_compare(self.run[1], self.run[0], self.first, self.end, &swapped));
        EXPECT(whole.outcome, self.effects || self.wrong_metrics ? SB_DIVERGED : SB_IDENTICAL);
        EXPECT(quick.outcome, whole.outcome);
        EXPECT(swapped.outcome, whole.outcome);
        if (whole.outcome == SB_DIVERGED) {
            EXPECT(whole.findings->step <= first_of(self.effects | self.wrong_metrics), true);
            EXPECT(quick.findings->step, whole.findings->step);
            EXPECT(quick.findings->cause, whole.findings->cause);
            EXPECT(swapped.findings->step, whole.findings->step);
        }
        outcomes[whole.outcome]++;
        sb_verdict_release(&whole);
        sb_verdict_release(&quick);
        sb_verdict_release(&swapped);
    }
    CHECK(outcomes[SB_IDENTICAL] > 300 && outcomes[SB_DIVERGED] > 300, "the marks make too few of one outcome");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_first_difference_is_the_first_that_was_planted),
        cmocka_unit_test(verdicts_follow_the_marks_from_either_side_and_when_they_stop_at_the_root),
    };
    return cmocka_run_group_tests(tests, write_runs, close_runs);
}
