"""What an op's schema and name say about how to record it."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import torch

from .._dense import unobserved
from .._trace import hash_text

# What becomes of an argument. Those from GENERATOR on are not read.
READ, UPDATE, OVERWRITE, STATISTIC, GENERATOR, IGNORE = range(6)
NUMBERS = frozenset((int, float, bool, complex))

_SCALAR_READS = frozenset(("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"))
_MOVE_NO_VALUES = frozenset(
    "set_ resize_ resize_as_ detach_ requires_grad_ retain_grad record_stream rename_ _coalesced_ set_data _backward "
    "_pin_memory _unsafe_view unsafe_split unsafe_chunk unsafe_split_with_sizes _make_dual _unpack_dual "
    "_has_compatible_shallow_copy_type _efficientzerotensor".split()
)
_OVERWRITE_SELF = frozenset(
    "copy_ fill_ zero_ uniform_ normal_ random_ bernoulli_ exponential_ cauchy_ log_normal_ geometric_ "
    "_foreach_zero_ _foreach_copy_".split()
)
_SHAPE_OF_SELF = re.compile(r"new_(empty|zeros|ones|full)|(empty|zeros|ones|full|rand|randn|randint)_like")
_UNWRITTEN = re.compile(r"(new_)?empty(_like|_strided|_permuted)?")
# Older versions return the input of these, not `out`, from any kernel that is written in Python.
_MISBOXED = re.compile(r"fft_i?hfft[2n]")
_GATHERS = frozenset(("index", "index_select", "embedding", "gather", "take"))
# These say where and how, not what. A dtype shows in the outputs.
_PLACEMENT = frozenset(
    "device layout pin_memory non_blocking memory_format dtype cudnn_enabled cudnn_enable output_mask bias_sizes "
    "names copy".split()
)
_FAMILIES = (
    ("conv", re.compile(r"conv(olution|\dd|_transpose|_depthwise|_tbc)")),
    ("rnn", re.compile(r"lstm|gru|rnn")),
    ("attention", re.compile(r"attention|_transformer_")),
    (
        "product",
        re.compile(r"(^|_|add|b)(mm|mv)_?$|matmul|linear($|_backward)|^v?dot$|einsum|tensordot|^linalg_|cdist"),
    ),
    ("norm", re.compile(r"(batch|instance)_norm")),
)
# They add into their output from several threads at once, unless deterministic algorithms are on.
_RACY_ON_CPU = re.compile(r"^_?(index_put|put_?$|index_copy)")
_RACY_ON_GPU = re.compile(
    r"index_put|index_add|index_copy|index_reduce|scatter|^put|bincount|histc|cumsum|kthvalue|median|ctc_loss|nll_loss2d|"
    r"max_unpool|(upsample_(?!nearest)|grid_sampler|pad\dd|pool3d|(adaptive|fractional)_\w+_pool|convolution|attention|"
    r"embedding_bag|roi_|rnn|index_select|gather).*backward"
)


def is_view(schema: Any) -> bool:
    return any(result.alias_info and not result.alias_info.is_write for result in schema.returns)


def _writes(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)


def is_of_interest(schema: Any) -> bool:
    """Whether it computes anything. A view is fingerprinted when an op reads it."""
    namespace, _, name = schema.name.partition("::")
    if "c10d" in namespace or name in _SCALAR_READS:
        return True
    if _MISBOXED.fullmatch(name) and schema.overload_name == "out":
        return False
    if namespace == "profiler" or name in _MOVE_NO_VALUES or is_view(schema):
        return False
    return any("Tensor" in str(result.type) for result in schema.returns) or any(map(_writes, schema.arguments))


class Signature(NamedTuple):
    """The arguments that a call gives: the positional ones, and then the others in its order."""

    names: tuple[str, ...]
    used: tuple[tuple[int, str, int], ...]  # the index, name and role of each that is read or written
    defaults: str  # words for those that it leaves out, each followed by a space


class Plan:
    def __init__(self, op: Any) -> None:
        schema = op._schema
        namespace, _, short = schema.name.partition("::")
        tags = {str(tag).rpartition(".")[2] for tag in getattr(op, "tags", ())}
        self.op = op  # plans are found by its address
        self.call = op._op
        self.name: str = schema.name
        self.idle = not is_of_interest(schema) or "inplace_view" in tags
        self.collective = "c10d" in namespace
        self.reads_scalar = short in _SCALAR_READS
        self.unwritten = bool(_UNWRITTEN.fullmatch(short))
        self.fills = any(word in short for word in ("zeros", "ones", "full"))
        self.code = hash_text(self.name)
        self.gathers = short in _GATHERS
        self.per_tensor = short.startswith(("_foreach_", "_fused_adam", "_fused_sgd", "_fused_adagrad", "_amp_foreach"))
        self.pointwise = "pointwise" in tags or (self.per_tensor and "norm" not in short)
        self.family = next((family for family, pattern in _FAMILIES if pattern.search(short)), "")
        self.is_ordinary = not (self.collective or self.reads_scalar or self.unwritten or self.per_tensor)
        self.racy_on_cpu, self.racy_on_gpu = bool(_RACY_ON_CPU.search(short)), bool(_RACY_ON_GPU.search(short))
        self.roles = {argument.name: self._role(short, argument) for argument in schema.arguments}
        # The dispatcher leaves out arguments that have these.
        self._defaults = {
            argument.name: f"~{argument.name}={argument.default_value}".replace(" ", "") + " "
            for argument in schema.arguments
            if self.roles[argument.name] == READ and type(argument.default_value) in (int, float, bool, str, list)
        }
        self.signature = functools.cache(self._signature)
        self.random = "nondeterministic_seeded" in tags or GENERATOR in self.roles.values()
        self.new_results = [index for index, result in enumerate(schema.returns) if not result.alias_info]
        self.result_count = len(schema.returns)
        # The dispatcher hands over `x * 2`'s hidden tensor as a plain 2, which only some ops take back.
        takes_numbers = namespace == "aten" and torch._C._should_allow_numbers_as_tensors(short)
        tensors = [index for index, argument in enumerate(schema.arguments) if str(argument.type) == "Tensor"]
        self.needs_tensors = [] if takes_numbers else tensors

    def restore_numbers(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        for index in self.needs_tensors:
            if index < len(args) and type(args[index]) in NUMBERS:
                args = (*args[:index], wrap_number(args[index]), *args[index + 1 :])
        return args

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.call(*self.restore_numbers(args), **kwargs)

    def _signature(self, positional: int, *keywords: str) -> Signature:
        names = (*list(self.roles)[:positional], *keywords)
        defaults = (word for name, word in self._defaults.items() if name not in names)
        used = ((index, name, self.roles[name]) for index, name in enumerate(names) if self.roles[name] < GENERATOR)
        return Signature(names, tuple(used), "".join(defaults))

    @staticmethod
    def _role(op: str, argument: Any) -> int:
        name = argument.name
        if name == "generator":
            return GENERATOR
        if name in _PLACEMENT or (name == "self" and _SHAPE_OF_SELF.match(op)):
            return IGNORE
        if name in ("running_mean", "running_var") and "backward" not in op:  # their schemas do not admit the update
            return STATISTIC
        if _writes(argument):
            return OVERWRITE if argument.kwarg_only or (name == "self" and op in _OVERWRITE_SELF) else UPDATE
        return READ


def wrap_number(number: complex) -> Any:
    """The hidden tensor of `x * number`, which counts as a Python number when dtypes are promoted.

    Python cannot make one, but can take the one that autograd has saved.
    """
    with unobserved(), torch.inference_mode(False), torch.enable_grad():
        return (torch.ones((), device="cpu", requires_grad=True) * number).grad_fn._saved_other
