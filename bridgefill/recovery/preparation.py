"""What happens to readings before any method sees them: kinds are encoded, and faults screened."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from bridgefill.channels.kinds import Kinds
from bridgefill.faults import Limits, Screened, measure_limits, screen
from bridgefill.parts import Part
from bridgefill.record import Floats, Gaps, Series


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
        value = value + self.screened.zero_of(gaps)[gaps.owner]
        lower, upper = value - half_width, value + half_width
        return self.preparation.kinds.interval(self.raw, gaps, value, lower, upper, forward)


@dataclass(frozen=True)
class Preparation:
    kinds: Kinds
    limits: Limits
    trust: tuple[str, ...]
    """The kinds of fault that are taken for the structure's real behaviour."""

    @classmethod
    def fit(cls, series: Series, trust: Collection[str]) -> Preparation:
        kinds = Kinds.recognise(series)
        return cls(kinds, measure_limits(kinds.encode(series)), tuple(trust))

    def apply(self, series: Series, forward: bool = False, trust: Collection[str] = ()) -> Prepared:
        encoded = self.kinds.encode(series)
        return Prepared(
            series, screen(encoded, self.limits, not forward, {*self.trust, *trust}), self
        )

    def store(self) -> dict[str, Part]:
        return {
            "kinds": Part("kinds", 1, {}, self.kinds.arrays()),
            "screen": Part("thresholds", 1, {"trust": self.trust}, self.limits._asdict()),
        }

    @classmethod
    def restore(cls, parts: dict[str, Part]) -> Preparation:
        kinds, stored = Kinds.restore(parts["kinds"].require(1).arrays), parts["screen"].require(1)
        return cls(kinds, Limits(**stored.arrays), tuple(stored.settings["trust"]))
