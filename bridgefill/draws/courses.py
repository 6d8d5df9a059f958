"""Turn an ensemble's fills into possible courses of the same gaps."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from bridgefill.draws.donors import Donors
from bridgefill.draws.paths import forecast_paths, interpolation_paths
from bridgefill.draws.resolution import Resolution
from bridgefill.draws.spread import LEVEL, to_interval
from bridgefill.draws.textures import autoregression_among, learn_textures
from bridgefill.forecast.base import Predictor
from bridgefill.record import Bools, Floats, Gaps, Series, nearest_readings
from bridgefill.recovery.ensemble import Ensemble, Filled
from bridgefill.recovery.preparation import Prepared
from bridgefill.threads import single_threaded_blas

# Draws are made, and brought to the interval, so many at a time. So asking for more of them does
# not change the first ones.
_BATCH = 20
# Donors come from this many slots on either side. More would cost memory, and be of other seasons.
_CONTEXT = 12_000
# Looking forward, what was learnt from the past serves until the past has grown by this factor.
_GROWTH = 1.5


def draw(
    ensemble: Ensemble,
    prepared: Prepared,
    gaps: Gaps,
    filled: Filled,
    forward: bool,
    count: int,
    seed: int,
) -> Floats:
    """(count, cells): courses round what the ensemble has `filled` in. NaN where it has not."""
    if not count:
        return np.empty((0, len(filled.value)))
    half_width = ensemble.calibration.half_width(filled.mean_error, LEVEL)
    courses = Courses(prepared, ensemble.candidates.values(), forward, seed)
    return courses.draw(gaps, filled.encoded, half_width, count)


@dataclass(frozen=True)
class Courses:
    prepared: Prepared
    predictors: Collection[Predictor]
    """Those that made the fills."""
    forward: bool
    seed: int

    def draw(self, gaps: Gaps, expected: Floats, half_width: Floats, count: int) -> Floats:
        """(count, cells) as the sensors would read them. The `expected` values are the predictors'
        own, not yet decoded, and the `half_width` is that of their 90% interval."""
        screened = self.prepared.screened
        courses = np.empty((count, len(expected)))
        for which, known in self._eras(gaps):
            cells, era = np.flatnonzero(which[gaps.owner]), gaps[which]
            with single_threaded_blas():
                errors, vibrating = self._errors(
                    era, np.nan_to_num(half_width[cells]), known, count
                )
                centre = self._centre(era, expected[cells], vibrating)
            drawn = screened.as_measured(era, centre) + errors
            courses[:, cells] = self._as_read(era, drawn, self.prepared.raw[known])
        return courses

    def _eras(self, gaps: Gaps) -> Iterator[tuple[Bools, slice]]:
        """Sets of gaps, each with the slots that its draws may learn from."""
        rest = np.ones(len(gaps), bool)
        while rest.any():
            start = int(gaps.start[rest].min())
            first = max(0, start - _CONTEXT)
            span = (_GROWTH - 1) * (start - first) if self.forward else 2 * _CONTEXT
            era = rest & (gaps.start <= start + span)
            rest = rest & ~era
            yield era, slice(first, start if self.forward else gaps.stop[era].max() + _CONTEXT)

    def _centre(self, gaps: Gaps, expected: Floats, vibrating: Bools) -> Floats:
        """A blend with methods that know nothing of modes damps them, and no error path would
        give that power back. So vibration is drawn round the autoregression's own fill."""
        centre = expected.copy()
        if vibrating.any() and (var := autoregression_among(self.predictors)):
            own = var.forecast(self.prepared.clean, gaps[vibrating], self.forward).superpose()
            cells = vibrating[gaps.owner]
            centre[cells] = np.where(np.isnan(own), expected[cells], own)
        return centre

    def _errors(
        self, gaps: Gaps, half_width: Floats, known: slice, count: int
    ) -> tuple[Floats, Bools]:
        """Also which gaps are of vibration."""
        series = self.prepared.clean[known.start : max(known.stop, gaps.start.max() + 1)]
        gaps = gaps.shifted(-known.start)
        learnt = self.prepared.clean[known] if self.forward else series.without(gaps)
        wanted, random = np.unique(gaps.channel).tolist(), self._random(series, gaps, 0)
        textures = learn_textures(learnt, wanted, self.predictors, self.seed, random)
        donors = Donors(series if self.forward else learnt, len(learnt))
        open_ended = np.ones(len(gaps), bool)
        if not self.forward:
            open_ended = nearest_readings(series.values, gaps)[1] == len(series)
        vibrating = np.isin(gaps.channel, [c for each in textures for c in each.vibrating])
        paths_of = forecast_paths if self.forward else interpolation_paths
        together = gaps.start if self.forward else np.zeros(len(gaps))

        batches = np.full((-(-count // _BATCH), _BATCH, len(half_width)), np.nan)
        for number, batch in enumerate(batches, 1):
            for which in (together == each for each in np.unique(together)):
                random, cells = self._random(series, gaps[which], number), which[gaps.owner]
                if textures:
                    batch[:, cells] = paths_of(textures, donors, gaps[which], _BATCH, random)
                # Of a channel that could not be modelled, only the interval tells anything.
                blank = cells & ~np.isfinite(batch).all(axis=0)
                batch[:, blank] = random.normal(0, half_width[blank] / 2, (_BATCH, blank.sum()))
            batch[:] = to_interval(batch, gaps, half_width, open_ended, vibrating)
        return batches.reshape(-1, len(half_width))[:count], vibrating

    def _as_read(self, gaps: Gaps, courses: Floats, measured: Series) -> Floats:
        """At each channel's resolution, and as its kind allows."""
        channels, decimals = gaps.cells[1], np.zeros(len(gaps.owner))
        for channel in np.unique(channels):
            own, resolution = channels == channel, Resolution.of(measured.values[:, channel])
            courses[:, own], decimals[own] = resolution.apply(courses[:, own]), resolution.decimals
        kinds = self.prepared.preparation.kinds
        courses = kinds.decode(self.prepared.raw, gaps, courses, self.forward)
        # Taking a turn off an angle leaves rounding error in its last digits.
        per_unit = 10 ** (decimals + 3)
        return np.round(courses * per_unit) / per_unit + 0.0

    def _random(self, series: Series, gaps: Gaps, stream: int) -> np.random.Generator:
        """The gaps' time is part of the seed, or every night's run would draw alike."""
        moment = series.clock[gaps.start.min()]
        return np.random.default_rng([self.seed, stream, int(moment.view(np.uint64))])
