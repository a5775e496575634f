// Checking a run file and summarizing its traces is most of a comparison's work, and needs no other file.
#include <sqlite3.h>

#include "base/integers.h"
#include "base/isa.h"
#include "base/pool.h"
#include "capture/reader.h"

typedef struct {
    const char *path;
    sb_run **run;
    sb_status status;
    sb_text error; // that of the thread that opened it
} opening;

static void open_one(void *openings, int64_t index, int thread) {
    (void)thread;
    opening *self = (opening *)openings + index;
    self->status = sb_run_open(self->path, self->run);
    if (self->status == SB_OK)
        self->status = sb_run_summarize_trace(*self->run, 0, &(sb_trace_summary){0});
    if (self->status != SB_OK)
        sb_text_format(&self->error, "%s", sb_last_error());
}

sb_status sb_run_open_all(const char *const *paths, int count, sb_run **runs) {
    for (int i = 0; i < count; i++)
        runs[i] = NULL;
    opening *openings = sb_allocate(count, sizeof *openings);
    if (!openings)
        return SB_NO_MEMORY;
    for (int i = 0; i < count; i++)
        openings[i] = (opening){paths[i], &runs[i]};
    sb_pool *pool = NULL;
    if (sqlite3_threadsafe() && sb_pool_create((int)sb_min(count, sb_usable_cores()), &pool) != SB_OK)
        pool = NULL; // then they are opened in turn
    sb_pool_run(pool, count, open_one, openings);
    sb_pool_destroy(pool);

    sb_status status = SB_OK;
    for (opening *each = openings; each < openings + count; each++) {
        if (status == SB_OK && each->status != SB_OK)
            status = each->error.failed ? SB_FAIL_MEMORY() : SB_FAIL(each->status, "%s", sb_text_string(&each->error));
        sb_text_release(&each->error);
    }
    sb_free(openings);
    return status;
}
