"""Opening .npz archives: no pickles, and no allocation that the file cannot back."""

import math
import zipfile
from collections.abc import Callable

import numpy as np

from idx import MAX_BYTES
from jitdigits.errors import InputError
from jitdigits.support.files import PathLike


def read(
    path: PathLike, wanted: Callable[[str], bool] = lambda name: True
) -> dict[str, np.ndarray]:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
                members = {name: member for name, member in members.items() if wanted(name)}
                if sum(member.file_size for member in members.values()) > MAX_BYTES:
                    raise InputError("its arrays are over the 8 GiB limit; use a smaller set")
                return {name: _array(archive, member, name) for name, member in members.items()}
        except (InputError, MemoryError):
            raise
        except Exception:  # zipfile, zlib and NumPy have a dozen ways to say the same
            raise InputError("damaged, or not an .npz archive; copy or save it again") from None


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> np.ndarray:
    npy = np.lib.format
    with archive.open(member) as stream:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        if dtype.hasobject:
            raise InputError(
                f"{name} holds pickled objects, which could run code; save plain arrays"
            )
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise InputError(
                f"{name} claims shape {shape}, more than is there; save the file again"
            )
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
