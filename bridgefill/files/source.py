"""Open a file, or standard input, as a reading."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from pathlib import Path

from bridgefill.errors import InputError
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


def read(path: Path, options: ReadOptions) -> Reading:
    """The format is told from the contents, so any extension will do."""
    try:
        raw = _contents(path)
        parquet = raw.startswith(b"PAR1")
        table: Table = ArrowTable.from_parquet(raw, options) if parquet else TextTable(raw, options)
        del raw
        return interpret(table, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
