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
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_PARTS = re.compile(r"[-+−]?([\d.,' \xa0\u202f]*?)(?:[.,](\d*))?(?:([eE])([-+]?\d+))?")
# Accounts write -0.6 as (0.6) or 0.6-.
_BOOKED_NEGATIVE = r"(?m)^(?:\((\d[^()\n]*|[.,]\d+)\)|([\d.,' ]*\d)-)$"
SAMPLE = 1500


def with_minus(text: str) -> str:
    return re.sub(_BOOKED_NEGATIVE, r"-\1\2", text) if ")" in text or "-" in text else text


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
    text = with_minus("\n".join(cells))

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
        strings = pc.replace_substring_regex(strings, _BOOKED_NEGATIVE[4:], r"-\1\2")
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
    negative: str = "-{}"
    width: int = 0
    """Digits before the decimal mark, if zeros pad them."""

    @classmethod
    def of(cls, cells: Sequence[str], decimal: str) -> NumberStyle:
        grouping = "." if decimal == "," else ","
        text = "\n".join(cells)
        ungrouped = re.sub(rf"[{grouping}](?=\d{{3}})", "", with_minus(text)).split("\n")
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
        booked = re.search(_BOOKED_NEGATIVE, text)
        zero_led = [len(whole) for whole, *_ in parts if len(whole) > 1 and whole[0] == "0"]
        return cls(
            decimal,
            min(fewest, 17),
            min(max(places), 40),
            digits if digits >= 4 else 17,
            negative="-{}" if not booked else "({})" if booked[1] else "{}-",
            width=min(zero_led, default=0),
        )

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
        if np.isnan(value):
            return ""
        text = self._plain(value)
        whole, point, fraction = text.lstrip("-").partition(".")
        size = whole.zfill(self.width) + self.decimal * bool(point) + fraction
        return self.negative.format(size) if text.startswith("-") else size

    def rounded(self, values: Array) -> Floats:
        """The values as they read back once they are spelled."""
        return np.array([float(self._plain(value)) for value in values.tolist()])
