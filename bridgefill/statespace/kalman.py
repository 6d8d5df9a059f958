"""The Kalman filter and the disturbance smoother (Durbin and Koopman, sections 4.3 to 4.5).

    v = y - d - Z a                 F = Z P Z' + H                 M = Z P
    a <- T (a + M' inv(F) v)        P <- T (P - M' inv(F) M) T' + Q
    u = inv(F) (v - M T' r)         r <- Z' u + T' r
    N <- Z' inv(F) Z + L' N L       L = T (I - M' inv(F) Z)

inv(F) is the inverse over the channels that were read, and zero for the others. Shapes are given in
slots, channels and states, where the states of all channels count. The kernels are plain loops,
which Numba compiles several times sooner than array expressions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bridgefill.compiled import kernel
from bridgefill.record import Bools, Floats, Ints


class System(NamedTuple):
    """The matrices for a run of slots. Slots at one time of day share a row of the tables."""

    diagonal: Floats
    """(states): the diagonal of T."""
    rotation: Floats
    """T[i, i + n] = -T[i + n, i] = rotation[i], where n is its length."""
    state_covariances: Floats
    """(periods, states, states): Q, before it is scaled on both sides by `state_scale`."""
    noise_covariances: Floats
    """(periods, channels, channels): H, before it is scaled by `noise_scale`."""
    design: Floats
    """(rows, states): each state's weight in its own channel, which is all that Z holds."""
    state_scale: Floats
    noise_scale: Floats
    period: Ints
    """(rows): which of the covariances is in force."""
    row: Ints
    """(slots)."""

    def during(self, slots: slice) -> System:
        return self._replace(row=self.row[slots])


class Gains(NamedTuple):
    """What the filter knows before it sees the values. It depends only on which were read."""

    error_covariances: Floats
    """(slots, channels, channels): F."""
    error_precisions: Floats
    """inv(F)."""
    cross_covariances: Floats
    """(slots, channels, states): M."""


@kernel
def _transition(diagonal: Floats, rotation: Floats, sign: float, x: Floats) -> None:
    """x <- T x, or T' x if the sign is negative."""
    turned = len(rotation)
    cosines, sines, rest, decay = x, x[turned:], x[2 * turned :], diagonal[2 * turned :]
    for j in range(turned):
        cosine, sine = cosines[j], sines[j]
        cosines[j] = diagonal[j] * cosine + sign * rotation[j] * sine
        sines[j] = diagonal[j] * sine - sign * rotation[j] * cosine
    for j in range(len(rest)):
        rest[j] *= decay[j]


@kernel
def _downdate(
    diagonal: Floats, rotation: Floats, sign: float, x: Floats, a: Floats, b: Floats, rank: int
) -> None:
    """x <- T (x - a' b) T', or the same with T' for T if the sign is negative.

    This is most of the filter's time. It takes two rows of x and three of b at once, so that each
    number that it loads serves several products; a and b hold zeros past their `rank`.
    """
    size, turned = len(diagonal), len(rotation)
    spare = np.zeros(size)
    for pair in range((size + 1) // 2):
        i = pair if pair < turned else 2 * pair
        k = i + turned if pair < turned else min(i + 1, size - 1)
        upper, lower = x[i], x[k] if k > i else spare
        for m in range(0, rank, 3):
            u0, u1, u2 = a[m, i], a[m + 1, i], a[m + 2, i]
            l0, l1, l2 = a[m, k], a[m + 1, k], a[m + 2, k]
            for j in range(size):
                b0, b1, b2 = b[m, j], b[m + 1, j], b[m + 2, j]
                upper[j] -= u0 * b0 + u1 * b1 + u2 * b2
                lower[j] -= l0 * b0 + l1 * b1 + l2 * b2
        first, second = diagonal[i], diagonal[k]
        turn = sign * rotation[i] if pair < turned else 0.0
        for j in range(size):
            cosine, sine = upper[j], lower[j]
            upper[j], lower[j] = first * cosine + turn * sine, second * sine - turn * cosine
        _transition(diagonal, rotation, sign, upper)
        _transition(diagonal, rotation, sign, lower)


@kernel
def _observe(design: Floats, x: Floats, out: Floats) -> None:
    """out <- Z x, for a matrix x."""
    channels, width = out.shape
    for i in range(channels):
        for j in range(width):
            out[i, j] = 0.0
        for k in range(i, len(design), channels):
            weight = design[k]
            if weight != 0:
                for j in range(width):
                    out[i, j] += weight * x[k, j]


@kernel
def _multiply(a: Floats, b: Floats, out: Floats) -> None:
    """out <- a b, in out's first rows. Four rows of b at a time save passes over out."""
    inner, width = b.shape
    for i in range(len(a)):
        for j in range(width):
            out[i, j] = 0.0
        for k in range(0, inner - 3, 4):
            w0, w1, w2, w3 = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            for j in range(width):
                out[i, j] += w0 * b[k, j] + w1 * b[k + 1, j] + w2 * b[k + 2, j] + w3 * b[k + 3, j]
        for k in range(inner - inner % 4, inner):
            w0 = a[i, k]
            for j in range(width):
                out[i, j] += w0 * b[k, j]


@kernel
def _inverse_root(covariance: Floats, read: Bools, out: Floats) -> int:
    """Rows W with W' W = inv(F), by Gram-Schmidt: one for each channel read. Returns how many."""
    channels, rank = len(read), 0
    for i in range(channels):
        for j in range(channels):
            out[i, j] = 0.0
    for i in range(channels):
        if read[i]:
            out[rank, i], variance = 1.0, covariance[i, i]
            for earlier in range(rank):
                overlap = 0.0
                for j in range(i):
                    overlap += out[earlier, j] * covariance[i, j]
                variance -= overlap * overlap
                for j in range(i):
                    out[rank, j] -= overlap * out[earlier, j]
            scale = max(variance, 1e-14 * covariance[i, i]) ** -0.5
            for j in range(i + 1):
                out[rank, j] *= scale
            rank += 1
    return rank


@kernel
def filter_covariances(system: System, read: Bools, covariance: Floats, out: Gains) -> None:
    """The costly half of the filter. It carries P, the `covariance`, through the slots in place."""
    slots, channels = read.shape
    size = len(covariance)
    root, whitened = np.zeros((channels, channels)), np.zeros((channels + 2, size))
    for t in range(slots):
        row = system.row[t]
        design, scale, noise_scale = system.design[row], system.state_scale[row], system.noise_scale
        noise = system.noise_covariances[system.period[row]]
        cross, errors = out.cross_covariances[t], out.error_covariances[t]
        _observe(design, covariance, cross)
        for i in range(channels):
            for j in range(i + 1):
                total = noise[i, j] * noise_scale[row, i] * noise_scale[row, j]
                for k in range(j, size, channels):
                    total += cross[i, k] * design[k]
                errors[i, j] = errors[j, i] = total
        rank = _inverse_root(errors, read[t], root)
        for i in range(channels):
            for j in range(i + 1):
                total = 0.0
                for k in range(rank):
                    total += root[k, i] * root[k, j]
                out.error_precisions[t, i, j] = out.error_precisions[t, j, i] = total
        _multiply(root, cross, whitened)
        _downdate(system.diagonal, system.rotation, 1.0, covariance, whitened, whitened, rank)
        shocks = system.state_covariances[system.period[row]]
        for i in range(size):
            own = scale[i]
            for j in range(size):
                covariance[i, j] += shocks[i, j] * own * scale[j]


@kernel
def filter_means(system: System, gains: Gains, values: Floats, state: Floats) -> Floats:
    """The cheap half. It carries a, the `state`, in place, and returns v: zero where unread."""
    slots, channels = values.shape
    errors = np.zeros((slots, channels))
    for t in range(slots):
        design = system.design[system.row[t]]
        for i in range(channels):
            total = values[t, i]
            if total == total:
                for k in range(i, len(state), channels):
                    total -= design[k] * state[k]
                errors[t, i] = total
        for i in range(channels):
            weighted = 0.0
            for j in range(channels):
                weighted += gains.error_precisions[t, i, j] * errors[t, j]
            for k in range(len(state)):
                state[k] += weighted * gains.cross_covariances[t, i, k]
        _transition(system.diagonal, system.rotation, 1.0, state)
    return errors


@kernel
def smooth_disturbances(system: System, gains: Gains, errors: Floats, r: Floats) -> Floats:
    """r and u side by side for each slot, times their scales. It carries r backwards in place.

    The unscaled Q and H turn them into the smoothed disturbances, eta and eps, over their scales.
    """
    slots, channels = errors.shape
    size = len(r)
    out, left = np.zeros((slots, size + channels)), np.zeros(channels)
    for t in range(slots - 1, -1, -1):
        row = system.row[t]
        for k in range(size):
            out[t, k] = r[k] * system.state_scale[row, k]
        _transition(system.diagonal, system.rotation, -1.0, r)
        for i in range(channels):
            total = errors[t, i]
            for k in range(size):
                total -= gains.cross_covariances[t, i, k] * r[k]
            left[i] = total
        for i in range(channels):
            u = 0.0
            for j in range(channels):
                u += gains.error_precisions[t, i, j] * left[j]
            for k in range(i, size, channels):
                r[k] += system.design[row, k] * u
            out[t, size + i] = u * system.noise_scale[row, i]
    return out


@kernel
def _add_scaled(matrix: Floats, scale: Floats, total: Floats, corner: int) -> None:
    for i in range(len(scale)):
        own, into = scale[i], total[corner + i, corner:]
        for j in range(len(scale)):
            into[j] += matrix[i, j] * own * scale[j]


@kernel
def smooth_covariances(system: System, gains: Gains, n: Floats, tally: Floats) -> Floats:
    """M T' N T M' for each slot: what later readings take off F. It carries N backwards in place.

    Unless `tally` is empty, the covariance of each row of `smooth_disturbances` is added to it, by
    period: N for r, and D = inv(F) + inv(F) M T' N T M' inv(F) for u.
    """
    slots, channels, size = gains.cross_covariances.shape
    zero = slots - slots  # a literal 0 would have Numba compile each callee once more
    explained = np.zeros((slots, channels, channels))
    informed, half = np.zeros((channels, size)), np.zeros((channels, size))
    partial, d = np.zeros((channels, channels)), np.zeros((channels, channels))
    for t in range(slots - 1, -1, -1):
        row = system.row[t]
        design, cross = system.design[row], gains.cross_covariances[t]
        precision = gains.error_precisions[t]
        if len(tally):
            _add_scaled(n, system.state_scale[row], tally[system.period[row]], zero)
        _downdate(system.diagonal, system.rotation, -1.0, n, half, half, zero)
        _multiply(cross, n, informed)
        for i in range(channels):
            for j in range(i + 1):
                total = 0.0
                for k in range(size):
                    total += informed[i, k] * cross[j, k]
                explained[t, i, j] = explained[t, j, i] = total
        _multiply(precision, explained[t], partial)
        for i in range(channels):
            partial[i, i] += 1
        _multiply(partial, precision, d)
        if len(tally):
            _add_scaled(d, system.noise_scale[row], tally[system.period[row]], size)
        # N <- N - Z' G - G' Z, where G = inv(F) M N - D Z / 2.
        _multiply(precision, informed, half)
        for i in range(channels):
            for j in range(channels):
                for k in range(j, size, channels):
                    half[i, k] -= 0.5 * d[i, j] * design[k]
        for k in range(size):
            twice, own = 2 * design[k], half[k % channels]
            for j in range(size):
                n[k, j] -= twice * own[j]
        for k in range(size):
            for j in range(k):
                n[k, j] = n[j, k] = 0.5 * (n[k, j] + n[j, k])
    return explained


@kernel
def propagate(system: System, state: Floats, disturbances: Floats) -> Floats:
    """Z alpha for each slot, as unscaled `disturbances` drive the `state` onward in place."""
    channels = system.noise_scale.shape[1]
    signal = np.zeros((len(disturbances), channels))
    for t in range(len(disturbances)):
        row = system.row[t]
        for i in range(channels):
            for k in range(i, len(state), channels):
                signal[t, i] += system.design[row, k] * state[k]
        _transition(system.diagonal, system.rotation, 1.0, state)
        for k in range(len(state)):
            state[k] += disturbances[t, k] * system.state_scale[row, k]
    return signal
