"""Holds the fingerprints of CUDA tensors to the CPU's. It needs no pytest, so that scripts/gpu-check can run it.

Usage: cuda_trials.py               on the first GPU; exits 77 if torch has none
       cuda_trials.py FOLDER A,B    trials A and B on the stand-in in FOLDER, whose memory is dressed up as CPU tensors
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

STAND_IN = len(sys.argv) > 1
if STAND_IN:  # before torch brings the real CUDA runtime, whose names are the same
    RUNTIME = ctypes.CDLL(os.path.join(sys.argv[1], "samebits-cuda.so"))

import torch  # noqa: E402
from samebits._cuda_prints import QUEUES, CudaQueues, TorchCuda  # noqa: E402
from samebits._cupti import KernelNames  # noqa: E402
from samebits._prints import Printer, Unreadable  # noqa: E402

DTYPES = [torch.bool, torch.int16, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float, torch.double]
VIEWS: list[Callable[[torch.Tensor], torch.Tensor]] = [
    lambda block: block,
    lambda block: block.permute(2, 0, 1),
    lambda block: block[1:, ::2, 1:],
    lambda block: block[:, :1].expand(3, 4, 211),
    lambda block: block[1, 1, 1:9],
    lambda block: block[:, :0],
]


class StandIn(TorchCuda):
    """The process crashes if anything but a kernel reads a tensor that `upload` made."""

    def __init__(self) -> None:
        self.capturing, self.gpu, self.streams = False, 0, [ctypes.c_void_p(), ctypes.c_void_p()]
        for stream in self.streams:
            RUNTIME.cudaStreamCreateWithFlags(ctypes.byref(stream), 1)

    def gpu_of(self, tensor: torch.Tensor) -> int:
        return self.gpu

    def is_capturing(self) -> bool:
        return self.capturing

    def stream(self, device: int) -> int:
        return self.streams[0].value or 0

    def selecting(self, device: int) -> Any:
        return contextlib.nullcontext()

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        memory, size = ctypes.c_void_p(), tensor.numel() * tensor.element_size()
        RUNTIME.cudaMalloc(ctypes.byref(memory), ctypes.c_size_t(size))
        RUNTIME.cudaMemcpyAsync(memory, ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(size), 1, self.streams[0])
        buffer = (ctypes.c_char * size).from_address(memory.value or 0)
        return torch.frombuffer(buffer, dtype=tensor.dtype).view(tensor.shape)


CUDA: Any = StandIn() if STAND_IN else None
CPU, GPU = Printer(), Printer(CudaQueues(CUDA) if STAND_IN else QUEUES)


def upload(tensor: torch.Tensor) -> torch.Tensor:
    return CUDA.upload(tensor) if STAND_IN else tensor.cuda()


def sample(dtype: torch.dtype) -> torch.Tensor:
    block = (torch.randn(3, 7, 211, dtype=torch.complex128 if dtype.is_complex else torch.double) * 100).to(dtype)
    if dtype.is_floating_point:
        block[1, 0, 1:4] = torch.tensor([-float("nan"), float("inf"), torch.finfo(dtype).tiny / 4], dtype=torch.double)
    return block


def compare(pairs: list[tuple[torch.Tensor, torch.Tensor]], rows: bool = True) -> None:
    def results(printer: Printer, tensor: torch.Tensor) -> list[bytearray]:
        return [printer.take(tensor, False), printer.take(tensor, True), *([printer.rows(tensor)] if rows else [])]

    got = [results(GPU, there) for _, there in pairs]
    GPU.settle()
    for (here, _), each in zip(pairs, got):
        assert each == results(CPU, here), (here.dtype, here.shape)


def expect_unreadable(call: Callable[[], object], words: str) -> None:
    message = "nothing was raised"
    try:
        call()
    except Unreadable as error:
        message = str(error)
    assert words in message, message


def dense_tensors() -> None:
    blocks = [(block, upload(block)) for block in map(sample, [*DTYPES, torch.complex64, torch.complex128])]
    compare([(view(here), view(there)) for here, there in blocks for view in VIEWS])


def sparse_tensors() -> None:
    indices, values = torch.tensor([[4, 1, 4]]), torch.randn(3, 50)
    options = {"check_invariants": False} if hasattr(torch.sparse, "check_sparse_tensor_invariants") else {}
    make = torch.sparse_coo_tensor if options else torch._sparse_coo_tensor_unsafe
    there = make(upload(indices), upload(values), (9, 50), **options)
    compare([(make(indices, values, (9, 50), **options), there)], rows=not STAND_IN)


def results_wait_for_settle_on_every_stream_and_thread() -> None:
    here = sample(torch.float)
    there, expected = upload(here), CPU.take(here, True)
    got = [GPU.take(there, True)]
    if STAND_IN:
        CUDA.streams.reverse()
    else:
        torch.cuda.synchronize()
    with contextlib.nullcontext() if STAND_IN else torch.cuda.stream(torch.cuda.Stream()):
        got.append(GPU.take(there, True))
    with ThreadPoolExecutor(3) as pool:
        got += pool.map(GPU.take, [there] * 6, [True] * 6)
    assert got == [bytes(len(expected))] * 8
    GPU.settle()
    assert got == [expected] * 8


def a_forked_child_leaves_the_gpu_alone() -> None:
    there = upload(sample(torch.float))
    pending = GPU.take(there, False)
    if (child := os.fork()) == 0:
        GPU.settle()
        expect_unreadable(lambda: GPU.take(there, False), "forked")
        os._exit(any(pending))
    assert os.waitpid(child, 0)[1] == 0
    GPU.settle()
    assert any(pending)


def nothing_is_read_while_a_graph_is_captured() -> None:
    if not STAND_IN and not hasattr(torch.cuda, "is_current_stream_capturing"):
        return
    here = sample(torch.float)
    there = upload(here)
    earlier = GPU.take(there, True)
    if STAND_IN:
        CUDA.capturing = True
    with contextlib.nullcontext() if STAND_IN else torch.cuda.graph(torch.cuda.CUDAGraph()):
        if not STAND_IN:
            there.add_(1)
        expect_unreadable(lambda: GPU.take(there, True), "graph")
        expect_unreadable(lambda: GPU.rows(there), "graph")
        GPU.settle()
    if STAND_IN:
        CUDA.capturing = False
    assert earlier == CPU.take(here, True)


def results_that_nobody_settles_do_not_pile_up() -> None:
    there = upload(torch.zeros(2, 1))[:, :0]
    first = GPU.rows(there)
    for _ in range(17000):
        GPU.rows(there)
    assert first == CPU.rows(torch.zeros(2, 0))
    GPU.settle()


def on_any_gpu() -> None:
    dense_tensors()
    sparse_tensors()
    results_wait_for_settle_on_every_stream_and_thread()
    a_forked_child_leaves_the_gpu_alone()
    nothing_is_read_while_a_graph_is_captured()
    results_that_nobody_settles_do_not_pile_up()
    assert not GPU.remarks, GPU.remarks
    deep = torch.randn([2] * 8).permute(*range(7, -1, -1))
    compare([(deep, deep if STAND_IN else upload(deep))])
    assert "axes" in GPU.remarks[0]
    print("fingerprints equal the CPU's")


def falling_back() -> None:
    block = sample(torch.float)
    compare([(view(block), view(block)) for view in VIEWS] + [(block.to_sparse(), block.to_sparse())])
    print(*GPU.remarks, sep="\n")


def losing_results() -> None:
    GPU.remarks.clear()
    here = sample(torch.float)
    GPU.take(upload(here), True)
    os.environ["STANDIN_WAIT_ERROR"] = "700"
    expect_unreadable(GPU.settle, "lost")
    falling_back()


def on_a_real_gpu() -> str:
    """What needs torch's own kernels, or CUPTI."""
    large, block = torch.randn(9_000_001), sample(torch.complex64)
    pairs = [(large, upload(large)), (block.conj(), upload(block).conj())]
    if hasattr(torch, "float8_e4m3fn"):
        narrow = sample(torch.float).to(torch.float8_e4m3fn)
        pairs.append((narrow, upload(narrow)))
    compare(pairs, rows=False)

    names, square = KernelNames(), torch.ones(256, 256, device="cuda")
    names.watch("add", lambda: square + 1)
    names.watch("mm", lambda: square @ square)
    names.watch("view", square.t)
    seen = dict(names.drain())
    print(seen, *names.remarks, sep="\n")
    if not seen:
        return names.remarks[0]
    assert "elementwise" in seen["add"][0]
    assert seen["mm"]
    assert not seen["view"]
    with torch.profiler.profile() as profile:
        names.watch("profiled", lambda: square + 1)
        torch.cuda.synchronize()
    assert not names.drain()
    assert any("elementwise" in event.name for event in profile.events()), "the profiler saw no kernel after us"
    return "CUPTI names the kernels"


if __name__ == "__main__":
    torch.set_num_threads(1)
    if STAND_IN:
        for trial in sys.argv[2].split(","):
            globals()[trial]()
        sys.stdout.flush()
        os._exit(0)  # the stand-in objects to memory that was never freed
    if not torch.cuda.is_available():
        print("this torch has no GPU")
        sys.exit(77)
    on_any_gpu()
    print(f"torch {torch.__version__}: fingerprints equal the CPU's; {on_a_real_gpu()}")
