"""Score the default on a folder of records, and print the tables of docs/accuracy.md.

    python benchmarks/accuracy.py FOLDER [FLAGS OF RECOVER]

FOLDER/records/NAME.csv   A column `time`, with a row for every slot, and then the channels.
FOLDER/gaps.json          Optional. {NAME: {"channels": [column, ...], "live": [row, ...],
                          "outage": [[row, length, null], ...], "sensor": [[row, length, column]]}}
                          Without it, gaps are drawn with a fixed seed.
FOLDER/peers.json         Optional. {NAME: {KIND: {PEER: {LENGTH: [RMSE of each channel]}}}}, on
                          those gaps. Without it, the only peer is a straight line.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bridgefill import masking
from bridgefill.cli.main import exit_status

KINDS = ("outage", "sensor", "live")
LIVE_LENGTHS = (12, 72)
MISS_PENALTY = 2 / (1 - 0.9)


def drawn_gaps(record):
    known, (rows, channels) = record.notna().to_numpy(), record.shape
    lengths = [n for n in (288, *[72] * 6, *[12] * 10, *[1] * 12) if n < rows / 15]
    outages = masking.blocks(known, range(channels), True, lengths, seed=1)
    failures = masking.blocks(known, range(channels), False, np.repeat(lengths[:12], channels), 2)
    return {
        "outage": [(start, stop - start, None) for _, start, stop in outages],
        "sensor": [(start, stop - start, channel) for channel, start, stop in failures],
        "live": np.linspace(0.6 * rows, rows - max(LIVE_LENGTHS), 6).astype(int),
    }


def hidings(record, gaps, kind):
    """For each file to recover, the length of the gap in each cell; 0 where it is not hidden."""
    if kind == "live":
        for origin in gaps[kind]:
            lengths = np.zeros((origin + max(LIVE_LENGTHS), record.shape[1]), int)
            for length in sorted(LIVE_LENGTHS, reverse=True):
                lengths[origin : origin + length] = length
            yield lengths
    else:
        lengths = np.zeros(record.shape, int)
        for start, length, channel in gaps[kind]:
            lengths[start : start + length, np.s_[:] if channel is None else channel] = length
        yield lengths


def recovered(masked, flags):
    """Value, lower and upper for every cell; NaN where it was not filled."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as said:
        masked.to_csv(f"{folder}/in.csv")
        if exit_status(["recover", f"{folder}/in.csv", "-o", f"{folder}/out.csv", *flags]):
            sys.exit(said.getvalue())
        ledger = pd.read_csv(f"{folder}/out.fills.csv")
    parse = pd.to_numeric if pd.api.types.is_numeric_dtype(masked.index) else pd.to_datetime
    rows = parse(masked.index).get_indexer(parse(ledger["time"]))
    layers = np.full((3, *masked.shape), np.nan)
    layers[:, rows, masked.columns.get_indexer(ledger["channel"])] = ledger[
        ["value", "lower", "upper"]
    ].T
    return layers


def hidden_cells(record, gaps, kind, flags):
    for lengths in hidings(record, gaps, kind):
        truth = record.iloc[: len(lengths)]
        masked = truth.mask(lengths > 0)
        value, lower, upper = recovered(masked, flags)
        line, exact = masked.interpolate(limit_direction="both").to_numpy(), truth.to_numpy()
        missed = np.maximum(lower - exact, 0) + np.maximum(exact - upper, 0)
        columns = {
            "length": lengths,
            "channel": np.indices(lengths.shape)[1],
            "ours": (np.where(np.isnan(value), line, value) - exact) ** 2,
            "linear": (line - exact) ** 2,
            "held": np.where(np.isnan(value), np.nan, missed == 0),
            "score": upper - lower + MISS_PENALTY * missed,
        }
        scored = (lengths > 0) & ~np.isnan(exact)
        yield pd.DataFrame({name: column[scored] for name, column in columns.items()})


def geometric_mean(values):
    return float(np.exp(np.nanmean(np.log(np.asarray(values, float)))))


def line_of(record, gaps, kind, peers, flags):
    cells = pd.concat(hidden_cells(record, gaps, kind, flags))
    cells = cells[cells["channel"].isin(gaps.get("channels", range(record.shape[1])))]
    held = cells["held"]
    if kind == "live":  # the first 12 samples of a forecast also count among its 72
        cells = pd.concat([cells[cells["length"] == 12], cells.assign(length=72)])
    means = cells.groupby(["length", "channel"]).mean()
    rmse, line = np.sqrt(means["ours"]), np.sqrt(means["linear"])
    ratios = {"linear": geometric_mean(rmse / line)}
    for peer, errors in peers.items():
        ratios[peer] = geometric_mean(
            rmse / np.ravel([errors[str(n)] for n in rmse.index.levels[0]])
        )
    return ratios | {
        "best": max(ratios.values()),
        "interval score": geometric_mean(means["score"] / line),
        "coverage": held.mean(),
        "left": held.isna().mean(),
    }


def main(folder, *flags):
    fixed, peers = (
        json.loads(path.read_text()) if path.exists() else {}
        for path in (Path(folder, "gaps.json"), Path(folder, "peers.json"))
    )
    lines = {}
    for path in sorted(Path(folder, "records").glob("*.csv")):
        record, name = pd.read_csv(path, index_col="time"), path.stem
        gaps = fixed.get(name) or drawn_gaps(record)
        for kind in KINDS[:: 1 if record.shape[1] > 1 else 2]:
            lines[name, kind] = line_of(
                record, gaps, kind, peers.get(name, {}).get(kind, {}), flags
            )
            print(name, kind, f"{lines[name, kind]['best']:.3f}", file=sys.stderr)
    table, shares = pd.DataFrame(lines).T, ("coverage", "left")
    how = {column: "mean" if column in shares else geometric_mean for column in table}
    by_kind = pd.concat(
        [table.groupby(level=1, sort=False).agg(how), table.agg(how).to_frame("all").T]
    )
    by_record = table[["best", "coverage"]].unstack()
    for shown in (by_kind, by_record):
        print(shown.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
