"""Fit a bundle, and decide whether it should replace the one before it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from bridgefill.bundle.bundle import Bundle
from bridgefill.errors import BridgefillError, InputError
from bridgefill.files.atomic import write_together
from bridgefill.lengths import at_least_one
from bridgefill.record import Floats, Record, Stretch
from bridgefill.recovery import backtest
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.options import TrainOptions
from bridgefill.settings import Settings

_FEWEST_READINGS = 20
_FEWEST_NEW_SLOTS = 24
_RECENT_SHARE = 0.25
_CONTEST_HIDDEN_SHARE = 0.3
# Two fits of equal merit differ by this much on a few gaps.
_TIE = 1.03


def _training_part(
    record: Record, wanted: Sequence[int], options: TrainOptions
) -> tuple[Record, Stretch, list[int]]:
    # Later files will have the latest interval, unless that is only a short burst.
    longest = record.main_stretch
    grid = [g for g in record.grids() if 10 * (g.stop - g.start) >= longest.stop - longest.start][
        -1
    ]
    if np.isnan(grid.step):
        raise InputError("the rows have no regular interval; --interval sets one")
    if options.window:
        grid = grid._replace(
            start=max(grid.start, grid.stop - at_least_one(options.window, grid.step))
        )
    readings = np.count_nonzero(~np.isnan(record.series(grid).values), axis=0)
    targets = [c for c in wanted if readings[c] >= _FEWEST_READINGS]
    if not targets:
        raise InputError(
            f"too few readings to train on: a channel needs at least {_FEWEST_READINGS}"
        )
    return record, grid, targets


def _fit(
    record: Record, grid: Stretch, targets: list[int], options: TrainOptions, settings: Settings
) -> Bundle:
    fitted = Ensemble.fit(record.series(grid), targets, options.method_name, settings)
    span = int(record.times[grid.start]), int(record.times[grid.stop - 1])
    return Bundle((fitted,), record.channels, span, record.dated, record.zone, asdict(settings))


def train_bundle(
    record: Record, targets: Sequence[int], options: TrainOptions, settings: Settings
) -> Bundle:
    return _fit(*_training_part(record, targets, options), options, settings)


def _errors(bundle: Bundle, record: Record, grid: Stretch, trial: backtest.Trial) -> Floats:
    """Mean squared error on each of the trial's gaps."""
    seen, places = bundle.arrange(record)
    series = seen.series(grid)
    ensemble = bundle.ensembles[0]
    prepared = ensemble.preparation.apply(series)
    value = np.empty(len(trial.truth))
    for forward in (False, True):
        if (which := trial.live == forward).any():
            gaps = replace(trial.gaps[which], channel=np.array(places)[trial.gaps.channel[which]])
            value[which[trial.gaps.owner]] = ensemble.fill(prepared, gaps, forward).value
    squares = (value - trial.truth) ** 2
    return trial.gaps.total(np.nan_to_num(squares)) / np.maximum(
        trial.gaps.total(~np.isnan(squares)), 1
    )


def _contest(
    old: Bundle,
    record: Record,
    grid: Stretch,
    targets: list[int],
    options: TrainOptions,
    settings: Settings,
) -> tuple[Bundle, float] | None:
    """A new bundle, and its RMSE over the old one's on recent gaps that neither has learnt from."""
    series = record.series(grid)
    unseen = int(record.times[grid.start : grid.stop].searchsorted(old.span[1], side="right"))
    first = max(unseen, int(len(series) * (1 - _RECENT_SHARE)))
    filled_before = set(old.fills)
    shared = [c for c in targets if record.channels[c] in filled_before]
    if len(series) - first < _FEWEST_NEW_SLOTS:
        return None
    patterns = backtest.standard_patterns(series, shared, [], lengths=(12, 72))
    trial = backtest.plant(series, patterns, shared, settings.seed, first, _CONTEST_HIDDEN_SHARE)
    if not len(trial.gaps):
        return None
    values = record.values.copy()
    values[grid.start : grid.stop] = trial.series.values
    masked = replace(record, values=values)
    new = _fit(masked, grid, targets, options, settings)
    errors = [np.bincount(trial.gaps.channel, _errors(b, masked, grid, trial)) for b in (new, old)]
    floor = 1e-9 * (errors[0] + errors[1]) + 1e-300
    logs = np.log((errors[0] + floor) / (errors[1] + floor))[np.unique(trial.gaps.channel)]
    return new, float(np.exp(logs.mean() / 2))


def previous_path(path: Path) -> Path:
    return path.with_name(path.name + ".previous")


def train_into(
    path: Path, record: Record, targets: Sequence[int], options: TrainOptions, settings: Settings
) -> dict[str, Any]:
    """Write a bundle, unless the one already there is better. Overlapping runs take turns."""
    record, grid, targets = _training_part(record, targets, options)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire()
    except OSError as error:
        raise BridgefillError(f"cannot write {path}: {error.strerror}") from error
    with lock:
        existed, new, ratio = path.exists(), None, None
        verdict = "replaced, as --force asks" if existed else "created"
        if existed and not options.force:
            try:
                old = Bundle.load(path, settings.device)
                old.arrange(replace(record, stretches=(grid,)))
            except InputError as error:
                raise InputError(f"{error} (or give --force to replace it)") from error
            new, ratio = _contest(old, record, grid, targets, options, settings) or (None, None)
            if ratio is None or ratio > _TIE:
                why = (
                    "too few readings since it was trained to compare on"
                    if ratio is None
                    else f"the new one's error on recent gaps is {ratio:.2f} times its own"
                )
                return _report(old, "kept", f"kept the old bundle: {why}; --force overrides", ratio)
            verdict = (
                f"replaced: the new one's error on recent gaps is {ratio:.2f} times the old one's"
            )
        new = new or _fit(record, grid, targets, options, settings)
        kept = {previous_path(path): path.read_bytes()} if existed else {}
        write_together(kept | {path: new.to_bytes()})
    if existed:
        verdict += f"; the old one is now {previous_path(path).name}"
    return _report(new, "replaced" if existed else "created", verdict, ratio)


def _report(bundle: Bundle, action: str, verdict: str, ratio: float | None) -> dict[str, Any]:
    about = bundle.describe()
    shown = {key: about[key] for key in ("method", "fills", "start", "end", "backtest")}
    return {"action": action, "verdict": verdict, "error_ratio": ratio} | shown
