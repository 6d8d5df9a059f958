"""Settings of the methods. A field made with `option` is also a flag and a TOML key."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeVar

from bridgefill.errors import InputError

Group = TypeVar("Group")


def option(default: Any, help: str = "", **details: Any) -> Any:
    """A field with help text. `min` and `max` bound it; `metavar` and `flag` shape its flag."""
    return field(default=default, metadata={"help": help, **details})


def _at_least(default: Any, least: float, most: float = 100_000) -> Any:
    return field(default=default, metadata={"min": least, "max": most})


field_types: Callable[[Any], dict[str, Any]] = cache(typing.get_type_hints)


def _fits(value: Any, kind: Any) -> bool:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return value in arguments
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, argument) for argument in arguments)
    if origin is not None:
        return isinstance(value, list | tuple) and all(_fits(item, arguments[0]) for item in value)
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, int | float if kind is float else kind)


def _in_words(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in (types.UnionType, typing.Union):
        return " or ".join(_in_words(each) for each in arguments if each is not types.NoneType)
    if origin is not None:
        return f"a list, each item {_in_words(arguments[0])}"
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    return words.get(kind, kind.__name__)


def check(group: Any) -> None:
    """Refuse a field whose value is of the wrong type or out of bounds."""
    kinds = field_types(type(group))
    for item in dataclasses.fields(group):
        value, kind = getattr(group, item.name), kinds[item.name]
        if not _fits(value, kind):
            raise InputError(f"{item.name} takes {_in_words(kind)}, not {value!r}")
        low, high = item.metadata.get("min"), item.metadata.get("max", float("inf"))
        for number in value if isinstance(value, list | tuple) else [value]:
            if low is not None and number is not None and not low <= number <= high:
                raise InputError(f"{item.name} must be between {low} and {high}, not {number}")


def refuse_unknown(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in (name for name in names if name not in known):
        import difflib

        near = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"known here: {', '.join(known)}"
        raise InputError(f"unknown {what} {name!r}" + f"; {hint}" * (bool(near) or len(known) < 20))


def plain(value: Any, kind: Any) -> Any:
    """A value as its field holds it. In TOML, users leave out quotes and brackets."""
    listed = isinstance(value, list | tuple)
    if kind == tuple[str, ...]:
        return tuple(map(str, value if listed else [value]))
    if kind in (str, str | None) and (listed or type(value) is int):
        return ",".join(map(str, value if listed else [value]))
    return tuple(value) if listed else value


def build(kind: type[Group], table: Mapping[str, Any]) -> Group:
    """A settings group from a TOML or JSON table."""
    kinds = field_types(kind)
    refuse_unknown(table, kinds, "setting")
    values = {}
    for name, value in table.items():
        nested = dataclasses.is_dataclass(kinds[name]) and isinstance(value, Mapping)
        values[name] = build(kinds[name], value) if nested else plain(value, kinds[name])
    return kind(**values)


@dataclass(frozen=True)
class Checked:
    def __post_init__(self) -> None:
        check(self)


@dataclass(frozen=True)
class Decomposition(Checked):
    trials: int = option(100, "Noise realisations in EEMD, CEEMDAN and ICEEMDAN.", min=1, max=5000)
    sifts: int = option(
        0, "Sifts per mode; 0 sifts until the stopping rule holds.", min=0, max=5000
    )
    engine: Literal["numba", "emd-signal"] = option("numba", "Who computes EMD, EEMD and CEEMDAN.")
    vmd_modes: int = option(9, "Modes that VMD extracts.", min=1, max=64)
    noise: float = _at_least(0.2, 0, 10)
    vmd_alpha: float = _at_least(2000.0, 0, 1e9)
    vmd_tau: float = _at_least(0.0, 0, 2)
    vmd_tolerance: float = _at_least(1e-7, 0)
    vmd_iterations: int = _at_least(500, 1)
    context: int = _at_least(256, 16, 16_384)
    """Samples beside a gap that are decomposed."""
    ungrouped: int = _at_least(8, 2, 32)
    """Components of an EMD variant that is forecast without regrouping."""
    exact_sum: bool = True
    """Whether EEMD's residue takes up the error in the sum of its modes."""


@dataclass(frozen=True)
class Network(Checked):
    seq_len: int = _at_least(30, 4, 4096)
    label_len: int = _at_least(15, 1, 4096)
    lstm_sizes: tuple[int, ...] = _at_least((64, 128), 1, 2048)
    lstm_dropout: float = _at_least(0.0, 0, 0.95)
    gru_sizes: tuple[int, ...] = _at_least((128, 64, 32), 1, 2048)
    """Also the layers of the DNN."""
    gru_dropout: float = _at_least(0.2, 0, 0.95)
    cnn_filters: int = _at_least(64, 1, 2048)
    d_model: int = _at_least(128, 2, 2048)
    d_ff: int = _at_least(128, 1, 8192)
    n_heads: int = _at_least(8, 1, 64)
    e_layers: int = _at_least(2, 1, 12)
    d_layers: int = _at_least(1, 1, 12)
    factor: int = _at_least(5, 1)
    dropout: float = _at_least(0.05, 0, 0.95)
    time_encoding: Literal["day", "calendar"] | None = None
    """What the Informer is told of the time; by default the calendar only if `as_published`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.d_model % self.n_heads or self.d_model % 2:
            raise InputError(f"d_model ({self.d_model}) must be even and a multiple of n_heads")
        if self.label_len > self.seq_len:
            raise InputError(f"label_len ({self.label_len}) must not exceed seq_len")
        if not (self.lstm_sizes and self.gru_sizes):
            raise InputError("lstm_sizes and gru_sizes each need at least one layer")


@dataclass(frozen=True)
class Training(Checked):
    """Fields left at None take the value in the paper that the network comes from."""

    epochs: int | None = option(None, "Most epochs for a network [default: its paper's].", min=1)
    horizon: str = option("72", "Longest gap that a network forecasts in one go.", metavar="LENGTH")
    as_published: bool = option(False, "Train networks by the papers' own recipe, forward only.")
    smooth: bool = option(False, "Savitzky-Golay filter (11, 3) on a network's history.")
    learning_rate: float | None = _at_least(None, 0, 10)
    batch_size: int = _at_least(32, 2)
    validation: float = _at_least(0.2, 0.01, 0.9)
    decay_patience: int | None = _at_least(None, 1)
    stop_patience: int = _at_least(50, 1)
    max_windows: int = _at_least(20_000, 16, 1e9)
    bfloat16: bool = True
    """Whether training multiplies in bfloat16, on a CPU that has it."""


@dataclass(frozen=True)
class Settings(Checked):
    seed: int = option(0, "Seed of everything random.", min=0, max=2**32 - 1)
    device: Literal["auto", "cpu", "cuda"] = option("auto", "Where networks run.")
    chronos_model: str = option(
        "amazon/chronos-2", "Chronos-2 weights: a model hub name or a folder.", metavar="NAME"
    )
    trust: tuple[str, ...] = option(
        (), "Take 'steps', 'spikes' or 'stuck' for real behaviour, not faults.", metavar="FAULT"
    )
    training: Training = field(default_factory=Training)
    decomposition: Decomposition = field(default_factory=Decomposition)
    network: Network = field(default_factory=Network)

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := set(self.trust) - {"steps", "spikes", "stuck"}:
            raise InputError(f"--trust takes steps, spikes or stuck, not {unknown.pop()!r}")
