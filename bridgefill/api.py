"""DataFrames in, DataFrames out: the same recovery that the commands run."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from bridgefill.batch.catalogue import members_in, regional
from bridgefill.bundle.bundle import Bundle
from bridgefill.bundle.training import train_bundle
from bridgefill.config import Config, configured, load
from bridgefill.files.arrow_table import ArrowTable
from bridgefill.files.interpret import interpret
from bridgefill.files.options import ReadOptions
from bridgefill.files.writing import plan
from bridgefill.forecast import device
from bridgefill.recovery.options import RecoverOptions, TrainOptions
from bridgefill.settings import Settings
from bridgefill.site.member import Member, Role
from bridgefill.site.options import WatchOptions
from bridgefill.site.recovery import Recoverer
from bridgefill.site.silence import absences
from bridgefill.site.site import Site
from bridgefill.site.source import Source
from bridgefill.site.windows import training_record

Table: TypeAlias = pd.DataFrame | str | Path
"""A frame, a file or a folder."""
Tables: TypeAlias = Table | Sequence[Table] | Mapping[str, Table]
"""A mapping's keys name the sensors of frames that have the same columns."""


@dataclass(frozen=True)
class Recovery:
    """Unpacks as `filled, ledger`."""

    filled: pd.DataFrame
    ledger: pd.DataFrame
    summary: dict[str, Any]
    """What was filled, with its expected error, and what was left, with the reason."""

    def __iter__(self) -> Any:
        return iter((self.filled, self.ledger))


def _members(
    given: Table, name: str, role: Role, read: ReadOptions, ledger: pd.DataFrame | None = None
) -> list[Member]:
    if isinstance(given, pd.DataFrame):
        own = regional(read) if role == "neighbour" else read
        reading = interpret(ArrowTable.from_frame(given, own), own, partial=True)
        return [Member.holding(Source.of(reading, ledger), name, role)]
    return members_in([Path(given)], role, read)


def _site(
    frame: pd.DataFrame,
    ledger: pd.DataFrame | None,
    history: Tables,
    neighbours: Tables,
    read: ReadOptions,
    known: Collection[str] = (),
) -> Site:
    members = _members(frame, "this.frame", "input", read, ledger)
    others: dict[Role, Tables] = {"history": history, "neighbour": neighbours}
    for role, tables in others.items():
        listed = [tables] if isinstance(tables, Table) else tables
        numbered = {f"{role} {number}": table for number, table in enumerate(listed, 1)}
        for name, table in (tables if isinstance(tables, Mapping) else numbered).items():
            members += _members(table, f"{name}.frame", role, read)
    return Site.of(members, read, known=known)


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
    draws: int = 0,
    fill: Literal["expected", "draw"] = "expected",
    history: Tables = (),
    neighbours: Tables = (),
    ledger: pd.DataFrame | None = None,
    read: ReadOptions | None = None,
    settings: Settings | None = None,
    config: Config | None = None,
) -> Recovery:
    """Fill the gaps of a frame whose time is its index or a column. The frame is not changed.

    The keywords are the flags of `bridgefill recover`, and `neighbours` is `--with`.
    Pass an earlier call's `ledger` with its
    output, so that its fills are not taken for measurements. Bad input raises `InputError`.
    """
    given = load(config)
    if model is not None:
        given.pop("method", None)
    max_gap, until = (None if value is None else str(value) for value in (max_gap, until))
    options = RecoverOptions(
        *(method, _names(channels), max_gap, until, direction, level, annotate, replace),
        *(every_row, draws, fill),
    )
    options, settings = configured(options, given), configured(settings or Settings(), given)
    read = configured(read or ReadOptions(), given)
    bundle = Bundle.load(model, settings.device) if isinstance(model, str | Path) else model
    known = bundle.channels if bundle else ()
    site = _site(frame, ledger, history, neighbours, read, known)
    site.check(options.channel, known)
    recoverer = Recoverer(site, options, settings, bundle)
    with device.watch(settings.device) as usage:
        [(_, result)] = recoverer.everything([m for m in site.members if m.role == "input"])
    summary = result.summary | absences(site, configured(WatchOptions(), given), bundle)
    summary |= {"notes": summary["notes"] + recoverer.notes, "device": usage.name}
    table = result.source.reading.table
    assert isinstance(table, ArrowTable)
    filled = table.changed(plan(result.source.reading, result.edits)).to_pandas()
    return Recovery(filled, result.ledger, summary)


def train(
    frame: pd.DataFrame,
    *,
    method: str | None = None,
    channels: str | Sequence[str] = (),
    window: str | int | None = None,
    history: Tables = (),
    neighbours: Tables = (),
    ledger: pd.DataFrame | None = None,
    read: ReadOptions | None = None,
    settings: Settings | None = None,
    config: Config | None = None,
) -> Bundle:
    """Fit and backtest a method. Pass the bundle to `recover` as `model`, or `save` it."""
    options = TrainOptions(method, _names(channels), None if window is None else str(window))
    given = load(config)
    options, settings = configured(options, given), configured(settings or Settings(), given)
    site = _site(frame, ledger, history, neighbours, configured(read or ReadOptions(), given))
    site.check(options.channel)
    record, targets, _ = training_record(site, options.channel, options.window)
    with device.watch(settings.device):
        return train_bundle(record, targets, options, settings)
