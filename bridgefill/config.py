"""A site's config file. Its keys are the flags' names, so one file serves every command."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bridgefill.batch.options import BatchOptions
from bridgefill.description import Description, within
from bridgefill.errors import InputError
from bridgefill.evaluation.options import BenchmarkOptions
from bridgefill.files.options import ReadOptions
from bridgefill.recovery.options import RecoverOptions, TrainOptions
from bridgefill.settings import Checked, Group, Settings, field_types, plain, refuse_unknown
from bridgefill.site.options import SiteOptions, WatchOptions

Config = str | Path | Mapping[str, Any]
"""A TOML file, or the dictionary that it would be read as."""

_GROUPS = (
    ReadOptions,
    RecoverOptions,
    TrainOptions,
    BenchmarkOptions,
    BatchOptions,
    Settings,
    SiteOptions,
    WatchOptions,
)


def _is_group(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Checked)


def leaves(group: Any) -> Iterator[tuple[dataclasses.Field[Any], Any]]:
    """The fields of a settings group and of the groups inside it, with their types."""
    for item in dataclasses.fields(group):
        kind = field_types(group)[item.name]
        yield from leaves(kind) if _is_group(kind) else [(item, kind)]


def _keys(*groups: Any) -> list[str]:
    return [item.name for group in groups for item, kind in leaves(group) if kind != Description]


def _flattened(loaded: Mapping[str, Any]) -> dict[str, Any]:
    tables = {name: kind for name, kind in field_types(Settings).items() if _is_group(kind)}
    given = {}
    for name, value in loaded.items():
        if name in ("channels", "events"):
            continue
        if not isinstance(value, Mapping):
            refuse_unknown([name.replace("-", "_")], [*_keys(*_GROUPS), "strict"], "setting")
            given[name.replace("-", "_")] = value
        elif name in tables:
            table = {key.replace("-", "_"): item for key, item in value.items()}
            with within(f"[{name}]"):
                refuse_unknown(table, _keys(tables[name]), "setting")
            given |= table
        else:
            raise InputError(
                f"unknown table [{name}]; describe a channel under [channels.NAME], and put "
                f"settings above the first table or in [{'], ['.join(tables)}]"
            )
    site = Description.of(loaded.get("channels", {}), loaded.get("events", []))
    return given | {"description": site}


def load(config: Config | None) -> dict[str, Any]:
    """Every setting that a config gives, by the name of its field."""
    if config is None or isinstance(config, Mapping):
        return _flattened(config) if config else {}
    import tomllib

    with within(str(config)):
        try:
            loaded = tomllib.loads(Path(config).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(getattr(error, "strerror", None) or error) from error
        return _flattened(loaded)


def assemble(group: type[Group], given: Mapping[str, Any]) -> Group:
    """A settings group from those of the given values that belong to it."""
    return group(
        **{
            name: assemble(kind, given) if _is_group(kind) else plain(given[name], kind)
            for name, kind in field_types(group).items()
            if name in given or _is_group(kind)
        }
    )


def configured(group: Group, given: Mapping[str, Any]) -> Group:
    """A group that a caller made, with the config's values where it holds its defaults."""
    return assemble(type(group), {**given, **dict(_changed(group, type(group)()))})


def _changed(group: Any, default: Any) -> Iterator[tuple[str, Any]]:
    for name, kind in field_types(type(group)).items():
        value, usual = getattr(group, name), getattr(default, name)
        if value != usual:
            yield from _changed(value, usual) if _is_group(kind) else [(name, value)]
