// Pooling windows and gathers. Their gradients are gathers too: each input element collects what it is owed.
#include <math.h>

#include "engine/kernels/reference/reference.h"
#include "engine/kernels/window_bounds.h"

void sb_reference_window(const sb_launch *launch) {
    const sb_tensor *image = &launch->in[0], *result = &launch->out[0];
    const int64_t *size = image->shape.size;
    for (int64_t index = 0; index < sb_shape_count(&result->shape); index++) {
        sb_pixel out = sb_pixel_of(result, index), in = out;
        sb_span rows = sb_window_span(&launch->geometry, 0, out.row, size[1]);
        sb_span columns = sb_window_span(&launch->geometry, 1, out.column, size[2]);
        float sum = 0, largest = -INFINITY;
        int64_t position = rows.first * size[2] + columns.first;
        for (in.row = rows.first; in.row < rows.end; in.row++) {
            for (in.column = columns.first; in.column < columns.end; in.column++) {
                float value = sb_read_pixel(image, in);
                sum += value;
                if (value > largest || isnan(value)) {
                    largest = value;
                    position = in.row * size[2] + in.column;
                }
            }
        }
        if (launch->combine == SB_MAXIMUM) {
            *sb_float_at(result, index) = largest;
            *sb_integer_at(&launch->out[1], index) = (int32_t)position;
        } else {
            *sb_float_at(result, index) = sum / sb_window_divisor(launch, &image->shape, out.row, out.column);
        }
    }
}

void sb_reference_window_gradient(const sb_launch *launch) {
    const sb_tensor *gradient = &launch->in[0], *positions = &launch->in[1], *image = &launch->out[0];
    for (int64_t index = 0; index < sb_shape_count(&image->shape); index++) {
        sb_pixel in = sb_pixel_of(image, index), out = in;
        sb_span rows = sb_windows_over(&launch->geometry, 0, in.row, gradient->shape.size[1]);
        sb_span columns = sb_windows_over(&launch->geometry, 1, in.column, gradient->shape.size[2]);
        int64_t position = in.row * image->shape.size[2] + in.column;
        float sum = 0;
        for (out.row = rows.first; out.row < rows.end; out.row++) {
            for (out.column = columns.first; out.column < columns.end; out.column++) {
                if (launch->combine != SB_MAXIMUM)
                    sum += sb_read_pixel(gradient, out) / sb_window_divisor(launch, &image->shape, out.row, out.column);
                else if (((const int32_t *)positions->data)[sb_pixel_offset(positions, out)] == position)
                    sum += sb_read_pixel(gradient, out);
            }
        }
        *sb_float_at(image, index) = sum;
    }
}

void sb_reference_gather(const sb_launch *launch) {
    const sb_tensor *source = &launch->in[0], *columns = &launch->in[1];
    int64_t width = source->shape.size[1], picks = columns->shape.size[1];
    for (int64_t index = 0; index < sb_shape_count(&columns->shape); index++) {
        int32_t column = *sb_integer_at(columns, index);
        *sb_float_at(&launch->out[0], index) =
            column >= 0 && column < width ? *sb_float_at(source, index / picks * width + column) : NAN;
    }
}

void sb_reference_gather_gradient(const sb_launch *launch) {
    const sb_tensor *columns = &launch->in[1], *source = &launch->out[0];
    int64_t width = source->shape.size[1], picks = columns->shape.size[1];
    for (int64_t index = 0; index < sb_shape_count(&source->shape); index++) {
        float sum = 0;
        for (int64_t pick = index / width * picks, end = pick + picks; pick < end; pick++)
            if (*sb_integer_at(columns, pick) == index % width)
                sum += *sb_float_at(&launch->in[0], pick);
        *sb_float_at(source, index) = sum;
    }
}
