"""Named tensors and a JSON description in one safetensors file, and their digest."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import InputError
from ..store.entries import FORMAT

# One key only: safetensors writes several in a random order, which would change the file's hash.
_KEY = "tqcflow"


def pack(tensors: Mapping[str, np.ndarray], description: Mapping[str, Any]) -> bytes:
    text = json.dumps({"format": FORMAT, **description}, sort_keys=True)
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {_KEY: text})


def unpack(data: bytes) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    # The library reads metadata only from a path. The header is JSON after its own length.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    description = json.loads(header["__metadata__"][_KEY])
    if description.get("format") not in range(1, FORMAT + 1):
        raise InputError(
            f"a checkpoint has format {description.get('format')}, and this tqcflow reads up to "
            f"format {FORMAT}. Upgrade tqcflow."
        )
    return safetensors.numpy.load(data), description


def tensor_digest(tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}\n".encode())
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()
