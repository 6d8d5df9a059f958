"""Write files so that they appear whole and together, or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, TextIO

from bridgefill.errors import BridgefillError, InputError
from bridgefill.files.ledger_paths import is_ledger

_STAGED = ".bridgefill-{}.part"


def identity(path: Path, stream: TextIO | None = None) -> object:
    """The same for every name of one file. The path `-` stands for `stream`."""
    with suppress(OSError, ValueError):
        found = os.fstat(stream.fileno()) if stream and str(path) == "-" else path.stat()
        # Some of Windows's file systems number every file 0.
        if found.st_ino and S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return object() if str(path) == "-" else os.path.normcase(os.path.realpath(path))


def protect(
    inputs: Iterable[Path], outputs: Iterable[Path], ledgers: Collection[Path] = ()
) -> None:
    """Before any work is done, refuse outputs that would replace an input, the ledger of another
    file, or one another; and clear their folders of what a killed run left there.
    `ledgers` are those of the outputs that are meant to be ledgers."""
    taken = {identity(path, sys.stdin): "an input" for path in inputs}
    folders = set()
    for path in outputs:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if not _is_device(path):
            if (key := identity(path, sys.stdout)) in taken:
                raise InputError(
                    f"writing {path} would overwrite {taken[key]}; choose another name"
                )
            if path not in ledgers and is_ledger(path):
                raise InputError(f"writing {path} would overwrite a ledger; choose another name")
            taken[key] = "another output"
            folders.add((path.resolve() if path.is_symlink() else path).parent)
    for folder in folders:
        clear_staging(folder)


def _hold(file: BinaryIO) -> None:
    """Mark an open staging file as in use. Windows does that for any open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def clear_staging(folder: Path) -> None:
    """Remove the staging files that no running process holds."""
    for part in folder.glob(_STAGED.format("*")):
        with suppress(OSError):
            with part.open("r+b") as file:
                _hold(file)
            part.unlink()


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


class _Stage(ExitStack):
    """Files written in full beside their places. Whichever are not moved there are removed."""

    def __init__(self) -> None:
        super().__init__()
        self.files: list[BinaryIO] = []

    def add(self, target: Path, data: bytes) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        part = target.with_name(_STAGED.format(secrets.token_hex(6)))
        self.callback(_discard, part)
        file = self.enter_context(part.open("xb"))
        self.files.append(file)
        with suppress(OSError):  # not every network drive has locks
            _hold(file)
        if target.exists():
            shutil.copymode(target, part)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        return part


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _send(path: Path, data: bytes) -> None:
    if str(path) != "-":
        path.write_bytes(data)
        return
    unsent = memoryview(data)
    while unsent:  # an unbuffered stream may take only a part
        unsent = unsent[sys.stdout.buffer.write(unsent) :]
    sys.stdout.buffer.flush()


def write_together(files: Mapping[Path, bytes], first: Mapping[Path, bytes] | None = None) -> None:
    """Stage every file beside its place, then rename them in order. If one cannot be replaced,
    those before it are put back. `first` is what some of them hold while the others change."""
    streams = [path for path in files if str(path) == "-" or _is_device(path)]
    steps = [step for step in (*(first or {}).items(), *files.items()) if step[0] not in streams]
    moves, undo = [], {}
    try:
        with _Stage() as stage:
            for number, (path, data) in enumerate(steps, 1):
                target = path.resolve()
                moves.append((path, target, stage.add(target, data)))
                if number < len(steps) and target.exists() and target not in undo:
                    undo[target] = stage.add(target, target.read_bytes())
            for path in streams:
                _send(path, files[path])
            for file in stage.files if sys.platform == "win32" else ():
                file.close()  # an open file cannot be renamed there
            with _uninterrupted(), ExitStack() as changed:
                for path, target, part in moves:  # noqa: B007 - the error names the path
                    part.replace(target)
                    changed.callback(_put_back, target, undo.get(target))
                changed.pop_all()
    except BrokenPipeError:
        raise
    except OSError as error:
        in_use = isinstance(error, PermissionError) and path.exists()
        hint = "; if it is in use, as by Excel, close it and run again" * in_use
        raise BridgefillError(f"cannot write {path}: {error.strerror}{hint}") from error


def _put_back(target: Path, old: Path | None) -> None:
    with suppress(OSError):
        if old:
            old.replace(target)
        else:
            target.unlink()
