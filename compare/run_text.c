// What `show` says of one run.
#include <math.h>

#include "base/page.h"
#include "capture/environment.h"
#include "compare/logs/words.h"
#include "compare/report.h"

// Metrics come by step, so going backwards a name is first met at its last value. Evaluations repeat a few names.
int sb_last_metrics(const sb_run *run, const sb_metric_record **last, int room) {
    int count = 0;
    for (int64_t i = run->metric_count - 1; i >= 0 && count < room; i--) {
        int known = 0;
        while (known < count && !sb_equal(last[known]->name, run->metrics[i].name))
            known++;
        if (known == count)
            last[count++] = &run->metrics[i];
    }
    return count;
}

enum { MOST_KERNELS = 24 };

const char *sb_count_steps(sb_arena *arena, const sb_run *run) {
    long long steps = run->steps, planned = run->header.planned_steps;
    return planned > 0 ? sb_arena_format(arena, "%lld of %lld steps", steps, planned)
                       : sb_arena_format(arena, "%lld step%s", steps, steps == 1 ? "" : "s");
}

static const char *describe_state(sb_page *page, const sb_run *run) {
    if (sb_is_imported(&run->header))
        return sb_logs_state(page, run);
    const char *steps = sb_count_steps(&page->arena, run);
    const char *state = run->ending.state == SB_RUN_UNFINISHED ? "unfinished (killed, or still running)"
                        : run->ending.stopped_early            ? "complete (stopped early)"
                                                               : sb_run_state_names[run->ending.state];
    if (sb_equal(run->header.mode, SB_MODE_NAME_NATIVE))
        return SB_PIECE(page, "%s: %s, %s, recorded from PyTorch", run->path, state, steps);
    return SB_PIECE(page, "%s: %s, %s, %s%s mode (numerics %lld)", run->path, state, steps,
                    sb_is_pytorch(&run->header) ? "recorded from PyTorch in " : "", run->header.mode,
                    (long long)run->header.numerics);
}

static const char *describe_metrics(sb_page *page, const sb_run *run) {
    const char *list = run->steps > 0 && !(isnan(run->last_loss) && sb_is_pytorch(&run->header))
                           ? SB_PIECE(page, "loss %.6g at step %lld", run->last_loss, (long long)run->steps - 1)
                           : "";
    const sb_metric_record *last[SB_MOST_SHOWN_METRICS];
    for (int i = sb_last_metrics(run, last, SB_MOST_SHOWN_METRICS) - 1; i >= 0; i--)
        list = sb_page_join(
            page, list, ", ",
            SB_PIECE(page, "%s %.6g at step %lld", last[i]->name, last[i]->value, (long long)last[i]->step));
    return list;
}

static const char *distinct_kernels(sb_page *page, const sb_run *run) {
    const char *list = "";
    sb_entries listed = {0};
    for (const sb_kernel_record *kernel = run->kernels; kernel < run->kernels + run->kernel_count; kernel++) {
        const char *name = SB_PIECE(page, "%s%s%s", kernel->kernel, sb_says_tf32(kernel->settings) ? ", TF32" : "",
                                    sb_says_racy(kernel->settings) ? ", " SB_RACY_NOTE : "");
        if (listed.count == MOST_KERNELS)
            return SB_PIECE(page, "%s; and more (see --json)", list);
        if (sb_entries_find(&listed, name))
            continue;
        sb_entries_add(&page->arena, &listed, (sb_entry){name, ""});
        list = sb_page_join(page, list, "; ", name);
    }
    return list;
}

// One line for each layer, and for each other group of keys that share all but their last part.
static void write_config(sb_page *page, const sb_entries *config) {
    for (int64_t i = 0; i < config->count;) {
        const sb_entry *first = &config->items[i];
        const char *dot = strrchr(first->key, '.'), *values = "";
        int prefix = dot ? (int)(dot - first->key) + 1 : 0;
        do {
            const sb_entry *entry = &config->items[i++];
            values = sb_page_join(page, values, " ", SB_PIECE(page, "%s=%s", entry->key + prefix, entry->value));
        } while (dot && i < config->count && strncmp(config->items[i].key, first->key, (size_t)prefix) == 0 &&
                 !strchr(config->items[i].key + prefix, '.'));
        sb_page_paragraph(page, dot ? SB_PIECE(page, "  %-27.*s ", prefix - 1, first->key) : "  ", values);
    }
}

static void write_list(sb_page *page, const char *title, const sb_entries *list, bool with_role) {
    if (list->count > 0)
        sb_page_line(page, title);
    for (const sb_entry *entry = list->items; entry < list->items + list->count; entry++)
        sb_page_paragraph(page, SB_PIECE(page, "  %-27s ", entry->key),
                          with_role && *entry->role ? SB_PIECE(page, "%s (%s)", entry->value, entry->role)
                                                    : entry->value);
}

static void write_remarks(sb_page *page, const sb_run *run, const char *kind, const char *label) {
    const sb_entries *remarks = &run->header.remarks;
    for (int64_t i = 0; i < remarks->count; i++)
        if (sb_equal(remarks->items[i].value, kind))
            sb_page_paragraph(page, label, remarks->items[i].key);
}

static const char *describe_weights(sb_page *page, const sb_run_ending *ending) {
    if (ending->best_steps == 0)
        return ending->weights_sha256;
    return SB_PIECE(page, "%s (the best, after %lld steps)", ending->weights_sha256, (long long)ending->best_steps);
}

static void write_stretches(sb_page *page, const sb_run *run) {
    if (run->stretch_count > 1)
        sb_page_line(page, "Stretches");
    for (int64_t i = 0; run->stretch_count > 1 && i < run->stretch_count; i++) {
        const sb_stretch *stretch = &run->stretches[i];
        long long first = stretch->first_step, last = first + stretch->steps - 1;
        bool was_killed = stretch->state == SB_RUN_UNFINISHED && i < run->stretch_count - 1;
        const char *steps = last > first    ? SB_PIECE(page, "steps %lld to %lld", first, last)
                            : last == first ? SB_PIECE(page, "step %lld", first)
                                            : "no step";
        sb_page_paragraph(page, SB_PIECE(page, "  %-27s ", steps),
                          SB_PIECE(page, "%s; started %s, %s",
                                   sb_summarize_machine(&page->arena, &stretch->environment), stretch->started,
                                   was_killed ? "killed" : sb_run_state_names[stretch->state]));
    }
}

static void write_state(sb_page *page, const sb_run *run) {
    sb_page_line(page, describe_state(page, run));
    sb_page_paragraph(page, "  Failure     ", run->ending.reason);
    write_remarks(page, run, SB_REMARK_ORIGIN, "  From        ");
}

sb_status sb_import_text(const sb_run *run, sb_text *out) {
    sb_page page = {.out = out};
    write_state(&page, run);
    sb_page_paragraph(&page, "  Holds       ",
                      SB_PIECE(&page, "%lld logged values, %lld settings, %lld facts about the machine",
                               (long long)run->metric_count, (long long)run->header.config.count,
                               (long long)run->header.environment.count));
    return sb_page_finish(&page);
}

static const char *list_classes(sb_page *page, const char *names) {
    enum { MOST_CLASSES = 20 };
    const char *list = "";
    long long count = 0;
    for (; *names; count++) {
        const char *name = sb_take_class(&page->arena, &names);
        list = count < MOST_CLASSES ? sb_page_join(page, list, ", ", name) : list;
    }
    return count > MOST_CLASSES ? SB_PIECE(page, "%s and %lld more (see --json)", list, count - MOST_CLASSES) : list;
}

static void write_data(sb_page *page, const sb_run_header *header) {
    if (header->data_count > 0)
        sb_page_line(page, "Data");
    for (const sb_data_record *data = header->data; data < header->data + header->data_count; data++)
        sb_page_line(page, SB_PIECE(page, "  %-17s %7lld %-7s  %s", data->name, (long long)data->samples,
                                    data->lists_files ? "files" : "samples", data->sha256));
    for (int64_t i = 0; i < header->data_count; i++)
        sb_page_paragraph(page, "  classes           ", list_classes(page, header->data[i].classes));
}

sb_status sb_run_text(const sb_run *run, sb_text *out) {
    const sb_run_header *header = &run->header;
    sb_page page = {.out = out};
    write_state(&page, run);
    write_remarks(&page, run, SB_REMARK_WARNING, "  Warning     ");
    write_remarks(&page, run, SB_REMARK_COVERAGE, "  Coverage    ");
    sb_page_paragraph(&page, "  Run digest  ", run->steps > 0 ? sb_digest_hex(&run->digest).text : "");
    sb_page_paragraph(&page, "  Weights     ", describe_weights(&page, &run->ending));
    sb_page_paragraph(&page, "  Metrics     ", describe_metrics(&page, run));
    sb_page_paragraph(&page, "  Kernels     ", distinct_kernels(&page, run));
    sb_page_paragraph(&page, sb_is_imported(header) ? "  Imported    " : "  Time        ",
                      *run->ended && !sb_is_imported(header) ? SB_PIECE(&page, "%s to %s", run->started, run->ended)
                                                             : run->started);
    sb_page_paragraph(&page, "  A step is   ", header->step_rule);
    sb_page_paragraph(&page, "  Detail      ", header->detail);
    write_stretches(&page, run);

    if (sb_is_pytorch(header) || sb_is_imported(header))
        write_list(&page, "Seeds of the generators that were used", &header->seeds, true);
    write_data(&page, header);
    if (header->config.count > 0)
        sb_page_line(&page, "Config");
    write_config(&page, &header->config);
    write_list(&page, "Environment", &header->environment, false);
    return sb_page_finish(&page);
}
