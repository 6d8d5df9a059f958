"""Which ensemble fills which gaps: one fitted on the spot, or a bundle's while it still fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bridgefill.bundle.bundle import Bundle
from bridgefill.forecast.methods import parse_methods
from bridgefill.record import Bools, Floats, Gaps
from bridgefill.recovery import drift, policy
from bridgefill.recovery.ensemble import Ensemble
from bridgefill.recovery.eras import eras
from bridgefill.recovery.outcome import Outcome
from bridgefill.recovery.view import View
from bridgefill.settings import Settings

# Slots on each side of its gaps from which a stand-in for a bundle learns. More would fill a
# little better, and slow the nightly run.
_REFIT_CONTEXT = 3000
# A bundle that rejects more of a channel than this may itself be at fault.
_SUSPECT_SHARE = 0.005


class Job(NamedTuple):
    view: View
    gaps: Bools
    """Which of the outcome's gaps to fill there."""
    ensemble: Callable[[Gaps], Ensemble]
    """Given the gaps in the view's numbering. It is not called if all of them are left."""


def _fit(view: View, method: str, settings: Settings, gaps: Gaps) -> Ensemble:
    prepared = view.prepared
    if view.forward:  # the fit itself is made with hindsight
        prepared = prepared.preparation.apply(view.series)
    targets = np.unique(gaps.channel).tolist()
    return Ensemble.fit(
        view.series, targets, method, settings, gaps, view.forward, prepared=prepared
    )


def _stored(view: View, gaps: Bools) -> Job:
    ensemble = view.ensemble
    assert ensemble
    return Job(view, gaps, lambda _: ensemble)


class Fresh(NamedTuple):
    """Without a bundle, each grid has an ensemble fitted to the whole of it."""

    views: list[View]
    method: str
    settings: Settings

    def screened(self) -> Iterator[tuple[View, list[int]]]:
        """Each view, and the channels on which its screen has the say."""
        return ((view, view.channels) for view in self.views)

    def jobs(self, outcome: Outcome, wanted: Bools) -> Iterator[Job]:
        for view in self.views:
            yield Job(view, wanted, partial(_fit, view, self.method, self.settings))


class FromBundle:
    """What a bundle does not know, or no longer fits, is fitted on the spot."""

    def __init__(self, views: list[View], bundle: Bundle, settings: Settings) -> None:
        self.bundle, self.settings = bundle, settings
        self.views = [(view, view.through(bundle)) for view in views]
        # Training a network takes minutes, which nobody who gave a bundle expects to wait.
        slow = any(method.traits.slow for method in parse_methods(bundle.method))
        self.method = "auto" if slow else bundle.method

    def screened(self) -> Iterator[tuple[View, list[int]]]:
        """A bundle that no longer fits would take sound readings for faults, so it is checked
        wherever it finds many."""
        for view, served in self.views:
            rest = set(view.channels)
            for each in served:
                found = each.prepared.screened.faults
                suspects = Gaps.of([(f.channel, f.start, f.stop) for f in found])
                cells = np.bincount(suspects.channel, suspects.length, len(each.names))
                suspects = suspects[cells[suspects.channel] > _SUSPECT_SHARE * len(each.series)]
                suspects = suspects[np.isin(suspects.channel, each.column[each.channels])]
                misfits = suspects.channel[_misfit(each, suspects) > 0]
                sound = [c for c in each.channels if each.column[c] not in misfits]
                rest -= set(sound)
                yield each, sound
            if rest:
                yield view, sorted(rest)

    def jobs(self, outcome: Outcome, wanted: Bools) -> Iterator[Job]:
        for view, served in self.views:
            neighbours = np.isin(outcome.gaps.channel, self._only_neighbours(view))
            outcome.leave(neighbours, policy.NOT_IN_BUNDLE)
            for era, own in eras(view, outcome, wanted):
                stored = served if era is view else era.through(self.bundle)
                yield from self._jobs(era, stored, outcome, own & outcome.standing)

    def _jobs(self, view: View, served: list[View], outcome: Outcome, rest: Bools) -> Iterator[Job]:
        gaps = outcome.gaps
        for each in served:
            pieces = each.pieces(gaps, rest)
            factors = _misfit(each, pieces.gaps)
            for channel, factor in zip(pieces.gaps.channel[factors > 0], factors[factors > 0]):
                name = each.names[channel]
                outcome.misfit[name] = max(outcome.misfit.get(name, 0), float(factor))
            fitting = np.isin(np.arange(len(gaps)), pieces.which[factors == 0])
            rest = rest & ~fitting
            yield _stored(each, fitting)
        for channel in np.unique(gaps.channel[view.pieces(gaps, rest).which]):
            if (note := self._note(view.names[channel], outcome)) not in outcome.notes:
                outcome.notes.append(note)
        yield from (self._on_the_past if view.forward else self._on_the_spot)(view, outcome, rest)

    def _only_neighbours(self, view: View) -> list[int]:
        """The channels that `train --channel` left out, and those of `train --with`."""
        names = set(self.bundle.channels) - set(self.bundle.fills)
        return [channel for channel in view.channels if view.names[channel] in names]

    def _note(self, name: str, outcome: Outcome) -> str:
        why = (
            f"the bundle no longer fits {name}"
            if name in outcome.misfit
            else f"the bundle has no model of {name} at its interval"
        )
        return f"{why}, so one was fitted on the spot; train the bundle again"

    def _on_the_spot(self, view: View, outcome: Outcome, wanted: Bools) -> Iterator[Job]:
        gaps = view.pieces(outcome.gaps, wanted).gaps
        if len(gaps):
            context = max(_REFIT_CONTEXT, 5 * gaps.length.max())
            window = view[max(0, gaps.start.min() - context) : gaps.stop.max() + context]
            yield Job(window, wanted, partial(_fit, window, self.method, self.settings))

    def _on_the_past(self, view: View, outcome: Outcome, wanted: Bools) -> Iterator[Job]:
        """With a bundle, nothing after a gap's start may matter, not even to the fit."""
        pieces = view.pieces(outcome.gaps, wanted)
        read_before = np.cumsum(~np.isnan(view.series.values), axis=0)
        too_early = 5 * pieces.gaps.length > read_before[pieces.gaps.start, pieces.gaps.channel]
        outcome.leave(pieces.which[too_early], policy.TOO_LITTLE_PAST)
        gaps, which = pieces.gaps[~too_early], pieces.which[~too_early]
        for group in drift.groups(gaps, forward=True):
            start, stop = gaps.start[group].min(), gaps.stop[group].max()
            first = max(0, start - _REFIT_CONTEXT)
            past = view.series[first:start]
            ensemble = Ensemble.fit(past, view.channels, self.method, self.settings)
            chosen = np.isin(np.arange(len(wanted)), which[group])
            yield _stored(replace(view[first:stop], ensemble=ensemble), chosen)


def _misfit(view: View, gaps: Gaps) -> Floats:
    assert view.ensemble
    return drift.misfit(view.ensemble, view.series, gaps, view.forward, view.trust)
