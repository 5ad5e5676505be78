"""`matvec`, `matvec_backward` and `sgd_update` on tiles, which several threads can share.

A tile is as many neighbouring values as are summed in registers at once. The first layer's W is cut
into tiles of its outputs, and every other layer's into tiles of its inputs, padded with zeros:

    first layer:   values[t, i, k] = W[t width + k, i]
    other layers:  values[t, j, k] = W[j, t width + k]

So the weights that leave a pixel are one row of each tile, which first_layer.py makes use of.

Tile t of the first two layers belongs to the same hidden units. A thread that has some of those
tiles needs nothing from the others but their shares of the second layer's sums.
"""

from collections.abc import Callable

import numpy as np
from numba import types
from numba.extending import overload

from jitdigits.engine import first_layer as first
from jitdigits.engine.buffers import Biases, Tiles
from jitdigits.engine.first_layer import ZERO, U, list_next_image
from jitdigits.engine.signals import keeps_waiting, look_at, post
from jitdigits.engine.simd import (
    claim,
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
from jitdigits.jit.stamps import Function
from jitdigits.kernels import dense

TURNS = 1024  # after which a layer's count of its turns starts again, so that a float32 holds it


@borrowing_kernel
def tiled_matvec(W: Tiles, x: np.ndarray, b: Biases, z: np.ndarray) -> None:
    """z = W x + b. Each tile posts its share, and every thread adds up all shares in their order.

    Turns use the two halves of `shares` in alternation, since a thread may be one turn ahead.
    """
    values, biases, width, shares, own = W.values, b.values, W.width, W.shares, W.first
    W.turn[0] = turn = (W.turn[0] + 1) % TURNS
    half, (_, tiles, room) = U(turn % 2), shares.shape
    turns = (turn % 2) * tiles * room + len(z)  # where the first tile's is
    for t in range(len(values)):
        inputs = load_padded(x, t * width, width)
        for j in range(len(z)):
            z[j] = lane_sum(inputs * load(values, (t * len(z) + j) * width, width))
        for j in range(len(z)):  # in one burst, since other threads are polling this cache line
            shares[half, U(own + t), j] = z[j]
        post(shares, turns + (own + t) * room, turn)
    if len(values) < tiles:  # while the other threads' shares are on their way
        for t in range(tiles):
            prefetch(shares, turns + t * room)
        list_next_image(W.lists)
    for j in range(len(z)):
        z[j] = biases[j]
    for t in range(tiles):
        spins = 0
        while look_at(shares, turns + t * room) != turn and keeps_waiting(W.signals, spins):
            spins += 1
        for j in range(len(z)):
            z[j] += shares[half, t, j]
    for t in range(len(values)):  # every thread has read the other half, which the next turn uses
        claim(shares, ((1 - turn % 2) * tiles + own + t) * room)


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
    values, biases, width = W.moved, b.moved, W.width
    for t in range(len(W.values)):
        step = load_padded(x, t * width, width) * -lr
        for j in range(len(dz)):
            row = (t * len(dz) + j) * width
            store(values, row, fma(dz[j], step, load(values, row, width)))
    for j in range(len(dz)):
        biases[j] -= lr * dz[j]


def _by_type(textbook: Function, **tuned: Function) -> Callable[..., None]:
    """One function of several. The types of its arguments choose, while its caller compiles."""
    kernels = tuple(tuned.items())

    def choose(names: list[str]) -> Function:
        given = (kernel for kind, kernel in kernels if any(n.startswith(kind) for n in names))
        return next(given, textbook)

    def either(*args: object) -> None:
        choose([type(arg).__name__ for arg in args])(*args)

    @overload(either, strict=False, jit_options=INNER_OPTIONS | {"_nrt": False})
    def _compiled(*args: types.Type) -> Function:
        return rebuilt(choose([arg.name for arg in args])).py_func

    vars(either)["suits_kernels"] = True
    return either


@borrowing_kernel
def nothing_to_end(W: Tiles, x: object, lr: float) -> None:
    pass


scaled_pixels = _by_type(
    dense.scaled_pixels,
    Pixels=first.list_pixels,
    Lazy=first.list_pixels,
    Grouped=first.grouped_pixels,
)
matvec = _by_type(
    dense.matvec,
    Pixels=first.sparse_matvec,
    Lazy=first.lazy_matvec,
    Grouped=first.grouped_matvec,
    Tiles=tiled_matvec,
)
matvec_backward = _by_type(dense.matvec_backward, Tiles=tiled_backward)
sgd_update = _by_type(
    dense.sgd_update,
    Pixels=first.sparse_update,
    Lazy=first.lazy_update,
    Grouped=first.grouped_update,
    Tiles=tiled_update,
)
end_batch = _by_type(nothing_to_end, Lazy=first.miss_step, Grouped=first.end_group)
