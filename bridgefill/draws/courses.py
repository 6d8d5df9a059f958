"""Turn an ensemble's fills into possible courses of the same gaps."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from bridgefill.draws.donors import Donors
from bridgefill.draws.paths import forecast_paths, interpolation_paths
from bridgefill.draws.peaks import with_habitual_peaks
from bridgefill.draws.resolution import at_resolution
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
    """(count, cells), as the sensors would read them, round what the ensemble has `filled` in."""
    courses = np.empty((count, len(filled.value)))
    if not count:
        return courses
    half_width = np.nan_to_num(ensemble.calibration.half_width(filled.mean_error, LEVEL))
    for which, known in _eras(gaps, forward):
        own, cells = gaps[which], which[gaps.owner]
        with single_threaded_blas():
            series = with_habitual_peaks(prepared.screened, known)
            era = _Era(series, own, known, ensemble.candidates.values(), forward, seed)
            centre = prepared.screened.as_measured(own, era.centre(filled.encoded[cells]))
            courses[:, cells] = centre + era.errors(half_width[cells], count)
    courses = prepared.preparation.kinds.decode(prepared.raw, gaps, courses, forward)
    courses = at_resolution(prepared.raw, gaps, courses, forward)
    return np.where(np.isnan(filled.value), np.nan, courses)


def _eras(gaps: Gaps, forward: bool) -> Iterator[tuple[Bools, slice]]:
    """Sets of gaps, each with the slots that its draws may learn from."""
    rest = np.ones(len(gaps), bool)
    while rest.any():
        start = int(gaps.start[rest].min())
        first = max(0, start - _CONTEXT)
        span = (_GROWTH - 1) * (start - first) if forward else 2 * _CONTEXT
        era = rest & (gaps.start <= start + span)
        rest = rest & ~era
        yield era, slice(first, start if forward else gaps.stop[era].max() + _CONTEXT)


class _Era:
    """Gaps that share their textures and their pool of donors."""

    def __init__(
        self,
        series: Series,
        gaps: Gaps,
        known: slice,
        predictors: Collection[Predictor],
        forward: bool,
        seed: int,
    ) -> None:
        self.gaps, self.forward, self.seed = gaps.shifted(-known.start), forward, seed
        if forward:  # each gap is matched by what precedes it, which may be later than the pool
            self.series, learnt = series[known.start : gaps.start.max() + 1], series[known]
        else:
            self.series = learnt = series[known].without(self.gaps)
        wanted, random = np.unique(gaps.channel).tolist(), self._random(self.gaps, 0)
        self.textures = learn_textures(learnt, wanted, predictors, seed, random)
        self.donors = Donors(self.series, len(learnt))
        self.vibration = {c: fill for each in self.textures for c, fill in each.vibration.items()}
        self.knows_modes = autoregression_among(predictors) is not None

    def centre(self, expected: Floats) -> Floats:
        """A blend with methods that know nothing of modes damps them, and no error path would
        give that power back. So vibration is drawn round the autoregression's part of the blend."""
        centre, (slots, channels) = expected.copy(), self.gaps.cells
        if self.knows_modes and not self.forward:
            for channel, fill in self.vibration.items():
                centre[channels == channel] = fill[slots[channels == channel]]
        return centre

    def errors(self, half_width: Floats, count: int) -> Floats:
        """(count, cells), given the half-width of the 90% interval."""
        gaps, values = self.gaps, self.series.values
        if self.forward:
            paths_of, together, open_ended = forecast_paths, gaps.start, np.ones(len(gaps), bool)
            pool = np.arange(len(gaps))  # or later gaps would have a say in earlier ones
        else:
            paths_of, together = interpolation_paths, np.zeros_like(gaps.start)
            pool = gaps.channel
            open_ended = nearest_readings(values, gaps)[1] == len(values)
        vibrating = np.isin(gaps.channel, list(self.vibration))
        batches = np.full((-(-count // _BATCH), _BATCH, len(half_width)), np.nan)
        for number, batch in enumerate(batches, 1):
            for which in (together == each for each in np.unique(together)):
                random, cells = self._random(gaps[which], number), np.flatnonzero(which[gaps.owner])
                if self.textures:
                    batch[:, cells] = paths_of(
                        self.textures, self.donors, gaps[which], _BATCH, random
                    )
                # Of a channel that could not be modelled, only the interval tells anything.
                blank = cells[~np.isfinite(batch[:, cells]).all(axis=0)]
                batch[:, blank] = random.normal(0, half_width[blank] / 2, (_BATCH, len(blank)))
            batch[:] = to_interval(batch, gaps, half_width, open_ended, vibrating, pool)
        return batches.reshape(-1, len(half_width))[:count]

    def _random(self, gaps: Gaps, stream: int) -> np.random.Generator:
        """The gaps' time is part of the seed, or every night's run would draw alike."""
        moment = self.series.clock[gaps.start.min()]
        return np.random.default_rng([self.seed, stream, int(moment.view(np.uint64))])
