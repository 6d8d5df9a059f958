"""Columns that only spaces separate: where to cut them, and which name stands over which."""

from __future__ import annotations

import re
import statistics
from itertools import pairwise

import numpy as np

from bridgefill.record import Array, Bools, Ints

_SPACE = ord(" ")
_SAMPLED_LINES = 2000
_COMMENT_MARK = re.compile(r"^\s*(?:[%#!*;]+|//)")
_NAME = re.compile(r'"[^"]*"|\S+(?: [\[(][^\[\]()]*[\])](?!\S))?')
_NAME_WITH_SPACES = re.compile(r"\S+(?: \S+)*")


def _lines_of_readings(data: bytes, starts: Ints, stops: Ints) -> list[bytes]:
    """Lines from all over the file that have more digits than letters."""
    every = 1 + len(starts) // _SAMPLED_LINES
    lines = (data[a:b].rstrip(b"\r\0") for a, b in zip(starts[::every], stops[::every]))
    return [
        line
        for line in lines
        if len(re.findall(rb"\d", line)) > len(re.findall(rb"[A-Za-z]", line))
        and line.lstrip()[:1] not in b"%#!*;"
    ]


def _gutters(lines: list[bytes], words: int) -> list[int]:
    """Where a blank starts that runs down all the lines. None if the columns are not aligned."""
    length = statistics.mode(map(len, lines))
    usual = [line for line in lines if len(line.split()) == words or len(line) == length]
    width = max(map(len, usual))
    page = np.frombuffer(b"".join(line.ljust(width) for line in usual), np.uint8)
    # A stray line, such as a title with many digits, must not close a gutter.
    inked = (page.reshape(-1, width) != _SPACE).mean(axis=0) > 0.02
    gutters = np.flatnonzero(inked[:-1] & ~inked[1:]) + 1
    gutters = gutters[gutters < np.flatnonzero(inked)[-1]]
    return gutters.tolist() if len(gutters) >= words - 1 else []


def cuts(data: bytes, raw: Array, line_ends: Bools) -> tuple[Bools, bool, list[int]]:
    """The spaces that end a cell; whether spaces also pad cells; and the gutters, if any.

    Aligned columns are cut by position, so that a blank cell does not shift the ones after it.
    """
    stops = np.flatnonzero(line_ends)
    starts = np.r_[0, stops[:-1] + 1]
    lines, space = _lines_of_readings(data, starts, stops), raw == _SPACE
    words = statistics.mode(len(line.split()) for line in lines) if lines else 0
    # In a line that has all its cells, a second space cannot stand for an empty one.
    if not any(b"  " in b" " + line.rstrip() for line in lines if len(line.split()) == words):
        return space, False, []
    blank = space | line_ends | (raw == ord("\r")) | (raw == 0)
    word_ends = np.flatnonzero(~blank[:-1] & blank[1:]) + 1
    line = stops.searchsorted(word_ends)
    followed = np.r_[line[1:] == line[:-1], False]
    aligned = np.zeros(len(stops), bool)
    found = np.zeros(len(raw), bool)
    if gutters := _gutters(lines, words):
        places = starts[:, None] + gutters
        inside = places < (stops - (raw[stops - 1] == ord("\r")))[:, None]
        aligned = (space[np.where(inside, places, 0)] | ~inside).all(axis=1)
        found[places[inside & aligned[:, None]]] = True
    found[word_ends[followed & ~aligned[line]]] = True
    return found, True, gutters


def names_over(line: str, count: int, clocks: list[int], gutters: list[int]) -> list[str]:
    """A line of names or units, cut to fit `count` columns. A name may have spaces in it, and one
    name may stand over a date and the `clocks` columns that go with it."""
    line = _COMMENT_MARK.sub(lambda mark: " " * len(mark[0]), line)
    splits = [
        [name.strip('"') for name in pattern.findall(line)]
        for pattern in (_NAME, _NAME_WITH_SPACES, re.compile(r"\S+"))
    ]
    for names in splits:
        if 0 <= (unnamed := count - len(names)) <= len(clocks):
            rest, skipped = iter(names), clocks[len(clocks) - unnamed :]
            return ["" if column in skipped else next(rest) for column in range(count)]
    if not gutters:
        return splits[0]
    edges = [0, *gutters, max(len(line), gutters[-1])]
    words = [((word.start() + word.end()) // 2, word[0]) for word in re.finditer(r"\S+", line)]
    return [" ".join(w for at, w in words if left <= at < right) for left, right in pairwise(edges)]
