// Each op's forward pass in float64, straight from its definition in PyTorch's manual. It shares no code with the
// engine, and has no backward pass: gradients are checked against its finite differences.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t samples, rows, columns, channels; // of the input; a vector has 1 row and 1 column
    int64_t outputs;                          // channels or features
    int64_t kernel[2], stride[2], padding[2], dilation[2], groups;
    bool bias, count_padding;
    double eps;
    const float *mask; // dropout's, already scaled
    const int32_t *labels;

    double *x, *second, *parameter[4];
} oracle_case;

// Each returns the number of outputs that it wrote.
typedef int64_t oracle(const oracle_case *c, double *y);
oracle oracle_conv, oracle_linear, oracle_batch_norm, oracle_relu, oracle_max_pool, oracle_avg_pool, oracle_dropout,
    oracle_flatten, oracle_add, oracle_cross_entropy, oracle_frozen_batch_norm, oracle_hard_sigmoid, oracle_hard_swish,
    oracle_gate;

void oracle_moments(const oracle_case *c, int64_t channel, double *mean, double *variance);
