// Up to three run files, through all that reads them. The first is also taken for a band, and a file called "steps"
// gives the range to compare.
#include "capture/detail.h"
#include "compare/html/html.h"
#include "compare/junit.h"
#include "compare/noise.h"
#include "compare/report.h"
#include "engine/train/config.h"
#include "tests/fuzz/run_mutator.h"

enum { MOST_RUNS = 3 };

static sb_text out;

static void expect_json(sb_status status) {
    if (is_accepted(status)) {
        json_t *document = json_loadb(out.bytes, (size_t)out.length, JSON_REJECT_DUPLICATES, NULL);
        REQUIRE(document);
        json_decref(document);
    }
    sb_text_release(&out);
}

// Nothing in a stranger's file may steer the terminal.
static void expect_text(sb_status status) {
    for (int64_t i = 0, length = is_accepted(status) ? out.length : 0; i < length; i++)
        REQUIRE((unsigned char)out.bytes[i] >= ' ' || out.bytes[i] == '\n');
    sb_text xml = {0};
    MUST(sb_junit_xml(&(sb_test_case){"runs", SB_TEST_FAILURE, "cause", sb_text_string(&out)}, &xml));
    sb_text_release(&xml);
    sb_text_release(&out);
}

static void expect_page(sb_status status) {
    is_accepted(status);
    sb_text_release(&out);
}

static void show(sb_run *run) {
    expect_text(sb_run_text(run, &out));
    expect_json(sb_run_json(run, &out));
    if (run->twins > 0)
        expect_text(sb_band_text(run, &out));
    sb_config config;
    ACCEPTS(sb_config_from_run(run, NULL, 0, &config));
    sb_config_release(&config);
}

static void compare_two(sb_run *a, sb_run *b, int64_t first, int64_t end) {
    sb_verdict verdict;
    if (ACCEPTS(sb_compare(a, b, first, end, &verdict)) &&
        (a->twins == 0 || ACCEPTS(sb_weigh_against_noise(&verdict, a)))) {
        bool is_whole = first == 0 && end == INT64_MAX && verdict.offset[0] == verdict.offset[1];
        REQUIRE(verdict.outcome != SB_IDENTICAL || !is_whole || memcmp(&a->digest, &b->digest, sizeof a->digest) == 0);
        expect_text(sb_verdict_text(&verdict, &out));
        expect_json(sb_verdict_json(&verdict, &out));
        expect_page(sb_verdict_html(&verdict, &out));
    }
    sb_verdict_release(&verdict);
}

static void compare_many(sb_run *const *runs, int count, int64_t first, int64_t end) {
    sb_grouping grouping;
    if (ACCEPTS(sb_group_runs(runs, count, first, end, &grouping))) {
        expect_text(sb_grouping_text(&grouping, &out));
        expect_json(sb_grouping_json(&grouping, &out));
        expect_page(sb_grouping_html(&grouping, &out));
    }
    sb_grouping_release(&grouping);
}

static void read_range(int64_t *first, int64_t *end) {
    sb_text range = {0};
    if (sb_read_file(FOLDER "/steps", INT32_MAX, &range) != SB_OK ||
        sb_step_range_parse(sb_text_string(&range), first, end) != SB_OK) {
        *first = 0;
        *end = INT64_MAX;
    }
    sb_text_release(&range);
}

static void run(fuzz_input input) {
    static const char *const paths[MOST_RUNS] = {FOLDER "/a.db", FOLDER "/b.db", FOLDER "/c.db"};
    unpack_folder(input, "a.db");
    sb_run *runs[MOST_RUNS];
    int count = 0;
    for (int i = 0; i < MOST_RUNS; i++) {
        sb_status status = sb_run_open(paths[i], &runs[count]);
        if (status != SB_UNSUPPORTED && is_accepted(status)) // which a later format is
            show(runs[count++]);
    }
    int64_t first, end;
    read_range(&first, &end);
    if (count >= 2)
        compare_two(runs[0], runs[1], first, end);
    if (count == MOST_RUNS)
        compare_many(runs, count, first, end);
    while (count > 0)
        sb_run_close(runs[--count]);
}

const fuzz_target fuzz_run_file = {"run_file", run, mutate_run_files};
