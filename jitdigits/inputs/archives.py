"""Unpacking a zip or a tarball into a scratch folder, which is removed afterwards."""

import contextlib
import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from idx import MAX_BYTES, IdxError
from jitdigits.errors import InputError, collecting_notices, notify
from jitdigits.support.files import scratch_folder
from jitdigits.support.threads import progress

HEADER_BYTES = 512  # counted for each member, so that endless empty ones reach the limit too


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None  # None for a link or a device


@contextlib.contextmanager
def unpacked(archive: Path, most_bytes: int = MAX_BYTES) -> Iterator[Path]:
    """A folder with the archive's files. Messages from the block name the archive in its place."""
    with scratch_folder() as scratch:

        def renamed(message: object) -> str:
            return str(message).replace(str(scratch), str(archive))

        try:
            with collecting_notices() as notices:
                _unpack(archive, scratch, most_bytes)
                yield scratch
        except (InputError, IdxError) as error:
            raise type(error)(renamed(error)) from None
        finally:
            for notice in notices:
                notify(renamed(notice))


def _unpack(archive: Path, folder: Path, most_bytes: int) -> None:
    with open(archive, "rb") as file:
        try:
            members, total = [], 0
            for member in _members(file):
                total += member.size + HEADER_BYTES
                if total > most_bytes:
                    raise InputError("unpacked, it is over the 8 GiB limit; use a smaller set")
                members.append((member, _place(folder, member.name)))
            for member, place in progress(members, "Unpacking"):
                if member.open is None:
                    notify(f"{archive}: passed over {member.name}, which is not a plain file")
                    continue
                place.parent.mkdir(parents=True, exist_ok=True)
                with member.open() as source, open(place, "wb") as target:
                    shutil.copyfileobj(source, target)
        except InputError as error:
            raise InputError(f"{archive}: {error}") from None
        except Exception as error:  # each decompressor fails in its own way
            cause = getattr(error, "strerror", None) or "it is damaged, cut short or encrypted"
            raise InputError(f"{archive}: cannot unpack it ({cause}); unpack it yourself") from None


def _members(file: IO[bytes]) -> Iterator[Member]:
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if is_zip:
        zipped = zipfile.ZipFile(file)
        for entry in zipped.infolist():
            if not entry.filename.endswith(("/", "\\")):
                yield Member(entry.filename, entry.file_size, partial(zipped.open, entry))
    else:
        tarball = tarfile.open(fileobj=file)  # noqa: SIM115 (the caller closes the file)
        for info in tarball:
            if not info.isdir():
                opener = partial(tarball.extractfile, info) if info.isfile() else None
                yield Member(info.name, info.size, opener)


def _place(folder: Path, name: str) -> Path:
    place = Path(os.path.normpath(folder / name.replace("\\", "/").lstrip("/")))
    if folder not in place.parents:
        raise InputError(f"its member {name!r} would be written outside its folder; pack it again")
    return place
