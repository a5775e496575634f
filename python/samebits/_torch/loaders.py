"""Records batches as a DataLoader delivers them, and the draws that went into them.

The ops inside a loader are not recorded: with workers they run elsewhere, and a run must not depend on which.
"""

from __future__ import annotations

import collections
import weakref
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import dataloader
from torch.utils.data._utils import fetch

from .. import _source
from .._native import hash_bytes
from .._patches import Function
from .._streams import Stream
from .._trace import BACKWARD, DATA, FORWARD, Value, combine, hash_text
from . import samples
from .dumps import bytes_of
from .trees import hash_of_numbers, leaves, tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_PLACE = "DataLoader"


class _Pass:
    """One iterator's way through its data."""

    def __init__(self, loader: Any = None, generators: list[Stream] | None = None) -> None:
        self.generators = generators or []  # the loader's own
        self.indices: collections.deque[Any] = collections.deque()  # asked for, and not delivered yet
        self.has_all_indices = loader is not None and getattr(loader, "in_order", True)
        # The generator states that decide the order of the samples, and the workers' seeds.
        self.order: list[Value] = []
        self.workers: list[Value] = []
        self.words = "" if loader is None else _describe(loader)


def _describe(loader: Any) -> str:
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    facts = {
        "dataset": type(loader.dataset).__name__,
        "sampler": type(sampler).__name__,
        "batch_size": loader.batch_size,
        "drop_last": loader.drop_last,
        "num_workers": loader.num_workers,
        "persistent_workers": loader.persistent_workers,
    }
    if isinstance(sampler, (torch.utils.data.RandomSampler, torch.utils.data.SequentialSampler)):
        facts["samples"] = len(sampler)
    if isinstance(weights := getattr(sampler, "weights", None), torch.Tensor):
        facts["sampler.weights"] = f"{hash_bytes(bytes_of(weights)):016x}"
    for name in ("seed", "epoch", "num_replicas", "shuffle"):
        if isinstance(value := vars(sampler).get(name) if hasattr(sampler, "__dict__") else None, int):
            facts[f"sampler.{name}"] = value
    return " ".join(f"~{key}={value}" for key, value in facts.items())


class Loaders:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._recording = watcher, watcher.recording
        self._passes: weakref.WeakKeyDictionary[Any, _Pass] = weakref.WeakKeyDictionary()
        self._fetches = 0
        patches, base = self._recording.patches, dataloader._BaseDataLoaderIter
        patches.wrap(dataloader.DataLoader, "__iter__", self._iterate)
        patches.wrap(base, "__init__", self._begin)
        patches.wrap(base, "_reset", self._reset)
        patches.wrap(base, "_next_index", self._next_index)
        patches.wrap(base, "__next__", self._next)
        if "next" in vars(base):  # 1.x
            patches.wrap(base, "next", self._next)
        patches.wrap(fetch._MapDatasetFetcher, "fetch", self._fetch)
        patches.wrap(fetch._IterableDatasetFetcher, "fetch", self._fetch)

    def _poll(self, current: _Pass | None, purpose: str = "") -> list[Value]:
        streams = self._recording.streams
        own = [streams.check(stream, purpose) for stream in current.generators] if current else []
        return streams.poll(purpose) + [before for before in own if before]

    def _enter(self, current: _Pass | None) -> None:
        with self._recording.guard:
            self._watcher.steps.before_input()
            trace = self._recording.trace
            trace.phase = trace.phase if trace.phase in (FORWARD, BACKWARD) and self._watcher.thread.modules else DATA
            self._poll(current)

    def _iterate(self, original: Function, loader: Any) -> Any:
        if self._watcher.is_paused():
            return original(loader)
        self._enter(None)
        with self._watcher.paused(for_loader=True):
            return original(loader)

    def _begin(self, original: Function, iterator: Any, loader: Any) -> None:
        if not self._watcher.thread.in_loader:
            original(iterator, loader)
            return
        with self._recording.guard:
            sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
            found = (getattr(owner, "generator", None) for owner in (loader, sampler))
            generators = [
                self._watcher.generators.of_object(each) for each in found if isinstance(each, torch.Generator)
            ]
            current = self._passes[iterator] = _Pass(loader, list(dict.fromkeys(generators)))
            self._poll(current)
        original(iterator, loader)
        with self._recording.guard:
            # Every iterator draws a seed for its workers, even one with none, which is no use of an unseeded generator.
            self._recording.streams.excused = loader.num_workers == 0
            current.workers = self._poll(current, "base_seed")
            self._recording.streams.excused = False

    def _reset(self, original: Function, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        if current := self._passes.get(iterator):
            current.indices.clear()
            current.order = []
        return original(iterator, *args, **kwargs)

    def _next_index(self, original: Function, iterator: Any) -> Any:
        index = original(iterator)
        if self._watcher.thread.in_loader and (current := self._passes.get(iterator)):
            with self._recording.guard:
                current.indices.append(index)
                known = {value.owner for value in current.order}
                current.order += [value for value in self._poll(current, "order") if value.owner not in known]
        return index

    def _next(self, original: Function, iterator: Any) -> Any:
        if self._watcher.is_paused():
            return original(iterator)
        current = self._passes.get(iterator) or self._passes.setdefault(iterator, _Pass())
        self._enter(current)
        try:
            with self._watcher.paused(for_loader=True):
                batch = original(iterator)
        except Exception:
            with self._recording.guard:
                self._poll(current, "order")
                if current.indices:
                    current.indices.popleft()
            raise
        with self._recording.guard:
            self._deliver(iterator, current, batch)
        return batch

    def _deliver(self, iterator: Any, current: _Pass, batch: Any) -> None:
        memory, trace, source = self._watcher.memory, self._recording.trace, _source.line()
        drawn = self._poll(current, "samples") + (current.workers if iterator._num_workers else [])
        index: Any = current.indices.popleft() if current.indices else None
        if iterator._auto_collation and hasattr(index, "__len__") and current.has_all_indices:
            indices = list(index)
            count = len(indices)
        else:
            count = samples.count_samples(batch)
            indices = [index] if count == 1 and current.has_all_indices else [None]
        is_named = 0 < count <= samples.MOST_SAMPLES
        names = samples.names_by_index(iterator._dataset, indices) if is_named and indices[0] is not None else []
        delivered = samples.Samples(count, names or (samples.names_by_content(batch, count) if is_named else []))

        values, others = {}, []
        for leaf in leaves(batch):
            if isinstance(leaf, torch.Tensor):
                value = values[id(leaf)] = memory.take(leaf)
                value.batch = delivered
                memory.arrive(leaf, value)
            elif (number := hash_of_numbers(leaf)) is not None:
                others.append(number)
        if self._recording.options.dumps:
            self._watcher.dumps.note("batch", _PLACE, DATA, list(tensors_in(batch)))
        if trace.keep:
            delivered.add(memory.printer, batch, values)

        order = Value.of_hash(hash_text("\n".join(delivered.names)), f"samples[{count}]")
        trace.add("sampler", _PLACE, source, current.order, current.words, (order,), DATA)
        outputs = [*values.values(), Value.of_hash(combine(others), "other fields")]
        inputs = [order, *drawn] if delivered.names else [order, *current.order, *drawn]
        trace.add("batch", _PLACE, source, inputs, current.words, outputs, DATA)

    def _fetch(self, original: Function, fetcher: Any, index: Any) -> Any:
        """A worker reports only which generators its samples draw from."""
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            thread = self._watcher.thread
            in_loader, thread.in_loader = thread.in_loader, False  # a loader within a data set is part of the fetch
            try:
                return original(fetcher, index)
            finally:
                thread.in_loader = in_loader
        if not self._watcher.is_worker:
            with self._recording.guard:
                self._watcher.become_worker()
                self._fetches = 0
        batch = original(fetcher, index)
        self._fetches += 1
        if worker.id == 0 and (self._fetches <= 16 or self._fetches % 64 == 0):
            with self._recording.guard:
                self._recording.streams.poll("samples")
                self._recording.link.flush()
        return batch
