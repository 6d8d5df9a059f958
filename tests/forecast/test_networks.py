import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import bridgefill
from bridgefill import Decomposition, InputError, Network, Settings, Training
from bridgefill.forecast.methods import NETWORKS
from bridgefill.forecast.networks.dropout import Dropout
from bridgefill.forecast.networks.models import Net, PerComponent
from bridgefill.forecast.networks.training import Examples, predict, squared_errors, train

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from plain_lstm_informer import PlainLstmInformer

SMALL = Network(
    lstm_sizes=(8, 16), gru_sizes=(16, 8), cnn_filters=4, d_model=16, d_ff=16, n_heads=2
)


def small(device="cpu", **training):
    training = {"epochs": 1, "horizon": "24", "learning_rate": 5e-3, "max_windows": 300} | training
    return Settings(
        device=device,
        training=Training(**training),
        network=SMALL,
        decomposition=Decomposition(trials=3, context=64),
    )


@pytest.mark.parametrize(("horizon", "decoder_layers"), [(1, 1), (72, 1), (24, 2)])
def test_the_fast_lstm_informer_equals_the_plain_one_in_output_and_gradient(
    horizon, decoder_layers
):
    torch.manual_seed(0)
    net = Net("lstm-informer", 3, horizon, Network(d_layers=decoder_layers)).double()
    values, marks = torch.randn(16, 1, 30, 3).double(), torch.randn(16, 30 + horizon, 2).double()
    results = []
    for model in (PerComponent([net]), PlainLstmInformer(net, 3, 0).double()):
        output = model.eval()(values.requires_grad_(), marks)
        results.append((output, torch.autograd.grad(output.square().sum(), values)[0]))
    torch.testing.assert_close(*results)


def test_the_networks_have_the_papers_sizes():
    both, gru = Net("lstm-informer", 1, 72, Network()), Net("gru", 1, 1, Network())
    assert both.fuse.weight.shape == (72, 256)
    assert [layer.hidden_size for layer in both.branches[0].layers] == [64, 128]
    assert [layer.hidden_size for layer in gru.branches[0].layers] == [128, 64, 32]


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(100_001))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_training_stops_early_and_keeps_the_best_epoch():
    torch.manual_seed(0)
    inputs = torch.randn(64, 1, 30, 1), torch.zeros(64, 31, 2)
    fit, contrary = (Examples(*inputs, torch.full((64, 1), target)) for target in (5.0, -5.0))
    errors = []
    for epochs in (1, 100_000):
        torch.manual_seed(0)
        model = PerComponent([Net("dnn", 1, 1, SMALL)])
        train(model, "dnn", fit, contrary, Training(epochs, stop_patience=3), "")
        errors.append(squared_errors(model, contrary).mean())
    assert errors[0] == errors[1]
    assert predict(model, *inputs).mean() < 1


@pytest.mark.parametrize(
    "method", [*NETWORKS, "iceemdan-pe-lstm-informer", "ceemdan-vmd-gru", "eemd-dnn", "vmd-dnn"]
)
def test_every_network_beats_a_line_and_a_bundle_repeats_it(method, truth, tmp_path):
    exact = truth[["air"]]
    gappy = exact.copy()
    for start, length in ((420, 72), (850, 72), (1300, 80)):  # the last is beyond the horizon
        gappy.iloc[start : start + length] = np.nan
    rate = 0.003 if "md" in method else 0.01  # the steps of many components' networks add up
    settings = small(epochs=5, horizon="72", learning_rate=rate, max_windows=1400)
    bundle = bridgefill.train(gappy, method=method, settings=settings)
    bundle.save(tmp_path / "site.bundle")
    first, second = (
        bridgefill.recover(gappy, model=model).filled
        for model in (bundle, tmp_path / "site.bundle")
    )
    np.testing.assert_array_equal(first, second)
    # An untrained network holds each edge's value, and does no better than the line.
    error, line = (np.linalg.norm(fill - exact) for fill in (first, gappy.interpolate()))
    assert error < 0.85 * line


@pytest.mark.parametrize("method", ["gru", "iceemdan-pe-dnn"])
def test_a_trained_network_beats_a_line_and_meets_both_edges(method, truth):
    exact = truth[["air"]]
    gappy = exact.copy()
    for start in (420, 850, 1300):
        gappy.iloc[start : start + 72] = np.nan
    settings = small(epochs=15, horizon="72", max_windows=2000)
    error = (bridgefill.recover(gappy, method=method, settings=settings).filled - exact)["air"]
    assert error.pow(2).mean() < 0.5 * (gappy.interpolate() - exact)["air"].pow(2).mean()
    assert error.iloc[[420, 491, 850, 921, 1300, 1371]].abs().max() < 0.5


def test_the_published_recipe_looks_forward_only(gappy):
    settings = small(as_published=True, smooth=True)
    bundle = bridgefill.train(gappy, method="emd-pe-dnn", channels="strain", settings=settings)
    altered = gappy.copy()
    altered.iloc[572:] += 3
    first, second = (
        bridgefill.recover(frame, model=bundle, channels="strain").ledger.iloc[:72]
        for frame in (gappy, altered)
    )
    np.testing.assert_array_equal(first["value"], second["value"])
    assert set(first["sides"]) == {"before"}


def test_scaling_comes_from_the_training_part_alone(truth):
    rising = truth[["air"]] + np.linspace(0, 50, len(truth))[:, None]
    state = (
        bridgefill.train(rising, method="dnn", settings=small())
        .ensembles[0]
        .candidates["dnn"]
        .learnt
    )
    assert state["0/range"].sum() <= rising["air"].iloc[:1500].max()


def test_too_short_a_record_is_refused(truth):
    with pytest.raises(InputError, match="--horizon"):
        bridgefill.train(truth[:60], method="lstm", settings=small())


@pytest.mark.skipif(torch.cuda.is_available(), reason="a CUDA device is there")
def test_asking_for_absent_cuda_is_refused(truth):
    with pytest.raises(InputError, match="CUDA"):
        bridgefill.train(truth, method="lstm", settings=small("cuda"))
