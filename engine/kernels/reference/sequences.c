// Sparse products and scans: chains whose terms are taken strictly in turn.
#include <math.h>

#include "engine/kernels/reference/reference.h"

void sb_reference_sparse_product(const sb_launch *launch) {
    const sb_tensor *starts = &launch->in[0], *places = &launch->in[1], *weights = &launch->in[2];
    const sb_tensor *source = &launch->in[3], *result = &launch->out[0];
    int64_t rows = result->shape.size[1], columns = result->shape.size[2], height = source->shape.size[1];
    for (int64_t index = 0; index < sb_shape_count(&result->shape); index++) {
        int64_t group = index / columns / rows, row = index / columns % rows;
        float sum = 0;
        for (int64_t entry = *sb_integer_at(starts, row); entry < *sb_integer_at(starts, row + 1); entry++) {
            int64_t place = *sb_integer_at(places, entry);
            sum = fmaf(*sb_float_at(weights, entry),
                       *sb_float_at(source, (group * height + place) * columns + index % columns), sum);
        }
        *sb_float_at(result, index) = sum;
    }
}

void sb_reference_scan(const sb_launch *launch) {
    const sb_tensor *terms = &launch->in[0], *result = &launch->out[0];
    const int64_t *size = terms->shape.size, *from = terms->stride, *to = result->stride;
    for (int64_t group = 0; group < size[0]; group++) {
        for (int64_t column = 0; column < size[2]; column++) {
            const float *in = (const float *)terms->data + group * from[0] + column * from[2];
            float *out = (float *)result->data + group * to[0] + column * to[2];
            double value = launch->combine == SB_SUM ? 0 : 1;
            for (int64_t i = 0; i < size[1]; i++) {
                value = launch->combine == SB_SUM ? value + in[i * from[1]] : value * in[i * from[1]];
                out[i * to[1]] = (float)value;
            }
        }
    }
}
