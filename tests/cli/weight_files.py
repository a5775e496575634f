"""Writes safetensors files as other programs do."""

import json
import struct
from pathlib import Path

import numpy as np

DTYPES = {"float32": "F32", "float16": "F16", "uint16": "BF16", "int64": "I64"}


def write_safetensors(path, arrays):
    """An array of uint16 holds the bits of bfloat16s. Returns the override that starts from the file."""
    header, body = {}, bytearray()
    for name, array in sorted(arrays.items()):
        array = np.asarray(array)
        span = [len(body), len(body) + array.nbytes]
        header[name] = {"dtype": DTYPES[array.dtype.name], "shape": array.shape, "data_offsets": span}
        body += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + body)
    return f"model.weights={path}"
