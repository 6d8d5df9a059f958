"""The file itself: safetensors arrays, a JSON description, and a checksum. No pickle."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from bridgefill.errors import InputError
from bridgefill.parts import Arrays

FORMAT_VERSION = 3
_KEY = "bridgefill"


def is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".bundle" or b'{"__metadata__"' in file.read(64)


def _checksum(about: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def pack(about: dict[str, Any], arrays: Arrays) -> bytes:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    about = json.loads(json.dumps(about))  # as it will be read, with every key a string
    about["checksum"] = _checksum(about, arrays)
    return safetensors.numpy.save(arrays, {_KEY: json.dumps(about)})


def unpack(path: Path) -> tuple[dict[str, Any], Arrays]:
    """The description and the arrays. The file is read once, so a retraining cannot tear it."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    try:
        header = json.loads(raw[8 : 8 + int.from_bytes(raw[:8], "little")])
        about = json.loads(header["__metadata__"][_KEY])
        newer = about["format_version"] > FORMAT_VERSION
        arrays = {} if newer else safetensors.numpy.load(raw)
        whole = newer or about.pop("checksum") == _checksum(about, arrays)
    except (ValueError, LookupError, TypeError, RecursionError, safetensors.SafetensorError):
        whole = False
    if not whole:
        raise InputError(f"{path} is not a bridgefill bundle, or is corrupt; train it again")
    if newer:
        raise InputError(
            f"{path} has format version {about['format_version']}, and this bridgefill reads up to "
            f"{FORMAT_VERSION}; upgrade bridgefill"
        )
    return about, arrays
