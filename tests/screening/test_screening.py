"""Faults planted in simulated records, and real events that must stay."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgefill import recover
from bridgefill.evaluation.simulate import fast_record, slow_record
from bridgefill.record import Declared, Gaps, Series
from bridgefill.screening import Screen, screen_unfitted
from bridgefill.screening.findings import NEW_ZERO, STEP, UNITS

RECORD = slow_record(24, seed=7)
BEARING, STRAIN, AIR = 0, 2, 4
SWING = np.median(np.ptp(RECORD.to_numpy().reshape(24, 144, -1), axis=1), axis=0)
START, STOP = 1500, 1536
GAP = Gaps.of([(BEARING, START, STOP)])


@pytest.fixture
def values():
    gappy = RECORD.to_numpy().copy()
    gappy[GAP.cells] = np.nan
    return gappy


def series_of(values, step=600.0, **declared):
    described = {BEARING: Declared(**declared)} if declared else {}
    return Series(values, step, step * np.arange(len(values)), described)


def screened(values, trust=(), **more):
    return screen_unfitted(series_of(values, **more), True, trust)


def places(result):
    return [fault[:4] for fault in result.faults]


def reasons(result, gaps=GAP):
    return [reason for reason, which in result.left(gaps).items() if which.any()]


def harm(result, channel=BEARING):
    """The largest error that remains in a channel, in daily swings."""
    error = result.series.values[:, channel] - RECORD.to_numpy()[:, channel]
    return np.nanmax(np.abs(error)) / SWING[channel]


def test_a_sound_record_is_left_as_it_is(values):
    result = screened(values)
    np.testing.assert_array_equal(result.series.values, values)
    assert not (result.faults or reasons(result) or result.doubt_of(GAP).any())


@pytest.mark.parametrize("count", [1, 2, 5, 12, 30])
@pytest.mark.parametrize("side", ["before", "after", "elsewhere"])
def test_displaced_readings_are_hidden_exactly(values, count, side):
    first = {"before": START - count, "after": STOP, "elsewhere": 700}[side]
    values[first : first + count, BEARING] -= SWING[BEARING]
    result = screened(values)
    assert places(result) == [(BEARING, first, first + count, "spike")]
    assert result.faults[0].size == pytest.approx(-SWING[BEARING], rel=0.1)


@pytest.mark.parametrize(
    ("first", "error"),
    [
        (START - 20, 2 * np.linspace(0, 1, 20) ** 2),
        (STOP, -2 * np.exp(-np.arange(40) / 5)),
        (START - 9, np.random.default_rng(1).normal(0, 1, 9)),
    ],
    ids=["fades", "warms up", "goes wild"],
)
def test_a_sensor_that_misbehaves_at_the_edge_of_its_gap(values, first, error):
    values[first : first + len(error), BEARING] += SWING[BEARING] * error
    result = screened(values)
    assert harm(result) < 0.15 and not reasons(result)
    assert np.isnan(result.series.values).sum() < len(GAP.owner) + 2 * len(error) + 10


def test_a_gap_between_a_fade_and_a_warm_up_is_not_filled_from_either(values):
    values[START - 20 : START, BEARING] += 2 * SWING[BEARING] * np.linspace(0, 1, 20) ** 2
    values[STOP : STOP + 40, BEARING] -= 2 * SWING[BEARING] * np.exp(-np.arange(40) / 5)
    result = screened(values)
    assert harm(result) < 0.15
    assert not result.as_measured(GAP, np.zeros(STOP - START)).any()


def test_zeros_that_recur_every_day_do_not_become_normal(values):
    zeros = np.arange(len(values)) % 144 >= 124
    values[zeros, AIR] = 0
    np.testing.assert_array_equal(screened(values).mask("stuck")[:, AIR], zeros)


def test_a_row_of_zeros_is_not_confirmed_by_its_own_channels(values):
    values += 40
    values[START - 2 : START] = 0
    assert screened(values).mask("spikes")[START - 2 : START].all()


def test_nights_without_sun_and_a_coarse_sensor_are_not_stuck(values):
    values[:, STRAIN] = np.maximum(np.sin(np.arange(len(values)) * np.pi / 72), 0) * values[:, AIR]
    values[:, AIR] = values[:, AIR].round()
    assert not screened(values).faults


@pytest.mark.parametrize("at", [START - 30, START - 4, STOP + 4, 400])
def test_a_step_is_taken_out_and_the_gap_keeps_its_zero(values, at):
    values[at:, BEARING] += SWING[BEARING]
    result = screened(values)
    assert places(result) == [(BEARING, at, at + 1, "step")] and not reasons(result)
    assert harm(result) < 0.05
    assert result.zero_of(GAP) == pytest.approx(SWING[BEARING] * (at < START), rel=0.05)


def test_a_large_step_in_a_gap_leaves_it_and_a_small_one_widens_its_interval(values):
    small = values.copy()
    values[STOP:, BEARING] += 3 * SWING[BEARING]
    assert reasons(screened(values)) == [STEP]
    assert not reasons(screened(values, trust=["steps"]))
    small[STOP:, BEARING] += 0.6 * SWING[BEARING]
    assert not reasons(result := screened(small))
    assert result.doubt_of(GAP) == pytest.approx(0.3 * SWING[BEARING], rel=0.25)


def test_sensors_rezeroed_together_in_an_outage_do_not_vouch_for_each_other(values):
    values[START:STOP] = np.nan
    values[STOP:] += 3 * SWING
    result = screened(values)
    assert reasons(result) or result.doubt_of(GAP).min() > SWING[BEARING]


@pytest.mark.parametrize(
    "shape",
    [np.hanning(72), np.hanning(36), np.linspace(0, 1, 40), np.minimum(np.arange(1956) / 36, 1)],
    ids=["returns later", "returns in the gap", "snaps back", "stays away"],
)
def test_a_neighbour_that_drifts_during_a_gap_is_hidden(values, shape):
    values[START : START + len(shape), AIR] += 2.5 * SWING[AIR] * shape
    result = screened(values)
    assert harm(result, AIR) < 0.4
    assert {fault.channel for fault in result.faults} == {AIR}


def test_a_dropout_amid_a_drift_joins_the_readings_beside_it(values):
    values[START : START + 72, AIR] += 2.5 * SWING[AIR] * np.hanning(72)
    values[START + 30, AIR] = np.nan
    result = screened(values)
    assert harm(result, AIR) < 0.4
    fill = result.as_measured(Gaps.of([(AIR, START + 30, START + 31)]), np.zeros(1))
    assert fill == pytest.approx(values[[START + 29, START + 31], AIR].mean())


@pytest.mark.parametrize(("gain", "offset"), [(1000, 0), (10, 500), (0.001, 0)])
def test_a_stretch_in_other_units_is_one_fault_and_its_gaps_are_left(values, gain, offset):
    values[:, BEARING] += 100
    values[1200:1900, BEARING] = gain * values[1200:1900, BEARING] + offset
    result = screened(values)
    assert places(result) == [(BEARING, 1200, 1900, "units")]
    assert UNITS in reasons(result)
    assert not reasons(result, Gaps.of([(BEARING, 2000, 2010)]))


def test_smaller_units_are_found_in_a_channel_that_swings_about_zero(values):
    values[1380:1900, BEARING] /= 1000
    assert places(screened(values)) == [(BEARING, 1380, 1900, "units")]


@pytest.mark.parametrize("shape", [np.ones(5), np.ones(90), np.hanning(90)])
def test_a_load_that_other_channels_confirm_is_no_fault(values, shape):
    values[START - 20 : START - 20 + len(shape), :4] += np.outer(shape, SWING[:4] * [2, 1, -3, 3])
    result = screened(values)
    assert not (result.faults or reasons(result))


@pytest.mark.parametrize("channels", [1, 3])
def test_vehicles_are_no_faults(channels):
    values = fast_record(4000, seed=3, channels=channels).to_numpy().copy()
    values[np.arange(4000) % 400 > 380, 0] = np.nan
    result = screened(values, step=1.0)
    assert np.mean(np.isnan(result.series.values) & ~np.isnan(values)) < 0.002
    assert not reasons(result, Gaps.find(np.isnan(values)))


def test_lorries_that_single_readings_catch_stay_but_a_wild_reading_among_them_does_not():
    random = np.random.default_rng(0)
    signal = random.normal(size=6000) + random.exponential(8, 6000) * (random.random(6000) < 0.02)
    signal[3000] = 400
    assert places(screened(signal[:, None])) == [(0, 3000, 3001, "spike")]


def test_a_burst_of_vibration_in_one_channel_is_no_drift(values):
    ringing = np.sin(np.arange(200) / 3) * np.exp(-np.arange(200) / 80)
    values[START - 40 : START + 160, STRAIN] += 2 * SWING[STRAIN] * ringing
    assert not screened(values).mask("spikes")[START:STOP].any()


def test_a_declared_rezeroing_is_measured_and_its_gap_filled_at_both_zeros(values):
    values[START + 10 :, BEARING] += 30
    result = screened(values, rezeros=(600.0 * (START + 10),))
    assert not (result.faults or reasons(result))
    assert result.zero_of(GAP) == pytest.approx([0] * 10 + [30] * 26, abs=0.5)
    values[STOP:, BEARING] = np.nan
    assert reasons(screened(values, rezeros=(600.0 * (START + 10),))) == [NEW_ZERO]


def test_kinds_that_hold_and_jump_by_nature_are_not_screened(values):
    values[:, BEARING] = np.arange(len(values)) // 300 % 2 + values[:, BEARING] * 1e-3
    assert screened(values).faults and not screened(values, kind="state").faults


def test_without_hindsight_a_recent_jump_leaves_both_levels_open(values):
    screen = Screen.fit(series_of(values[:1400]))
    values[START - 5 :, BEARING] += 20
    result = screen.apply(series_of(values), hindsight=False)
    assert np.isnan(result.series.values[START - 5 : START, BEARING]).all()
    assert result.doubt_of(GAP) == pytest.approx(20, rel=0.05)
    later = Gaps.of([(BEARING, 1700, 1710)])
    assert result.zero_of(later) == pytest.approx(20, rel=0.05)
    assert not result.doubt_of(later).any()


def test_zeros_before_a_gap_do_not_reach_its_fill():
    gappy = RECORD.iloc[:1728, [AIR, STRAIN]].copy()
    gappy.iloc[START - 3 : START, 0], gappy.iloc[START:STOP, 0] = 0, np.nan
    ledger, truth = recover(gappy, method="structural").ledger, RECORD.iloc[START:STOP, AIR]
    assert np.abs(ledger["value"] - truth.to_numpy()).max() < 0.25 * SWING[AIR]


@st.composite
def damaged_series(draw):
    """Of any size and shape, with gaps and faults heaped anywhere."""
    rows, channels = draw(st.sampled_from([1, 2, 6, 17, 40, 300, 900])), draw(st.integers(1, 5))
    values = RECORD.to_numpy()[:rows, :channels].copy()
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    values[random.random(values.shape) < draw(st.sampled_from([0, 0.03, 0.6]))] = np.nan
    for _ in range(draw(st.integers(0, 12))):
        first, length = random.integers(rows), random.choice([1, 3, 20, 200, rows])
        cells = values[first : first + length, random.integers(channels)]
        noisy = cells + random.normal(0, 9, len(cells))
        cells[:] = [np.nan, np.nan, 0, cells + 30, cells * 100, noisy][random.integers(6)]
    rezeros = tuple(600.0 * random.integers(rows, size=draw(st.integers(0, 2))))
    return series_of(values, rezeros=tuple(sorted(rezeros)))


@given(damaged_series(), st.booleans(), st.sampled_from([(1e-6, 0), (1, 1e6), (-40, 7)]))
def test_a_stored_screen_in_other_units_gives_the_same_verdicts(series, hindsight, units):
    gain, offset = units
    result = Screen.fit(series).apply(series, hindsight)
    moved = replace(series, values=gain * series.values + offset)
    again = Screen.restore(Screen.fit(moved).arrays()).apply(moved, hindsight)
    assert places(again) == places(result)
    np.testing.assert_allclose(
        (again.series.values - offset) / gain, result.series.values, atol=1e-3
    )
    gaps = Gaps.find(np.isnan(series.values))
    assert np.isfinite(result.zero_of(gaps) + result.doubt_of(gaps)).all()
    np.testing.assert_allclose(again.doubt_of(gaps) / abs(gain), result.doubt_of(gaps), atol=1e-3)


@given(damaged_series(), st.floats(0, 1), st.booleans())
def test_without_hindsight_no_verdict_depends_on_later_readings(series, share, stored):
    now = int(share * (len(series) - 1))
    future = series.values.copy()
    future[now:] = np.roll(future[now:], 7) * -3 + 500
    screen = Screen.fit(series).apply if stored else screen_unfitted
    first, second = (screen(s, False, ()) for s in (series, replace(series, values=future)))
    np.testing.assert_array_equal(first.series.values[:now], second.series.values[:now])
    gaps = Gaps.of(
        [(c, start, start + 1) for c in range(future.shape[1]) for start in range(now + 1)]
    )
    np.testing.assert_array_equal(first.zero_of(gaps), second.zero_of(gaps))
    np.testing.assert_array_equal(first.doubt_of(gaps), second.doubt_of(gaps))
