// Detectron2's metrics.json: an object a line, with the values of log.txt in full.
#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/names.h"
#include "capture/import/python_json.h"

static bool recognizes(sb_log *log) {
    const char *start = log->text + strspn(log->text, " \t\n");
    return *start == '{' && memmem(start, strcspn(start, "\n"), "\"iteration\"", strlen("\"iteration\""));
}

static void read_row(sb_log *log, json_t *row, int64_t step) {
    bool trained = json_object_get(row, "total_loss");
    if (trained)
        sb_log_add_row(log, step);
    // The last evaluation is filed under the iteration after the last.
    else if (log->launch->rows > 0 && step == log->launch->last + 1)
        step--;
    const char *median = sb_log_window(log, "median", sb_min(SB_DETECTRON2_WINDOW, step + 1)), *name;
    json_t *value;
    json_object_foreach(row, name, value) {
        const char *text = sb_python_json_number(log->arena, value);
        bool evaluated = sb_names_evaluation(name);
        // Without a loss, the rest was counted by an iteration that then failed.
        if (text && !sb_equal(name, "iteration") && (trained || evaluated || strstr(name, "loss")))
            sb_log_add_value(log, step, sb_equal(name, "total_loss") ? SB_LOGGED_LOSS : name, text,
                             evaluated ? SB_SUBJECT_EVALUATION : median, SB_IN_FULL);
    }
}

static sb_status read_log(sb_log *log) {
    long long broken = 0, first_broken = 0, rows = 0;
    for (const char *line; (line = sb_log_next_line(log));) {
        json_t *row;
        json_error_t error;
        sb_status status = sb_python_json_parse(line, &row, &error);
        if (status != SB_OK)
            return SB_FAIL(status, "%s:%lld: %s", log->path, (long long)log->line, sb_last_error());
        if (!row && json_error_code(&error) == json_error_duplicate_key)
            return SB_FAIL_IN_LINE(log, "%s", error.text);
        int64_t step;
        bool whole = sb_python_json_count(json_object_get(row, "iteration"), &step);
        if (whole)
            read_row(log, row, step);
        else if (line[strspn(line, " \t")] && broken++ == 0)
            first_broken = log->line;
        rows += whole;
        json_decref(row);
    }
    if (rows == 0)
        return SB_FAIL(SB_INVALID, "%s has no line that is a JSON object with an iteration", log->path);
    if (broken > 0) // as a launch leaves when it is killed, and the next one appends to
        SB_WARN(log, "%lld broken line%s of %s left out, from line %lld", broken, broken == 1 ? "" : "s", log->name,
                first_broken);
    return SB_OK;
}

const sb_log_format sb_detectron2_metrics = {"Detectron2 metrics.json", "Detectron2", "iteration",
                                             {"config.yaml"},           recognizes,   read_log};
