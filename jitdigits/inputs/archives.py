"""A zip or a tarball as a folder. Its members are unpacked into scratch files with numbers for
names, so no disk ever sees a member's own name, whose letter case or length it might not keep."""

import contextlib
import shutil
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from idx import MAX_BYTES
from jitdigits.errors import InputError, notify
from jitdigits.support.files import scratch_folder
from jitdigits.support.threads import progress

HEADER_BYTES = 512  # counted for each member, so that endless empty ones reach the limit too
PADDING = 1 << 24  # bytes of zeros that may follow a tarball's last member


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None  # None for a link or a device


@contextlib.contextmanager
def unpacked(archive: Path, most_bytes: int = MAX_BYTES) -> Iterator[Path]:
    """The archive's own path, as one that can be listed, and below which files can be opened."""
    files: dict[str, str] = {}  # where each really is
    folders: dict[str, dict[str, Path]] = {str(archive): {}}  # what each holds

    class Inside(type(Path())):  # type: ignore[misc]
        def __fspath__(self) -> str:
            return files.get(str(self), str(self))

        def is_file(self) -> bool:
            return str(self) in files

        def is_dir(self) -> bool:
            return str(self) in folders

        def exists(self) -> bool:
            return self.is_file() or self.is_dir()

        def iterdir(self) -> Iterator[Path]:
            return iter(folders.get(str(self), {}).values())

    seen: Counter[str] = Counter()
    with scratch_folder() as scratch:
        for name, file in _unpack(archive, scratch, most_bytes):
            place = path = Inside(f"{archive}/{name}")
            while place.exists():  # a second 1.png becomes 1~2.png
                seen[name] += 1
                stem, dot, suffixes = path.name.partition(".")
                place = path.with_name(f"{stem}~{seen[name] + 1}{dot}{suffixes}")
            files[str(place)] = str(file)
            while str(place) != str(archive):
                folders.setdefault(str(place.parent), {})[place.name] = place
                place = place.parent
        yield Inside(str(archive))


def _unpack(archive: Path, folder: Path, most_bytes: int) -> Iterator[tuple[str, Path]]:
    with open(archive, "rb") as file:
        try:
            members, total = [], 0
            for member in _members(file):
                total += member.size + HEADER_BYTES
                if total > most_bytes:
                    raise InputError("unpacked, it is over the 8 GiB limit; use a smaller set")
                members.append(member._replace(name=member.name.replace("\\", "/").lstrip("/")))
                if ".." in members[-1].name.split("/"):
                    raise InputError(
                        f"its member {member.name!r} lies outside its folder; pack it again"
                    )
            for number, member in enumerate(progress(members, "Unpacking")):
                if member.open is None:
                    notify(f"{archive}: passed over {member.name}, which is not a plain file")
                    continue
                with member.open() as source, open(folder / str(number), "wb") as target:
                    shutil.copyfileobj(source, target)
                yield member.name, folder / str(number)
        except InputError as error:
            raise InputError(f"{archive}: {error}") from None
        except Exception as error:  # each decompressor fails in its own way
            cause = getattr(error, "strerror", None) or "it is damaged, cut short or encrypted"
            raise InputError(f"{archive}: cannot unpack it ({cause}); unpack it yourself") from None


def _members(file: IO[bytes]) -> Iterator[Member]:
    is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")  # the second is an empty one
    file.seek(0)
    if is_zip:
        zipped = zipfile.ZipFile(file)
        for entry in zipped.infolist():
            name = entry.filename
            with contextlib.suppress(UnicodeError):  # many programs write UTF-8 and do not say so
                name = name.encode("cp437").decode("utf-8")
            if not name.endswith(("/", "\\")):
                yield Member(name, entry.file_size, partial(zipped.open, entry))
        return
    tarball: Any = tarfile.open(fileobj=file, encoding="utf-8")  # noqa: SIM115 (`file` is closed)
    for info in tarball:
        if not info.isdir():
            opener = partial(tarball.extractfile, info) if info.isfile() else None
            yield Member(info.name, info.size, opener)
    # tarfile stops at a bad header without a word. A sound tarball ends in blocks of zeros.
    tarball.fileobj.seek(tarball.offset)
    if len(rest := tarball.fileobj.read(PADDING)) < HEADER_BYTES or rest.strip(b"\0"):
        raise tarfile.ReadError
