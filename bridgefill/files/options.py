"""One flag for each guess that the reader makes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from bridgefill.description import Description
from bridgefill.settings import Checked, option


@dataclass(frozen=True)
class ReadOptions(Checked):
    encoding: str | None = option(None, "Text encoding, such as cp1252 or gbk.", metavar="NAME")
    separator: str | None = option(
        None, "Cell separator: one character, 'tab' or 'space'.", metavar="CHAR"
    )
    decimal: Literal[".", ","] | None = option(None, "Decimal mark.")
    sheet: str | None = option(None, "Workbook sheet that holds the readings.", metavar="NAME")
    header_line: int | None = option(None, "Line that holds the column names; 0 if none.", min=0)
    time_column: str | None = option(
        None, "Column that holds the time; 'none' if the rows are samples.", metavar="NAME"
    )
    time_format: str | None = option(
        None,
        "A strptime format; epoch-s or epoch-ms; or ms, s, min, h or d for elapsed time.",
        metavar="FORMAT",
    )
    dayfirst: bool | None = option(None, "Order of day and month.", flag="--dayfirst/--monthfirst")
    timezone: str | None = option(
        None, "Zone of local times, such as Europe/Berlin.", metavar="ZONE"
    )
    interval: str | None = option(None, "Time between readings, such as 10min.", metavar="DURATION")
    sensor_column: str | None = option(
        None, "Long form: the column that names the sensor; 'none' for wide form.", metavar="NAME"
    )
    missing: tuple[str, ...] = option(
        (), "Another text or number that means no reading.", metavar="CODE"
    )
    keep_codes: bool = option(False, "Take logger codes such as -9999 as real readings.")
    ignore: tuple[str, ...] = option((), "A column that is no channel.", metavar="NAME")
    include: tuple[str, ...] = option((), "A column that is a channel after all.", metavar="NAME")
    description: Description = field(default_factory=Description)
    """The config's `[channels]` and `[[events]]`."""
