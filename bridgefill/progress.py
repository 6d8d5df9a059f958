"""How the library tells whoever is watching that long work is under way."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class Watcher:
    """Says nothing. The command line installs one that talks."""

    def track(self, items: Collection[Item], label: str) -> Iterator[Item]:
        return iter(items)

    def note(self, message: str) -> None:
        """Hear a message that the user should see now."""


_watcher = Watcher()


def install(watcher: Watcher) -> None:
    global _watcher
    _watcher = watcher


def installed() -> Watcher:
    return _watcher


def track(items: Collection[Item], label: str) -> Iterator[Item]:
    return _watcher.track(items, label)


def note(message: str) -> None:
    _watcher.note(message)
