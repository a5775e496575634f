#include "engine/detection/decoding.h"

#include <stdlib.h>

#include "base/integers.h"
#include "engine/math/host.h"

typedef struct {
    float logit;
    int level;
    int64_t index; // among the level's logits
} candidate;

static int best_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->logit != b->logit)
        return a->logit > b->logit ? -1 : 1;
    return a->level != b->level ? a->level - b->level : (a->index > b->index) - (a->index < b->index);
}

static int64_t keep_best(candidate *candidates, int64_t count, int64_t most) {
    qsort(candidates, (size_t)count, sizeof *candidates, best_first);
    return sb_min(count, most);
}

// `best` has room for twice the most. Each time that is full, the worse half goes and the bar rises.
static int64_t pick_candidates(const sb_decode_settings *settings, int level, const float *logits, int64_t logit_count,
                               candidate *best) {
    double bar = sb_log64(settings->score_threshold / (1 - settings->score_threshold));
    int64_t count = 0, most = settings->candidates;
    for (int64_t i = 0; i < logit_count; i++) {
        if (logits[i] > bar)
            best[count++] = (candidate){logits[i], level, i};
        if (count == 2 * most) {
            count = keep_best(best, count, most);
            bar = best[most - 1].logit;
        }
    }
    return keep_best(best, count, most);
}

// A NaN becomes 0.
static float clipped(float position, int64_t size) {
    return position > (float)size ? (float)size : position > 0 ? position : 0;
}

static sb_scored_box decode(const sb_anchors *anchors, const sb_head_outputs *head, candidate chosen) {
    int64_t anchor = chosen.index / head->classes;
    sb_box box = sb_decode_box(head->offsets[chosen.level] + anchor * SB_OFFSETS,
                               sb_nth_anchor(anchors, &anchors->levels[chosen.level], anchor));
    box = (sb_box){clipped(box.x0, head->columns), clipped(box.y0, head->rows), clipped(box.x1, head->columns),
                   clipped(box.y1, head->rows)};
    return (sb_scored_box){box, (float)(1 / (1 + sb_exp64(-chosen.logit))), (int32_t)(chosen.index % head->classes)};
}

static bool is_suppressed(sb_scored_box next, const sb_scored_box *better, int64_t count, double most_overlap) {
    for (int64_t i = 0; i < count; i++)
        if (better[i].label == next.label && sb_box_overlap(better[i].box, next.box) > most_overlap)
            return true;
    return false;
}

sb_status sb_decode_detections(sb_arena *arena, const sb_anchors *anchors, const sb_decode_settings *settings,
                               const sb_head_outputs *head, sb_scored_box **found, int64_t *count) {
    candidate *candidates = sb_arena_allocate(arena, (SB_LEVELS + 1) * settings->candidates, sizeof *candidates);
    *found = sb_arena_allocate(arena, settings->detections, sizeof **found);
    if (!candidates || !*found)
        return SB_NO_MEMORY;
    int64_t total = 0;
    for (int level = 0; level < SB_LEVELS; level++)
        total += pick_candidates(settings, level, head->logits[level], anchors->levels[level].count * head->classes,
                                 candidates + total);
    keep_best(candidates, total, total);
    *count = 0;
    for (int64_t i = 0; i < total && *count < settings->detections; i++) {
        sb_scored_box next = decode(anchors, head, candidates[i]);
        if (!is_suppressed(next, *found, *count, settings->nms_overlap))
            (*found)[(*count)++] = next;
    }
    return SB_OK;
}
