"""Recover a record: find its gaps, leave those that must be left, and fill the others."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain

import numpy as np

from bridgefill.bundle.bundle import Bundle
from bridgefill.record import Bools, Gaps, Record
from bridgefill.recovery import policy
from bridgefill.recovery.filling import fill_in
from bridgefill.recovery.jobs import Fresh, FromBundle
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.outcome import Outcome
from bridgefill.recovery.view import View
from bridgefill.schedule import Schedule, own_grids
from bridgefill.settings import Settings


def recover_record(
    record: Record,
    empty: Bools,
    editable: Bools,
    barred: Mapping[str, Gaps],
    options: RecoverOptions,
    settings: Settings,
    bundle: Bundle | None = None,
) -> Outcome:
    """Fill the `empty` cells of `record` that were due: all gaps that touch an `editable` cell."""
    wanted, forward = np.logical_or.reduce(editable), options.direction == "forward"
    learnt = Schedule.of(record, empty | editable)
    schedule = learnt.in_every_row(editable) if options.every_row else learnt
    grids = list(own_grids(schedule))
    if bundle:
        bundle.require(record, [grid.step for grid in grids])
    views = [View.of(grid, wanted, forward, settings.trust) for grid in grids]
    views = [view for view in views if view.channels]
    models = (
        FromBundle(views, bundle, settings)
        if bundle
        else Fresh(views, options.method_name, settings)
    )

    found, replaced = [], {name: np.zeros_like(empty) for name in options.replaced}
    for view, channels in models.screened():
        found += view.faults(channels)
        for name, flags in replaced.items():
            view.mark(view.prepared.screened.mask(name), channels, flags)
    gaps = schedule.gaps(np.logical_or.reduce([empty, *(f & editable for f in replaced.values())]))
    outcome = Outcome.of(gaps[gaps.total(editable[gaps.cells]) > 0], options.courses)
    outcome.faults, outcome.found = replaced, sorted(found)

    policy.leave_unfillable(outcome, schedule, grids, barred, options)
    asleep = outcome.gaps.total((learnt.ticks & ~learnt.due)[outcome.gaps.cells]) > 0
    # Between a slow channel's readings a model would only invent detail that nothing can check.
    between = outcome.gaps.total(learnt.ticks[outcome.gaps.cells]) == 0
    lines = Fresh(views, "linear", settings).jobs(outcome, between) if between.any() else ()
    for job in chain(lines, models.jobs(outcome, ~between)):
        fill_in(outcome, job, asleep, options.level, settings.seed)
    outcome.leave(outcome.gaps.total(np.isnan(outcome.cells.value)) > 0, policy.NOTHING_NEAR)
    return outcome
