"""What the model says of a record: its components, its gaps and its future."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Ints, runs
from bridgefill.statespace import kalman
from bridgefill.statespace.kalman import Gains, System
from bridgefill.statespace.model import COMPONENTS, Model
from bridgefill.threads import blocks

# The filter's gains are kept for this many numbers at most; a longer run is filtered twice.
_STORED_NUMBERS = 16_000_000
_NOISE = COMPONENTS.index("noise")


class Posterior(NamedTuple):
    components: Floats
    """(COMPONENTS, slots, channels). They sum to the reading where there is one."""
    variance: Floats
    """(slots, channels), of that sum."""

    @property
    def mean(self) -> Floats:
        return self.components.sum(axis=0)


def gains_for(system: System, read: Bools, covariance: Floats) -> Gains:
    """Run the filter's covariances. `covariance` is P, and is carried to the end in place."""
    slots, channels = read.shape
    gains = Gains(*(np.zeros((slots, channels, n)) for n in (channels, channels, len(covariance))))
    kalman.filter_covariances(system, np.ascontiguousarray(read), covariance, gains)
    return gains


def _filter(
    system: System, values: Floats, state: Floats, covariance: Floats
) -> tuple[Gains, Floats]:
    gains = gains_for(system, ~np.isnan(values), covariance)
    return gains, kalman.filter_means(system, gains, np.ascontiguousarray(values), state)


def _parts(model: Model, slots: int) -> list[slice]:
    return blocks(slots, _STORED_NUMBERS // (model.channels * (model.size + 2 * model.channels)))


def smooth(model: Model, values: Floats, clock: Floats, wanted: Bools) -> Posterior:
    """Every cell, given all readings, by the fast state smoother (section 4.6.2).

    Variances cost as much as all the rest, so they are found only for the `wanted` slots. They take
    no account of readings beyond the end of a run of those, and so err on the large side.
    """
    system, values, slots = model.system(clock), values - model.intercept_at(clock), len(values)
    # All parts but the last are filtered twice, so the last is a full one.
    parts = [slice(slots - part.stop, slots - part.start) for part in _parts(model, slots)[::-1]]
    starts = [(np.zeros(model.size), model.initial_covariance.copy())]
    for part in parts[:-1]:
        starts.append((starts[-1][0].copy(), starts[-1][1].copy()))
        _filter(system.during(part), values[part], *starts[-1])
    r, n = np.zeros(model.size), np.zeros((model.size, model.size))
    scores, variance = np.zeros((slots, model.size + model.channels)), np.zeros(values.shape)
    for part, start in zip(parts[::-1], starts[::-1]):
        gains, errors = _filter(system.during(part), values[part], *start)
        scores[part] = kalman.smooth_disturbances(system.during(part), gains, errors, r)
        starts_of_runs, stops = runs(wanted[part])
        for own in map(slice, starts_of_runs[::-1], stops[::-1]):
            n *= wanted[min(part.start + own.stop, slots - 1)]
            known = Gains(*(array[own] for array in gains))
            variance[part][own] = _variances(system.during(part).during(own), known, n)
    components = _components(model, clock, model.initial_covariance @ r, scores)
    return Posterior(components, variance)


def _variances(system: System, gains: Gains, n: Floats) -> Floats:
    explained = kalman.smooth_covariances(system, gains, n, np.zeros((0, 0, 0)))
    # What is unknown of a cell, less what the channels read in the same slot tell of it.
    unknown = gains.error_covariances @ gains.error_precisions - np.eye(explained.shape[1])
    return (unknown @ (gains.error_covariances - explained) * unknown).sum(axis=2)


def _components(model: Model, clock: Floats, state: Floats, scores: Floats | None) -> Floats:
    """Each component is the path of its share of the `state`, driven by its own shocks."""
    system, size, mixing = model.system(clock), model.size, model.mixing
    period = system.period[system.row]
    components = np.zeros((len(COMPONENTS), len(clock), model.channels))
    components[COMPONENTS.index("daily")] = model.intercept_at(clock)
    disturbances = np.zeros((len(clock), size))
    for index in np.unique(model.state_component):
        pairs = model.pair_component == index
        selection = mixing[pairs, :, :size]
        for now in np.unique(period) if scores is not None else ():
            own, shocks = period == now, model.covariances[now, pairs] @ selection
            assert scores is not None
            by_shock = scores[own, :size] @ selection.reshape(-1, size).T
            disturbances[own] = by_shock @ shocks.reshape(-1, size)
        share = state * (model.state_component == index).repeat(model.channels)
        components[index] += kalman.propagate(system, share, disturbances)
    if scores is not None:
        noise = np.einsum("tij,tj->ti", system.noise_covariances[period], scores[:, size:])
        components[_NOISE] += noise * system.noise_scale[system.row]
    return components


def forecast(
    model: Model, values: Floats, clock: Floats, starts: Ints, lengths: Ints
) -> list[Posterior]:
    """The slots from each of the rising `starts`, given the earlier slots alone."""
    system, values = model.system(clock), values - model.intercept_at(clock)
    state, covariance = np.zeros(model.size), model.initial_covariance.copy()
    forecasts, done = [], 0
    for start, length in zip(starts, lengths):
        before, ahead = slice(done, start), slice(start, start + length)
        for part in _parts(model, start - done):
            _filter(system.during(before).during(part), values[before][part], state, covariance)
        done, growing, variance = start, covariance.copy(), np.zeros((length, model.channels))
        for part in _parts(model, length):
            unread = np.zeros(variance[part].shape, bool)
            gains = gains_for(system.during(ahead).during(part), unread, growing)
            variance[part] = np.einsum("tii->ti", gains.error_covariances)
        forecasts.append(Posterior(_components(model, clock[ahead], state, None), variance))
    return forecasts


def matrix_power(matrices: Floats, exponent: float) -> Floats:
    """Of symmetric matrices that only rounding could make negative."""
    values, vectors = np.linalg.eigh(matrices)
    powers = np.maximum(values, np.abs(values[..., -1:]) * 1e-15) ** exponent
    return (vectors * powers[..., None, :]) @ vectors.mT
