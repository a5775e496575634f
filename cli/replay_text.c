#include "base/integers.h"
#include "base/page.h"
#include "cli/replay_report.h"

typedef struct {
    sb_page page;
    const sb_replay *replay;
} report;

static const char *names_of(report *self, unsigned contenders) {
    const char *names = "";
    for (int i = 0; i < self->replay->contenders.count; i++)
        if (contenders >> i & 1)
            names = sb_page_join(&self->page, names, ", ", self->replay->contenders.items[i].name);
    return names;
}

static const char *phase_of(report *self, const sb_trial *trial) {
    const char *phase = sb_phase_names[trial->phase];
    return self->replay->has_shards && trial->shard >= 0 ? SB_PIECE(&self->page, "%s, shard %d", phase, trial->shard)
                                                         : phase;
}

static const char *error_text(report *self, double error) {
    return error == 0 ? "0" : SB_PIECE(&self->page, "%.2e", error);
}

static const char *ulps_text(report *self, double ulps) {
    return ulps == 0 ? "0" : SB_PIECE(&self->page, ulps < 100 ? "%.2f" : ulps < 1e6 ? "%.0f" : "%.1e", ulps);
}

static void write_opening(report *self) {
    sb_page *page = &self->page;
    const sb_replay *replay = self->replay;
    sb_page_line(page, SB_PIECE(page, "REPRODUCED step %lld of %s, in %s mode", (long long)replay->step,
                                replay->run->path, replay->run->header.mode));
    bool on_record = replay->trials[replay->trial_count - 1].sequence < replay->ops_on_record;
    long long first = replay->first_step, last = replay->step;
    const char *steps = first == last ? "The step has" : SB_PIECE(page, "Steps %lld to %lld have", first, last);
    if (first > 0)
        sb_page_paragraph(
            page, "  ", SB_PIECE(page, "Started from the checkpoint after %lld step%s.", first, first == 1 ? "" : "s"));
    sb_page_paragraph(page, "  ",
                      SB_PIECE(page, "%s the recorded hashes%s", steps,
                               on_record ? ", and the ops below the recorded fingerprints."
                                         : ". The run kept no fingerprints of this step's ops."));
    if (replay->failure)
        sb_page_paragraph(page, "  As in the run, ", replay->failure);
}

// Rounding alone puts no kernel this far off, so the reader should not take it for the fault of one.
static const char *ill_conditioned_outputs(report *self) {
    const double far_off = 1e-3;
    const char *names = "";
    for (const sb_trial *trial = self->replay->trials; trial < self->replay->trials + self->replay->trial_count;
         trial++) {
        for (const sb_trial_output *output = trial->outputs; output < trial->outputs + trial->output_count; output++) {
            bool all_are_off = output->group_count > 0;
            for (int i = 0; i < output->group_count; i++)
                all_are_off = all_are_off && output->groups[i].accuracy.error > far_off;
            const char *entry = all_are_off ? SB_PIECE(&self->page, " %s,", output->name) : "";
            if (!strstr(names, entry))
                names = sb_page_join(&self->page, names, "", entry);
        }
    }
    return names;
}

static void write_closing(report *self) {
    sb_page *page = &self->page;
    const char *doubtful = ill_conditioned_outputs(self);
    if (*doubtful)
        sb_page_paragraph(
            page, "",
            SB_PIECE(page, "Every kernel is far off in%s where terms cancel or leave the range of float32.", doubtful));
    sb_page_paragraph(page, "",
                      "The error is |result - float64| / |float64|, and decides which is nearer. An element smaller "
                      "than its tensor's root mean square is measured in the ULPs of that.");
    for (int i = 0; i < self->replay->contenders.count; i++) {
        const sb_contender *contender = &self->replay->contenders.items[i];
        if (contender->absence)
            sb_page_paragraph(page, SB_PIECE(page, "Unavailable: %s: ", contender->name), contender->absence);
    }
}

static void write_output(report *self, const sb_trial_output *output) {
    sb_page *page = &self->page;
    sb_page_line(page,
                 SB_PIECE(page, "  %s %s%s, %lld element%s", output->name, sb_dtype_name(output->tensor.dtype),
                          sb_shape_format(&output->tensor.shape).text, (long long)sb_shape_count(&output->tensor.shape),
                          sb_shape_count(&output->tensor.shape) == 1 ? "" : "s"));
    for (const sb_group *group = output->groups; group < output->groups + output->group_count; group++) {
        const char *who = names_of(self, group->contenders);
        if (group == output->groups)
            who = *who ? SB_PIECE(page, "the record: %s", who) : "the record";
        bool is_marked = output->group_count > 1 && sb_is_nearest(output, group);
        sb_page_line(page,
                     SB_PIECE(page, "    %12lld %12lld %11s %10s  %s%s", (long long)group->accuracy.differing,
                              (long long)group->differing_from_record, ulps_text(self, group->accuracy.worst_ulps),
                              error_text(self, group->accuracy.error), who, is_marked ? "  <- nearest" : ""));
    }
}

static void write_files(report *self, const sb_trial *trial) {
    sb_page *page = &self->page;
    sb_page_line(page, SB_PIECE(page, "  Saved %s", trial->file));
    if (trial->truth_file)
        sb_page_line(page, SB_PIECE(page, "        %s", trial->truth_file));
    for (int i = 0; i < self->replay->contenders.count; i++)
        if (trial->result_files[i])
            sb_page_line(page, SB_PIECE(page, "        %s", trial->result_files[i]));
}

static void write_trial(report *self, const sb_trial *trial) {
    sb_page *page = &self->page;
    sb_page_line(page, SB_PIECE(page, "%s (%s, %s)", trial->place, trial->op, phase_of(self, trial)));
    if (trial->outputs[0].group_count == 0) {
        sb_page_line(page, "  It runs no kernel.");
    } else {
        sb_page_line(page, SB_PIECE(page, "    %12s %12s %11s %10s  %s", "off float64", "off record", "worst ULPs",
                                    "error", "kernels"));
        for (int i = 0; i < trial->output_count; i++)
            write_output(self, &trial->outputs[i]);
    }
    for (int i = 0; i < self->replay->contenders.count; i++)
        if (trial->kernels[i])
            sb_page_paragraph(page, SB_PIECE(page, "  %s ran ", self->replay->contenders.items[i].name),
                              trial->kernels[i]);
    write_files(self, trial);
    sb_page_line(page, "");
}

sb_status cli_replay_text(const sb_replay *replay, sb_text *out) {
    report self = {{out}, replay};
    write_opening(&self);
    sb_page_line(&self.page, "");
    for (int64_t i = 0; i < replay->trial_count; i++)
        write_trial(&self, &replay->trials[i]);
    write_closing(&self);
    return sb_page_finish(&self.page);
}

// A column of the table: contenders that gave the same bits wherever two of them ran.
typedef struct {
    int leader;
    unsigned members;
    long long wins;
} column;

typedef struct {
    column columns[SB_MOST_CONTENDERS];
    int column_count, name_width, phase_width;
    long long contests; // outputs with more than one result
} table;

// Whether `other` ran at all, and only where `leader` did, with the same bits. Any contender that ran follows itself.
static bool follows(const sb_replay *replay, int leader, int other) {
    bool ran = false;
    for (const sb_trial *trial = replay->trials; trial < replay->trials + replay->trial_count; trial++) {
        for (const sb_trial_output *output = trial->outputs; output < trial->outputs + trial->output_count; output++) {
            const sb_group *group = sb_group_of(output, other);
            if (group && group != sb_group_of(output, leader))
                return false;
            ran = ran || group;
        }
    }
    return ran;
}

static table lay_out(report *self) {
    const sb_replay *replay = self->replay;
    table layout = {0};
    for (int i = 0; i < replay->contenders.count; i++) {
        if (!follows(replay, i, i))
            continue;
        int at = 0;
        while (at < layout.column_count && !follows(replay, layout.columns[at].leader, i))
            at++;
        if (at == layout.column_count)
            layout.columns[layout.column_count++].leader = i;
        layout.columns[at].members |= 1U << i;
    }
    for (const sb_trial *trial = replay->trials; trial < replay->trials + replay->trial_count; trial++) {
        layout.phase_width = (int)sb_max(layout.phase_width, (int64_t)strlen(phase_of(self, trial)));
        for (int i = 0; i < trial->output_count; i++)
            layout.name_width = (int)sb_max(layout.name_width, (int64_t)strlen(trial->outputs[i].name));
    }
    return layout;
}

// Without the spaces that empty cells leave at its end.
static void write_row(report *self, const table *layout, const char *phase, const char *name, const char *cells) {
    const char *row =
        SB_PIECE(&self->page, "%-*s  %-*s%s", layout->phase_width, phase, layout->name_width, name, cells);
    int length = (int)strlen(row);
    while (length > 0 && row[length - 1] == ' ')
        length--;
    sb_page_line(&self->page, SB_PIECE(&self->page, "%.*s", length, row));
}

static const char *cells_of(report *self, table *layout, const sb_trial_output *output) {
    const char *cells = "";
    layout->contests += output->group_count > 1;
    for (column *next = layout->columns; next < layout->columns + layout->column_count; next++) {
        const sb_group *group = sb_group_of(output, next->leader);
        bool wins = group && output->group_count > 1 && sb_is_nearest(output, group);
        next->wins += wins;
        cells = SB_PIECE(&self->page, "%s  %9s %7s%s", cells, group ? error_text(self, group->accuracy.error) : "",
                         group ? ulps_text(self, group->accuracy.worst_ulps) : "", wins ? " *" : "  ");
    }
    return cells;
}

static void write_table(report *self, table *layout) {
    sb_page *page = &self->page;
    const sb_replay *replay = self->replay;
    const char *leaders = "", *headings = "";
    for (int i = 0; i < layout->column_count; i++) {
        leaders = SB_PIECE(page, "%s  %17s  ", leaders, names_of(self, 1U << layout->columns[i].leader));
        headings = SB_PIECE(page, "%s  %9s %7s  ", headings, "error", "ULPs");
    }
    write_row(self, layout, "", "", leaders);
    write_row(self, layout, "phase", "output", headings);
    for (const sb_trial *trial = replay->trials; trial < replay->trials + replay->trial_count; trial++)
        for (const sb_trial_output *output = trial->outputs; output < trial->outputs + trial->output_count; output++)
            if (output->group_count > 0 && output->tensor.dtype == SB_F32)
                write_row(self, layout, phase_of(self, trial), output->name, cells_of(self, layout, output));
}

sb_status cli_replay_table(const sb_replay *replay, const char *folder, sb_text *out) {
    report self = {{out}, replay};
    sb_page *page = &self.page;
    table layout = lay_out(&self);
    write_opening(&self);
    sb_page_line(page, "");
    write_table(&self, &layout);
    sb_page_line(page, "");

    const char *wins = "";
    for (const column *next = layout.columns; next < layout.columns + layout.column_count; next++) {
        if (next->members != 1U << next->leader)
            sb_page_paragraph(page, "The same bits: ", names_of(&self, next->members));
        wins = sb_page_join(page, wins, ", ",
                            SB_PIECE(page, "%s in %lld", names_of(&self, 1U << next->leader), next->wins));
    }
    if (layout.contests > 0)
        sb_page_paragraph(
            page, "* Nearest: ", SB_PIECE(page, "%s, of the %lld outputs where kernels differ", wins, layout.contests));
    write_closing(&self);
    sb_page_line(page, folder ? SB_PIECE(page, "The tensors are in %s.", folder)
                              : "--op NAME gives the counts for one layer or weight, and saves its tensors.");
    return sb_page_finish(page);
}
