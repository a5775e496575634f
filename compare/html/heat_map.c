// How far each layer is apart in the steps that compare/html/columns.h chooses.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash_index.h"
#include "base/numbers.h"
#include "compare/html/columns.h"
#include "compare/html/tensor_pairs.h"

enum { MOST_ROWS = 4096 };

// A layer's measured tensors count as one. The largest of their sizes would often be that of a gradient which is all
// rounding, as a bias has in front of a batch norm.
typedef struct {
    double distance_squared, norm_squared;
    sb_tensor_gap gap; // the most telling
    bool in_run[2];
} cell;

typedef struct {
    sb_phase phase;
    const char *layer;
    cell *cells;
    bool differs, is_shared; // in some step
} row;

typedef struct {
    sb_arena arena;
    sb_columns columns;
    row *rows; // as they were met
    int64_t row_count;
    bool overflowed;
    sb_hash_index by_name;
    double medians[SB_PHASE_COUNT][SB_MOST_COLUMNS]; // of the tensors that were measured; 0 if none was
} heat_map;

// NULL if there is no room for it.
static row *find_row(heat_map *self, sb_phase phase, const char *layer) {
    uint64_t key = sb_hash_text(sb_hash_mix(phase), layer, strlen(layer));
    int64_t index = sb_hash_index_get(&self->by_name, key);
    if (index >= 0)
        return &self->rows[index];
    self->overflowed = self->row_count == MOST_ROWS;
    cell *cells = self->overflowed ? NULL : sb_arena_allocate(&self->arena, self->columns.count, sizeof *cells);
    if (!cells)
        return NULL;
    sb_hash_index_put(&self->by_name, key, self->row_count);
    self->rows[self->row_count] = (row){phase, sb_arena_copy(&self->arena, layer), cells};
    return &self->rows[self->row_count++];
}

static void enter(heat_map *self, int column, const sb_tensor_pair *pair) {
    row *found = find_row(self, pair->op->phase, pair->layer);
    if (!found)
        return;
    cell *at = &found->cells[column];
    for (int side = 0; side < 2; side++)
        at->in_run[side] |= pair->in_run[side];
    at->gap = pair->gap > at->gap ? pair->gap : at->gap;
    if (pair->gap == SB_MEASURED) {
        at->distance_squared += pair->size * pair->norm * pair->size * pair->norm;
        at->norm_squared += pair->norm * pair->norm;
    }
    found->is_shared |= at->in_run[0] && at->in_run[1];
    found->differs |= pair->gap != SB_SAME_BITS;
}

static int compare_sizes(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median_size(const sb_tensor_pairs *pairs, sb_phase phase, double *sizes) {
    size_t count = 0;
    for (const sb_tensor_pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++)
        if (pair->op->phase == phase && pair->gap == SB_MEASURED)
            sizes[count++] = pair->size;
    qsort(sizes, count, sizeof *sizes, compare_sizes);
    return count > 0 ? sizes[count / 2] : 0;
}

static sb_status fill_column(heat_map *self, const sb_subject *subject, int column, sb_arena *arena) {
    sb_tensor_pairs pairs;
    SB_TRY(sb_pair_tensors(subject->pair, self->columns.steps[column] - subject->shift, arena, &pairs));
    for (int64_t i = 0; i < pairs.count; i++)
        enter(self, column, &pairs.items[i]);
    double *sizes = sb_arena_allocate(arena, pairs.count, sizeof *sizes);
    if (!sizes)
        return SB_NO_MEMORY;
    for (sb_phase phase = 0; phase < SB_PHASE_COUNT; phase++)
        self->medians[phase][column] = median_size(&pairs, phase, sizes);
    return sb_arena_status(&self->arena);
}

// A sketch is good for no more than two digits.
static json_t *size_json(double size) {
    sb_number_text digits;
    snprintf(digits.text, sizeof digits.text, "%.1e", size);
    return sb_json_real(sb_parse_real(digits.text, &size) ? size : NAN);
}

static json_t *cell_json(const cell *at) {
    if (!at->in_run[0] || !at->in_run[1])
        return at->in_run[0] ? json_string("a") : at->in_run[1] ? json_string("b") : json_null();
    if (at->gap == SB_SAME_BITS)
        return json_integer(0);
    if (at->gap == SB_NOT_FINITE_APART)
        return json_string("nan");
    double size = at->norm_squared > 0 ? sqrt(at->distance_squared / at->norm_squared) : 0;
    return isfinite(size) && size > 0 ? size_json(size) : json_string("?");
}

// A finding may name a parameter of the layer, and a line of source.
static const row *row_of_finding(heat_map *self, const sb_finding *finding) {
    const row *best = NULL;
    for (const row *item = self->rows; finding->where && item < self->rows + self->row_count; item++) {
        bool holds = item->phase == finding->phase && sb_starts_with(finding->where, item->layer) &&
                     (!*item->layer || strchr(". ", finding->where[strlen(item->layer)]));
        if (holds && item->differs && (!best || strlen(item->layer) > strlen(best->layer)))
            best = item;
    }
    return best;
}

// Set-up and evaluation have few steps, so their rows are all but empty. A checkpoint that one run saves makes
// hundreds.
static bool is_clutter(const row *item) {
    return item->phase == SB_PHASE_SETUP ? !item->differs || !item->is_shared
                                         : item->phase == SB_PHASE_EVALUATION && !item->is_shared;
}

static json_t *rows_json(const heat_map *self, const row *root) {
    json_t *rows = json_array();
    for (sb_phase phase = 0; phase < SB_PHASE_COUNT; phase++) {
        for (const row *item = self->rows; item < self->rows + self->row_count; item++) {
            if (item->phase != phase || (item != root && is_clutter(item)))
                continue;
            json_t *cells = json_array();
            for (int column = 0; column < self->columns.count; column++)
                cells = sb_json_append(cells, cell_json(&item->cells[column]));
            json_t *object = json_pack("{s:s, s:o, s:o}", "phase", sb_phase_names[phase], "layer",
                                       sb_json_text(item->layer), "cells", cells);
            rows = sb_json_append(rows, item == root ? sb_json_set(object, "is_root", json_true()) : object);
        }
    }
    return rows;
}

static json_t *medians_json(const heat_map *self) {
    json_t *object = json_object();
    for (sb_phase phase = 0; phase < SB_PHASE_COUNT; phase++) {
        json_t *points = json_array();
        for (int column = 0; column < self->columns.count; column++)
            if (self->medians[phase][column] > 0)
                points = sb_json_append(points, json_pack("[I, o]", (json_int_t)self->columns.steps[column],
                                                          size_json(self->medians[phase][column])));
        if (!points || json_array_size(points) > 0)
            object = sb_json_set(object, sb_phase_names[phase], points);
        else
            json_decref(points);
    }
    return object;
}

static sb_status make(heat_map *self, const sb_subject *subject, json_t *figures) {
    SB_TRY(sb_choose_columns(subject, &self->columns));
    if (self->columns.count == 0)
        return SB_OK;
    self->rows = sb_arena_allocate(&self->arena, MOST_ROWS, sizeof(row));
    if (!self->rows)
        return SB_NO_MEMORY;
    SB_TRY(sb_hash_index_make(&self->arena, MOST_ROWS, &self->by_name));
    json_t *steps = json_array();
    sb_status status = SB_OK;
    for (int column = 0; column < self->columns.count && status == SB_OK; column++) {
        sb_arena arena = {0};
        status = fill_column(self, subject, column, &arena);
        sb_arena_release(&arena);
        steps = sb_json_append(steps, json_integer(self->columns.steps[column]));
    }
    const row *root = subject->parting >= 0 ? row_of_finding(self, subject->pair->findings) : NULL;
    json_t *object = json_pack("{s:o, s:o, s:b, s:o}", "steps", steps, "rows", rows_json(self, root), "has_all_rows",
                               !self->overflowed, "medians", medians_json(self));
    return json_object_set_new(figures, "heat_map", object) == 0 ? status : SB_FAIL_MEMORY();
}

sb_status sb_add_heat_map(const sb_subject *subject, json_t *figures) {
    heat_map self = {0};
    sb_status status = subject->pair ? make(&self, subject, figures) : SB_OK;
    sb_arena_release(&self.arena);
    return status;
}
