"""LSTM, GRU and plain recurrent layers, step by step in ordinary ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

State = tuple[Tensor, ...]  # the output comes first
# Takes the input's share of the gates, the state's share, and the state.
Cell = Callable[[Tensor, Tensor, State], State]


def _lstm(from_input: Tensor, from_state: Tensor, state: State) -> State:
    admit, keep, news, show = (from_input + from_state).chunk(4, -1)
    memory = keep.sigmoid() * state[1] + admit.sigmoid() * news.tanh()
    return show.sigmoid() * memory.tanh(), memory


def _gru(from_input: Tensor, from_state: Tensor, state: State) -> State:
    (input_reset, input_keep, input_news), (reset, keep, news) = from_input.chunk(3, -1), from_state.chunk(3, -1)
    news = (input_news + (input_reset + reset).sigmoid() * news).tanh()
    return (news + (input_keep + keep).sigmoid() * (state[0] - news),)


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda from_input, from_state, state: ((from_input + from_state).tanh(),),
    "rnn_relu": lambda from_input, from_state, state: ((from_input + from_state).relu(),),
}


class _Weights(NamedTuple):
    input: Tensor
    state: Tensor
    input_bias: Tensor | None = None
    state_bias: Tensor | None = None
    projection: Tensor | None = None


def _sweep(
    cell: Cell, rows: Tensor, sizes: list[int], start: State, weights: _Weights, backwards: bool
) -> tuple[Tensor, State]:
    """One layer in one direction. `sizes` are how many sequences have each step; the longest come first."""
    steps, state, outputs = linear(rows, weights.input, weights.input_bias).split(sizes), start, []
    for step in reversed(steps) if backwards else steps:
        count, is_whole = len(step), len(step) == len(state[0])
        active = state if is_whole else tuple(each[:count] for each in state)
        active = cell(step, linear(active[0], weights.state, weights.state_bias), active)
        if weights.projection is not None:
            active = (linear(active[0], weights.projection), *active[1:])
        state = active if is_whole else tuple(torch.cat([new, old[count:]]) for new, old in zip(active, state))
        outputs.append(active[0])
    return torch.cat(outputs[::-1] if backwards else outputs), state


def _packed(
    cell: Cell, rows: Tensor, batch_sizes: Tensor | list[int], start: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor], has_biases: bool, layers: int, dropout: float, train: bool, bidirectional: bool,
) -> State:  # fmt: skip
    sizes = batch_sizes if isinstance(batch_sizes, list) else batch_sizes.tolist()
    if not sizes:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
    starts = list(zip(*(each.unbind() for each in ([start] if isinstance(start, Tensor) else start))))
    share = len(parameters) // (layers * (1 + bidirectional))
    ends: list[State] = []
    for layer in range(layers):
        rows, outputs = torch.dropout(rows, dropout, train) if layer else rows, []
        for backwards in (False, True)[: 1 + bidirectional]:
            own = list(parameters[len(ends) * share :][:share])
            weights = _Weights(*(own if has_biases else [*own[:2], None, None, *own[2:]]))
            output, end = _sweep(cell, rows, sizes, starts[len(ends)], weights, backwards)
            outputs.append(output)
            ends.append(end)
        rows = torch.cat(outputs, 1) if bidirectional else outputs[0]
    return (rows, *map(torch.stack, zip(*ends)))


def _padded(cell: Cell, x: Tensor, *arguments: Any) -> State:
    *arguments_of_packed, batch_first = arguments
    x = x.transpose(0, 1) if batch_first else x
    rows, *ends = _packed(cell, x.flatten(0, 1), [x.size(1)] * len(x), *arguments_of_packed)
    output = rows.view(len(x), x.size(1), rows.size(1))
    return (output.transpose(0, 1) if batch_first else output, *ends)


def _single_step(cell: Cell, x: Tensor, start: Tensor | Sequence[Tensor], *parameters: Any) -> Tensor | State:
    weights, state = _Weights(*parameters), (start,) if isinstance(start, Tensor) else tuple(start)
    if any(len(each) != len(x) for each in state):
        raise RuntimeError(f"Input batch size {len(x)} doesn't match hidden0 batch size {len(state[0])}")
    from_input = linear(x, weights.input, weights.input_bias)
    state = cell(from_input, linear(state[0], weights.state, weights.state_bias), state)
    return state[0] if isinstance(start, Tensor) else state


def composites() -> dict[str, Callable[..., Any]]:
    forms: dict[str, Callable[..., Any]] = {"{}.input": _padded, "{}.data": _packed, "{}_cell": _single_step}
    return {
        form.format(name): functools.partial(run, cell) for name, cell in _CELLS.items() for form, run in forms.items()
    }
