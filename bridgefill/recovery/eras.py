"""Split a record where a channel changes its units, so that a bundle is judged on each part.

A nightly run sees a long history that suits the bundle, and then one day that does not.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bridgefill.record import Bools, Floats, Ints
from bridgefill.recovery.outcome import Outcome
from bridgefill.recovery.view import View
from bridgefill.screening.findings import UNITS

# Readings compared on each side. Looking forward, a change is known only after so many.
_BESIDE = 12
# Under the step from centimetres to millimetres, which a few readings measure only roughly.
_RESCALED = 6
# The readings and their changes must be rescaled alike, to within this factor or a third of
# the orders of magnitude.
_ALIKE = 2.5
# A jump of this many usual changes. A gust on an accelerometer also rescales it, but has none.
_JUMP = 8
# Nor has a noisy channel about zero when its units change, so this factor needs no such jump.
_BEYOND_GUSTS = 200


def unit_changes(signal: Floats) -> tuple[Ints, Ints]:
    """The slots at which the readings and their changes are rescaled together, and
    those at which that has become plain."""
    slots = np.flatnonzero(~np.isnan(signal))
    size = np.abs(signal[slots])
    at = 1 + np.flatnonzero(
        np.maximum(size[1:], size[:-1]) > _RESCALED * np.minimum(size[1:], size[:-1])
    )
    at = at[(at >= _BESIDE) & (at <= len(slots) - _BESIDE)]
    sides = signal[slots[at[:, None] + np.arange(-_BESIDE, _BESIDE)]].reshape(-1, 2, _BESIDE)
    levels = np.median(np.abs(sides), axis=2)
    changes = np.quantile(np.abs(np.diff(sides)), 0.75, axis=2)
    jump = np.abs(sides[:, 1, 0] - sides[:, 0, -1])
    with np.errstate(divide="ignore", invalid="ignore"):
        by_level, by_change = (np.log(pair[:, 1] / pair[:, 0]) for pair in (levels, changes))
        rescaled = (
            (jump > levels.max(axis=1) / 2)  # at once, unlike sunshine at dawn
            & ((jump > _JUMP * changes.max(axis=1)) | (np.abs(by_change) > np.log(_BEYOND_GUSTS)))
            & (np.minimum(np.abs(by_level), np.abs(by_change)) > np.log(_RESCALED))
            & (np.abs(by_level - by_change) < np.maximum(np.log(_ALIKE), np.abs(by_level) / 3))
        )
    return slots[at[rescaled]], slots[at[rescaled] + _BESIDE - 1]


def eras(view: View, outcome: Outcome, wanted: Bools) -> Iterator[tuple[View, Bools]]:
    """The wanted gaps in groups, each with a view that hides what was read in other units."""
    record, gaps = view.grid.schedule.record, outcome.gaps
    changes = {}
    for channel, signal in enumerate(record.values.T) if "steps" not in view.trust else ():
        if len((found := unit_changes(signal))[0]):
            changes[channel] = found
    if not changes:
        yield view, wanted
        return
    era = np.empty((len(gaps), len(changes)), np.int64)
    for column, (channel, (slots, plain)) in enumerate(changes.items()):
        era[:, column] = (plain if view.forward else slots).searchsorted(gaps.start)
        if not view.forward:
            across = slots.searchsorted(gaps.stop, "right") > era[:, column]
            outcome.leave(wanted & across & (gaps.channel == channel), UNITS)
    here = view.pieces(gaps, wanted & outcome.standing).which
    for numbers in np.unique(era[here], axis=0):
        values = record.values.copy()
        for number, (channel, (slots, _)) in zip(numbers, changes.items()):
            edges = np.r_[0, slots, len(values)]
            values[: edges[number], channel] = np.nan
            if not view.forward:
                values[edges[number + 1] :, channel] = np.nan
        yield view.with_values(values), wanted & (era == numbers).all(axis=1)
