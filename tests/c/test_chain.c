// Work that the CPU holds back and runs together gives what it gives when each launch is run by itself.
#include "engine/kernels/transfer.h"
#include "tests/c/support.h"

enum { ROWS = 1031, COLUMNS = 37, COUNT = ROWS * COLUMNS, SLOTS = 4, STEPS = 60 };

typedef struct {
    float *memory; // SLOTS tensors, and one more for those that start halfway
    sb_fingerprint_sums sums[STEPS];
} outcome;

// Mostly a whole slot. Otherwise one that overlaps two, is shorter, transposed, or a single row.
static sb_tensor operand(float *memory, int64_t slot, int64_t rows, bool is_output) {
    float *data = memory + slot * COUNT;
    sb_shape shape = SB_SHAPE(rows, COLUMNS);
    switch (random_between(0, is_output ? 9 : 10)) {
    case 0: return sb_dense(data + 1000, SB_F32, shape);
    case 1: return sb_permute(sb_dense(data, SB_F32, SB_SHAPE(COLUMNS, rows)), (const int[]){1, 0});
    case 10: return sb_broadcast(sb_dense(data + 5000, SB_F32, SB_SHAPE(COLUMNS)), shape);
    default: return sb_dense(data, SB_F32, shape);
    }
}

// An output is two slots away from its inputs, so that it overlaps none.
static sb_launch random_launch(float *memory) {
    int64_t rows = ONE_OF(ROWS, ROWS, ROWS, ROWS, ROWS - 100, 3), from = random_between(0, SLOTS - 1);
    sb_launch launch = {SB_MAP, 2, 1, .formula = SB_FORMULA_add_scaled, .constant = {-0.75F}};
    launch.in[0] = operand(memory, from, rows, false);
    launch.in[1] = operand(memory, from, rows, false);
    launch.out[0] = operand(memory, (from + 2) % SLOTS, rows, true);
    if (random_between(0, 5) == 0) {
        launch.primitive = SB_REDUCE;
        launch.formula = SB_FORMULA_add;
        launch.combine = SB_MAXIMUM;
        launch.out[0] = sb_dense((float *)launch.out[0].data + 5000, SB_F32, SB_SHAPE(COLUMNS));
    }
    return launch;
}

static void play(sb_arena *arena, const sb_backend *backend, uint64_t seed, bool defers, outcome *result) {
    reseed(seed);
    *result = (outcome){allocate(arena, (SLOTS + 1) * (int64_t)COUNT, sizeof(float))};
    for (int64_t i = 0; i < (SLOTS + 1) * (int64_t)COUNT; i++)
        result->memory[i] = random_float();
    for (int step = 0; step < STEPS; step++) {
        sb_launch launch = random_launch(result->memory);
        sb_kernel kernel;
        OK(sb_launch_check(&launch));
        OK(backend->choose(backend, &launch, NULL, &kernel));
        void *workspace = allocate(arena, kernel.workspace_bytes + 1, 1);
        OK((defers ? sb_kernel_submit : sb_kernel_run)(backend, &kernel, &launch, workspace));
        const sb_tensor *seen = random_between(0, 3) ? launch.out : launch.in;
        bool sketched = random_between(0, 1);
        OK(defers ? backend->deferral->fingerprint(backend, seen, sketched, &result->sums[step])
                  : backend->fingerprint(backend, seen, sketched, &result->sums[step], (sb_call){0}));
    }
}

TEST(random_sequences_give_the_same_memory_and_fingerprints) {
    sb_backend *backend;
    OK(sb_cpu_backend(isa_or_skip(state), 3, &backend));
    int held_back = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        sb_arena arena = {0};
        outcome plain, chained;
        play(&arena, backend, seed, false, &plain);
        play(&arena, backend, seed, true, &chained);
        held_back += chained.sums[STEPS - 1].values == 0;
        OK(sb_fetch_tensor(backend, &arena, &(sb_tensor){0})); // which settles
        assert_memory_equal(plain.memory, chained.memory, (SLOTS + 1) * sizeof(float) * COUNT);
        assert_memory_equal(plain.sums, chained.sums, sizeof plain.sums);
        sb_arena_release(&arena);
    }
    assert_true(held_back > 0);
    sb_backend_destroy(backend);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_EVERY_ISA(random_sequences_give_the_same_memory_and_fingerprints)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
