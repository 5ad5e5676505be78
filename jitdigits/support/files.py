"""Writing files so that the user never loses what was there.

A file is destroyed only if we can prove that it is our own unedited result. The proof is a
*receipt*: an empty file in the user's cache, named by a hash of the result's path and content.
Any other file is moved aside before a result takes its name.
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from jitdigits import interrupts
from jitdigits.errors import notify

PathLike = str | os.PathLike[str]
Json = dict[str, Any]  # docs/formats.md lists the keys of each kind of report


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with interrupts.leaving_nothing(Path(tempfile.mkdtemp(prefix="jitdigits-"))) as folder:
        yield folder


class Receipt:
    """For a file at this path, with the content that has been added so far."""

    def __init__(self, path: PathLike) -> None:
        self.digest = hashlib.sha256(os.fsencode(Path(path).resolve()) + b"\0")

    @classmethod
    def for_file(cls, path: PathLike, draft: Path | None = None) -> "Receipt":
        """With the file's present content, or with that of a draft that will take its place."""
        receipt = cls(path)
        with open(draft or path, "rb") as file:
            hashlib.file_digest(file, lambda: receipt.digest)
        return receipt

    @property
    def file(self) -> Path:
        return platformdirs.user_cache_path("jitdigits") / "written" / self.digest.hexdigest()

    def issue(self) -> None:
        with contextlib.suppress(OSError):  # with no cache to write to, every old file is kept
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self.file.touch()

    def withdraw(self) -> None:
        with contextlib.suppress(OSError):
            self.file.unlink()

    def extend(self, content: bytes) -> None:
        """For a file that has grown by these bytes."""
        self.withdraw()
        self.digest.update(content)
        self.issue()


def is_precious(path: PathLike) -> bool:
    """Whether this is a file that holds anything but our own unedited result."""
    has_content = os.path.isfile(path) and os.path.getsize(path) > 0
    return has_content and not os.path.exists(Receipt.for_file(path).file)


def keep(path: PathLike) -> None:
    """Have a result of ours moved aside, and not destroyed, when another takes its name."""
    Receipt.for_file(path).withdraw()


def is_same_file(first: PathLike | None, second: PathLike | None) -> bool:
    """Under whatever name, link or letter case."""
    if not (first and second and os.path.isfile(first) and os.path.isfile(second)):
        return False
    return os.path.samefile(first, second)


def remove_if_ours(path: PathLike) -> None:
    if os.path.isfile(path) and not is_precious(path):
        Receipt.for_file(path).withdraw()
        os.remove(path)


def marked_names(path: PathLike, mark: str) -> Iterator[Path]:
    """model.MARK.npz, model.MARK2.npz, model.MARK3.npz, ..."""
    path = Path(path)
    for n in itertools.count(1):
        yield path.with_name(f"{path.stem}.{mark}{n if n > 1 else ''}{path.suffix}")


def _descriptor(path: PathLike) -> int | None:
    """If the shell has opened this file for us, as in `--json /dev/stdout >> all.txt`."""
    named = re.findall(r"^/(?:dev|proc/self)/fd/(\d+)$", os.fspath(path))
    for number in (*map(int, named), 1, 2):
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(number)):
                return number
    return None


def is_stream(path: PathLike) -> bool:
    """A device, a pipe or our own standard output. It is written to, and never replaced."""
    return (os.path.exists(path) and not os.path.isfile(path)) or _descriptor(path) is not None


def open_stream(path: PathLike) -> BinaryIO:
    sys.stdout.flush()
    number = _descriptor(path)
    return open(path if number is None else os.dup(number), "wb")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when the block has finished."""
    if is_stream(path):
        with open_stream(path) as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with interrupts.leaving_nothing(draft):
            with open(draft, "wb") as file:
                if target.exists():
                    with contextlib.suppress(OSError):  # some file systems have no modes
                        shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            aside = _take_place(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    if aside:
        shown = aside if os.path.islink(path) else Path(path).with_name(aside.name)
        notify(f"{path} has been written anew; what it held before is now in {shown}")


def _take_place(draft: Path, target: Path) -> Path | None:
    """Returns the new name of the file that was there, if it had to be kept."""
    new, aside = Receipt.for_file(target, draft), None
    old = Receipt.for_file(target) if target.exists() and target.stat().st_size else new
    is_lost = old.file != new.file  # whether the draft would destroy anything
    if is_lost and not os.path.exists(old.file):
        names = marked_names(target, "earlier")
        aside = target.rename(next(name for name in names if not os.path.lexists(name)))
    new.issue()
    draft.replace(target)
    if is_lost:
        old.withdraw()
    return aside


def write_json(path: PathLike, content: object) -> None:
    with replacing(path) as file:
        text = json.dumps(content, ensure_ascii=False) + "\n"
        file.write(text.encode(errors="backslashreplace"))
