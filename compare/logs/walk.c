#include "compare/logs/walk.h"

#include <math.h>

typedef struct {
    sb_verdict *verdict;
    sb_log_walk walk;
    const char *loss;
    int64_t step, values; // the current step, and how many were compared at it
    int64_t trained[2];   // the last two steps with a result of training, the later first
} walker;

sb_phase sb_phase_of_logged(const sb_metric_record *metric) {
    return sb_equal(metric->subject, SB_SUBJECT_RATE)               ? SB_PHASE_OPTIMIZER
           : sb_starts_with(metric->subject, SB_SUBJECT_EVALUATION) ? SB_PHASE_EVALUATION
                                                                    : SB_PHASE_FORWARD;
}

double sb_logged_gap(sb_logged_pair pair) {
    return sb_logged_values_differ(pair.in[0], pair.in[1])
               ? fabs(pair.in[0]->value - pair.in[1]->value) / fabs(pair.in[0]->value)
               : 0;
}

// The lowest tells most.
static int rank_of(const walker *self, const sb_metric_record *metric) {
    return 3 * (int)sb_phase_of_logged(metric) + !sb_equal(metric->name, self->loss) + !strstr(metric->name, "loss");
}

static void note_difference(walker *self, sb_logged_pair pair) {
    sb_log_walk *walk = &self->walk;
    if (!walk->rate.in[0] && sb_phase_of_logged(pair.in[0]) == SB_PHASE_OPTIMIZER)
        walk->rate = pair;
    if (walk->root.in[0] && walk->root.in[0]->step < self->step)
        return;
    if (!walk->root.in[0] || rank_of(self, pair.in[0]) < rank_of(self, walk->root.in[0]))
        walk->root = pair;
    walk->differing_at_root++;
    walk->last_agreed = self->trained[self->trained[0] == self->step];
}

static void note_loss(sb_growth *growth, sb_logged_pair pair) {
    growth->has_loss = true;
    growth->last_step = pair.in[0]->step;
    growth->last_gap = sb_logged_gap(pair);
    if (growth->one_percent_step < 0 && !(growth->last_gap < 0.01))
        growth->one_percent_step = growth->last_step;
}

static void visit(walker *self, sb_logged_pair pair) {
    sb_verdict *verdict = self->verdict;
    sb_log_walk *walk = &self->walk;
    sb_phase phase = sb_phase_of_logged(pair.in[0]);
    if (pair.in[0]->step != self->step) {
        self->step = pair.in[0]->step;
        self->values = 0;
        if (verdict->steps_compared++ == 0)
            verdict->first_step = self->step;
    }
    self->values++;
    verdict->metrics_compared++;
    walk->has_rate |= phase == SB_PHASE_OPTIMIZER;
    walk->has_training |= phase == SB_PHASE_FORWARD;
    if (phase == SB_PHASE_FORWARD && self->trained[0] != self->step) {
        self->trained[1] = self->trained[0];
        self->trained[0] = self->step;
    }
    if (sb_logged_values_differ(pair.in[0], pair.in[1]))
        note_difference(self, pair);
    if (walk->root.in[0] && walk->root.in[0]->step == self->step)
        walk->values_at_root = self->values;
    if (sb_equal(pair.in[0]->name, self->loss))
        note_loss(&verdict->growth, pair);
}

sb_log_walk sb_walk_logs(sb_verdict *verdict, bool with_evaluations) {
    const sb_run *a = verdict->run[0], *b = verdict->run[1];
    const char *loss = sb_run_logged_loss(a);
    walker self = {verdict, .loss = loss ? loss : "", .step = -1, .trained = {-1, -1}};
    verdict->growth = (sb_growth){sb_equal(self.loss, SB_LOGGED_LOSS) ? NULL : loss, .one_percent_step = -1};
    for (int64_t i = 0, j = 0; i < a->metric_count && j < b->metric_count;) {
        sb_logged_pair pair = {{&a->metrics[i], &b->metrics[j]}};
        int order = sb_metric_order(pair.in[0], pair.in[1]);
        i += order <= 0;
        j += order >= 0;
        if (order != 0 || pair.in[0]->step < verdict->asked_first || pair.in[0]->step >= verdict->asked_end)
            continue;
        if (!sb_equal(pair.in[0]->subject, pair.in[1]->subject))
            self.walk.unlike = self.walk.unlike_count++ == 0 ? pair : self.walk.unlike;
        else if (!with_evaluations && sb_phase_of_logged(pair.in[0]) == SB_PHASE_EVALUATION)
            self.walk.evaluations_skipped++;
        else
            visit(&self, pair);
    }
    return self.walk;
}
