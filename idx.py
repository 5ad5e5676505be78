"""Read and write IDX, the file format of MNIST.

    images = idx.read("data/mnist/t10k-images-idx3-ubyte.gz")  # uint8, (10000, 28, 28)
    idx.write("five-images-idx3-ubyte", images[:5])

A file is two zero bytes, a type code, the rank, one 32-bit size per dimension, and the elements in
C order. Everything is big-endian.
"""

import contextlib
import gzip
import math
import os
import struct
import zlib
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

try:
    from isal import igzip, isal_zlib  # gzip, three times as fast
except ImportError:  # it has no wheel for some processors
    igzip, isal_zlib = gzip, zlib  # type: ignore[assignment, misc]

__all__ = ["MAX_BYTES", "IdxError", "read", "write"]

MAX_BYTES = 8 << 30
_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BEST_GZIP_RATIO = 1032  # deflate cannot pack more bytes than this into one
_Damaged: type[Exception] = isal_zlib.error  # type: ignore[assignment]
_PIECE = 1 << 24  # bytes read at a time, so that Ctrl-C is heard
_REMEDY = "download or copy it again"


class IdxError(ValueError):
    """A file is not sound IDX, or an array cannot be stored as IDX."""


def read(path: str | os.PathLike[str]) -> np.ndarray:
    """The array in an IDX file, in native byte order. Gzip is told by content, not by name."""
    with _opened(path) as (stream, most_bytes):
        return _body(stream, *_header(stream), most_bytes)


def read_shape(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """The array's shape, from the header alone."""
    with _opened(path) as (stream, _):
        return _header(stream)[0]


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[BufferedIOBase, int]]:
    """The file's bytes, and how many there can be at most."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            if file.peek(2)[:2] == b"\x1f\x8b":
                yield igzip.GzipFile(fileobj=file), size * _BEST_GZIP_RATIO
            else:
                yield file, size
        except (EOFError, _Damaged, igzip.BadGzipFile):
            raise IdxError(f"{path}: the gzip data is truncated or damaged; {_REMEDY}") from None
        except ValueError as error:
            raise IdxError(f"{path}: {error}") from None


def _header(stream: BufferedIOBase) -> tuple[tuple[int, ...], np.dtype]:
    magic = stream.read(4)
    if not magic:
        raise IdxError(f"the file is empty; {_REMEDY}")
    if magic.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise IdxError(f"this is a web page (HTML), not an IDX file; {_REMEDY}")
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
        raise IdxError(f"not an IDX file (it starts with {magic!r}); {_REMEDY}")
    dtype, rank = np.dtype(_TYPES[magic[2]]), magic[3]
    sizes = stream.read(4 * rank)
    if len(sizes) < 4 * rank:
        raise IdxError(f"the header is truncated; {_REMEDY}")
    shape = struct.unpack(f">{rank}I", sizes)
    claimed = math.prod(shape) * dtype.itemsize
    if claimed > MAX_BYTES:
        raise IdxError(
            f"the header claims {claimed:,} bytes, over the 8 GiB limit; use a smaller set"
        )
    return shape, dtype


def _body(
    stream: BufferedIOBase, shape: tuple[int, ...], dtype: np.dtype, most_bytes: int
) -> np.ndarray:
    claimed = math.prod(shape) * dtype.itemsize
    body = np.empty(claimed if claimed <= most_bytes else 0, np.uint8)  # only if it can be there
    found = 0
    while count := stream.readinto(body[found : found + _PIECE].data):
        found += count
    if found < claimed or stream.read(1):
        fault = "is truncated" if found < claimed else "holds more than that"
        raise IdxError(f"the header claims {claimed:,} bytes but the file {fault}; {_REMEDY}")
    array = body.view(dtype).reshape(shape)
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))


def write(path: str | os.PathLike[str], array: np.ndarray) -> None:
    """Store a uint8, int8, int16, int32, float32 or float64 array; gzipped if `path`
    ends in .gz."""
    array = np.asarray(array)
    big_endian = array.dtype.newbyteorder(">")
    code = next((code for code, name in _TYPES.items() if big_endian == name), None)
    if code is None:
        raise IdxError(f"IDX cannot hold {array.dtype}; convert to uint8, int32 or float32 first")
    if array.nbytes > MAX_BYTES or max(array.shape, default=0) >= 1 << 32:
        raise IdxError(f"an array of shape {array.shape} is over the 8 GiB limit; split it")
    with (gzip.open if os.fspath(path).lower().endswith(".gz") else open)(path, "wb") as file:
        file.write(struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape))
        file.write(array.astype(big_endian, copy=False).tobytes())
