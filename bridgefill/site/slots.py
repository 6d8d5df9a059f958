"""Readings stamped by one clock, on the slots of another. No two clocks agree exactly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bridgefill.files.reading import Reading
from bridgefill.record import NANOSECONDS, Floats, Gaps, Ints, Record, Stretch, same_step

# Two readings further apart than this many intervals have a gap between them.
CONSECUTIVE = 1.55


def nearest_slots(grid: Ints, times: Ints, reach: float = np.inf) -> Ints:
    """For each time, the nearest slot of a grid; -1 if that is more than `reach` seconds away."""
    slots = (grid[:-1] + np.diff(grid) // 2).searchsorted(times)
    return np.where(np.abs(grid[slots] - times) <= reach * NANOSECONDS, slots, -1)


def merged_stamps(stamps: Sequence[Ints], jitter: float) -> Ints:
    """The times of several files, in order of their starts. Those within `jitter` seconds of an
    earlier file's are the same."""
    pieces: list[Ints] = []
    reached: list[Ints] = []
    for times in stamps:
        reached = [piece for piece in reached if piece[-1] >= times[0] - jitter * NANOSECONDS]
        if reached:
            slots = nearest_slots(np.unique(np.concatenate(reached)), times, jitter)
            times = times[(slots < 0) | (np.diff(slots, prepend=-1) == 0)]
        if len(times):
            pieces.append(times)
            reached.append(times)
    return np.unique(np.concatenate(pieces))


def nests(fine: float, coarse: float) -> bool:
    """Whether one interval is a whole multiple of the other."""
    return fine > 0 and coarse > 0 and same_step(coarse, max(1, round(coarse / fine)) * fine)


def slots_in_phase(grid: Ints, step: float, times: Ints) -> Ints:
    """The slots for a logger that reads a constant time before or after the grid does, or -1."""
    behind = (times - grid[nearest_slots(grid, times)]) / NANOSECONDS / step
    behind = behind[np.abs(behind) < 1]
    phase = np.angle(np.exp(2j * np.pi * behind).sum()) / (2 * np.pi)
    # Half an interval is a common phase, so the choice between two slots must not fall there.
    delay = ((phase + 0.4) % 1 - 0.4) * step
    return nearest_slots(grid, times - round(delay * NANOSECONDS), step / 2)


def resampled(record: Record, grid: Ints, step: float, forward: bool) -> Floats:
    """A record's channels at a grid's times, as neighbours.

    Readings whose interval is a multiple of the grid's go to their slots as they are. Others are
    interpolated, or held if looking `forward`, so that no value comes from after its slot.
    """
    values = np.full((len(grid), len(record.channels)), np.nan)
    if np.isnan(record.step) or nests(step, record.step):
        slots = slots_in_phase(grid, step, record.times)
        values[slots[slots >= 0]] = record.values[slots >= 0]
        return values
    times, reach = record.times, CONSECUTIVE * record.step * NANOSECONDS
    before = np.maximum(times.searchsorted(grid, "right") - 1, 0)
    after = np.minimum(before + (times[before] < grid) * (not forward), len(times) - 1)
    since, between = grid - times[before], times[after] - times[before]
    share = (since / np.maximum(between, 1) * (between > 0))[:, None]
    near = (since >= 0) & (np.maximum(since, between) < reach)
    values[near] = ((1 - share) * record.values[before] + share * record.values[after])[near]
    return values


def moved(gaps: Gaps, slots: Ints, columns: Ints | None = None) -> Gaps:
    """Gaps in another numbering of the slots, and of the channels."""
    channels = gaps.channel if columns is None else columns[gaps.channel]
    return Gaps(channels, slots[gaps.start], slots[gaps.stop - 1] + 1)


def with_slots(reading: Reading, times: Ints, stretches: Sequence[Stretch], own: Ints) -> Reading:
    """A reading on more slots than it had, of which `own` are the old ones."""
    record, times = reading.record, times.copy()
    times[own] = record.times
    values = np.full((len(times), len(record.channels)), np.nan)
    values[own] = record.values
    barred = {reason: moved(gaps, own) for reason, gaps in record.barred.items()}
    return replace(
        reading,
        record=replace(
            record, times=times, values=values, stretches=tuple(stretches), barred=barred
        ),
        slot_of_row=np.where(reading.slot_of_row < 0, -1, own[reading.slot_of_row]),
        codes=[(own[at], codes) for at, codes in reading.codes],
    )
