"""The parameters of the state-space model, and the matrices that they stand for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bridgefill.cycle import look_up
from bridgefill.record import DAY, Floats, Ints
from bridgefill.statespace.kalman import System

COMPONENTS = ("noise", "short_memory", "daily", "trend")
# P[1] is what the disturbances build up over two to this power of slots.
_WARM_UP_DOUBLINGS = 14


@dataclass(frozen=True)
class Model:
    """Every field is an array, so that a bundle stores the model as it is.

    Shapes count the states of one channel. Tables have a row for each phase of the day, and are
    read between their rows. Shocks come in pairs, so that two channels can answer the same shock
    with a lag between them.
    """

    diagonal: Floats
    """(states): the diagonal of T. The oscillators' cosines come first, and then their sines."""
    rotation: Floats
    """(oscillators): how much of each one's sine turns into its cosine."""
    selection: Floats
    """(pairs, 2, states + 1): R, or where each shock enters. The last place is the noise."""
    covariances: Floats
    """(periods, pairs, 2 channels, 2 channels), of the shocks. The periods divide the day."""
    intercept: Floats
    """(phases, channels): d, the mean daily profile."""
    design: Floats
    """(phases, states, channels): Z."""
    state_scale: Floats
    """(phases, states, channels): the size of the shocks, relative to their covariances."""
    noise_scale: Floats
    """(phases, channels)."""
    origin: Floats
    """(1): the clock at phase zero."""
    noise_floor: Floats
    """(1): a variance added to H, which keeps F from being singular."""
    diffuse_variance: Floats
    """(states): added to P[1], for a level that could start anywhere."""
    pair_component: Ints
    state_component: Ints
    """Which of COMPONENTS each pair of shocks, and each state, belongs to."""

    @property
    def channels(self) -> int:
        return self.intercept.shape[1]

    @property
    def size(self) -> int:
        return len(self.diagonal) * self.channels

    @property
    def mixing(self) -> Floats:
        """(pairs, 2 channels, size + channels): R for all the channels at once."""
        return np.kron(self.selection, np.eye(self.channels)).astype(float)

    @property
    def transition(self) -> Floats:
        """T, written out."""
        own, turned = np.diag(self.diagonal), np.arange(len(self.rotation))
        own[turned, turned + len(turned)] = self.rotation
        own[turned + len(turned), turned] = -self.rotation
        return np.kron(own, np.eye(self.channels)).astype(float)

    @cached_property
    def _disturbance_covariances(self) -> tuple[Floats, Floats]:
        mixing, size = self.mixing, self.size
        entering = (self.covariances @ mixing).reshape(len(self.covariances), -1, mixing.shape[-1])
        joint = mixing.reshape(-1, mixing.shape[-1]).T @ entering
        noise = joint[:, size:, size:] + self.noise_floor * np.eye(self.channels)
        return joint[:, :size, :size].copy(), noise

    @cached_property
    def initial_covariance(self) -> Floats:
        covariance, power = self._disturbance_covariances[0].mean(axis=0), self.transition
        for _ in range(_WARM_UP_DOUBLINGS):
            covariance, power = covariance + power @ covariance @ power.T, power @ power
            power[np.abs(power) < 1e-100] = 0  # subnormal numbers are slow
        return covariance + np.diag(self.diffuse_variance.repeat(self.channels))

    def intercept_at(self, clock: Floats) -> Floats:
        return look_up(self.intercept, clock - self.origin)

    def system(self, clock: Floats) -> System:
        cyclic = max(map(len, (self.covariances, self.design, self.state_scale, self.noise_scale)))
        seconds, row = np.unique((clock - self.origin) % DAY * (cyclic > 1), return_inverse=True)
        periods = len(self.covariances)
        design, state_scale, noise_scale = (
            np.ascontiguousarray(look_up(table.reshape(len(table), -1), seconds))
            for table in (self.design, self.state_scale, self.noise_scale)
        )
        return System(
            self.diagonal.repeat(self.channels),
            self.rotation.repeat(self.channels),
            *self._disturbance_covariances,
            design,
            state_scale,
            noise_scale,
            # Half a second keeps a reading on the hour from falling into the hour before.
            ((seconds + 0.5) * (periods / DAY)).astype(np.int64) % periods,
            row.astype(np.int64),
        )
