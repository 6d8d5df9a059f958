"""The `bridgefill` command."""

from __future__ import annotations

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from bridgefill import __version__, progress
from bridgefill.cli import benchmark, decompose, evaluate, inspect, mask, recover, terminal, train
from bridgefill.cli.options import with_flags
from bridgefill.errors import one_line

app = typer.Typer(
    name="bridgefill",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    inspect.inspect,
    mask.mask,
    decompose.decompose,
    train.train,
    recover.recover,
    evaluate.evaluate,
    benchmark.benchmark,
):
    app.command()(with_flags(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bridgefill {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Recover gaps in bridge monitoring records.

    \b
    Exit status: 0 done; 1 something failed; 2 bad usage or unreadable input;
    3 --strict or --silent-after, and a gap was left or a channel has stopped.
    """


def exit_status(arguments: list[str] | None = None) -> int:
    progress.install(terminal.Watcher())
    try:
        status = app(arguments, prog_name="bridgefill", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("BRIDGEFILL_DEBUG"):
            raise
        usage = getattr(error, "format_message", None)
        if usage and not (sys.argv[1:] if arguments is None else arguments):
            print(usage(), file=sys.stderr)
        else:
            terminal.say(f"bridgefill: {usage() if usage else one_line(error)}")
        return int(getattr(error, "exit_code", 1))


def run() -> None:
    # Unwinding, rather than dying on the spot, removes any half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Loading the libraries makes many objects and no garbage. Searching it less often, and not at
    # all on the way out, saves a tenth of a short run.
    gc.set_threshold(100_000)
    status = exit_status()
    gc.freeze()
    sys.exit(status)
