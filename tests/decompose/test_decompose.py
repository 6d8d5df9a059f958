from itertools import product
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PyEMD import EMD
from vmdpy import VMD

from bridgefill import Decomposition, Settings
from bridgefill.decompose.modes import decompose
from bridgefill.regroup.entropy import permutation_entropy, sample_entropy
from bridgefill.regroup.rules import RULES, cut_at_largest_jumps, regroup, three_means
from bridgefill.regroup.splitter import Splitter

METHODS = ("emd", "eemd", "ceemdan", "iceemdan", "vmd")
QUICK = Decomposition(trials=12)


def signal(length, seed=0):
    random = np.random.default_rng(seed)
    x = np.sin(np.arange(length) / 9) + 0.1 * random.normal(size=length).cumsum()
    x += 0.3 * random.normal(size=length)
    return (x - x.mean()) / x.std()


@given(st.integers(10, 700), st.integers(0, 10**6), st.sampled_from([1, 3, 10]))
def test_emd_matches_emd_signal_at_a_fixed_sift_count(length, seed, sifts):
    x = signal(length, seed)
    ours = decompose(x[None], "emd", Decomposition(sifts=sifts))[0]
    np.testing.assert_allclose(ours, EMD(FIXE=sifts)(x), atol=1e-6)


def test_emd_matches_emd_signal_on_quantised_readings():
    x = np.round(3 * signal(500))
    x[0] += 0.5
    ours = decompose(x[None], "emd", Decomposition(sifts=10))[0]
    np.testing.assert_allclose(ours, EMD(FIXE=10)(x), atol=1e-6)


@pytest.mark.parametrize("method", ["iceemdan", "ceemdan"])
def test_ensembles_follow_their_papers(method):
    x, noises = signal(400), np.random.default_rng(5).standard_normal((4, 400))
    ours = decompose(x[None], method, Decomposition(trials=4, sifts=5), seed=5)[0]
    np.testing.assert_allclose(ours[:3], getattr(naive, method)(x, noises, 5, 3), atol=1e-6)


def test_the_stopping_rule_separates_two_tones():
    fast, slow = np.sin(np.arange(2000) / 3), 2 * np.sin(np.arange(2000) / 40)
    modes = decompose((fast + slow)[None], "emd", Decomposition())[0]
    assert np.abs(modes[0] - fast)[100:-100].max() < 0.05


@given(st.sampled_from(METHODS), st.integers(2, 300), st.integers(0, 99), st.integers(0, 3))
def test_components_sum_to_the_signal(method, length, seed, decimals):
    x = signal(length, seed).round(decimals)
    np.testing.assert_allclose(decompose(x[None], method, QUICK)[0].sum(axis=0), x, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_modes_depend_on_neither_scale_nor_threads_nor_batch(method, monkeypatch):
    x, settings = signal(601), Decomposition(trials=35)
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(decompose(x[None], method, settings)[0])
    np.testing.assert_array_equal(*results)
    scaled = decompose(1e-6 * x[None], method, settings)[0]
    np.testing.assert_allclose(1e6 * scaled, results[0], atol=1e-6)
    batched = decompose(np.array([signal(601, 1), x]), method, settings)[1]
    np.testing.assert_allclose(batched[:3], results[0][:3], atol=1e-12)


@pytest.mark.parametrize("tau", [0.0, 0.1])
def test_vmd_matches_vmdpy(tau):
    t = np.arange(1000)
    x = np.cos(t / 50) + 0.5 * np.cos(t / 5) + 0.25 * np.cos(t / 1.1)
    x = (x - x.mean()) / x.std()
    theirs, _, centres = VMD(x, 2000, tau, 3, 0, 1, 1e-7)
    ours = decompose(x[None], "vmd", Decomposition(vmd_modes=3, vmd_tau=tau))[0, 1:]
    np.testing.assert_allclose(ours, theirs[np.argsort(-centres[-1])], atol=1e-3)


def test_permutation_entropy_of_bandt_and_pompes_example():
    x = np.array([4.0, 7, 9, 10, 6, 11, 3])
    assert permutation_entropy(x, 3) * np.log2(6) == pytest.approx(1.522, abs=1e-3)


@given(st.integers(10, 300), st.integers(0, 99), st.integers(1, 4))
def test_entropies_match_naive_counts(length, seed, decimals):
    x = signal(length, seed).round(decimals)
    assert permutation_entropy(x) == pytest.approx(naive.permutation_entropy(x, 4))
    assert sample_entropy(x) == pytest.approx(naive.sample_entropy(x, 0.1))


def test_the_entropies_of_table_4_give_its_groups():
    training = [938, 914, 889, 861, 706, 681, 654, 431, 392, 351, 314, 278]
    test = [942, 917, 893, 865, 718, 691, 663, 447, 403, 365]
    assert cut_at_largest_jumps(np.array(training) / 1e3).tolist() == [0] * 4 + [1] * 3 + [2] * 5
    assert cut_at_largest_jumps(np.array(test) / 1e3).tolist() == [0] * 4 + [1] * 3 + [2] * 3


@given(st.integers(3, 6), st.integers(0, 999))
def test_k_means_finds_the_best_of_all_partitions(count, seed):
    values = np.random.default_rng(seed).random(count)

    def scatter(labels):
        return sum(values[labels == k].var() * np.sum(labels == k) for k in set(labels))

    best = min(scatter(np.array(labels)) for labels in product(range(3), repeat=count))
    assert scatter(three_means(values)) == pytest.approx(best)


@pytest.mark.parametrize(("rule", "count"), list(product(["pe", "sampen", "thirds"], [1, 2, 3])))
def test_too_few_modes_still_make_three_groups(rule, count):
    modes = np.random.default_rng(0).normal(size=(count, 50))
    groups = regroup(modes, RULES[rule])
    assert len(groups) == 3
    np.testing.assert_allclose(groups.sum(axis=0), modes.sum(axis=0))


def test_a_window_is_decomposed_without_what_follows_it():
    x, split = signal(600), Splitter.of("ceemdan-vmd", None, Settings(decomposition=QUICK))
    before = split.beside(x, np.array([300]), 30)
    assert before.shape == (1, 5, 30)
    np.testing.assert_allclose(before.sum(axis=1)[0], x[271:301])
    x[301:] = 9
    np.testing.assert_array_equal(split.beside(x, np.array([300]), 30), before)


@pytest.mark.parametrize(
    ("flags", "columns"),
    [
        ("--regroup pe --trials 5", 3),
        ("--method ceemdan-vmd --trials 5", 5),
        ("--method vmd --vmd-modes 4", 5),
        ("--method structural", 4),
        ("--method eemd --engine emd-signal --trials 2 --sifts 3 --regroup thirds", 3),
    ],
)
def test_the_command_writes_components_that_sum_to_the_channel(cli, export, gappy, flags, columns):
    ran = cli("decompose", export, "-o", "parts.csv", "--channel", "strain", *flags.split())
    parts = pd.read_csv("parts.csv", index_col="time")
    assert parts.shape[1] == columns
    np.testing.assert_allclose(parts.sum(axis=1, skipna=False), gappy["strain"], atol=1e-8)
    assert "108 missing readings" in ran.err


def test_the_structural_daily_component_has_a_period_of_a_day(cli, export):
    flags = [
        "-o",
        "parts.parquet",
        "--channel",
        "air",
        "--method",
        "structural",
        "--json",
        "--plot",
        "parts.png",
    ]
    daily = next(r for r in cli("decompose", export, *flags).rows if r["component"] == "daily")
    assert daily["period_seconds"] == pytest.approx(86_400, rel=0.1)
    assert Path("parts.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("engine", "least", "most"), [("numba", 0.03, 0.06), ("emd-signal", 10, 200)]
)
def test_eemd_left_to_itself_misses_the_signal(engine, least, most):
    """Ours by the mean of the added noise, 0.2 / sqrt(20); the library's by the signal's level."""
    signal = 40 + np.random.default_rng(0).normal(size=(1, 150))
    settings = Decomposition(trials=20, engine=engine, exact_sum=False)
    error = decompose(signal, "eemd", settings).sum(axis=1) - signal
    assert least < np.sqrt(np.mean(error**2)) < most
