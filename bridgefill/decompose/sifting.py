"""The sifting kernel under every EMD variant (Huang et al., 1998).

Envelopes are not-a-knot cubic splines through the extrema, with two extrema mirrored beyond each
end (Rilling, Flandrin and Goncalves, 2003).
"""

from __future__ import annotations

import numpy as np

from bridgefill.compiled import kernel
from bridgefill.decompose.lanes import LANES, lowest_bit, slope_bits, store_cubic
from bridgefill.record import Floats, Ints

MAX_SIFTS = 50
_SETTLED_ENERGY = 0.2
_WORD = 56
# Vector loads and stores run this far past the signal's end.
_SLACK = 64


@kernel
def _extrema_with_plateaus(signal: Floats, n: int, found: Ints) -> int:
    count, slope, level_since = 0, 0, 0
    for i in range(1, n):
        if signal[i] != signal[i - 1]:
            direction = 1 if signal[i] > signal[i - 1] else -1
            # As in EMD-signal, a plateau that begins on the second sample is no extremum.
            if direction == -slope and (level_since > 1 or i == 2):
                found[count] = int(np.rint((level_since + i - 1) / 2))
                count += 1
            slope, level_since = direction, i
    return count


@kernel
def _extrema(signal: Floats, n: int, found: Ints) -> int:
    """Write the positions of the maxima and minima, which alternate, and count them."""
    count = 0
    previous = int(signal[1] > signal[0])
    for base in range(0, n - 1, _WORD):
        rising = level = 0
        for lane in range(0, _WORD, LANES):
            above, equal = slope_bits(signal, base + lane)
            rising |= above << lane
            level |= equal << lane
        valid = (1 << min(_WORD, n - 1 - base)) - 1
        if level & valid:
            return _extrema_with_plateaus(signal, n, found)
        turns = (rising ^ (rising << 1 | previous)) & valid
        previous = rising >> (_WORD - 1)
        while turns:
            found[np.uint64(count)] = base + lowest_bit(turns)
            count += 1
            turns &= turns - 1
    return count


@kernel
def _mirror(
    signal: Floats, found: Ints, count: int, edge: int, own: bool, x: Floats, y: Floats, at: int
) -> int:
    """Write one envelope's knots beyond `edge`, outwards from `at`, and count them.

    `own` says that the extremum nearest to the edge belongs to this envelope.
    """
    nearest, inwards = (0, 1) if edge == 0 else (count - 1, -1)
    first, second = found[nearest], found[nearest + inwards]
    written = 0
    rank = 0 if own else 1
    axis = edge
    peak = signal[first] > signal[second]
    if signal[edge] > signal[second] if peak else signal[edge] < signal[second]:
        # Mirror about the first extremum, if both envelopes then reach past the edge.
        reach = found[nearest + inwards * (3 if count > 4 else count - 2)]
        if abs(reach - first) >= abs(first - edge):
            axis = first
            rank = 2 if own else 1
    elif not own:
        x[at], y[at] = edge, signal[edge]
        written = 1
    while written < 2 and rank < count:
        source = found[nearest + inwards * rank]
        x[at - inwards * written], y[at - inwards * written] = 2 * axis - source, signal[source]
        written += 1
        rank += 2
    return written


@kernel
def _knots(
    signal: Floats, n: int, found: Ints, count: int, parity: int, x: Floats, y: Floats
) -> tuple[int, int]:
    """Knots of the envelope through every second extremum: they fill x[first:stop]."""
    first = 2 - _mirror(signal, found, count, 0, parity == 0, x, y, 1)
    inner = (count - parity + 1) // 2
    for k in range(inner):
        position = found[np.uint64(parity + 2 * k)]
        x[np.uint64(k + 2)], y[np.uint64(k + 2)] = position, signal[np.uint64(position)]
    owns_last = (count - 1) % 2 == parity
    return first, 2 + inner + _mirror(signal, found, count, n - 1, owns_last, x, y, 2 + inner)


@kernel
def _slopes(h: Floats, rise: Floats, upper: Floats, slope: Floats) -> None:
    """Solve for the spline's slope at each knot, from the spans `h` and their mean slopes.

    The tridiagonal system is eliminated from both ends at once: each division waits for the one
    before it, so two chains take half the time of one.
    """
    last = len(h)
    if last == 2:  # three knots: a natural spline
        slope[1] = (h[1] * rise[0] + h[0] * rise[1]) / (h[0] + h[1])
        slope[0], slope[2] = 1.5 * rise[0] - 0.5 * slope[1], 1.5 * rise[1] - 0.5 * slope[1]
        return
    for end, near, far in ((0, 0, 1), (last, last - 1, last - 2)):
        both = h[near] + h[far]
        upper[end] = both / h[far]
        slope[end] = ((h[near] + 2 * both) * rise[near] + h[near] ** 2 * rise[far] / h[far]) / both
    left_upper, left, right_upper, right = upper[0], slope[0], upper[last], slope[last]
    middle = last // 2
    for step in range(1, last - middle):
        j, i = np.uint64(last - step), np.uint64(last - step - 1)
        pivot = 1 / (2 * (h[i] + h[j]) - h[i] * right_upper)
        right_upper = h[j] * pivot
        right = (3 * (h[j] * rise[i] + h[i] * rise[j]) - h[i] * right) * pivot
        upper[j], slope[j] = right_upper, right
        j, i = np.uint64(step), np.uint64(step - 1)
        pivot = 1 / (2 * (h[i] + h[j]) - h[j] * left_upper)
        left_upper = h[i] * pivot
        left = (3 * (h[j] * rise[i] + h[i] * rise[j]) - h[j] * left) * pivot
        upper[j], slope[j] = left_upper, left
    j, i = np.uint64(middle), np.uint64(middle - 1)
    left = right = slope[j] = (
        3 * (h[j] * rise[i] + h[i] * rise[j]) - h[j] * slope[i] - h[i] * slope[middle + 1]
    ) / (2 * (h[i] + h[j]) - h[j] * upper[i] - h[i] * upper[middle + 1])
    for step in range(1, middle + 1):
        j, i = np.uint64(middle + step), np.uint64(middle - step)
        right = slope[j] = slope[j] - upper[j] * right
        left = slope[i] = slope[i] - upper[i] * left
    if last % 2:
        slope[last] -= upper[last] * right


@kernel
def _envelope(x: Floats, y: Floats, work: Floats, n: int, out: Floats) -> None:
    spans = len(x) - 1
    h, rise, square, cube, slope = work[0], work[1], work[2], work[3], work[4]
    for k in range(spans):
        h[k] = x[k + 1] - x[k]
        rise[k] = (y[k + 1] - y[k]) / h[k]
    _slopes(h[:spans], rise, square, slope)
    for k in range(spans):
        per_sample = 1 / h[k]
        bend = (slope[k] + slope[k + 1] - 2 * rise[k]) * per_sample
        square[k] = (rise[k] - slope[k]) * per_sample - bend
        cube[k] = bend * per_sample
    start = 0
    for k in range(spans):
        stop = n if k == spans - 1 else min(int(x[k + 1]), n)
        # Each store runs past its span; the next span overwrites the excess.
        while True:
            store_cubic(out, start, start - x[k], y[k], slope[k], square[k], cube[k])
            start += LANES
            if start >= stop:
                break
        start = max(stop, 0)


@kernel
def _oscillates(signal: Floats, found: Ints, count: int) -> bool:
    """Whether a zero crossing lies between every two extrema."""
    for k in range(count - 1):  # noqa: SIM110 - Numba has no generator expressions
        if signal[found[k]] * signal[found[k + 1]] >= 0:
            return False
    return True


@kernel
def _first_mode(mode: Floats, n: int, sifts: int, found: Ints, work: Floats) -> bool:
    """Sift `mode` in place. False if it runs out of extrema, and so is a trend."""
    x, y, one, other = work[5], work[6], work[7], work[8]
    settled = False
    for _ in range(sifts or MAX_SIFTS):
        count = _extrema(mode, n, found)
        if count < 3:
            return False
        if settled and _oscillates(mode, found, count):
            break
        for parity in range(2):
            first, stop = _knots(mode, n, found, count, parity, x, y)
            _envelope(x[first:stop], y[first:stop], work, n, other if parity else one)
        if sifts:
            for i in range(n):
                mode[i] -= 0.5 * (one[i] + other[i])
        else:
            removed = energy = 0.0
            for i in range(n):
                mean = 0.5 * (one[i] + other[i])
                removed += mean * mean
                energy += mode[i] * mode[i]
                mode[i] -= mean
            settled = removed < _SETTLED_ENERGY * energy
    return True


@kernel
def mean_first_modes(
    signals: Floats, noises: Floats, amplitudes: Floats, sifts: int, trials: int
) -> Floats:
    """For each signal, the first modes of signal + amplitude * noise, summed and over `trials`.

    `sifts` fixes the sift count; 0 sifts until the mode oscillates about zero and a sift removes
    under a fifth of its energy. A signal with fewer than three extrema has a mode of zeros.
    """
    n = signals.shape[1]
    total = np.zeros(signals.shape)
    mode = np.zeros(n + _SLACK)
    found = np.zeros(n, np.int64)
    work = np.zeros((9, n + _SLACK))
    for row in range(len(signals)):
        for trial in range(len(noises)):
            for i in range(n):
                mode[i] = signals[row, i] + amplitudes[row] * noises[trial, i]
            if n > 4 and _first_mode(mode, n, sifts, found, work):
                for i in range(n):
                    total[row, i] += mode[i] * (1 / trials)
    return total
