"""Guess how a column spells its times, and spell new ones the same way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

TIME_NAME = re.compile(
    r"time|date|stamp|epoch|elapsed|zeit|datum|fecha|hora|heure|temps\b|时间|日期|時間|日時|時刻|일시|시간|дата|время|czas|čas|"
    r"^(t|ts|x_value|sec(ond)?s?)\b",
    re.IGNORECASE,
)
ZONE = r"\s*(?:Z|(?:UTC|GMT)?\s?[-+]\d\d(?::?\d\d)?|UTC|GMT)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_CLOCK = (
    r"(?P<hour>\d{1,2}):\d{1,2}(?P<second>:\d{1,2}(?:(?P<point>[.,])\d+)?)?"
    r"(?P<half>[ \x1f]?[AaPp][Mm])?"
)
_DATE = (
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?P<s1>[-/. 年] ?)(?P<b>\d{{1,2}}|{_MONTH})(?P<s2>[-/. 月,] ?)"
    r"(?P<c>\d{4}|\d{1,2})(?P<s3>日?)"
)
_STAMP = re.compile(rf"(?:{_DATE})?(?:(?P<join>,? +|[-T_\x1f]|^){_CLOCK})?")
_COMPACT = re.compile(
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:([T _\x1f]?)((?:\d\d){1,3}|\d\d:\d\d(?::\d\d)?))?"
)
_MONTHS = {
    r"(?:19|20)\d\d([-/])(?:0[1-9]|1[0-2])": r"%Y\1%m",
    r"\d\d?([-/])(?:19|20)\d\d": r"%m\1%Y",
    rf"(?=\w{{3}}\W){_MONTH}([- ])\d{{4}}": r"%b\1%Y",
    rf"{_MONTH}([- ])\d{{4}}": r"%B\1%Y",
}
_ZONED = re.compile(rf"(.*:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?|\d{{8}}T\d+)(?:{ZONE})")
_FIELD = re.compile(r"%.")


def formats_for(text: str) -> list[str]:
    """The strptime formats that could spell `text`: several if its day and month could swap."""
    if compact := _COMPACT.fullmatch(text):
        clocks = {0: "", 2: "%H", 4: "%H%M", 5: "%H:%M", 6: "%H%M%S", 8: "%H:%M:%S"}
        return ["%Y%m%d" + (compact[1] or "") + clocks[len(compact[2] or "")]]
    for pattern, format in _MONTHS.items() if len(text) < 15 else ():
        if found := re.fullmatch(pattern, text):
            return [found.expand(format)]
    match = _STAMP.fullmatch(text)
    if not match or not text:
        return []
    clock = ""
    if match["hour"]:
        clock = match["join"] + ("%I" if match["half"] else "%H") + ":%M"
        clock += ":%S" * bool(match["second"]) + (f"{match['point']}%f" if match["point"] else "")
        clock += match["half"][:-2] + "%p" if match["half"] else ""
    if not match["a"]:
        return [clock]
    a, b, c = match["a"], match["b"], match["c"]
    named = next(("%b" if len(part) == 3 else "%B" for part in (a, b) if part.isalpha()), None)
    if not named and match["s1"][0] + match["s2"][0] not in ("--", "//", "..", "年月"):
        return []
    month, year = named or "%m", "%Y" if len(c) == 4 else "%y"
    orders = [("%d", month, year), (month, "%d", year), ("%y", month, "%d")]
    if a.isdigit() and len(a) > 2:
        orders = [("%Y", month, "%d")] if len(a) == 4 and len(c) < 4 else []
    elif named:
        orders = [orders[a.isalpha()]]
    elif len(c) == 4:
        orders = orders[:2]
    return [x + match["s1"] + y + match["s2"] + z + match["s3"] + clock for x, y, z in orders]


def without_zone(text: str) -> str:
    return match[1] if (match := _ZONED.fullmatch(text)) else text


def looks_like_time(text: str) -> bool:
    """Bare digits do not: 20230101 may be a reading."""
    marked = re.search(r"[:T/年A-Za-z]|\d[-. ]\d+[-. ]|\d-\d", text)
    return bool(marked) and len(text) < 60 and bool(formats_for(without_zone(text)))


@dataclass(frozen=True)
class TimeStyle:
    """A format, with what strptime overlooks: padding, digits of a second, and 24:00."""

    format: str
    unpadded: frozenset[str]
    fraction: int
    ends_at_24: bool

    @classmethod
    def of(cls, format: str, examples: Sequence[str], ends_at_24: bool) -> TimeStyle:
        fields = _FIELD.findall(format)
        digits = {"%Y": r"(\d{4})", "%f": r"(\d+)", "%j": r"(\d{1,3})"} | dict.fromkeys(
            ("%y", "%m", "%d", "%H", "%I", "%M", "%S"), r"(\d\d?)"
        )
        pattern = "".join(
            re.escape(literal) + (digits.get(field, r"(\D+?)") if field else "")
            for literal, field in zip(_FIELD.split(format), [*fields, ""])
        )
        matches = [m.groups() for text in examples if (m := re.fullmatch(pattern, text))]
        seen = dict(zip(fields, zip(*matches)))
        short = {field for field, texts in seen.items() if any(len(text) == 1 for text in texts)}
        padded = {
            field for field, texts in seen.items() if any(t[0] == "0" and t[1:] for t in texts)
        }
        # A field that never fell below ten follows the others.
        if short & {"%m", "%d"}:
            short |= {"%m", "%d", "%H", "%I"} - padded
        return cls(format, frozenset(short), max(map(len, seen.get("%f", [""]))), ends_at_24)

    def spell(self, wall: int) -> str:
        moment = pd.Timestamp(wall)
        at_24 = self.ends_at_24 and moment == moment.normalize()
        shown = moment - pd.Timedelta(days=1) if at_24 else moment

        def field(match: re.Match[str]) -> str:
            if match[0] == "%f":
                return f"{wall % 10**9:09d}".ljust(self.fraction, "0")[: self.fraction or 6]
            text = "24" if at_24 and match[0] == "%H" else shown.strftime(match[0])
            return str(int(text)) if match[0] in self.unpadded and text.isdigit() else text

        return _FIELD.sub(field, self.format)
