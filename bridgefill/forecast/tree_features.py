"""What stored trees are told of a cell: the hour, its place in the gap, and the weather around it.

Bundles refer to these by name, so a name's meaning never changes. A name that begins with `all_`
stands for one feature for each channel.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.cycle import moving_mean
from bridgefill.record import DAY, Array, Bools, Floats, Ints

_STAND_IN_DAY = 48
_LONGEST_REACH = 11


class Window(NamedTuple):
    """Standardised channels around some gaps."""

    values: Floats
    profile: Floats
    """The mean daily profile at each cell."""
    seconds: Floats
    """Since the model's phase zero."""
    members: Ints
    """The channel in each column."""


class Features(NamedTuple):
    by_name: dict[str, Array]
    reach: Ints
    """Cells with the same reach have errors of about the same size."""


def _hour(name: str, seconds: Floats, day: int, harmonic: int) -> dict[str, Floats]:
    angle = seconds % DAY * (2 * np.pi * harmonic / DAY) * bool(day)
    return {f"{name}_sine": np.sin(angle), f"{name}_cosine": np.cos(angle)}


def _reach(distance: Ints, helped: Bools | bool) -> Ints:
    return 2 * np.minimum(np.log2(distance).astype(np.int64), _LONGEST_REACH) + helped


def _last_known(missing: Bools) -> Ints:
    return np.maximum.accumulate(np.where(missing, -1, np.arange(len(missing))[:, None]), axis=0)


def across(window: Window, day: int, x: Floats, t: Ints, c: Ints) -> Features:
    """For cells (t, c) of `x`: the window with the model's fill in its gaps."""
    hours = _hour("day", window.seconds[t], day, 1) | _hour("half_day", window.seconds[t], day, 2)
    missing, last, day = np.isnan(window.values), len(x) - 1, day or _STAND_IN_DAY
    before, after = _last_known(missing)[t, c], last - _last_known(missing[::-1])[last - t, c]
    fine, coarse, daily = (moving_mean(x, width) for width in (5, 25, day))
    swing = fine - daily
    amplitude = moving_mean(np.abs(swing), day)
    unrest = moving_mean(np.abs(np.diff(x, axis=0, prepend=x[:1])), 13)
    alive = 1 - missing.mean(axis=1)[t]

    def at(table: Floats, slots: Ints) -> Floats:
        return table[np.clip(slots, 0, last), c]

    here, left, right = at(x, t), at(x, before), at(x, after)
    by_name = hours | {
        "slots_since": t - before,
        "slots_until": np.where(after > last, last, after - t),
        "share_alive": alive,
        "profile": at(window.profile, t),
        "fill": here,
        "above_daily_mean": here - at(daily, t),
        "above_coarse_mean": here - at(coarse, t),
        "slope": at(x, t + 1) - at(x, t - 1),
        "edge_before": left - here,
        "edge_after": right - here,
        "straight_line": (left * (after - t) + right * (t - before)) / (after - before) - here,
        "fine_mean_before": at(fine, before - 2) - left,
        "fine_mean_after": at(fine, after + 2) - right,
        "coarse_mean_before": at(coarse, before - 12) - here,
        "coarse_mean_after": at(coarse, after + 12) - here,
        "amplitude": at(amplitude, t),
        "amplitude_before": at(amplitude, before - day // 2),
        "amplitude_after": at(amplitude, after + day // 2),
        "unrest_before": at(unrest, before - 6),
        "unrest_after": at(unrest, after + 6),
        "swing_yesterday": at(swing, t - day),
        "swing_tomorrow": at(swing, t + day),
        "all_swings": swing[t].T,
        "all_fine_less_coarse": (fine - coarse)[t].T,
        "all_coarse_means": coarse[t].T,
        "all_above_fine_mean": (x - fine)[t].T,
    }
    return Features(by_name, _reach(np.minimum(t - before, after - t), alive > 0))


def _trailing_mean(values: Floats, width: int) -> Floats:
    running = np.cumsum(np.pad(values, ((width, 0), (0, 0)), mode="edge"), axis=0)
    return (running[width:] - running[:-width]) / width


def ahead(window: Window, day: int, forecast: Floats, starts: Ints, t: Ints, c: Ints) -> Features:
    """For cells (t, c) forecast from `starts`. Nothing at or after a cell's start is looked at."""
    values, profile, seconds, _ = window
    origin = np.maximum(starts - 1, 0)
    hours = _hour("day", seconds[t], day, 1) | _hour("half_day", seconds[t], day, 2)
    hours |= _hour("origin", seconds[origin], day, 1)
    day = day or _STAND_IN_DAY
    x = np.nan_to_num(np.take_along_axis(values, np.maximum(_last_known(np.isnan(values)), 0), 0))
    fine, coarse, daily = (_trailing_mean(x, width) for width in (5, 24, day))
    here, edge = forecast[np.arange(len(t)), c], x[origin, c]
    yesterday = fine[np.clip(t - day, 0, origin), c] - fine[np.maximum(origin - day, 0), c]
    by_name = hours | {
        "slots_since": t - origin,
        "profile": profile[t, c],
        "profile_change": profile[t, c] - profile[origin, c],
        "fill": here,
        "above_daily_mean": here - daily[origin, c],
        "edge_before": edge - here,
        "fine_mean_before": fine[origin, c] - edge,
        "coarse_mean_before": coarse[origin, c] - edge,
        "slope": edge - x[np.maximum(origin - 1, 0), c],
        "amplitude": _trailing_mean(np.abs(fine - daily), day)[origin, c],
        "unrest_before": _trailing_mean(np.abs(np.diff(x, axis=0, prepend=x[:1])), 16)[origin, c],
        "change_yesterday": yesterday - (here - edge),
        "all_swings": (fine - daily)[origin].T,
        "all_fine_less_coarse": (fine - coarse)[origin].T,
        "all_above_daily_mean": (forecast - daily[origin]).T,
    }
    return Features(by_name, _reach(t - starts + 1, False))
