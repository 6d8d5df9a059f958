"""Draw the README's picture from the simulated sample: python docs/make_picture.py"""

from pathlib import Path

import pandas as pd
from matplotlib import dates
from matplotlib.figure import Figure

import bridgefill

HERE = Path(__file__).parent
CHANNEL = "strain_top_ue"

gappy, truth = (
    pd.read_csv(HERE.parent / "sample_data" / name, index_col="time", parse_dates=True)
    for name in ("bridge.csv", "bridge_truth.csv")
)
ledger = bridgefill.recover(gappy).ledger.query("channel == @CHANNEL")
ledger = ledger.set_index(pd.to_datetime(ledger["time"]))
figure = Figure((10, 2.9), layout="constrained")
for axes, kind in zip(figure.subplots(1, 2), ("sensor", "outage")):
    fills = ledger[ledger["kind"] == kind]
    fills = fills[fills["gap_length"] == fills["gap_length"].max()]
    near = slice(fills.index[0] - pd.Timedelta("1D"), fills.index[-1] + pd.Timedelta("1D"))
    axes.plot(gappy[CHANNEL].asfreq("10min")[near], color="#1f4e79", lw=1, label="measured")
    axes.plot(truth.loc[fills.index, CHANNEL], color="#1b9e77", lw=1, label="hidden truth")
    axes.plot(fills["value"], color="#d95f02", lw=1.4, label="fill, 90% interval")
    axes.fill_between(fills.index, fills["lower"], fills["upper"], color="#d95f02", alpha=0.2, lw=0)
    axes.set_title(f"{len(fills) // 6} h {kind} gap, simulated strain (µε)", loc="left", size=10)
    axes.xaxis.set(major_locator=dates.DayLocator(), major_formatter=dates.DateFormatter("%d %b"))
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
figure.savefig(HERE / "recovery.png", dpi=100)
