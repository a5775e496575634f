// The results.csv of YOLOv5 and Ultralytics, and the results.txt of YOLOv5 before 6.0: a row for each epoch.
#include "base/integers.h"
#include "base/numbers.h"
#include "capture/import/formats.h"
#include "capture/import/scan.h"
#include "capture/import/table.h"

static const char *subject_of(const char *name) {
    return sb_matches_any_case(name, "train/* " SB_LOGGED_LOSS) ? SB_SUBJECT_EPOCH : SB_SUBJECT_EVALUATION;
}

static bool recognizes_csv(sb_log *log) {
    sb_table table;
    return sb_table_open(log, "epoch", &table) && sb_table_has(&table, "train/*") && !sb_table_has(&table, "step");
}

// YOLOv5 and the first releases of Ultralytics count epochs from 0, and later ones from 1.
static sb_status find_first_number(sb_log *log) {
    sb_table table;
    bool more = sb_table_open(log, "epoch", &table);
    SB_TRY(sb_table_check_header(&table));
    log->first_number = !sb_table_has(&table, "x/lr0 lr/0");
    while (more && log->first_number > 0) {
        SB_TRY(sb_table_next(&table, &more));
        log->first_number = !more || table.step > 0;
    }
    return SB_OK;
}

// Newer releases give the seconds since the launch, so a clock that goes back shows a resume.
static void follow_clock(const sb_table *table, int64_t step, double *clock) {
    sb_log *log = table->log;
    double now;
    for (int64_t i = 0; i < table->count; i++) {
        if (!sb_equal(table->names[i], "time") || !sb_parse_real(table->cells[i], &now))
            continue;
        if (now < *clock && step == log->launch->last + 1) {
            sb_log_add_launch(log);
            log->launch->start = step;
        }
        *clock = now;
    }
}

static sb_status read_csv(sb_log *log) {
    SB_TRY(find_first_number(log));
    // Five digits at least, of which Ultralytics first rounds most to five decimals.
    const sb_printing printing = {5, 5};
    double clock = 0;
    sb_table table;
    for (bool more = sb_table_open(log, "epoch", &table); more;) {
        SB_TRY(sb_table_next(&table, &more));
        if (!more)
            break;
        int64_t step = table.step - log->first_number;
        follow_clock(&table, step, &clock);
        sb_log_add_row(log, step);
        for (int64_t i = 0; i < table.count; i++)
            if (i != table.counter)
                SB_TRY(sb_table_take(&table, i, step, subject_of(table.names[i]), printing));
    }
    return SB_OK;
}

// The columns that follow "3/299" and the memory, under the names that results.csv later gave them.
static const char *const columns[] = {
    "train/box_loss", "train/obj_loss",    "train/cls_loss", SB_LOGGED_LOSS,    "train/labels",
    "train/img_size", "metrics/precision", "metrics/recall", "metrics/mAP_0.5", "metrics/mAP_0.5:0.95",
    "val/box_loss",   "val/obj_loss",      "val/cls_loss",
};

static const char *read_epoch(const char *line, int64_t *epoch, int64_t *last) {
    const char *rest = sb_scan_count(sb_after_prefix(sb_scan_count(sb_after_prefix(line, ""), epoch), "/"), last);
    rest = sb_after_prefix(rest, "");
    return rest ? sb_after_prefix(rest + strspn(rest, "0123456789."), "G") : NULL;
}

static bool is_blank(const char *line) {
    return !line[strspn(line, " \t")];
}

static bool recognizes_txt(sb_log *log) {
    const char *line = sb_log_next_line(log);
    while (line && is_blank(line))
        line = sb_log_next_line(log);
    int64_t epoch, last;
    return read_epoch(line, &epoch, &last);
}

static sb_status read_txt(sb_log *log) {
    for (const char *line; (line = sb_log_next_line(log));) {
        int64_t epoch = 0, last = 0;
        const char *rest = read_epoch(line, &epoch, &last), *cells[SB_COUNT(columns)];
        int count = 0;
        for (; rest && *rest && count < SB_COUNT(columns); rest = sb_after_prefix(rest, ""))
            cells[count++] = sb_next_piece(log->arena, &rest, " \t");
        if (is_blank(line))
            continue;
        if (count < SB_COUNT(columns) && sb_log_is_cut(log)) {
            SB_WARN(log, "the last line of %s is cut short, and was left out", log->name);
            continue;
        }
        if (count < SB_COUNT(columns) || (rest && *rest))
            return SB_FAIL_IN_LINE(log, "the row does not have YOLOv5's %d columns", SB_COUNT(columns) + 2);
        sb_log_add_row(log, epoch);
        log->launch->planned_steps = last + 1;
        for (int i = 0; i < count; i++)
            if (!sb_log_add_value(log, epoch, columns[i], cells[i], subject_of(columns[i]),
                                  (sb_printing){4, SB_ANY_DECIMALS}) &&
                !sb_log_is_cut(log))
                return SB_FAIL_IN_LINE(log, "%s is '%.40s', which is no number", columns[i], cells[i]);
    }
    return SB_OK;
}

const sb_log_format sb_yolo_results = {"YOLOv5 or Ultralytics results.csv",   "YOLO",         "epoch",
                                       {"args.yaml", "opt.yaml", "hyp.yaml"}, recognizes_csv, read_csv};
const sb_log_format sb_yolo_results_txt = {"YOLOv5 results.txt",     "YOLO",         "epoch",
                                           {"opt.yaml", "hyp.yaml"}, recognizes_txt, read_txt};
