"""What the trees are told about a cell: the hour, its place in the gap, and the weather around it.

Bundles store trees that refer to these by position, so their order is part of the bundle format.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.decompose.structural.daily import moving_mean
from bridgefill.decompose.structural.model import Model
from bridgefill.record import DAY, Array, Bools, Floats, Ints

_STAND_IN_DAY = 48
REACHES = 24


class Cues(NamedTuple):
    columns: Array
    """(features, cells)."""
    reach: Ints
    """Cells with the same reach, a number below REACHES, have errors of about the same size."""


def _day(model: Model) -> int:
    return round(model.timing[1]) if len(model.swing) else _STAND_IN_DAY


def _hour(model: Model, clock: Floats, harmonic: int) -> list[Floats]:
    angle = (clock - model.timing[0]) % DAY * (2 * np.pi * harmonic / DAY) * bool(len(model.swing))
    return [np.sin(angle), np.cos(angle)]


def _reach(distance: Ints, helped: Bools) -> Ints:
    return 2 * np.minimum(np.log2(distance).astype(np.int64), REACHES // 2 - 1) + helped


def _stack(own: list[Array], everyone: list[Array]) -> Array:
    return np.concatenate(
        [np.array(own, np.float32), *(part.T for part in everyone)], dtype=np.float32
    )


def _last_known(missing: Bools) -> Ints:
    return np.maximum.accumulate(np.where(missing, -1, np.arange(len(missing))[:, None]), axis=0)


def across(model: Model, x: Floats, missing: Bools, clock: Floats, t: Ints, c: Ints) -> Cues:
    """For cells (t, c) of `x`, a window whose `missing` cells hold the kriged fill."""
    last, day = len(x) - 1, _day(model)
    before, after = _last_known(missing)[t, c], last - _last_known(missing[::-1])[last - t, c]
    fine, coarse, daily = (moving_mean(x, width) for width in (5, 25, day))
    swing = fine - daily
    amplitude = moving_mean(np.abs(swing), day)
    unrest = moving_mean(np.abs(np.diff(x, axis=0, prepend=x[:1])), 13)
    alive = 1 - missing.mean(axis=1)[t]

    def at(table: Floats, slots: Ints) -> Floats:
        return table.ravel().take(np.clip(slots, 0, last) * x.shape[1] + c)

    x = np.ascontiguousarray(x)
    here, left, right = at(x, t), at(x, before), at(x, after)
    own = [
        *(wave[t] for harmonic in (1, 2) for wave in _hour(model, clock, harmonic)),
        t - before,
        np.where(after > last, last, after - t),
        alive,
        at(model.cycle(clock), t),
        here,
        here - at(daily, t),
        here - at(coarse, t),
        at(x, t + 1) - at(x, t - 1),
        left - here,
        right - here,
        (left * (after - t) + right * (t - before)) / (after - before) - here,
        at(fine, before - 2) - left,
        at(fine, after + 2) - right,
        at(coarse, before - 12) - here,
        at(coarse, after + 12) - here,
        at(amplitude, t),
        at(amplitude, before - day // 2),
        at(amplitude, after + day // 2),
        at(unrest, before - 6),
        at(unrest, after + 6),
        at(swing, t - day),
        at(swing, t + day),
    ]
    everyone = [table.astype(np.float32)[t] for table in (swing, fine - coarse, coarse, x - fine)]
    return Cues(_stack(own, everyone), _reach(np.minimum(t - before, after - t), alive > 0))


def _trailing_mean(values: Floats, width: int) -> Floats:
    running = np.cumsum(np.pad(values, ((width, 0), (0, 0)), mode="edge"), axis=0)
    return (running[width:] - running[:-width]) / width


def ahead(
    model: Model, values: Floats, clock: Floats, starts: Ints, t: Ints, c: Ints, forecast: Floats
) -> Cues:
    """For cells (t, c) forecast from `starts`. Nothing at or after a cell's start is looked at."""
    day, origin = _day(model), np.maximum(starts - 1, 0)
    x = np.nan_to_num(np.take_along_axis(values, np.maximum(_last_known(np.isnan(values)), 0), 0))
    fine, coarse, daily = (_trailing_mean(x, width) for width in (5, 24, day))
    amplitude = _trailing_mean(np.abs(fine - daily), day)
    unrest = _trailing_mean(np.abs(np.diff(x, axis=0, prepend=x[:1])), 16)
    cycle = model.cycle(clock)
    here, edge = forecast[np.arange(len(t)), c], x[origin, c]
    yesterday = fine[np.clip(t - day, 0, origin), c] - fine[np.maximum(origin - day, 0), c]
    own = [
        *(wave[t] for harmonic in (1, 2) for wave in _hour(model, clock, harmonic)),
        *(wave[origin] for wave in _hour(model, clock, 1)),
        t - origin,
        cycle[t, c],
        cycle[t, c] - cycle[origin, c],
        here,
        here - daily[origin, c],
        edge - here,
        fine[origin, c] - edge,
        coarse[origin, c] - edge,
        edge - x[np.maximum(origin - 1, 0), c],
        amplitude[origin, c],
        unrest[origin, c],
        yesterday - (here - edge),
    ]
    everyone = [(fine - daily)[origin], (fine - coarse)[origin], forecast - daily[origin]]
    return Cues(_stack(own, everyone), _reach(t - starts + 1, np.zeros(len(t), bool)))
