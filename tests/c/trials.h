// Random launches of each primitive, on random shapes and strides, and a way to hold a backend to the reference on
// them.
#pragma once

#include "tests/c/support.h"

typedef struct {
    sb_launch launch;
    int64_t span[SB_MAX_OUTPUTS];
    bool special; // put in NaNs, infinities, zeros and denormals
    bool tidy;    // sizes in fours and tensors without gaps, as a GPU's wide loads and the vendors' libraries want them
} trial;

typedef void maker(trial *self, int index);
maker make_product, make_convolution, make_depthwise, make_map, make_reduction, make_window, make_gather, make_draws;
maker make_planar_convolution, make_sparse_product, make_scan;
void product_of(trial *self, int64_t groups, int64_t m, int64_t n, int64_t k); // 0 groups for plain matrices
void release_trial(trial *self);

typedef struct {
    const sb_backend *backend;
    const sb_choice *wish;
} contender;

typedef struct {
    maker *make;
    int first, end;  // of the trials' numbers
    float tolerance; // 0 for the same bits
    bool tidy;
} course;

// Everything outside the outputs' elements must stay as it was. Returns how many ran on kernels that are not exact.
int hold_to(const sb_backend *oracle, const contender *contenders, int count, course trials);
