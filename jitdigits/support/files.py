"""Opening files, and writing them so that a failure never costs the user what was there."""

import contextlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from jitdigits import interrupts
from jitdigits.errors import InputError

PathLike = str | os.PathLike[str]
Outputs = Mapping[str, PathLike | None]  # file names, by their flags

LONGEST_NAME = 200  # characters, which leaves room for a prefix


class Overwrite(InputError):
    """An output would take the place of an input."""


@contextlib.contextmanager
def decompressed(path: PathLike) -> Iterator[BinaryIO]:
    """A file's bytes, whether it is plain or packed by gzip, bzip2 or xz."""
    from xopen import xopen  # slow to import

    # xopen gets the file without its name, so that it goes by the content: browsers unpack .gz.
    with open(path, "rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with xopen(file, "rb", threads=0) as stream:
                yield stream
        except (InputError, MemoryError):
            raise
        except Exception:  # each decompressor fails in its own way
            raise InputError("the packed data is truncated or damaged; copy it again") from None


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with interrupts.leaving_nothing(Path(tempfile.mkdtemp(prefix="jitdigits-"))) as folder:
        yield folder


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when the block has finished."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        with open(path, "wb") as stream:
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
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def write_json(path: PathLike, content: Any) -> None:
    with replacing(path) as file:
        file.write(
            json.dumps(content, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        )


def check_png(flag: str, name: str | None) -> None:
    if name and not name.lower().endswith(".png"):
        raise InputError(f"{flag} {name}: the plot is a PNG; end its name in .png")


def check_outputs(outputs: Outputs, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work is done, an output that is unwritable or would overwrite
    another file of the run."""
    protect(outputs, inputs)
    mark = f".{uuid.uuid4().hex[:8]}"
    probes: dict[str, Path] = {}
    with contextlib.ExitStack() as cleanup:
        for flag, name in outputs.items():
            if name is None:
                continue
            path = Path(name)
            if path.is_dir() or os.fspath(name).endswith(("/", os.sep)):
                raise InputError(f"{flag} {name}: this is a folder; name a file")
            if path.exists() and not path.is_file():
                continue
            path = path.resolve()
            if not path.parent.is_dir():
                raise InputError(
                    f"{flag} {name}: its folder does not exist; create it or choose another"
                )
            # A probe with the name's own letters lets the file system say which names are one.
            probe = path.with_name(mark + path.name[-LONGEST_NAME:])
            for other, its_probe in probes.items():
                if probe.exists() and probe.samefile(its_probe):
                    raise InputError(
                        f"{flag} {name}: this file is also {other}; choose another name"
                    )
            try:
                probes[flag] = cleanup.enter_context(interrupts.leaving_nothing(probe))
                probe.touch()
                if path.exists():
                    path.open("ab").close()
            except OSError as error:
                raise InputError(
                    f"{flag} {name}: cannot write there ({error.strerror}); choose another place"
                ) from None


def protect(outputs: Outputs, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is one of the inputs, under whatever name, link or letter case."""
    existing = {flag: name for flag, name in outputs.items() if name and os.path.isfile(name)}
    for path in inputs if existing else ():
        for flag, name in existing.items():
            if path and os.path.isfile(path) and os.path.samefile(path, name):
                raise Overwrite(f"{flag} {name}: this file is also an input; choose another name")
