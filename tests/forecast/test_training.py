import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from bridgefill import Network, Training
from bridgefill.forecast.networks.arithmetic import multiply, sigmoid
from bridgefill.forecast.networks.crew import Crew
from bridgefill.forecast.networks.gru import GRU
from bridgefill.forecast.networks.models import Net, PerComponent
from bridgefill.forecast.networks.training import Examples, predict, train, train_again

SMALL = Network(lstm_sizes=(4, 8), gru_sizes=(8,), d_model=8, d_ff=8, n_heads=2)


def model_of(name, components=1):
    torch.manual_seed(0)
    return PerComponent([Net(name, 1, 3, SMALL) for _ in range(components)])


def examples(components=1, count=40):
    random = torch.Generator().manual_seed(1)
    shapes = (count, components, 30, 1), (count, 33, 2), (count, 3)
    return Examples(*(torch.randn(shape, generator=random) for shape in shapes))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(*[st.integers(1, 19)] * 3, st.sampled_from([5, 16, 32, 48]))
def test_the_gru_equals_torchs_in_output_and_gradients(steps, batch, features, width):
    torch.manual_seed(0)
    ours, stock = GRU(features, width), torch.nn.GRU(features, width).double()
    stock.load_state_dict(ours.state_dict())
    inputs, results = torch.randn(steps, batch, features), []
    for layer, x in ((ours, inputs), (stock, inputs.double())):
        states = layer(x.requires_grad_())[0]
        results.append([states, *torch.autograd.grad(states.sin().sum(), [x, *layer.parameters()])])
    torch.testing.assert_close(*results, rtol=1e-5, atol=2e-5, check_dtype=False)


def test_the_gru_in_bfloat16_has_nearly_the_same_gradients():
    torch.manual_seed(0)
    layer, x, gradients = GRU(3, 32), torch.randn(30, 9, 3), []
    for bfloat16 in (False, True):
        with torch.autocast("cpu", enabled=bfloat16):
            states = layer(x)[0].float()
        gradients.append(torch.autograd.grad(states.sin().sum(), list(layer.parameters())))
    for exact, rounded in zip(*gradients):
        assert (rounded - exact).norm() < 0.02 * exact.norm()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 20), st.integers(1, 40), st.sampled_from([16, 48]))
def test_the_small_product_equals_numpys_and_stays_inside_its_result(count, rows, depth, columns):
    random = np.random.default_rng(0)
    a = random.standard_normal((count, depth, rows), np.float32).transpose(0, 2, 1)
    b = random.standard_normal((count, depth, columns), np.float32)
    room = np.full((count, rows + 8, columns + 16), np.nan, np.float32)
    multiply(a, b, room[:, :rows, :columns])
    np.testing.assert_allclose(room[:, :rows, :columns], a.astype(float) @ b, atol=2e-5)
    assert np.isfinite(room).sum() == count * rows * columns


def test_the_compiled_sigmoid_equals_scipys_and_keeps_nan():
    points = np.r_[np.linspace(-20, 20, 801), -np.inf, -1e30, 1e30, np.inf, np.nan].astype("f4")
    np.testing.assert_allclose([sigmoid(x) for x in points], expit(points), rtol=2e-6, atol=1e-30)


def test_cutting_the_graph_at_the_last_layer_keeps_the_gradients():
    values, marks, _ = examples(2)
    whole, cut = model_of("lstm-informer", 2), model_of("lstm-informer", 2)
    whole(values, marks).square().mean().backward()
    Crew(cut).backward(values, marks, lambda forecasts: forecasts.square().mean())
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (whole, cut)))


def test_the_number_of_threads_changes_no_weight():
    before, weights = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            model = model_of("lstm-informer", 3)
            train(model, "lstm-informer", examples(3), examples(3), Training(2), "")
            assert torch.get_num_threads() == threads
            weights.append(model.state_dict())
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*weights, rtol=0, atol=1e-6)


def test_bfloat16_trains_to_nearly_the_same_forecasts():
    forecasts = []
    for bfloat16 in (False, True):
        model, data = model_of("lstm-informer"), examples()
        train_again(model, data, [1e-3] * 4, Training(bfloat16=bfloat16), "")
        forecasts.append(predict(model, data.values, data.marks))
    untrained = predict(model_of("lstm-informer"), data.values, data.marks)
    assert (forecasts[0] - forecasts[1]).std() < 0.2 * (forecasts[0] - untrained).std()


@pytest.mark.parametrize(("name", "rates"), [("lstm", [2e-4] * 12), ("gru", [1e-3] * 11 + [1e-4])])
def test_only_the_second_papers_rate_decays(name, rates, monkeypatch):
    losses = iter([1.0] + [2.0] * 10 + [0.5])
    monkeypatch.setattr(
        "bridgefill.forecast.networks.training._squared_errors",
        lambda *_: torch.tensor(next(losses)),
    )
    data = examples(count=2)
    np.testing.assert_allclose(train(model_of(name), name, data, data, Training(12), ""), rates)
