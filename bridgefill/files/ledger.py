"""The record of every fill, kept beside the file that holds the fills."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.arrow_table import parquet_bytes
from bridgefill.files.reading import Reading
from bridgefill.files.time_formats import ZONE
from bridgefill.files.writing import is_parquet, packed
from bridgefill.record import NANOSECONDS, Ints

COLUMNS = (
    *("time", "channel", "value", "lower", "upper", "method", "gap_length"),
    *("level", "kind", "sides", "neighbours", "original", "replaced"),
)
_TEXT = ("channel", "method", "kind", "sides", "neighbours", "replaced")
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = r"^([=+\-@\t\r'])"


def ledger_path(output: Path) -> Path:
    plain = output.with_suffix("") if output.suffix.lower() == ".gz" else output
    return plain.with_name(f"{plain.stem}.fills.{'parquet' if is_parquet(output) else 'csv'}")


def is_ledger(path: Path) -> bool:
    return path.name.endswith((".fills.csv", ".fills.parquet"))


def frame_bytes(frame: pd.DataFrame, path: Path, text: tuple[str, ...] = ()) -> bytes:
    """CSV or Parquet, by the path. The `text` columns hold users' words, which must stay text."""
    if is_parquet(path):
        return parquet_bytes(pa.Table.from_pandas(frame, preserve_index=False))
    safe = {
        name: frame[name].astype(str).str.replace(_FORMULA, r"'\1", regex=True) for name in text
    }
    return packed(frame.assign(**safe).to_csv(index=False, lineterminator="\n").encode(), path)


def ledger_bytes(ledger: pd.DataFrame, path: Path) -> bytes:
    return frame_bytes(ledger, path, ("channel", "neighbours"))


def read_ledger(beside: Path) -> pd.DataFrame | None:
    path = ledger_path(beside)
    if str(beside) == "-" or path == beside or not path.is_file():
        return None
    try:
        if is_parquet(path):
            ledger = pd.read_parquet(path)
        else:
            blanks = {name: [""] for name in COLUMNS if name not in _TEXT}
            text = dict.fromkeys(_TEXT, str)
            ledger = pd.read_csv(
                path,
                dtype=text,
                keep_default_na=False,
                na_values=blanks,
            )
            for name in {"channel", "neighbours"} & set(ledger):
                ledger[name] = ledger[name].str.removeprefix("'")
        if lacking := {"time", "channel", "value"} - set(ledger):
            raise ValueError(f"no column {lacking.pop()!r}")
        return ledger.astype({"value": float})
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{path}: not a usable ledger ({error}); mend it or move it away"
        ) from error


def locate(reading: Reading, ledger: pd.DataFrame) -> tuple[pd.DataFrame, Ints, Ints]:
    """The entries whose value still stands in the record, with their slots and channels.

    A fill that someone has since replaced with a measurement is a fill no longer.
    """
    record, clock = reading.record, reading.record.times
    try:
        if reading.times.unit:
            when = (ledger["time"].to_numpy(float) * reading.times.unit).round().astype(np.int64)
        else:
            stamps = ledger["time"].astype(str)
            walls = stamps.str.replace(rf"(:\d\d(?:\.\d+)?){ZONE}$", r"\1", regex=True)
            if reading.times.offset is None or (walls == stamps).all():
                stamps, clock = walls, clock + reading.offsets(clock)
            when = (
                pd.DatetimeIndex(pd.to_datetime(stamps, format="ISO8601", utc=True))
                .as_unit("ns")
                .asi8
            )
    except (ValueError, TypeError) as error:
        raise InputError(
            "the times in the ledger do not fit its file; mend it or move it away"
        ) from error
    channels = pd.Index(record.channels).get_indexer(ledger["channel"])
    when = when - (reading.instants(np.zeros_like(channels), channels) - record.times[0])
    order = np.argsort(clock, kind="stable")
    slots = order[(clock[order][:-1] + np.diff(clock[order]) // 2).searchsorted(when)]
    near = np.abs(clock[slots] - when) <= np.nan_to_num(record.step) * NANOSECONDS / 2
    same = np.isclose(record.values[slots, channels], ledger["value"], rtol=1e-7, atol=0)
    standing = (channels >= 0) & near & same
    return ledger[standing], slots[standing], channels[standing]
