"""A workbook's sheet as CSV text, which is then read like any other."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from bridgefill.errors import InputError
from bridgefill.files.limits import within_limit

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A sheet with fewer numbers than this share of the fullest one holds notes or a summary.
_RIVAL_SHARE = 0.2
# A series that a spreadsheet has extended drifts off the whole second by this much.
_DRIFT_MICROSECONDS = 20_000


def sheet_as_csv(raw: bytes, wanted: str | None) -> tuple[str, bytes]:
    """The name of the sheet that holds the readings, and its cells in UTF-8."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if raw.startswith(b"PK"):
            packed = zipfile.ZipFile(io.BytesIO(raw)).infolist()
            within_limit("bytes", sum(part.file_size for part in packed))
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if wanted and wanted not in book.sheet_names:
            raise InputError(
                f"no sheet named {wanted!r}; the sheets are {', '.join(book.sheet_names)}"
            )
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in ([wanted] if wanted else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"not CSV text, Parquet or a readable workbook ({error})") from error
    name = _sheet_of_readings(sheets)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*map(_spelled, zip(*sheets[name]))))
    return name, text.getvalue().encode()


def _sheet_of_readings(sheets: dict[str, list[list[Any]]]) -> str:
    numbers = {
        name: sum(any(isinstance(cell, int | float) for cell in row) for row in rows)
        for name, rows in sheets.items()
    }
    if not any(numbers.values()):  # numbers may be stored as text
        numbers = {name: len(rows) for name, rows in sheets.items()}
    most = max(numbers.values(), default=0)
    if not most:
        raise InputError("the workbook is empty")
    rivals = [name for name, count in numbers.items() if count > _RIVAL_SHARE * most]
    if len(rivals) > 1:
        raise InputError(
            f"several sheets hold readings ({', '.join(rivals)}); pick one with --sheet"
        )
    return rivals[0]


def _spelled(column: Sequence[Any]) -> list[str]:
    """One spelling for all the times of a column: midnight comes from the library as a date."""
    clocks = [cell for cell in column if isinstance(cell, datetime | time)]
    whole = all(min(c.microsecond, 10**6 - c.microsecond) <= _DRIFT_MICROSECONDS for c in clocks)

    def stamp(moment: datetime) -> str:
        if whole:
            return (moment + timedelta(seconds=0.5)).isoformat(" ", "seconds")
        return moment.isoformat(" ", "milliseconds")

    def spell(cell: Any) -> str:
        match cell:
            case float():
                return f"{cell:.15g}"
            case datetime():
                return stamp(cell)
            case date() if clocks:
                return stamp(datetime.combine(cell, time()))
            case time():
                return stamp(datetime.combine(date.min, cell)).partition(" ")[2]
            case timedelta():
                return f"{cell.total_seconds():.15g}"
        return str(cell)

    return [spell(cell) for cell in column]
