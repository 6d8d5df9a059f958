"""Flags that commands share. A parameter typed as a settings group becomes that group's flags."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from bridgefill.config import assemble, leaves, load

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV or Parquet file; - for standard input.")
]
Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE", help="CSV or Parquet files, or folders of them; - for standard input."
    ),
]
Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        help="Where to write; the extension picks CSV or Parquet, and - is standard output.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="IMAGE", help="Also draw a picture: PNG, SVG or PDF.")
]
Report = Annotated[
    Path | None, typer.Option(metavar="HTML", help="Also write a self-contained report.")
]
Neighbours = Annotated[
    list[Path] | None,
    typer.Option(
        "--with",
        metavar="PATH",
        help="Another file or folder, such as the weather, to draw on but not fill. Repeatable.",
    ),
]
Seed = Annotated[
    int, typer.Option(help="Seed of everything random.", min=0, max=2**32 - 1, metavar="N")
]
_Config = Annotated[
    Path | None,
    typer.Option(metavar="TOML", help="A site's settings, channels and events; flags win."),
]


def _flag(item: dataclasses.Field[Any], kind: Any) -> inspect.Parameter:
    repeatable = typing.get_origin(kind) is tuple
    option = typer.Option(
        item.metadata.get("flag", "--" + item.name.replace("_", "-")),
        help=item.metadata["help"] + " Repeatable." * repeatable,
        metavar=item.metadata.get("metavar"),
        show_default=item.default not in (None, "", (), False),
    )
    annotation = Annotated[list[str] | None if repeatable else kind, option]  # type: ignore[valid-type]
    default = None if repeatable else item.default
    return inspect.Parameter(
        item.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    declared = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if dataclasses.is_dataclass(p.annotation)
    }
    keyword = inspect.Parameter.KEYWORD_ONLY
    plain = [p.replace(kind=keyword) for name, p in declared.items() if name not in groups]
    flags = [
        _flag(item, kind)
        for group in groups.values()
        for item, kind in leaves(group)
        if "help" in item.metadata
    ]
    own = [
        inspect.Parameter("config", keyword, default=None, annotation=_Config),
        inspect.Parameter("context", keyword, annotation=typer.Context),
    ]

    @wraps(command)
    def wrapper(context: typer.Context, config: Path | None, **values: Any) -> None:
        given = load(config)
        if values.get("model"):
            given.pop("method", None)
        for name, value in values.items():
            if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE":
                given[name] = value
        arguments = {p.name: values[p.name] for p in plain}
        arguments |= {
            name: given[name] for name in ("seed", "strict") if name in arguments and name in given
        }
        command(
            **arguments,
            **{name: assemble(group, given) for name, group in groups.items()},
        )

    parameters = [*plain, *flags, *own]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper
