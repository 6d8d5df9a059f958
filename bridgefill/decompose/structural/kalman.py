"""Kalman filter and smoother for the structural model (Durbin and Koopman, 2012, chapter 4).

The state holds one block of channels for each state of the basis. The transition only scales
blocks and turns pairs of them, so it costs one pass over a covariance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.compiled import kernel
from bridgefill.record import Floats


class System(NamedTuple):
    keep: Floats
    """Diagonal of the transition."""
    swap: Floats
    """How much of each oscillator's sine turns into its cosine."""
    shocks: Floats
    noise: Floats


class Inputs(NamedTuple):
    """One row for each slot."""

    readings: Floats
    readout: Floats
    shock_scale: Floats
    noise_scale: Floats


class Filtered(NamedTuple):
    """One row for each slot: what was expected there, given the earlier ones."""

    mean: Floats
    covariance: Floats
    precision: Floats
    """Inverse of the covariance of the channels that were read; zero elsewhere."""
    cross: Floats
    """Covariance of the channels with the state."""
    state: Floats
    """After the slot's readings."""


@kernel
def _advance(keep: Floats, swap: Floats, x: Floats, out: Floats) -> None:
    for j in range(len(keep)):
        out[j] = keep[j] * x[j]
    turned = len(swap)
    cosine, sine, new_cosine, new_sine = x[:turned], x[turned:], out[:turned], out[turned:]
    for j in range(turned):
        new_cosine[j] += swap[j] * sine[j]
    for j in range(turned):
        new_sine[j] -= swap[j] * cosine[j]


@kernel
def _advance_both_sides(keep: Floats, swap: Floats, x: Floats, out: Floats, row: Floats) -> None:
    size, turned = len(keep), len(swap)
    for i in range(size):
        partner, share = i, 0.0
        if i < turned:
            partner, share = i + turned, swap[i]
        elif i < 2 * turned:
            partner, share = i - turned, -swap[i - turned]
        own = keep[i]
        for j in range(size):
            row[j] = own * x[i, j] + share * x[partner, j]
        for j in range(size):
            out[i, j] = keep[j] * row[j]
        for j in range(turned):
            out[i, j] += swap[j] * row[np.uint64(j + turned)]
        for j in range(turned):
            out[i, np.uint64(j + turned)] -= swap[j] * row[j]


@kernel
def _invert_where_read(covariance: Floats, readings: Floats, out: Floats) -> bool:
    """Gauss-Jordan on the channels that were read. False if none was."""
    channels = len(readings)
    for i in range(channels):
        for j in range(channels):
            read = not (np.isnan(readings[i]) or np.isnan(readings[j]))
            out[i, j] = 0.5 * (covariance[i, j] + covariance[j, i]) if read else 0.0
    any_read = False
    for k in range(channels):
        if np.isnan(readings[k]):
            continue
        any_read = True
        pivot = 1 / out[k, k]
        out[k, k] = 1
        for j in range(channels):
            out[k, j] *= pivot
        for i in range(channels):
            if i != k:
                share = out[i, k]
                out[i, k] = 0
                for j in range(channels):
                    out[i, j] -= share * out[k, j]
    return any_read


@kernel
def _symmetrise(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])


@kernel
def _filter(system: System, inputs: Inputs, state: Floats, doubt: Floats, out: Filtered) -> None:
    slots, channels = inputs.readings.shape
    size = len(state)
    scratch, row, gain = np.empty((size, size)), np.empty(size), np.empty((channels, size))
    keep, swap, shocks, noise = system
    for t in range(slots):
        readout, scale, readings = inputs.readout[t], inputs.shock_scale[t], inputs.readings[t]
        noise_scale = inputs.noise_scale[t]
        cross, covariance, mean = out.cross[t], out.covariance[t], out.mean[t]
        for i in range(channels):
            mean[i] = 0
            for j in range(size):
                cross[i, j] = 0
            for k in range(i, size, channels):
                weight = readout[k]
                if weight != 0:
                    mean[i] += weight * state[k]
                    for j in range(size):
                        cross[i, j] += weight * doubt[k, j]
            for j in range(channels):
                covariance[i, j] = noise[i, j] * noise_scale[i] * noise_scale[j]
            for block in range(0, size, channels):
                for j in range(channels):
                    at = np.uint64(block + j)
                    covariance[i, j] += cross[i, at] * readout[at]
        if _invert_where_read(covariance, readings, out.precision[t]):
            np.dot(out.precision[t], cross, gain)
            for i in range(channels):
                if not np.isnan(readings[i]):
                    surprise = readings[i] - mean[i]
                    for j in range(size):
                        state[j] += surprise * gain[i, j]
            np.dot(cross.T, gain, scratch)
            for i in range(size):
                for j in range(size):
                    doubt[i, j] -= scratch[i, j]
        for j in range(size):
            out.state[t, j] = state[j]
        _advance(keep, swap, out.state[t], state)
        _advance_both_sides(keep, swap, doubt, scratch, row)
        for i in range(size):
            own = scale[i]
            for j in range(size):
                doubt[i, j] = scratch[i, j] + shocks[i, j] * own * scale[j]
        if t % 8 == 0:
            _symmetrise(doubt)


def run_filter(system: System, inputs: Inputs, state: Floats, doubt: Floats) -> Filtered:
    """Carry `state` and its covariance `doubt`, in place, through the inputs."""
    slots, channels = inputs.readings.shape
    shapes = [(channels,), (channels,) * 2, (channels,) * 2, (channels, len(state)), (len(state),)]
    out = Filtered(*(np.empty((slots, *shape)) for shape in shapes))
    _filter(system, inputs, state, doubt, out)
    return out


@kernel
def smooth_means(system: System, inputs: Inputs, past: Filtered, pull: Floats) -> Floats:
    """Means given all readings. `pull` is what later slots ask of the state; updated in place."""
    slots, channels = inputs.readings.shape
    size = len(pull)
    means, later, back = np.empty((slots, channels)), np.empty(size), -system.swap
    surprise, weighted = np.empty(channels), np.empty(channels)
    for t in range(slots - 1, -1, -1):
        _advance(system.keep, back, pull, later)
        for i in range(channels):
            total = past.mean[t, i]
            for j in range(size):
                total += past.cross[t, i, j] * later[j]
            means[t, i] = total
            surprise[i] = 0 if np.isnan(inputs.readings[t, i]) else inputs.readings[t, i] - total
        for i in range(channels):
            weighted[i] = 0
            for j in range(channels):
                weighted[i] += past.precision[t, i, j] * surprise[j]
        for i in range(channels):
            for j in range(channels):
                means[t, i] += past.covariance[t, i, j] * weighted[j]
            for k in range(i, size, channels):
                pull[k] = later[k] + inputs.readout[t, k] * weighted[i]
    return means


@kernel
def smooth_variances(system: System, inputs: Inputs, past: Filtered, insight: Floats) -> Floats:
    """Variances given all readings. `insight` is the covariance of the pull; updated in place."""
    slots, channels = inputs.readings.shape
    size = len(insight)
    variances, back = np.empty((slots, channels)), -system.swap
    later, row = np.empty((size, size)), np.empty(size)
    for t in range(slots - 1, -1, -1):
        _advance_both_sides(system.keep, back, insight, later, row)
        readout, covariance, precision = inputs.readout[t], past.covariance[t], past.precision[t]
        informed = np.dot(past.cross[t], later)
        remaining = covariance - np.dot(informed, past.cross[t].T)
        regression = np.dot(covariance, precision)
        for i in range(channels):
            regression[i, i] -= 1
        spread = np.dot(regression, remaining)
        for i in range(channels):
            variances[t, i] = 0
            for j in range(channels):
                variances[t, i] += spread[i, j] * regression[i, j]
        # With K the gain and Z the readout: insight = (I - KZ)' later (I - KZ) + Z' precision Z.
        half = np.dot(precision, informed)
        inner = precision - 0.5 * np.dot(precision, np.dot(remaining, precision))
        for i in range(channels):
            for j in range(channels):
                for k in range(j, size, channels):
                    half[i, k] -= inner[i, j] * readout[k]
        flipped = np.empty((size, size))
        for k in range(size):
            for i in range(channels):
                row[i] = half[i, k]
            for block in range(0, size, channels):
                for i in range(channels):
                    at = np.uint64(block + i)
                    flipped[k, at] = row[i] * readout[at]
        for k in range(size):
            own, i = readout[k], k % channels
            for j in range(size):
                insight[k, j] = later[k, j] - own * half[i, j] - flipped[k, j]
        if t % 8 == 0:
            _symmetrise(insight)
    return variances


@kernel
def accumulate(system: System, shocks: Floats) -> None:
    """Turn a row of shocks for each slot into the states that they drive, in place."""
    carried = np.empty(shocks.shape[1])
    for t in range(1, len(shocks)):
        _advance(system.keep, system.swap, shocks[t - 1], carried)
        for j in range(len(carried)):
            shocks[t, j] += carried[j]
