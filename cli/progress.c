#include "cli/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/integers.h"
#include "base/text.h"
#include "cli/terminal.h"

static const double bar_seconds = 0.2, line_seconds = 5;
enum { WIDEST_BAR = 40, NARROWEST_BAR = 5 };

cli_progress cli_progress_start(void) {
    return (cli_progress){.on_terminal = cli_is_terminal(stderr)};
}

static int count_columns(void) {
    struct winsize window = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

void cli_progress_clear(cli_progress *self) {
    if (self->drawn > 0) // the whole line, since the terminal may have echoed a ^C
        fprintf(stderr, "\r%*s\r", count_columns() - 1, "");
    self->drawn = 0;
}

static void describe(const cli_progress *self, const sb_progress *progress, double now, char *text, size_t room) {
    int used = snprintf(text, room, "%lld/%lld steps  loss %.4f", (long long)progress->step + 1,
                        (long long)progress->steps, self->loss_sum / (double)self->loss_count);
    if (self->steps_timed == 0 || now <= self->started)
        return;
    double rate = (double)self->steps_timed / (now - self->started);
    long long left = (long long)((double)(progress->steps - progress->step - 1) / rate + 0.5);
    used += snprintf(text + used, room - (size_t)used, rate < 10 ? "  %#.3g steps/s  " : "  %.1f steps/s  ", rate);
    if (left >= 3600)
        used +=
            snprintf(text + used, room - (size_t)used, "%lld:%02lld:%02lld", left / 3600, left / 60 % 60, left % 60);
    else
        used += snprintf(text + used, room - (size_t)used, "%lld:%02lld", left / 60, left % 60);
    snprintf(text + used, room - (size_t)used, " left  data wait %.0f%%", 100 * self->waited / (now - self->started));
}

static void draw_bar(cli_progress *self, const sb_progress *progress, const char *text) {
    int columns = count_columns();
    // Sized for the longest likely text, so that it does not jitter. A line that wrapped could not be redrawn.
    int width = (int)sb_min(WIDEST_BAR, columns - 4 - sb_max((int64_t)strlen(text), 68));
    char bar[WIDEST_BAR + 4] = "";
    if (width >= NARROWEST_BAR) {
        snprintf(bar, sizeof bar, "[%*s] ", width, "");
        memset(bar + 1, '=', (size_t)(width * (progress->step + 1) / progress->steps));
    }
    // Spaces cover what is left of a longer line.
    int room = columns - 1 - (int)strlen(bar), covered = (int)sb_min(room, self->drawn - (int)strlen(bar));
    self->drawn = fprintf(stderr, "\r%s%-*.*s", bar, (int)sb_max(covered, 0), room, text) - 1;
}

static void print_evaluation(const sb_progress *progress) {
    const sb_evaluation *evaluation = progress->evaluation;
    char line[256];
    int used = snprintf(line, sizeof line, "after %lld steps: %s", (long long)progress->step + 1, progress->split);
    const char *comma = "";
    for (sb_measure measure = 0; measure < SB_MEASURE_COUNT; measure++) {
        if (!evaluation->has[measure] || !sb_measure_titles[measure])
            continue;
        double value = evaluation->value[measure];
        used += snprintf(line + used, sizeof line - (size_t)used, measure == SB_LOSS ? "%s %s %.4f" : "%s %s %.2f%%",
                         comma, sb_measure_titles[measure], measure == SB_LOSS ? value : 100 * value);
        comma = ",";
    }
    fprintf(stderr, "%s%s\n", line, *comma ? "" : " split has no boxes to find");
}

void cli_progress_update(cli_progress *self, const sb_progress *progress) {
    double now = sb_now();
    if (progress->evaluation) {
        cli_progress_clear(self);
        print_evaluation(progress);
        self->next_report = self->on_terminal ? now : self->next_report;
        return;
    }
    if (self->started == 0) { // the first step also sets up, and would spoil the rate
        self->started = now;
    } else {
        self->steps_timed++;
        self->waited += progress->seconds_waited;
    }
    self->loss_sum += progress->loss;
    self->loss_count++;
    if (now < self->next_report && progress->step + 1 < progress->steps)
        return;

    char text[256];
    describe(self, progress, now, text, sizeof text);
    if (self->on_terminal)
        draw_bar(self, progress, text);
    else
        fprintf(stderr, "%s\n", text);
    self->next_report = now + (self->on_terminal ? bar_seconds : line_seconds);
    self->loss_sum = 0;
    self->loss_count = 0;
}
