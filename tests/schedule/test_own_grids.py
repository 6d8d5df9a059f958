import numpy as np

from bridgefill.record import NANOSECONDS, Record, Stretch
from bridgefill.schedule import Schedule, own_grids

SLOTS = np.arange(1201)
WAVE = np.sin(SLOTS * 2 * np.pi / 144)


def grids_of(*known):
    values = np.where(np.array(known).T, WAVE[:, None], np.nan)
    names, stretches = tuple("abcd"[: len(known)]), (Stretch(0, len(SLOTS), 600),)
    record = Record(SLOTS * 600 * NANOSECONDS, values, names, names, stretches, True)
    return list(own_grids(Schedule.of(record)))


def test_channels_that_are_read_together_share_a_grid():
    grids = grids_of(SLOTS % 6 == 0, SLOTS >= 0, SLOTS % 6 == 0, (SLOTS < 600) | (SLOTS % 12 == 0))
    assert [(grid.step, grid.channels) for grid in grids] == [
        (600, [1, 3]),
        (3600, [0, 2]),
        (7200, [3]),
    ]
    np.testing.assert_array_equal(grids[2].series([3]).values[:, 3], WAVE[::12])
    assert grids[0].reads[:, 3].sum() + grids[2].reads[:, 3].sum() == 600 + 51


def test_a_slow_neighbour_is_interpolated_but_never_across_its_gaps():
    lost = (SLOTS == 300) | ((SLOTS >= 600) & (SLOTS <= 660))
    rows, hourly = grids_of(SLOTS >= 0, (SLOTS % 6 == 0) & ~lost)
    neighbour = rows.series([0]).values[:, 1]
    assert np.flatnonzero(np.isnan(neighbour)).tolist() == [*range(295, 306), *range(595, 666)]
    assert np.nanmax(np.abs(neighbour - WAVE)) < 0.01
    assert np.isnan(rows.schedule.record.values[1, 1])
    assert np.isnan(hourly.series([1]).values[:, 1]).sum() == 12


def test_nothing_is_interpolated_looking_forward_or_in_a_target():
    rows, _ = grids_of(SLOTS >= 0, SLOTS % 6 == 0)
    for series in rows.series([0], forward=True), rows.series([0, 1]):
        np.testing.assert_array_equal(series.values, rows.schedule.record.values)
