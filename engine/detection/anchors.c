#include "engine/detection/anchors.h"

#include <math.h>

#include "base/integers.h"
#include "engine/math/host.h"

// A decoded box is at most this many times its anchor, so that an untrained head cannot overflow.
static const double most_stretch = 1000.0 / 16;

// Half of it, in whole pixels: a tie goes to the even number, as adding 1.5 * 2^23 has it.
static float half_of(float length) {
    return length < 2 ? 1 : length / 2 + 0x1.8p23F - 0x1.8p23F;
}

static void shape_anchors(const sb_anchor_settings *settings, int64_t size, sb_level *level) {
    for (int64_t shape = 0; shape < sb_anchor_shapes(settings); shape++) {
        double octaves = (double)(shape % settings->scales) / (double)settings->scales;
        float side = (float)(int64_t)((double)size * sb_exp64(octaves * sb_log64(2)));
        float tallness = sqrtf((float)settings->ratios.value[shape / settings->scales]);
        level->half_width[shape] = half_of(1 / tallness * side);
        level->half_height[shape] = half_of(tallness * side);
    }
}

sb_anchors sb_lay_anchors(const sb_anchor_settings *settings, int64_t rows, int64_t columns) {
    sb_anchors anchors = {.shapes = sb_anchor_shapes(settings)};
    for (int i = 0; i < SB_LEVELS; i++) {
        sb_level *level = &anchors.levels[i];
        level->rows = sb_divide_up(rows, 1 << (SB_FINEST_LEVEL + i));
        level->columns = sb_divide_up(columns, 1 << (SB_FINEST_LEVEL + i));
        // Less than 2^n where the last cell overhangs the canvas. Pretrained heads have learnt these.
        level->row_stride = rows / level->rows;
        level->column_stride = columns / level->columns;
        level->first = anchors.count;
        level->count = level->rows * level->columns * anchors.shapes;
        anchors.count += level->count;
        shape_anchors(settings, settings->size << i, level);
    }
    return anchors;
}

sb_box sb_nth_anchor(const sb_anchors *anchors, const sb_level *level, int64_t index) {
    int64_t cell = index / anchors->shapes;
    return sb_anchor_at(level, cell / level->columns, cell % level->columns, index % anchors->shapes);
}

static float area_of(sb_box box) {
    return (box.x1 - box.x0) * (box.y1 - box.y0);
}

static float shared_length(float a0, float a1, float b0, float b1) {
    return (a1 < b1 ? a1 : b1) - (a0 > b0 ? a0 : b0);
}

float sb_box_overlap(sb_box a, sb_box b) {
    float width = shared_length(a.x0, a.x1, b.x0, b.x1), height = shared_length(a.y0, a.y1, b.y0, b.y1);
    if (!(width > 0 && height > 0))
        return 0;
    float shared = width * height;
    return shared / (area_of(a) + area_of(b) - shared);
}

typedef struct {
    float centre, length;
} span;

static span span_of(float start, float end) {
    return (span){start + 0.5F * (end - start), end - start};
}

static void encode_span(span box, span anchor, float *shift, float *stretch) {
    *shift = (box.centre - anchor.centre) / anchor.length;
    *stretch = (float)sb_log64(box.length / anchor.length);
}

void sb_encode_box(sb_box box, sb_box anchor, float offsets[SB_OFFSETS]) {
    encode_span(span_of(box.x0, box.x1), span_of(anchor.x0, anchor.x1), &offsets[0], &offsets[2]);
    encode_span(span_of(box.y0, box.y1), span_of(anchor.y0, anchor.y1), &offsets[1], &offsets[3]);
}

static void decode_span(float shift, float stretch, span anchor, float *start, float *end) {
    double factor = sb_exp64(stretch);
    float centre = shift * anchor.length + anchor.centre;
    float half = 0.5F * ((float)(factor > most_stretch ? most_stretch : factor) * anchor.length);
    *start = centre - half;
    *end = centre + half;
}

sb_box sb_decode_box(const float offsets[SB_OFFSETS], sb_box anchor) {
    sb_box box;
    decode_span(offsets[0], offsets[2], span_of(anchor.x0, anchor.x1), &box.x0, &box.x1);
    decode_span(offsets[1], offsets[3], span_of(anchor.y0, anchor.y1), &box.y0, &box.y1);
    return box;
}
