"""The first two stages of a pipeline, decompose and regroup, as one step."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from bridgefill.record import Floats, Ints
from bridgefill.settings import Decomposition, Settings, build
from bridgefill.threads import blocks

if TYPE_CHECKING:
    from bridgefill.regroup.rules import Rule

_SAMPLES_AT_ONCE = 50_000
# The first paper's Savitzky-Golay filter.
_FILTER_WINDOW, _FILTER_ORDER = 11, 3


def windows(signal: Floats, origins: Ints, length: int) -> Floats:
    """The `length` samples up to and including each origin. The first sample pads short ones."""
    return signal[np.maximum(origins[:, None] + np.arange(1 - length, 1), 0)]


@dataclass
class Splitter:
    """Splits signals into components that sum to them. Either stage may be None."""

    decompose: str | None
    regroup: str | None
    decomposition: Decomposition
    seed: int
    smooth: bool

    @classmethod
    def of(cls, decompose: str | None, regroup: str | None, settings: Settings) -> Splitter:
        return cls(decompose, regroup, settings.decomposition, settings.seed, False)

    def describe(self) -> dict[str, Any]:
        """For a bundle. The identity has no settings to go out of date."""
        own = {field.name: getattr(self, field.name) for field in fields(Splitter)}
        return own | {"decomposition": asdict(self.decomposition) if self.decompose else {}}

    @classmethod
    def restore(cls, about: dict[str, Any]) -> Splitter:
        built: dict[str, Any] = {"decomposition": build(Decomposition, about["decomposition"])}
        return cls(**about | built)

    @property
    def count(self) -> int:
        """Components that a forecaster gets: the same number for every signal."""
        if self.decompose is None:
            return 1
        if self.decompose == "ceemdan-vmd":
            return 5
        if self.regroup:
            return 3
        chosen = self.decomposition
        return chosen.vmd_modes + 1 if self.decompose == "vmd" else chosen.ungrouped

    def parts(self, signals: Floats, most: int | None = None) -> Floats:
        """Modes or groups of each row, fastest first: (rows, parts, samples)."""
        if self.decompose is None:
            return signals[:, None]
        if self.decompose == "ceemdan-vmd":
            primary = self._stage(signals, "ceemdan", self.regroup or "sampen")
            secondary = self._stage(primary[:, 0], "vmd", self.regroup or "sampen")
            return np.concatenate([secondary, primary[:, 1:]], axis=1)
        return self._stage(signals, self.decompose, self.regroup, most)

    def whole(self, signal: Floats) -> Floats:
        """Components of one stretch, decomposed in one piece: (count, samples)."""
        return self._components(signal[None])[0]

    def beside(self, signal: Floats, origins: Ints, length: int) -> Floats:
        """Components of the samples up to each origin: (origins, count, length).

        Each origin's history is decomposed by itself, so nothing after it is seen.
        """
        span = max(length, self.decomposition.context) if self.decompose else length
        return np.concatenate(
            [
                self._components(windows(signal, origins[block], span))[..., -length:].copy()
                for block in blocks(len(origins), max(1, _SAMPLES_AT_ONCE // span))
            ]
        )

    def _components(self, signals: Floats) -> Floats:
        return self._padded(self._filtered(signals))

    def _filtered(self, signals: Floats) -> Floats:
        if not self.smooth or signals.shape[-1] < _FILTER_WINDOW:
            return signals
        from scipy.signal import savgol_filter

        return savgol_filter(signals, _FILTER_WINDOW, _FILTER_ORDER)

    def _padded(self, signals: Floats) -> Floats:
        """`count` parts of each row: zeros stand in for the modes that it lacks."""
        parts = self.parts(signals, None if self.regroup else self.count - 1)
        lacking = self.count - parts.shape[1]
        return np.insert(parts, [parts.shape[1] - 1] * lacking, 0, axis=1) if lacking else parts

    def _rule(self, method: str, name: str) -> Rule:
        from bridgefill.regroup.rules import RULES

        return RULES[name]

    def _stage(
        self, signals: Floats, method: str, rule: str | None, most: int | None = None
    ) -> Floats:
        from bridgefill.decompose.modes import decompose
        from bridgefill.regroup.rules import regroup

        modes = decompose(signals, method, self.decomposition, self.seed, most)
        if rule is None:
            return modes
        labels = self._rule(method, rule)
        if method != "vmd":
            return np.array([regroup(row, labels) for row in modes])
        groups = np.array([regroup(row[1:], labels) for row in modes])
        groups[:, 0] += modes[:, 0]  # VMD's remainder joins the noisiest group
        return groups
