#include "tests/c/oracle.h"

#include <math.h>
#include <stddef.h>

static int64_t count(const oracle_case *c) {
    return c->samples * c->rows * c->columns * c->channels;
}

static int64_t positions(const oracle_case *c, int axis) {
    int64_t size = axis ? c->columns : c->rows;
    return (size + 2 * c->padding[axis] - c->dilation[axis] * (c->kernel[axis] - 1) - 1) / c->stride[axis] + 1;
}

// The pixel under tap `tap` of the window at `position`, counted over all samples; NULL in the padding.
static const double *under(const oracle_case *c, int64_t position, int64_t tap) {
    int64_t down = positions(c, 0), across = positions(c, 1);
    int64_t row = position / across % down * c->stride[0] + tap / c->kernel[1] * c->dilation[0] - c->padding[0];
    int64_t column = position % across * c->stride[1] + tap % c->kernel[1] * c->dilation[1] - c->padding[1];
    if (row < 0 || row >= c->rows || column < 0 || column >= c->columns)
        return NULL;
    return c->x + ((position / across / down * c->rows + row) * c->columns + column) * c->channels;
}

int64_t oracle_conv(const oracle_case *c, double *y) {
    int64_t pixels = c->samples * positions(c, 0) * positions(c, 1), taps = c->kernel[0] * c->kernel[1];
    int64_t seen = c->channels / c->groups;
    for (int64_t i = 0; i < pixels * c->outputs; i++)
        y[i] = c->bias ? c->parameter[1][i % c->outputs] : 0;
    for (int64_t position = 0; position < pixels; position++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const double *pixel = under(c, position, tap);
            for (int64_t out = 0; pixel && out < c->outputs; out++)
                for (int64_t in = 0; in < seen; in++)
                    y[position * c->outputs + out] += c->parameter[0][(out * taps + tap) * seen + in] *
                                                      pixel[out * c->groups / c->outputs * seen + in];
        }
    }
    return pixels * c->outputs;
}

int64_t oracle_linear(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < c->samples * c->outputs; i++) {
        y[i] = c->bias ? c->parameter[1][i % c->outputs] : 0;
        for (int64_t in = 0; in < c->channels; in++)
            y[i] += c->x[i / c->outputs * c->channels + in] * c->parameter[0][i % c->outputs * c->channels + in];
    }
    return c->samples * c->outputs;
}

void oracle_moments(const oracle_case *c, int64_t channel, double *mean, double *variance) {
    double n = (double)count(c) / (double)c->channels;
    *mean = *variance = 0;
    for (int64_t i = channel; i < count(c); i += c->channels)
        *mean += c->x[i] / n;
    for (int64_t i = channel; i < count(c); i += c->channels)
        *variance += (c->x[i] - *mean) * (c->x[i] - *mean) / n;
}

int64_t oracle_batch_norm(const oracle_case *c, double *y) {
    for (int64_t channel = 0; channel < c->channels; channel++) {
        double mean, variance;
        oracle_moments(c, channel, &mean, &variance);
        for (int64_t i = channel; i < count(c); i += c->channels)
            y[i] = (c->x[i] - mean) / sqrt(variance + c->eps) * c->parameter[0][channel] + c->parameter[1][channel];
    }
    return count(c);
}

int64_t oracle_frozen_batch_norm(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < count(c); i++) {
        int64_t channel = i % c->channels;
        y[i] =
            (c->x[i] - c->parameter[2][channel]) / sqrt(c->parameter[3][channel] + c->eps) * c->parameter[0][channel] +
            c->parameter[1][channel];
    }
    return count(c);
}

int64_t oracle_hard_sigmoid(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < count(c); i++)
        y[i] = c->x[i] <= -3 ? 0 : c->x[i] >= 3 ? 1 : c->x[i] / 6 + 0.5;
    return count(c);
}

int64_t oracle_hard_swish(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < count(c); i++)
        y[i] = c->x[i] <= -3 ? 0 : c->x[i] >= 3 ? c->x[i] : c->x[i] * (c->x[i] + 3) / 6;
    return count(c);
}

int64_t oracle_gate(const oracle_case *c, double *y) {
    int64_t sample_size = c->rows * c->columns * c->channels;
    for (int64_t i = 0; i < count(c); i++)
        y[i] = c->x[i / sample_size * c->channels + i % c->channels] * c->second[i];
    return count(c);
}

int64_t oracle_relu(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < count(c); i++)
        y[i] = fmax(c->x[i], 0);
    return count(c);
}

static int64_t pool(const oracle_case *c, double *y, bool maximum) {
    int64_t total = c->samples * positions(c, 0) * positions(c, 1) * c->channels;
    for (int64_t i = 0; i < total; i++) {
        double largest = -INFINITY, sum = 0, terms = 0;
        for (int64_t tap = 0; tap < c->kernel[0] * c->kernel[1]; tap++) {
            const double *pixel = under(c, i / c->channels, tap);
            terms += pixel || c->count_padding;
            sum += pixel ? pixel[i % c->channels] : 0;
            largest = pixel ? fmax(largest, pixel[i % c->channels]) : largest;
        }
        y[i] = maximum ? largest : sum / terms;
    }
    return total;
}

int64_t oracle_max_pool(const oracle_case *c, double *y) {
    return pool(c, y, true);
}

int64_t oracle_avg_pool(const oracle_case *c, double *y) {
    return pool(c, y, false);
}

int64_t oracle_dropout(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < count(c); i++)
        y[i] = c->x[i] * c->mask[i];
    return count(c);
}

int64_t oracle_flatten(const oracle_case *c, double *y) {
    int64_t pixels = c->rows * c->columns;
    for (int64_t sample = 0; sample < c->samples; sample++)
        for (int64_t channel = 0; channel < c->channels; channel++)
            for (int64_t pixel = 0; pixel < pixels; pixel++)
                *y++ = c->x[(sample * pixels + pixel) * c->channels + channel];
    return count(c);
}

int64_t oracle_add(const oracle_case *c, double *y) {
    for (int64_t i = 0; i < count(c); i++)
        y[i] = c->x[i] + c->second[i];
    return count(c);
}

int64_t oracle_cross_entropy(const oracle_case *c, double *y) {
    *y = 0;
    for (int64_t sample = 0; sample < c->samples; sample++) {
        const double *scores = c->x + sample * c->channels;
        double sum = 0;
        for (int64_t i = 0; i < c->channels; i++)
            sum += exp(scores[i]);
        *y -= log(exp(scores[c->labels[sample]]) / sum) / (double)c->samples;
    }
    return 1;
}
