// Fingerprints of other libraries' tensors, of every encoding and layout, on each instruction set and on a GPU.
#include <math.h>

#include "engine/kernels/gpu/modules.h"
#include "tests/c/support.h"

enum { ENCODINGS = SB_FLOAT64 + 1, HEADER = 7 };

typedef struct {
    sb_array array;
    char *memory; // with no byte to spare at its end
    int64_t bytes;
} sample;

static sample random_sample(sb_arena *arena, int trial) {
    reseed((uint64_t)trial);
    sb_encoding encoding = (sb_encoding)(trial % ENCODINGS);
    int64_t outer = ONE_OF(1, 3), lines = ONE_OF(1, 3, 8, 33, 70), size = sb_encoding_bytes(encoding);
    sb_tensor layout = sb_dense(NULL, SB_F32, SB_SHAPE(outer, lines, ONE_OF(1, 7, 8, 131, 512, 513)));
    int64_t shift = ONE_OF(0, 0, 1) * size;
    sample made = {.bytes = shift + random_layout(&layout) * size};
    made.memory = allocate(arena, made.bytes, 1);
    // Clearing one bit of each byte leaves no NaN or infinity, and no float64 whose square overflows.
    int mask = encoding == SB_FLOAT64 || trial / ENCODINGS % 2 ? 0xBF : 0xFF;
    for (int64_t i = 0; i < made.bytes; i++)
        made.memory[i] = (char)(random_bits() & (uint64_t)mask);
    if (encoding == SB_FLOAT64 && trial / ENCODINGS % 2)
        memcpy(made.memory + made.bytes - size, &(double){trial % 3 ? -NAN : -INFINITY}, sizeof(double));
    sb_array_start(&made.array, made.memory + shift, encoding);
    for (int axis = 0; axis < layout.shape.rank; axis++)
        sb_array_add_axis(&made.array, layout.shape.size[axis], layout.stride[axis] * size);
    return made;
}

// By the scalar code, from a copy that is made one element at a time.
static sb_fingerprint expected_of(sb_arena *arena, const sb_array *array, bool sketched) {
    int64_t count = sb_array_count(array), size = sb_encoding_bytes(array->encoding);
    char *copy = allocate(arena, count, (size_t)size);
    for (int64_t i = 0; i < count; i++) {
        const char *from = array->data;
        for (int64_t axis = array->rank - 1, rest = i; axis >= 0; rest /= array->size[axis--])
            from += rest % array->size[axis] * array->stride[axis];
        memcpy(copy + i * size, from, (size_t)size);
    }
    sb_array dense;
    sb_array_start(&dense, copy, array->encoding);
    sb_array_add_axis(&dense, count, size);
    sb_fingerprint_sums sums = sb_array_sums(&dense, sketched, SB_ISA_SCALAR, NULL);
    return sb_fingerprint_from(HEADER, &sums);
}

static void run_backwards(void *threads, int64_t count, sb_task *task, void *context) {
    (void)threads;
    while (count-- > 0)
        task(context, count, 0);
}

TEST(layout_team_and_instruction_set_change_nothing) {
    sb_isa isa = isa_or_skip(state);
    for (int trial = 0; trial < 60 * ENCODINGS; trial++) {
        sb_arena arena = {0};
        sample each = random_sample(&arena, trial);
        for (int sketched = 0; sketched < 2; sketched++) {
            sb_team team = {(int)ONE_OF(1, 3, 64), run_backwards};
            sb_fingerprint_sums sums = sb_array_sums(&each.array, sketched, isa, &team);
            sb_fingerprint got = sb_fingerprint_from(HEADER, &sums),
                           expected = expected_of(&arena, &each.array, sketched);
            assert_memory_equal(&got, &expected, sizeof expected);
        }
        sb_arena_release(&arena);
    }
}

TEST(a_queue_on_the_gpu_gives_the_bits_of_the_cpu) {
    enum { TRIALS = 14 * ENCODINGS };
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT);
    const sb_cuda_module *module;
    OK(sb_load_cuda(&module));
    const sb_print_queue_calls *calls = module->print_queue;
    sb_print_queue *queue;
    OK(calls->open(gpu, gpu->stream, &queue));
    for (int trial = 0; trial < TRIALS; trial++) {
        sb_arena arena = {0};
        sample each = random_sample(&arena, trial);
        void *memory;
        OK(gpu->memory->allocate(gpu, each.bytes, &memory));
        OK(gpu->memory->copy(gpu, memory, each.memory, each.bytes, SB_TO_DEVICE));
        sb_array there = each.array, item;
        there.data = (char *)memory + (each.array.data - each.memory);
        sb_fingerprint got[2];
        for (int sketched = 0; sketched < 2; sketched++)
            OK(calls->take(queue, &there, HEADER, sketched, &got[sketched]));

        sb_array_start(&item, there.data, there.encoding);
        for (int axis = 1; axis < there.rank; axis++)
            sb_array_add_axis(&item, there.size[axis], there.stride[axis]);
        uint64_t hashes[11];
        int64_t items = sb_min(SB_COUNT(hashes), there.size[0]);
        OK(calls->hash_items(queue, &item, HEADER, items, there.stride[0], hashes));
        OK(calls->settle(queue));

        for (int sketched = 0; sketched < 2; sketched++) {
            sb_fingerprint expected = expected_of(&arena, &each.array, sketched);
            assert_memory_equal(&got[sketched], &expected, sizeof expected);
        }
        for (int64_t i = 0; i < items; i++) {
            item.data = each.array.data + i * there.stride[0];
            assert_true(hashes[i] == expected_of(&arena, &item, false).hash);
        }
        gpu->memory->release(gpu, memory);
        sb_arena_release(&arena);
    }
    calls->close(queue);
    sb_backend_destroy(gpu);
}

TEST(a_full_queue_settles_itself_and_a_refusal_leaves_it_usable) {
    enum { ITEMS = 200000 };
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT);
    const sb_cuda_module *module;
    OK(sb_load_cuda(&module));
    const sb_print_queue_calls *calls = module->print_queue;
    sb_print_queue *queue;
    OK(calls->open(gpu, gpu->stream, &queue));
    void *memory;
    OK(gpu->memory->allocate(gpu, 4, &memory));
    sb_arena arena = {0};
    sb_array empty, huge, deep;
    sb_array_start(&empty, NULL, SB_FLOAT32);
    sb_array_add_axis(&empty, 0, 4);
    sb_array_start(&huge, memory, SB_FLOAT32);
    sb_array_add_axis(&huge, 1LL << 40, 0);
    sb_array_start(&deep, memory, SB_FLOAT32);
    for (int axis = 0; axis <= SB_MAX_RANK; axis++)
        sb_array_add_axis(&deep, 2, 4);

    sb_fingerprint untouched = {0};
    FAILS_WITH(calls->take(queue, &huge, HEADER, true, &untouched), "elements");
    FAILS_WITH(calls->take(queue, &deep, HEADER, false, &untouched), "axes");
    FAILS_WITH(calls->hash_items(queue, &empty, HEADER, 1 << 20, 0, NULL), "rows");
    uint64_t *first = allocate(&arena, ITEMS, sizeof *first), *second = allocate(&arena, ITEMS, sizeof *second);
    OK(calls->hash_items(queue, &empty, HEADER, ITEMS, 0, first));
    assert_true(first[ITEMS - 1] == 0);
    OK(calls->hash_items(queue, &empty, HEADER, ITEMS, 0, second));
    assert_true(first[ITEMS - 1] == sb_hash_append(HEADER, 0) && second[0] == 0);
    OK(calls->settle(queue));
    assert_true(second[0] == first[0] && untouched.hash == 0);

    sb_arena_release(&arena);
    gpu->memory->release(gpu, memory);
    calls->close(queue);
    sb_backend_destroy(gpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EVERY_ISA(layout_team_and_instruction_set_change_nothing),
        cmocka_unit_test(a_queue_on_the_gpu_gives_the_bits_of_the_cpu),
        cmocka_unit_test(a_full_queue_settles_itself_and_a_refusal_leaves_it_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
