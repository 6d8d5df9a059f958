"""Fit a structural model to a record with gaps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy import fft

from bridgefill.cycle import FEWEST_DAYS, look_up, mean_profile, phase_count, relative_deviation
from bridgefill.decompose.structural.basis import Basis
from bridgefill.decompose.structural.likelihood import refine
from bridgefill.decompose.structural.whittle import NOISE_FLOOR, fit_shocks
from bridgefill.record import Bools, Floats, Ints, Series, runs
from bridgefill.statespace.model import COMPONENTS, Model

# Of the Whittle fit. More come closer to its optimum, and cost in proportion.
_ITERATIONS = 40
# With no daily cycle, outages are cut out in units of this many slots.
_SPLICE_UNIT = 24
# Changes beyond this many times their 99th percentile are clipped, as in `statespace.score`.
_CLIP = 4
_PERIODS = 24
# Each step of the exact likelihood costs a pass over this many slots, and gains less than the last.
_REFINEMENTS = 2
_REFINED_SLOTS = 13_000
# The first guess at the daily swing, which grows and shrinks with the weather: its deviation as a
# share of the profile, how long it lasts, and how alike it is in the channels.
_SWING_DEVIATION = 0.25
_SWING_MEMORY_DAYS = 2
_SWING_CORRELATION = 0.8
# The oscillators were fitted with the swing in them, so they keep only this share of their size.
_OSCILLATOR_SHARE = 0.6
# Far beyond a standardised channel's range, yet small enough to lose no digits.
_DIFFUSE_VARIANCE = 100.0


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
    limit = _CLIP * np.quantile(np.abs(changes), 0.99, axis=0)
    limit[limit < 1e-6] = np.inf
    return np.clip(changes, -limit, limit)


def _numbered(names: list[str]) -> Ints:
    return np.array([COMPONENTS.index(name) for name in names])


def _all_day_model(
    basis: Basis, covariances: Floats, profile: Floats, origin: float, day: float | None
) -> Model:
    """A model whose shocks are the same at every hour."""
    channels, decay = profile.shape[1], np.r_[basis.turn.real, basis.turn.real, basis.decay]
    return Model(
        diagonal=decay,
        rotation=basis.turn.imag.copy(),
        selection=basis.selection,
        covariances=covariances[None],
        intercept=profile,
        design=basis.design[None, :, None].repeat(channels, axis=2),
        state_scale=np.ones((1, len(decay), channels)),
        noise_scale=np.ones((1, channels)),
        origin=np.array([origin]),
        noise_floor=np.array([NOISE_FLOOR]),
        diffuse_variance=_DIFFUSE_VARIANCE * (decay == 1),
        pair_component=_numbered(basis.pair_components(day)),
        state_component=_numbered(basis.state_components(day)),
    )


def fit_model(series: Series, completed: Floats, surroundings: Series | None = None) -> Model:
    """Fit standardised channels, given them `completed` with a random draw in their gaps.

    Straight lines would not do there: they are too smooth, and would hide how the channels are
    linked. The mean daily profile may come from wider `surroundings`, also complete.
    """
    wider = surroundings or replace(series, values=completed)
    origin, missing = series.clock[0], np.isnan(series.values)
    profile = mean_profile(wider.values, wider.clock - origin, series.day)
    anomalies = completed - look_up(profile, series.clock - origin)
    day = series.day if phase_count(len(series), series.day) > 1 else None
    changes = _changes(anomalies)[_worth_fitting(missing, round(day) if day else _SPLICE_UNIT)]
    basis = Basis.suited_to(changes, day)
    model = _all_day_model(basis, fit_shocks(basis, changes, _ITERATIONS), profile, origin, day)
    if day:
        model = _with_time_of_day(model, basis, replace(series, values=anomalies), missing)
    # Enough of the latest slots, and not the silence that may follow them.
    last = np.flatnonzero(~missing.all(axis=1))[-1] + 1
    latest = slice(max(0, last - int(max(_REFINED_SLOTS, FEWEST_DAYS * (day or 0)))), last)
    for _ in range(_REFINEMENTS):
        model = refine(model, series[latest], completed[latest])
    return model


def _spectrum(model: Model, basis: Basis, frequency: Floats) -> Floats:
    """(frequencies, channels): the power of each channel's first difference."""
    response = basis.response(frequency)
    own = np.einsum("qaibi->qabi", model.covariances[0].reshape(-1, *(2, model.channels) * 2))
    gains = (response[..., None] * response[:, :, None].conj()).real
    return np.maximum(gains.reshape(len(frequency), -1) @ own.reshape(-1, model.channels), 1e-300)


def _with_time_of_day(model: Model, basis: Basis, anomalies: Series, missing: Bools) -> Model:
    """Let sun and traffic make some hours more restless than others, and the daily swing vary."""
    slots, values = len(anomalies), anomalies.values
    since, phases = anomalies.clock - model.origin, phase_count(slots, anomalies.day)
    # Mirrored, the record has no jump where its ends meet.
    transform = fft.rfft(np.r_[values, values[::-1]], axis=0)
    frequency = np.maximum(np.arange(slots + 1), 0.01) / (2 * slots)
    whiten = 2 * np.sin(np.pi * frequency)[:, None] / np.sqrt(_spectrum(model, basis, frequency))
    whiten[0] = 0
    shock_scale, noise_scale = (
        relative_deviation(np.where(missing, np.nan, shaped[:slots]), since, phases)
        for shaped in (fft.irfft(transform * gain, axis=0) for gain in (whiten, whiten**2))
    )
    lag = max(1, round(anomalies.day / 24))
    hourly = np.where(missing[lag:], np.nan, values[lag:] - values[:-lag])
    calmest = relative_deviation(hourly, since[lag:], phases, hours=1.5).mean(axis=1).argmin()
    swing = model.intercept - model.intercept[calmest * len(model.intercept) // phases]
    scaled = shock_scale[:, None].repeat(len(model.diagonal), axis=1)
    model = _with_swing(replace(model, state_scale=scaled), swing, anomalies.day)
    hourly_covariances = model.covariances.repeat(min(_PERIODS, phases), axis=0)
    return replace(model, covariances=hourly_covariances, noise_scale=noise_scale)


def _with_swing(model: Model, swing: Floats, day: float) -> Model:
    """One more state, by which each channel's daily `swing` is multiplied."""
    channels, decay = model.channels, np.exp(-1 / (_SWING_MEMORY_DAYS * day))
    selection = np.insert(np.pad(model.selection, ((0, 1), (0, 0), (0, 0))), -1, 0, axis=2)
    selection[-1, 0, -2] = 1
    covariances = np.pad(model.covariances, ((0, 0), (0, 1), (0, 0), (0, 0)))
    covariances[:, : len(model.rotation)] *= _OSCILLATOR_SHARE**2
    correlation = _SWING_CORRELATION + (1 - _SWING_CORRELATION) * np.eye(channels)
    covariances[:, -1, :channels, :channels] = _SWING_DEVIATION**2 * (1 - decay**2) * correlation
    daily = COMPONENTS.index("daily")
    return replace(
        model,
        diagonal=np.r_[model.diagonal, decay],
        selection=selection,
        covariances=covariances,
        design=np.concatenate([model.design.repeat(len(swing), axis=0), swing[:, None]], axis=1),
        state_scale=np.pad(model.state_scale, ((0, 0), (0, 1), (0, 0)), constant_values=1),
        diffuse_variance=np.r_[model.diffuse_variance, 0],
        pair_component=np.r_[model.pair_component, daily],
        state_component=np.r_[model.state_component, daily],
    )
