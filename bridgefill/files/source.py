"""Open a file, or standard input, as a reading."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from dataclasses import replace
from pathlib import Path

from bridgefill.errors import InputError
from bridgefill.files import workbook
from bridgefill.files.arrow_table import ArrowTable
from bridgefill.files.interpret import interpret
from bridgefill.files.limits import LIMITS, within_limit
from bridgefill.files.options import ReadOptions
from bridgefill.files.reading import Reading
from bridgefill.files.table import Table
from bridgefill.files.text_table import TextTable


def _contents(path: Path) -> bytes:
    try:
        if str(path) == "-":
            raw = sys.stdin.buffer.read(LIMITS["bytes"] + 1)
        else:
            within_limit("bytes", path.stat().st_size)
            raw = path.read_bytes()
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(LIMITS["bytes"] + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
    within_limit("bytes", len(raw))
    if not raw.strip():
        raise InputError("the file is empty")
    return raw


def _table(raw: bytes, options: ReadOptions) -> Table:
    if raw.startswith(b"PAR1"):
        return ArrowTable.from_parquet(raw, options)
    if not raw.startswith(workbook.SIGNATURES):
        return TextTable(raw, options)
    sheet, text = workbook.sheet_as_csv(raw, options.sheet)
    table = TextTable(text, replace(options, encoding="utf-8", separator=","))
    table.facts |= {"format": "workbook", "sheet": sheet}
    return table


def read(path: Path, options: ReadOptions, partial: bool = False) -> Reading:
    """The format is told from the contents, so any extension will do. A `partial` file is one of
    several, and need not have the columns that the options name."""
    try:
        return interpret(_table(_contents(path), options), options, partial)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
