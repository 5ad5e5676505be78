"""`matvec`, `matvec_backward` and `sgd_update`, with a special form for the first layer.

A zero pixel adds nothing to z and changes no weight, and four in five MNIST pixels are zero. So an
image becomes a list of its other pixels: x[0] is their number, and x[k] = 256 pixel + grey level.
The weights are stored input-major, in tiles of as many outputs as fit in registers,

    tiles[t * inputs + i, j] = W[t * TILE + j, i]

which makes the weights that leave pixel i one contiguous row. The other layers keep their shape.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from jitdigits.kernels import dense
from jitdigits.kernels.buffers import CACHE_LINE
from jitdigits.kernels.cache import OPTIONS
from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import ZERO
from jitdigits.kernels.tuned.simd import (
    REGISTER,
    bits,
    fill,
    fma,
    join,
    load,
    on_stack,
    prefetch,
    register_sums,
    store,
)

U = np.uint64  # an unsigned index needs no test for being negative
TILE = 8 * REGISTER
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a value in 0..1
TYPICAL_LIST = 208  # entries: enough for nine in ten MNIST digits

# For each pattern of 8 bits: which are set, and how many.
SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not n >> bit & 1) for n in range(256)], np.uint32
)
BIT_COUNT = np.array([n.bit_count() for n in range(256)])


@kernel
def list_pixels(images: np.ndarray, chosen: np.ndarray, lists: np.ndarray) -> None:
    """Fill `lists` from images[chosen], which are rows of bytes. Takes 8 pixels at a time."""
    size = images.shape[1]
    for s in range(len(chosen)):
        # Shuffled images lie far apart, so prefetch each one two iterations early.
        soon = chosen[min(s + 2, len(chosen) - 1)]
        for i in range(0, size + CACHE_LINE - 1, CACHE_LINE):
            prefetch(images, soon * size + i)

        image, x, end = images[chosen[s]], lists[s], 1
        for i in range(0, size - 7, 8):
            pattern = bits(load(image, i, 8) > 0)
            store(x, end, load(SET_BITS, 8 * pattern, 8) + i)
            end += BIT_COUNT[pattern]
        for i in range(size - size % 8, size):
            x[end] = i
            end += image[i] > 0
        x[0] = end - 1
        for k in range(U(1), U(end)):
            x[k] = x[k] << 8 | image[x[k]]


@kernel
def sparse_matvec(W: np.ndarray, x: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b"""
    inputs, buffer = len(x) - 1, on_stack(TILE)
    for k in range(0, TYPICAL_LIST, CACHE_LINE // 4):
        prefetch(x, len(x) + k)  # the next image, which another thread has listed
    for first in range(0, len(z), TILE):
        sums = fill(ZERO, TILE)
        for k in range(U(1), U(x[0] + 1)):
            row = first * inputs + np.int64(x[k] >> 8) * TILE
            sums = fma(GREY[x[k] & 255], load(W, row, TILE), sums)
        if first + TILE <= len(z):
            store(z, first, sums + load(b, first, TILE))
        else:
            store(buffer, 0, sums)
            for j in range(len(z) - first):
                z[U(first + j)] = buffer[j] + b[U(first + j)]


@kernel
def sparse_update(W: np.ndarray, b: np.ndarray, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz. Runs backwards: the rows read last are still in the cache."""
    inputs, buffer = len(x) - 1, on_stack(TILE)
    for first in range((len(dz) - 1) // TILE * TILE, -1, -TILE):
        if first + TILE <= len(dz):
            step = load(dz, first, TILE) * -lr
            store(b, first, load(b, first, TILE) + step)
        else:
            store(buffer, 0, fill(ZERO, TILE))
            for j in range(len(dz) - first):
                buffer[j] = -lr * dz[U(first + j)]
                b[U(first + j)] += buffer[j]
            step = load(buffer, 0, TILE)
        for k in range(np.int64(x[0]), 0, -1):
            row = first * inputs + np.int64(x[U(k)] >> 8) * TILE
            store(W, row, fma(GREY[x[U(k)] & 255], step, load(W, row, TILE)))


@kernel
def dense_matvec(W: np.ndarray, x: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b, five rows at a time, so that their sums do not wait for each other."""
    inputs, last, sums = len(x), len(z) - 1, on_stack(5)
    whole = inputs // REGISTER * REGISTER
    for j in range(0, len(z), 5):
        s0 = s1 = s2 = s3 = s4 = fill(ZERO, REGISTER)
        for i in range(0, whole, REGISTER):
            v = load(x, i, REGISTER)
            s0 = fma(v, load(W, j * inputs + i, REGISTER), s0)
            s1 = fma(v, load(W, min(j + 1, last) * inputs + i, REGISTER), s1)
            s2 = fma(v, load(W, min(j + 2, last) * inputs + i, REGISTER), s2)
            s3 = fma(v, load(W, min(j + 3, last) * inputs + i, REGISTER), s3)
            s4 = fma(v, load(W, min(j + 4, last) * inputs + i, REGISTER), s4)
        store(sums, 0, register_sums(join((s0, s1, s2, s3, s4))))
        for r in range(5):
            if j + r <= last:
                z[U(j + r)] = sums[r] + b[U(j + r)]
    for i in range(U(whole), U(inputs)):
        for j in range(len(z)):
            z[j] += W[j, i] * x[i]


@kernel
def dense_backward(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    """dx = Wᵀ dz, with a tile of dx in registers."""
    if len(dx) % TILE:
        dense.matvec_backward(W, dz, dx)
        return
    for i in range(0, len(dx), TILE):
        sums = fill(ZERO, TILE)
        for j in range(len(dz)):
            sums = fma(dz[j], load(W, j * len(dx) + i, TILE), sums)
        store(dx, i, sums)


@kernel
def dense_update(W: np.ndarray, b: np.ndarray, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz, with a tile of x in registers."""
    if len(x) % TILE:
        dense.sgd_update(W, b, x, dz, lr)
        return
    for i in range(0, len(x), TILE):
        step = load(x, i, TILE) * -lr
        for j in range(len(dz)):
            store(W, j * len(x) + i, fma(dz[j], step, load(W, j * len(x) + i, TILE)))
    for j in range(len(dz)):
        b[j] -= lr * dz[j]


def _by_type(textbook: Any, for_floats: Any, for_lists: Any = None) -> Callable[..., None]:
    """One function of three. The types of its arrays choose, while its caller compiles."""

    def choose(dtypes: set[str], are_contiguous: bool) -> Any:
        if "uint32" in dtypes:
            return for_lists
        return for_floats if dtypes == {"float32"} and are_contiguous else textbook

    def either(*args: Any) -> None:
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        choose({str(a.dtype) for a in arrays}, all(a.flags.c_contiguous for a in arrays))(*args)

    @overload(either, strict=False, jit_options=OPTIONS)
    def _compiled(*args: Any) -> Any:
        arrays = [arg for arg in args if isinstance(arg, types.Array)]
        return choose({str(a.dtype) for a in arrays}, all(a.layout == "C" for a in arrays)).py_func

    return either


matvec = _by_type(dense.matvec, dense_matvec, sparse_matvec)
matvec_backward = _by_type(dense.matvec_backward, dense_backward)
sgd_update = _by_type(dense.sgd_update, dense_update, sparse_update)
