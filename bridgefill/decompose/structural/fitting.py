"""Fit a structural model to a record with gaps, and split a channel into its components."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from bridgefill.decompose.structural.basis import FEW_CHANNELS, Basis
from bridgefill.decompose.structural.daily import (
    FEWEST_DAYS,
    look_up,
    mean_profile,
    phase_count,
    restlessness,
)
from bridgefill.decompose.structural.likelihood import refine
from bridgefill.decompose.structural.model import Model, with_swing
from bridgefill.decompose.structural.whittle import fit_shocks
from bridgefill.record import Bools, Floats, Series, bridge, runs
from bridgefill.threads import spread

COMPONENTS = ("noise", "short_memory", "daily", "trend")
_ITERATIONS = 40
_SPLICE_UNIT = 24
_OVERLAP = 300
_FREAK = 4
_ROUNDS_PER_MISSING = 20
_WATCHES = 24
_REFINEMENTS = 2
_REFINED_SLOTS = 13_000


def _worth_fitting(missing: Bools, unit: int) -> Bools:
    """All slots but the long outages, which are cut out in whole days to keep the cycle's phase."""
    kept = np.ones(len(missing), bool)
    start, stop = runs(missing.mean(axis=1) == 1)
    for first, count in zip(start[stop - start >= unit], (stop - start)[stop - start >= unit]):
        kept[first : first + count // unit * unit] = False
    return kept


def _changes(values: Floats) -> Floats:
    """First differences. A few freak jumps must not pass for the channel's usual unrest."""
    changes = np.diff(values, axis=0, prepend=values[:1])
    limit = _FREAK * np.quantile(np.abs(changes), 0.99, axis=0)
    limit[limit < 1e-6] = np.inf
    return np.clip(changes, -limit, limit)


def _draw_completion(model: Model, series: Series, random: np.random.Generator) -> Floats:
    """The readings, with a random draw of what each gap might have held."""
    invented = model.simulate(series.clock, random)
    values, middle = series.values - invented, len(series) // 2

    def half(slots: slice) -> Floats:
        return model.smooth(values[slots], series.clock[slots], variances=False).mean

    # Two overlapping halves keep two cores busy. The seam is one odd step among thousands.
    overlap = min(_OVERLAP, middle)
    early, late = spread(half, [slice(middle + overlap), slice(middle - overlap, None)])
    return np.r_[early[:middle], late[overlap:]] + invented


class Fit(NamedTuple):
    model: Model
    completed: Floats
    """The readings, and in their gaps a draw of what might have been there."""


def fit_model(
    series: Series, seed: int, surroundings: Series | None = None, earlier: Model | None = None
) -> Fit:
    """Fit standardised channels.

    The mean daily profile may come from wider `surroundings`. An `earlier` fit to the same slots
    saves rounds of guessing at the gaps.
    """
    wider = surroundings or series
    origin = series.clock[0]
    since, missing = series.clock - origin, np.isnan(series.values)
    profile = mean_profile(wider.values, wider.clock - origin, series.day)
    cycle = look_up(profile, since)
    phases = phase_count(len(series), series.day)
    daily = phases > 1
    kept = _worth_fitting(missing, round(series.day) if daily else _SPLICE_UNIT)
    coverage = np.maximum(1 - missing[kept].mean(axis=0), 0.01)
    anomalies = bridge(series.values - cycle)
    changes = _changes(anomalies)[kept] / np.sqrt(coverage)
    basis = Basis.suited_to(changes, series.day if daily else None)
    even = np.ones((1, len(coverage)))
    model = Model(
        basis.memories,
        basis.oscillators,
        fit_shocks(basis, changes, _ITERATIONS)[None],
        np.array([origin, series.day]),
        profile,
        profile[:0],
        even,
        even,
    )
    # Straight lines across gaps are too smooth, so refit on what the model says the gaps might
    # have held (stochastic EM). The more is missing, the more rounds that takes.
    random = np.random.default_rng(seed)
    needed = int(np.ceil(_ROUNDS_PER_MISSING * (0.995 - coverage.min())))
    affordable = 1 if earlier else 3 if len(coverage) <= FEW_CHANNELS else 2
    for _ in range(min(needed, affordable)):
        anomalies = _draw_completion(earlier or model, series, random) - cycle
        changes = _changes(anomalies)[kept]
        shocks = fit_shocks(basis, changes, _ITERATIONS // (1 if earlier else 2), model.shocks[0])
        model = replace(model, shocks=shocks[None])
    if daily:
        model = _with_time_of_day(model, anomalies, missing, since, phases)
    completed = anomalies + cycle
    # Enough of the latest slots, and not the silence that may follow them.
    last = np.flatnonzero(~missing.all(axis=1))[-1] + 1
    latest = slice(max(0, last - int(max(_REFINED_SLOTS, daily * FEWEST_DAYS * series.day))), last)
    for _ in range(_REFINEMENTS):
        model = refine(model, series[latest], completed[latest])
    return Fit(model, completed)


def _spectra(model: Model, slots: int) -> Floats:
    """Each pair's power at the frequencies of a cosine transform."""
    return model.source_spectra(np.maximum(np.arange(slots), 0.01) / (2 * slots))


def _with_time_of_day(
    model: Model, anomalies: Floats, missing: Bools, since: Floats, phases: int
) -> Model:
    """Let sun and traffic make some hours more restless than others."""
    slots = len(anomalies)
    difference_gain = 2 * np.sin(np.pi * np.arange(slots) / (2 * slots))[:, None]
    whiten = difference_gain / np.sqrt(_spectra(model, slots).sum(axis=1))
    spectrum = fft.dct(anomalies, axis=0)
    shock_scale, noise_scale = (
        restlessness(np.where(missing, np.nan, fft.idct(shaped, axis=0)), since, phases)
        for shaped in (spectrum * whiten, spectrum * whiten**2)
    )
    lag = max(1, round(model.timing[1] / 24))
    hourly = np.where(missing[lag:], np.nan, anomalies[lag:] - anomalies[:-lag])
    calmest = restlessness(hourly, since[lag:], phases, hours=1.5).mean(axis=1).argmin()
    swing = model.profile - model.profile[calmest * len(model.profile) // phases]
    shocks = with_swing(model.shocks, len(model.oscillators), model.timing[1])
    return replace(
        model,
        shocks=shocks.repeat(min(_WATCHES, phases), axis=0),
        swing=swing,
        shock_scale=shock_scale,
        noise_scale=noise_scale,
    )


def components(series: Series, seed: int) -> Floats:
    """One channel as the rows named in COMPONENTS, each the Wiener estimate of its sources."""
    centre, scale = np.nanmean(series.values), np.nanstd(series.values) or 1.0
    standard = replace(series, values=(series.values - centre) / scale)
    model = fit_model(standard, seed).model
    cycle = model.cycle(series.clock)[:, 0]
    spectrum = fft.dct(model.smooth(standard.values, series.clock, False).mean[:, 0] - cycle)
    power = _spectra(model, len(series))[..., 0]
    roles = np.array(model.basis.roles(series.day if len(model.swing) else None))
    gains = np.array([power[:, roles == name].sum(axis=1) for name in COMPONENTS])
    parts = fft.idct(spectrum * gains / gains.sum(axis=0))
    parts[COMPONENTS.index("daily")] += cycle
    parts *= scale
    parts[COMPONENTS.index("trend")] += centre
    return parts
