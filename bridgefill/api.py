"""DataFrames in, DataFrames out: the same recovery that the commands run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bridgefill.bundle.bundle import Bundle
from bridgefill.files.arrow_table import ArrowTable
from bridgefill.files.interpret import interpret
from bridgefill.files.options import ReadOptions
from bridgefill.files.writing import plan
from bridgefill.recovery.options import RecoverOptions, TrainOptions
from bridgefill.recovery.result import recover_source
from bridgefill.recovery.training import train_bundle
from bridgefill.settings import Settings
from bridgefill.site.source import Source


@dataclass(frozen=True)
class Recovery:
    """Unpacks as `filled, ledger`."""

    filled: pd.DataFrame
    ledger: pd.DataFrame
    summary: dict[str, Any]
    """What was filled, with its expected error, and what was left, with the reason."""

    def __iter__(self) -> Any:
        return iter((self.filled, self.ledger))


def _source(
    frame: pd.DataFrame, ledger: pd.DataFrame | None, options: ReadOptions | None
) -> Source:
    options = options or ReadOptions()
    reading = interpret(ArrowTable.from_frame(frame, options), options)
    return Source.of(reading, ledger)


def _names(channels: str | Sequence[str]) -> tuple[str, ...]:
    return (channels,) if isinstance(channels, str) else tuple(map(str, channels))


def recover(
    frame: pd.DataFrame,
    *,
    method: str | None = None,
    model: Bundle | str | Path | None = None,
    channels: str | Sequence[str] = (),
    max_gap: str | int | None = None,
    until: str | float | pd.Timestamp | None = None,
    direction: Literal["both", "forward"] = "both",
    level: float = 0.9,
    annotate: bool = False,
    replace: str = "",
    every_row: bool = False,
    history: Sequence[pd.DataFrame] = (),
    ledger: pd.DataFrame | None = None,
    read: ReadOptions | None = None,
    settings: Settings | None = None,
) -> Recovery:
    """Fill the gaps of a frame whose time is its index or a column. The frame is not changed.

    The keywords are the flags of `bridgefill recover`. Pass an earlier call's `ledger` with its
    output, so that its fills are not taken for measurements. Bad input raises `InputError`.
    """
    settings = settings or Settings()
    max_gap, until = (None if value is None else str(value) for value in (max_gap, until))
    options = RecoverOptions(
        method, _names(channels), max_gap, until, direction, level, annotate, replace, every_row
    )
    bundle = Bundle.load(model, settings.device) if isinstance(model, str | Path) else model
    source = _source(frame, ledger, read)
    earlier = [_source(part, None, read).measured for part in history]
    result = recover_source(
        source, options, settings, bundle, earlier, (read or ReadOptions()).description
    )
    table = source.reading.table
    assert isinstance(table, ArrowTable)
    filled = table.changed(plan(result.source.reading, result.edits)).to_pandas()
    return Recovery(filled, result.ledger, result.summary)


def train(
    frame: pd.DataFrame,
    *,
    method: str | None = None,
    channels: str | Sequence[str] = (),
    window: str | int | None = None,
    ledger: pd.DataFrame | None = None,
    read: ReadOptions | None = None,
    settings: Settings | None = None,
) -> Bundle:
    """Fit and backtest a method. Pass the bundle to `recover` as `model`, or `save` it."""
    options = TrainOptions(method, _names(channels), None if window is None else str(window))
    record = _source(frame, ledger, read).measured
    return train_bundle(record, record.pick(options.channel), options, settings or Settings())
