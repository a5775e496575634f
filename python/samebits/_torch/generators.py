"""torch's generators: the default one of each device, and those that the program makes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._patches import Function
from .._streams import UNSEEDED, Stream
from .._trace import Value

if TYPE_CHECKING:
    from .watcher import Watcher

_LEAST_ENTROPY = 2**32  # the seeds that torch picks have 53 bits or more
_MOST_PRIVATE = 64


class _TorchStream(Stream):
    def __init__(self, name: str, generator: Any, watcher: Watcher, is_default: bool) -> None:
        self._generator, self._is_default = generator, is_default
        self._applied = watcher.recording.streams.applied
        printer = watcher.memory.printer
        super().__init__(
            name,
            lambda: Value(printer.take(generator.get_state(), False), "").hash,
            self._seed(),
            "call torch.manual_seed first",
        )
        self.seen_by_ops = watcher.sees_ops

    def _seed(self) -> str:
        seed = self._number = self._generator.initial_seed()
        if self._is_default and seed >= _LEAST_ENTROPY and str(seed) not in self._applied:
            return UNSEEDED
        self._applied.add(str(seed))
        return str(seed)

    def refresh(self) -> None:
        if self._generator.initial_seed() != self._number:
            self.reseed(self._seed(), _source.line())

    def seeded(self) -> None:
        self.reseed(self._seed(), _source.line())


class Generators:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._streams = watcher, watcher.recording.streams
        self._defaults = {"cpu": _TorchStream("torch", torch.default_generator, watcher, True)}
        self._private: dict[int, _TorchStream] = {}
        self.cpu = self._streams.add(self._defaults["cpu"])
        for module in (torch, torch.random):
            for name in ("manual_seed", "seed"):
                watcher.recording.patches.wrap(module, name, self._seed)

    def of_device(self, device: Any) -> Stream | None:
        name = str(device)
        if name not in self._defaults:
            if device.type != "cuda":
                return None
            torch.cuda.init()
            index = torch.cuda.current_device() if device.index is None else device.index
            name = f"cuda:{index}"
            if name not in self._defaults:  # named alike on any card, since ranks and machines differ in which they use
                others = len(self._defaults) - 1
                title = f"torch.cuda #{others + 1}" if others else "torch.cuda"
                self._defaults[name] = _TorchStream(title, torch.cuda.default_generators[index], self._watcher, True)
        return self._defaults[name]

    def of_object(self, generator: Any) -> Stream:
        address = generator._cdata
        if address == torch.default_generator._cdata:
            return self.cpu
        if address not in self._private:
            if len(self._private) >= _MOST_PRIVATE:
                del self._private[next(iter(self._private))]
            self._private[address] = _TorchStream("torch.Generator", generator, self._watcher, False)
        return self._private[address]

    def _seed(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        with self._watcher.recording.guard:
            self._streams.check(self.cpu)
        result = original(*args, **kwargs)
        with self._watcher.recording.guard:
            if args or kwargs:
                self._streams.applied.add(str(torch.default_generator.initial_seed()))
            for stream in self._defaults.values():
                stream.seeded()
        return result
