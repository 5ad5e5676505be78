"""Opening .npy and .npz files: no pickles, and no allocation that the file cannot back."""

import contextlib
import math
import zipfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from idx import MAX_BYTES
from jitdigits.errors import PASSED_ON, InputError
from jitdigits.support.files import PathLike
from jitdigits.support.opening import foreign_kind


def read(
    path: PathLike, wanted: Callable[[str], bool] = lambda name: True
) -> dict[str, np.ndarray]:
    with _opened(path) as (archive, members):
        members = {name: member for name, member in members.items() if wanted(name)}
        if sum(member.file_size for member in members.values()) > MAX_BYTES:
            raise InputError("its arrays are over the 8 GiB limit; use a smaller set")
        return {
            name: read_array(archive.open(member), name, member.file_size)
            for name, member in members.items()
        }


def shapes(path: PathLike) -> dict[str, tuple[int, ...]]:
    with _opened(path) as (archive, members):
        arrays = {name: m for name, m in members.items() if m.filename.endswith(".npy")}
        return {name: header(archive.open(member))[0] for name, member in arrays.items()}


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]]:
    with open(path, "rb") as file:
        if what := foreign_kind(path):
            raise InputError(what)
        if not b"PK".startswith(file.read(2)):
            raise InputError("this is not an .npz archive, such as --save or numpy.savez writes")
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive, {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
        except PASSED_ON:
            raise
        except Exception:  # zipfile, zlib and NumPy have a dozen ways to say the same
            raise InputError("the archive is damaged or cut short; copy or save it again") from None


def header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    return shape, dtype


def refuse_objects(dtype: np.dtype, name: str) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled objects, which could run code; save plain arrays, "
            "such as labels.astype(str)"
        )


def read_array(stream: IO[bytes], name: str, most_bytes: int) -> np.ndarray:
    shape, dtype = header(stream)
    refuse_objects(dtype, name)
    if math.prod(shape) * dtype.itemsize > most_bytes:
        raise InputError(
            f"{name} claims shape {shape}, more than is there or than the 8 GiB limit; "
            "save the file again"
        )
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
