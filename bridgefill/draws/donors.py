"""Find the stretches of a record that are most like the one in a gap."""

from __future__ import annotations

import numpy as np

from bridgefill.record import DAY, Array, Floats, Ints, Series

# Each donor is the best of about this many stretches. With more, donors match the gap more closely
# and differ less from each other, so that their peaks less often bracket the true one.
_TRIED_PER_DONOR = 6
# What a mismatch costs, beside the mean squared log ratio of two stretches' unrest. Only the order
# of these matters much: above all, a donor must have been read.
_UNREAD_COST = 5.0
_UNKNOWN_UNREST_COST = 0.3
_REPEAT_COST = 0.1
_WEEKEND_COST = 0.1
_COST_PER_SQUARE_HOUR = 0.05
_FARTHEST_HOURS = 5
# Unrest is compared in five windows: well before a stretch, just before, during, just after and
# well after. The near ones are a quarter as long as the stretch, and the far ones as long.
_WINDOW_WEIGHTS = np.array([0.5, 1, 3, 1, 0.5])
_SHORTEST_WINDOW = 8


class Donors:
    """A channel's unrest is its mean absolute change from one reading to the next."""

    def __init__(self, series: Series, pool: int) -> None:
        """Only the first `pool` slots may serve as donors."""
        self.series, self.pool = series, pool
        change = np.abs(np.diff(series.values, axis=0, prepend=np.nan))
        self.change = _running_sum(np.nan_to_num(change))
        self.pairs = _running_sum(~np.isnan(change))
        self.unread = _running_sum(np.isnan(series.values))
        # Keeps the logarithm of a dead calm finite.
        self.floor = 0.05 * self.change[pool] / np.maximum(self.pairs[pool], 1) + 1e-300
        self.kinship = self._kinship()

    def choose(
        self,
        start: int,
        stop: int,
        out: Array,
        known: int,
        count: int,
        random: np.random.Generator,
    ) -> Ints:
        """(count, slots): those of `count` donors for the slots from `start` up to `stop`.

        `out` weighs the channels by how much of each is missing there. Nothing is looked at from
        slot `known` on.
        """
        length = stop - start
        first = self._candidates(start, length, count * _TRIED_PER_DONOR, random)
        out = out / max(out.sum(), 1e-300)
        unread = (self.unread[first + length] - self.unread[first]) @ out / length
        cost = _UNREAD_COST * unread + self._calendar_cost(start, first)
        cost += self._unrest_cost(start, stop, first - start, out, known)
        # A stretch that mostly repeats a better one would add little.
        repeats = (np.abs(first - first[:, None]) < length / 4) & (cost < cost[:, None])
        best = np.argsort(cost + _REPEAT_COST * repeats.sum(axis=1), kind="stable")[:count]
        return first[random.permutation(best), None] + np.arange(length)

    def _candidates(self, start: int, length: int, count: int, random: np.random.Generator) -> Ints:
        """Anywhere at random, and then most of them moved to about the same time of day."""
        last, day = self.pool - length, self.series.day
        anywhere = random.integers(0, last + 1, count)
        days = np.round((anywhere - start) / day) + random.normal(0, 1 / 24, count)
        aligned = start + np.round(days * day).astype(np.int64)
        usable = (aligned >= 0) & (aligned <= last) & (np.abs(days) > 0.5)
        return np.where(usable, aligned, anywhere)

    def _calendar_cost(self, start: int, first: Ints) -> Floats:
        days = (self.series.clock[0] + np.r_[start, first] * self.series.step) / DAY
        hours = 24 * ((days[1:] - days[0] + 0.5) % 1 - 0.5)
        weekend = (days - 2) % 7 < 2  # the clock's day 0 was a Thursday
        cost = _COST_PER_SQUARE_HOUR * np.minimum(hours**2, _FARTHEST_HOURS**2)
        return cost + _WEEKEND_COST * (weekend[1:] != weekend[0])

    def _unrest_cost(self, start: int, stop: int, shifts: Ints, out: Floats, known: int) -> Floats:
        near = max(_SHORTEST_WINDOW, (stop - start) // 4)
        apart = near * np.array([0, 1, 5])
        edges = np.clip(np.r_[start - apart[::-1], stop + apart], 0, known)
        own, read = self._unrest(edges)
        weights = _WINDOW_WEIGHTS[:, None] * np.minimum(read, 1) * (out @ self.kinship)
        theirs, their_read = self._unrest(np.clip(edges + shifts[:, None], 0, self.pool))
        squares = np.where(their_read > 0, (theirs - own) ** 2, _UNKNOWN_UNREST_COST)
        return squares.reshape(len(shifts), -1) @ weights.ravel() / max(weights.sum(), 1e-300)

    def _unrest(self, edges: Ints) -> tuple[Floats, Floats]:
        """Between each edge and the next: each channel's log unrest, and its share read."""
        pairs = np.diff(self.pairs[edges], axis=-2)
        mean = np.diff(self.change[edges], axis=-2) / np.maximum(pairs, 1)
        return np.log(mean + self.floor), pairs / np.maximum(np.diff(edges), 1)[..., None]

    def _kinship(self) -> Floats:
        """How much each channel's unrest tells of each other's: the fourth power of their
        correlation, so that many distant relatives do not outvote the channel itself."""
        unrest, read = self._unrest(np.arange(0, self.pool + 1, 3 * _SHORTEST_WINDOW))
        known = read > 0
        centred = (unrest - (unrest * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)) * known
        power = (centred**2).T @ known
        kinship = (centred.T @ centred) ** 2 / (power * power.T + 1e-300)
        np.fill_diagonal(kinship, 1)
        return kinship**2


def _running_sum(values: Array) -> Floats:
    return np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0, dtype=float)
