"""Readings that no method should trust: spikes, stuck runs, and the steps of a re-zeroed sensor.

Screening works on a copy. It changes what the methods see, never the file.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bridgefill.record import Bools, Floats, Gaps, Ints, Series, runs
from bridgefill.threads import parallel_map

_LAGS = 2 ** np.arange(24)
_SAMPLED_CHANGES = 20_000
_PARTS = 6
_SPIKE = 8.0
_STEP_OVER_DAILY = 2.5
_STEP_OVER_LAG = 3.5
_CONFIRMING_READINGS = 3
_LASTING_READINGS = 36
_LEAPS_IN_A_SPELL = 6
_SHORTEST_STUCK = 12
_AT_A_BOUND = 0.02


class Limits(NamedTuple):
    """What is normal for each channel. A bundle stores these, so later data cannot move them."""

    spike: Floats
    """(channels, lags): the largest ordinary change over 1, 2, 4, ... slots."""
    step: Floats
    stuck: Floats
    bounds: Floats
    """(channels, 2): a floor and a ceiling that the readings keep running into, or infinities."""

    def bounds_for(self, series: Series, gaps: Gaps, forward: bool) -> Floats:
        """(2, gaps). A bound that the readings have since passed is none."""
        bounds = self.bounds[gaps.channel].T.copy()
        for end, sign in enumerate((-1, 1)):
            for channel in np.flatnonzero(np.isfinite(self.bounds[:, end])):
                passed = sign * series.values[:, channel] > sign * self.bounds[channel, end]
                if passed.any():
                    since = passed.argmax() if forward else 0
                    bounds[end, (gaps.channel == channel) & (gaps.start >= since)] = sign * np.inf
        return bounds


class Step(NamedTuple):
    channel: int
    before: int
    after: int
    """Slots of the readings on either side."""
    size: float
    lasting: bool


@dataclass(frozen=True)
class Screened:
    series: Series
    """Without spikes and stuck runs, and with the steps taken out."""
    spikes: Bools
    stuck: Bools
    steps: list[Step]
    raw: Floats

    def zero_of(self, gaps: Gaps) -> Floats:
        """What to add to each gap's fill to put it back on the sensor's own zero."""
        zero, raw = np.zeros(len(gaps)), self.raw
        for step in self.steps:
            later = gaps.start > step.after
            if not step.lasting:
                # A passing excursion ends or begins here: side with the level that prevails.
                near = slice(
                    max(step.before - _LASTING_READINGS, 0), step.after + _LASTING_READINGS
                )
                edges = raw[[step.before, step.after], step.channel]
                if np.abs(edges - np.nanmedian(raw[near, step.channel])).argmin():
                    later = gaps.start > step.before
            zero[later & (gaps.channel == step.channel)] += step.size
        return zero

    def spans_a_step(self, gaps: Gaps) -> Bools:
        spanned = np.zeros(len(gaps), bool)
        for channel, before, after, _, lasting in self.steps:
            if lasting:
                spanned |= (gaps.channel == channel) & (gaps.stop > before) & (gaps.start <= after)
        return spanned


def _changes(signal: Floats, lag: int) -> Floats:
    stride = 1 + len(signal) // _SAMPLED_CHANGES
    change = np.abs(signal[lag::stride] - signal[:-lag:stride])
    return change[~np.isnan(change)]


def _repeats(readings: Floats) -> tuple[Ints, Ints]:
    """Runs of readings that equal the one before."""
    return runs(np.r_[False, readings[1:] == readings[:-1]])


def _channel_limits(signal: Floats, day: float) -> tuple[Floats, Floats, float, list[float]]:
    known = ~np.isnan(signal)
    readings = signal[known]
    if len(readings) < 2 * _SHORTEST_STUCK:
        return np.full(len(_LAGS), np.inf), np.full(len(_LAGS), np.inf), np.inf, [-np.inf, np.inf]
    sustained = signal.copy()
    a, b, c = readings[:-2], readings[1:-1], readings[2:]
    sustained[np.flatnonzero(known)[1:-1]] = np.clip(b, np.minimum(a, c), np.maximum(a, c))
    usual = np.zeros(len(_LAGS))
    lags = _LAGS[: np.searchsorted(_LAGS, max(2, len(readings) / 10))]
    for index, lag in enumerate(lags):
        if len(change := _changes(signal, lag)) >= _SHORTEST_STUCK:
            common = 1.5 * np.quantile(change, 0.75)
            # Large changes that last and recur, such as lorries crossing, are the signal.
            parts = np.array_split(_changes(sustained, lag), _PARTS)
            recurrent = np.median([np.sort(part)[int(0.995 * len(part))] for part in parts]) / 2
            usual[index] = np.clip(recurrent, common, 10 * common) if common else recurrent
    usual = np.maximum.accumulate(usual)
    usual *= np.sqrt(np.maximum(_LAGS / lags[-1], 1))
    moves = np.abs(np.diff(readings))
    # Where nothing usually changes, as in a rain gauge, no change can be called too large.
    usual = np.maximum(usual, moves[moves > 0].min(initial=np.inf)) if usual[0] else usual + np.inf
    daily = usual[: max(1, np.searchsorted(lags, day))][-1]
    step = np.maximum(_STEP_OVER_DAILY * daily, _STEP_OVER_LAG * usual)
    step = np.maximum(step, _SPIKE * usual[0])

    start, stop = _repeats(readings)
    stuck = max(_SHORTEST_STUCK, 6 * np.quantile(stop - start, 0.9) if len(start) >= 10 else 0)
    if (stop - start).sum() > 0.8 * len(readings):
        stuck = np.inf
    bounds = [
        end if np.mean(readings == end) > max(_AT_A_BOUND, 4 / len(readings)) else sign * np.inf
        for sign, end in ((-1, readings.min()), (1, readings.max()))
    ]
    # The nudge keeps a limit off the values that quantised changes can take.
    return np.minimum(_SPIKE * usual, step) * 1.0001, step * 1.0001, stuck + 0.01, bounds


def measure_limits(series: Series) -> Limits:
    columns = parallel_map(
        lambda signal: _channel_limits(signal.copy(), series.day), series.values.T
    )
    return Limits(*map(np.array, zip(*columns)))


def _allowed(limit: Floats, lag: Ints | int) -> Floats:
    return limit[np.minimum(np.ceil(np.log2(np.abs(lag))).astype(int), len(limit) - 1)]


def _follow(
    slots: Ints, readings: Floats, spike: Floats, hindsight: bool
) -> tuple[Bools, list[tuple[int, int]]]:
    """Walk the readings in order. Returns the strays, and (from, to) of each jump that holds.

    A reading too far from the last trusted one is a stray until three in a row agree. Without
    `hindsight` no verdict is revised, so none depends on a later reading.
    """
    stray, jumps = np.zeros(len(readings), bool), []

    def close(i: int, j: int) -> bool:
        return bool(abs(readings[j] - readings[i]) <= _allowed(spike, slots[j] - slots[i]))

    resume = 0
    sudden = np.abs(np.diff(readings)) > _allowed(spike, np.diff(slots))
    for first in (1 + np.flatnonzero(sudden)).tolist():
        if first <= resume:
            continue
        trusted, agreeing = first - 1, 0
        for resume in range(first, len(readings)):
            value = readings[resume]
            # Readings on the far side of a gap cannot vouch for a stray on the near side.
            adjacent = slots[resume] - slots[resume - 1], slots[first] - slots[trusted]
            vouches = abs(adjacent[0]) <= 2 * abs(adjacent[1]) + 2 and close(resume - 1, resume)
            agreeing = agreeing + 1 if agreeing and vouches else 1
            nearer = abs(value - readings[trusted]) < abs(value - readings[resume - 1])
            if (nearer or agreeing == 1) and close(trusted, resume):
                if hindsight and abs(slots[resume] - slots[trusted]) <= resume - trusted + 1:
                    low, high = sorted((readings[trusted], value))  # a steep slope is no spike
                    stray[first:resume] = (
                        np.abs(readings[first:resume] - (low + high) / 2)
                        > (high - low + spike[0]) / 2
                    )
                break
            if agreeing == _CONFIRMING_READINGS:
                jumps.append((trusted, resume + 1 - agreeing))
                stray[resume + 1 - agreeing : resume] = not hindsight
                break
            stray[resume] = True
    return stray, jumps


def _level_change(readings: Floats, before: int, after: int, count: int) -> float:
    earlier = readings[max(before + 1 - count, 0) : before + 1]
    return float(np.median(readings[after : after + count]) - np.median(earlier))


def _wild_spells(slots: Ints, readings: Floats, limit: Floats) -> Bools:
    """Far-off readings in spells of one leap after another that end where they began: the sensor
    was broken for a while, not re-zeroed."""
    wild, near = np.zeros(len(readings), bool), 3 * _LASTING_READINGS
    leaps = np.flatnonzero(np.abs(np.diff(readings)) > limit[0])
    for spell in np.split(leaps, np.flatnonzero(np.diff(leaps) > near) + 1):
        if len(spell) >= _LEAPS_IN_A_SPELL:
            first, last = spell[0], spell[-1] + 1
            level = np.median(readings[max(first - near, 0) : first + 1])
            far = np.abs(readings[first : last + 1] - level) > _allowed(
                limit, slots[last] - slots[first]
            )
            wild[first : last + 1] = far & ~far[-1]
    return wild


def _strays_in_hindsight(slots: Ints, signal: Floats, spike: Floats, step: Floats) -> Ints:
    trusted = slots[~_wild_spells(slots, signal[slots], step)]
    for _ in range(2):  # a spike just after a gap only shows from behind
        trusted = trusted[~_follow(trusted, signal[trusted], spike, True)[0]][::-1]
    return np.setdiff1d(slots, trusted, assume_unique=True)


def screen(
    series: Series, limits: Limits, hindsight: bool = True, trust: Collection[str] = ()
) -> Screened:
    """Without `hindsight`, each reading is judged on earlier ones alone. The kinds of fault in
    `trust` are taken for the structure's real behaviour."""
    values = series.values.copy()
    spikes, stuck = np.zeros((2, *values.shape), bool)
    steps = []
    for channel, signal in enumerate(values.T):
        slots = np.flatnonzero(~np.isnan(signal))
        start, stop = _repeats(signal[slots])
        too_long = (stop - start > limits.stuck[channel]) & ("stuck" not in trust)
        for first, last in zip(start[too_long], stop[too_long]):
            first += 0 if hindsight else int(limits.stuck[channel])
            stuck[slots[first:last], channel] = True
        slots = slots[~stuck[slots, channel]]
        if hindsight:
            strays = _strays_in_hindsight(
                slots, signal, limits.spike[channel], limits.step[channel]
            )
            spikes[strays, channel] = True
            slots = slots[~spikes[slots, channel]]
        stray, jumps = _follow(slots, signal[slots], limits.spike[channel], hindsight)
        spikes[slots[stray], channel] = True
        readings, shift = signal[slots], np.zeros(len(signal))
        for before, after in jumps if "steps" not in trust else ():
            size = readings[after] - readings[before]
            limit = _allowed(limits.step[channel], slots[after] - slots[before])
            floor = limits.step[channel, 0] / 2
            # A smaller jump is a step too if, unlike weather, it is all still there days later.
            days = int(np.clip(2 * series.day, _LASTING_READINGS, 3000))
            permanent = (
                hindsight
                and min(before, len(readings) - after) >= days / 2
                and abs(size) > floor
                and _level_change(readings, before, after, days) * np.sign(size)
                > max(floor, 0.75 * abs(size))
            )
            if permanent or abs(size) > limit:
                change = _level_change(readings, before, after, _LASTING_READINGS)
                lasting = bool(permanent or not hindsight or abs(change) > limit / 2)
                known_at = slots[after if hindsight else after + _CONFIRMING_READINGS - 1]
                steps.append(Step(channel, int(slots[before]), int(known_at), size, lasting))
                shift[slots[after]] += size
        signal -= np.cumsum(shift)
    spikes &= "spikes" not in trust
    values[spikes | stuck] = np.nan
    return Screened(replace(series, values=values), spikes, stuck, steps, series.values)
