"""`--dump STEP:OP`: saves the inputs and outputs of a layer or an op as safetensors."""

from __future__ import annotations

import ctypes
import json
import re
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import _dense
from .._layouts import Unreadable

if TYPE_CHECKING:
    from .watcher import Watcher

_DTYPES = {
    "float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16", "complex64": "C64", "bool": "BOOL",
    "int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8", "uint8": "U8",
}  # fmt: skip


def bytes_of(tensor: Any) -> bytes:
    """Empty if it has no memory that can be read."""
    try:
        with _dense.unobserved():
            dense = _dense.densify(tensor).values.detach().cpu().contiguous()
    except (Unreadable, RuntimeError):
        return b""
    size = dense.numel() * dense.element_size()
    return bytes((ctypes.c_char * size).from_address(dense.data_ptr())) if size else b""


def copy_of(tensor: Any) -> Any:
    with _dense.unobserved():
        return tensor.detach().clone()


def _names(wanted: str, op: str, place: str) -> bool:
    if "/" in wanted:  # one op of a layer
        return wanted == f"{place}/{op}"
    return wanted in (op, op.partition("::")[2], place) or place.endswith(f".{wanted}")


class Dumps:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._wanted = watcher, watcher.recording.options.dumps
        self._taken: dict[tuple[int, str], list[tuple[str, str, list[int], bytes]]] = {}

    def is_due(self) -> bool:
        return any(step == self._watcher.steps.present for step, _ in self._wanted)

    def note(
        self, op: str, place: str, phase: str, outputs: Sequence[Any], inputs: Sequence[tuple[str, Any]] = ()
    ) -> None:
        for step, wanted in self._wanted:
            if _names(wanted, op, place) and step == self._watcher.steps.present:
                taken = self._taken.setdefault((step, wanted), [])
                for role, tensor in (
                    *((f"input {name}", each) for name, each in inputs),
                    *(("output", each) for each in outputs),
                ):
                    dtype = _DTYPES.get(_dense.dtype_name(tensor))
                    is_plain = tensor.layout == torch.strided and not getattr(tensor, "is_nested", False)
                    if dtype and is_plain and (data := bytes_of(tensor)):
                        taken.append((f"{len(taken):03d} {phase} {place} {op} {role}", dtype, list(tensor.shape), data))

    def save(self, rank: int, at_end: bool = False) -> None:
        link = self._watcher.recording.link
        for (step, wanted), taken in self._taken.items():
            if not taken or (step == self._watcher.steps.present and not at_end):
                continue
            header, offset = {}, 0
            for name, dtype, shape, data in taken:
                header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + len(data)]}
                offset += len(data)
            text = json.dumps(header).encode()
            text += b" " * (-len(text) % 8)  # so that the data can be mapped
            title = re.sub(r"[^\w.#-]+", "_", wanted.replace("/aten::", ".")).lstrip(".") + (
                f".shard{rank}" if rank else ""
            )
            try:
                with open(f"{self._watcher.recording.options.stem}.step{step}.{title}.safetensors", "wb") as file:
                    file.writelines((struct.pack("<Q", len(text)), text, *(data for *_, data in taken)))
            except OSError as error:
                link.warn(f"--dump {step}:{wanted} could not be saved: {error.strerror}")
            taken.clear()
        for step, wanted in self._wanted if at_end else ():
            if (step, wanted) not in self._taken:
                link.warn(f"--dump {step}:{wanted} matched no layer or op in that step")
