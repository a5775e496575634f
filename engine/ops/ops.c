#include "engine/ops/ops.h"

#include <math.h>

const sb_op *const sb_layer_ops[] = {
    &sb_conv_op,     &sb_linear_op,          &sb_batch_norm_op, &sb_frozen_batch_norm_op,
    &sb_relu_op,     &sb_hard_sigmoid_op,    &sb_hard_swish_op, &sb_max_pool_op,
    &sb_avg_pool_op, &sb_global_avg_pool_op, &sb_dropout_op,    &sb_flatten_op,
    &sb_add_op,      &sb_upsample_op,        &sb_gate_op,       NULL,
};

sb_status sb_expect_image(const sb_node *node, const sb_node *input) {
    if (input->shape.rank == 3)
        return SB_OK;
    return SB_FAIL_AT(node->origin, node->path, "needs an image, but '%s' gives a vector of %lld", input->name,
                      (long long)input->shape.size[0]);
}

sb_status sb_expect_vector(const sb_node *node, const sb_node *input) {
    if (input->shape.rank == 1)
        return SB_OK;
    return SB_FAIL_AT(
        node->origin, node->path,
        "needs a vector, but '%s' gives an image of %s (rows, columns, channels); put 'flatten' after that",
        input->name, sb_shape_format(&input->shape).text);
}

sb_status sb_fit_window(sb_node *node, const sb_node *input, const sb_geometry *geometry) {
    SB_TRY(sb_expect_image(node, input));
    for (int axis = 0; axis < 2; axis++) {
        node->shape.size[axis] = sb_window_positions(geometry, axis, input->shape.size[axis]);
        if (node->shape.size[axis] == 0)
            return SB_FAIL_AT(
                sb_schema_place(node->origin, "kernel"), node->path,
                "a kernel of %lldx%lld does not fit the %lldx%lld image that '%s' gives; make it smaller, "
                "or add padding",
                (long long)geometry->size[0], (long long)geometry->size[1], (long long)input->shape.size[0],
                (long long)input->shape.size[1], input->name);
    }
    return SB_OK;
}

void sb_declare_weight_and_bias(sb_node *node, sb_shape weight, bool with_bias) {
    double inputs = 1;
    for (int axis = 1; axis < weight.rank; axis++)
        inputs *= (double)weight.size[axis];
    sb_start start = {SB_START_UNIFORM, 1 / sqrt(inputs)};
    sb_declare(node, (sb_parameter){.name = "weight", .shape = weight, .start = start});
    if (with_bias)
        sb_declare(node, (sb_parameter){.name = "bias", .shape = SB_SHAPE(weight.size[0]), .start = start});
}
