"""The real Chronos-2 code, with a tiny model of random weights loaded from a folder."""

import sys

import numpy as np
import pytest

import bridgefill
from bridgefill import InputError, Settings


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    chronos2 = pytest.importorskip("chronos.chronos2")
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = chronos2.Chronos2CoreConfig(**sizes, architectures=["Chronos2Model"])
    config.chronos_pipeline_class = "Chronos2Pipeline"
    config.chronos_config = {
        "context_length": 1024,
        "max_output_patches": 16,
        "use_reg_token": True,
        "quantiles": [k / 10 for k in range(1, 10)],
    } | dict.fromkeys(("input_patch_size", "input_patch_stride", "output_patch_size"), 16)
    pytest.importorskip("torch").manual_seed(0)
    folder = tmp_path_factory.mktemp("chronos")
    chronos2.Chronos2Model(config).save_pretrained(folder)
    return Settings(chronos_model=str(folder))


def test_chronos_sees_the_neighbours_unless_it_looks_forward(gappy, settings):
    bundle = bridgefill.train(gappy, method="chronos2", channels="strain", settings=settings)
    altered = gappy.copy()
    altered.iloc[500:572, 2] += np.sin(np.linspace(0, np.pi, 72))
    for direction, same in (("both", False), ("forward", True)):
        first, second = (
            bridgefill.recover(frame, model=bundle, channels="strain", direction=direction).ledger
            for frame in (gappy, altered)
        )
        assert np.allclose(first["value"][:72], second["value"][:72], rtol=1e-7) == same


def test_a_blend_drops_a_model_that_backtests_badly(gappy, truth, settings):
    alone, blended = (
        (bridgefill.recover(gappy, method=method, settings=settings).filled - truth).abs().sum()
        for method in ("auto", "auto,chronos2")
    )
    assert blended.sum() < 1.2 * alone.sum()


def test_without_the_extra_the_message_names_it(gappy, monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(InputError, match=r"bridgefill\[chronos\]"):
        bridgefill.recover(gappy, method="chronos2")
