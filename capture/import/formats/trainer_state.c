// The trainer_state.json in a checkpoint of Hugging Face's Trainer.
#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/names.h"
#include "capture/import/python_json.h"
#include "capture/import/settings.h"

static bool recognizes(sb_log *log) {
    return log->text[strspn(log->text, " \t\n")] == '{' && strstr(log->text, "\"log_history\"");
}

// `done` counts updates, so the entry belongs to the step before. Its loss is the mean of the last `since` of them.
static void read_entry(sb_log *log, json_t *entry, int64_t done, int64_t since, bool is_over) {
    const char *name;
    json_t *value;
    json_object_foreach(entry, name, value) {
        const char *text = sb_python_json_number(log->arena, value), *subject = SB_SUBJECT_PLAIN;
        // The summary at the end adds nothing to logged losses, and after a resume it is not their mean.
        if (!text || sb_equal(name, "step") || sb_equal(name, "epoch") ||
            (sb_equal(name, "train_loss") && since < done))
            continue;
        if (sb_names_evaluation(name))
            subject = done > 0 ? SB_SUBJECT_EVALUATION : "evaluation before training";
        else if (!sb_equal(name, "grad_norm") && !sb_equal(name, "num_input_tokens_seen"))
            subject = sb_log_window(log, "mean", since);
        const char *label = sb_equal(name, "learning_rate") ? SB_LOGGED_RATE : name;
        // It has the number of the last step, but may be of the best checkpoint or of other data.
        if (is_over && sb_names_evaluation(name) && !sb_names_cost(name))
            label = sb_arena_format(log->arena, "%s (after training)", name);
        sb_log_add_value(log, sb_max(done - 1, 0), label, text, subject,
                         sb_equal(name, SB_LOGGED_LOSS) ? (sb_printing){4, 4} : SB_IN_FULL);
    }
}

static sb_status read_state(sb_log *log, json_t *state) {
    static const char *const settings[] = {
        "max_steps", "num_train_epochs", "train_batch_size", "logging_steps", "eval_steps", "save_steps", NULL};
    for (const char *const *key = settings; *key; key++) {
        const char *value = sb_python_json_number(log->arena, json_object_get(state, *key));
        if (value)
            sb_log_add_setting(log, *key, value);
    }
    sb_launch *launch = log->launch;
    int64_t done, logged = 0;
    launch->planned_steps = sb_log_count_setting(log, "max_steps");
    launch->finished = sb_python_json_count(json_object_get(state, "global_step"), &done) &&
                       launch->planned_steps > 0 && done >= launch->planned_steps;

    json_t *history = json_object_get(state, "log_history"), *entry;
    if (!json_is_array(history))
        return SB_FAIL(SB_INVALID, "%s: log_history is not a list", log->path);
    size_t i;
    bool is_over = false;
    json_array_foreach(history, i, entry) {
        if (!sb_python_json_count(json_object_get(entry, "step"), &done))
            return SB_FAIL(SB_INVALID, "%s: entry %zu of log_history has no step", log->path, i);
        bool trained = json_object_get(entry, SB_LOGGED_LOSS);
        if (done > 0 && (launch->rows == 0 || done - 1 > launch->last))
            sb_log_add_row(log, done - 1);
        is_over = !trained && (is_over || json_object_get(entry, "train_runtime"));
        read_entry(log, entry, done, done - logged, is_over);
        logged = trained ? done : logged;
    }
    return SB_OK;
}

static sb_status read_log(sb_log *log) {
    json_error_t error;
    json_t *state;
    sb_status status = sb_python_json_parse(log->text, &state, &error);
    if (status != SB_OK)
        return SB_FAIL(status, "%s: %s", log->path, sb_last_error());
    if (!state)
        return SB_FAIL(SB_INVALID, "%s:%d: not valid JSON: %s", log->path, error.line, error.text);
    log->first_number = 1;
    status = read_state(log, state);
    json_decref(state);
    return status;
}

const sb_log_format sb_trainer_state = {"Hugging Face trainer_state.json", "Hugging Face", "iteration",
                                        .recognizes = recognizes, .read = read_log};
