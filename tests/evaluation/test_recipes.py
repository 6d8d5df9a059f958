"""The studies and the published recipe do what the papers say."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter

from bridgefill import Decomposition, Network, Settings, Training
from bridgefill.decompose.modes import decompose
from bridgefill.evaluation import cost, runs
from bridgefill.evaluation.benchmark import Case, _runs, live_blocks
from bridgefill.evaluation.leaking import LeakingSplitter
from bridgefill.evaluation.ranking import _over_runs
from bridgefill.evaluation.studies import STUDIES, Entry
from bridgefill.forecast.networks import training
from bridgefill.forecast.networks.marks import calendar
from bridgefill.forecast.networks.models import Net
from bridgefill.record import Series, bridge
from bridgefill.regroup.rules import RULES

TINY = Settings(
    training=Training(epochs=1),
    network=Network(gru_sizes=(4,), lstm_sizes=(4,)),
    decomposition=Decomposition(trials=3),
)


def run_of(study, method, protocol="published", settings=TINY, scale=1.0, length=1):
    signal = scale * np.random.default_rng(0).normal(size=(1000, 1)).cumsum(axis=0)
    series, study = Series(signal, 600, 600.0 * np.arange(1000)), STUDIES[study]
    case = Case("live", series, *live_blocks(series, [0], study, length))
    settings = replace(settings, trust=("steps", "spikes", "stuck"))
    (run,) = _runs(case, Entry(method), protocol, study, settings)
    return run


@pytest.mark.parametrize(("study", "development"), [("lstm-informer", 700), ("vmd-gru", 800)])
def test_the_final_model_learns_from_the_whole_development_set(study, development, monkeypatch):
    sizes, run_epoch = [], training.run_epoch

    def counting(crew, optimiser, examples, batch_size):
        sizes.append(len(examples.values))
        run_epoch(crew, optimiser, examples, batch_size)

    monkeypatch.setattr(training, "run_epoch", counting)
    runs.execute(run_of(study, "dnn"))
    assert sizes == [0.8 * development - 30, development - 30]


def test_the_filter_stops_at_the_origin_even_under_the_published_protocol():
    signal = np.random.default_rng(0).normal(size=300)
    splitter = LeakingSplitter(None, None, Decomposition(), 0, True, signal, 200)
    history = splitter.beside(signal, np.array([249]), 30)
    np.testing.assert_allclose(history[0, 0], savgol_filter(signal[220:250], 11, 3))
    np.testing.assert_allclose(splitter.whole(signal[:200])[0], savgol_filter(signal[:200], 11, 3))


def two_parts():
    """A daily wave in noise. The later part is short and clean, so it has fewer modes."""
    random = np.random.default_rng(0)
    signal = 50 + 10 * np.sin(np.arange(1500) / 23) + random.normal(size=1500)
    signal[1200:] = 50 + 10 * np.sin(np.arange(300) / 23) + 0.01 * random.normal(size=300)
    return signal


def test_the_test_part_is_grouped_at_the_training_parts_boundaries():
    signal, few = two_parts(), Decomposition(trials=10)
    early, late = (decompose(x[None], "ceemdan", few)[0] for x in np.split(signal, [1200]))
    high, middle, _ = np.bincount(RULES["thirds"](early))
    assert np.bincount(RULES["thirds"](late))[0] != high
    groups = LeakingSplitter("ceemdan", "thirds", few, 0, False, signal, 1200).hindsight
    np.testing.assert_allclose(groups[0, 1200:], late[:high].sum(axis=0), atol=1e-9)
    np.testing.assert_allclose(groups[1, 1200:], late[:-1][high : high + middle].sum(0), atol=1e-9)
    np.testing.assert_allclose(groups.sum(axis=0), signal)


def test_an_outage_across_the_cut_is_not_decomposed():
    signal = two_parts()
    broken = np.insert(signal, 1200, np.full(400, np.nan))
    whole, apart = (
        LeakingSplitter("iceemdan", "pe", Decomposition(trials=10), 0, False, *given).hindsight
        for given in ((signal, 1200), (broken, 1450))
    )
    np.testing.assert_array_equal(apart[:, ~np.isnan(broken)], whole)
    np.testing.assert_allclose(apart.sum(axis=0), bridge(broken))


def test_the_calendar_gives_month_weekday_hour_and_minute():
    times = pd.date_range("1969-11-03", periods=500, freq="1013min")
    expected = np.c_[times.month - 1, times.day_of_week, times.hour, times.minute] / [11, 6, 23, 59]
    seconds = (times - pd.Timestamp(0)).total_seconds().to_numpy()
    np.testing.assert_allclose(calendar(seconds), expected - 0.5)


def test_the_second_papers_three_networks_share_their_structure_and_training():
    shapes = set()
    for name in ("gru", "lstm"):
        settings = run_of("vmd-gru", name, settings=Settings()).settings
        (branch,) = Net(name, 1, 1, settings.network).branches
        sizes = tuple(layer.hidden_size for layer in branch.layers)
        shapes.add((sizes, branch.drop.rate, training.recipe_for(name, settings.training)[:3]))
    assert shapes == {((128, 64, 32), 0.2, (100, 1e-3, 10))}


def test_the_decompositions_study_forecasts_every_mode():
    run = run_of("decompositions", "eemd-dnn")
    own = replace(run.settings.decomposition, engine="numba", sifts=10)
    run = replace(run, settings=replace(run.settings, decomposition=own))
    found = decompose(run.series.values.T, "eemd", own).shape[1]
    assert not own.exact_sum
    assert runs.execute(run).extras["modes"] == found > Decomposition().ungrouped


def test_components_are_scored_on_a_scale_of_their_own():
    small, large = (
        runs.execute(run_of("vmd-gru", "emd-pe-dnn", scale=scale)).extras["components"]
        for scale in (1.0, 1024.0)
    )
    assert [part["rmse"] for part in small] == pytest.approx([part["rmse"] for part in large])


def test_cost_is_measured_without_the_resource_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    costs = runs.execute(run_of("cost", "emd-pe-dnn", "honest", length=72)).extras
    assert costs["peak_memory_mb"] is None
    assert costs["parameters"] == 3 * ((6 * 30 + 1) * 4 + 5 * 72)
    assert costs["size_mb"] > 4e-6 * costs["parameters"]
    assert min(costs[f"{stage}_ms"] for stage in ("preprocessing", "inference", "end_to_end")) > 0


def test_a_time_leaves_out_the_warm_up(monkeypatch):
    durations, elapsed = iter([0.02] * 20 + [0.001] * 100), []
    monkeypatch.setattr(cost.time, "perf_counter", lambda: sum(elapsed))
    assert cost.milliseconds(lambda: elapsed.append(next(durations))) == pytest.approx(1)
    assert len(elapsed) == 120


def test_figures_are_averaged_over_the_runs():
    each = [{"training_s": s, "components": [{"component": 1, "r2": s}]} for s in (1.0, 2.0, 3.0)]
    assert _over_runs(each) == {
        "training_s": 2,
        "training_s_sd": 1,
        "components": [{"component": 1, "r2": 2}],
    }
