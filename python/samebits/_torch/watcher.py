"""Attaches the recorder to torch, and holds what its parts share."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from .._patches import Function
from .._trace import KEEP_STEP, MOST_OPS, MOST_SIDE_OPS
from . import dispatch, keys, settings
from .calls import Call, Calls
from .compiled import Compiled
from .dumps import Dumps
from .generators import Generators
from .kernels import Kernels
from .loaders import Loaders
from .memory import Memory
from .metrics import Metrics
from .modules import Modules
from .nudge import Nudge
from .ops import Ops
from .outcomes import Outcomes
from .results import Results
from .steps import Steps
from .training import Training

if TYPE_CHECKING:
    from .._recording import Recording


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modules: list[str] = []  # the paths of those that are running, outermost first
        self.call: Call | None = None
        self.pauses = 0
        self.in_backward = 0
        self.in_loader = False


class Watcher:
    def __init__(self, recording: Recording, from_start: bool) -> None:
        self.recording = recording
        self.sees_ops = keys.AVAILABLE
        self.is_worker = False
        self.thread = _Thread()
        self._thresholds = gc.get_threshold()
        self._identity: tuple[int, int] | None = None
        self.memory = Memory(recording)
        self.kernels = Kernels(recording.link, recording.options.mode != "native")
        self.generators = Generators(self)
        self.calls = Calls(self)
        self.results = Results(recording.trace, self.memory.printer)
        self.metrics = Metrics(recording, self.results)
        self.outcomes = Outcomes(self)
        self.dumps = Dumps(self)
        self.nudge = Nudge(recording.options.nudge)
        self.modules = Modules(self)
        self.training = Training(self, from_start)
        self.steps = Steps(self)
        Loaders(self)
        Compiled(self)
        if not (from_start and self.sees_ops):
            recording.streams.unseen.append(self.generators.cpu)

    def attach(self) -> None:
        recording = self.recording
        recording.guard.hide = dispatch.Hidden
        recording.patches.wrap(threading.Thread, "start", self._start_thread)
        recording.patches.wrap(torch.Tensor, "numpy", self._export)
        recording.patches.wrap(torch.Tensor, "tolist", self._export)
        recording.patches.wrap(type(torch.ops), "load_library", self._load_library)
        if self.sees_ops:
            # Higher-order ops such as torch.cond choose their kernel in Python, and have none for our key.
            recording.patches.wrap(
                torch._ops, "_compute_keyset", lambda original, *args: dispatch.without_key(original(*args))
            )
            dispatch.install(Ops(self).handle)
            # Our objects die with each step, but so many would set off a full collection every few steps.
            young, middle, old = self._thresholds
            gc.set_threshold(young, middle, 10 * old)
        else:
            recording.link.admit(
                f"torch {torch.__version__} was recorded by modules, gradients and weights; single ops need torch 2"
            )

    def detach(self) -> None:
        gc.set_threshold(*gc.get_threshold()[:2], self._thresholds[2])
        dispatch.uninstall()
        self.training.unhook_optimizers()
        self.memory.sweep(everything=True)

    def is_paused(self) -> bool:
        return self.thread.pauses > 0 or self.is_worker or not self.recording.active or dispatch.is_tracing()

    @contextlib.contextmanager
    def paused(self, for_loader: bool = False) -> Iterator[None]:
        thread = self.thread
        was_excluded = dispatch.exclude(True)
        thread.pauses, thread.in_loader = thread.pauses + 1, for_loader
        try:
            yield
        finally:
            thread.pauses, thread.in_loader = thread.pauses - 1, False
            dispatch.exclude(was_excluded)

    def identify(self) -> tuple[int, int]:
        """This process's rank, and how many ranks this host has. They are settled at the first step."""
        if self._identity is None:
            distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
            rank = torch.distributed.get_rank() if distributed else 0
            world = torch.distributed.get_world_size() if distributed else 1
            here = int(os.environ.get("LOCAL_WORLD_SIZE") or world)
            rank = int(os.environ.get("LOCAL_RANK", rank)) if here != world else rank
            self._identity = rank, here
            link = self.recording.link
            link.speaker = f"rank {rank} " if rank else ""
            if here < world:
                link.admit(f"only the {here} ranks of this host were recorded, of {world}")
            if rank == 0:
                link.state("environment", "world_size", str(max(world, here)), "ranks")
                if distributed:
                    link.state("environment", "distributed.backend", str(torch.distributed.get_backend()), "ranks")
        return self._identity

    def describe(self, is_first: bool) -> None:
        """Queues what has been learnt about the run as a whole."""
        recording, (rank, _) = self.recording, self.identify()
        if rank == 0:
            recording.config.send()
            self.kernels.send()
            for row in settings.describe_process() if is_first else ():
                if row[1]:
                    recording.link.state("environment", *row)
            if is_first:
                recording.config.check_seeds()
        if recording.exact:
            recording.exact.end_step()
        for remark in self.memory.printer.remarks:
            recording.link.admit(remark)
        if recording.trace.overflowed:
            recording.link.admit(
                f"a step keeps at most {MOST_OPS:,} ops, and {MOST_SIDE_OPS:,} of set-up, data and evaluation; "
                "beyond those only its hashes and results are compared"
            )
        if self.steps.step == 1:  # any earlier, we might be the ones to start OpenMP's threads
            self.memory.printer.borrow_threads()
        self.dumps.save(rank)

    def end_stretch(self) -> None:
        self.training.end_stretch()
        self.memory.end_stretch()

    def finish(self, failure: str) -> None:
        if self.is_worker:
            return
        if self.steps.step >= 0:
            self.dumps.save(self.identify()[0], at_end=True)
        self.steps.finish(failure)
        # A parent of ranks has the command line, and may have drawn their seeds.
        if self.steps.step < 0 and self.recording.config.is_users:
            self.recording.link.speaker = "launcher "
            self.recording.config.send()
            self.recording.link.flush()

    def after_fork(self) -> None:
        """The child keeps what its parent has set up, and counts its own steps."""
        self._identity = None
        self.calls.open = []
        self.outcomes.let_go()
        self.training.end_stretch()
        self.steps = Steps(self)

    def become_worker(self) -> None:
        self.is_worker = True
        dispatch.uninstall()
        recording = self.recording
        recording.trace.keep = KEEP_STEP
        recording.streams.begin_worker()
        recording.link.forget()
        recording.link.speaker += "worker "

    def _start_thread(self, original: Function, thread: Any) -> Any:
        if not self.is_paused():  # a loader's threads only carry batches, at times that vary
            run, modules, call = thread.run, list(self.thread.modules), self.thread.call

            def run_recorded() -> None:
                del thread.run
                self.thread.modules, self.thread.call = modules, call
                dispatch.enter_thread()
                run()

            thread.run = run_recorded
        return original(thread)

    def _export(self, original: Function, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if self.sees_ops and not self.is_paused() and not dispatch.is_excluded():
            with self.recording.guard:
                # What is to be filled through NumPy has no value yet.
                found = self.memory.find(tensor)
                if found and not found[0].empty:
                    self.calls.note_export([self.memory.read(tensor)], "export")
                if original.__name__ == "numpy":
                    self.memory.expose(tensor)
        return original(tensor, *args, **kwargs)

    def _load_library(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with self.recording.guard:
            dispatch.register_new_ops()
        return result
