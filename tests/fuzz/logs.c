// A folder of logs, as far as the run that is made of them. Writing its file would take most of the time; see import.c.
#include "capture/import/merge.h"
#include "capture/import/privacy.h"
#include "tests/fuzz/target.h"

static void check(sb_sources *sources, const sb_launch *run) {
    for (int64_t i = 0; i < run->values.count; i++) {
        const sb_metric_record *metric = &run->values.items[i].metric;
        REQUIRE(metric->step >= 0 && metric->step < SB_MOST_LOGGED_STEPS && metric->rounding >= 0);
        REQUIRE(i == 0 || sb_metric_order(&run->values.items[i - 1].metric, metric) < 0);
    }
    for (int64_t i = 0; i < run->config.count; i++)
        sb_make_anonymous(&sources->arena, &sources->users, run->config.items[i].value);
    MUST(sb_arena_status(&sources->arena));
}

static void run(fuzz_input input) {
    unpack_folder(input, "log.txt");
    sb_import_request request = {.paths = (const char *[]){FOLDER}, .path_count = 1, .output = "none"};
    sb_sources sources = {0};
    const sb_log *leader;
    sb_launch merged;
    if (ACCEPTS(sb_sources_read(&sources, &request)) &&
        ACCEPTS(sb_merge_sources(&sources, sb_path_exists(FOLDER "/first-launch"), &leader, &merged)))
        check(&sources, &merged);
    sb_sources_release(&sources);
}

const fuzz_target fuzz_logs = {"logs", run};
