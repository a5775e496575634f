"""Finds the generators of `random` and NumPy, the global ones and those that the program makes, and their seeds."""

from __future__ import annotations

import ctypes
import gc
import numbers
import os
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from . import _source
from ._native import hash_bytes
from ._patches import Function, Patches
from ._streams import UNKNOWN, UNSEEDED, Stream
from ._trace import combine, hash_text

if TYPE_CHECKING:
    from ._recording import Recording

_MOST_IN_FAMILY, _MOST_FAMILIES = 256, 32
_TWISTER_BYTES = 4 * (624 + 1)
_LEAST_ENTROPY = 2**96  # NumPy asks the system for 128 bits; no one types so long a seed


def seed_text(seed: object) -> str:
    if seed is None:
        return UNSEEDED
    return str(int(seed)) if isinstance(seed, numbers.Integral) else f"{hash_text(repr(seed)):016x}"


def _python_state(generator: Any) -> int:
    return hash(generator.getstate()[1]) % 2**64  # of integers, so the same in every process


def _numpy_state(bits: Any) -> int:
    if type(bits).__name__ == "MT19937":  # its key and position; `state` would copy them into an array at each poll
        return hash_bytes(ctypes.string_at(bits.ctypes.state_address, _TWISTER_BYTES))
    return hash_text(repr(bits.state))


def _is_call_without_arguments(frame: FrameType) -> bool:
    import dis

    code, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return dis.opname[code] in ("CALL", "PRECALL", "CALL_FUNCTION", "CALL_METHOD") and count == 0


class _Family(Stream):
    """The generators that one line of the program makes, which may be one for every sample."""

    def __init__(self, name: str, read_one: Function, remedy: str, source: str) -> None:
        self._members: list[tuple[Any, int]] = []  # each with its state as last seen
        self._read_one = read_one
        self._history = 0
        super().__init__(name, self._read, UNKNOWN, remedy, source)

    def adopt(self, generator: Any, seed: str, state: int | None = None) -> None:
        if len(self._members) >= _MOST_IN_FAMILY:
            del self._members[0]
        state = self._read_one(generator) if state is None else state
        self._members.append((generator, state))
        if self.value is not None or self.seed == UNKNOWN or (seed == UNSEEDED != self.seed):
            self.seed, self.value = seed, None
            self.state = self._history = state

    def note_passing(self, entropy: int) -> None:
        self.seed, self._history = UNSEEDED, combine((self._history, entropy % 2**64))

    def _read(self) -> int:
        """Changes when any member is drawn from. Lets go of those that only we hold."""
        members, self._members = self._members, []
        while members:
            generator, before = members.pop(0)
            state = self._read_one(generator)
            if state != before:
                self._history = combine((self._history, state))
            if sys.getrefcount(generator) > 2:
                self._members.append((generator, state))
        return self._history


class Generators:
    def __init__(self, recording: Recording, from_start: bool) -> None:
        self._recording, self._streams, self._from_start = recording, recording.streams, from_start
        self._entropy: dict[int, str] = {}  # what NumPy has taken from the system for generators unknown, and where
        self._unseeded: dict[int, str] = {}  # those of them that are sure to be for a generator with no seed
        self._searches = 0
        self._is_importing = True  # nothing but imports has drawn from `random`
        self._numpy: Any = None
        self._streams.before_poll.append(self._search)
        recording.after_import("random", self._watch_python)
        recording.after_import("numpy.random", self._watch_numpy)

    def _watch_global(self, module: Any, stream: Stream, restorer: str) -> None:
        recording, streams = self._recording, self._streams
        streams.add(stream)

        def seed(original: Function, *args: Any, **kwargs: Any) -> Any:
            with recording.guard:
                streams.check(stream)
            result = original(*args, **kwargs)
            with recording.guard:
                streams.reseed(stream, seed_text(next(iter((*args, *kwargs.values())), None)))
            return result

        def restore(original: Function, *args: Any, **kwargs: Any) -> Any:
            with recording.guard:
                streams.check(stream)
            result = original(*args, **kwargs)
            with recording.guard:
                if stream.read() != stream.state:
                    stream.seed = UNKNOWN if stream.seed == UNSEEDED else stream.seed
                    streams.restore(stream)
            return result

        recording.patches.wrap(module, "seed", seed)
        recording.patches.wrap(module, restorer, restore)

    def _family(self, kind: str, read: Function, source: str) -> _Family | None:
        name = f"{kind} at {source}" if source else kind
        family = self._streams.polled.get(name)
        if family is None and len(self._streams.polled) < _MOST_FAMILIES:
            family = self._streams.add(_Family(name, read, "give it a seed", source))
        return family if isinstance(family, _Family) else None

    def _adopt(
        self, kind: str, generator: Any, read: Function, seed: str, source: str, state: int | None = None
    ) -> None:
        if family := self._family(kind, read, source):
            family.adopt(generator, seed, state)
        if len(self._streams.applied) < 10_000:
            self._streams.applied.add(seed)

    def _watch_python(self, random: Any) -> None:
        seed = UNSEEDED if self._from_start else UNKNOWN
        stream = Stream("random", lambda: _python_state(random), seed, "call random.seed first")
        self._watch_global(random, stream, "setstate")
        os.register_at_fork(after_in_child=lambda: stream.reseed(UNSEEDED, ""))  # `random` has just done so
        self._recording.patches.wrap(random.Random, "seed", self._seed_python)
        if self._from_start:
            self._excuse_imports(random, stream)

    def _excuse_imports(self, random: Any, stream: Stream) -> None:
        """Some libraries draw from `random` as they are imported, long before a program can seed it."""
        patches = Patches()

        def draw(original: Function, *args: Any) -> Any:
            number = original(*args)
            if self._is_importing:
                self._is_importing = stream.seed == UNSEEDED and _source.is_library_import()
                if self._is_importing:
                    stream.state = stream.read()
                else:
                    patches.undo()
            return number

        for owner in (random, random._inst):  # its other functions are built on these
            for name in ("random", "getrandbits"):
                patches.wrap(owner, name, draw)

    def _seed_python(self, original: Function, generator: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(generator, *args, **kwargs)
        with self._recording.guard:
            caller = sys._getframe(2)
            if caller.f_code.co_name == "__init__" and caller.f_back:
                caller = caller.f_back
            # Libraries keep such generators for names and delays, which are meant to differ.
            if caller is _source.find_frame() and _source.is_users(source := _source.line()):
                seed = seed_text(next(iter((*args, *kwargs.values())), None))
                self._adopt("random.Random", generator, _python_state, seed, source)
        return result

    def _watch_numpy(self, random: Any) -> None:
        self._numpy = random
        shared = random.mtrand._rand
        seed = UNKNOWN if shared._bit_generator._seed_seq is None else UNSEEDED
        stream = Stream(
            "numpy.random", lambda: _numpy_state(shared._bit_generator), seed, "call numpy.random.seed first"
        )
        self._watch_global(random, stream, "set_state")
        self._recording.patches.wrap(random, "default_rng", self._make_numpy)
        self._recording.patches.wrap(sys.modules.get("numpy.random.bit_generator"), "randbits", self._take_entropy)
        if not self._from_start:
            self._find_numpy(lambda entropy: "")

    def _make_numpy(self, original: Function, seed: Any = None) -> Any:
        generator = original(seed)
        with self._recording.guard:
            if generator is not seed:
                entropy: Any = getattr(generator.bit_generator._seed_seq, "entropy", "")
                text = UNSEEDED if isinstance(entropy, int) and entropy in self._entropy else seed_text(entropy)
                if seed is None:
                    self._entropy.pop(entropy, None)
                self._adopt("numpy.random.default_rng", generator.bit_generator, _numpy_state, text, _source.line())
        return generator

    def _take_entropy(self, original: Function, bits: int) -> Any:
        entropy = original(bits)
        with self._recording.guard:
            if len(self._entropy) < _MOST_IN_FAMILY:
                self._entropy[entropy] = _source.line()
                if _is_call_without_arguments(sys._getframe(2)):
                    self._unseeded[entropy] = self._entropy[entropy]
        return entropy

    def _search(self) -> None:
        """RandomState() and PCG64() cannot be wrapped, so once one has taken entropy it is looked for in the heap.

        That is slow, and RandomState(5) takes entropy too before it uses the seed, so it is done ever more rarely.
        """
        if self._entropy:
            self._searches += 1
            if self._searches & (self._searches - 1) == 0:
                self._find_numpy(self._entropy.get)
            for entropy, source in self._unseeded.items():  # gone already, so made for a draw on the spot
                if family := self._family("numpy.random generator", _numpy_state, source):
                    family.note_passing(entropy)
            self._entropy, self._unseeded = {}, {}

    def _find_numpy(self, source_of: Function) -> None:
        shared = self._numpy.mtrand._rand._bit_generator
        for bits in gc.get_objects():
            if not issubclass(type(bits), self._numpy.BitGenerator) or bits is shared:
                continue
            entropy = getattr(bits._seed_seq, "entropy", None)
            if isinstance(entropy, int) and (source := source_of(entropy)) is not None:
                self._unseeded.pop(entropy, None)
                seed = UNSEEDED if entropy >= _LEAST_ENTROPY else str(entropy)
                fresh = _numpy_state(type(bits)(bits._seed_seq)) if source else None
                self._adopt("numpy.random generator", bits, _numpy_state, seed, source, fresh)
