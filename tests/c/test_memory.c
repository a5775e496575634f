// Sizes, layouts, and runs that must fit a limit or a device.
#include <stdio.h>

#include "base/files.h"
#include "base/headroom.h"
#include "base/numbers.h"
#include "engine/graph/layout.h"
#include "engine/graph/recompute.h"
#include "engine/train/trainer.h"
#include "tests/c/support.h"

static int64_t size_of(const char *text) {
    int64_t bytes;
    CHECK(sb_parse_size(text, &bytes), "'%s' is refused", text);
    return bytes;
}

TEST(sizes_are_read_in_decimal_and_binary_units) {
    assert_int_equal(size_of("4096"), 4096);
    assert_int_equal(size_of("1_000b"), 1000);
    assert_int_equal(size_of("500M"), 500000000);
    assert_int_equal(size_of("5.5 GB"), 5500000000);
    assert_int_equal(size_of("6GiB"), 6LL << 30);
    assert_int_equal(size_of("1.5ki"), 1536);
    assert_int_equal(size_of("2t"), 2000000000000);
    const char *wrong[] = {"", "0", "0.4", "-1G", "G", "1X", "1GG", "1iB", "1 G B", "1.2.3M", "1e9", "9999999T", "nan"};
    for (int i = 0; i < SB_COUNT(wrong); i++)
        CHECK(!sb_parse_size(wrong[i], &(int64_t){0}), "'%s' is taken", wrong[i]);
}

TEST(a_printed_size_errs_only_on_the_side_that_was_asked_for) {
    assert_string_equal(sb_format_size(999, SB_ROUND_UP).text, "999 B");
    assert_string_equal(sb_format_size(1001, SB_ROUND_UP).text, "1.01 kB");
    assert_string_equal(sb_format_size(999001, SB_ROUND_UP).text, "1.00 MB");
    assert_string_equal(sb_format_size(12399999, SB_ROUND_DOWN).text, "12.3 MB");
    reseed(1);
    for (int trial = 0; trial < 10000; trial++) {
        int64_t bytes = random_between(1, 1LL << random_between(1, 52));
        assert_in_range(size_of(sb_format_size(bytes, SB_ROUND_UP).text), bytes, bytes + bytes / 100);
        assert_in_range(size_of(sb_format_size(bytes, SB_ROUND_DOWN).text), bytes - bytes / 100, bytes);
    }
}

static void put(const char *name, const char *content) {
    sb_arena arena = {0};
    OK(sb_make_folders(&arena, sb_parent_path(&arena, scratch_path(name))));
    sb_arena_release(&arena);
    FILE *file = fopen(scratch_path(name), "w");
    CHECK(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", name);
}

TEST(the_hosts_headroom_is_the_least_that_the_machine_and_its_cgroups_leave) {
    const char *root = scratch_path("host");
    assert_int_equal(sb_memory_headroom(root), INT64_MAX);
    put("host/proc/meminfo", "MemTotal:  900 kB\nMemFree:  10 kB\nMemAvailable:    500 kB\n");
    put("host/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/unseen\n0::/job/task\n");
    put("host/sys/fs/cgroup/job/task/memory.max", "max\n");
    put("host/sys/fs/cgroup/other/memory.max", "1\n");
    assert_int_equal(sb_memory_headroom(root), 512000);
    put("host/sys/fs/cgroup/job/memory.max", "400000\n");
    put("host/sys/fs/cgroup/job/memory.current", "390000\n");
    put("host/sys/fs/cgroup/job/memory.stat", "anon 90000\ninactive_file 200000\nactive_file 100000\n");
    assert_int_equal(sb_memory_headroom(root), 310000);
    put("host/sys/fs/cgroup/memory/memory.limit_in_bytes", "300000\n");
    put("host/sys/fs/cgroup/memory/memory.usage_in_bytes", "50000\n");
    assert_int_equal(sb_memory_headroom(root), 250000);
}

TEST(temporaries_that_are_alive_together_never_overlap) {
    reseed(2);
    for (int trial = 0; trial < 200; trial++) {
        sb_temporary all[60];
        int64_t count = random_between(1, SB_COUNT(all)), bytes;
        for (int64_t i = 0; i < count; i++) {
            int64_t first = random_between(0, 30);
            all[i] = (sb_temporary){SB_ALIGNMENT * ONE_OF(1, 2, 3, 16, 40), .first_op = first,
                                    .last_op = ONE_OF(first, first + 1, first + 3, first + 12, SB_KEPT)};
        }
        OK(sb_lay_out(all, count, &bytes));
        for (const sb_temporary *a = all; a < all + count; a++) {
            assert_in_range(a->offset, 0, bytes - a->bytes);
            for (const sb_temporary *b = all; b < a; b++)
                assert_true(a->last_op < b->first_op || b->last_op < a->first_op || a->offset + a->bytes <= b->offset ||
                            b->offset + b->bytes <= a->offset);
        }
    }
}

TEST(a_large_temporary_is_not_pushed_past_the_gap_that_a_small_one_left) {
    sb_temporary all[] = {{64, .first_op = 0, 1}, {64, .first_op = 1, 2}, {128, .first_op = 2, 3}};
    int64_t bytes;
    OK(sb_lay_out(all, SB_COUNT(all), &bytes));
    assert_int_equal(bytes, 192);
}

TEST(a_temporary_takes_the_place_of_one_that_it_overwrites_unless_that_lives_on) {
    const int64_t first = SB_REGION_COUNT;
    sb_temporary all[] = {{64, .first_op = 0, 1}, {64, .first_op = 1, 2, first}, {64, .first_op = 2, 3, first + 1}};
    int64_t bytes;
    OK(sb_lay_out(all, SB_COUNT(all), &bytes));
    assert_int_equal(bytes, 64);
    all[0].last_op = 2;
    OK(sb_lay_out(all, SB_COUNT(all), &bytes));
    assert_int_equal(bytes, 128);
    assert_int_equal(all[1].offset, all[2].offset);
}

// The CPU's kernels, on a device that says how much it has free, may give less, and keeps count.
static struct { int64_t claimed, capacity, taken; } device;

static sb_status device_allocate(const sb_backend *backend, int64_t bytes, void **memory) {
    (void)backend;
    if (bytes > device.capacity)
        return SB_FAIL(SB_NO_MEMORY, "the device is full");
    device.taken = bytes;
    *memory = sb_allocate(bytes, 1);
    CHECK(*memory, "out of memory");
    memset(*memory, 0xFF, (size_t)bytes);
    return SB_OK;
}

static void device_release(const sb_backend *backend, void *memory) {
    (void)backend;
    sb_free(memory);
}

static sb_status device_copy(const sb_backend *backend, void *to, const void *from, int64_t bytes, sb_direction way) {
    (void)backend, (void)way;
    memcpy(to, from, (size_t)bytes);
    return SB_OK;
}

static sb_status device_clear(const sb_backend *backend, void *memory, int64_t bytes) {
    (void)backend;
    memset(memory, 0, (size_t)bytes);
    return SB_OK;
}

static sb_status device_free_bytes(const sb_backend *backend, int64_t *bytes) {
    (void)backend;
    *bytes = device.claimed;
    return SB_OK;
}

static int open_device(void **state) {
    static const sb_device_memory memory = {device_allocate, device_release, device_copy, device_clear,
                                            device_free_bytes};
    sb_backend *backend;
    OK(sb_cpu_backend(sb_isa_best(), 1, &backend));
    backend->memory = &memory;
    device.claimed = device.capacity = INT64_MAX;
    *state = backend;
    return 0;
}

static int close_device(void **state) {
    sb_backend_destroy(*state);
    return 0;
}

// Layers of one shape, any of which may branch off from an earlier one. A branch that was left is added back in.
static const char *random_model(sb_arena *arena, int count) {
    static const char *const kinds[] = {"conv: {channels: 4, kernel: 3, padding: 1,",
                                        "batch_norm: {",
                                        "relu: {",
                                        "dropout: {p: 0.1,",
                                        "max_pool: {kernel: 3, stride: 1, padding: 1,",
                                        "avg_pool: {kernel: 3, stride: 1, padding: 1,"};
    const char *text = "model.layers=[{conv: {channels: 4, kernel: 1, name: n0}}";
    for (int i = 1; i <= count; i++) {
        const char *kind = kinds[random_between(0, SB_COUNT(kinds) - 1)];
        if (random_between(0, 2) > 0)
            text = sb_arena_format(arena, "%s, {%s name: n%d}}", text, kind, i);
        else
            text = sb_arena_format(arena, "%s, {%s input: n%d}}, {add: {from: n%d, name: n%d}}", text, kind,
                                   (int)random_between(sb_max(0, i - 6), i - 1), i - 1, i);
    }
    return sb_arena_format(arena, "%s, batch_norm, flatten, {linear: 10}]", text);
}

// Uneven shards, a short batch and an evaluation.
static sb_status train(void **state, const char *model, int64_t limit, sb_train_result *result) {
    const char *const overrides[] = {
        model,           "data.samples=20", "data.test_samples=7",          "data.size=8", "train.batch_size=13",
        "train.steps=2", "train.shards=2",  "train.optimizer={lr: 0.0001}", NULL};
    return train_fixture("small", overrides, *state, (sb_train_options){.memory_limit = limit}, result);
}

static void expect_same(void **state, const char *model, int64_t limit, const sb_train_result *expected) {
    sb_train_result result;
    OK(train(state, model, limit, &result));
    CHECK(memcmp(&result.digest, &expected->digest, sizeof(sb_digest)) == 0 &&
              result.evaluation.value[SB_LOSS] == expected->evaluation.value[SB_LOSS],
          "other bits within %lld bytes: %s", (long long)limit, model);
}

static int64_t least_for(void **state, const char *model) {
    FAILS_WITH(train(state, model, 1, &(sb_train_result){0}), "the run needs ");
    char size[32];
    const char *at = strstr(sb_last_error(), "the run needs ") + strlen("the run needs ");
    snprintf(size, sizeof size, "%.*s", (int)strcspn(at, ":"), at);
    return size_of(size);
}

TEST(any_graph_gives_the_same_bits_within_any_limit_from_the_least_that_it_names) {
    reseed(3);
    int shrunk = 0;
    for (int trial = 0; trial < 16; trial++) {
        sb_arena arena = {0};
        const char *model = random_model(&arena, 4 + 2 * trial);
        sb_train_result expected;
        OK(train(state, model, 0, &expected));
        int64_t need = device.taken, least = least_for(state, model);
        FAILS_WITH(train(state, model, least - least / 100, &(sb_train_result){0}), "Raise the limit");
        for (int64_t part = 0; part < 3; part++) {
            int64_t limit = least + sb_max(need - least, 0) * part / 3;
            expect_same(state, model, limit, &expected);
            assert_in_range(device.taken, 1, limit);
        }
        shrunk += least < need;
        sb_arena_release(&arena);
    }
    assert_in_range(shrunk, 14, 16);
}

TEST(a_small_device_is_fitted_whether_or_not_it_admits_to_being_small) {
    reseed(4);
    sb_arena arena = {0};
    const char *model = random_model(&arena, 40);
    sb_train_result expected;
    OK(train(state, model, 0, &expected));
    int64_t need = device.taken, least = least_for(state, model), between = (need + least) / 2;
    assert_true(least < need);

    device.claimed = between;
    expect_same(state, model, 0, &expected);
    assert_in_range(device.taken, least, between - between / 16);
    device.claimed = least;
    expect_same(state, model, need, &expected);
    assert_in_range(device.taken, 1, least);
    device.claimed = least - least / 100;
    FAILS_WITH(train(state, model, 0, &(sb_train_result){0}), "are free. Even with recomputation");

    device.claimed = INT64_MAX;
    device.capacity = least;
    expect_same(state, model, 0, &expected);
    device.capacity = least - least / 100;
    FAILS_WITH(train(state, model, 0, &(sb_train_result){0}), "the device is full. Even with recomputation");
    sb_arena_release(&arena);
}

static void keep_line(void *context, const char *notice) {
    sb_text_format(context, "%s", notice);
}

// Plans a step of fixtures/small.yaml. Returns how many launches its pass repeats.
static int64_t plan_small(void **state, int64_t limit, sb_text *line) {
    sb_config config;
    OK(sb_config_load(FIXTURES "/small.yaml", NULL, 0, &config));
    OK(sb_graph_build(&config.arena, &config.graph, SB_SHAPE(12, 12, 1), 5));
    sb_witness witness = {0};
    sb_trainer *trainer = allocate(&config.arena, 1, sizeof *trainer);
    OK(sb_trainer_start(trainer, &config, *state, NULL, &witness));
    trainer->memory_limit = limit;
    sb_pass *pass;
    const sb_batch batch = {.count = 16};
    OK(sb_trainer_pass(trainer, sb_shard_kind(trainer, &batch, 0), &pass));
    OK(sb_trainer_allocate(trainer, 16));
    sb_text_clear(line);
    sb_report_memory(trainer, keep_line, line);
    int64_t repeats = 0;
    for (const sb_program_op *op = pass->program.ops; op < pass->program.ops + pass->program.op_count; op++)
        repeats += op->is_repeat ? op->instruction_count : 0;
    sb_trainer_release(trainer);
    sb_config_release(&config);
    return repeats;
}

TEST(the_report_gives_what_was_taken_and_little_is_recomputed_for_a_little_less) {
    sb_text line = {0};
    assert_int_equal(plan_small(state, 0, &line), 0);
    int64_t need = device.taken;
    char start[64];
    snprintf(start, sizeof start, "memory: %s (state ", sb_format_size(need, SB_ROUND_UP).text);
    assert_true(sb_starts_with(sb_text_string(&line), start));
    assert_true(sb_ends_with(sb_text_string(&line), "nothing is recomputed"));
    assert_int_equal(plan_small(state, need, &line), 0);
    assert_int_equal(plan_small(state, need - 1, &line), 1);
    assert_true(sb_ends_with(sb_text_string(&line), "would exceed the limit"));
    device.claimed = need;
    assert_true(plan_small(state, 0, &line) > 0);
    assert_true(sb_ends_with(sb_text_string(&line), "would exceed the free memory"));
    sb_text_release(&line);
}

// Copies a weight, makes two values that need room, and reads the copy again.
static int64_t least_with_copy(void **state, bool overwrites_weight) {
    sb_program program = {0};
    sb_value weight = sb_in_region(SB_REGION_WEIGHTS, 0, SB_F32, SB_SHAPE(16, 16), NULL), values[3];
    for (int i = 0; i < SB_COUNT(values); i++) {
        sb_begin_op(&program, SB_PHASE_FORWARD, "copy", "here", "");
        values[i] = sb_map(&program, SB_FORMULA_copy, SB_LIST(i < 2 ? weight : sb_transposed(values[1])), NULL);
    }
    sb_begin_op(&program, SB_PHASE_BACKWARD, "copy", "here", "");
    weight.buffer = overwrites_weight ? SB_REGION_WEIGHTS : SB_REGION_GRADIENTS;
    sb_map_into(&program, SB_FORMULA_copy, SB_LIST(values[0]), NULL, SB_LIST(weight));
    int64_t bytes;
    OK(sb_program_plan(&program, *state, NULL));
    OK(sb_program_least_bytes(&program, &bytes));
    bytes -= program.workspace_bytes;
    sb_program_release(&program);
    return bytes;
}

TEST(what_was_made_from_state_that_the_program_changes_is_never_dropped) {
    assert_int_equal(least_with_copy(state, false), 2 * 1024);
    assert_int_equal(least_with_copy(state, true), 3 * 1024);
}

typedef enum { SPENT, READ_LATER, READ_TRANSPOSED, RECORDED_WITH_THE_RESULT } fate;

static bool is_overwritten(void **state, fate input) {
    sb_program program = {0};
    sb_value weight = sb_in_region(SB_REGION_WEIGHTS, 0, SB_F32, SB_SHAPE(16, 16), NULL);
    sb_begin_op(&program, SB_PHASE_FORWARD, "copy", "here", "");
    sb_value first = sb_map(&program, SB_FORMULA_copy, SB_LIST(weight), NULL);
    sb_value read = input == READ_TRANSPOSED ? sb_transposed(first) : first;
    sb_value second = sb_map(&program, SB_FORMULA_copy, SB_LIST(read), NULL);
    if (input == RECORDED_WITH_THE_RESULT)
        sb_name_output(&program, first, "first", 0);
    sb_begin_op(&program, SB_PHASE_BACKWARD, "copy", "here", "");
    weight.buffer = SB_REGION_GRADIENTS;
    sb_map_into(&program, SB_FORMULA_copy, SB_LIST(input == READ_LATER ? first : second), NULL, SB_LIST(weight));
    OK(sb_program_plan(&program, *state, NULL));
    bool shared = program.temporaries[0].offset == program.temporaries[1].offset;
    sb_program_release(&program);
    return shared;
}

TEST(a_map_overwrites_only_an_input_that_is_spent_and_lies_as_its_result_does) {
    assert_true(is_overwritten(state, SPENT));
    assert_false(is_overwritten(state, READ_LATER));
    assert_false(is_overwritten(state, READ_TRANSPOSED));
    assert_false(is_overwritten(state, RECORDED_WITH_THE_RESULT));
}

#define ON_DEVICE(test) cmocka_unit_test_setup_teardown(test, open_device, close_device)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_in_decimal_and_binary_units),
        cmocka_unit_test(a_printed_size_errs_only_on_the_side_that_was_asked_for),
        cmocka_unit_test(the_hosts_headroom_is_the_least_that_the_machine_and_its_cgroups_leave),
        cmocka_unit_test(temporaries_that_are_alive_together_never_overlap),
        cmocka_unit_test(a_large_temporary_is_not_pushed_past_the_gap_that_a_small_one_left),
        cmocka_unit_test(a_temporary_takes_the_place_of_one_that_it_overwrites_unless_that_lives_on),
        ON_DEVICE(any_graph_gives_the_same_bits_within_any_limit_from_the_least_that_it_names),
        ON_DEVICE(a_small_device_is_fitted_whether_or_not_it_admits_to_being_small),
        ON_DEVICE(the_report_gives_what_was_taken_and_little_is_recomputed_for_a_little_less),
        ON_DEVICE(what_was_made_from_state_that_the_program_changes_is_never_dropped),
        ON_DEVICE(a_map_overwrites_only_an_input_that_is_spent_and_lies_as_its_result_does),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
