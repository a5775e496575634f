"""Runs PyTorch's own samples of its ops without the recorder and with it, and lists what comes out otherwise.

    python opinfo_trials.py [--all] [NAME]...

Without --all it takes the first samples of each op in float32, and of every few ops in another dtype. It is a program
of its own because importing the samples changes torch's settings, and so that the first pass meets a torch that has
never been recorded.
"""

import ctypes
import hashlib
import itertools
import random
import re
import sys
import tempfile
import warnings

import numpy as np
import samebits
import torch
from samebits import _recording
from samebits._torch.dispatch import Hidden
from torch.testing._internal import common_methods_invocations as catalogue

DTYPES = (torch.float32, torch.bfloat16, torch.int64, torch.complex64, torch.bool, torch.float64, torch.float16)
NUMBERS = (2, 0.1, True, 1 + 2j, 1e300)
# Their values vary with no recorder too.
UNSTEADY = re.compile(r"(new_)?empty.*|resize_(as_)?|linalg\.lstsq")


def describe(item):
    """All that a program can see of a result."""
    if isinstance(item, (list, tuple)):
        return [describe(each) for each in item]
    if not isinstance(item, torch.Tensor):
        return repr(item)
    facts = [type(item), item.dtype, item.layout, item.shape, item.requires_grad, type(item.grad_fn).__name__]
    if item.layout == torch.strided:
        facts += [item.stride(), item.is_conj(), item.is_neg(), item._is_view()]
    dense = item.detach() if item.layout == torch.strided else item.detach().to_dense()
    dense = dense.resolve_conj().resolve_neg().contiguous()
    if dense._is_zerotensor():  # it has no memory to read
        return f"{facts} zeros"
    content = ctypes.string_at(dense.data_ptr(), dense.numel() * dense.element_size()) if dense.numel() else b""
    return f"{facts} {hashlib.md5(content).hexdigest()}"


def tensors_in(item):
    if isinstance(item, (list, tuple)):
        return [tensor for each in item for tensor in tensors_in(each)]
    return [item] if isinstance(item, torch.Tensor) else []


def each_tensor(function, item):
    if isinstance(item, (list, tuple)):
        return (list if isinstance(item, list) else tuple)(each_tensor(function, each) for each in item)
    return function(item) if isinstance(item, torch.Tensor) else item


def gradients(result, sources):
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    inputs = [tensor for tensor in tensors_in(sources) if tensor.requires_grad]
    if not (outputs and inputs):
        return []
    seeds = [torch.randn_like(each) if each.layout == torch.strided else each.detach() for each in outputs]
    return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)


def trials_of_sample(op, sample, with_numbers):
    first, args, kwargs = sample.input, sample.args, sample.kwargs
    sources, results = [first, args, list(kwargs.values())], []

    def forward():
        results.append(op(first, *args, **kwargs))
        return results

    def in_place():
        copy = each_tensor(torch.clone, first)
        op.inplace_variant(copy, *args, **kwargs)
        return copy, gradients(copy, sources)

    def into_out():
        out = each_tensor(torch.zeros_like, results[0])
        with torch.no_grad():
            return op(first, *args, **kwargs, out=out), out

    def with_number(function, *operands):
        result = function(*operands)
        return result, gradients(result, sources)

    yield "forward", forward
    if results:
        yield "backward", lambda: gradients(results, sources)
        if op.supports_out:
            yield "out", into_out
    if op.inplace_variant:
        yield "in place", in_place
    for number in NUMBERS if with_numbers else ():
        yield f"x, {number}", lambda number=number: with_number(op, first, number)
        yield f"{number}, x", lambda number=number: with_number(op, number, first)


def trials_of(op, dtype, most):
    differentiable = op.supports_autograd and (dtype.is_floating_point or dtype.is_complex)
    try:
        samples = list(itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=differentiable), most))
        errors = list(op.error_inputs("cpu")) if op.error_inputs_func and dtype == torch.float32 else []
    except Exception as error:  # some need SciPy, or arguments of their own
        yield f"no samples: {error}", list
        return
    is_binary = isinstance(op, catalogue.BinaryUfuncInfo)
    for index, sample in enumerate(samples + [each.sample_input for each in errors[:most]]):
        for variant, run in trials_of_sample(op, sample, is_binary and index < (3 if most is None else 1)):
            yield f"sample {index}, {variant}", run


def outcomes_of(op, dtype, most):
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    outcomes = {}
    for label, run in trials_of(op, dtype, most):
        try:
            result = run()
            with Hidden():
                outcomes[label] = "" if UNSTEADY.fullmatch(op.name) else describe(result)
        except Exception as error:
            outcomes[label] = f"{type(error).__name__}: {re.sub('0x[0-9a-f]+', '', str(error))}"
    outcomes["generators"] = [describe(torch.get_rng_state()), np.random.random(), random.random()]
    return outcomes


def cases(dtype, names):
    """With no dtype, the quick choice."""
    foreach = [op for name, ops in vars(catalogue).items() if re.fullmatch(r"foreach_\w+_db", name) for op in ops]
    for index, op in enumerate(catalogue.op_db + foreach):
        for each in [dtype] if dtype else (DTYPES[0], *DTYPES[1 + index % 24 : 2 + index % 24]):
            if each in op.supported_dtypes("cpu") and (op.name in names or not names):
                yield op, each, None if dtype else 1


def count_faults(title, chosen):
    expected = [outcomes_of(*case) for case in chosen]
    suspects, faults = [], []
    with tempfile.TemporaryDirectory() as folder, samebits.record(f"{folder}/run.db", detail="ops"):
        for case, plain in zip(chosen, expected):
            recorded = outcomes_of(*case)
            samebits.step()
            if recorded != plain:
                suspects.append((case, plain, recorded))
            if not _recording.current.active:
                faults.append(f"{case[0].name} {case[1]}: the recorder stopped")
                samebits.stop()
                samebits.start(f"{folder}/run.db", detail="ops", force=True)

    unstable = 0
    for (op, dtype, most), plain, recorded in suspects:
        again = [outcomes_of(op, dtype, most) for _ in range(4)]
        labels = [label for label in plain if recorded.get(label) != plain[label]]
        # Some ops leave part of their output unwritten, or round by the address of their input.
        stable = [label for label in labels if all(each.get(label) == plain[label] for each in again)]
        unstable += len(labels) - len(stable)
        for label in stable[:1]:
            trial = f"{op.name} {op.variant_test_name} {dtype}, {label} (one of {len(stable)})"
            faults.append(f"{trial}\n  unrecorded {plain[label]}\n  recorded   {recorded.get(label)}")
    trials = [outcome for plain in expected for outcome in plain.values()]
    print(*faults, sep="\n")
    print(
        f"torch {torch.__version__}, {title}: {len({id(case[0]) for case in chosen})} ops, "
        f"{len(trials) - len(chosen)} trials, "
        f"of which {sum(isinstance(each, str) and 'Error: ' in each for each in trials)} raise and {unstable} vary by "
        f"themselves; {len(faults)} faults",
        flush=True,
    )
    return len(faults)


def main(arguments):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    dtypes, names = DTYPES if "--all" in arguments else [None], set(arguments) - {"--all"}
    return sum(count_faults(dtype or "quick", list(cases(dtype, names))) for dtype in dtypes) > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
