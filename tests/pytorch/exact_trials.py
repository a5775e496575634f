"""Holds exact mode to PyTorch's float64, over PyTorch's own samples of its ops, forward and backward.

    python exact_trials.py [--all] [--digests] [NAME]...

Without --all it takes a few samples of each op. With --digests it compares nothing, and prints a digest of each op's
results, which must not depend on the machine. It is a program of its own for the reasons that opinfo_trials.py is.
"""

import hashlib
import re
import sys
import tempfile
import warnings
from collections import defaultdict

import samebits
import torch
from opinfo_trials import describe, each_tensor, tensors_in
from samebits import _recording
from samebits._torch.dispatch import Hidden
from torch.testing._internal import common_methods_invocations as catalogue

FEW = 3
# Of the largest value, or in an ill-conditioned sample, so many times the error of PyTorch's own float32. That is
# partly luck, so it is the largest over the sample and some that differ from it only in their last digits.
TOLERANCE, TIMES_PYTORCHS, NEIGHBOURS = 2e-6, 2, 16
# Only their shapes and dtypes can be compared.
NOT_BY_VALUE = re.compile(
    r"(new_)?empty.*|resize_(as_)?|rand.*|bernoulli|uniform|normal|log_normal|cauchy|exponential|geometric|multinomial"
    r"|.*dropout.*|.*rrelu|.*fractional_max_pool.*"
)
# Of equal values, PyTorch may give the index of any.
ANY_OF_EQUALS = {"topk", "kthvalue", "median", "nanmedian", "mode"}
# PyTorch refuses some of their samples for a layout, or an `out`, that the exact kernels do not mind.
LENIENT = {"aminmax", "ldexp", "native_group_norm", "normal"}
MEAN_MINDS_OUT = torch.__version__.startswith("2.0.")


def widened(item):
    if isinstance(item, dict):
        return {name: widened(value) for name, value in item.items()}
    if isinstance(item, (list, tuple)) and not isinstance(item, torch.Size):
        return type(item)(widened(each) for each in item)
    if isinstance(item, torch.Tensor) and item.dtype == torch.float32:
        return item.detach().double().requires_grad_(item.requires_grad)
    return torch.float64 if item is torch.float32 else item


def own_copy(tensor):
    """With its strides, since some ops change their arguments."""
    if tensor.layout != torch.strided:
        return tensor
    memory = tensor.detach().untyped_storage().clone()
    copy = torch.empty(0, dtype=tensor.dtype).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)


def seed_for(output):
    values = torch.arange(output.numel()).view(output.shape) * 37 % 64 - 27
    return values.to(output.dtype)


def evaluate(op, arguments, variant):
    """The op's results, and then the gradients of its inputs."""
    with Hidden():
        first, args = each_tensor(own_copy, arguments[:2])
        kwargs = {name: each_tensor(own_copy, value) for name, value in arguments[2].items()}
    torch.manual_seed(0)
    if variant == "in place":
        with torch.no_grad():
            op.inplace_variant(first, *args, **kwargs)
        return tensors_in(first)
    result = op(first, *args, **kwargs)
    if variant == "out":
        out = each_tensor(lambda tensor: tensor.detach().new_empty(0), result)
        with torch.no_grad():
            op(first, *args, **kwargs, out=out)
        return tensors_in(out)
    outputs = [each for each in tensors_in(result) if each.requires_grad and each.layout == torch.strided]
    inputs = [each for each in tensors_in([first, args, list(kwargs.values())]) if each.requires_grad]
    if variant == "forward" or not (outputs and inputs):
        return tensors_in(result) if variant == "forward" else []
    return tensors_in(torch.autograd.grad(outputs, inputs, list(map(seed_for, outputs)), allow_unused=True))


def attempt(*arguments):
    try:
        return evaluate(*arguments)
    except Exception as error:
        return error


def samples_of(op, everything):
    torch.manual_seed(0)
    try:
        samples = list(op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd))
        errors = [each.sample_input for each in op.error_inputs("cpu")] if op.error_inputs_func and everything else []
    except Exception:  # some need SciPy
        return []
    samples = samples if everything else samples[:: -max(len(samples) // FEW, 1)][:FEW]
    if everything:
        samples += [each.noncontiguous() for each in samples[:: max(len(samples) // FEW, 1)] if is_strided(each)]
    return [[each.input, each.args, each.kwargs] for each in samples + errors]


def is_strided(sample):
    return all(each.layout == torch.strided for each in tensors_in([sample.input, sample.args]))


def variants_of(op):
    return ["forward", "backward", *["out"] * op.supports_out, *["in place"] * bool(op.inplace_variant)]


def distance(values, truth):
    """Beyond float32, and at a NaN, the value must be the truth's."""
    if values.is_complex():
        values, truth = (torch.view_as_real(each.resolve_conj()) for each in (values, truth))
    values, truth = values.detach().double(), truth.detach().double()
    agrees = (values == truth.float()) | (values.isnan() & truth.isnan())
    return (values - truth).abs().masked_fill(agrees, 0).nan_to_num(torch.inf, torch.inf).max().item()


def pytorchs_error_near(op, variant, sample, index):
    def moved(tensor):
        if tensor.dtype != torch.float32 or tensor.layout != torch.strided:
            return tensor
        return (tensor.detach() * (1 + 2.0**-20 * torch.rand(tensor.shape))).requires_grad_(tensor.requires_grad)

    errors = [0]
    for seed in range(NEIGHBOURS):
        torch.manual_seed(seed)
        near = [*each_tensor(moved, sample[:2]), sample[2]]
        plain, truth = attempt(op, near, variant), attempt(op, widened(near), variant)
        if not isinstance(plain, Exception) and not isinstance(truth, Exception):
            errors.append(distance(plain[index], truth[index]))
    return max(errors)


def fault_in(op, variant, sample, ours, plain, truth):
    if isinstance(plain, Exception) or isinstance(ours, Exception):
        is_lenient = op.name in LENIENT or (MEAN_MINDS_OUT and op.name == "mean" and "out" in sample[2])
        if type(plain) is type(ours) or (is_lenient and isinstance(plain, Exception)):
            return None
        return f"PyTorch gives {str(plain)[:150]!r}, and exact mode {str(ours)[:300]!r}"
    facts = [[(each.shape, each.dtype) for each in side] for side in (ours, plain)]
    if facts[0] != facts[1]:
        return f"the results are {facts[0]}, not {facts[1]}"
    is_random = NOT_BY_VALUE.fullmatch(op.name) or sample[2].get("dropout_p") or op.name.endswith("attention_forward")
    for index, (got, usual) in enumerate(zip(ours, plain)):
        if got.layout != torch.strided or not got.numel():
            continue
        if variant == "forward" and usual.is_contiguous() and not got.is_contiguous():
            return f"result {index} has the strides {got.stride()}, and is not contiguous"
        if is_random or (op.name in ANY_OF_EQUALS and not got.is_floating_point() and len(ours[0].unique()) < 2):
            continue
        right = usual if isinstance(truth, Exception) or truth[index].shape != usual.shape else truth[index]
        scale = right.detach().abs().nan_to_num(0, 0, 0).max().item() if right.is_floating_point() else 0
        scale = 1 if op.name.startswith("signal.windows") else scale  # of their terms, which cancel at the ends
        error, usual_error = distance(got, right), distance(usual, right)
        if error <= max(TOLERANCE * scale, TIMES_PYTORCHS * usual_error):
            continue
        usual_error = max(usual_error, pytorchs_error_near(op, variant, sample, index))
        if error > TIMES_PYTORCHS * usual_error:
            return f"result {index} is off by {error:.1e} of {scale:.1e}; PyTorch's by {usual_error:.1e}"
    return None


def name_of(op):
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def references(op, sample, variant):
    """In float32 and float64. Where the order of `unique` is free, exact mode must sort."""
    if op.name == "unique":
        sample = [*sample[:2], {**sample[2], "sorted": True}]
    return attempt(op, sample, variant), attempt(op, widened(sample), variant)


def compare_with_float64(ops, everything, path):
    trials = [
        (op, variant, number, sample, *references(op, sample, variant))
        for op in ops
        for number, sample in enumerate(samples_of(op, everything))
        for variant in variants_of(op)
    ]
    outcomes, faults, refused, compared = [], {}, defaultdict(set), defaultdict(int)
    with samebits.record(path, detail="steps", exact=True):
        for op, variant, number, sample, plain, truth in trials:
            ours = attempt(op, sample, variant)
            if "is not exact" in str(ours if isinstance(ours, Exception) else ""):
                refused[name_of(op)].add(re.sub(r" at \S+|\. With --exact.*", "", str(ours)))
                continue
            compared[name_of(op)] += bool(ours) and not isinstance(ours, Exception)
            outcomes.append((op, variant, number, sample, ours, plain, truth))
        assert _recording.current.active
    for op, variant, number, *outcome in outcomes:
        if fault := fault_in(op, variant, *outcome):
            faults.setdefault((name_of(op), variant), f"sample {number}: {fault}")
    for name, reasons in refused.items():
        print(f"refused {name}: {'; '.join(sorted(reasons))}")
    for (name, variant), fault in faults.items():
        print(f"FAULT {name}, {variant}, {fault}")
    print("compared", *(name for name, count in compared.items() if count))
    print(
        f"torch {torch.__version__}: {sum(compared.values())} trials of {sum(map(bool, compared.values()))} ops "
        f"compared; {len(refused)} ops refused in whole or part; {len(faults)} faults"
    )
    return len(faults)


def print_digests(ops, everything, path):
    """The samples are made in exact mode too. A trial that leaves anything to PyTorch does not count."""
    with samebits.record(path, detail="steps", exact="warn"):
        mode = _recording.current.exact
        for op in ops:
            passes, digest = mode.passes, hashlib.md5()
            samples = samples_of(op, everything)
            for sample in (
                samples if mode.passes == passes and "empty" not in op.name and "resize" not in op.name else ()
            ):
                for variant in ("forward", "backward"):
                    passes, results = mode.passes, attempt(op, sample, variant)
                    if mode.passes == passes and not isinstance(results, Exception):
                        with Hidden():
                            digest.update(str(describe([without_nan_bits(each) for each in results])).encode())
            samebits.step()
            print(name_of(op), digest.hexdigest())


def without_nan_bits(tensor):
    is_real = tensor.is_floating_point() and tensor.layout == torch.strided
    return tensor.detach().masked_fill(tensor.isnan(), torch.nan) if is_real else tensor.detach()


def main(arguments):
    warnings.simplefilter("ignore")
    names = {each for each in arguments if not each.startswith("--")}
    ops = [
        op for op in catalogue.op_db if torch.float32 in op.supported_dtypes("cpu") and (op.name in names or not names)
    ]
    with tempfile.TemporaryDirectory() as folder:
        run = print_digests if "--digests" in arguments else compare_with_float64
        return bool(run(ops, "--all" in arguments, f"{folder}/run.db"))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
