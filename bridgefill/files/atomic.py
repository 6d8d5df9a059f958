"""Write files so that they appear whole and together, or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from bridgefill.errors import BridgefillError, InputError


def protect(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that would replace an input or one another."""

    def identity(path: Path) -> object:
        return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

    taken = {identity(path): "an input" for path in inputs if str(path) != "-"}
    for path in outputs:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if str(path) != "-" and not _is_device(path):
            if identity(path) in taken:
                raise InputError(
                    f"writing {path} would overwrite {taken[identity(path)]}; choose another name"
                )
            taken[identity(path)] = "another output"


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and termination until the block is through."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    held = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(each, lambda number, _: caught.append(number)) for each in held]
    try:
        yield
    finally:
        for each, handler in zip(held, before):
            signal.signal(each, handler)
        for number in caught:
            signal.raise_signal(number)


def write_together(files: Mapping[Path, bytes]) -> None:
    """Stage every file beside its place, then rename them in order: put a ledger first."""
    staged: dict[Path, Path] = {}
    streams = [path for path in files if str(path) == "-" or _is_device(path)]
    try:
        for path, data in files.items():
            if path not in streams:
                target = path.resolve()
                target.parent.mkdir(parents=True, exist_ok=True)
                staged[target] = target.with_name(f".bridgefill-{secrets.token_hex(6)}.part")
                with staged[target].open("xb") as file:
                    if target.exists():
                        shutil.copymode(target, staged[target])
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
        for path in streams:
            if str(path) == "-":
                unsent = memoryview(files[path])
                while unsent:  # an unbuffered stream may take only a part
                    unsent = unsent[sys.stdout.buffer.write(unsent) :]
                sys.stdout.buffer.flush()
            else:
                path.write_bytes(files[path])
        with _uninterrupted():
            for path, part in staged.items():
                part.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BridgefillError(f"cannot write {path}: {error.strerror}") from error
    finally:
        for part in staged.values():
            with suppress(OSError):
                part.unlink()
