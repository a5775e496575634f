// Nearest-neighbour upsampling: each pixel becomes a square of them.
#include "engine/ops/ops.h"

typedef struct {
    int64_t scale;
} settings;

static const sb_field fields[] = {
    {"scale", SB_FIELD_INTEGER, offsetof(settings, scale), "2", .least = 1, .most = 16},
    {0},
};

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    const settings *self = node->settings;
    SB_TRY(sb_expect_image(node, inputs[0]));
    node->shape.size[0] *= self->scale;
    node->shape.size[1] *= self->scale;
    return SB_OK;
}

// The large image as scale x scale small ones, each with one pixel of every square.
static sb_value interleaved(const sb_layer *layer, sb_value large) {
    int64_t scale = ((const settings *)layer->node->settings)->scale;
    const int64_t *small = layer->in[0].tensor.shape.size;
    sb_value squares = sb_reshaped(large, SB_SHAPE(small[0], small[1], scale, small[2], scale, small[3]));
    return sb_permuted(squares, (const int[]){2, 4, 0, 1, 3, 5});
}

static void forward(sb_layer *layer) {
    sb_value y = sb_new_output(layer);
    sb_map_into(layer->program, SB_FORMULA_copy, SB_LIST(layer->in[0]), NULL, SB_LIST(interleaved(layer, y)));
    sb_layer_output(layer, y);
}

static sb_value nth_image(sb_value images, int64_t index) {
    const int64_t *size = images.tensor.shape.size;
    sb_value image = images;
    image.offset += index / size[1] * images.tensor.stride[0] + index % size[1] * images.tensor.stride[1];
    image.tensor.shape = SB_SHAPE(size[2], size[3], size[4], size[5]);
    memcpy(image.tensor.stride, images.tensor.stride + 2, 4 * sizeof *image.tensor.stride);
    return image;
}

// A square's gradients are added one by one, row after row. So few would leave a reduction's lanes empty.
static void backward(sb_layer *layer) {
    sb_value images = interleaved(layer, layer->out_gradient);
    sb_note_input(layer->program, layer->out_gradient);
    sb_value dx = sb_map(layer->program, SB_FORMULA_copy, SB_LIST(nth_image(images, 0)), NULL);
    for (int64_t i = 1; i < images.tensor.shape.size[0] * images.tensor.shape.size[1]; i++)
        sb_map_into(layer->program, SB_FORMULA_add, SB_LIST(dx, nth_image(images, i)), NULL, SB_LIST(dx));
    sb_layer_gradient(layer, 0, dx);
}

const sb_op sb_upsample_op = {
    "upsample", fields, sizeof(settings), "scale", .build = build, .forward = forward, .backward = backward};
