"""What steers PyTorch's choice of kernels: for the run as a whole, and for one op at the moment that it runs.

An op's `~via` lists what can reach it. Each word matches the environment entries whose role is "kernels WORD".
"""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import platform
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .._trace import Value
from .blocks import Form
from .plans import Plan

_C = torch._C
_PARALLEL_FROM = 32768  # elements; ATen keeps smaller elementwise ops on one thread
_SMALLEST_NORMAL = sys.float_info.min
_VARIABLES = {
    "kernels threads": "OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS OMP_DYNAMIC MKL_DYNAMIC",
    "kernels cpu": "ATEN_CPU_CAPABILITY",
    "kernels blas": "MKL_CBWR MKL_ENABLE_INSTRUCTIONS OPENBLAS_CORETYPE",
    "kernels onednn": "ONEDNN_MAX_CPU_ISA DNNL_MAX_CPU_ISA ONEDNN_DEFAULT_FPMATH_MODE DNNL_DEFAULT_FPMATH_MODE",
    "kernels cublas": "CUBLAS_WORKSPACE_CONFIG NVIDIA_TF32_OVERRIDE TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "kernels cudnn": "CUDNN_CONV_WSCAP_DBG TORCH_CUDNN_V8_API_DISABLED",
    "kernels collective": "NCCL_ALGO NCCL_PROTO",
}
_DATA_PACKAGES = "numpy PIL cv2 torchvision torchaudio albumentations skimage scipy sklearn pandas datasets tokenizers"
_MODEL_PACKAGES = "transformers accelerate timm detectron2 ultralytics lightning pytorch_lightning apex triton"
_VIA = {
    "cpu": {"conv": "onednn,blas", "rnn": "onednn,blas", "attention": "blas", "product": "blas"},
    "cuda": {"conv": "cudnn", "rnn": "cudnn,cublas", "attention": "cudnn,cublas", "product": "cublas", "norm": "cudnn"},
}
_any_autocast = getattr(_C, "_is_any_autocast_enabled", torch.is_autocast_enabled)
_form_of = operator.attrgetter("form")


def _version_in(pattern: str) -> str:
    match = re.search(pattern, torch.__config__.show())
    return match[1] if match else ""


def _cpu_capability() -> str:
    return str(_C._get_cpu_capability()) if hasattr(_C, "_get_cpu_capability") else _version_in(r"usage: (.*)")


def _hash_seed() -> str:
    """As the process was started. Many programs set the variable themselves, when it is too late."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as variables:
        if found := re.search(rb"(?:^|\0)PYTHONHASHSEED=(\d+)", variables.read()):
            return found[1].decode()
    return "random"


def describe_process() -> Iterator[tuple[str, str, str]]:
    """Rows of the environment: key, value and role."""
    yield "python", platform.python_version(), "machine"
    yield "torch", str(torch.__version__), "kernels"
    yield "torch.threads", str(torch.get_num_threads()), "machine"  # each op has its own count
    yield "torch.cpu_capability", _cpu_capability(), "kernels cpu"
    yield "torch.blas", _version_in(r"BLAS_INFO=(\w+)"), "kernels blas"
    yield "torch.mkl", _version_in(r"Math Kernel Library Version (\S+)"), "kernels blas"
    yield "torch.onednn", _version_in(r"(?:MKL-DNN|oneDNN) v(\S+)"), "kernels onednn"
    yield "torch.deterministic", str(torch.are_deterministic_algorithms_enabled()), "machine"
    yield "env.PYTHONHASHSEED", _hash_seed(), "order"
    for role, names in _VARIABLES.items():
        yield from ((f"env.{name}", os.environ[name], role) for name in names.split() if name in os.environ)
    for role, names in (("data", _DATA_PACKAGES), ("model", _MODEL_PACKAGES)):
        for name in names.split():
            if version := vars(sys.modules.get(name) or sys).get("__version__"):
                yield f"package.{name}", str(version), role
    if torch.cuda.is_initialized():
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        yield "gpu", card.name, "kernels cuda"
        yield "gpu.capability", f"{card.major}.{card.minor}", "kernels cuda"
        yield "gpu.multiprocessors", str(card.multi_processor_count), "kernels cuda"
        yield "cuda", str(torch.version.cuda), "kernels cuda"
        yield "cudnn", str(torch.backends.cudnn.version()), "kernels cudnn"


@functools.cache
def _precision_switch(*path: str) -> Any:
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, torch.backends)


def reduced_precision(*path: str) -> str:
    """By the interface of 2.9, since reading the old one can raise once a program has used the new one."""
    try:
        precision: str = _precision_switch(*path).fp32_precision
    except (AttributeError, AssertionError, RuntimeError):  # 2.0 asserts that it knows the name
        old = {"cuda": torch.backends.cuda.matmul, "cudnn": torch.backends.cudnn}.get(path[0])
        return "tf32" if old and old.allow_tf32 else ""
    return "" if precision in ("ieee", "none") else precision


@functools.cache
def _has_tf32(device: Any) -> bool:
    return bool(torch.cuda.get_device_capability(device)[0] >= 8) and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def _describe_library(family: str, form: Form) -> str:
    operation = family if family in ("conv", "rnn") else "matmul"
    if form.kind == "cuda":
        cudnn = torch.backends.cudnn
        text = "" if operation == "matmul" else f" ~cudnn={cudnn.enabled} ~benchmark={cudnn.benchmark}"
        text += " ~cudnn.deterministic=True" * (operation != "matmul" and cudnn.deterministic)
        math = reduced_precision("cuda" if operation == "matmul" else "cudnn", operation)
        math = math if _has_tf32(form.device) else ""
    else:
        text = "" if operation == "matmul" and form.dtype == torch.float32 else f" ~onednn={_C._get_mkldnn_enabled()}"
        math = reduced_precision("mkldnn", operation)
    if family == "attention" and hasattr(torch.backends.cuda, "flash_sdp_enabled"):
        kinds = [kind for kind in ("flash", "mem_efficient", "cudnn", "math") if _allows_attention(kind)]
        text += f" ~attention={','.join(kinds)}"
    return text + (f" ~math={math}" if math and form.dtype == torch.float32 and family != "norm" else "")


def _allows_attention(kind: str) -> bool:
    return bool(getattr(torch.backends.cuda, f"{kind}_sdp_enabled", bool)())


def autocast_dtype() -> str:
    if not _any_autocast():
        return ""
    device = "cuda" if torch.is_autocast_enabled() else "cpu"
    if hasattr(torch, "get_autocast_dtype"):
        dtype = torch.get_autocast_dtype(device)
    else:
        dtype = getattr(torch, f"get_autocast_{'gpu' if device == 'cuda' else device}_dtype", lambda: torch.float16)()
    return str(dtype).rpartition(".")[2]


class _Problem(NamedTuple):
    """What an op's description takes from its tensors, and so from no switch."""

    form: Form  # of the tensor that decides where it runs
    via: str
    is_threaded: bool
    library: str  # its family, if a library computes it
    layout: str


@functools.lru_cache(maxsize=8192)
def _problem_of(plan: Plan | None, last: Form, *first: Form) -> _Problem:
    form = last if first[0].is_scalar else first[0]
    family = plan.family if plan else "conv"
    libraries = _VIA.get(form.kind, {}).get(family)
    is_threaded = form.kind == "cpu" and not (plan and plan.pointwise and last.count < _PARALLEL_FROM)
    layouts = [each.layout for each in first]
    return _Problem(
        form,
        f"~via={form.kind}{',threads' * is_threaded}{',' + libraries if libraries else ''}",
        is_threaded,
        family if libraries else "",
        "" if set(layouts) == {"contiguous"} else f" ~layout={','.join(layouts)}",
    )


def _describe_races(plan: Plan, on_cpu: bool) -> str:
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    if plan.racy_on_cpu if on_cpu else plan.racy_on_gpu:
        return f" ~deterministic={is_deterministic}"
    if not plan.racy_on_gpu or is_deterministic or (plan.family == "conv" and torch.backends.cudnn.deterministic):
        return ""
    return " ~races_on=gpu"


def describe_op(plan: Plan | None, values: list[Value], is_exact: bool = False) -> str:
    """Words of the form ~key=value. `values` are its inputs, then its outputs. No plan stands for a whole module."""
    forms = [*filter(None, map(_form_of, values))]
    if not forms:
        return ""
    form, text, is_threaded, library, layout = _problem_of(plan, forms[-1], *forms[:3])
    on_cpu = form.kind == "cpu"
    if is_exact:
        return "~via=exact" if on_cpu else f"~via=exact ~device={form.kind}"
    if is_threaded:
        text += f" ~threads={torch.get_num_threads()}"
    if library:
        text += _describe_library(library, form)
    if not on_cpu:
        text += f" ~device={form.kind}"
    elif _SMALLEST_NORMAL / 2 == 0:
        text += " ~denormals=flushed"
    if _any_autocast():
        text += f" ~autocast={autocast_dtype()}"
    if plan and (plan.racy_on_cpu or plan.racy_on_gpu):
        return text + layout + _describe_races(plan, on_cpu)
    return text + layout


def chosen_kernel(plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Which implementation PyTorch picks for a convolution or attention; empty if it cannot be asked."""
    given = dict(zip(plan.roles, args), **kwargs)
    with contextlib.suppress(AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        if plan.name == "aten::scaled_dot_product_attention":
            return str(_C._SDPBackend(torch._fused_sdp_choice(*args, **kwargs)).name)
        if plan.family == "conv":
            count = given["weight"].dim() - 2
            sizes = {"stride": 1, "padding": 0, "dilation": 1, "output_padding": 0}
            geometry = {name: given.get(name) or [default] * count for name, default in sizes.items()}
            if 0 in (*geometry["stride"], given.get("groups", 1)):  # the op refuses these, but this would divide
                return ""
            transposed = given.get("transposed", "transpose" in plan.name)
            return str(
                _C._select_conv_backend(
                    given["input"], given["weight"], given.get("bias"), geometry["stride"], geometry["padding"],
                    geometry["dilation"], transposed, geometry["output_padding"], given.get("groups", 1),
                ).name
            )  # fmt: skip
    return ""
