"""One file's share of a recovered record: its edits, its ledger and its summary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bridgefill.files.audit import account_for
from bridgefill.files.ledger import COLUMNS
from bridgefill.files.locating import locate
from bridgefill.files.writing import Edits
from bridgefill.record import Array, Bools, Floats, Ints, Record
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.outcome import Fills, Outcome
from bridgefill.recovery.policy import NO_READINGS, NOT_YET_THERE, TOO_LONG, TOO_LONG_BY_DEFAULT
from bridgefill.screening import Fault
from bridgefill.site.draw_columns import notes_on_draws, with_draws
from bridgefill.site.fault_rows import fault_rows
from bridgefill.site.source import Source

# What the ledger says of a cell that is empty in this file and was read in another of the site.
_COPIED = {"method": "copy", "kind": "overlap", "sides": "", "neighbours": ""}
_SETTLED = (NO_READINGS, NOT_YET_THERE, TOO_LONG, TOO_LONG_BY_DEFAULT)


@dataclass(frozen=True)
class Result:
    source: Source
    """Its `measured` record has the site's names for the channels, and its reading the file's."""
    edits: Edits
    bounds: Floats
    """(2, cells): the intervals of the edits."""
    expected: Floats
    """Their expected RMS errors."""
    ledger: pd.DataFrame
    summary: dict[str, Any]
    faults: list[Fault]
    """What screening found, in the file's own slots and channels."""
    reliance: tuple[int, int, int] | None
    """The first and last times of the gaps that more readings could fill otherwise, and the
    longest one's duration."""


class _Share(NamedTuple):
    """The cells that one file gets, in the order of its slots and then its channels."""

    slots: Ints
    channels: Ints
    gap: Ints
    """Each one's number among the outcome's gaps; -1 if it is copied from another file."""
    fills: Fills


class Accountant:
    """Shares out what became of a joined record's gaps among its files."""

    def __init__(
        self,
        record: Record,
        editable: Bools,
        outcome: Outcome,
        options: RecoverOptions,
        method: str,
    ) -> None:
        self.record, self.editable, self.outcome = record, editable, outcome
        self.options, self.method = options, method
        self.cell_at = np.full(editable.shape, -1, np.int32)
        self.cell_at[outcome.gaps.cells] = np.arange(len(outcome.gaps.owner))
        self.found = np.array([fault[:3] for fault in outcome.found], np.int64).reshape(-1, 3).T

    def result(self, source: Source, slots: Ints, columns: Ints, own: Bools) -> Result:
        """For a file whose slots and channels are these in the joined record, and which is to
        hold its `own` of those cells."""
        here, outcome = np.ix_(slots, columns), self.outcome
        editable = self.editable[here] & own
        cell = np.where(editable, self.cell_at[here], -1)
        gap = np.full_like(cell, -1)
        gap[cell >= 0] = outcome.gaps.owner[cell[cell >= 0]]
        share = self._share(source, np.where(editable, self.record.values[here], np.nan), cell, gap)
        expected, bounds = _rounded(source, share.channels, share.fills)
        drawn, draws = self.options.fill == "draw", share.fills.draws
        for first in draws[:1]:  # the one that may go into the output
            first[:] = _as_held(source, share.channels, first)
        values = draws[0] if drawn else expected
        edits = Edits(
            share.slots, share.channels, values, bounds if self.options.annotate else None
        )
        where = slots[share.slots], columns[share.channels]
        ledger = self._ledger(source, share, where, values, bounds)
        ledger = with_draws(ledger, expected, draws[: self.options.draws], drawn)
        ledger = account_for(source.reading, edits, ledger)
        if source.ledger is not None:
            both = [source.ledger, ledger]
            ledger = pd.concat(both, ignore_index=True) if len(ledger) else source.ledger
            edits = _with_earlier_fills(source, edits, bounds) if self.options.annotate else edits
        faults = self._faults(slots, columns)
        summary = self._summary(source, share, gap, faults)
        summary["notes"] += notes_on_draws(ledger, self.options.draws)
        reliance = self._reliance(np.unique(gap[gap >= 0]))
        return Result(
            source, edits, bounds, share.fills.rms_error, ledger, summary, faults, reliance
        )

    def _share(self, source: Source, known: Floats, cell: Array, gap: Ints) -> _Share:
        outcome, filled = self.outcome, gap >= 0
        filled[filled] = outcome.standing[gap[filled]]
        copied = source.empty & (gap < 0) & ~np.isnan(known)
        for barred in source.measured.barred.values():
            copied[barred.cells] = False
        slots, channels = np.nonzero(filled | copied)
        fills, modelled = Fills.blank(len(slots), len(outcome.cells.draws)), filled[slots, channels]
        for array in fills:
            array[...] = known[slots, channels]
        fills.rms_error[:] = 0
        fills.put(np.flatnonzero(modelled), outcome.cells.take(cell[filled]))
        if self.options.fill == "draw":
            # A draw strays from the expected value as far as the truth does.
            fills.rms_error[:] *= np.sqrt(2)
        return _Share(slots, channels, gap[slots, channels], fills)

    def _ledger(
        self,
        source: Source,
        share: _Share,
        where: tuple[Ints, Ints],
        values: Floats,
        bounds: Floats,
    ) -> pd.DataFrame:
        reading, outcome = source.reading, self.outcome
        slots, channels = share.slots, share.channels
        original = reading.record.values[slots, channels]
        replaced = np.full(len(slots), "", object)
        for name, flags in source.rejected.items():
            replaced[flags[slots, channels]] = name
        for name, flags in outcome.faults.items():
            replaced[flags[where]] = name
        for channel, (at, codes) in enumerate(reading.codes):
            coded = np.flatnonzero((channels == channel) & np.isin(slots, at)) if len(at) else at
            original[coded], replaced[coded] = codes[at.searchsorted(slots[coded])], "code"

        def of_gap(per_gap: Array, copied: Any) -> Array:
            column = np.full(len(slots), copied, per_gap.dtype)
            column[share.gap >= 0] = per_gap[share.gap[share.gap >= 0]]
            return column

        columns = {
            "time": reading.labels(reading.instants(slots, channels)),
            "channel": np.array(reading.record.channels, object)[channels],
            "value": values,
            "lower": bounds[0],
            "upper": bounds[1],
            "gap_length": of_gap(outcome.gaps.length, 0),
            "level": np.full(len(slots), self.options.level),
            "original": original,
            "replaced": replaced,
        } | {name: of_gap(texts, _COPIED.get(name, "")) for name, texts in outcome.about.items()}
        return pd.DataFrame(
            {
                name: pd.array(columns[name], "str")
                if columns[name].dtype.kind in "OU"
                else columns[name]
                for name in COLUMNS
            }
        )

    def _faults(self, slots: Ints, columns: Ints) -> list[Fault]:
        channel, start, stop = self.found
        first, last = slots.searchsorted([start, stop])
        return [
            self.outcome.found[k]._replace(
                channel=columns.tolist().index(channel[k]), start=int(first[k]), stop=int(last[k])
            )
            for k in np.flatnonzero(np.isin(channel, columns) & (last > first))
        ]

    def _reliance(self, which: Ints) -> tuple[int, int, int] | None:
        """Whether a gap is too long is known without reading, so such a gap does not count."""
        gaps = self.outcome.gaps
        which = which[~np.isin(self.outcome.reason[which], _SETTLED)]
        if not len(which):
            return None
        start, end = self.record.times[gaps.start[which]], self.record.times[gaps.stop[which] - 1]
        return int(start.min()), int(end.max()), int((end - start).max())

    def _summary(
        self, source: Source, share: _Share, gap: Ints, faults: list[Fault]
    ) -> dict[str, Any]:
        reading, outcome, names = source.reading, self.outcome, source.measured.channels
        filled = [
            {
                "name": names[channel],
                "unit": reading.record.units[channel],
                "gaps": len(np.unique(share.gap[own := share.channels == channel])),
                "cells": int(own.sum()),
                "expected_rmse": float(np.sqrt(np.mean(share.fills.rms_error[own] ** 2))),
            }
            for channel in np.unique(share.channels)
        ]
        channels, slots = np.nonzero(gap.T >= 0)
        numbers, first = np.unique(gap[slots, channels], return_index=True)
        numbers, first = (each[~outcome.standing[numbers]] for each in (numbers, first))
        labels = reading.labels(reading.record.times[slots[first]]).tolist()
        left = [
            {
                "channel": names[channel],
                "start": label,
                "length": int(outcome.gaps.length[number]),
                "reason": outcome.reason[number],
            }
            for number, channel, label in zip(numbers, channels[first], labels)
        ]
        notes = list(reading.notes)
        if count := sum(len(at) for at, _ in reading.codes):
            notes.append(
                f"{count} logger error code(s) were taken as missing; --keep-codes keeps them"
            )
        # A note on a channel of some other file is not for this one.
        others = set(self.record.channels) - set(names)
        notes += [
            note
            for note in outcome.notes
            if any(name in note for name in names) or not any(name in note for name in others)
        ]
        return {
            "filled": len(share.slots),
            "level": self.options.level,
            "method": self.method,
            "fill": self.options.fill,
            "channels": filled,
            "left": left,
            "faults": fault_rows(faults, reading, names),
            # A sensor that was not there yet has no gap, but one that never reported has.
            "complete": all(gap["reason"] == NOT_YET_THERE for gap in left),
            "misfit": {name: factor for name, factor in outcome.misfit.items() if name in names},
            "notes": notes,
        }


def _with_earlier_fills(source: Source, edits: Edits, bounds: Floats) -> Edits:
    """Earlier fills must not be flagged as measurements."""
    assert source.ledger is not None
    earlier, slots, channels = locate(source.reading, source.ledger)
    ends = earlier.reindex(columns=["lower", "upper"]).to_numpy(float).T
    return Edits(
        np.r_[edits.slots, slots],
        np.r_[edits.channels, channels],
        np.r_[edits.values, earlier["value"]],
        np.c_[bounds, ends],
    )


def _as_held(source: Source, channels: Ints, exact: Floats) -> Floats:
    values = np.empty(len(exact))
    for channel in np.unique(channels):
        own = channels == channel
        column, peers = source.reading.cells_of(channel)
        values[own] = source.reading.table.rounded(column, exact[own], peers)
    return values


def _rounded(source: Source, channels: Ints, fills: Fills) -> tuple[Floats, Floats]:
    """The values as their columns hold them, and intervals around them without idle digits."""
    values, half_width = _as_held(source, channels, fills.value), (fills.upper - fills.lower) / 2
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        per_unit = 10 ** (3 - np.floor(np.log10(half_width)))
        ends = np.round(np.array([fills.lower, fills.upper]) * per_unit) / per_unit
    return values, np.array([np.fmin(ends[0], values), np.fmax(ends[1], values)])
