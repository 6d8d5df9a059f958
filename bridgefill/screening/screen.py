"""Fit the models of a record's channels, and put its readings to each test in turn."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bridgefill.record import Array, Bools, Declared, Floats, Gaps, Series, runs
from bridgefill.screening import causal, drift, gradual
from bridgefill.screening.findings import Fault, Findings, Screened
from bridgefill.screening.held import Repeats, learn_repeats, stuck_runs
from bridgefill.screening.model import Alone, Track, daily_harmonics, fit_alone
from bridgefill.screening.witnesses import Together, Witnesses, fit_together
from bridgefill.screening.sudden import Search

# Slots that pass unjudged when a screen must learn as it goes.
_FIRST_FITTED = 64

Part = TypeVar("Part", Repeats, Alone, Together)


@dataclass(frozen=True)
class Screen:
    """What is normal for each channel. A bundle stores it, so later data cannot move it."""

    repeats: list[Repeats]
    alone: list[Alone]
    together: list[Together]

    @classmethod
    def fit(cls, series: Series) -> Screen:
        values = np.asfortranarray(np.where(series.out_of_range(), np.nan, series.values))
        repeats = [learn_repeats(signal[~np.isnan(signal)]) for signal in values.T]
        _stuck(series, values, repeats, [1.0] * len(repeats), True).correct(values)
        harmonics, alone = daily_harmonics(series), []
        levels = np.empty_like(values)
        for channel, signal in enumerate(values.T):
            if not _is_screened(series, channel):
                signal[:] = np.nan
            model, levels[:, channel] = fit_alone(signal, harmonics, series.day)
            signal[:] = (signal - harmonics @ model.cycle) / model.scale
            alone.append(model)
        return cls(repeats, alone, fit_together(values, levels, alone))

    def arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{field}": np.array(column)
            for name, parts in vars(self).items()
            for field, column in zip(parts[0]._fields, zip(*parts))
        }

    @classmethod
    def restore(cls, arrays: Mapping[str, Array]) -> Screen:
        def parts(name: str, part: type[Part]) -> list[Part]:
            return [part(*row) for row in zip(*(arrays[f"{name}.{f}"] for f in part._fields))]

        return cls(parts("repeats", Repeats), parts("alone", Alone), parts("together", Together))

    def apply(
        self, series: Series, hindsight: bool = True, trust: Collection[str] = ()
    ) -> Screened:
        """Without `hindsight`, each reading is judged on earlier ones alone. The families of fault
        in `trust` are taken for the structure's real behaviour."""
        work = _Work(self, series)
        work.note(_out_of_range(series))
        if "stuck" not in trust:
            spacings = [model.spacing for model in self.alone]
            work.note(_stuck(series, work.values, self.repeats, spacings, hindsight))
        spikes, steps = "spikes" not in trust, "steps" not in trust
        (work.look_both_ways if hindsight else work.look_back)(spikes, steps)
        clean = replace(series, values=np.ascontiguousarray(work.values))
        return Screened(clean, series, work.found, hindsight)


def screen_unfitted(series: Series, hindsight: bool, trust: Collection[str]) -> Screened:
    """Screen a record by what is learnt from itself. Without `hindsight` the screen must not be
    fitted to later readings either, so each stretch is judged by one fitted to all before it."""
    if hindsight:
        return Screen.fit(series).apply(series, True, trust)
    found, known = _out_of_range(series), _FIRST_FITTED
    values = np.array(series.values)
    while known < len(series):
        later = Screen.fit(series[:known]).apply(series[: 2 * known], False, trust).findings
        found.extend(later.since(known))
        known *= 2
    found.faults = sorted(set(found.faults))
    found.correct(values)
    return Screened(replace(series, values=values), series, found, False)


class _Work:
    """One record as it is being screened."""

    def __init__(self, screen: Screen, series: Series) -> None:
        self.screen, self.series, self.found = screen, series, Findings()
        self.values = np.array(series.values, order="F")
        self.harmonics = daily_harmonics(series)
        self.channels = [
            channel
            for channel, model in enumerate(screen.alone)
            if not np.isnan(model.scale) and _is_screened(series, channel)
        ]
        self.levels = np.full(self.values.shape, np.nan, order="F")
        self.unrest = np.zeros(self.values.shape, order="F")

    def note(self, found: Findings) -> None:
        found.correct(self.values)
        self.found.extend(found)

    def track(self, channel: int, values: Floats | None = None) -> Track:
        signal = (self.values if values is None else values)[:, channel]
        return Track.of(signal, self.harmonics, self.screen.alone[channel])

    def witnesses(self, channel: int) -> Witnesses:
        together = self.screen.together[channel]
        return Witnesses(channel, self.screen.alone, together, self.levels, self.unrest)

    def look_back(self, spikes: bool, steps: bool) -> None:
        testimony = _without_codes(self.values)
        for channel in self.channels:
            if len((track := self.track(channel, testimony)).slots):
                self.unrest[track.slots, channel] = np.abs(causal.jump_t(track))
        tracks = {channel: self.track(channel) for channel in self.channels}
        tracks = {channel: track for channel, track in tracks.items() if len(track.slots)}
        for channel, track in tracks.items():
            rezeros = self.series.rezeros(channel)
            found = causal.follow(channel, track, self.witnesses(channel), rezeros, spikes, steps)
            self.note(found)

    def look_both_ways(self, spikes: bool, steps: bool) -> None:
        length, testimony = len(self.values), _without_codes(self.values)
        for channel in self.channels:
            if len((track := self.track(channel, testimony)).slots):
                self.unrest[track.slots, channel] = np.abs(track.shocks().step_t[:-1])
                self.levels[:, channel] = track.levels(length)
        for channel in self.channels if spikes else ():
            track = self.track(channel)
            gaps = self.after_a_gap(channel, track)
            self.note(gradual.noisy_spells(channel, track, gaps, self.witnesses(channel)))
        # A first search clears the witnesses of their own faults; the second gives the verdict.
        draft, unspiked = self.values.copy(order="F"), self.values.copy(order="F")
        for channel in self.channels:
            found = self.search(channel, spikes, steps)
            if found.faults or found.shifts:
                found.correct(draft)
                Findings(found.faults).correct(unspiked)
                self.levels[:, channel] = self.track(channel, draft).levels(length)
        if spikes:
            drifts = Findings()
            for channel in self.channels:
                track = self.track(channel, unspiked)
                hidden = np.isnan(unspiked[:, channel]) & ~np.isnan(self.series.values[:, channel])
                gaps = self.after_a_gap(channel, track)
                drifts.faults += drift.excursions(channel, track, gaps, hidden, self.witnesses(channel))
            drifts.correct(self.levels)
            gaps = Gaps.find(np.isnan(self.levels) & np.isnan(self.series.values))
            gaps = gaps[(gaps.start > 0) & (gaps.stop < length) & (gaps.length > 5)]
            for channel in self.channels:
                witnesses = self.witnesses(channel)
                theirs = gaps[np.isin(gaps.channel, witnesses.channels)]
                track, level = self.track(channel, draft), self.levels[:, channel]
                drifts.faults += drift.departures(channel, track, level, theirs, witnesses)
            drifts.correct(self.levels)
            self.note(drifts)
        for channel in self.channels:
            found = self.search(channel, spikes, steps)
            stepped = [fault for fault in found.faults if fault.kind == "step"]
            scale = self.screen.alone[channel].scale
            if units := gradual.other_units(channel, self.values[:, channel], scale, stepped):
                self.note(Findings(units))
                found = self.search(channel, spikes, steps)
            self.note(found)

    def gap_before(self, channel: int) -> Bools:
        return _gap_before(self.series.values[:, channel], self.screen.alone[channel].spacing)

    def after_a_gap(self, channel: int, track: Track) -> Bools:
        return np.diff(np.cumsum(self.gap_before(channel))[track.slots], prepend=0) > 0

    def search(self, channel: int, spikes: bool, steps: bool) -> Findings:
        gaps = self.gap_before(channel)
        witnesses, rezeros = self.witnesses(channel), self.series.rezeros(channel)
        return Search(channel, self.track(channel), witnesses, gaps, rezeros, round(self.series.day)).run(spikes, steps)


def _is_screened(series: Series, channel: int) -> bool:
    """Amounts, totals and states hold their value and jump by nature."""
    return series.declared.get(channel, Declared()).kind in (None, "level", "angle")


def _without_codes(values: Floats) -> Floats:
    """A logger that fails writes one value in most channels at once. That confirms no event."""
    ordered, read = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
    same = values == ordered[np.arange(len(values)), read // 2, None]
    return np.where(same & (same.sum(axis=1) > np.maximum(read / 2, 1))[:, None], np.nan, values)


def _gap_before(signal: Floats, spacing: float) -> Bools:
    """For each slot, and one for the end, whether a gap ends there."""
    slots = np.r_[np.flatnonzero(~np.isnan(signal)), len(signal)]
    flags = np.zeros(len(signal) + 1, bool)
    flags[slots[1:][np.diff(slots) > 1.5 * spacing]] = True
    return flags


def _out_of_range(series: Series) -> Findings:
    outside, found = series.out_of_range(), Findings()
    for channel in series.declared:
        for start, stop in zip(*runs(outside[:, channel])):
            value = float(series.values[start, channel])
            found.faults.append(Fault(channel, int(start), int(stop), "range", value))
    return found


def _stuck(
    series: Series, values: Floats, repeats: list[Repeats], spacings: list[float], hindsight: bool
) -> Findings:
    found = Findings()
    for channel, signal in enumerate(values.T):
        slots = np.flatnonzero(~np.isnan(signal))
        if len(slots) and _is_screened(series, channel):
            gaps = _gap_before(signal, spacings[channel])[np.r_[slots, len(signal)]]
            for first, stop in stuck_runs(signal[slots], gaps, repeats[channel], hindsight):
                start, end = int(slots[first]), int(slots[stop - 1]) + 1
                found.faults.append(Fault(channel, start, end, "stuck", float(signal[start])))
    return found
