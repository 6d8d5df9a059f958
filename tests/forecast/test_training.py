import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bridgefill import Network, Training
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
@given(*[st.integers(1, 9)] * 4)
def test_the_gru_equals_torchs_in_output_and_gradients(steps, batch, features, width):
    torch.manual_seed(0)
    ours, stock = GRU(features, width).double(), torch.nn.GRU(features, width).double()
    stock.load_state_dict(ours.state_dict())
    x = torch.randn(steps, batch, features).double().requires_grad_()
    results = []
    for layer in (ours, stock):
        states = layer(x)[0]
        results.append([states, *torch.autograd.grad(states.sin().sum(), [x, *layer.parameters()])])
    torch.testing.assert_close(*results)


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
