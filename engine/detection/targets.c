#include "engine/detection/targets.h"

#include "base/integers.h"

// An anchor's nearest box: the first of those that it overlaps most.
typedef struct {
    float overlap;
    int32_t box;
    bool is_claimed; // some box has no anchor that overlaps it more
} match;

typedef struct {
    int64_t first, end;
} cells;

// Those whose anchors may reach into a box. Looking at no others makes matching linear in the anchors and the boxes.
static cells cells_near(float start, float end, float reach, int64_t stride, int64_t count) {
    return (cells){sb_max((int64_t)(start - reach) / stride, 0), sb_min((int64_t)(end + reach) / stride + 1, count)};
}

// Returns the box's largest overlap in the level. With that of all levels as `largest`, it claims the anchors that tie.
static float visit_level(const sb_level *level, int64_t shapes, sb_box box, int32_t number, float largest,
                         match *matches) {
    float found = 0;
    for (int64_t shape = 0; shape < shapes; shape++) {
        cells rows = cells_near(box.y0, box.y1, level->half_height[shape], level->row_stride, level->rows);
        cells columns = cells_near(box.x0, box.x1, level->half_width[shape], level->column_stride, level->columns);
        for (int64_t row = rows.first; row < rows.end; row++) {
            for (int64_t column = columns.first; column < columns.end; column++) {
                match *anchor = &matches[level->first + (row * level->columns + column) * shapes + shape];
                float overlap = sb_box_overlap(box, sb_anchor_at(level, row, column, shape));
                if (overlap > anchor->overlap)
                    *anchor = (match){overlap, number, anchor->is_claimed};
                anchor->is_claimed |= overlap > 0 && overlap == largest;
                found = overlap > found ? overlap : found;
            }
        }
    }
    return found;
}

static void match_box(const sb_anchors *anchors, sb_box box, int32_t number, match *matches) {
    float in_level[SB_LEVELS], largest = 0;
    for (int i = 0; i < SB_LEVELS; i++) {
        in_level[i] = visit_level(&anchors->levels[i], anchors->shapes, box, number, 0, matches);
        largest = in_level[i] > largest ? in_level[i] : largest;
    }
    for (int i = 0; i < SB_LEVELS; i++)
        if (in_level[i] == largest)
            visit_level(&anchors->levels[i], anchors->shapes, box, number, largest, matches);
}

static void set_targets(const sb_anchors *anchors, const sb_match_settings *settings, const sb_labelled_box *boxes,
                        const match *matches, sb_target *targets) {
    int64_t matched = 0;
    for (const sb_level *level = anchors->levels; level < anchors->levels + SB_LEVELS; level++) {
        for (int64_t i = 0; i < level->count; i++) {
            const match *anchor = &matches[level->first + i];
            sb_target *target = &targets[level->first + i];
            *target = (sb_target){anchor->overlap < (float)settings->background ? SB_BACKGROUND : SB_IGNORED};
            if (anchor->overlap < (float)settings->foreground && !anchor->is_claimed)
                continue;
            target->label = boxes[anchor->box].label;
            sb_encode_box(boxes[anchor->box].box, sb_nth_anchor(anchors, level, i), target->offsets);
            matched++;
        }
    }
    for (int64_t i = 0; i < anchors->count; i++)
        targets[i].divisor = (float)sb_max(matched, 1);
}

sb_status sb_match_anchors(const sb_anchors *anchors, const sb_match_settings *settings, const sb_labelled_box *boxes,
                           int64_t box_count, sb_target *targets) {
    match *matches = sb_allocate(anchors->count, sizeof *matches);
    if (!matches)
        return SB_NO_MEMORY;
    for (int32_t number = 0; number < box_count; number++)
        if (boxes[number].label >= 0)
            match_box(anchors, boxes[number].box, number, matches);
    set_targets(anchors, settings, boxes, matches, targets);
    sb_free(matches);
    return SB_OK;
}
