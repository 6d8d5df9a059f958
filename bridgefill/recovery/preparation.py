"""What happens to readings before any method sees them: kinds are encoded, and faults screened."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from bridgefill.channels.kinds import Kinds
from bridgefill.parts import Part
from bridgefill.record import Floats, Gaps, Series
from bridgefill.screening import Screen, Screened, out_of_range, screen_unfitted


class Prepared(NamedTuple):
    """A series as the methods see it, and the way back to the sensor's own terms."""

    raw: Series
    screened: Screened
    preparation: Preparation

    @property
    def clean(self) -> Series:
        return self.screened.series

    def interval(self, gaps: Gaps, value: Floats, half_width: Floats, forward: bool) -> Floats:
        """(3, cells): value, lower and upper, on the sensor's own zero and within its bounds."""
        value = self.screened.as_measured(gaps, value)
        lower, upper = value - half_width, value + half_width
        return self.preparation.kinds.interval(self.raw, gaps, value, lower, upper, forward)


@dataclass(frozen=True)
class Preparation:
    kinds: Kinds
    screen: Screen | None
    """None in a bundle of format 1 or 2: each record is then screened by its own readings."""
    trust: tuple[str, ...]
    """The kinds of fault that are taken for the structure's real behaviour."""

    @classmethod
    def fit(cls, series: Series, trust: Collection[str]) -> Preparation:
        kinds = Kinds.recognise(series)
        return cls(kinds, Screen.fit(kinds.encode(series)), tuple(trust))

    def apply(self, series: Series, forward: bool = False, trust: Collection[str] = ()) -> Prepared:
        screen = self.screen.apply if self.screen else screen_unfitted
        screened = screen(self.kinds.encode(series), not forward, {*self.trust, *trust})
        # Encoding drops an angle's or a total's readings outside its range. They are faults too.
        screened.findings.faults += out_of_range(series)
        return Prepared(series, screened, self)

    def store(self) -> dict[str, Part]:
        screen = self.screen.arrays() if self.screen else {}
        return {
            "kinds": Part("kinds", 1, {}, self.kinds.arrays()),
            "screen": Part("screen", 1, {"trust": self.trust}, screen),
        }

    @classmethod
    def restore(cls, parts: dict[str, Part]) -> Preparation:
        kinds, stored = Kinds.restore(parts["kinds"].require(1).arrays), parts["screen"].require(1)
        screen = Screen.restore(stored.arrays) if stored.arrays else None
        return cls(kinds, screen, tuple(stored.settings["trust"]))
