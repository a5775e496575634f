// A folder of logs. Whatever `import` accepts must give a run file that can be read, and that does not differ from
// itself.
#include "capture/import/import.h"
#include "compare/report.h"
#include "tests/fuzz/target.h"

#define OUTPUT "imported.db"

static void read_back(void) {
    sb_run *run;
    MUST(sb_run_open(OUTPUT, &run));
    sb_text out = {0};
    MUST(sb_import_text(run, &out));
    sb_verdict verdict;
    MUST(sb_compare(run, run, 0, INT64_MAX, &verdict));
    REQUIRE(verdict.outcome == SB_INCOMPLETE);
    sb_verdict_release(&verdict);
    sb_text_release(&out);
    sb_run_close(run);
}

static void run(fuzz_input input) {
    unpack_folder(input, "log.txt");
    sb_import_request request = {.paths = (const char *[]){FOLDER}, .path_count = 1, .output = OUTPUT, .replace = true};
    request.launch = sb_path_exists(FOLDER "/first-launch");
    if (ACCEPTS(sb_import(&request)))
        read_back();
}

const fuzz_target fuzz_import = {"import", run};
