"""Lengths as users type them: a duration such as 12h, or a count of samples."""

from __future__ import annotations

import re

from bridgefill.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LENGTH = re.compile(
    rf"\s*(\d{{1,12}})\s*|\s*(\d{{1,12}}(?:\.\d+)?)\s*({'|'.join(_SECONDS)})\s*", re.I
)


def seconds(length: str) -> float:
    match = _LENGTH.fullmatch(length)
    if not match or not float(match[2] or 0):
        raise InputError(
            f"{length!r} is not a length: give a duration (30s, 10min, 12h, 3d), or where samples "
            "can be counted, a number above zero"
        )
    return float(match[2]) * _SECONDS[match[3].lower()]


def samples(length: str | int, step: float) -> int:
    """How many samples, `step` seconds apart, a length covers."""
    if (match := _LENGTH.fullmatch(str(length))) and int(match[1] or 0):
        return int(match[1])
    # The allowance keeps 12h at 72 samples when the logger's clock runs a little slow.
    return int(seconds(str(length)) / step + 0.25)


def at_least_one(length: str | int, step: float) -> int:
    if count := samples(length, step):
        return count
    raise InputError(f"{length} is shorter than the record's interval of {duration(step)}")


def duration(span: float) -> str:
    for unit, least in (("d", 2), ("h", 1), ("min", 1), ("s", 1)):
        if span >= least * _SECONDS[unit]:
            return f"{span / _SECONDS[unit]:.4g} {unit}"
    return f"{span * 1000:.4g} ms"
