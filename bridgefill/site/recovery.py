"""Fill files of a site from all that the site knows."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bridgefill.bundle.bundle import Bundle
from bridgefill.errors import InputError
from bridgefill.lengths import samples
from bridgefill.record import Bools, Gaps, same_step
from bridgefill.recovery import policy
from bridgefill.recovery.options import RecoverOptions
from bridgefill.recovery.outcome import Outcome
from bridgefill.recovery.recover import recover_record
from bridgefill.settings import Settings
from bridgefill.site.joining import Joined
from bridgefill.site.member import Member
from bridgefill.site.result import Accountant, Result
from bridgefill.site.site import Site
from bridgefill.site.source import Source
from bridgefill.site.windows import CONTEXT, CONTEXT_WITH_A_BUNDLE, Plan, Window, join

# Fewer readings than this may all happen to be round.
_FEWEST_EXAMPLES = 10


@dataclass
class Recoverer:
    site: Site
    options: RecoverOptions
    settings: Settings
    bundle: Bundle | None = None

    def __post_init__(self) -> None:
        if self.bundle and self.options.method:
            raise InputError("give --model or --method, not both: a bundle has its method")
        if self.options.max_gap:
            samples(self.options.max_gap, 1)  # a typo is refused even where there is no gap
        context = CONTEXT_WITH_A_BUNDLE if self.bundle else CONTEXT
        self.plan = Plan(self.site, self.options.max_gap, context)

    def results(self, window: Window) -> Iterator[tuple[Member, Result]]:
        options = self.options
        for joined in join(self.site, window, options.direction == "forward", options.until):
            record, editable = joined.record, np.zeros_like(joined.empty)
            for member, (_, slots, columns, own) in joined.places.items():
                editable[np.ix_(slots, columns)] |= own & self.site.picked(member, options.channel)
            bundle, barred = self._bundle_for(joined), dict(record.barred)
            barred[self._too_long] = self._running_on(window, joined)
            # The names have been matched already, and the site's may differ from the user's.
            asked = replace(options, channel=())
            outcome = recover_record(
                record, joined.empty, editable, barred, asked, self.settings, bundle
            )
            self._mind_what_lies_outside(window, joined, outcome)
            if self.bundle and not bundle:
                outcome.notes.append(
                    "the bundle has nothing for this file's channels and interval, so they were "
                    "fitted on the spot"
                )
            method = bundle.method if bundle else options.method_name
            accountant = Accountant(record, editable, outcome, options, method)
            for member, place in joined.places.items():
                self._lend_spelling(member, place.source)
                yield member, accountant.result(*place)

    def everything(self, wanted: Collection[Member]) -> Iterator[tuple[Member, Result]]:
        for window in self.plan.windows(wanted):
            yield from self.results(window)

    @property
    def notes(self) -> list[str]:
        """On the site as a whole."""
        present = {name for names in set(self.site.names.values()) for name in names}
        used = set(self.bundle.channels) - set(self.bundle.fills) if self.bundle else set()
        lacking = ", ".join(sorted(used - present))
        note = f"the bundle was trained beside {lacking}, which no file has; see --with"
        return self.site.notes + [note] * bool(lacking)

    @property
    def _too_long(self) -> str:
        return policy.TOO_LONG if self.options.max_gap else policy.TOO_LONG_BY_DEFAULT

    def _lend_spelling(self, member: Member, source: Source) -> None:
        """A column that was out all day does not show how its numbers are written."""
        names, outline = self.site.names, member.outline
        for channel, name in enumerate(names[member]) if not outline.long_form else ():
            if outline.counts[channel] >= _FEWEST_EXAMPLES:
                continue
            presence = self.plan.feed_of[member].presence[name]
            times = presence.last[presence.counts >= _FEWEST_EXAMPLES]
            nearest = int(times[np.abs(times - outline.start).argmin()]) if len(times) else None
            for other in self.plan.feed_of[member].during(nearest, nearest) if nearest else ():
                if name in names[other]:
                    theirs = other.load().reading
                    column, _ = theirs.origins[names[other].index(name)]
                    own, _ = source.reading.origins[channel]
                    source.reading.table.spell_like(own, theirs.table, column)

    def _bundle_for(self, joined: Joined) -> Bundle | None:
        """A bundle that suits no file of the site is kept, so that it is refused."""
        if (bundle := self.bundle) is None:
            return None

        def suits(channels: Collection[str], steps: Collection[float]) -> bool:
            known = any(same_step(s, each.step) for s in steps for each in bundle.ensembles)
            return known and not set(bundle.fills).isdisjoint(channels)

        record = joined.record
        own = [name for name, due in zip(record.channels, joined.expected.T) if due.any()]
        if suits(own, [*joined.steps, *(stretch.step for stretch in record.stretches)]):
            return bundle
        files = {(self.site.names[m], m.outline.step) for m in self.plan.feed_of}
        return None if any(suits(names, [step]) for names, step in files) else bundle

    def _running_on(self, window: Window, joined: Joined) -> Gaps:
        """The last cell of each channel that goes on after the window. A window holds all of any
        gap that can be filled, so a gap in that cell is too long, however short it looks."""
        channels, cells = joined.record.channels, []
        for feed in window.clock:
            seen = max((m.outline.end for m in feed.during(window.start, window.end)), default=None)
            for name, presence in feed.presence.items():
                if seen is not None and presence.until > seen and name in channels:
                    due = np.flatnonzero(joined.expected[:, channels.index(name)])
                    cells += [(channels.index(name), slot, slot + 1) for slot in due[-1:]]
        return Gaps.of(cells)

    def _mind_what_lies_outside(self, window: Window, joined: Joined, outcome: Outcome) -> None:
        """A channel that has no reading in the window may have had some before it, or after."""
        gaps, record = outcome.gaps, joined.record
        unread: Bools = np.isin(outcome.reason, (policy.NO_READINGS, policy.NOT_YET_THERE))
        for feed in window.clock if unread.any() else ():
            for name, presence in feed.presence.items():
                if name in record.channels and len(presence.first):
                    own = unread & (gaps.channel == record.channels.index(name))
                    if presence.first.min() < record.times[0]:
                        outcome.reason[own] = self._too_long
                    elif presence.first.min() > record.times[-1]:
                        outcome.reason[own] = policy.NOT_YET_THERE
