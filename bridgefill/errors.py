"""Errors that reach the user as one line."""


class BridgefillError(Exception):
    """Something failed that was not the user's mistake."""

    exit_code = 1


class InputError(BridgefillError, ValueError):
    """Bad usage or unreadable input."""

    exit_code = 2


def one_line(error: BaseException) -> str:
    if isinstance(error, BridgefillError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "out of memory"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        text = f"unexpected {type(error).__name__}: {error} (BRIDGEFILL_DEBUG=1 shows where)"
    return " ".join(text.split("\n"))
