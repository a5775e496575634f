// What Lightning's CSVLogger writes: metrics.csv, whose rows fill only the cells that were logged, and hparams.yaml.
#include "capture/import/formats.h"
#include "capture/import/names.h"
#include "capture/import/scan.h"
#include "capture/import/settings.h"
#include "capture/import/table.h"

static bool recognizes_metrics(sb_log *log) {
    sb_table table;
    return sb_table_open(log, "step", &table) && sb_table_has(&table, "epoch *loss*");
}

static const char *subject_of(const char *name) {
    return sb_names_evaluation(name)      ? SB_SUBJECT_EVALUATION
           : sb_ends_with(name, "_epoch") ? SB_SUBJECT_EPOCH
                                          : SB_SUBJECT_PLAIN;
}

static bool lacks_epoch(const sb_table *table) {
    for (int64_t i = 0; i < table->count; i++)
        if (sb_matches_any_case(table->names[i], "epoch"))
            return !*table->cells[i];
    return false;
}

// What is logged for each batch of a validation is filed under that batch's number, from 0, and under no epoch.
static bool counts_own_batches(const sb_table *table, int64_t column, bool starts_unplaced) {
    const char *name = table->names[column];
    if (*table->cells[column] && starts_unplaced && sb_names_evaluation(name))
        return true;
    return sb_names_evaluation(name) && sb_matches(name, "*_step *_step/*");
}

static sb_status read_row(sb_table *table, bool *left_out) {
    sb_log *log = table->log;
    int64_t known = log->launch->values.count;
    bool starts_unplaced = table->step == 0 && lacks_epoch(table);
    for (int64_t i = 0; i < table->count; i++) {
        const char *name = table->names[i];
        if (!left_out[i] && counts_own_batches(table, i, starts_unplaced)) {
            left_out[i] = true;
            SB_WARN(log, "%.80s was left out, as %s files it by validation batch and not by step", name, log->name);
        }
        if (!left_out[i] && i != table->counter && !sb_matches_any_case(name, "epoch"))
            SB_TRY(sb_table_take(table, i, table->step, subject_of(name), SB_IN_FULL));
    }
    // Every launch gets a folder of its own, so steps that go back mean nothing.
    if (log->launch->values.count > known && (log->launch->rows == 0 || table->step > log->launch->last))
        sb_log_add_row(log, table->step);
    return SB_OK;
}

static sb_status read_metrics(sb_log *log) {
    sb_table table;
    bool more = sb_table_open(log, "step", &table);
    SB_TRY(sb_table_check_header(&table));
    bool *left_out = sb_arena_allocate(log->arena, table.count, sizeof *left_out);
    if (!left_out)
        return SB_NO_MEMORY;
    while (more) {
        SB_TRY(sb_table_next(&table, &more));
        if (more)
            SB_TRY(read_row(&table, left_out));
    }
    return SB_OK;
}

// Its keys are the user's own, so only its name tells.
static bool recognizes_hyperparameters(sb_log *log) {
    return sb_matches_any_case(log->name, "*hparams*.yaml *hparams*.yml");
}

static sb_status read_hyperparameters(sb_log *log) {
    return sb_log_read_settings(log, "");
}

const sb_log_format sb_lightning_metrics = {"Lightning metrics.csv", "Lightning",        "iteration",
                                            {"hparams.yaml"},        recognizes_metrics, read_metrics};
const sb_log_format sb_lightning_hyperparameters = {
    "Lightning hparams.yaml", "Lightning", .recognizes = recognizes_hyperparameters, .read = read_hyperparameters};
