"""How the project tells users what went wrong: one line, with the cause and the remedy."""

import contextlib
import errno
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from idx import IdxError
from jitdigits.interrupts import quiet_exits


class InputError(ValueError):
    """Something that the user can mend: a file, a setting or an array."""


class Diverged(InputError):
    """Training blew up."""


class KernelError(InputError):
    """A slip in edited code. Its message has a few lines."""


class Notice(UserWarning):
    """The run goes on, but the user should know."""


PASSED_ON = (InputError, IdxError, MemoryError, ModuleNotFoundError)  # no sign of a damaged file
USER_ERRORS = (*PASSED_ON, OSError)
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "the disk is full, so free some space or write elsewhere",
    errno.EDQUOT: "your quota is used up, so free some space or write elsewhere",
    errno.EFBIG: "write to a disk that allows larger files",
    errno.EROFS: "write elsewhere",
    errno.EACCES: "check its permissions or, if another program has it open, close it",
    errno.EIO: "check the disk",
}

_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def notify(message: str) -> None:
    if (notices := _collected.get()) is not None:
        notices.append(message)
    else:
        warnings.warn(message, Notice, stacklevel=2)


@contextlib.contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """Keep this thread's notices in a list. (`warnings` cannot do that for one thread alone.)"""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def describe(error: BaseException) -> str:
    """An exception as one line."""
    if isinstance(error, OSError) and (error.filename or error.errno in _REMEDIES):
        remedy = _REMEDIES.get(error.errno, "check the path and its permissions")
        return f"{error.filename or 'cannot write'}: {error.strerror}; {remedy}"
    if isinstance(error, MemoryError):
        return "out of memory; use a smaller model, fewer --threads, or files with fewer images"
    if isinstance(error, ModuleNotFoundError):
        package = str(error.name).partition(".")[0].replace("PIL", "pillow")
        return f"this needs the package {package}, which is missing; run pip install {package}"
    return str(error) if isinstance(error, KernelError) else " ".join(str(error).splitlines())


@contextlib.contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Put the name of a file or a flag before any InputError from the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """Around a command: mistakes and notices become one line on stderr, with no traceback."""

    shown = set()

    def show(message: object, *_where: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            with quiet_exits():
                yield
        except USER_ERRORS as error:
            print(f"error: {describe(error)}", file=sys.stderr)
            sys.exit(1)


def one_line(words: object) -> str:
    """Text with its tabs, line breaks and other control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(words))
