"""What a run leaves behind beside its steps: averages of the weights, files that it saves, and its final model.

Each becomes a result, and so is compared where both runs have it.
"""

from __future__ import annotations

import collections
import hashlib
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._patches import Function
from .._trace import MODEL, OPTIMIZER, Value, hash_text, pool
from .dumps import bytes_of
from .trees import children, node_of

if TYPE_CHECKING:
    from .watcher import Watcher


def _state_of(model: Any) -> Iterator[tuple[str, Any]]:
    """As state_dict, whose hooks may compute or communicate."""
    for path, module in model.named_modules():
        transient = getattr(module, "_non_persistent_buffers_set", ())
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None and name not in transient and "Uninitialized" not in type(tensor).__name__:
                yield f"{path}.{name}".lstrip("."), tensor


def _named_tensors(item: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each by the key that is nearest to it."""
    if isinstance(item, torch.Tensor):
        yield name, item
    elif isinstance(item, torch.nn.Module):
        yield from _state_of(item)
    elif depth < 8:
        inner = item.items() if isinstance(item, Mapping) else ((name, each) for each in children(item) or ())
        for key, each in inner:
            yield from _named_tensors(each, key if isinstance(key, str) else name, depth + 1)


class _Remains:
    """What is left of a model that the program has let go of, without its gradients."""

    def __init__(self, model: Any) -> None:
        self._parameters = [each.detach() for each in model.parameters() if "Uninitialized" not in type(each).__name__]
        # A buffer may be replaced in every step.
        self._buffers = [(each._buffers, getattr(each, "_non_persistent_buffers_set", ())) for each in model.modules()]

    def tensors(self) -> list[Any]:
        named = (item for buffers, transient in self._buffers for item in buffers.items() if item[0] not in transient)
        return self._parameters + [buffer for _, buffer in named if buffer is not None]


class Outcomes:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._memory, self._results = watcher, watcher.memory, watcher.results
        self._copies: dict[tuple[Any, ...], tuple[Value, str, str]] = {}  # by storage and view
        self._weights: list[Any] = []  # aliases of the last step's
        self._models: dict[int, tuple[Any, _Remains]] = {}
        recording = watcher.recording
        recording.patches.wrap(torch, "save", self._save)
        recording.after_import(
            "safetensors.torch", lambda found: recording.patches.wrap(found, "save_file", self._save)
        )

    def note_op(
        self, op: str, inputs: Sequence[Value], tensors: Sequence[Any], outputs: Sequence[Value], source: str
    ) -> None:
        """Of one outside modules and optimizers. Before the first step, a model may yet be thrown away."""
        shapes = [value.shape.partition("[")[2] for value in inputs if value.is_weight]
        if not shapes or self._watcher.steps.step < 0:
            return
        for tensor, value in zip(tensors, outputs):
            is_copy = tensor.is_floating_point() and not node_of(tensor) and value.shape.partition("[")[2] in shapes
            if is_copy and (found := self._memory.find(tensor)):
                value.is_weight = True
                self._copies[found] = (value, op, source)

    def conclude_copies(self) -> None:
        """A result for each line that has written some that are still there."""
        by_site = collections.defaultdict(list)
        for (block, view), (value, op, source) in self._copies.items():
            if block.is_alive() and block.get(view) is value:
                by_site[op, source].append(value)
        self._copies = {}
        for (op, source), values in by_site.items():
            self._results.add(
                pool(hash_text(op + value.shape) for value in values), "copy", source, values, ordered=False
            )

    def note_weights(self, weights: Sequence[Any]) -> None:
        self._weights += [weight.detach() for weight in weights]

    def note_model(self, model: Any) -> None:
        known = self._models.get(id(model))
        if known is None or known[0]() is not model:
            self._models = {key: each for key, each in self._models.items() if each[0]() is not None}
            self._models[id(model)] = weakref.ref(model), _Remains(model)

    def begin_step(self) -> None:
        self._weights = []

    def let_go(self) -> None:
        """Or the last fold's model could not be freed."""
        self._weights, self._models = [], {}

    def conclude_run(self) -> str:
        """Gives a digest of the last step's weights, in any order. SHA-256 owes nothing to the fingerprints."""
        for value in self._memory.verify(self._weights):
            self._watcher.recording.trace.add("weight", value.owner, "", (value,), phase=OPTIMIZER)
        for reference, remains in self._models.values():
            model = reference()
            for value in self._memory.verify(
                remains.tensors() if model is None else [each for _, each in _state_of(model)]
            ):
                self._results.add(hash_text(f"final {value.shape}"), value.owner, "", (value,))
        plain = (each for each in self._weights if type(each) is torch.Tensor and each.layout == torch.strided)
        digests = sorted(hashlib.sha256(bytes_of(weight)).digest() for weight in plain if not weight.is_meta)
        return hashlib.sha256(b"".join(digests)).hexdigest() if digests else ""

    def _save(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if args and not self._watcher.is_paused() and self._watcher.calls.has_begun:
            with self._watcher.recording.guard:
                source = _source.line()
                for name, tensor in _named_tensors(args[0]):
                    # Without ops, the dtype is all that tells a weight from a generator's state.
                    if not (self._memory.find(tensor) if self._watcher.sees_ops else tensor.is_floating_point()):
                        continue
                    if (value := self._memory.read(tensor)).origin & MODEL:
                        self._results.add(
                            hash_text(f"saved {name} {value.shape}"), value.owner or name, source, (value,)
                        )
        return original(*args, **kwargs)
