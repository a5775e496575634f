// COCO's average precision of boxes. pycocotools defines it, so every tie and threshold here falls as it does there.
#include <stdlib.h>

#include "base/fpu.h"
#include "base/integers.h"
#include "engine/coco/detections.h"

enum { OVERLAPS = 10, OVERLAP_50 = 0, OVERLAP_75 = 5, RECALLS = 101, MOST_DETECTIONS = 100 };
#define LARGEST_AREA 1e10

// As numpy.linspace rounds them: an overlap or a recall of exactly 0.6 or 0.35 is common.
static double level(double first, double last, int count, int index) {
    return index == count - 1 ? last : index * ((last - first) / (count - 1)) + first;
}

// A detection, and what it turned out to be at each level of overlap. If neither, it is ignored there.
typedef struct {
    const sb_detection *detection;
    uint16_t hits, false_alarms;
} outcome;

// A box of the image and class at hand.
typedef struct {
    const sb_coco_box *box;
    double overlap; // with the detection at hand
    uint16_t taken; // at each level
} target;

static bool is_ignored(const sb_coco_box *box) {
    return box->crowd || box->area < 0 || box->area > LARGEST_AREA;
}

static double shared_length(double a, double a_length, double b, double b_length) {
    double a_end = a + a_length, b_end = b + b_length;
    return (a_end < b_end ? a_end : b_end) - (a > b ? a : b);
}

// Over the union; with a crowd, over the detection.
static double overlap_of(const sb_coco_box *found, const sb_coco_box *box) {
    double width = shared_length(found->x, found->width, box->x, box->width),
           height = shared_length(found->y, found->height, box->y, box->height), shared = width * height;
    if (width <= 0 || height <= 0)
        return 0;
    return shared / (box->crowd ? found->area : found->area + box->width * box->height - shared);
}

// The free box that overlaps most, the last of equals; an ignored one only if no other will do.
static target *best_target(target *targets, int64_t count, int at) {
    target *best[2] = {NULL, NULL};
    double least = level(0.5, 0.95, OVERLAPS, at);
    for (target *next = targets; next < targets + count; next++) {
        target **leader = &best[is_ignored(next->box)];
        bool is_free = !(next->taken & 1 << at) || next->box->crowd;
        if (is_free && next->overlap >= (*leader ? (*leader)->overlap : least))
            *leader = next;
    }
    return best[0] ? best[0] : best[1];
}

static void match(outcome *result, target *targets, int64_t count) {
    sb_coco_box found = sb_detection_box(result->detection);
    for (int64_t i = 0; i < count; i++)
        targets[i].overlap = overlap_of(&found, targets[i].box);
    for (int at = 0; at < OVERLAPS; at++) {
        target *best = best_target(targets, count, at);
        if (best)
            best->taken |= 1 << at;
        if (best && is_ignored(best->box))
            continue;
        if (best && !best->box->has_id_0)
            result->hits |= 1 << at;
        else if (!is_ignored(&found))
            result->false_alarms |= 1 << at;
    }
}

static int64_t list_targets(const sb_coco_image *image, int32_t label, target *targets) {
    int64_t count = 0;
    for (int64_t i = 0; i < image->box_count; i++)
        if (image->boxes[i].label == label)
            targets[count++] = (target){&image->boxes[i]};
    return count;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

// Both orders are total, since qsort is not stable.
static int by_class_and_score(const void *left, const void *right) {
    const sb_detection *a = ((const outcome *)left)->detection, *b = ((const outcome *)right)->detection;
    return a->label != b->label   ? ORDER(a->label, b->label)
           : a->score != b->score ? ORDER(b->score, a->score)
           : a->image != b->image ? ORDER(a->image, b->image)
                                  : ORDER(a, b);
}

static int by_image(const void *left, const void *right) {
    const sb_detection *a = ((const outcome *)left)->detection, *b = ((const outcome *)right)->detection;
    return a->image != b->image ? ORDER(a->image, b->image) : by_class_and_score(left, right);
}

static void match_all(const sb_coco *truth, outcome *outcomes, int64_t count, target *targets) {
    qsort(outcomes, (size_t)count, sizeof *outcomes, by_image);
    for (int64_t i = 0, first = 0, target_count = 0; i < count; i++) {
        const sb_detection *next = outcomes[i].detection, *leader = outcomes[first].detection;
        if (i == 0 || next->image != leader->image || next->label != leader->label) {
            first = i;
            target_count = list_targets(&truth->images[next->image], next->label, targets);
        }
        if (i - first < MOST_DETECTIONS)
            match(&outcomes[i], targets, target_count);
    }
}

// The mean, over the levels of recall, of the best precision with at least that recall. The outcomes are by score.
static double average_precision(const outcome *outcomes, int64_t count, int64_t wanted, int at) {
    double best[RECALLS] = {0}, hits = 0, false_alarms = 0;
    int reached = 0;
    for (const outcome *next = outcomes; next < outcomes + count; next++) {
        false_alarms += next->false_alarms >> at & 1;
        if (!(next->hits & 1 << at))
            continue;
        hits++;
        while (reached + 1 < RECALLS && hits / (double)wanted >= level(0, 1, RECALLS, reached + 1))
            reached++;
        double precision = hits / (false_alarms + hits);
        best[reached] = precision > best[reached] ? precision : best[reached];
    }
    double sum = 0, envelope = 0;
    for (int recall = RECALLS - 1; recall >= 0; recall--) {
        envelope = best[recall] > envelope ? best[recall] : envelope;
        sum += envelope;
    }
    return sum / RECALLS;
}

// Classes with no box to find have no say.
static sb_coco_precision average(outcome *outcomes, int64_t count, const int64_t *wanted, int64_t class_count) {
    qsort(outcomes, (size_t)count, sizeof *outcomes, by_class_and_score);
    double sums[OVERLAPS] = {0}, total = 0, classes = 0;
    for (int64_t label = 0, first = 0, end = 0; label < class_count; label++, first = end) {
        while (end < count && outcomes[end].detection->label == label)
            end++;
        classes += wanted[label] > 0;
        for (int at = 0; wanted[label] > 0 && at < OVERLAPS; at++)
            sums[at] += average_precision(outcomes + first, end - first, wanted[label], at);
    }
    if (classes == 0)
        return (sb_coco_precision){-1, -1, -1};
    for (int at = 0; at < OVERLAPS; at++)
        total += sums[at];
    return (sb_coco_precision){total / (OVERLAPS * classes), sums[OVERLAP_50] / classes, sums[OVERLAP_75] / classes};
}

static sb_status evaluate(sb_arena *arena, const sb_coco *truth, const sb_detection *detections, int64_t count,
                          sb_coco_precision *precision) {
    int64_t *wanted = sb_arena_allocate(arena, truth->class_count, sizeof *wanted), most_boxes = 0;
    if (!wanted)
        return SB_NO_MEMORY;
    for (const sb_coco_image *image = truth->images; image < truth->images + truth->image_count; image++) {
        most_boxes = sb_max(most_boxes, image->box_count);
        for (int64_t i = 0; i < image->box_count; i++)
            wanted[image->boxes[i].label] += !is_ignored(&image->boxes[i]);
    }
    target *targets = sb_arena_allocate(arena, most_boxes, sizeof *targets);
    outcome *outcomes = sb_arena_allocate(arena, count, sizeof *outcomes);
    if (!targets || !outcomes)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        outcomes[i].detection = &detections[i];
    match_all(truth, outcomes, count, targets);
    *precision = average(outcomes, count, wanted, truth->class_count);
    return SB_OK;
}

sb_status sb_coco_evaluate(const sb_coco *truth, const sb_detection *detections, int64_t count,
                           sb_coco_precision *precision) {
    SB_TRY(sb_check_detections(truth, detections, count));
    sb_arena arena = {0};
    sb_fpu_state found = sb_fpu_enter();
    sb_status status = evaluate(&arena, truth, detections, count, precision);
    sb_fpu_leave(found);
    sb_arena_release(&arena);
    return status;
}
