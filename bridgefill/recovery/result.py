"""Recover one source, and account for it: the edits, the ledger and the summary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bridgefill.bundle.bundle import Bundle
from bridgefill.description import Description
from bridgefill.errors import InputError
from bridgefill.files.audit import account_for
from bridgefill.files.ledger import COLUMNS
from bridgefill.files.locating import locate
from bridgefill.files.writing import Edits
from bridgefill.lengths import samples
from bridgefill.record import Floats, Gaps, Ints, Record
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.outcome import Fills, Outcome
from bridgefill.recovery.policy import NOT_YET_THERE
from bridgefill.recovery.recover import recover_record
from bridgefill.recovery.site import join
from bridgefill.settings import Settings
from bridgefill.site.source import Source


@dataclass(frozen=True)
class Result:
    source: Source
    edits: Edits
    bounds: Floats
    """(2, cells): the intervals of the edits."""
    expected: Floats
    """Their expected RMS errors."""
    ledger: pd.DataFrame
    summary: dict[str, Any]


def recover_source(
    source: Source,
    options: RecoverOptions,
    settings: Settings,
    bundle: Bundle | None,
    history: Sequence[Record],
    description: Description,
) -> Result:
    if bundle and options.method:
        raise InputError("give --model or --method, not both: a bundle has its method")
    if options.max_gap:
        samples(options.max_gap, 1)  # a typo is refused even where there is no gap
    reading = source.reading.until(options.until) if options.until else source.reading
    first = reading.record.times[0]
    if ends := [int(record.times[-1]) for record in history if record.times[0] < first]:
        reading = reading.following(max(ends))
    source = Source.of(reading, source.ledger).described(description)
    own = source.measured
    record, slots = join([own, *history])
    width = len(own.channels)
    editable = np.zeros(record.values.shape, bool)
    editable[slots[:, None], own.pick(options.channel)] = True
    empty = np.isnan(record.values)
    empty[slots, :width] = source.empty
    if history:
        # A cell that is empty here but read in another file is filled like any other.
        record.values[empty] = np.nan
    barred = {
        why: Gaps(g.channel, slots[g.start], slots[g.stop - 1] + 1) for why, g in own.barred.items()
    }
    outcome = recover_record(record, empty, editable, barred, options, settings, bundle)

    gaps = outcome.gaps
    chosen = np.flatnonzero((outcome.reason == "")[gaps.owner] & editable[gaps.cells])
    chosen = chosen[np.lexsort((gaps.cells[1][chosen], gaps.cells[0][chosen]))]
    at, channels = slots.searchsorted(gaps.cells[0][chosen]), gaps.cells[1][chosen]
    fills = outcome.cells.take(chosen)
    expected = fills.rms_error
    values, bounds = _rounded(source, channels, fills)
    edits = Edits(at, channels, values, bounds if options.annotate else None)
    ledger = _ledger(source, outcome, chosen, at, values, bounds, options)
    ledger = account_for(source.reading, edits, ledger)
    if source.ledger is not None:
        ledger = (
            pd.concat([source.ledger, ledger], ignore_index=True) if len(ledger) else source.ledger
        )
    summary = _summary(source, outcome, slots, channels, expected, options)
    summary["method"] = bundle.method if bundle else options.method_name
    if options.annotate and source.ledger is not None:
        edits = _with_earlier_fills(source, edits, bounds)
    return Result(source, edits, bounds, expected, ledger, summary)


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


def _rounded(source: Source, channels: Ints, fills: Fills) -> tuple[Floats, Floats]:
    """The values as their columns hold them, and intervals around them without idle digits."""
    exact, half_width = fills.value, (fills.upper - fills.lower) / 2
    values = np.empty(len(exact))
    for channel in np.unique(channels):
        own = channels == channel
        column, peers = source.reading.cells_of(channel)
        values[own] = source.reading.table.rounded(column, exact[own], peers)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        per_unit = 10 ** (3 - np.floor(np.log10(half_width)))
        ends = np.round(np.array([fills.lower, fills.upper]) * per_unit) / per_unit
    return values, np.array([np.fmin(ends[0], values), np.fmax(ends[1], values)])


def _ledger(
    source: Source,
    outcome: Outcome,
    chosen: Ints,
    slots: Ints,
    values: Floats,
    bounds: Floats,
    options: RecoverOptions,
) -> pd.DataFrame:
    reading, gaps = source.reading, outcome.gaps
    gap, channels = gaps.owner[chosen], gaps.cells[1][chosen]
    original = reading.record.values[slots, channels]
    replaced = np.full(len(chosen), "", object)
    for name, flags in source.rejected.items():
        replaced[flags[slots, channels]] = name
    for name, flags in outcome.faults.items():
        replaced[flags[gaps.cells][chosen]] = name
    for channel, (at, codes) in enumerate(reading.codes):
        coded = np.flatnonzero((channels == channel) & np.isin(slots, at)) if len(at) else at
        original[coded], replaced[coded] = codes[at.searchsorted(slots[coded])], "code"
    columns = {
        "time": reading.labels(reading.instants(slots, channels)),
        "channel": np.array(reading.record.channels, object)[channels],
        "value": values,
        "lower": bounds[0],
        "upper": bounds[1],
        "gap_length": gaps.length[gap],
        "level": np.full(len(gap), options.level),
        "original": original,
        "replaced": replaced,
    } | {name: texts[gap] for name, texts in outcome.about.items()}
    ledger = pd.DataFrame(columns)[list(COLUMNS)]
    return ledger.astype(dict.fromkeys(ledger.select_dtypes(exclude="number"), "str"))


def _summary(
    source: Source,
    outcome: Outcome,
    slots: Ints,
    channels: Ints,
    expected: Floats,
    options: RecoverOptions,
) -> dict[str, Any]:
    reading, gaps = source.reading, outcome.gaps
    names, done = reading.record.channels, outcome.reason == ""
    filled = [
        {
            "name": names[channel],
            "unit": reading.record.units[channel],
            "gaps": int(np.sum(done & (gaps.channel == channel))),
            "cells": int(np.sum(channels == channel)),
            "expected_rmse": float(np.sqrt(np.mean(expected[channels == channel] ** 2))),
        }
        for channel in np.unique(channels)
    ]
    unfilled = gaps[~done]
    starts = reading.labels(reading.record.times[slots.searchsorted(unfilled.start)]).tolist()
    left = [
        {"channel": names[channel], "start": when, "length": int(length), "reason": reason}
        for channel, length, when, reason in zip(
            unfilled.channel, unfilled.length, starts, outcome.reason[~done]
        )
    ]
    notes = list(reading.notes)
    if count := sum(len(at) for at, _ in reading.codes):
        notes.append(f"{count} logger error code(s) were taken as missing; --keep-codes keeps them")
    notes += outcome.notes
    return {
        "filled": len(channels),
        "level": options.level,
        "channels": filled,
        "left": left,
        # A sensor that was not there yet has no gap, but one that never reported has.
        "complete": all(gap["reason"] == NOT_YET_THERE for gap in left),
        "misfit": outcome.misfit,
        "notes": notes,
    }
