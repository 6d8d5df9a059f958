"""Draws as users get them, against the hidden truth of simulated records."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter, periodogram
from scipy.stats import skew

import bridgefill
from bridgefill.channels.kinds import Kinds
from bridgefill.evaluation.simulate import slow_record, vibration_record
from bridgefill.record import Series
from bridgefill.settings import Settings


def draws_of(ledger, channel=None):
    own = ledger if channel is None else ledger[ledger["channel"] == channel]
    return own.filter(regex=r"^draw_\d+$").to_numpy().T


def share_inside(ledger):
    draws = draws_of(ledger)
    return np.mean((ledger["lower"].values <= draws) & (draws <= ledger["upper"].values))


def roughness(courses):
    return np.abs(np.diff(courses)).mean()


def hide(frame, starts, length, columns=slice(None)):
    rows = np.add.outer(starts, np.arange(length))
    gappy = frame.copy()
    gappy.iloc[rows.ravel(), columns] = np.nan
    return gappy, rows


@pytest.mark.parametrize(
    "method, direction", [("auto", "both"), ("linear", "both"), ("var", "forward")]
)
def test_draws_keep_the_texture_and_the_interval(method, direction):
    truth = slow_record(24, seed=1)[["bearing_a_mm", "strain_bottom_ue", "air_temp_c"]]
    gappy, rows = hide(truth, np.arange(900, 3300, 390), 60)
    ledger = bridgefill.recover(gappy, method=method, direction=direction, draws=40).ledger
    assert 0.86 < share_inside(ledger) < 0.95
    half_width = (ledger["upper"] - ledger["lower"]) / 2
    assert np.mean(np.abs(draws_of(ledger).mean(axis=0) - ledger["value"]) / half_width) < 0.1
    for name, signal in truth.items():
        draws, true = draws_of(ledger, name).reshape(-1, *rows.shape), signal.to_numpy()
        assert roughness(draws) == pytest.approx(roughness(true[rows]), rel=0.2)
        assert np.abs(draws[..., 0] - true[rows[:, 0] - 1]).mean() < 2 * roughness(true)
        if direction == "both":
            assert np.abs(draws[..., -1] - true[rows[:, -1] + 1]).mean() < 2 * roughness(true)
        assert np.array_equal(draws, draws.round(2))


@pytest.fixture(scope="module")
def traffic():
    """Two gauges under the same lorries, which come by day and only ever add strain."""
    random, times = (
        np.random.default_rng(0),
        pd.date_range("2025-03-03", periods=4000, freq="10min"),
    )
    by_day = (times.hour >= 6) & (times.hour < 18)
    lorries = by_day * (random.random(4000) < 0.15) * random.exponential(8, 4000)
    weather = lfilter([0.1], [1, -0.995], random.normal(size=4000))
    strains = (weather + lorries)[:, None] * [1, 0.6] + random.normal(0, 0.3, (4000, 2))
    return pd.DataFrame(strains.round(1), times, ["near", "far"])


@pytest.mark.parametrize("method", ["var", "linear"])
def test_peaks_are_one_sided_come_by_day_and_strike_both_gauges(traffic, method):
    gappy, _ = hide(traffic, [144 * 14], 144)
    ledger = bridgefill.recover(gappy, method=method, draws=20).ledger
    near, far = draws_of(ledger, "near"), draws_of(ledger, "far")
    assert skew(near[:, 42:102], axis=1).mean() > 1.5
    assert roughness(near[:, 42:102]) > 3 * roughness(near[:, :24])
    assert np.corrcoef(np.diff(near).ravel(), np.diff(far).ravel())[0, 1] > 0.9


@pytest.mark.parametrize("loads", [True, False])
def test_lone_loads_are_drawn_and_dropouts_are_not(loads):
    random, times = (
        np.random.default_rng(3),
        pd.date_range("2025-03-03", periods=3000, freq="10min"),
    )
    signal = 50 + lfilter([0.1], [1, -0.99], random.normal(size=3000))
    struck = random.random(3000) < 0.01
    signal[struck] = signal[struck] + random.uniform(10, 40, struck.sum()) if loads else 0
    gappy, _ = hide(pd.DataFrame({"strain": signal.round(2)}, times), [1500], 200)
    recovery = bridgefill.recover(gappy, method="seasonal", draws=20)
    assert len(recovery.summary["faults"]) > 15
    assert (np.median(np.ptp(draws_of(recovery.ledger), axis=1)) > 10) == loads


def test_a_draw_has_the_peaks_that_a_live_neighbour_saw(traffic):
    gappy, [rows] = hide(traffic, [144 * 14], 144, 0)
    trusting = Settings(trust=("spikes",))
    draws = draws_of(bridgefill.recover(gappy, method="var", draws=20, settings=trusting).ledger)
    assert min(np.corrcoef(draw, traffic["near"].iloc[rows])[0, 1] for draw in draws) > 0.97


@pytest.mark.parametrize("columns", [slice(None), 0])
def test_a_draw_of_vibration_keeps_each_mode(columns):
    random, hertz = np.random.default_rng(1), np.array([3, 11, 27])
    poles = np.exp(2 * np.pi * hertz / 100 * (1j - 0.03))
    modes = [lfilter([1], np.poly([p, p.conj()]).real, random.normal(size=16_000)) for p in poles]
    motion = np.transpose([mode / mode.std() for mode in modes]) @ [[1, 0.6], [0.7, -1], [1, 0.2]]
    truth = pd.DataFrame(motion, pd.Index(np.arange(16_000) / 100, name="time_s"), ["a", "b"])
    truth += random.normal(0, 0.05, truth.shape)
    gappy, _ = hide(truth, np.arange(1000, 15_000, 2500), 500, columns)
    ledger = bridgefill.recover(gappy, method="var,seasonal", draws=20).ledger
    frequency, drawn = periodogram(draws_of(ledger, "a").reshape(-1, 500), 100, "hann")
    true = periodogram(truth["a"].to_numpy().reshape(-1, 500), 100, "hann")[1].mean(axis=0)
    for mode in hertz:
        near = np.abs(frequency / mode - 1) < 0.25
        power = drawn.mean(axis=0)[near]
        assert np.average(frequency[near], weights=power) == pytest.approx(mode, rel=0.02)
        assert power.sum() == pytest.approx(true[near].sum(), rel=0.2)


def test_a_vibration_that_fits_between_minus_pi_and_pi_is_no_angle():
    motion = vibration_record(30_000, seed=2, channels=4, modes=4).to_numpy()[:, :1]
    series = Series(motion * np.linspace(0.5, 1.1, 7), 0.01, np.arange(30_000) / 100)
    assert set(Kinds.recognise(series).names) == {"level"}


def test_draws_obey_each_kind_and_range():
    random, times = (
        np.random.default_rng(2),
        pd.date_range("2025-03-01", periods=1500, freq="30min"),
    )
    wander = lfilter([0.3], [1, -0.95], random.normal(size=(3, 1500)))
    frame = pd.DataFrame(
        {
            "vane": (10 + 40 * wander[0]).round() % 360,
            "axles": random.poisson(6, 1500).cumsum().astype(float),
            "humidity": np.minimum(90 + 10 * wander[1], 100).round(1),
            "coarse": (20 + wander[2]) // 0.25 * 0.25,
            "level": np.full(1500, 3.5),
        },
        times,
    )
    config = {"channels": {"vane": {"kind": "angle"}, "humidity": {"range": [60, 100]}}}
    gappy, rows = hide(frame, [400, 800, 1200], 40)
    ledger = bridgefill.recover(gappy, method="var", draws=20, config=config).ledger
    vane, axles, humidity, coarse, level = (draws_of(ledger, name) for name in frame)
    assert 0 <= vane.min() < 10 and 350 < vane.max() <= 360
    whole = np.tile(frame["axles"], (20, 1))
    whole[:, rows.ravel()] = axles
    assert np.diff(whole).min() >= 0 and not (axles % 1).any()
    assert humidity.min() >= 60 and humidity.max() == 100
    assert not (coarse % 0.25).any() and (level == 3.5).all()


def test_a_draw_is_on_the_sensor_s_own_zero(truth):
    truth.iloc[700:, 1] += 500
    gappy, rows = hide(truth, [300, 1200], 30, 1)
    draws = draws_of(bridgefill.recover(gappy, method="var", draws=5).ledger)
    assert np.abs(draws - truth["strain"].to_numpy()[rows.ravel()]).max() < 15


def test_the_seed_alone_decides_each_draw(gappy):
    def recover(seed=0, **options):
        return bridgefill.recover(gappy, method="linear", settings=Settings(seed), **options)

    plain, few, many = recover(), recover(draws=3), recover(draws=25, fill="draw")
    pd.testing.assert_frame_equal(few.filled, plain.filled)
    pd.testing.assert_frame_equal(few.ledger[plain.ledger.columns], plain.ledger)
    pd.testing.assert_frame_equal(recover(fill="draw").filled, many.filled)
    assert np.array_equal(draws_of(few.ledger), draws_of(many.ledger)[:3])
    assert many.ledger["value"].equals(many.ledger["draw_1"])
    assert many.ledger["expected"].equals(plain.ledger["value"])
    assert many.ledger["upper"].equals(plain.ledger["upper"])
    assert len(np.unique(draws_of(many.ledger), axis=0)) == 25
    assert np.mean(draws_of(recover(1, draws=3).ledger) == draws_of(few.ledger)) < 0.05


@pytest.mark.parametrize("method", ["var", "seasonal"])
def test_forward_draws_owe_nothing_to_later_readings(truth, method):
    model = bridgefill.train(truth[:700], method=method)
    gappy, _ = hide(truth, [800, 1000], 30, 1)
    other, _ = hide(
        gappy.mask(np.arange(len(gappy))[:, None] >= [1000] * 3, gappy + 0.123), [1010], 9, 0
    )

    def drawn(frame):
        ledger = bridgefill.recover(frame, model=model, direction="forward", draws=5).ledger
        return draws_of(ledger, "strain")

    assert np.array_equal(drawn(gappy), drawn(other[:1100]))


def test_a_bundle_draws_in_a_single_day_s_file(truth):
    model = bridgefill.train(truth[:1440], method="var")
    gappy, [rows] = hide(truth[1440:1584], [60], 24)
    ledger = bridgefill.recover(gappy, model=model, draws=20).ledger
    assert 0.85 < share_inside(ledger) < 0.95
    true = truth["strain"].to_numpy()[1440 + rows]
    assert roughness(draws_of(ledger, "strain")) == pytest.approx(roughness(true), rel=0.4)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(6, 300), st.integers(1, 3), st.booleans(), st.booleans())
def test_every_fill_of_any_record_has_finite_draws(seed, slots, channels, forward, joint):
    random = np.random.default_rng(seed)
    values = random.normal(size=(slots, channels)).cumsum(axis=0) * 10.0 ** random.integers(-8, 8)
    values[2:][random.random((slots - 2, channels)) < random.uniform(0, 0.4)] = np.nan
    values[slots - random.integers(1, slots // 2) :, 0] = np.nan
    frame = pd.DataFrame(values, pd.date_range("2025-01-01", periods=slots, freq="h"))
    options = {
        "direction": "forward" if forward else "both",
        "method": "var" if joint else "linear",
    }
    ledger = bridgefill.recover(frame.add_prefix("c"), max_gap=999, draws=2, **options).ledger
    draws, width = draws_of(ledger), (ledger["upper"] - ledger["lower"]).to_numpy()
    assert (np.abs(draws - ledger["value"].values) <= 20 * width).all()


def test_a_drawn_output_says_so_and_stays_a_fill(cli, export, truth):
    options = "--method", "linear", "--draws", 4, "--fill", "draw", "--report", "report.html"
    ran = cli("recover", export, "-o", "out.csv", *options)
    ledger = pd.read_csv("out.fills.csv")
    assert "no record of what happened" in ran.out + ran.err
    assert set(ledger["fill"]) == {"draw"}
    with open("report.html", encoding="utf-8") as report:
        assert "possible courses" in report.read()

    # A later run keeps the entries, and its own fills have no draws.
    cli("recover", "out.csv", "-o", "longer.csv", "--method", "linear", "--until", "1h")
    cli("recover", "longer.csv", "-o", "again.csv", "--method", "linear")
    later = pd.read_csv("again.fills.csv")
    pd.testing.assert_frame_equal(later[: len(ledger)], ledger)
    assert len(later) == len(ledger) + 18 and later["draw_4"][len(ledger) :].isna().all()

    truth.to_csv("truth.csv")
    rows = cli("evaluate", "truth.csv", "again.csv", "--masked", export, "--json").rows
    [row] = [row for row in rows if (row["channel"], row["length"]) == ("strain", 72)]
    own = draws_of(ledger[ledger["gap_length"] == 72])
    true = roughness(truth["strain"].to_numpy()[500:572])
    assert row["roughness_ratio"] == pytest.approx(roughness(own[0]) / true)
    assert row["draws_roughness_ratio"] == pytest.approx(np.median([*map(roughness, own)]) / true)


def test_a_draw_runs_on_from_one_file_of_a_site_into_the_next(cli, truth, tmp_path):
    gappy, [rows] = hide(truth, [144 * 6 - 20], 40, 1)
    (tmp_path / "days").mkdir()
    for day, part in gappy.groupby(gappy.index.date):
        part.to_csv(f"days/{day}.csv")
    cli("recover", "days", "-o", "out", "--method", "seasonal", "--draws", 20)
    ledger = pd.concat(pd.read_csv(f"out/2025-04-0{day}.fills.csv") for day in (6, 7))
    errors = draws_of(ledger) - ledger["value"].to_numpy()
    assert errors.shape == (20, len(rows))
    assert np.corrcoef(errors[:, 19], errors[:, 20])[0, 1] > 0.9


def test_a_benchmark_shows_that_draws_keep_what_a_straight_line_loses(cli, truth):
    truth[["strain"]].to_csv("truth.csv")
    options = "--method", "linear", "--length", 24, "--kind", "outage", "--draws", 5, "--json"
    [row] = cli("benchmark", "truth.csv", *options).rows
    assert row["roughness_ratio"] < 0.7 and 0.8 < row["draws_roughness_ratio"] < 1.25
