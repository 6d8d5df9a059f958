"""Lengths as users type them: a duration such as 12h, or a count of samples."""

from __future__ import annotations

import re

from bridgefill.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LENGTH = re.compile(rf"\s*(\d{{1,12}})\s*|\s*(\d{{1,12}}(?:\.\d+)?)\s*({'|'.join(_SECONDS)})\s*", re.I)


def samples(length: str | int, step: float) -> int:
    """How many samples, `step` seconds apart, a length covers."""
    match = _LENGTH.fullmatch(str(length))
    if not match or not float(match[1] or match[2]):
        raise InputError(
            f"{length!r} is not a length: give a duration (30s, 10min, 12h, 3d) or a sample count"
        )
    if match[1]:
        return int(match[1])
    # The allowance keeps 12h at 72 samples when the logger's clock runs a little slow.
    return int(float(match[2]) * _SECONDS[match[3].lower()] / step + 0.25)


def at_least_one(length: str | int, step: float) -> int:
    if count := samples(length, step):
        return count
    raise InputError(f"{length} is shorter than the record's interval of {duration(step)}")


def duration(seconds: float) -> str:
    for unit, least in (("d", 2), ("h", 1), ("min", 1), ("s", 1)):
        if seconds >= least * _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.4g} {unit}"
    return f"{seconds * 1000:.4g} ms"
