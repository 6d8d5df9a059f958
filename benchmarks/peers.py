"""The decompositions and the LSTM-Informer beside their peers, on a simulated strain record.

    pip install modewise vmdpy && python benchmarks/peers.py

Run it on an idle machine. Each figure is the best of a few runs, after one to warm up.
"""

import time

import modewise
import numpy as np
import torch
from plain_lstm_informer import PlainLstmInformer
from PyEMD import CEEMDAN, EMD
from vmdpy import VMD

import bridgefill
from bridgefill import Decomposition, Network, Settings, Training
from bridgefill.decompose.modes import decompose
from bridgefill.evaluation.simulate import slow_record
from bridgefill.forecast.networks.crew import crew_for
from bridgefill.forecast.networks.models import Net, PerComponent
from bridgefill.forecast.networks.training import Examples, run_epoch


def seconds(work, repeats=5):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def report(title, ours, **peers):
    print(f"{title}: {ours:.4f} s", flush=True)
    for name, theirs in peers.items():
        print(f"    {name}: {theirs:.3f} s, {theirs / ours:.1f} times as long", flush=True)


def decompositions(strain):
    x = ((strain - strain.mean()) / strain.std()).to_numpy()
    short, long = x[None, :6250], x[None, :7200]
    library = CEEMDAN(trials=100, ext_EMD=EMD(FIXE=10), parallel=True)
    report(
        "ICEEMDAN, 6,250 samples, 100 trials, 10 sifts",
        seconds(lambda: decompose(short, "iceemdan", Decomposition(sifts=10))),
        modewise=seconds(lambda: modewise.ceemdan(short, 1.0, stop="fixed", siftings=10), 3),
        emd_signal=seconds(lambda: library(short[0]), 1),
    )
    exhaustive = Decomposition(vmd_iterations=499, vmd_tolerance=0.0)
    same = {"init": "uniform", "tau": 0, "tolerance": 1e-300, "max_iterations": 499}
    report(
        "VMD, 7,200 samples, 9 modes, 499 iterations",
        seconds(lambda: decompose(long, "vmd", exhaustive)),
        modewise=seconds(lambda: modewise.vmd(long, 1.0, 9, 2000, **same)),
        vmdpy=seconds(lambda: VMD(long[0], 2000, 0, 9, 0, 1, 0), 1),
    )


def epoch(count=2500):
    net = Net("lstm-informer", 1, 72, Network())
    examples = Examples(
        torch.randn(count, 1, 30, 1), torch.randn(count, 102, 2), torch.randn(count, 72)
    )
    ours, plain = PerComponent([net]), PlainLstmInformer(net, 1, Network().dropout)
    fused, stock = (
        torch.optim.Adam(ours.parameters(), fused=True),
        torch.optim.Adam(plain.parameters()),
    )

    def our_epoch():
        with crew_for(ours, bfloat16=True) as crew:
            run_epoch(crew, fused, examples, 32)

    def plain_epoch():
        for batch in torch.randperm(count).split(32):
            values, marks, targets = (part[batch] for part in examples)
            stock.zero_grad()
            (plain(values, marks)[:, 0] - targets).square().mean().backward()
            stock.step()

    report(
        f"LSTM-Informer, one epoch of {count:,} windows, horizon 72",
        seconds(our_epoch, 3),
        plain_pytorch=seconds(plain_epoch, 3),
    )


def one_gap(record):
    brief = Settings(training=Training(epochs=1, max_windows=200))
    bundle = bridgefill.train(record, method="iceemdan-pe-lstm-informer", settings=brief)
    gappy = record.copy()
    gappy.iloc[5000:5072] = np.nan
    report(
        "One 12-hour gap from a loaded ICEEMDAN-PE-LSTM-Informer bundle, through the API",
        seconds(lambda: bridgefill.recover(gappy, model=bundle)),
    )


if __name__ == "__main__":
    record = slow_record(62, seed=11)[["strain_top_ue"]]
    decompositions(record["strain_top_ue"])
    epoch()
    one_gap(record)
