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
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from jitdigits.jit.buffers import CACHE_LINE
from jitdigits.jit.cache import INNER_OPTIONS
from jitdigits.jit.compiler import Choice, borrowing_kernel, kernel
from jitdigits.jit.signals import keeps_waiting, look_at, post
from jitdigits.kernels import dense
from jitdigits.kernels.dense import ZERO
from jitdigits.kernels.tuned.simd import (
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

U = np.uint64  # an unsigned index needs no test for being negative
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a value in 0..1
TURNS = 1024  # after which a layer's count of its turns starts again, so that a float32 holds it

# For each pattern of 8 bits: which are set.
SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not n >> bit & 1) for n in range(256)], np.uint32
)


@dataclass(frozen=True)
class Tile(Choice):
    width: int


class Tiles(NamedTuple):
    """One thread's part of a layer's W."""

    tile: Tile
    values: np.ndarray  # (its tiles, rows, width)
    first: int  # the number of its first tile
    shares: np.ndarray  # (2, all tiles, room): each tile's share of z, and last its turn
    turn: np.ndarray  # (1,): how often this thread has summed the shares
    signals: np.ndarray


class Pixels(NamedTuple):
    image: np.ndarray  # of bytes
    places: np.ndarray  # the first `listed` are those of the pixels that are not 0
    listed: int


@kernel
def scaled_pixels(images: np.ndarray, order: np.ndarray, s: int, places: np.ndarray) -> Pixels:
    """Takes a cache line at a time. Shuffled images lie far apart, so the next is fetched early."""
    size, image, count = images.shape[1], images[order[s]], 0
    soon = order[min(s + 1, len(order) - 1)] * size
    for first in range(0, size, CACHE_LINE):
        prefetch(images, soon + first)
        marks = bits(load_padded(image, first, CACHE_LINE) > 0)
        offsets = fill(np.uint32(first), 8)
        for byte in range(CACHE_LINE // 8):
            pattern = marks >> 8 * byte & 255
            store(places, count, load(SET_BITS, 8 * pattern, 8) + offsets + 8 * byte)
            count += bit_count(pattern)
    prefetch(images, soon + size - 1)
    return Pixels(image, places, count)


@borrowing_kernel
def sparse_matvec(W: Tiles, x: Pixels, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b"""
    values, width, (image, places, count) = W.values, W.tile.width, x
    for t in range(len(values)):
        sums, start = fill(ZERO, width), t * len(image) * width
        for k in range(count):
            i = places[k]
            sums = fma(GREY[image[i]], load(values, start + np.int64(i) * width, width), sums)
        store_clipped(z, t * width, sums + load_padded(b, t * width, width))


@borrowing_kernel
def sparse_update(W: Tiles, b: np.ndarray, x: Pixels, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz. Runs backwards: the rows read last are still in the cache."""
    values, width, (image, places, count) = W.values, W.tile.width, x
    for t in range(len(values) - 1, -1, -1):
        step, start = load_padded(dz, t * width, width) * -lr, t * len(image) * width
        store_clipped(b, t * width, load_padded(b, t * width, width) + step)
        for k in range(count):
            i = places[U(count - 1 - k)]
            row = start + np.int64(i) * width
            store(values, row, fma(GREY[image[i]], step, load(values, row, width)))


@borrowing_kernel
def tiled_matvec(W: Tiles, x: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b. Each tile posts its share, and every thread adds up all shares in their order.

    Turns use the two halves of `shares` in alternation, since a thread may be one turn ahead.
    """
    values, width, shares = W.values, W.tile.width, W.shares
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
        z[j] = b[j]
    for t in range(tiles):
        spins = 0
        while look_at(shares, turns + t * room) != turn and keeps_waiting(W.signals, spins):
            spins += 1
        for j in range(len(z)):
            z[j] += shares[half, t, j]


@borrowing_kernel
def tiled_backward(W: Tiles, dz: np.ndarray, dx: np.ndarray) -> None:
    """dx = Wᵀ dz"""
    values, width = W.values, W.tile.width
    for t in range(len(values)):
        sums = fill(ZERO, width)
        for j in range(len(dz)):
            sums = fma(dz[j], load(values, (t * len(dz) + j) * width, width), sums)
        store_clipped(dx, t * width, sums)


@borrowing_kernel
def tiled_update(W: Tiles, b: np.ndarray, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz"""
    values, width = W.values, W.tile.width
    for t in range(len(values)):
        step = load_padded(x, t * width, width) * -lr
        for j in range(len(dz)):
            row = (t * len(dz) + j) * width
            store(values, row, fma(dz[j], step, load(values, row, width)))
    for j in range(len(dz)):
        b[j] -= lr * dz[j]


def _by_type(textbook: Any, for_tiles: Any, for_pixels: Any = None) -> Callable[..., None]:
    """One function of three. The types of its arguments choose, while its caller compiles."""

    def choose(kinds: list[Any]) -> Any:
        return for_pixels if Pixels in kinds else for_tiles if Tiles in kinds else textbook

    def either(*args: Any) -> None:
        choose(list(map(type, args)))(*args)

    @overload(either, strict=False, jit_options=INNER_OPTIONS | {"_nrt": False})
    def _compiled(*args: Any) -> Any:
        named = [arg.instance_class for arg in args if isinstance(arg, types.BaseNamedTuple)]
        return choose(named).py_func

    return either


matvec = _by_type(dense.matvec, tiled_matvec, sparse_matvec)
matvec_backward = _by_type(dense.matvec_backward, tiled_backward)
sgd_update = _by_type(dense.sgd_update, tiled_update, sparse_update)
