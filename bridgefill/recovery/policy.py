"""The gaps that are left before any model is asked, and the reasons that users read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bridgefill.lengths import samples
from bridgefill.record import Bools, Gaps
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.outcome import Outcome
from bridgefill.schedule import OwnGrid, Schedule

NO_READINGS = "the channel has no readings"
NOT_YET_THERE = "before the channel's first reading"
OCCASIONAL = (
    "the channel is mostly blank and has no schedule, so a blank may mean that there was nothing "
    "to write; --every-row overrides"
)
TOO_LONG = "longer than --max-gap"
TOO_LONG_BY_DEFAULT = "longer than a fifth of the channel's readings; --max-gap overrides"
IRREGULAR = "the rows have no regular interval"
NOT_IN_BUNDLE = "the bundle was trained to use this channel, but not to fill it"
TOO_LITTLE_PAST = "the bundle cannot fill it, and too few readings precede it to fit a new model"
NOTHING_NEAR = "no reading at the same interval to fill it from"


def leave_unfillable(
    outcome: Outcome,
    schedule: Schedule,
    grids: Sequence[OwnGrid],
    barred: Mapping[str, Gaps],
    options: RecoverOptions,
) -> None:
    record, gaps = schedule.record, outcome.gaps
    known = ~np.isnan(record.values)
    readings = known.sum(axis=0)[gaps.channel]
    outcome.leave(readings == 0, NO_READINGS)
    outcome.leave(gaps.start < known.argmax(axis=0)[gaps.channel], NOT_YET_THERE)
    for reason, cells in barred.items():
        outcome.leave(_hold_the_start_of(gaps, cells, len(known)), reason)
    for stretch in record.grids():
        if np.isnan(stretch.step):
            outcome.leave((gaps.start < stretch.stop) & (gaps.stop > stretch.start), IRREGULAR)
    for channel in np.unique(gaps.channel) if not options.every_row else ():
        if schedule.is_occasional(channel):
            outcome.leave(gaps.channel == channel, OCCASIONAL)
    if options.max_gap:
        for grid in grids:
            # A count is of the channel's own samples, and a duration includes any sleep.
            pieces = grid.pieces(gaps, outcome.standing)
            length = np.maximum(pieces.gaps.length, gaps.length[pieces.which])
            outcome.leave(pieces.which[length > samples(options.max_gap, grid.step)], TOO_LONG)
    else:
        outcome.leave(5 * gaps.total(schedule.due[gaps.cells]) > readings, TOO_LONG_BY_DEFAULT)


def _hold_the_start_of(gaps: Gaps, others: Gaps, slots: int) -> Bools:
    keys = np.sort(others.channel * slots + others.start)
    base = gaps.channel * slots
    return keys.searchsorted(base + gaps.stop) > keys.searchsorted(base + gaps.start)
