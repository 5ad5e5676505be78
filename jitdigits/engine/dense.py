"""`matvec`, `matvec_backward` and `sgd_update` on tiles, which several threads can share.

A tile is as many neighbouring values as are summed in registers at once. The first layer's W is cut
into tiles of its outputs, and every other layer's into tiles of its inputs, padded with zeros:

    first layer:   values[t, i, k] = W[t width + k, i]
    other layers:  values[t, j, k] = W[j, t width + k]

So the weights that leave a pixel are one row of each tile. A zero pixel adds nothing to z and
changes no weight, and four in five MNIST pixels are zero, so an image becomes a list of the others.

Tile t of the first two layers belongs to the same hidden units. A thread that has some of those
tiles needs nothing from the others but their shares of the second layer's sums.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import overload

from jitdigits.engine.buffers import CACHE_LINE
from jitdigits.engine.packed import Packed
from jitdigits.engine.signals import keeps_waiting, look_at, post
from jitdigits.engine.simd import (
    bit_count,
    bits,
    fill,
    fma,
    lane_sum,
    load,
    load_padded,
    prefetch,
    store,
    store_clipped,
)
from jitdigits.jit.cache import INNER_OPTIONS
from jitdigits.jit.compiler import borrowing_kernel, rebuilt
from jitdigits.kernels import dense
from jitdigits.kernels.dense import ZERO

U = np.uint64  # an unsigned index needs no test for being negative
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a value in 0..1
TURNS = 1024  # after which a layer's count of its turns starts again, so that a float32 holds it

# For each pattern of 8 bits: which are set.
SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not n >> bit & 1) for n in range(256)], np.uint32
)


@dataclass(frozen=True)
class Tiles(Packed):
    """One thread's part of a layer's W."""

    width: int
    values: np.ndarray  # (its tiles, rows, width)
    moved: np.ndarray  # what a step changes: `values` or, in a batch, the sum of their moves
    is_first_layer: bool
    first: int  # the number of its first tile
    shares: np.ndarray  # (2, all tiles, room): each tile's share of z, and last its turn
    turn: np.ndarray  # (1,): how often this thread has summed the shares
    signals: np.ndarray


@dataclass(frozen=True)
class Biases(Packed):
    values: np.ndarray
    moved: np.ndarray


@dataclass(frozen=True)
class Pixels(Packed):
    image: np.ndarray  # of bytes
    places: np.ndarray  # the first `listed[0]` are those of the pixels that are not 0
    listed: np.ndarray


@borrowing_kernel
def list_pixels(images: np.ndarray, order: np.ndarray, s: int, x: Pixels) -> None:
    """Takes a cache line at a time. Shuffled images lie far apart, so the next is fetched early."""
    size, image, places, count = images.shape[1], images[order[s]], x.places, 0
    soon = order[min(s + 1, len(order) - 1)] * size
    for first in range(0, size, CACHE_LINE):
        prefetch(images, soon + first)
        line = load_padded(image, first, CACHE_LINE)
        store(x.image, first, line)
        marks, offsets = bits(line > 0), fill(np.uint32(first), 8)
        for byte in range(CACHE_LINE // 8):
            pattern = marks >> 8 * byte & 255
            store(places, count, load(SET_BITS, 8 * pattern, 8) + offsets + 8 * byte)
            count += bit_count(pattern)
    prefetch(images, soon + size - 1)
    x.listed[0] = count


@borrowing_kernel
def sparse_matvec(W: Tiles, x: Pixels, b: Biases, z: np.ndarray) -> None:
    """z = W x + b"""
    values, width, image, places, count = W.values, W.width, x.image, x.places, x.listed[0]
    for t in range(len(values)):
        sums, start = fill(ZERO, width), t * values.shape[1] * width
        for k in range(count):
            i = places[k]
            sums = fma(GREY[image[i]], load(values, start + np.int64(i) * width, width), sums)
        store_clipped(z, t * width, sums + load_padded(b.values, t * width, width))


@borrowing_kernel
def sparse_update(W: Tiles, b: Biases, x: Pixels, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz. Runs backwards: the rows read last are still in the cache."""
    values, width, image, places, count = W.moved, W.width, x.image, x.places, x.listed[0]
    for t in range(len(W.values) - 1, -1, -1):
        step, start = load_padded(dz, t * width, width) * -lr, t * W.values.shape[1] * width
        store_clipped(b.moved, t * width, load_padded(b.moved, t * width, width) + step)
        for k in range(count):
            i = places[U(count - 1 - k)]
            row = start + np.int64(i) * width
            store(values, row, fma(GREY[image[i]], step, load(values, row, width)))


@borrowing_kernel
def tiled_matvec(W: Tiles, x: np.ndarray, b: Biases, z: np.ndarray) -> None:
    """z = W x + b. Each tile posts its share, and every thread adds up all shares in their order.

    Turns use the two halves of `shares` in alternation, since a thread may be one turn ahead.
    """
    values, width, shares = W.values, W.width, W.shares
    W.turn[0] = turn = (W.turn[0] + 1) % TURNS
    half, (_, tiles, room) = U(turn % 2), shares.shape
    turns = (turn % 2) * tiles * room + len(z)  # where the first tile's is
    for t in range(len(values)):
        inputs = load_padded(x, t * width, width)
        for j in range(len(z)):
            z[j] = lane_sum(inputs * load(values, (t * len(z) + j) * width, width))
        for j in range(len(z)):  # in one burst, since other threads are polling this cache line
            shares[half, U(W.first + t), j] = z[j]
        post(shares, turns + (W.first + t) * room, turn)
    for j in range(len(z)):
        z[j] = b.values[j]
    for t in range(tiles):
        spins = 0
        while look_at(shares, turns + t * room) != turn and keeps_waiting(W.signals, spins):
            spins += 1
        for j in range(len(z)):
            z[j] += shares[half, t, j]


@borrowing_kernel
def tiled_backward(W: Tiles, dz: np.ndarray, dx: np.ndarray) -> None:
    """dx = Wᵀ dz"""
    assert not W.is_first_layer, "the first layer's matvec_backward needs --engine plain"
    values, width = W.values, W.width
    for t in range(len(values)):
        sums = fill(ZERO, width)
        for j in range(len(dz)):
            sums = fma(dz[j], load(values, (t * len(dz) + j) * width, width), sums)
        store_clipped(dx, t * width, sums)


@borrowing_kernel
def tiled_update(W: Tiles, b: Biases, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz"""
    values, width = W.moved, W.width
    for t in range(len(W.values)):
        step = load_padded(x, t * width, width) * -lr
        for j in range(len(dz)):
            row = (t * len(dz) + j) * width
            store(values, row, fma(dz[j], step, load(values, row, width)))
    for j in range(len(dz)):
        b.moved[j] -= lr * dz[j]


def _by_type(textbook: Any, **tuned: Any) -> Callable[..., None]:
    """One function of several. The types of its arguments choose, while its caller compiles."""
    kernels = tuple(tuned.items())

    def choose(names: list[str]) -> Any:
        given = (kernel for kind, kernel in kernels if any(n.startswith(kind) for n in names))
        return next(given, textbook)

    def either(*args: Any) -> None:
        choose([type(arg).__name__ for arg in args])(*args)

    @overload(either, strict=False, jit_options=INNER_OPTIONS | {"_nrt": False})
    def _compiled(*args: Any) -> Any:
        return rebuilt(choose([arg.name for arg in args])).py_func

    vars(either)["suits_kernels"] = True
    return either


scaled_pixels = _by_type(dense.scaled_pixels, Pixels=list_pixels)
matvec = _by_type(dense.matvec, Pixels=sparse_matvec, Tiles=tiled_matvec)
matvec_backward = _by_type(dense.matvec_backward, Tiles=tiled_backward)
sgd_update = _by_type(dense.sgd_update, Pixels=sparse_update, Tiles=tiled_update)
