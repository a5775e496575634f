"""Sums over ranks, in the tree that the engine adds its shards in. Gloo and NCCL only move the values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from ..rules import Uncovered, direct
from .arithmetic import add, divide

# As c10d::ReduceOp.
_SUM, _AVERAGE, _MINIMUM, _MAXIMUM = 0, 1, 3, 4

_MOVES = """
    broadcast_ allgather_ _allgather_base_ allgather_coalesced_ allgather_into_tensor_coalesced_ gather_ scatter_
    alltoall_ alltoall_base_ barrier monitored_barrier_ send recv_ recv_any_source_
"""
direct(" ".join(f"c10d::{name}" for name in _MOVES.split()))(lambda *args, **kwargs: NotImplemented)


def _tree_sum(terms: Sequence[Tensor]) -> Tensor:
    if len(terms) == 1:
        return terms[0]
    left = 1 << (len(terms) - 1).bit_length() - 1
    return add(_tree_sum(terms[:left]), _tree_sum(terms[left:]))


def _reduce_in_place(tensor: Tensor, group: Any, averages: bool) -> None:
    """Each rank adds up one slice for all, which moves as many bytes as a ring does."""
    ranks, count = group.size(), tensor.numel()
    sent = tensor.new_zeros(ranks, -(-count // ranks))
    sent.view(-1)[:count] = tensor.reshape(-1)
    received = torch.empty_like(sent)
    group.alltoall_base(received, sent, [], [], distributed.AllToAllOptions()).wait()
    own = _tree_sum(received.unbind())
    group.allgather([list(sent.unbind())], [divide(own, ranks) if averages else own]).wait()
    tensor.copy_(sent.view(-1)[:count].view(tensor.shape))


def _reduce(tensors: list[Tensor], boxed_group: Any, operation: Any) -> Any:
    """Gives the work, which is done; None for an extreme, which the library may take."""
    if not hasattr(distributed.Work, "boxed"):
        raise Uncovered("sums over ranks need a newer PyTorch")
    kind = operation.op()
    if kind in (_MINIMUM, _MAXIMUM):
        return None
    if kind not in (_SUM, _AVERAGE):
        raise Uncovered("it is neither a sum, a mean nor an extreme")
    for tensor in tensors:
        if tensor.numel():
            _reduce_in_place(tensor, distributed.ProcessGroup.unbox(boxed_group), kind == _AVERAGE)
    done = torch.futures.Future(devices=list({tensor.device for tensor in tensors if tensor.is_cuda}))
    done.set_result(tensors)
    return torch._C._distributed_c10d._create_work_from_future(done).boxed()


@direct("c10d::allreduce_")
def _all_reduce(tensors: list[Tensor], boxed_group: Any, operation: Any, *settings: Any) -> Any:
    work = _reduce(tensors, boxed_group, operation)
    return NotImplemented if work is None else (tensors, work)


@direct("c10d::reduce_")
def _reduce_to_one(tensors: list[Tensor], boxed_group: Any, operation: Any, root: int, *settings: Any) -> Any:
    receives = hasattr(distributed.Work, "boxed") and distributed.ProcessGroup.unbox(boxed_group).rank() == root
    work = _reduce(tensors if receives else [tensor.clone() for tensor in tensors], boxed_group, operation)
    return NotImplemented if work is None else work
