// Detectron2's log.txt, and what it prints to the console.
#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/scan.h"
#include "capture/import/settings.h"

typedef struct {
    sb_log *log;
    bool is_over;               // the launch has left its training loop
    int64_t placed;             // how many of its values have their step
    const char *dataset, *task; // of the evaluation that is being printed
    const char *header;         // and the names of its results
} reader;

// What follows "[05/24 04:23:12] d2.utils.events INFO:" or "[05/24 04:23:12 d2.utils.events]:"; NULL for other lines.
static const char *message_of(const char *line) {
    static const char stamp[] = "[00/00 00:00:00";
    for (const char *at = strchr(line, '['); at && at - line < 80; at = strchr(at + 1, '[')) {
        size_t i = 0;
        while (stamp[i] && (stamp[i] == '0' ? at[i] >= '0' && at[i] <= '9' : at[i] == stamp[i]))
            i++;
        if (!stamp[i])
            return sb_after_mark(at + i, ":");
    }
    return NULL;
}

static bool recognizes(sb_log *log) {
    for (const char *line; (line = sb_log_next_line(log));)
        if (message_of(line) && (strstr(line, " d2.") || strstr(line, " detectron2")) && !strstr(line, "\\n\""))
            return true;
    return false;
}

static const char *peek(const sb_log *log) {
    return log->line < log->line_count && !message_of(log->lines[log->line]) ? log->lines[log->line] : NULL;
}

static void read_config(sb_log *log) {
    sb_text block = {0};
    for (const char *line; (line = peek(log)) && (!*line || *line == ' ' || sb_matches(line, "[A-Za-z_]*: [A-Z_]*:*"));)
        sb_text_format(&block, "%s\n", sb_log_next_line(log));
    sb_yaml *root;
    sb_arena tree = {0};
    sb_status status = sb_yaml_parse_foreign(&tree, sb_text_string(&block), "the config", &root);
    if (status == SB_OK)
        sb_log_add_settings(log, "", root);
    else
        SB_WARN(log, "a config in %s was left out (%s)", log->name, sb_last_error());
    log->arena->failed |= block.failed || status == SB_NO_MEMORY;
    sb_arena_release(&tree);
    sb_text_release(&block);
    log->launch->planned_steps = sb_log_count_setting(log, "SOLVER.MAX_ITER");
}

// A traceback ends with the exception, on its first line that is not indented.
static void read_failure(sb_log *log) {
    log->launch->failure = "an exception during training";
    while (peek(log)) {
        const char *line = sb_log_next_line(log);
        if (*line && *line != ' ' && !sb_matches(line, "Traceback* During?handling* The?above*")) {
            log->launch->failure = sb_arena_format(log->arena, "%.200s", line);
            return;
        }
    }
}

// An evaluation is printed before the losses of its iteration, or of the next that is logged.
static void place_evaluations(reader *self, int64_t logged_step) {
    sb_launch *launch = self->log->launch;
    int64_t period = sb_log_count_setting(self->log, "TEST.EVAL_PERIOD"), step = logged_step;
    if (period > 0 && step + 1 >= period && step + 1 != launch->planned_steps)
        step -= (step + 1) % period;
    for (; self->placed < launch->values.count; self->placed++)
        if (launch->values.items[self->placed].metric.step == SB_STEP_AT_THE_END)
            launch->values.items[self->placed].metric.step = step;
}

// "eta: 7:07:01  iter: 19  total_loss: 0.834  loss_cls: 0.678  time: 0.2862  lr: 0.000400  max_mem: 2444M"
static void read_losses(reader *self, const char *message) {
    sb_log *log = self->log;
    int64_t step;
    const char *rest = sb_scan_count(sb_after_mark(message, "iter:"), &step);
    // The line that follows an exception has the number of an iteration that never ended.
    if (!rest || !strstr(rest, "loss") || self->is_over)
        return;
    place_evaluations(self, step);
    const sb_launch *launch = log->launch;
    sb_log_add_row(log, step);
    self->placed = launch == log->launch ? self->placed : 0;
    int64_t window = sb_min(SB_DETECTRON2_WINDOW, step + 1 - sb_max(log->launch->start, 0));
    const char *subject = sb_log_window(log, "median", window);
    while (rest && strchr(rest, ':')) {
        const char *name = sb_next_piece(log->arena, &rest, ":");
        rest += strspn(rest, " ");
        const char *text = sb_next_piece(log->arena, &rest, " ");
        // Up to 0.2 the losses have three decimals, and since then four digits.
        if (rest || !sb_log_is_cut(log))
            sb_log_add_value(log, step, sb_equal(name, "total_loss") ? SB_LOGGED_LOSS : name, text, subject,
                             (sb_printing){4, 3});
    }
}

static bool has_several_test_sets(const sb_log *log) {
    return strchr(sb_entries_value(&log->launch->config, "DATASETS.TEST"), ',');
}

// The results get the names that they have in metrics.json.
static void add_results(reader *self, const char *names, const char *numbers, const char *separator) {
    sb_log *log = self->log;
    const char *prefix = has_several_test_sets(log) ? sb_arena_format(log->arena, "%.200s/", self->dataset) : "";
    while (names && numbers) {
        const char *name = sb_next_piece(log->arena, &names, separator);
        sb_log_add_value(log, SB_STEP_AT_THE_END, sb_arena_format(log->arena, "%s%.200s/%s", prefix, self->task, name),
                         sb_next_piece(log->arena, &numbers, separator), SB_SUBJECT_EVALUATION, SB_AS_PRINTED);
    }
}

// "Evaluation results for bbox:" and a table; or "Evaluation results for coco_2017_val in csv format:".
static void read_evaluation(reader *self, const char *title) {
    sb_log *log = self->log;
    if (strstr(title, " in csv format")) {
        self->dataset = sb_up_to(log->arena, title, " in csv format");
        return;
    }
    self->task = sb_up_to(log->arena, title, ":");
    const char *rows[3];
    for (int i = 0; i < SB_COUNT(rows); i++)
        if (!peek(log) || *(rows[i] = sb_log_next_line(log)) != '|')
            return;
    if (!has_several_test_sets(log))
        add_results(self, rows[0], rows[2], "|");
}

// Three lines: "Task: bbox", the names, and the numbers.
static void read_copypaste(reader *self, const char *text) {
    const char *task = sb_after_prefix(text, "Task:");
    if (task)
        self->task = task;
    else if (self->header)
        add_results(self, self->header, text, ",");
    self->header = task || self->header ? NULL : text;
}

static bool begins_launch(const sb_launch *launch, const char *message) {
    if (sb_starts_with(message, "Rank of current process"))
        return launch->environment.count > 0 || launch->values.count > 0 || launch->start >= 0;
    // A notebook prints no such line.
    return launch->start >= 0 && sb_starts_with(message, "Starting training from");
}

static void read_message(reader *self, const char *message) {
    sb_log *log = self->log;
    if (begins_launch(log->launch, message)) {
        sb_log_add_launch(log);
        *self = (reader){log, .dataset = "", .task = ""};
    }
    sb_launch *launch = log->launch;
    const char *rest;
    if (sb_starts_with(message, "eta:") || sb_starts_with(message, "iter:"))
        read_losses(self, message);
    else if ((rest = sb_after_mark(message, ". World size:")))
        sb_log_add_fact(log, "world_size", rest);
    else if (sb_starts_with(message, "Environment info:"))
        sb_read_detectron2_environment(log);
    else if (sb_starts_with(message, "Running with full config:"))
        read_config(log);
    else if ((rest = sb_after_prefix(message, "Using a generated random seed")))
        sb_entries_add(log->arena, &launch->seeds, (sb_entry){"generated seed", rest, "the config gave none"});
    else if (sb_starts_with(message, "Removed "))
        sb_scan_count(sb_after_mark(message, ". "), &launch->train_images);
    else if ((rest = sb_after_prefix(message, "Starting training from iteration")))
        sb_scan_count(rest, &launch->start);
    else if (sb_starts_with(message, "Exception during training"))
        read_failure(log);
    else if (sb_starts_with(message, "Total training time"))
        self->is_over = true;
    else if ((rest = sb_after_prefix(message, "Evaluation results for")))
        read_evaluation(self, rest);
    else if ((rest = sb_after_prefix(message, "copypaste:")))
        read_copypaste(self, rest);
}

static sb_status read_log(sb_log *log) {
    reader self = {log, .dataset = "", .task = ""};
    for (const char *line; (line = sb_log_next_line(log));) {
        const char *message = message_of(line);
        if (message)
            read_message(&self, sb_trimmed(log->arena, message, strlen(message)));
    }
    return SB_OK;
}

const sb_log_format sb_detectron2_log = {"Detectron2 log", "Detectron2", "iteration",
                                         {"config.yaml"},  recognizes,   read_log};
