#include "compare/noise.h"

#include <math.h>

#include "base/integers.h"
#include "compare/differences.h"
#include "compare/rounding.h"
#include "compare/tolerance.h"

#define SAY(self, ...) sb_arena_format(&(self)->verdict->arena, __VA_ARGS__)

typedef struct {
    sb_verdict *verdict;
    sb_noise *noise;
    sb_tolerance tolerance;
    double *losses[2];
    int64_t first, end; // the steps that were compared and have a band
    int64_t weighed;    // pairs of values
    int64_t unmatched;  // evaluated by the first run, and not by the second or the band
    const char *doubt;  // that the runs part by rounding
    double share;       // of what is allowed, at the place that `noise` names
} weighing;

// Keeps the first place outside the band, or else the one nearest to its edge.
static void weigh(weighing *self, int64_t step, const char *name, double a, double b, double allowed) {
    sb_noise *noise = self->noise;
    if (isnan(a) && isnan(b))
        return;
    double gap = sb_gap_between(a, b), share = gap == 0 ? 0 : gap / allowed;
    bool has_left = self->share > 1;
    if (self->weighed++ > 0 && (has_left ? share <= 1 || step >= noise->step : share <= self->share))
        return;
    self->share = share;
    noise->step = step;
    noise->name = name;
    noise->gap = gap;
    noise->allowed_gap = allowed;
}

static double loss_at(const weighing *self, int side, int64_t step) {
    return self->losses[side][step - self->verdict->offset[side]];
}

static void weigh_all(weighing *self) {
    const sb_verdict *verdict = self->verdict;
    for (int64_t step = self->first; step < self->end; step++)
        weigh(self, step, SB_LOSS_NAME, loss_at(self, 0, step), loss_at(self, 1, step), self->tolerance.losses[step]);
    for (int64_t i = 0; i < verdict->run[0]->metric_count; i++) {
        const sb_metric_record *a = &verdict->run[0]->metrics[i];
        int64_t step = a->step + verdict->offset[0];
        const sb_metric_record *b = sb_run_find_counterpart(verdict->run[1], step - verdict->offset[1], a);
        if (step < self->first || step >= self->end)
            continue;
        double allowed = b ? sb_allowed_metric_gap(&self->tolerance, step, a) : NAN;
        if (!b || isnan(allowed))
            self->unmatched += *a->subject != '\0';
        else
            weigh(self, step, a->name, a->value, b->value, allowed);
    }
}

// The first step at which a run is further from the band's own than the band allows; `end` if there is none.
static int64_t strays_at(const weighing *self, int side) {
    int64_t step = self->verdict->offset[side];
    while (step < self->end && sb_gap_between(loss_at(self, side, step), self->tolerance.band.own_losses[step]) <=
                                   self->tolerance.losses[step])
        step++;
    return step;
}

static void judge(weighing *self) {
    sb_noise *noise = self->noise;
    int64_t stray = sb_max(strays_at(self, 0), strays_at(self, 1));
    bool has_left = self->share > 1;
    const char *sizes = self->weighed > 0 ? SAY(self, "%s differs by %.2g, and the band allows %.2g", noise->name,
                                                noise->gap, noise->allowed_gap)
                                          : "";
    noise->place = SB_UNDECIDED;
    if (stray < (has_left ? noise->step : self->end)) {
        noise->summary = SAY(self, "%s is the band of another training: both runs are outside it by step %lld",
                             noise->path, (long long)stray);
    } else if (has_left) {
        noise->place = SB_OUTSIDE;
        noise->summary = SAY(self,
                             "the gap leaves the band at step %lld: %s. That is more than one ULP grows to in "
                             "this training",
                             (long long)noise->step, sizes);
    } else if (self->weighed == 0) {
        noise->summary = SAY(self, "the runs and %s have no loss or metric in common", noise->path);
    } else if (self->end < self->first + self->verdict->steps_compared) {
        noise->summary = SAY(self,
                             "the gap is inside the band as far as that goes, which is %lld steps; measure a "
                             "longer one",
                             (long long)noise->steps);
    } else {
        const char *but = self->doubt ? self->doubt : self->verdict->is_covered ? NULL : "one run ends early";
        noise->place = SB_INSIDE;
        noise->excuses = !but;
        noise->summary = but ? SAY(self, "the gap is inside the band, but %s", but)
                         : self->share == 0
                             ? "the losses and metrics are equal"
                             : SAY(self,
                                   "the gap is inside the band: one ULP in the starting weights moves this "
                                   "training as far. It is nearest the edge at step %lld, where %s",
                                   (long long)noise->step, sizes);
    }
}

static sb_status describe_band(weighing *self) {
    const sb_band *band = &self->tolerance.band;
    int64_t steps = band->run->steps;
    double *edges = sb_arena_allocate(&self->verdict->arena, 3 * steps, sizeof *edges);
    if (!edges)
        return SB_NO_MEMORY;
    for (int64_t step = 0; step < steps; step++) {
        bool is_finite = band->losses[step].low <= band->losses[step].high;
        edges[step] = is_finite ? band->losses[step].low : NAN;
        edges[steps + step] = is_finite ? band->losses[step].high : NAN;
        edges[2 * steps + step] = self->tolerance.losses[step];
    }
    *self->noise = (sb_noise){
        SAY(self, "%s", band->run->path), band->twins, edges, edges + steps, edges + 2 * steps, steps, .step = -1};
    return SB_OK;
}

sb_status sb_weigh_against_noise(sb_verdict *verdict, sb_run *band) {
    weighing self = {verdict, sb_arena_allocate(&verdict->arena, 1, sizeof(sb_noise))};
    if (!self.noise)
        return SB_NO_MEMORY;
    SB_TRY(sb_tolerance_read(band, &self.tolerance));
    for (int side = 0; side < 2; side++) {
        sb_run *run = verdict->run[side];
        if (!sb_equal(run->header.source, band->header.source))
            return SB_FAIL(SB_INVALID, "%s has the source '%s' and %s has '%s', so the band is not its own", run->path,
                           run->header.source, band->path, band->header.source);
        SB_TRY(sb_run_read_losses(run, &verdict->arena, &self.losses[side]));
    }
    self.first = verdict->first_step;
    self.end = verdict->steps_compared > 0 ? sb_min(self.first + verdict->steps_compared, band->steps) : 0;
    SB_TRY(describe_band(&self));
    SB_TRY(sb_doubt_rounding(verdict, self.tolerance.band.races, &self.doubt));
    weigh_all(&self);
    judge(&self);
    if (sb_is_pytorch(&band->header) && self.noise->place == SB_INSIDE && verdict->finding_count > 0)
        sb_lines_add(&verdict->arena, &verdict->coverage,
                     "of evaluations, the band has only the numbers that the program reads with .item(), or its "
                     "trainer reports");
    if (self.unmatched > 0 && self.noise->place == SB_INSIDE)
        sb_lines_add(&verdict->arena, &verdict->coverage,
                     SAY(&self,
                         "%lld of the metrics of %s were not weighed: the other run or the band has none for the same "
                         "step and samples",
                         (long long)self.unmatched, verdict->run[0]->path));
    verdict->noise = self.noise;
    return sb_arena_status(&verdict->arena);
}
