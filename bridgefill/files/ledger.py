"""The record of every fill, kept beside the file that holds the fills."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
import pyarrow as pa

from bridgefill.errors import InputError
from bridgefill.files.arrow_table import parquet_bytes
from bridgefill.files.ledger_paths import columns_of, ledger_places
from bridgefill.files.writing import is_parquet, packed

COLUMNS = (
    *("time", "channel", "value", "lower", "upper", "method", "gap_length"),
    *("level", "kind", "sides", "neighbours", "original", "replaced"),
)
# With `--fill draw` come `fill` and `expected`; with `--draws`, these.
_DRAW = r"^draw_\d+$"
_NEEDED = {"time", "channel", "value"}
_TEXT = ("channel", "method", "kind", "sides", "neighbours", "replaced", "fill")
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = r"^([=+\-@\t\r'])"


def frame_bytes(frame: pd.DataFrame, path: Path, text: tuple[str, ...] = ()) -> bytes:
    """CSV or Parquet, by the path. The `text` columns hold users' words, which must stay text."""
    if is_parquet(path):
        return parquet_bytes(pa.Table.from_pandas(frame, preserve_index=False))
    safe = {
        name: frame[name].astype(str).str.replace(_FORMULA, r"'\1", regex=True) for name in text
    }
    return packed(frame.assign(**safe).to_csv(index=False, lineterminator="\n").encode(), path)


def draws_in(ledger: pd.DataFrame) -> pd.DataFrame:
    """The columns `draw_1`, `draw_2` and so on, if there are any."""
    return ledger.filter(regex=_DRAW)


def ledger_bytes(ledger: pd.DataFrame, path: Path) -> bytes:
    if not is_parquet(path):
        # Arrow spells numbers several times faster than pandas, which tells with many draws.
        draws = draws_in(ledger).items()
        spelled = {name: pa.array(draw).cast(pa.string()) for name, draw in draws}
        ledger = ledger.assign(**{name: pd.array(text, "str") for name, text in spelled.items()})
    return frame_bytes(ledger, path, ("channel", "neighbours"))


def find_ledger(file: Path) -> Path | None:
    """A table with such a name and none of a ledger's own columns is some other file of the
    user's. Anything else there is taken for the ledger, so that a damaged one is not overlooked."""
    for path in filter(Path.is_file, ledger_places(file)):
        columns = columns_of(path)
        if len(columns) < 2 or columns >= _NEEDED or {"lower", "upper", "gap_length"} <= columns:
            return path
    return None


def load_ledger(path: Path) -> pd.DataFrame:
    try:
        if is_parquet(path):
            ledger = pd.read_parquet(path)
        else:
            ledger = pd.read_csv(
                path, dtype=dict.fromkeys(_TEXT, str), keep_default_na=False, na_values=[""]
            ).fillna(dict.fromkeys(_TEXT, ""))
            for name in {"channel", "neighbours"} & set(ledger):
                ledger[name] = ledger[name].str.removeprefix("'")
        if lacking := _NEEDED - set(ledger):
            raise ValueError(f"no column {min(lacking)!r}")
        return ledger.astype({"value": float})
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{path}: not a usable ledger ({error}); mend it or move it away"
        ) from error


def read_ledger(beside: Path) -> pd.DataFrame | None:
    path = find_ledger(beside)
    return load_ledger(path) if path else None
