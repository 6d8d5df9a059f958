"""The order in which one record's readings are put to each test."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from bridgefill.record import Declared, Floats, Gaps, Series
from bridgefill.screening import causal, drift, spells, steps, sudden
from bridgefill.screening.findings import Findings, Shift
from bridgefill.screening.model import Alone, Track, daily_harmonics, gaps_up_to
from bridgefill.screening.witnesses import Together, Witnesses
from bridgefill.threads import parallel_map

# While a witness is down for fewer slots than this, no channel can drift far.
_SHORTEST_DRIFT = 6
# In fewer slots, NumPy holds the interpreter lock for most of the time.
_WORTH_THREADS = 50_000


def is_screened(series: Series, channel: int) -> bool:
    """Amounts, totals and states hold their value and jump by nature."""
    return series.declared.get(channel, Declared()).kind in (None, "level", "angle")


class Examination:
    """A copy of a record, from which each finding is taken out as it is made."""

    def __init__(self, series: Series, alone: list[Alone], together: list[Together]) -> None:
        self.found, self.values = Findings(), np.array(series.values, order="F")
        self._series, self._alone, self._together = series, alone, together
        self._harmonics = daily_harmonics(series)
        screened = [c for c in range(len(alone)) if is_screened(series, c)]
        self._modelled = [c for c in screened if not np.isnan(alone[c].scale)]
        self._unmodelled = [c for c in screened if np.isnan(alone[c].scale)]
        self._gaps = {c: gaps_up_to(series.values[:, c], alone[c].spacing) for c in self._modelled}
        # What each channel can tell as a witness.
        self._levels = np.full(self.values.shape, np.nan, order="F")
        self._unrest = np.zeros(self.values.shape, order="F")

    def note(self, found: Findings) -> None:
        found.correct(self.values)
        self.found.extend(found)

    def look_back(self, find_spikes: bool, find_steps: bool) -> None:
        self._rezero_unmodelled(hindsight=False)
        for track in self._tracks(_without_codes(self.values)):
            self._unrest[track.slots, track.channel] = causal.jump_t(track)
        for track in self._tracks(self.values, fewest=1):
            witnesses, rezeros = self._witnesses(track.channel), self._series.rezeros(track.channel)
            self.note(causal.follow(track, witnesses, rezeros, find_spikes, find_steps))

    def look_both_ways(self, find_spikes: bool, find_steps: bool) -> None:
        self._rezero_unmodelled(hindsight=True)
        for channel in self._modelled if find_steps else ():
            self.note(spells.other_units(channel, self.values[:, channel], self._alone[channel]))
        for track in self._tracks(_without_codes(self.values)):
            self._unrest[track.slots, track.channel] = np.abs(track.shocks().step_t[:-1])
            self._levels[:, track.channel] = track.levels()
        for track in self._tracks(self.values) if find_spikes else ():
            self.note(spells.noisy_spells(track, self._witnesses(track.channel)))
        # A first search clears the witnesses of their own faults, and a second gives the verdict.
        draft, unspiked = self.values.copy(order="F"), self.values.copy(order="F")

        def search(track: Track) -> Findings:
            return self._shocks(track, find_spikes, find_steps)

        for channel, found in self._each(search, self.values):
            model = self._alone[channel]
            self.note(
                quiet := spells.shrunken(channel, self.values[:, channel], model, found.faults)
            )
            found.extend(quiet)
            found.correct(draft)
            Findings(found.faults).correct(unspiked)
            if found.faults or found.shifts:
                self._levels[:, channel] = self._track(draft, channel).levels()
        if find_spikes:
            self._hide_drifts(unspiked)
        for _, found in self._each(search, self.values):
            self.note(found)
        displaced = self.found.hidden(("spike", "drift"), self._series.values)
        for channel in np.flatnonzero(displaced.any(axis=0)).tolist():
            self.note(drift.tails(channel, self._series.values[:, channel], displaced[:, channel]))

    def _track(self, values: Floats, channel: int) -> Track:
        model, gaps = self._alone[channel], self._gaps[channel]
        return Track.of(channel, values[:, channel], self._harmonics, model, gaps)

    def _tracks(self, values: Floats, fewest: int = 2) -> Iterator[Track]:
        tracks = (self._track(values, channel) for channel in self._modelled)
        return (track for track in tracks if len(track.slots) >= fewest)

    def _each(
        self, test: Callable[[Track], Findings], values: Floats
    ) -> list[tuple[int, Findings]]:
        """Put every channel to a test that changes nothing, so that threads can share the work."""

        def run(channel: int) -> Findings:
            track = self._track(values, channel)
            return test(track) if len(track.slots) > 1 else Findings()

        spread = parallel_map if len(values) > _WORTH_THREADS else map
        return list(zip(self._modelled, spread(run, self._modelled)))

    def _witnesses(self, channel: int) -> Witnesses:
        return Witnesses(channel, self._alone, self._together[channel], self._levels, self._unrest)

    def _shocks(self, track: Track, find_spikes: bool, find_steps: bool) -> Findings:
        witnesses, rezeros = self._witnesses(track.channel), self._series.rezeros(track.channel)
        found, changes, jumps = sudden.search(track, witnesses, rezeros, find_spikes)
        found.extend(steps.declared_steps(changes, rezeros))
        if find_steps:
            found.extend(steps.found_steps(changes, jumps, rezeros, round(self._series.day)))
            found.extend(steps.doubtful_gaps(changes, rezeros, witnesses))
        return found

    def _hide_drifts(self, unspiked: Floats) -> None:
        """`unspiked` still has its steps, since a drift may end with one."""
        missing, found = np.isnan(self._series.values), Findings()
        hidden, day = np.isnan(unspiked) & ~missing, round(self._series.day)
        gaps = Gaps.find(missing)
        gaps = gaps[
            (gaps.start > 0) & (gaps.stop < len(missing)) & (gaps.length >= _SHORTEST_DRIFT)
        ]

        def while_reading(channel: int, witnesses: Witnesses) -> Gaps:
            """The witnesses' gaps in which a channel has none of its own."""
            theirs = gaps[np.isin(gaps.channel, witnesses.channels)]
            unread = np.cumsum(np.isnan(self._levels[:, channel]))
            return theirs[unread[theirs.stop] == unread[theirs.start - 1]]

        def excursions(track: Track) -> Findings:
            witnesses = self._witnesses(track.channel)
            faults = drift.excursions(track, hidden[:, track.channel], witnesses, day)
            theirs = while_reading(track.channel, witnesses) if faults else gaps
            return Findings([drift.widened(fault, theirs) for fault in faults])

        for _, each in self._each(excursions, unspiked):
            found.extend(each)
        found.correct(self._levels)
        for channel in self._modelled if len(gaps) else ():
            witnesses, level = self._witnesses(channel), self._levels[:, channel]
            theirs = while_reading(channel, witnesses)
            found.faults += drift.departures(
                channel, self._alone[channel], level, theirs, witnesses
            )
        found.correct(self._levels)
        self.note(found)

    def _rezero_unmodelled(self, hindsight: bool) -> None:
        """With too few readings for a model, a declared re-zeroing is the whole change there."""
        for channel in self._unmodelled:
            signal, rezeros = self.values[:, channel], self._series.rezeros(channel)
            slots, found = np.flatnonzero(~np.isnan(signal)), Findings()
            for after, slot in dict(zip(slots.searchsorted(rezeros), rezeros.tolist())).items():
                if 0 < after < len(slots):
                    size = float(signal[slots[after]] - signal[slots[after - 1]])
                    found.shifts.append(
                        Shift(channel, slot if hindsight else int(slots[after]), size)
                    )
            self.note(found)


def _without_codes(values: Floats) -> Floats:
    """A logger that fails writes one value in most channels at once. That confirms no event."""
    ordered, read = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
    same = values == ordered[np.arange(len(values)), read // 2, None]
    return np.where(same & (same.sum(axis=1) > np.maximum(read / 2, 1))[:, None], np.nan, values)
