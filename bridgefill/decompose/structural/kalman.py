"""Kalman filter and smoother for the structural model (Durbin and Koopman, 2012, chapter 4).

The state holds one block of channels for each state of the basis. The transition only scales
blocks and turns pairs of them, so it costs one pass over a covariance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.compiled import kernel
from bridgefill.record import Floats, Ints


class System(NamedTuple):
    keep: Floats
    """Diagonal of the transition."""
    swap: Floats
    """How much of each oscillator's sine turns into its cosine."""
    shocks: Floats
    """Like `noise`, a covariance for each watch of the day."""
    noise: Floats


class Inputs(NamedTuple):
    """One row for each slot."""

    readings: Floats
    readout: Floats
    shock_scale: Floats
    noise_scale: Floats
    watch: Ints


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

    def surprise(self, readings: Floats) -> Floats:
        return (readings - self.mean) / np.sqrt(np.einsum("tii->ti", self.covariance))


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
def _advance_both_sides(
    keep: Floats, swap: Floats, x: Floats, less: Floats | None, more: Floats | None, scale: Floats
) -> None:
    """x = T (x - less) T' + more, scaled on both sides. One pass, as memory is the bottleneck."""
    size, turned = len(keep), len(swap)
    up, down = np.zeros(size), np.zeros(size)
    up[:turned], down[turned : 2 * turned] = swap, -swap
    # With zeros on both sides, one long loop turns the columns.
    padded = np.zeros((2, size + 2 * turned))
    first, second = padded[0, turned:], padded[1, turned:]
    for i in range(size):
        own = keep[i]
        if i < turned:
            share, partner = swap[i], i + turned
            for j in range(size):
                cosine = x[i, j] if less is None else x[i, j] - less[i, j]
                sine = x[partner, j] if less is None else x[partner, j] - less[partner, j]
                first[j], second[j] = own * cosine + share * sine, own * sine - share * cosine
        elif i < 2 * turned:
            continue
        else:
            for j in range(size):
                first[j] = own * (x[i, j] if less is None else x[i, j] - less[i, j])
        for side in range(2 if i < turned else 1):
            row = i + side * turned
            left, middle, right = padded[side], padded[side, turned:], padded[side, 2 * turned :]
            for j in range(size):
                total = down[j] * left[j] + keep[j] * middle[j] + up[j] * right[j]
                x[row, j] = total if more is None else total + more[row, j] * scale[row] * scale[j]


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
def _add_scaled(matrix: Floats, scale: Floats, total: Floats, corner: int) -> None:
    for i in range(len(scale)):
        own, row = scale[i], total[corner + i, corner:]
        for j in range(len(scale)):
            row[j] += matrix[i, j] * own * scale[j]


@kernel
def _filter_covariances(system: System, inputs: Inputs, doubt: Floats, out: Filtered) -> None:
    """The costly half of the filter. It asks which readings are there, and not what they are."""
    slots, channels = inputs.readings.shape
    size = len(doubt)
    learnt, gain = np.empty((size, size)), np.empty((channels, size))
    for t in range(slots):
        shocks, noise = system.shocks[inputs.watch[t]], system.noise[inputs.watch[t]]
        readout, scale, noise_scale = (
            inputs.readout[t],
            inputs.shock_scale[t],
            inputs.noise_scale[t],
        )
        cross, covariance = out.cross[t], out.covariance[t]
        for i in range(channels):
            for j in range(size):
                cross[i, j] = 0
            for k in range(i, size, channels):
                weight = readout[k]
                if weight != 0:
                    for j in range(size):
                        cross[i, j] += weight * doubt[k, j]
            for j in range(channels):
                covariance[i, j] = noise[i, j] * noise_scale[i] * noise_scale[j]
            for block in range(0, size, channels):
                for j in range(channels):
                    at = np.uint64(block + j)
                    covariance[i, j] += cross[i, at] * readout[at]
        if _invert_where_read(covariance, inputs.readings[t], out.precision[t]):
            np.dot(out.precision[t], cross, gain)
            np.dot(cross.T, gain, learnt)
            _advance_both_sides(system.keep, system.swap, doubt, learnt, shocks, scale)
        else:
            _advance_both_sides(system.keep, system.swap, doubt, None, shocks, scale)
        if t % 8 == 0:
            _symmetrise(doubt)


@kernel
def filter_means(system: System, inputs: Inputs, state: Floats, out: Filtered) -> None:
    """The cheap half. It reads the covariances in `out`, and writes the means and states."""
    slots, channels = inputs.readings.shape
    size, surprise = len(state), np.empty(channels)
    for t in range(slots):
        readout, readings, updated = inputs.readout[t], inputs.readings[t], out.state[t]
        for i in range(channels):
            mean = 0.0
            for k in range(i, size, channels):
                mean += readout[k] * state[k]
            out.mean[t, i] = mean
            surprise[i] = 0 if np.isnan(readings[i]) else readings[i] - mean
        for j in range(size):
            updated[j] = state[j]
        for i in range(channels):
            weighted = 0.0
            for j in range(channels):
                weighted += out.precision[t, i, j] * surprise[j]
            for j in range(size):
                updated[j] += weighted * out.cross[t, i, j]
        _advance(system.keep, system.swap, updated, state)


def run_filter(system: System, inputs: Inputs, state: Floats, doubt: Floats) -> Filtered:
    """Carry `state` and its covariance `doubt`, in place, through the inputs."""
    slots, channels = inputs.readings.shape
    shapes = [(channels,), (channels,) * 2, (channels,) * 2, (channels, len(state)), (len(state),)]
    out = Filtered(*(np.empty((slots, *shape)) for shape in shapes))
    _filter_covariances(system, inputs, doubt, out)
    filter_means(system, inputs, state, out)
    return out


@kernel
def smooth_means(
    system: System, inputs: Inputs, past: Filtered, pull: Floats
) -> tuple[Floats, Floats]:
    """Means given all readings, and the pulls on each slot's shocks and noise, side by side.

    `pull` is what later slots ask of the state; it is updated in place.
    """
    slots, channels = inputs.readings.shape
    size = len(pull)
    means, later, back = np.empty((slots, channels)), np.empty(size), -system.swap
    surprise, weighted = np.empty(channels), np.empty(channels)
    pulls = np.empty((slots, size + channels))
    for t in range(slots - 1, -1, -1):
        for j in range(size):
            pulls[t, j] = pull[j] * inputs.shock_scale[t, j]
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
            pulls[t, size + i] = weighted[i] * inputs.noise_scale[t, i]
    return means, pulls


@kernel
def smooth_variances(
    system: System, inputs: Inputs, past: Filtered, insight: Floats, tally: Floats
) -> Floats:
    """Variances given all readings. `insight` is the covariance of the pull; updated in place.

    The pulls' covariances are added to `tally`, by watch, unless it is empty.
    """
    slots, channels = inputs.readings.shape
    size = len(insight)
    variances, back = np.empty((slots, channels)), -system.swap
    for t in range(slots - 1, -1, -1):
        if len(tally):
            _add_scaled(insight, inputs.shock_scale[t], tally[inputs.watch[t]], 0)
        _advance_both_sides(system.keep, back, insight, None, None, inputs.shock_scale[t])
        readout, covariance, precision = inputs.readout[t], past.covariance[t], past.precision[t]
        informed = np.dot(past.cross[t], insight)
        remaining = covariance - np.dot(informed, past.cross[t].T)
        regression = np.dot(covariance, precision)
        for i in range(channels):
            regression[i, i] -= 1
        spread = np.dot(regression, remaining)
        for i in range(channels):
            variances[t, i] = 0
            for j in range(channels):
                variances[t, i] += spread[i, j] * regression[i, j]
        if not precision.any():
            continue
        # With K the gain and Z the readout: insight = (I - KZ)' insight (I - KZ) + Z' precision Z.
        # Two of its terms mirror each other, so one is taken twice and the sum made symmetric.
        half = np.dot(precision, informed)
        inner = precision - 0.5 * np.dot(precision, np.dot(remaining, precision))
        if len(tally):
            _add_scaled(2 * inner, inputs.noise_scale[t], tally[inputs.watch[t]], size)
        for i in range(channels):
            for j in range(channels):
                for k in range(j, size, channels):
                    half[i, k] -= inner[i, j] * readout[k]
        for k in range(size):
            twice, i = 2 * readout[k], k % channels
            if twice != 0:
                for j in range(size):
                    insight[k, j] -= twice * half[i, j]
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
