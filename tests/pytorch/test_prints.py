"""Fingerprints of torch tensors and NumPy arrays, against an oracle."""

from __future__ import annotations

import itertools
import math
import os
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fingerprint_oracle as oracle
import numpy as np
import pytest
import torch
from samebits import _native
from samebits._prints import Printer, Unreadable, hash_bytes, take_array

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*multi-threaded:DeprecationWarning")

VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])
ALL_DTYPES = {str(each)[6:]: each for each in vars(torch).values() if isinstance(each, torch.dtype)}
COMMON = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
PRINTER = Printer()


def needs(*version: int) -> Any:
    return pytest.mark.skipif(version > VERSION, reason="this torch is too old")


def take(tensor: torch.Tensor) -> bytearray:
    return PRINTER.take(tensor, True)


def hash_of(tensor: torch.Tensor) -> int:
    return int.from_bytes(PRINTER.take(tensor, False)[:8], sys.byteorder)


def sketch_of(tensor: torch.Tensor) -> tuple[float, ...]:
    return struct.unpack_from("9d", take(tensor), 16)


def sample(dtype: str, *shape: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(len(shape))
    kind = ALL_DTYPES[dtype]
    if kind.is_floating_point or kind.is_complex:
        wide = torch.complex128 if kind.is_complex else torch.float64
        return torch.randn(shape, dtype=wide, generator=generator).to(kind)
    bits = torch.randint(-(2**62), 2**62, shape, generator=generator)
    return bits > 0 if dtype == "bool" else bits.to(kind)


def assert_agrees_with_oracle(tensor: torch.Tensor) -> None:
    plain = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    elements = (plain.float() if plain.is_floating_point() and plain.element_size() < 4 else plain).numpy().flatten()
    found_hash, non_finite, *sketch = struct.unpack("Qq9d", take(tensor))
    assert found_hash == oracle.hash_of(str(tensor.dtype)[6:], tuple(tensor.shape), elements)
    assert non_finite == (~np.isfinite(elements)).sum()
    expected = oracle.sketch_of(elements) if elements.dtype.kind == "f" else [0.0] * 9
    assert sketch == pytest.approx(expected, rel=0, abs=1e-12 * expected[8])
    assert PRINTER.take(tensor, False) == take(tensor)[:16] + bytes(72)


@pytest.mark.parametrize("dtype", COMMON)
def test_each_dtype_follows_the_definition(dtype: str) -> None:
    for shape in [(), (0,), (3, 0, 2), (1,), (17,), (512,), (513,), (1024,), (5, 307), (3, 11, 1201)]:
        assert_agrees_with_oracle(sample(dtype, *shape))


@pytest.mark.parametrize("dtype", [name for name in ALL_DTYPES if name.startswith(("float8", "float16", "bfloat16"))])
def test_every_value_of_a_narrow_float_follows_the_definition(dtype: str) -> None:
    if dtype == "bfloat16":
        tensor = torch.from_numpy((np.arange(65536, dtype=np.uint32) << 16).view(np.float32)).bfloat16()
    elif dtype == "float16":
        tensor = torch.from_numpy(np.arange(65536, dtype=np.uint16).view(np.float16))
    else:
        tensor = torch.arange(256, dtype=torch.uint8).view(ALL_DTYPES[dtype])
    assert_agrees_with_oracle(tensor)


@needs(2, 0)
def test_every_dtype_of_this_torch_has_its_own_hash_and_every_float_a_sketch() -> None:
    hashes = set()
    unquantized = [each for name, each in ALL_DTYPES.items() if not name.startswith("q")]
    for dtype in unquantized:
        hashes.add(hash_of(torch.zeros(64, dtype=torch.uint8).view(dtype)[:4]))
        tensor = torch.full((64,), 0x31, dtype=torch.uint8).view(dtype)
        assert (sketch_of(tensor)[8] > 0) == (dtype.is_floating_point or dtype.is_complex), dtype
        assert PRINTER.rows(tensor[:2]) == take(tensor[0])[:8] * 2
    assert len(hashes) == len(unquantized)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_all_nans_are_one_but_infinities_and_zeros_keep_their_sign(dtype: str) -> None:
    def with_value(value: float, payload: int = 0) -> torch.Tensor:
        array = sample(dtype, 3000).numpy()
        array[1500] = value
        array.view(f"i{array.itemsize}")[1500] += payload
        return torch.from_numpy(array)

    assert take(with_value(math.nan)) == take(with_value(-math.nan, 5)) == take(with_value(math.inf, 1))
    specials = [with_value(value) for value in (math.nan, math.inf, -math.inf, 0.0, -0.0)]
    assert len({hash_of(each) for each in specials}) == len(specials)
    for each in specials:
        assert_agrees_with_oracle(each)


def test_sketches_measure_the_distance_between_dtypes() -> None:
    exact = sample("float32", 40000)
    rounded = exact.bfloat16()
    assert sketch_of(rounded) == sketch_of(rounded.float()) == sketch_of(rounded.double())
    estimate = math.dist(sketch_of(exact)[:8], sketch_of(rounded)[:8])
    assert 0.4 < estimate / float((exact - rounded).norm()) < 1.7


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "int64", "complex64"])
def test_layout_never_reaches_the_result(dtype: str) -> None:
    block = sample(dtype, 3, 37, 9, 41)
    views = [block.permute(order) for order in itertools.permutations(range(4))]
    views += [view[1:, ::2, :, 1:] for view in views] + [view[:, 1:, 1:-1] for view in views]
    views += [block[:, :1].expand(3, 5, 9, 41), block[0, 0, 0, 0].expand(2000), block.flatten().unfold(0, 50, 1)[:99]]
    views += [sample(dtype, rows, columns).t() for rows, columns in [(2, 3), (8, 8), (16, 16), (7, 999), (2049, 70)]]
    views += [sample(dtype, *[2] * 12).permute(*range(11, -1, -1)), block[(None,) * 20]]
    for view in views:
        assert take(view) == take(view.contiguous()), (view.shape, view.stride())


def test_lines_too_long_for_a_whole_band_are_gathered() -> None:
    for length, lines in [(300_000, 9), (1_100_000, 2)]:
        view = torch.arange(length * lines, dtype=torch.float32).view(length, lines).t()
        assert take(view) == take(view.contiguous())


@needs(1, 10)
def test_lazy_conjugates_and_negations_count_by_value() -> None:
    tensor = sample("complex64", 5, 7)
    take(tensor), take(tensor.imag)
    assert take(tensor.conj()) == take(tensor.conj().resolve_conj()) != take(tensor)
    assert take(tensor.conj().imag) == take(-tensor.imag)


def test_sparse_tensors_count_by_indices_values_and_shape() -> None:
    def coo(indices: list[int], values: list[float], size: int = 9) -> torch.Tensor:
        return torch.sparse_coo_tensor([indices], values, (size,))

    repeated = coo([4, 1, 4], [1.0, 2.0, 3.0])
    assert take(repeated) == take(coo([4, 1, 4], [1.0, 2.0, 3.0]))
    assert not repeated.is_coalesced()
    assert sketch_of(repeated) == sketch_of(repeated._values())
    others = [coo([4, 2, 4], [1.0, 2.0, 3.0]), coo([4, 1, 4], [1.0, 2.0, 4.0]), coo([4, 1, 4], [1.0, 2.0, 3.0], 10)]
    assert len({hash_of(each) for each in [repeated, repeated._values(), coo([], []), *others]}) == 6


@needs(1, 13)
def test_compressed_sparse_tensors_count_by_their_indices_too() -> None:
    eye = torch.eye(4)
    assert take(eye.to_sparse_csr()) == take(eye.to_sparse_csr())
    kinds = [eye.to_sparse_csr(), eye.flip(0).to_sparse_csr(), eye.to_sparse_csr().to_sparse_csc(), eye.to_sparse()]
    assert len({hash_of(each) for each in kinds}) == len(kinds)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
def test_the_mkldnn_layout_is_a_layout_like_any_other() -> None:
    tensor = sample("float32", 2, 3, 4, 5)
    assert take(tensor.to_mkldnn()) == take(tensor)
    assert PRINTER.rows(tensor.to_mkldnn()) == PRINTER.rows(tensor)


def quantized_samples() -> list[torch.Tensor]:
    ones, scales, zeros = torch.ones(2, 4), torch.ones(2), torch.zeros(2, dtype=torch.int64)
    return [
        *(torch.quantize_per_tensor(ones, 1.0, 0, each) for each in (torch.qint8, torch.quint8, torch.qint32)),
        torch.quantize_per_tensor(ones * 2, 1.0, 0, torch.qint8),
        torch.quantize_per_tensor(ones * 2, 2.0, 0, torch.qint8),
        torch.quantize_per_tensor(ones * 0, 1.0, 1, torch.qint8),
        torch.quantize_per_channel(ones, scales, zeros, 0, torch.qint8),
        torch.quantize_per_channel(ones * 2, scales * 2, zeros, 0, torch.qint8),
        torch.quantize_per_tensor(ones, 1.0, 0, torch.quint4x2),
    ]


def test_quantized_tensors_count_by_integers_and_scaling() -> None:
    hashes = [hash_of(each) for each in quantized_samples()]
    assert len(set(hashes)) == len(hashes)
    assert hashes == [hash_of(each) for each in quantized_samples()]


@needs(1, 13)
@pytest.mark.parametrize("options", [{}, *([{"layout": torch.jagged}] if VERSION >= (2, 3) else [])])
def test_nested_tensors_count_by_their_parts(options: dict[str, Any]) -> None:
    whole = sample("float32", 5, 3)
    nested, again, other = (torch.nested.nested_tensor(list(whole.split(cut)), **options) for cut in (2, 2, 3))
    assert take(nested) == take(again) != take(other)
    assert sketch_of(nested) == sketch_of(whole)
    assert PRINTER.rows(nested) == b"".join(take(part)[:8] for part in whole.split(2))


def test_rows_have_the_hashes_of_their_own_tensors() -> None:
    images = sample("float32", 4, 9, 20, 20)
    tensors = [sample(dtype, *shape) for dtype in COMMON for shape in [(5,), (3, 1100), (0, 2), (2, 0)]]
    tensors += [
        images.contiguous(memory_format=torch.channels_last),
        images[:1].expand(3, -1, -1, -1),
        images[0, 0].t(),
    ]
    tensors += [torch.eye(3).to_sparse(), quantized_samples()[0]]
    for tensor in tensors:
        assert PRINTER.rows(tensor) == b"".join(take(tensor[i])[:8] for i in range(len(tensor)))
    with pytest.raises(Unreadable, match="scalar"):
        PRINTER.rows(torch.tensor(1.0))


def assert_unreadable(tensor: torch.Tensor, reason: str | None = None) -> None:
    with pytest.raises(Unreadable, match=reason):
        take(tensor)
    with pytest.raises(Unreadable, match=reason):
        PRINTER.rows(tensor)


def test_a_meta_tensor_is_unreadable() -> None:
    take(torch.ones(4))
    assert_unreadable(torch.empty(4, device="meta"), "meta")


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("kept", [0, 50])
def test_a_tensor_whose_storage_shrank_is_unreadable(dtype: str, kept: int) -> None:
    whole = sample(dtype, 100_000)
    views = [whole, whole[99_000:], whole.conj()]
    for view in views:
        take(view)
    whole.storage().resize_(kept)
    for view in views[: 3 if VERSION >= (1, 10) else 2]:
        assert_unreadable(view, "storage")


@needs(1, 13)
def test_wrappers_and_fakes_are_unreadable(capfd: pytest.CaptureFixture[str]) -> None:
    from torch._subclasses import FakeTensorMode

    class Wrapper(torch.Tensor):  # type: ignore[misc]
        @classmethod
        def __torch_dispatch__(cls, *arguments: Any) -> None:
            raise AssertionError

    assert_unreadable(torch.Tensor._make_wrapper_subclass(Wrapper, (4, 4)))
    assert_unreadable(torch.Tensor._make_wrapper_subclass(Wrapper, (4, 4), strides=(4, 1), storage_offset=8))
    assert_unreadable(FakeTensorMode().from_tensor(torch.ones(4)), "fake")
    assert_unreadable(torch._to_functional_tensor(torch.ones(4)))
    with pytest.raises(Unreadable):
        take(torch.nn.parameter.UninitializedParameter())
    assert capfd.readouterr().err == ""


@needs(2, 0)
def test_tensors_inside_a_function_transform_are_unreadable() -> None:
    def probe(tensor: torch.Tensor) -> torch.Tensor:
        assert_unreadable(tensor)
        return tensor.sum()

    torch.func.vmap(probe)(torch.ones(2, 3))
    torch.func.grad(probe)(torch.ones(3))


@needs(1, 13)
def test_a_zero_tensor_with_no_memory_counts_as_zeros() -> None:
    assert take(torch._efficientzerotensor((3, 4))) == take(torch.zeros(3, 4))


def test_a_subclass_is_read_without_running_its_code() -> None:
    class Watchful(torch.Tensor):  # type: ignore[misc]
        @classmethod
        def __torch_function__(cls, *arguments: Any, **options: Any) -> None:
            raise AssertionError

    tensor = sample("float32", 4, 5)
    assert take(tensor.as_subclass(Watchful)) == take(torch.nn.Parameter(tensor)) == take(tensor)


def test_taking_changes_nothing_and_no_mode_changes_it() -> None:
    tensors = [
        (sample(dtype, 40, 40) * scale).requires_grad_() for dtype, scale in [("float32", 1e-40), ("float16", 1e-6)]
    ]
    tensors += [(sample("float64", 9) * 1e-310), torch.eye(3).to_sparse().requires_grad_()]
    expected = [take(each) for each in tensors]
    versions, state = [each._version for each in tensors], torch.get_rng_state()
    can_flush = torch.set_flush_denormal(True)
    try:
        with torch.inference_mode(), torch.autocast("cpu") if VERSION >= (1, 10) else torch.no_grad():
            assert [take(each) for each in tensors] == expected
            assert take(torch.ones(3)) == take(torch.ones(3).clone())
        assert not can_flush or sys.float_info.min / 2 == 0
    finally:
        torch.set_flush_denormal(False)
    assert [each._version for each in tensors] == versions
    assert torch.equal(state, torch.get_rng_state())
    assert torch.is_grad_enabled()


@needs(2, 0)
def test_autograd_still_adds_in_place_to_a_gradient_that_was_taken() -> None:
    addresses = []

    class Double(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, tensor: torch.Tensor) -> torch.Tensor:
            return tensor * 2

        @staticmethod
        def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
            result = gradient * 2
            addresses.append(result.data_ptr())
            take(result)
            return result

    leaf = torch.ones(100, requires_grad=True)
    (Double.apply(leaf) + Double.apply(leaf)).sum().backward()
    assert leaf.grad.data_ptr() in addresses


def test_threads_borrowed_ones_and_forked_children_get_the_same_results() -> None:
    tensors = [sample("float32", 700, 600 + i).t() for i in range(4)]
    expected = [take(each) for each in tensors]
    threads = torch.get_num_threads()
    try:
        for count in (3, 1, 2):
            torch.set_num_threads(count)
            tensors[0].sum()
            assert PRINTER.borrow_threads() == ("backend: OpenMP" in torch.__config__.parallel_info())
            before = len(os.listdir("/proc/self/task"))
            assert [take(each) for each in tensors] == expected
            assert len(os.listdir("/proc/self/task")) <= before
    finally:
        torch.set_num_threads(threads)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(take, tensors * 5)) == expected * 5
    child = os.fork()
    if child == 0:
        signal.alarm(10)
        os._exit(int([take(each) for each in tensors] != expected))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("dtype", [name for name in COMMON if name != "bfloat16"])
def test_an_array_has_the_fingerprint_of_its_tensor(dtype: str) -> None:
    array = sample(dtype, 19, 30, 3).numpy()
    array.flags.writeable = False
    unaligned = np.frombuffer(b"-" + array.tobytes(), array.dtype, offset=1)
    swapped = array.astype(array.dtype.newbyteorder())
    views = [array, array.T, array[::-1, :, ::-1], array.T[:, ::-2], array[:0], array[1, 2, 0], unaligned, swapped]
    for view in views:
        same = torch.from_numpy(np.array(view, dtype, order="C"))
        assert take_array(view) == PRINTER.take(same, False)


def test_arrays_of_dtypes_that_torch_lacks_count_by_value() -> None:
    for dtype in ("uint16", "uint64", "longdouble", "clongdouble", "datetime64[s]", "U3"):
        array = np.arange(6).astype(dtype)
        assert take_array(array) == take_array(array[::-1].copy()[::-1]) != take_array(array[::-1])
    assert take_array(np.ones(1, np.longdouble)) != take_array(np.ones(1, np.longdouble) + np.finfo(np.longdouble).eps)
    with pytest.raises(Unreadable, match="object"):
        take_array(np.array([None]))


def test_bytes_follow_the_definition() -> None:
    for data in (b"", b"\0", b"\0\0", bytes(range(256)) * 21):
        assert hash_bytes(data) == oracle.hash_bytes(data)


def test_the_level_of_detail_is_the_c_library_s() -> None:
    assert [_native.keep_at("auto", step, 3200) for step in (0, 33, 64, 2049)] == [2, 1, 2, 0]
    assert [_native.keep_at("ops:2:3", step, 1) for step in (1, 2, 3)] == [0, 2, 0]
    with pytest.raises(ValueError, match="not a level of detail"):
        _native.keep_at("all", 0, 1)


def test_the_library_is_found_by_samebits_home_and_loads_nothing_else(tmp_path: Path) -> None:
    (tmp_path / _native.LIBRARY_NAME).symlink_to(_native.home() / _native.LIBRARY_NAME)
    script = """if True:
        import sys
        from samebits import _native
        def mapped(): return {line.split()[-1].rpartition("/")[2] for line in open("/proc/self/maps") if ".so" in line}
        before = mapped()
        _native.keep_at("auto", 0, 1)
        new = [name for name in mapped() - before if not name.startswith(("libm.", "libm-"))]
        print(_native.home(), *new, *{"torch", "numpy"} & set(sys.modules))
    """
    environment = {**os.environ, "SAMEBITS_HOME": str(tmp_path)}
    output = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert output.stdout.split() == [str(tmp_path), _native.LIBRARY_NAME]
