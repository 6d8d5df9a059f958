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
from bridgefill.recovery.view import View
from bridgefill.schedule import Schedule, own_grids
from bridgefill.settings import Settings

_FEWEST_READINGS = 20
_FEWEST_NEW_SLOTS = 24
_RECENT_SHARE = 0.25
_CONTEST_HIDDEN_SHARE = 0.3
# Two fits of equal merit differ by this much on a few gaps.
_TIE = 1.03


def _training_views(
    record: Record, wanted: Sequence[int], options: TrainOptions, settings: Settings
) -> list[View]:
    """The part of the record to learn from, on each grid that has channels to learn."""
    # Later files will have the latest interval, unless that is only a short burst.
    longest = record.main_stretch.stop - record.main_stretch.start
    start, stop, step = [g for g in record.grids() if 10 * (g.stop - g.start) >= longest][-1]
    if np.isnan(step):
        raise InputError("the rows have no regular interval; --interval sets one")
    if options.window:
        start = max(start, stop - at_least_one(options.window, step))
    # A channel that has hardly been read is kept out, so that `recover` takes it for a new one.
    kept = np.flatnonzero(np.sum(~np.isnan(record.values[start:stop]), axis=0) >= _FEWEST_READINGS)
    part = replace(
        record,
        times=record.times[start:stop],
        values=record.values[start:stop, kept],
        channels=tuple(record.channels[channel] for channel in kept),
        units=tuple(record.units[channel] for channel in kept),
        stretches=(Stretch(0, stop - start, step),),
    )
    views = []
    for grid in own_grids(Schedule.of(part)):
        readings = np.count_nonzero(grid.reads & ~np.isnan(part.values[grid.slots]), axis=0)
        learnable = np.isin(kept, wanted) & (readings >= _FEWEST_READINGS)
        if learnable.any():
            views.append(View.of(grid, learnable, False, settings.trust))
    if not views:
        raise InputError(
            f"too few readings to train on: a channel needs at least {_FEWEST_READINGS}"
        )
    return views


def _fit(views: list[View], options: TrainOptions, settings: Settings) -> Bundle:
    record = views[0].grid.schedule.record
    ensembles = tuple(
        Ensemble.fit(view.series, view.channels, options.method_name, settings) for view in views
    )
    span = int(record.times[0]), int(record.times[-1])
    return Bundle(ensembles, record.channels, span, record.dated, record.zone, asdict(settings))


def train_bundle(
    record: Record, targets: Sequence[int], options: TrainOptions, settings: Settings
) -> Bundle:
    return _fit(_training_views(record, targets, options, settings), options, settings)


def _errors(bundle: Bundle, view: View, trial: backtest.Trial) -> Floats:
    """For each channel, the summed mean squared error of the trial's gaps; NaN if it has none."""
    errors = np.full(len(view.names), np.nan)
    for each in view.through(bundle):
        assert each.ensemble
        for forward in (False, True):
            which = (trial.live == forward) & np.isin(trial.gaps.channel, each.channels)
            if len(gaps := trial.gaps[which]):
                local = replace(gaps, channel=each.column[gaps.channel])
                value = each.ensemble.fill(each.prepared, local, forward).value
                squares = (value - trial.truth[which[trial.gaps.owner]]) ** 2
                means = gaps.total(np.nan_to_num(squares)) / gaps.total(~np.isnan(squares)).clip(1)
                errors[gaps.channel] = np.nan_to_num(errors[gaps.channel])
                np.add.at(errors, gaps.channel, means)
    return errors


def _recent_trial(view: View, old: Bundle, seed: int) -> backtest.Trial:
    """Gaps planted in the latest readings, which the old bundle has not learnt from."""
    series, times = view.series, view.grid.schedule.record.times[view.grid.slots]
    unseen = int(times.searchsorted(old.span[1], side="right"))
    first = max(unseen, int(len(series) * (1 - _RECENT_SHARE)))
    shared = [c for c in view.channels if view.names[c] in old.fills]
    if len(series) - first < _FEWEST_NEW_SLOTS:
        shared = []
    patterns = backtest.standard_patterns(series, shared, [], lengths=(12, 72))
    return backtest.plant(series, patterns, shared, seed, first, _CONTEST_HIDDEN_SHARE)


def _contest(
    old: Bundle, views: list[View], options: TrainOptions, settings: Settings
) -> tuple[Bundle, float] | None:
    """A new bundle, and its RMSE over the old one's on recent gaps that neither has learnt from."""
    trials = [_recent_trial(view, old, settings.seed) for view in views]
    if not any(len(trial.gaps) for trial in trials):
        return None
    values = views[0].grid.schedule.record.values.copy()
    for view, trial in zip(views, trials):
        rows, channels = np.nonzero(np.isnan(trial.series.values) & view.grid.reads)
        values[view.grid.slots[rows], channels] = np.nan
    views = [view.with_values(values) for view in views]
    new = _fit(views, options, settings)
    errors = np.array([[_errors(b, *each) for each in zip(views, trials)] for b in (new, old)])
    errors = errors[:, ~np.isnan(errors).any(axis=0)]
    floor = 1e-9 * errors.sum(axis=0) + 1e-300
    logs = np.log((errors[0] + floor) / (errors[1] + floor))
    # If the old bundle can fill none of those gaps, the new one loses nothing.
    return new, float(np.exp(logs.mean() / 2)) if len(logs) else 1.0


def previous_path(path: Path) -> Path:
    return path.with_name(path.name + ".previous")


def train_into(
    path: Path, record: Record, targets: Sequence[int], options: TrainOptions, settings: Settings
) -> dict[str, Any]:
    """Write a bundle, unless the one already there is better. Overlapping runs take turns."""
    views = _training_views(record, targets, options, settings)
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
                old.require(views[0].grid.schedule.record, [view.grid.step for view in views])
            except InputError as error:
                raise InputError(f"{error} (or give --force to replace it)") from error
            new, ratio = _contest(old, views, options, settings) or (None, None)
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
        new = new or _fit(views, options, settings)
        kept = {previous_path(path): path.read_bytes()} if existed else {}
        write_together(kept | {path: new.to_bytes()})
    if existed:
        verdict += f"; the old one is now {previous_path(path).name}"
    return _report(new, "replaced" if existed else "created", verdict, ratio)


def _report(bundle: Bundle, action: str, verdict: str, ratio: float | None) -> dict[str, Any]:
    about = bundle.describe()
    shown = {key: about[key] for key in ("method", "fills", "start", "end", "backtest")}
    return {"action": action, "verdict": verdict, "error_ratio": ratio} | shown
