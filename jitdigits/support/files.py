"""Writing files so that a failure never costs the user what was there."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from jitdigits.errors import InputError

PathLike = str | os.PathLike[str]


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
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: PathLike, content: Any) -> None:
    with replacing(path) as file:
        file.write(
            json.dumps(content, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        )


def check_png(flag: str, name: str | None) -> None:
    if name and not name.lower().endswith(".png"):
        raise InputError(f"{flag} {name}: the plot is a PNG; end its name in .png")


def check_outputs(
    outputs: dict[str, PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse, before any work is done, an output that is unwritable or would overwrite
    another file of the run."""
    taken = {Path(path).resolve(): "an input" for path in inputs if path}
    for flag, name in outputs.items():
        if name is None:
            continue
        path = Path(name)
        if path.is_dir() or os.fspath(name).endswith(("/", os.sep)):
            raise InputError(f"{flag} {name}: this is a folder; name a file")
        if path.exists() and not path.is_file():
            continue
        path = path.resolve()
        if path in taken:
            raise InputError(f"{flag} {name}: this file is also {taken[path]}; choose another name")
        taken[path] = flag
        if not path.parent.is_dir():
            raise InputError(
                f"{flag} {name}: its folder does not exist; create it or choose another"
            )
        probe = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            probe.touch()
            probe.unlink()
            if path.exists():
                path.open("ab").close()
        except OSError as error:
            raise InputError(
                f"{flag} {name}: cannot write there ({error.strerror}); choose another place"
            ) from None
