"""The ops that stay with PyTorch. All others go to a rule or a decomposition, or are refused."""

from __future__ import annotations

from typing import Any

import torch

from .._torch.keys import full_name
from .._torch.plans import is_of_interest, is_view

# These move, pick or compare values, or give a result that needs no rounding. Of equal extremes, `max.dim`, `argmax`
# and the max pools take the first on every device.
_EXACT = frozenset(
    """
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided zeros zeros_like new_zeros ones ones_like
    new_ones full full_like new_full scalar_tensor eye fill zero tril_indices triu_indices from_file
    _new_zeros_with_same_feature_meta

    t transpose squeeze unsqueeze as_strided

    clone _to_copy _copy_from _copy_from_and_resize _lazy_clone _reshape_copy lift lift_fresh_copy resize resize_as set
    _resize_output cat stack _stack _chunk_cat repeat repeat_interleave flip roll rot90 tril triu diag_embed block_diag
    pixel_shuffle pixel_unshuffle channel_shuffle native_channel_shuffle im2col constant_pad_nd reflection_pad1d
    reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d complex conj_physical
    _conj_physical _pack_padded_sequence _cudnn_rnn_flatten_weight

    index _unsafe_index index_select gather take embedding masked_select masked_fill masked_scatter
    masked_scatter_backward index_fill where nonzero nonzero_static select_backward slice_backward diagonal_backward
    select_scatter slice_scatter diagonal_scatter as_strided_scatter

    eq ne lt le gt ge equal isnan isinf isneginf isposinf isin signbit logical_and logical_or logical_xor logical_not
    all any _is_all_true _is_any_true count_nonzero argmax argmin max.dim max.dim_max min.dim min.dim_min cummax cummin
    _cummax_helper _cummin_helper bucketize searchsorted unique_consecutive unique_dim_consecutive
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d

    neg sign copysign floor ceil trunc frac round.default round.out nan_to_num nextafter heaviside
    frexp _local_scalar_dense
    """.split()
)
# These only call other ops, as long as they have no kernel for a device.
_WRAPPERS = frozenset(
    """
    rand rand_like randn randn_like randint randint_like randperm arange linspace bernoulli index_put _unsafe_index_put
    _index_put_impl softmax log_softmax linear convolution
    allclose _trilinear _euclidean_dist dist affine_grid_generator hann_window hamming_window bartlett_window
    blackman_window
    """.split()
)


def has_kernel(name: str, *keys: str) -> bool:
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys)


def stays_with_pytorch(schema: Any) -> bool:
    """The ops that such an op calls still come to us."""
    namespace, _, short = schema.name.partition("::")
    name = full_name(schema)
    if namespace in ("prims", "samebits", "_c10d_functional") or not is_of_interest(schema):
        return True
    has_device_kernel = has_kernel(name, "CPU", "CUDA")
    if not has_device_kernel and has_kernel(name, "CompositeImplicitAutograd"):
        return True
    if namespace != "aten":
        return False
    base = short.removesuffix("_")
    is_copy_of_view = base.endswith("_copy") and _names_view(base.removesuffix("_copy"))
    if is_copy_of_view or base in _EXACT or f"{base}.{schema.overload_name or 'default'}" in _EXACT:
        return True
    return base in _WRAPPERS and not has_device_kernel


def _names_view(name: str) -> bool:
    return any(map(is_view, torch._C._jit_get_schemas_for_operator(f"aten::{name}")))
