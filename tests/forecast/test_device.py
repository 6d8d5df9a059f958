"""CUDA's failures, played by mocks. These tests need no GPU, and prove nothing about a real one."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import bridgefill
from bridgefill import InputError, Settings, Training, progress
from bridgefill.forecast import device

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nmore advice"


@pytest.fixture
def notes(monkeypatch):
    heard = []
    monkeypatch.setattr(progress, "note", heard.append)
    return heard


@pytest.fixture
def gpus(monkeypatch):
    """Pretend to have these cards: True for one that computes."""
    ones = torch.ones

    def install(*working):
        def on_card(*shape, device=None, **more):
            if str(device).startswith("cuda") and not working[int(device[-1])]:
                raise RuntimeError(NO_KERNEL)
            return ones(*shape, **more)

        monkeypatch.setattr(torch, "ones", on_card)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(working))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
        monkeypatch.setattr(torch.cuda, "device", nullcontext)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Mock")

    def forget():
        device._fault.cache_clear()
        device._gpu.cache_clear()
        device.prefer(None)

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    forget()
    yield install
    forget()


def test_a_card_without_kernels_gives_way_to_the_cpu_and_says_so_once(gpus, notes):
    gpus(False)
    assert [device.Placement("auto").run(str) for _ in range(2)] == ["cpu", "cpu"]
    assert len(notes) == 1
    assert "no kernel image" in notes[0]
    assert "\n" not in notes[0]


@pytest.mark.parametrize(("cards", "why"), [((), "no CUDA device"), ((False,), "no kernel image")])
def test_cuda_is_refused_unless_a_card_computes(gpus, cards, why):
    gpus(*cards)
    with pytest.raises(InputError, match=why), device.watch("cuda"):
        pass


def test_cuda_without_a_network_is_said_to_be_idle(gpus, notes):
    gpus(True)
    with device.watch("cuda") as usage:
        pass
    assert usage.name == "cpu"
    assert "no effect" in notes[0]


def test_a_batch_takes_every_working_card_and_no_more_than_two_jobs_on_each(gpus, notes):
    gpus(True, False, True)
    assert device.share_out("auto", 3) == [0, 2, 0]
    assert device.share_out("cpu", 5) == [None] * 5
    assert not notes
    assert device.share_out("auto", 16) == [0, 2, 0, 2]
    assert "4 jobs" in notes[0]
    device.prefer(2)
    with device.watch("auto") as usage:
        assert device.Placement("auto").run(str) == "cuda:2"
    assert usage.name == "cuda:2 (Mock)"


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_work_moves_to_the_cpu_when_the_cards_memory_runs_out(gpus, notes, error):
    def work(where):
        if where.type == "cuda":
            raise error
        return "done"

    gpus(True)
    placement = device.Placement("cuda")
    with device.watch("cuda") as usage:
        assert [placement.run(work), placement.run(work)] == ["done", "done"]
    assert usage.name == "cpu"
    assert notes == ["GPU 0 ran out of memory; carrying on with the CPU."]


def test_another_failure_on_the_card_is_not_hidden(gpus):
    def work(where):
        raise RuntimeError(f"an illegal memory access on {where}")

    gpus(True)
    with pytest.raises(RuntimeError, match="cuda:0"):
        device.Placement("auto").run(work)


def test_deterministic_algorithms_are_asked_for_only_while_the_card_works(gpus):
    def asked(where=None):
        return torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.deterministic

    gpus(True)
    assert device.Placement("auto").run(asked) == (True, True)
    assert asked() == (False, False)


def test_a_training_that_runs_out_of_gpu_memory_ends_as_on_the_cpu(gpus, truth, monkeypatch):
    def trained(choice):
        settings = Settings(device=choice, training=Training(1, "12", max_windows=64))
        bundle = bridgefill.train(truth[["air"]][:400], method="dnn", settings=settings)
        return bundle.ensembles[0].candidates["dnn"].store().arrays

    def full(model, where):
        if where.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return model

    gpus(True)
    monkeypatch.setattr(torch.nn.Module, "to", full)
    np.testing.assert_equal(trained("cuda"), trained("cpu"))
