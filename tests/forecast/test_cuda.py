"""What only a real GPU can show. Without one, these tests are skipped."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import bridgefill
from bridgefill import Decomposition, Settings, Training, progress

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
    # torch only warns of an operation that has no deterministic form.
    pytest.mark.filterwarnings("error::UserWarning"),
]


def brief(device, **training):
    training = {"epochs": 2, "horizon": "24", "learning_rate": 2e-3, "max_windows": 300} | training
    return Settings(
        device=device,
        training=Training(**training),
        decomposition=Decomposition(trials=3, context=64),
    )


def weights(truth, method, settings):
    bundle = bridgefill.train(truth[["air"]], method=method, settings=settings)
    return bundle.ensembles[0].candidates[method].store().arrays


@pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
@pytest.mark.parametrize("method", ["iceemdan-pe-lstm-informer", "gru"])
def test_a_bundle_fills_alike_on_either_device(method, trained_on, gappy, tmp_path):
    path = tmp_path / "site.bundle"
    bridgefill.train(gappy, method=method, channels="air", settings=brief(trained_on)).save(path)
    on_cpu, on_cuda = (
        bridgefill.recover(gappy, model=path, channels="air", settings=Settings(device=device))
        for device in ("cpu", "cuda")
    )
    assert on_cpu.ledger["value"].notna().any()
    np.testing.assert_allclose(on_cpu.ledger["value"], on_cuda.ledger["value"], atol=1e-3)


@pytest.mark.parametrize("as_published", [False, True])
@pytest.mark.parametrize("method", ["iceemdan-pe-lstm-informer", "ceemdan-vmd-gru", "cnn-lstm"])
def test_the_seed_alone_decides_the_weights(method, as_published, truth):
    settings = brief("cuda", as_published=as_published)
    first = weights(truth, method, settings)
    torch.cuda.manual_seed(99)
    callers = torch.cuda.get_rng_state()
    np.testing.assert_equal(weights(truth, method, settings), first)
    assert torch.equal(torch.cuda.get_rng_state(), callers)
    other = weights(truth, method, replace(settings, seed=1))
    assert any((other[key] != first[key]).any() for key in first)


def test_a_training_ends_as_on_the_cpu_when_the_card_is_full(truth, monkeypatch):
    notes, method = [], "iceemdan-pe-lstm-informer"
    before = weights(truth, method, brief("cuda"))
    monkeypatch.setattr(progress, "note", notes.append)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        squeezed = weights(truth, method, brief("cuda"))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "GPU 0 ran out of memory; carrying on with the CPU." in notes
    np.testing.assert_equal(squeezed, weights(truth, method, brief("cpu")))
    np.testing.assert_equal(weights(truth, method, brief("cuda")), before)


def test_a_batch_names_the_card_and_fills_as_single_runs_do(cli, gappy, tmp_path):
    flags = ["--method", "lstm-informer", "--channel", "air", "--epochs", 1, "--horizon", 12]
    for shift, name in enumerate(names := ("a.csv", "b.csv", "c.csv")):
        (gappy + shift).to_csv(name)
    ran = cli("recover", *names, "--sites", "files", "-o", "out/", "--json", *flags)
    assert [row["device"][:5] for row in ran.rows] == ["cuda:"] * 3
    cli("recover", "b.csv", "-o", "alone.csv", *flags)
    assert (tmp_path / "alone.csv").read_bytes() == (tmp_path / "out" / "b.csv").read_bytes()


def test_the_cost_study_finds_the_card_at_work_in_its_own_process(cli, truth):
    truth[:600].to_csv("truth.csv")
    flags = "--study cost --method lstm --channel air --length 12 --epochs 1 --runs 1 --json"
    ran = cli("benchmark", "truth.csv", *flags.split(), "--device", "cuda")
    assert "had no effect" not in ran.err
    assert next(row for row in ran.rows if row["method"] == "lstm")["peak_cuda_mb"] > 0
