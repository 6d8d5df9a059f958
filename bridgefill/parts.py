"""The form in which a bundle stores each thing that was fitted."""

from __future__ import annotations

from typing import Any, NamedTuple

from bridgefill.errors import InputError
from bridgefill.record import Array

Arrays = dict[str, Array]


class Part(NamedTuple):
    """All that a fitted thing needs in order to act, and nothing of how it was fitted."""

    kind: str
    version: int
    """Rises whenever the arrays or the settings come to mean something else."""
    settings: dict[str, Any]
    arrays: Arrays

    def require(self, version: int) -> Part:
        if self.version != version:
            raise self.unreadable()
        return self

    def unreadable(self) -> InputError:
        return InputError(
            f"the bundle holds a part that this bridgefill does not know ({self.kind}, version "
            f"{self.version}); upgrade bridgefill"
        )


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{key}": value for key, value in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {key[len(start) :]: value for key, value in arrays.items() if key.startswith(start)}
