"""The numbers that loggers write where they have no reading."""

from __future__ import annotations

import numpy as np

from bridgefill.record import Bools, Floats

_OVERFLOW = 1e30
_COMMON = np.array([6999, 7999, 9999, 99999, 999999, 1000000], float)
# A code is one digit repeated, or the end of an integer type, wherever the decimal point stands.
_PATTERNS = [int(digit * count) for digit in "789" for count in range(3, 11)] + [
    2**bits - less for bits in (15, 16, 23, 24, 31, 32) for less in (0, 1, 2)
]
_RARER = np.r_[np.divide.outer(_PATTERNS, 10.0 ** np.arange(5)).ravel(), 10.0 ** np.arange(7, 30)]
_RARER = np.unique(np.r_[99, _RARER[_RARER > 99]].astype(np.float32))
# A reading can have such digits by chance, so they must lie this many ranges clear of the rest.
_RANGES_CLEAR = 3
_PLAUSIBLE_PEAK = 700


def logger_codes(values: Floats) -> Bools:
    """Error codes far outside the other readings, or piled up beyond all of them."""
    size = np.abs(values)
    found = size >= _OVERFLOW
    if not (size >= _RARER[0]).any():
        return found
    common = np.isin(size, _COMMON) | (values == -999)
    single = np.where(found, 0, size).astype(np.float32)  # as a Parquet column may hold them
    patterned = _RARER[_RARER.searchsorted(single).clip(max=len(_RARER) - 1)] == single
    suspect = common | patterned
    if not suspect.any():
        return found
    rest = values[~suspect & ~found & ~np.isnan(values)]
    if not len(rest):  # a humidity may stay at 99.9
        return found | (suspect & ((values < 0) | (values > 101)))
    low, high = np.quantile(rest, [0.01, 0.99])
    repeats = len(rest) / len(np.unique(rest))
    for code, count in zip(*np.unique(values[suspect], return_counts=True)):
        own, beyond = values == code, max(low - code, code - high)
        if common[own.argmax()]:
            far = beyond > max(high - low, 0.01 * abs(code))
            piled = count > 2 * repeats and not rest.min() <= code <= rest.max()
            is_code = far or (piled and high - low > 0.1 * abs(code))
        else:
            alone = not (np.abs(rest - code) < beyond / 2).any()
            # One peak of 99 may well be a lorry.
            unlikely = count > 1 or not 0 < code < _PLAUSIBLE_PEAK
            is_code = (
                alone and unlikely and beyond > max(_RANGES_CLEAR * (high - low), 0.3 * abs(code))
            )
        if is_code:
            found |= own
    return found
