"""Numbers as loggers and spreadsheets spell them, read and written."""

from __future__ import annotations

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.record import Array, Bools, Floats

_WORDS = r"""nan -nan +nan na n/a n.a. <na> null none nil n.c. nc - -- --- ---- – — \n
inf +inf -inf infinity -infinity #n/a #nv #value! #div/0! #num! #ref!"""
MISSING_WORDS = frozenset(["", *_WORDS.split()])
_LOGGER_CODES = np.array([6999, 7999, 9999, 99999, 999999, 1000000], float)
_OVERFLOW = 1e30
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_PARTS = re.compile(r"[-+−]?([\d.,' \xa0\u202f]*?)(?:[.,](\d*))?(?:([eE])([-+]?\d+))?")
SAMPLE = 1500


def sample(strings: pa.Array) -> list[str]:
    return strings.take(np.arange(0, len(strings), 1 + len(strings) // SAMPLE)).to_pylist()


def flags(array: pa.Array) -> Bools:
    return array.fill_null(False).to_numpy(zero_copy_only=False)


def finite(numbers: pa.Array) -> Floats:
    """With NaN for nulls and infinities."""
    values = numbers.to_numpy(zero_copy_only=False, writable=True)
    values[np.isinf(values)] = np.nan
    return values


def decimal_votes(cells: Sequence[str]) -> tuple[int, int]:
    """How many cells can only have a decimal point, and how many only a decimal comma.

    1,234 says nothing: its comma may group thousands.
    """
    text = "\n".join(cells)

    def certain(mark: str, other: str) -> int:
        grouped = rf"\d{{1,3}}(?:[{other}' \xa0\u202f]\d{{3}})+[{mark}]\d+"
        plain = rf"(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)\d*[{mark}]\d+(?:[eE][-+]?\d+)?"
        return len(re.findall(rf"(?m)^[-+−]?(?:{grouped}|{plain})$", text)) if mark in text else 0

    return certain(".", ","), certain(",", ".")


def is_number(text: str) -> bool:
    return bool(re.match(_PLAIN, text.replace(",", ".")))


class Parsed(NamedTuple):
    values: Floats
    unread: Bools
    """Text that is neither a number nor a word for a missing one."""


def parse_numbers(strings: pa.Array, decimal: str, missing: Sequence[str] = ()) -> Parsed:
    missing = [word for word in missing if not is_number(word)]  # the ledger records those
    words = pa.array(sorted(MISSING_WORDS | {word.lower() for word in missing}), strings.type)
    absent = pc.is_in(pc.ascii_lower(strings), words)
    absent = pc.or_(absent, pc.is_in(strings, pa.array(missing, strings.type)))
    strings = pc.if_else(absent, None, strings)

    def with_point(text: pa.Array) -> pa.Array:
        return pc.replace_substring(text, ",", ".") if decimal == "," else text

    try:
        if decimal == "," and pc.any(pc.match_substring(strings, ".")).as_py():
            raise pa.ArrowInvalid("points beside decimal commas group thousands")
        numbers = pc.cast(with_point(strings), pa.float64())
    except pa.ArrowInvalid:
        groups = r"[%s' \x{a0}\x{202f}]" % ("." if decimal == "," else ",")
        strings = pc.replace_substring(strings, "−", "-")
        grouped = pc.match_substring_regex(
            strings, rf"^[-+]?\d{{1,3}}({groups}\d{{3}})+([{decimal}]\d*)?$"
        )
        plain = with_point(
            pc.if_else(grouped, pc.replace_substring_regex(strings, groups, ""), strings)
        )
        numbers = pc.cast(
            pc.if_else(pc.match_substring_regex(plain, _PLAIN), plain, None), pa.float64()
        )
    unread = flags(pc.and_not(numbers.is_null(), absent))
    return Parsed(finite(numbers), unread)


def logger_codes(values: Floats) -> Bools:
    """Error codes far outside the other readings, or piled up beyond all of them."""
    size = np.abs(values)
    found = size >= _OVERFLOW
    if not (size >= 999).any():
        return found
    suspect = np.isin(size, _LOGGER_CODES) | (values == -999)
    if not suspect.any():
        return found
    rest = values[~suspect & ~found & ~np.isnan(values)]
    if not len(rest):
        return found | suspect
    low, high = np.quantile(rest, [0.01, 0.99])
    repeats = len(rest) / len(np.unique(rest))
    for code, count in zip(*np.unique(values[suspect], return_counts=True)):
        far = max(low - code, code - high) > max(high - low, 0.01 * abs(code))
        piled = count > 2 * repeats and not rest.min() <= code <= rest.max()
        if far or (piled and high - low > 0.1 * abs(code)):
            found |= values == code
    return found


@dataclass(frozen=True)
class NumberStyle:
    """How a column spells its numbers."""

    decimal: str = "."
    fewest: int = 0
    most: int = 17
    """Decimal places."""
    digits: int = 17
    """Significant digits."""
    exponent: str = ""
    """The letter, if the column is in scientific notation."""

    @classmethod
    def of(cls, cells: Sequence[str], decimal: str) -> NumberStyle:
        grouping = "." if decimal == "," else ","
        ungrouped = (re.sub(rf"[{grouping}](?=\d{{3}})", "", cell) for cell in cells)
        parts = [m.groups("") for m in map(_PARTS.fullmatch, ungrouped) if m and (m[1] or m[2])]
        if not parts:
            return cls(decimal)
        digits = max(len((whole + fraction).lstrip("0")) for whole, fraction, _, _ in parts)
        scientific = [part for part in parts if part[2]]
        if 2 * len(scientific) > len(parts):
            places = [len(fraction) for _, fraction, _, _ in scientific]
            return cls(decimal, min(places), max(places), digits, scientific[0][2])
        places = [max(0, len(fraction) - int(power or 0)) for _, fraction, _, power in parts]
        # Trailing zeros show how far the column is padded; an odd short cell does not.
        padded = [
            len(fraction) for _, fraction, power, _ in parts if fraction[-1:] == "0" and not power
        ]
        fewest = statistics.mode(padded) if padded else min(places)
        return cls(decimal, min(fewest, 17), min(max(places), 40), digits if digits >= 4 else 17)

    def _plain(self, value: float) -> str:
        if self.exponent:
            text = np.format_float_scientific(value, self.most, min_digits=self.fewest, trim="k")
            return text.replace(".e", "e").replace("e", self.exponent)
        leading = int(f"{value:e}".partition("e")[2]) + 1
        places = max(self.fewest, min(self.most, self.digits - leading))
        whole, _, fraction = f"{round(value, places) + 0.0:.{places}f}".partition(".")
        fraction = fraction.rstrip("0").ljust(self.fewest, "0")
        return f"{whole}.{fraction}" if fraction else whole

    def spell(self, value: float) -> str:
        return "" if np.isnan(value) else self._plain(value).replace(".", self.decimal)

    def rounded(self, values: Array) -> Floats:
        """The values as they read back once they are spelled."""
        return np.array([float(self._plain(value)) for value in values.tolist()])
