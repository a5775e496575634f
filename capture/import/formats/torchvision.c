// What torchvision's reference scripts print, and the tutorials and projects that copy their MetricLogger.
#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/scan.h"
#include "capture/import/settings.h"

enum { WINDOW = 20 }; // of the medians, which start anew in each epoch

typedef struct {
    int64_t step, index, length; // the last two count within the epoch
} position;

// "Epoch: [0]  [10/60]  eta: 0:00:34  lr: ...". Returns what follows the estimate, or NULL for another line.
static const char *read_position(const char *line, position *at) {
    int64_t epoch;
    const char *rest = sb_scan_count(sb_after_mark(line, "Epoch: ["), &epoch);
    rest = sb_scan_count(sb_after_prefix(sb_after_prefix(rest, "]"), "["), &at->index);
    rest = sb_scan_count(sb_after_prefix(rest, "/"), &at->length);
    rest = sb_after_mark(sb_after_prefix(sb_after_prefix(rest, "]"), "eta:"), "  ");
    if (!rest || at->index >= at->length || epoch >= SB_MOST_LOGGED_STEPS / at->length || strstr(line, "\\n\""))
        return NULL;
    at->step = epoch * at->length + at->index;
    return rest;
}

static bool recognizes(sb_log *log) {
    position at;
    for (const char *line; (line = sb_log_next_line(log));)
        if (read_position(line, &at))
            return true;
    return false;
}

// "lr: 0.000936  loss: 1.8173 (2.3741)  time: 0.6893": a median, and in brackets the mean of the epoch so far.
static void read_meters(sb_log *log, const char *rest, position at) {
    sb_log_add_row(log, at.step);
    if (log->launch->rows == 1) {
        log->launch->start = at.step - at.index;
        log->launch->planned_steps =
            sb_min(sb_log_count_setting(log, "epochs"), INT32_MAX) * sb_min(at.length, INT32_MAX);
        sb_log_add_setting(log, "iterations_per_epoch", sb_arena_format(log->arena, "%lld", (long long)at.length));
    }
    const char *median = sb_log_window(log, "median", sb_min(WINDOW, at.index + 1));
    const char *mean = sb_log_window(log, "mean", at.index + 1);
    while (rest && strchr(rest, ':')) {
        const char *name = sb_next_piece(log->arena, &rest, ":");
        rest += strspn(rest, " ");
        const char *text = sb_next_piece(log->arena, &rest, " ");
        // Classification prints the rate in full, where 0.1 is not short for anything up to 0.15.
        sb_printing printing = sb_equal(name, SB_LOGGED_RATE) ? (sb_printing){6, 6} : SB_AS_PRINTED;
        if (rest || !sb_log_is_cut(log))
            sb_log_add_value(log, at.step, name, text, median, printing);
        if (rest && *rest == '(' && rest[strcspn(rest, ":)")] == ')')
            sb_log_add_value(log, at.step, sb_arena_format(log->arena, "%s (mean)", name),
                             sb_next_piece(log->arena, &rest, ")") + !log->arena->failed, mean, SB_AS_PRINTED);
    }
}

// It follows the epoch's last iteration, which not every script prints.
static void add_result(sb_log *log, const char *name, const char *text) {
    const sb_launch *launch = log->launch;
    int64_t length = sb_max(sb_log_count_setting(log, "iterations_per_epoch"), 1);
    int64_t step = launch->rows > 0 ? launch->last - launch->last % length + length - 1 : SB_STEP_AT_THE_END;
    if (text)
        sb_log_add_value(log, step, name, sb_up_to(log->arena, text, " "), SB_SUBJECT_EVALUATION, SB_AS_PRINTED);
}

// " Average Precision  (AP) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = 0.642" is bbox/APs.
static void read_coco_result(sb_log *log, const char *task, const char *line) {
    const char *overlap = sb_after_mark(line, "IoU=0."), *area = sb_after_mark(line, "area=");
    const char *most = sb_after_mark(line, "maxDets=");
    if (!overlap || !area || !most)
        return;
    const char *size = sb_starts_with(area, "all") ? "" : area;
    const char *name = strstr(line, "(AR)")
                           ? sb_arena_format(log->arena, "AR%.1s@%s", size, sb_up_to(log->arena, most, " "))
                           : sb_arena_format(log->arena, "AP%.1s", size);
    overlap = sb_starts_with(overlap, "50:") ? "" : overlap;
    add_result(log, sb_arena_format(log->arena, "%s/%s%.2s", task, name, overlap), sb_after_mark(line, "] ="));
}

static sb_status read_log(sb_log *log) {
    const char *task = "bbox", *rest;
    for (const char *line; (line = sb_log_next_line(log));) {
        position at;
        if ((rest = read_position(line, &at))) {
            read_meters(log, rest, at);
        } else if (sb_starts_with(line, "Namespace(")) {
            if (log->launch->config.count > 0)
                sb_log_add_launch(log);
            sb_log_add_namespace(log, line);
        } else if ((rest = sb_after_mark(line, "IoU metric:"))) {
            task = sb_up_to(log->arena, rest, " ");
        } else if (strstr(line, " @[ IoU=")) {
            read_coco_result(log, task, line);
        } else if (strstr(line, " Acc@1 ")) {
            bool averaged = strstr(line, "EMA");
            add_result(log, averaged ? "test/ema_acc1" : "test/acc1", sb_after_mark(line, "Acc@1"));
            add_result(log, averaged ? "test/ema_acc5" : "test/acc5", sb_after_mark(line, "Acc@5"));
        } else if ((rest = sb_after_prefix(line, "mean IoU:"))) {
            add_result(log, "test/mean_iou", rest);
        } else if (sb_starts_with(line, "Training time ")) {
            log->launch->finished = true;
        } else if (sb_matches(line, "Loss?is*stopping?training*")) {
            log->launch->failure = line;
        }
    }
    return SB_OK;
}

const sb_log_format sb_torchvision_log = {"torchvision log", "torchvision", "iteration", .recognizes = recognizes,
                                          .read = read_log};
