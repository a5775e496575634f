// The writer and the reader, and the rule for how much is kept.
#include <math.h>

#include "base/files.h"
#include "capture/reader.h"
#include "tests/c/support.h"

static const char hostile[] = "x'); DROP TABLE run; --";

static sb_writer *start(const char *path, sb_writer_options options) {
    sb_entry setting = {"key", hostile, SB_ROLE_MODEL, "layer"};
    sb_run_header header = {"test", "rule", "exact", 1, "ops", 3, .config = {&setting, 1, 1}};
    sb_writer *writer;
    OK(sb_writer_create(path, options, &header, &writer));
    return writer;
}

// The shape changes with the step.
static void add_step(sb_writer *writer, int64_t step, double loss, sb_digest *chain) {
    sb_arena arena = {0};
    sb_trace trace = {0};
    for (int shard = 0; shard < 2; shard++) {
        OK(sb_trace_add_op(
            &arena, &trace,
            (sb_op_record){SB_STAGE_SHARD, shard, SB_PHASE_FORWARD, "conv", hostile, "k=3", "a b", step == 0}));
        sb_fingerprint fingerprint = {
            .hash = UINT64_MAX - (uint64_t)shard, .non_finite = 2, .sketch = {{-0.0, 1e-300}, 3}};
        OK(sb_trace_add_output(
            &arena, &trace, (sb_output_record){"y", sb_arena_format(&arena, "float32[%d]", (int)step), fingerprint}));
    }
    sb_step_record record = {
        step, 0, loss, 0.1, "type=sgd", 2, (const int32_t[]){7, INT32_MAX}, {1, 2, 3, 4, 5, 1ULL << 63}};
    sb_chain_extend(chain, &record);
    record.chain = *chain;
    OK(sb_writer_add_step(writer, &record, &trace));
    sb_arena_release(&arena);
}

static void finish(sb_writer *writer) {
    OK(sb_writer_finish(writer, &(sb_run_ending){SB_RUN_COMPLETE, "", "abc"}));
    sb_writer_destroy(writer);
}

TEST(what_is_written_is_read_back_to_the_bit) {
    const char *path = scratch_path("whole.db");
    const double losses[] = {-0.0, NAN, INFINITY};
    sb_writer *writer = start(path, (sb_writer_options){0});
    sb_digest chain = {0};
    for (int step = 0; step < 3; step++)
        add_step(writer, step, losses[step], &chain);
    OK(sb_writer_add_metric(writer, &(sb_metric_record){2, "accuracy", NAN, "subject"}));
    finish(writer);
    assert_false(sb_path_exists(scratch_path("whole.db-journal")));

    sb_run *run;
    sb_arena arena = {0};
    OK(sb_run_open(path, &run));
    assert_memory_equal(&run->digest, &chain, sizeof chain);
    assert_string_equal(sb_entries_value(&run->header.config, "key"), hostile);
    assert_true(run->metric_count == 1 && isnan(run->metrics[0].value));
    for (int step = 0; step < 3; step++) {
        sb_step_record record;
        sb_trace trace;
        OK(sb_run_read_step(run, step, &arena, &record));
        OK(sb_run_read_trace(run, step, &arena, &trace));
        assert_true(sb_canonical_bits(record.loss) == sb_canonical_bits(losses[step]));
        assert_true(record.samples[1] == INT32_MAX && record.hash[SB_PART_OPTIMIZER] == 1ULL << 63);
        assert_true(trace.op_count == 2 && trace.ops[1].shard == 1 && trace.ops[1].sketched == (step == 0));
        assert_string_equal(trace.ops[1].place, hostile);
        assert_string_equal(trace.outputs[1].shape, sb_arena_format(&arena, "float32[%d]", step));
        assert_true(trace.outputs[1].fingerprint.hash == UINT64_MAX - 1);
        assert_true(trace.outputs[1].fingerprint.sketch.sum[1] == (step == 0 ? 1e-300 : 0));
    }
    sb_arena_release(&arena);
    sb_run_close(run);
}

static void expect_file(const char *path, sb_run_state ending, int64_t steps) {
    sb_run *run;
    OK(sb_run_open(path, &run));
    assert_int_equal(run->ending.state, ending);
    assert_int_equal(run->steps, steps);
    sb_run_close(run);
}

TEST(steps_can_be_read_in_any_order) {
    const char *path = scratch_path("order.db");
    sb_writer *writer = start(path, (sb_writer_options){0});
    sb_digest chain = {0};
    for (int step = 0; step < 5; step++)
        add_step(writer, step, step + 0.5, &chain);
    finish(writer);
    sb_run *run;
    OK(sb_run_open(path, &run));
    sb_arena arena = {0};
    static const int order[] = {0, 1, 1, 3, 4, 5, 4, 2, 3, -1, 0};
    for (const int *step = order; step < order + sizeof order / sizeof *order; step++) {
        sb_step_record record;
        sb_status status = sb_run_read_step(run, *step, &arena, &record);
        if (*step >= 0 && *step < 5)
            assert_true(status == SB_OK && record.step == *step && record.loss == *step + 0.5);
        else
            assert_int_not_equal(status, SB_OK);
    }
    sb_arena_release(&arena);
    sb_run_close(run);
}

TEST(a_reader_neither_stops_the_writer_nor_sees_it_move) {
    const char *path = scratch_path("live.db");
    sb_writer *writer = start(path, (sb_writer_options){0});
    sb_digest chain = {0};
    add_step(writer, 0, 1, &chain);
    OK(sb_writer_flush(writer));
    sb_run *run;
    OK(sb_run_open(path, &run));
    add_step(writer, 1, 1, &chain);
    OK(sb_writer_flush(writer));
    sb_trace_summary summary;
    OK(sb_run_summarize_trace(run, 1, &summary));
    assert_true(run->steps == 1 && run->ending.state == SB_RUN_UNFINISHED && !summary.has_ops);
    expect_file(path, SB_RUN_UNFINISHED, 2);
    finish(writer);
    sb_run_close(run);
    expect_file(path, SB_RUN_COMPLETE, 2);
}

TEST(on_a_remote_mount_only_whole_copies_appear) {
    const char *path = scratch_path("remote.db");
    sb_writer *writer = start(path, (sb_writer_options){.by_copy = true});
    expect_file(path, SB_RUN_UNFINISHED, 0);
    sb_digest chain = {0};
    add_step(writer, 0, 1, &chain);
    assert_false(sb_path_exists(scratch_path("remote.db-journal")));
    sb_writer *second;
    FAILS_WITH(sb_writer_create(path, (sb_writer_options){.replace = true}, NULL, &second), "another run is writing");
    finish(writer);
    expect_file(path, SB_RUN_COMPLETE, 1);
}

TEST(a_resumed_file_on_a_remote_mount_is_published_when_synced) {
    const char *path = scratch_path("resumed.db");
    const sb_writer_options by_copy = {.by_copy = true};
    sb_writer *writer = start(path, by_copy);
    sb_restart restart = {.steps_on_record = 2, .first_step = 1};
    add_step(writer, 0, 1, &restart.chain);
    sb_digest chain = restart.chain;
    add_step(writer, 1, 1, &chain);
    OK(sb_writer_sync(writer, false));
    sb_writer_destroy(writer);
    expect_file(path, SB_RUN_UNFINISHED, 2);

    sb_run_header header = {"test", "rule", "exact", 1, "ops", 3};
    FAILS_WITH(sb_writer_resume(path, by_copy, &header, &(sb_restart){.steps_on_record = 1}, &writer), "just written");
    OK(sb_writer_resume(path, by_copy, &header, &restart, &writer));
    expect_file(path, SB_RUN_UNFINISHED, 1);
    add_step(writer, 1, 2, &restart.chain);
    add_step(writer, 2, 2, &restart.chain);
    finish(writer);
    expect_file(path, SB_RUN_COMPLETE, 3);
}

TEST(a_file_with_a_missing_step_cannot_be_finished) {
    const char *path = scratch_path("hole.db");
    sb_writer *writer = start(path, (sb_writer_options){0});
    FAILS_WITH(sb_writer_add_step(writer, &(sb_step_record){.step = 1}, &(sb_trace){0}), "step 0 is due");
    FAILS_WITH(sb_writer_finish(writer, &(sb_run_ending){SB_RUN_COMPLETE, "", ""}), "step 0 is due");
    sb_writer_destroy(writer);
    expect_file(path, SB_RUN_UNFINISHED, 0);
}

static double megabytes_kept(int64_t steps, int64_t tensors) {
    double bytes = 0;
    for (int64_t step = 0; step < steps; step++) {
        sb_keep keep = sb_detail_at(&(sb_detail){0}, step, tensors);
        bytes += (double)tensors * (keep == SB_KEEP_SKETCHES ? 88 : keep == SB_KEEP_HASHES ? 8 : 0);
        // A smaller model keeps at least as much, so two runs always share the larger one's steps.
        assert_true(sb_detail_at(&(sb_detail){0}, step, tensors / 3) >= keep);
    }
    return bytes / 1e6;
}

TEST(the_budget_thins_sketches_first_and_grows_as_the_logarithm) {
    for (int64_t step = 0; step < 1200; step++)
        assert_int_equal(sb_detail_at(&(sb_detail){0}, step, 3200),
                         step < 32 || step % 64 == 0 ? SB_KEEP_SKETCHES : SB_KEEP_HASHES);
    assert_true(megabytes_kept(1200, 3200) < 60);
    assert_true(megabytes_kept(1000000, 3200) < 2 * megabytes_kept(100000, 3200));
}

// Each step of it has more outputs than the mailbox has slots.
TEST(a_step_too_large_for_the_mailbox_loses_nothing) {
    static const char *const many[] = {
        "data.samples=700",
        "train.batch_size=700",
        "train.shards=700",
        "train.steps=2",
        "data.size=8",
        "model.layers=[flatten, {linear: 10}, relu, relu, relu, relu, relu, relu, relu, relu, relu, relu]",
        NULL};
    sb_backend *backend;
    OK(sb_cpu_backend(sb_isa_best(), 1, &backend));
    sb_train_result unrecorded, recorded;
    OK(train_fixture("small", many, backend, (sb_train_options){0}, &unrecorded));
    OK(train_fixture("small", many, backend, (sb_train_options){.run_path = scratch_path("mailbox.db")}, &recorded));
    assert_memory_equal(&unrecorded.digest, &recorded.digest, sizeof(sb_digest));
    sb_run *run;
    sb_trace trace = {0};
    OK(sb_run_open(scratch_path("mailbox.db"), &run));
    OK(sb_run_read_trace(run, 1, &run->arena, &trace));
    assert_true(trace.output_count > SB_MAILBOX_SLOTS);
    sb_run_close(run);
    sb_backend_destroy(backend);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_back_to_the_bit),
        cmocka_unit_test(steps_can_be_read_in_any_order),
        cmocka_unit_test(a_reader_neither_stops_the_writer_nor_sees_it_move),
        cmocka_unit_test(on_a_remote_mount_only_whole_copies_appear),
        cmocka_unit_test(a_resumed_file_on_a_remote_mount_is_published_when_synced),
        cmocka_unit_test(a_file_with_a_missing_step_cannot_be_finished),
        cmocka_unit_test(the_budget_thins_sketches_first_and_grows_as_the_logarithm),
        cmocka_unit_test(a_step_too_large_for_the_mailbox_loses_nothing),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
