"""A fitted structural model, and the inferences that it supports."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bridgefill.decompose.structural import kalman
from bridgefill.decompose.structural.basis import Basis
from bridgefill.decompose.structural.daily import look_up
from bridgefill.decompose.structural.whittle import NOISE_FLOOR, matrix_power
from bridgefill.record import DAY, Floats, Ints
from bridgefill.threads import blocks

# The daily swing grows and shrinks with the weather, mostly in all channels at once.
_SWING_SPREAD = 0.25
_SWING_MEMORY_DAYS = 2
_SWING_SHARED = 0.8
# The oscillators were fitted with the swing in them, so they give some of it up.
_OSCILLATOR_SHARE = 0.6
_UNKNOWN_LEVEL = 100.0
_STORED_NUMBERS = 24_000_000


class Smoothed(NamedTuple):
    mean: Floats
    variance: Floats
    surprise: Floats
    """Each reading's distance from its forecast, in standard deviations; NaN where missing."""


def _swing_decay(day: float) -> float:
    return np.exp(-1 / (_SWING_MEMORY_DAYS * day))


def with_swing(shocks: Floats, oscillators: int, day: float) -> Floats:
    """Shocks that were fitted without a swing, with a first guess at its pair."""
    channels = shocks.shape[-1] // 2
    shocks = np.pad(shocks, ((0, 0), (0, 1), (0, 0), (0, 0)))
    shocks[:, :oscillators] *= _OSCILLATOR_SHARE**2
    alike = _SWING_SHARED + (1 - _SWING_SHARED) * np.eye(channels)
    shocks[:, -1, :channels, :channels] = _SWING_SPREAD**2 * (1 - _swing_decay(day) ** 2) * alike
    return shocks


@dataclass(frozen=True)
class Model:
    """Works on standardised channels. Every field is an array, so a bundle can store it."""

    memories: Floats
    oscillators: Floats
    shocks: Floats
    """(watches, pairs, 2 channels, 2 channels). The watches divide the day equally."""
    timing: Floats
    """The clock at phase zero of the tables, and the slots in a day."""
    profile: Floats
    swing: Floats
    """The profile, from its value at the calmest hour. No rows if there is no daily cycle."""
    shock_scale: Floats
    noise_scale: Floats

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.memories, self.oscillators)

    @property
    def channels(self) -> int:
        return self.profile.shape[1]

    @cached_property
    def sources(self) -> Floats:
        """The basis's, and one more pair that drives the swing if there is one."""
        if not len(self.swing):
            return self.basis.sources
        sources = np.insert(np.pad(self.basis.sources, ((0, 1), (0, 0), (0, 0))), -1, 0, axis=2)
        sources[-1, 0, -2] = 1
        return sources

    @cached_property
    def mixing(self) -> Floats:
        """(pairs, 2 channels, states and noises): where each channel's shocks enter."""
        return np.kron(self.sources, np.eye(self.channels)).astype(float)

    @cached_property
    def system(self) -> kalman.System:
        basis, channels = self.basis, self.channels
        keep = np.r_[basis.turn.real, basis.turn.real, basis.decay]
        if len(self.swing):
            keep = np.r_[keep, _swing_decay(self.timing[1])]
        size = len(keep) * channels
        entering = (self.shocks @ self.mixing).reshape(len(self.shocks), -1, size + channels)
        joint = self.mixing.reshape(-1, size + channels).T @ entering
        shocks = joint[:, :size, :size].copy()
        noise = joint[:, size:, size:] + NOISE_FLOOR * np.eye(channels)
        return kalman.System(keep.repeat(channels), basis.turn.imag.repeat(channels), shocks, noise)

    @cached_property
    def _transition(self) -> Floats:
        keep, swap, _, _ = self.system
        transition, turned = np.diag(keep), np.arange(len(swap))
        transition[turned, turned + len(swap)], transition[turned + len(swap), turned] = swap, -swap
        return transition

    @cached_property
    def _prior(self) -> Floats:
        doubt, power = self.system.shocks.mean(axis=0), self._transition
        for _ in range(14):
            doubt, power = doubt + power @ doubt @ power.T, power @ power
        return doubt + np.diag(_UNKNOWN_LEVEL * (self.system.keep == 1))

    def cycle(self, clock: Floats) -> Floats:
        return look_up(self.profile, clock - self.timing[0])

    def _readout(self, clock: Floats) -> Floats:
        fixed = np.tile(self.basis.readout.repeat(self.channels), (len(clock), 1))
        if not len(self.swing):
            return fixed
        return np.hstack([fixed, look_up(self.swing, clock - self.timing[0])])

    def inputs(self, values: Floats, clock: Floats) -> kalman.Inputs:
        since = clock - self.timing[0]
        shock_scale = np.ones((len(clock), len(self.system.keep) // self.channels, self.channels))
        shock_scale[:, : len(self.basis.readout)] = look_up(self.shock_scale, since)[:, None]
        return kalman.Inputs(
            np.ascontiguousarray(values - self.cycle(clock)),
            self._readout(clock),
            shock_scale.reshape(len(clock), len(self.system.keep)),
            np.ascontiguousarray(look_up(self.noise_scale, since)),
            ((since + 0.5) * (len(self.shocks) / DAY) // 1).astype(np.int64) % len(self.shocks),
        )

    def start(self) -> tuple[Floats, Floats]:
        return np.zeros(len(self.system.keep)), self._prior.copy()

    def _blocks(self, slots: int) -> list[slice]:
        return blocks(slots, _STORED_NUMBERS // ((self.channels + 4) * len(self.system.keep)))

    def _filter(
        self, values: Floats, clock: Floats, state: Floats, doubt: Floats
    ) -> kalman.Filtered:
        return kalman.run_filter(self.system, self.inputs(values, clock), state, doubt)

    def smooth(self, values: Floats, clock: Floats, variances: bool = True) -> Smoothed:
        """Every cell, given all readings. Long runs are filtered twice, to bound the memory."""
        slots = len(values)
        # All parts but the last are filtered twice, so the last is a full one.
        parts = [slice(slots - part.stop, slots - part.start) for part in self._blocks(slots)[::-1]]
        starts = [self.start()]
        for part in parts[:-1]:
            starts.append((starts[-1][0].copy(), starts[-1][1].copy()))
            self._filter(values[part], clock[part], *starts[-1])
        out = Smoothed(*np.zeros((3, *values.shape)))
        pull, insight = map(np.zeros_like, starts[0])
        for part, start in zip(parts[::-1], starts[::-1]):
            inputs = self.inputs(values[part], clock[part])
            past = kalman.run_filter(self.system, inputs, *start)
            means, _ = kalman.smooth_means(self.system, inputs, past, pull)
            out.mean[part] = means + self.cycle(clock[part])
            out.surprise[part] = past.surprise(inputs.readings)
            if variances:
                out.variance[part] = kalman.smooth_variances(
                    self.system, inputs, past, insight, np.empty((0, 0, 0))
                )
        return out

    def forecast(
        self, values: Floats, clock: Floats, starts: Ints, lengths: Ints
    ) -> list[tuple[Floats, Floats]]:
        """Mean and variance of the slots from each of the rising `starts`, given earlier slots."""
        state, doubt = self.start()
        forecasts, done = [], 0
        for start, length in zip(starts, lengths):
            for part in self._blocks(start - done):
                self._filter(values[done:][part], clock[done:][part], state, doubt)
            done, ahead, unread = start, clock[start : start + length], (state.copy(), doubt.copy())
            mean, variance = np.full((2, length, self.channels), np.nan)
            for part in self._blocks(length):
                blind = self._filter(mean[part], ahead[part], *unread)
                mean[part], variance[part] = blind.mean, np.einsum("tii->ti", blind.covariance)
            forecasts.append((mean + self.cycle(ahead), variance))
        return forecasts

    def paths(self, values: Floats, clock: Floats, starts: Ints, length: int) -> Floats:
        """The means of `forecast` for many starts at once: (starts, length, channels)."""
        start = self.start()
        parts = self._blocks(starts.max())
        states = np.concatenate([self._filter(values[p], clock[p], *start).state for p in parts])
        states, readout, means = states[starts - 1], self._readout(clock), []
        for step in range(length):
            states = states @ self._transition.T
            read = states * readout[starts + step]
            means.append(read.reshape(len(starts), -1, self.channels).sum(axis=1))
        return np.stack(means, axis=1) + self.cycle(clock)[starts[:, None] + np.arange(length)]

    def simulate(self, clock: Floats, random: np.random.Generator) -> Floats:
        """A record that the model might have made, without its mean daily profile."""
        inputs = self.inputs(np.zeros((len(clock), self.channels)), clock)
        draws = np.empty((len(clock), self.mixing.shape[-1]))
        for watch, roots in enumerate(matrix_power(self.shocks, 0.5) @ self.mixing):
            roots, own = np.concatenate(roots), np.flatnonzero(inputs.watch == watch)
            draws[own] = random.standard_normal((len(own), len(roots))) @ roots
        states = draws[:, : -self.channels] * inputs.shock_scale
        kalman.accumulate(self.system, states)
        signal = (states * inputs.readout).reshape(len(clock), -1, self.channels).sum(axis=1)
        return signal + draws[:, -self.channels :] * inputs.noise_scale

    def source_spectra(self, frequency: Floats) -> Floats:
        """(frequencies, pairs, channels): the power that each pair gives each first difference."""
        response = self.basis.response(frequency)
        all_day = self.shocks[:, : response.shape[1]].mean(axis=0)
        by_pair = all_day.reshape(-1, 2, self.channels, 2, self.channels)
        own = np.einsum("qaibi->qabi", by_pair)
        power = np.einsum("fqa,fqb,qabi->fqi", response, response.conj(), own, optimize=True)
        return np.maximum(power.real, 1e-300)
