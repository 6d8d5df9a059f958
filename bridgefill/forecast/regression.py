"""A regression on the live neighbours, fitted afresh around each gap.

    y[t] = b' x[t] + u[t],    u[t] = a[1] u[t-1] + ... + a[q] u[t-q] + e[t]

x holds the most alike channels at a few leads and lags, three exponential smoothings of each, and
daily harmonics. Rows count for less with their distance from the gap, so the fit follows links
that change with the season or the load. b and a are fitted in turn (Cochrane and Orcutt, 1949),
with less weight on outliers, and then u is interpolated across the gap.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np
from scipy.linalg import solve_banded

from bridgefill.autoregression.model import Autoregression, lagged
from bridgefill.forecast import var
from bridgefill.forecast.base import Forecast, Predictor, Task
from bridgefill.forecast.neighbours import likeness
from bridgefill.parts import Part
from bridgefill.record import DAY, Bools, Floats, Gaps, Ints, Series

_VERSION = 1
# More neighbours, lags or harmonics need a wider bandwidth to fit, and so follow changes less well.
_NEIGHBOURS = 12
# Rows where one of the best few neighbours was itself filled, from the target among others, make
# the link look tighter than it is. They count for this much.
_BEST_FEW, _FILLED_ROW = 3, 0.1


@dataclass(frozen=True)
class Shape:
    """It is fitted when it fills, so a bundle stores these in place of coefficients."""

    lags: int = 2
    smoothings: tuple[float, ...] = (4, 16, 64)
    """Their time constants, in slots."""
    harmonics: int = 3
    error_order: int = 10
    bandwidth: int = 300
    """Slots over which a row's weight falls by a factor of e."""
    ridge: float = 3.0
    """Imagined rows that say each coefficient is zero, if the regression explains nothing."""
    degrees_of_freedom: float = 4
    """Of the Student's t by which outliers are weighted."""

    @property
    def reach(self) -> int:
        """Rows further from a gap are left out."""
        return 3 * self.bandwidth


@dataclass(frozen=True)
class Regression(Predictor):
    pilot: var.Var
    """It stands in for a neighbour's own missing readings."""
    alike: Ints
    """(channels, few): each one's neighbours, the most alike first; -1 where there are no more."""
    shape: Shape

    def neighbours(self, channel: int) -> list[int]:
        return [other for other in self.alike[channel].tolist() if other >= 0]

    def forecast(self, series: Series, gaps: Gaps, forward: bool) -> Forecast:
        answers, shape = np.full((3, gaps.length.sum()), np.nan), self.shape
        for stretch in gaps.clusters(2 * shape.reach, 30 * shape.reach) if not forward else ():
            first = max(0, gaps.start[stretch].min() - shape.reach)
            part = series[first : gaps.stop[stretch].max() + shape.reach]
            completed, unknown = self.pilot.interpolate(part, variances=True)
            features = self._features(completed)
            harmonics, missing = self._harmonics(part.clock), np.isnan(part.values)
            for channel in np.unique(gaps.channel[stretch]):
                own = stretch[gaps.channel[stretch] == channel]
                for near in gaps[own].clusters(shape.bandwidth, shape.bandwidth):
                    some = gaps[own[near]].shifted(-first)
                    cells = gaps.cells_of(own[near])
                    answers[:, cells] = self._fill(features, harmonics, missing, unknown, some)
        (explained, memory, variance), scaling = answers, self.pilot.scaling
        parts = scaling.in_units(series, gaps, {"neighbours": explained, "short_memory": memory})
        return Forecast(parts, np.sqrt(variance) * scaling.scale[gaps.cells[1]])

    def _fill(
        self, features: Floats, harmonics: Floats, missing: Bools, unknown: Floats, gaps: Gaps
    ) -> Floats:
        """(3, cells): b' x, u and the variance, for one channel's gaps, which share a fit.

        `unknown` is the variance of what stands in for each `missing` reading.
        """
        channel, start, stop = gaps.channel[0], gaps.start.min(), gaps.stop.max()
        slots = np.arange(
            max(0, start - self.shape.reach), min(len(missing), stop + self.shape.reach)
        )
        window, at = slice(slots[0], slots[-1] + 1), gaps.cells[0] - slots[0]
        missing, target = missing[window], features[channel, 0, window]
        live = [c for c in self.neighbours(channel) if missing[at, c].mean() < 0.5]
        silent = np.full((3, len(at)), np.nan)
        if not live:
            return silent
        design = np.vstack([*features[live, :, window], harmonics[:, window], target])
        distance = np.maximum(np.maximum(start - slots, slots - stop), 0)
        weights = np.exp(-distance / self.shape.bandwidth)
        weights[missing[:, live[:_BEST_FEW]].any(axis=1)] *= _FILLED_ROW
        if not (fitted := _fit_locally(design, weights, missing[:, channel], self.shape)):
            return silent
        coefficients, autoregression = fitted
        regression = coefficients @ design[:-1]
        errors = np.where(missing[:, channel], np.nan, target - regression)
        first = max(0, at.min() - 3 * autoregression.order)
        filled = autoregression.interpolate(
            errors[first : at.max() + 3 * autoregression.order, None]
        )
        slopes = coefficients[:: features.shape[1]][: len(live)]
        inherited = unknown[window][at][:, live] @ slopes**2
        memory, variance = (column[at - first, 0] for column in filled)
        return np.array([regression[at], memory, variance + inherited])

    def _features(self, values: Floats) -> Floats:
        """(channels, features, slots). All but the value itself are measured from it, so that the
        ridge pulls towards a plain regression."""
        lags, slots = self.shape.lags, len(values)
        padded = np.pad(values.T, ((0, 0), (lags, lags)), mode="edge")
        others = [padded[:, lag : lag + slots] for lag in range(2 * lags + 1) if lag != lags]
        for memory in self.shape.smoothings:
            bands = np.array([[memory], [1 - memory]]).repeat(slots, axis=1)
            others.append((solve_banded((1, 0), bands, values - values[0]) + values[0]).T)
        return np.stack([values.T, *(other - values.T for other in others)], axis=1)

    def _harmonics(self, clock: Floats) -> Floats:
        """Rows of a design, with the constant last."""
        count = min(self.shape.harmonics, (len(self.pilot.profile) - 1) // 2)
        angles = 2 * np.pi / DAY * np.arange(1, count + 1)[:, None] * (clock % DAY)
        return np.vstack([np.sin(angles), np.cos(angles), np.ones(len(clock))])

    def store(self) -> Part:
        pilot = self.pilot.store()
        settings = pilot.settings | {"shape": asdict(self.shape)}
        return Part("regression", _VERSION, settings, pilot.arrays | {"alike": self.alike})


def _fit_locally(
    design: Floats, weights: Floats, unread: Bools, shape: Shape
) -> tuple[Floats, Autoregression] | None:
    """b and the model of u; or None if there are too few rows.

    `design` has a row for each feature, then the constant, and then the target. The features
    are centred in place.
    """
    order, slots, seen = shape.error_order, design.shape[1], np.r_[0, np.cumsum(unread)]
    weights = weights[order:] * (seen[order + 1 :] == seen[: -order - 1])
    if (rows := weights.sum()) < len(design):
        return None
    design[:-2] -= (design[:-2, order:] @ weights / rows)[:, None]
    whitener, trusted = np.array([1, -0.9]), weights
    for _ in range(2):
        # One long convolution is far quicker than one for each row. Its seams are cut off.
        white = np.convolve(design.ravel(), whitener)[: design.size].reshape(-1, slots)[:, order:]
        white *= np.sqrt(trusted)
        coefficients = _ridge(white @ white.T, shape.ridge / rows)
        errors = lagged((design[-1] - coefficients @ design[:-1])[:, None], order)
        products = errors.T @ (errors * trusted[:, None])
        gram = products[:-1, :-1] + (1e-6 * products[0, 0] + 1e-300) * np.eye(order)
        whitener = np.r_[1, -np.linalg.solve(gram, products[:-1, -1])[::-1]]
        squares = (errors @ whitener[::-1]) ** 2
        scale = shape.degrees_of_freedom * (squares @ trusted) / trusted.sum() + 1e-30
        trusted = weights / (1 + squares / scale)
    # What was fitted to these rows errs more on others (Akaike's final prediction error).
    variance = (squares @ weights) / rows * (1 + len(design) / rows) + 1e-20
    return coefficients, Autoregression(whitener[:, None, None] / np.sqrt(variance))


def _ridge(products: Floats, strength: float) -> Floats:
    """The coefficients of the last row on the others. The more they explain, the less is the
    penalty; the constant has none."""
    gram, right, unexplained = products[:-1, :-1], products[:-1, -1], 0.3
    for _ in range(2):
        penalty = np.r_[strength * unexplained * gram.diagonal()[:-1], 0] + 1e-12
        coefficients = np.linalg.solve(gram + np.diag(penalty), right)
        unexplained = max(1 - coefficients @ right / (products[-1, -1] + 1e-300), 1e-6)
    return coefficients


def fit(task: Task) -> Regression:
    pilot = task.pilot.model
    alike = likeness(task.series.values)
    modelled = np.isin(np.arange(len(alike)), pilot.channels)
    alike = np.where(np.outer(modelled, modelled) & ~np.eye(len(alike), dtype=bool), alike, -1)
    best = np.argsort(-alike, axis=1, kind="stable")[:, :_NEIGHBOURS]
    return Regression(pilot, np.where(np.take_along_axis(alike, best, 1) < 0, -1, best), Shape())


def restore(part: Part, device: str) -> Regression:
    shape = Shape(**part.require(_VERSION).settings["shape"])
    return Regression(var.restore(part, device), part.arrays["alike"], shape)
