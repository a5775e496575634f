#include "capture/band.h"

#include <math.h>

#include "base/integers.h"
#include "capture/checksum.h"
#include "capture/snapshot.h"

static void widen(sb_interval *interval, double value) {
    if (!isfinite(value))
        return;
    interval->low = value < interval->low ? value : interval->low;
    interval->high = value > interval->high ? value : interval->high;
}

static sb_interval interval_of(double value) {
    return isfinite(value) ? (sb_interval){value, value} : (sb_interval){INFINITY, -INFINITY};
}

sb_status sb_band_start(sb_run *run, sb_band *band) {
    *band = (sb_band){.run = run,
                      .losses = sb_arena_allocate(&run->arena, run->steps, sizeof(sb_interval)),
                      .metrics = sb_arena_allocate(&run->arena, run->metric_count, sizeof(sb_interval))};
    if (!band->losses || !band->metrics)
        return SB_NO_MEMORY;
    SB_TRY(sb_run_read_losses(run, &run->arena, &band->own_losses));
    for (int64_t step = 0; step < run->steps; step++)
        band->losses[step] = interval_of(band->own_losses[step]);
    for (int64_t i = 0; i < run->metric_count; i++)
        band->metrics[i] = interval_of(run->metrics[i].value);
    return SB_OK;
}

sb_status sb_band_widen(sb_band *band, sb_run *twin) {
    double *losses;
    SB_TRY(sb_run_read_losses(twin, &twin->arena, &losses));
    for (int64_t step = 0; step < sb_min(band->run->steps, twin->steps); step++)
        widen(&band->losses[step], losses[step]);
    for (int64_t i = 0; i < band->run->metric_count; i++) {
        const sb_metric_record *own = &band->run->metrics[i], *theirs = sb_run_find_counterpart(twin, own->step, own);
        if (theirs)
            widen(&band->metrics[i], theirs->value);
    }
    band->twins++;
    return SB_OK;
}

// The run's own value is in its file already.
static sb_status write_interval(sb_database *database, int64_t step, const char *name, sb_interval interval) {
    if (interval.low >= interval.high)
        return SB_OK;
    return sb_database_run(database, "INSERT INTO band VALUES (?, ?, ?, ?)",
                           SB_VALUES(SB_INTEGER(step), SB_TEXT(name), SB_REAL(interval.low), SB_REAL(interval.high)));
}

static sb_status write_band(const sb_band *band, const char *path, sb_database *database) {
    const sb_run *run = band->run;
    SB_TRY(sb_database_open(database, path, path, SQLITE_OPEN_READWRITE));
    SB_TRY(sb_database_script(database, "BEGIN"));
    for (int64_t step = 0; step < run->steps; step++)
        SB_TRY(write_interval(database, step, SB_LOSS_NAME, band->losses[step]));
    for (int64_t i = 0; i < run->metric_count; i++)
        SB_TRY(write_interval(database, run->metrics[i].step, run->metrics[i].name, band->metrics[i]));
    SB_TRY(sb_database_run(database, "INSERT INTO run VALUES ('twins', CAST(? AS TEXT))",
                           SB_VALUES(SB_INTEGER(band->twins))));
    if (band->races)
        SB_TRY(sb_database_script(database, "INSERT INTO run VALUES ('races', '1')"));
    SB_TRY(sb_checksum_seal(database));
    return sb_database_script(database, "COMMIT");
}

sb_status sb_band_write(const sb_band *band, const char *path) {
    sb_database database = {0};
    sb_status status = write_band(band, path, &database);
    sb_database_close(&database);
    return status;
}

static sb_status take_interval(void *context, sqlite3_stmt *row) {
    const sb_band *band = context;
    const sb_run *run = band->run;
    int64_t step = sqlite3_column_int64(row, 0);
    const char *name = sb_column_text(row, 1);
    sb_interval stored = {sqlite3_column_double(row, 2), sqlite3_column_double(row, 3)}, *own = NULL;
    const sb_metric_record *metric = sb_run_find_metric(run, step, name);
    if (metric)
        own = &band->metrics[metric - run->metrics];
    else if (sb_equal(name, SB_LOSS_NAME) && step >= 0 && step < run->steps)
        own = &band->losses[step];
    if (!own || !isfinite(stored.high - stored.low) || stored.low > own->low || stored.high < own->high)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "the band of %s at step %lld does not fit the run", name,
                               (long long)step);
    *own = stored;
    return SB_OK;
}

sb_status sb_band_read(sb_run *run, sb_band *band) {
    if (run->twins < 1)
        return SB_FAIL(SB_INVALID, "%s is a run with no noise band; 'samebits noise' measures one", run->path);
    SB_TRY(sb_band_start(run, band));
    band->twins = run->twins;
    int64_t races = 0;
    SB_TRY(sb_database_integer(&run->snapshot->database, "SELECT count(*) FROM run WHERE key = 'races'", NULL, &races));
    band->races = races > 0;
    return sb_database_query(&run->snapshot->database, "SELECT step, name, low, high FROM band", NULL, take_interval,
                             band);
}
