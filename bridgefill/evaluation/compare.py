"""Score a recovered file against the truth, on the cells that were hidden."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bridgefill.errors import InputError
from bridgefill.evaluation.fatigue import fatigue_ratios
from bridgefill.evaluation.metrics import coverage, gain, metrics
from bridgefill.files.ledger import draws_in
from bridgefill.files.locating import locate
from bridgefill.record import Floats, Gaps, Record, bridge
from bridgefill.recovery.gap_classes import band_of, length_label
from bridgefill.site.slots import nearest_slots
from bridgefill.site.source import Source

_MOST_LENGTHS = 8


@dataclass(frozen=True)
class Comparison:
    """Arrays on the truth's grid."""

    truth: Record
    masked: Floats
    recovered: Floats
    lower: Floats
    upper: Floats
    label: str = ""
    draws: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """(draws, cells of the `hidden` gaps), if the ledger has any."""

    @property
    def linear(self) -> Floats:
        return bridge(self.masked)

    @property
    def hidden(self) -> Gaps:
        """The masked file's gaps that hide some of the truth."""
        gaps = Gaps.find(np.isnan(self.masked))
        return gaps[gaps.total(~np.isnan(self.truth.values[gaps.cells])) > 0]


def _onto(truth: Record, other: Record, values: Floats) -> Floats:
    nearest = nearest_slots(other.times, truth.times, np.nan_to_num(truth.step) / 2.1)
    close = nearest >= 0
    columns = [
        other.channels.index(name) if name in other.channels else -1 for name in truth.channels
    ]
    if not close.any() or max(columns) < 0:
        raise InputError(
            "the three files must be of one record, but they share no times or no channel"
        )
    return np.where(close[:, None] & (np.array(columns) >= 0), values[nearest][:, columns], np.nan)


def compare(truth: Source, recovered: Source, masked: Source) -> Comparison:
    filled = recovered.reading.record
    layers, draws = np.full((3, *filled.values.shape), np.nan), np.empty((0, 0))
    if recovered.ledger is not None:
        ledger, slots, channels = locate(recovered.reading, recovered.ledger)
        bounds = ledger.reindex(columns=["lower", "upper"]).to_numpy(float).T
        layers[:, slots, channels] = *bounds, np.arange(len(ledger))
        draws = draws_in(ledger).to_numpy(float).T
    record = truth.measured
    value, lower, upper, entry = [_onto(record, filled, each) for each in (filled.values, *layers)]
    comparison = Comparison(
        record, _onto(record, masked.measured, masked.measured.values), value, lower, upper
    )
    entries = np.nan_to_num(entry[comparison.hidden.cells], nan=-1).astype(int)
    return replace(comparison, draws=np.c_[draws, np.full(len(draws), np.nan)][:, entries])


def score(comparison: Comparison) -> list[dict[str, Any]]:
    """A row for each channel and gap length, and one over all of a channel's lengths."""
    gaps = comparison.hidden
    if not len(gaps):
        raise InputError(
            "the masked file hides no reading of the truth; check the order of the files"
        )
    truth, value, lower, upper, linear = (
        values[gaps.cells]
        for values in (
            comparison.truth.values,
            comparison.recovered,
            comparison.lower,
            comparison.upper,
            comparison.linear,
        )
    )
    draws = comparison.draws.reshape(-1, len(truth))
    exact = len(np.unique(gaps.length)) <= _MOST_LENGTHS
    key = gaps.length if exact else band_of(gaps.length)
    rows = []
    for channel in np.unique(gaps.channel):
        own = gaps.channel == channel
        parts: list[tuple[Any, Any]] = [
            (int(k) if exact else length_label(k), own & (key == k)) for k in np.unique(key[own])
        ]
        for length, chosen in [*parts, ("all", own)]:
            hidden = chosen[gaps.owner] & ~np.isnan(truth)
            cells = hidden & ~np.isnan(value)
            scores, straight = (
                metrics(truth[cells], value[cells]),
                metrics(truth[cells], linear[cells]),
            )
            rows.append(
                {"channel": comparison.truth.channels[channel], "length": length}
                | {
                    "gaps": int(chosen.sum()),
                    "cells": int(cells.sum()),
                    "unfilled": int((hidden & ~cells).sum()),
                }
                | scores
                | {"coverage": coverage(truth[cells], lower[cells], upper[cells])}
                | fatigue_ratios(truth[cells], value[cells], draws[:, cells], gaps.owner[cells])
                | {f"linear_{name}": number for name, number in straight.items()}
                | {"skill": gain(scores["rmse"], straight["rmse"])}
            )
    return rows
