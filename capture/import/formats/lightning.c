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

// Every launch gets a folder of its own, and validation counts its own steps, so steps that go back mean nothing.
static sb_status read_metrics(sb_log *log) {
    sb_table table;
    for (bool more = sb_table_open(log, "step", &table); more;) {
        SB_TRY(sb_table_next(&table, &more));
        if (more && (log->launch->rows == 0 || table.step > log->launch->last))
            sb_log_add_row(log, table.step);
        for (int64_t i = 0; more && i < table.count; i++)
            if (i != table.counter && !sb_matches_any_case(table.names[i], "epoch"))
                SB_TRY(sb_table_take(&table, i, table.step, subject_of(table.names[i]), SB_IN_FULL));
    }
    return SB_OK;
}

// Its keys are the user's own, so only its name tells.
static bool recognizes_hyperparameters(sb_log *log) {
    return sb_matches(log->name, "*hparams*.yaml *hparams*.yml");
}

static sb_status read_hyperparameters(sb_log *log) {
    return sb_log_read_settings(log, "");
}

const sb_log_format sb_lightning_metrics = {"Lightning metrics.csv", "Lightning",        "iteration",
                                            {"hparams.yaml"},        recognizes_metrics, read_metrics};
const sb_log_format sb_lightning_hyperparameters = {
    "Lightning hparams.yaml", "Lightning", .recognizes = recognizes_hyperparameters, .read = read_hyperparameters};
