"""Random generators, as values in the trace: a draw reads one state and writes the next.

Draws that are not torch ops cannot be seen as they happen. They are found by polling, at every batch, at every step,
and whenever a tensor comes in from outside.
"""

from __future__ import annotations

from collections.abc import Callable

from . import _source
from ._link import Link
from ._trace import Trace, Value

UNSEEDED = "none"
UNKNOWN = "unknown"  # it was seeded, or not, before recording began
_MOST_SEEDS = 8  # listed for one stream


class Stream:
    def __init__(self, name: str, read: Callable[[], int], seed: str, remedy: str, source: str = "") -> None:
        self.name, self.read, self.remedy = name, read, remedy
        self.seed, self.source = seed, source
        self.by_user = False  # and not by a loader, for its worker
        self.state = read()
        self.value: Value | None = None  # that state, once it is in the trace
        self.listed: list[str] = []  # seeds that were drawn from
        self.seen_by_ops = False  # so a change between ops is no draw
        self.unseeded_draw: Value | None = None  # the state that the last such left, if no op shows what it was for
        self.last_draw: tuple[int, Value] | None = None  # its stretch, and the state that it left

    def as_value(self) -> Value:
        value = Value.of_hash(self.state, f"generator {self.name}")
        value.owner = self.name
        return value

    def refresh(self) -> None:
        """Learns of a seed that was set with no call that we can wrap."""

    def reseed(self, seed: str, source: str) -> None:
        self.seed, self.source, self.state, self.value = seed, source, self.read(), None
        self.by_user = not _source.is_called_by("_worker_loop")


class Streams:
    def __init__(self, trace: Trace, link: Link) -> None:
        self._trace, self._link = trace, link
        self.polled: dict[str, Stream] = {}
        self.applied: set[str] = set()  # every seed that any generator was given
        self.excused = False  # the present draws are known to reach nothing
        self.unseen: list[Stream] = []  # torch's, if it may have filled parameters with no op on record
        self._in_worker = False
        self.before_poll: list[Callable[[], None]] = []

    def add(self, stream: Stream) -> Stream:
        self.polled[stream.name] = stream
        self.applied.add(stream.seed)
        return stream

    def reseed(self, stream: Stream, seed: str) -> None:
        stream.reseed(seed, _source.line())
        self.applied.add(seed)

    def current(self, stream: Stream) -> Value:
        if stream.value is None:
            stream.value = stream.as_value()
            self._trace.add("seed", stream.name, stream.source, (), f"seed={stream.seed}", (stream.value,))
        return stream.value

    def advance(self, stream: Stream, state: int, source: str) -> tuple[Value, Value]:
        """Notes a draw. Gives the states before and after, for the caller's op."""
        before = self.current(stream)
        stream.state = state
        stream.value = stream.as_value()
        stream.last_draw = (self._trace.stretch, stream.value)
        if stream.seed == UNSEEDED and not stream.seen_by_ops:
            stream.unseeded_draw = stream.value
        is_new = stream.seed not in stream.listed and not self.excused
        if is_new and (len(stream.listed) < _MOST_SEEDS or stream.seed == UNSEEDED):
            self._list(stream, source)
        return before, stream.value

    def check(self, stream: Stream, purpose: str = "") -> Value | None:
        """If the stream has been drawn from, notes it and gives the state before. `purpose` says by whom, if known."""
        stream.refresh()
        state = stream.read()
        if state == stream.state:
            return None
        if stream.seen_by_ops and not purpose:
            self.restore(stream)
            return None
        source = _source.line()
        before, after = self.advance(stream, state, source)
        self._trace.add("draw", stream.name, source, (before,), f"for={purpose}" if purpose else "", (after,))
        return before

    def restore(self, stream: Stream) -> None:
        stream.state = stream.read()
        stream.value = stream.as_value()
        self._trace.add("set_state", stream.name, _source.line(), (), "", (stream.value,))

    def poll(self, purpose: str = "") -> list[Value]:
        for action in self.before_poll:
            action()
        return [before for stream in list(self.polled.values()) if (before := self.check(stream, purpose))]

    def drawn_outside_torch(self) -> list[Value]:
        """The states that this stretch's draws have left: what a tensor that comes from outside may depend on."""
        outside = [stream for stream in self.polled.values() if not stream.seen_by_ops]
        for action in self.before_poll:
            action()
        for stream in outside:
            self.check(stream)
        drawn = [stream.last_draw for stream in outside if stream.last_draw]
        return [state for stretch, state in drawn if stretch == self._trace.stretch]

    def drawn_unseen(self) -> list[Value]:
        """The same for a parameter, which torch's generator too may have filled before its ops were seen."""
        for stream in self.unseen:
            self.check(stream)
        drawn = [stream.last_draw[1] if stream.last_draw else self.current(stream) for stream in self.unseen]
        unseeded = [stream.unseeded_draw for stream in self.unseen if stream.unseeded_draw]
        return list(dict.fromkeys((*self.drawn_outside_torch(), *unseeded, *drawn)))

    def begin_worker(self) -> None:
        """From here on, only what this worker's samples draw is listed."""
        self._in_worker = self.excused = True
        self.poll("samples")
        self.excused = False
        for stream in self.polled.values():
            stream.listed = []

    def _list(self, stream: Stream, source: str) -> None:
        stream.listed.append(stream.seed)
        name = stream.name + (f" #{len(stream.listed)}" if len(stream.listed) > 1 else "")
        is_loaders = self._in_worker and stream.name in ("torch", "random", "numpy.random") and not stream.by_user
        seed = "base_seed" if is_loaders and stream.seed != UNSEEDED else stream.seed
        self._link.state("seeds", name, seed, f"seeded at {stream.source}" if stream.source and not is_loaders else "")
        if stream.seed == UNSEEDED:
            where = f" (first seen at {source})" if source else ""
            self._link.warn(
                f"the generator {stream.name} was used unseeded{where}, so its draws will not repeat; {stream.remedy}"
            )
