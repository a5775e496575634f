// From a run file back to its config.
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "tests/c/support.h"

static void expect_same_entries(const sb_entries *a, const sb_entries *b) {
    assert_int_equal(a->count, b->count);
    for (int64_t i = 0; i < a->count; i++) {
        assert_string_equal(a->items[i].key, b->items[i].key);
        assert_string_equal(a->items[i].value, b->items[i].value);
        assert_string_equal(a->items[i].role, b->items[i].role);
        assert_string_equal(a->items[i].owner, b->items[i].owner);
    }
}

static sb_status train_config(sb_config *config, sb_train_result *result) {
    sb_backend *backend;
    OK(sb_cpu_backend(sb_isa_best(), 1, &backend));
    sb_status status = sb_train(config, backend, &(sb_train_options){.stop_at = 3}, result);
    sb_backend_destroy(backend);
    return status;
}

static sb_run *record(const char *fixture, const char *const *overrides) {
    sb_backend *backend;
    sb_train_result result;
    sb_run *run;
    OK(sb_cpu_backend(sb_isa_best(), 1, &backend));
    sb_train_options options = {.run_path = scratch_path("a.db"), .replace = true, .stop_at = 3};
    OK(train_fixture(fixture, overrides, backend, options, &result));
    sb_backend_destroy(backend);
    OK(sb_run_open(scratch_path("a.db"), &run));
    return run;
}

static void expect_round_trip(const char *fixture, const char *const *overrides) {
    sb_run *run = record(fixture, overrides);
    sb_config config;
    sb_train_result result;
    OK(sb_config_from_run(run, NULL, 0, &config));
    expect_same_entries(&config.resolved, &run->header.config);
    OK(train_config(&config, &result));
    assert_memory_equal(&result.digest, &run->digest, sizeof result.digest);
    sb_config_release(&config);
    sb_run_close(run);
}

TEST(every_kind_of_setting_comes_back) {
    static const char *const changes[][4] = {
        {NULL},
        {"seed=9223372036854775807", "data.augment=[]", "data.shuffle=no"},
        {"data.augment=[{crop: 3}, {flip: 0.3}]", "data.drop_last=true", "data.workers=0"},
        {"data.augment=[{crop: 0}, {flip: 0}]", "data.mean=[-0.0]", "data.std=0.1234567890123456789"},
        {"data.channels=4", "data.mean=[0.1, -2e-7, 3, 0.3]", "data.std=[1, 2, 3, 1e5]"},
        {"data.path='[1,2]'", "train.shards=5", "train.clip_norm=1e-3"},
        {"train.optimizer=sgd", "train.schedule=constant", "data.path='null'"},
        {"train.optimizer={momentum: 0.5, dampening: 0.25}", "train.schedule={warmup: 2, warmup_factor: 0.1}"},
        {"train.optimizer={type: adam, betas: [0.5, 0.5], eps: 0.1}", "train.schedule={type: cosine, min_lr: 1e-5}"},
        {"train.optimizer={type: adamw, weight_decay: 0}", "train.schedule={type: step, step_size: 1}"},
        {"model.layers=[{conv: {channels: 2, kernel: [1, 3], stride: [2, 1], padding: [0, 2], dilation: [1, 2]}}, "
         "{avg_pool: [2, 3]}, {batch_norm: {eps: 0.1, momentum: 1}}, global_avg_pool, flatten, {linear: 10}]"},
        {"model.layers=[{flatten: {name: 'null'}}, {linear: {features: 10, name: '007'}}, {relu: {name: relu2}}, "
         "{linear: {features: 10, input: 'null', name: 'true', bias: off}}, {add: relu2}, {add: '007'}, relu]"},
    };
    expect_round_trip("residual", NULL);
    for (int i = 0; i < SB_COUNT(changes); i++)
        expect_round_trip("small", changes[i]);
}

// Twenty 4x4 images and their labels, as the files "null" and "[1]".
static void write_data(const char *folder) {
    static const uint8_t headers[2][16] = {{0, 0, 8, 3, 0, 0, 0, 20, 0, 0, 0, 4, 0, 0, 0, 4},
                                           {0, 0, 8, 1, 0, 0, 0, 20}};
    sb_arena arena = {0};
    assert_int_equal(mkdir(folder, 0700), 0);
    for (int labels = 0; labels < 2; labels++) {
        FILE *stream = fopen(sb_resolve_path(&arena, folder, labels ? "[1]" : "null"), "wb");
        CHECK(stream, "cannot write in %s", folder);
        fwrite(headers[labels], 1, labels ? 8 : 16, stream);
        for (int i = 0; i < (labels ? 20 : 20 * 16); i++)
            fputc(labels ? i % 10 : i * 7, stream);
        fclose(stream);
    }
    sb_arena_release(&arena);
}

#define IDX_DATA "data={train_images: 'null', train_labels: '[1]', test_images: 'null', test_labels: '[1]'}"

TEST(the_data_is_found_behind_an_odd_or_anonymous_path) {
    sb_arena arena = {0};
    const struct passwd *account = getpwuid(getuid());
    const char *names[] = {"a: b #c, 'd' \"e\"", "null", "USER", account ? account->pw_name : "nobody"};
    const char *home = sb_arena_copy(&arena, scratch_path(""));
    for (int i = 0; i < SB_COUNT(names); i++) {
        const char *folder = sb_arena_copy(&arena, scratch_path(names[i]));
        const char *overrides[] = {IDX_DATA, sb_arena_format(&arena, "data.path=%s", folder), NULL};
        write_data(folder);
        setenv("HOME", "/nowhere", 1);
        expect_round_trip("small", overrides);
        setenv("HOME", sb_parent_path(&arena, home), 1);
        expect_round_trip("small", overrides);
        sb_remove_scratch_folder(folder);
    }
    sb_arena_release(&arena);
}

static void expect_training(const sb_run *run, const char *override, const char *failure) {
    sb_config config;
    sb_train_result result;
    OK(sb_config_from_run(run, &override, override != NULL, &config));
    if (failure) {
        FAILS_WITH(train_config(&config, &result), failure);
    } else {
        OK(train_config(&config, &result));
        assert_memory_equal(&result.digest, &run->digest, sizeof result.digest);
    }
    sb_config_release(&config);
}

TEST(a_relative_path_is_tried_beside_the_run_and_missing_data_names_the_override) {
    assert_int_equal(chdir(scratch_path("")), 0);
    write_data("digits");
    sb_run *run = record("small", (const char *const[]){IDX_DATA, "data.path=digits", NULL});
    assert_int_equal(chdir("/"), 0);
    expect_training(run, NULL, NULL);

    assert_int_equal(chdir(scratch_path("")), 0);
    assert_int_equal(rename("digits", "moved"), 0);
    expect_training(run, NULL, "--set data.path=");
    expect_training(run, "data.path=.", "--set data.path=");
    expect_training(run, "data.path=moved", NULL);
    sb_remove_scratch_folder("moved");
    sb_run_close(run);
}

TEST(entries_that_no_config_gives_are_refused) {
    static const char *const entries[][3] = {
        {"model.layers.99.relu.name", "x", "does not fit"},
        {"model.layers.-1.relu.name", "x", "does not fit"},
        {"model.layers.first", "x", "does not fit"},
        {"seed.low", "1", "does not fit"},
        {"0", "1", "does not fit"},
        {"seed", "1", "twice"},
        {"model", "1", "twice"},
        {"", "1", "unknown key"},
        {"train..", "1", "unknown key"},
        {"train.rank", "1", "unknown key"},
        {"train.clip_norm", "[,,]", "expected a number"},
        {"train.clip_norm", "&a [*a]", "expected a number"},
        {"model.layers.10.attention.heads", "2", "'attention' is not known"},
    };
    sb_run *run = record("small", NULL);
    sb_config config;
    for (int i = 0; i < SB_COUNT(entries); i++) {
        sb_entries_add(&run->arena, &run->header.config, (sb_entry){entries[i][0], entries[i][1], NULL, NULL});
        FAILS_WITH(sb_config_from_run(run, NULL, 0, &config), entries[i][2]);
        CHECK(strstr(sb_last_error(), "a.db"), "'%s' does not name the file", sb_last_error());
        sb_config_release(&config);
        run->header.config.count--;
    }
    run->header.source = SB_SOURCE_PYTORCH;
    FAILS_WITH(sb_config_from_run(run, NULL, 0, &config), "was not made by 'samebits train'");
    sb_config_release(&config);
    sb_run_close(run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_setting_comes_back),
        cmocka_unit_test(the_data_is_found_behind_an_odd_or_anonymous_path),
        cmocka_unit_test(a_relative_path_is_tried_beside_the_run_and_missing_data_names_the_override),
        cmocka_unit_test(entries_that_no_config_gives_are_refused),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
