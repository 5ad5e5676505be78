"""The tuned first layer: `matvec` and `sgd_update` of dense.py, for inputs that are mostly zero.

A zero pixel adds nothing to z and changes no weight, and four in five MNIST pixels are zero. So
each image becomes a list of its other pixels, and the weights are stored input-major,

    tiles[t, i, j] = W[t * TILE + j, i]

which makes the weights that leave pixel i one contiguous row. A tile of TILE sums fits in
registers.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import (
    ZERO,
    Layers,
    Work,
    backward_to_first,
    cross_entropy,
    forward_from_first,
)
from jitdigits.kernels.simd import REGISTER, bits, fill, fma, load, prefetch, store

TILE = 8 * REGISTER
CACHE_LINE = 64  # bytes
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a value in 0..1

# Image s has the values[k] at the pixels[k], for k from starts[s] up to starts[s + 1].
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]  # starts, pixels, values

# For each pattern of 8 bits: which are set, and how many.
SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not n >> bit & 1) for n in range(256)], np.uint32
)
BIT_COUNT = np.array([n.bit_count() for n in range(256)])


@kernel
def list_nonzero(images: np.ndarray, chosen: np.ndarray, sparse: Sparse) -> None:
    """Fill `sparse` from images[chosen], which are rows of bytes. Takes 8 pixels at a time."""
    starts, pixels, values = sparse
    size = images.shape[1]
    count = starts[0] = 0
    for s in range(len(chosen)):
        # Shuffled images lie far apart, so ask memory for each one two turns early.
        soon = chosen[min(s + 2, len(chosen) - 1)]
        for i in range(0, size + CACHE_LINE - 1, CACHE_LINE):
            prefetch(images, soon * size + i)

        image = images[chosen[s]]
        for i in range(0, size - 7, 8):
            pattern = bits(load(image, i, 8) > 0)
            store(pixels, count, load(SET_BITS, 8 * pattern, 8) + i)
            count += BIT_COUNT[pattern]
        for i in range(size - size % 8, size):
            pixels[count] = i
            count += image[i] > 0
        starts[s + 1] = count
        for k in range(np.uint64(starts[s]), np.uint64(count)):  # spares a test for k < 0
            values[k] = GREY[image[pixels[k]]]


@kernel
def sparse_matvec(
    tiles: np.ndarray, sparse: Sparse, s: int, b: np.ndarray, room: np.ndarray, z: np.ndarray
) -> None:
    """z = W x + b for image s. `room` holds a whole number of tiles."""
    starts, pixels, values = sparse
    for t in range(len(tiles)):
        tile = t * tiles.shape[1] * TILE
        sums = fill(ZERO, TILE)
        for k in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
            sums = fma(values[k], load(tiles, tile + pixels[k] * np.int64(TILE), TILE), sums)
        store(room, t * TILE, sums)
    for j in range(len(z)):
        z[j] = room[j] + b[j]


@kernel
def sparse_update(
    tiles: np.ndarray,
    sparse: Sparse,
    s: int,
    b: np.ndarray,
    room: np.ndarray,
    dz: np.ndarray,
    lr: float,
) -> None:
    """W -= lr dz xᵀ and b -= lr dz.

    Runs backwards: the rows read last are still in the L1 cache.
    """
    starts, pixels, values = sparse
    for j in range(len(dz)):
        room[j] = -lr * dz[j]
        b[j] += room[j]
    for t in range(len(tiles) - 1, -1, -1):
        tile = t * tiles.shape[1] * TILE
        step = load(room, t * TILE, TILE)
        for k in range(starts[s + 1] - 1, starts[s] - 1, -1):
            row = tile + pixels[np.uint64(k)] * np.int64(TILE)
            store(tiles, row, fma(values[np.uint64(k)], step, load(tiles, row, TILE)))


@kernel
def train_tuned(
    tiles: np.ndarray,
    W: Layers,
    b: Layers,
    work: Work,
    sparse: Sparse,
    labels: np.ndarray,
    rates: np.ndarray,
    skip_below: float,
) -> float:
    """`train_plain` of dense.py, with `tiles` standing in for W[0]."""
    z, a, dz, _ = work
    room = np.zeros(len(tiles) * TILE, np.float32)
    total = 0.0
    for s in range(len(labels)):
        sparse_matvec(tiles, sparse, s, b[0], room, z[0])
        forward_from_first(W, b, z, a)
        loss = cross_entropy(z[-1], a[-1], labels[s])
        if loss >= skip_below:
            backward_to_first(W, b, work, labels[s], rates[s])
            sparse_update(tiles, sparse, s, b[0], room, dz[0], rates[s])
        total += loss
    return total


@kernel
def predict_tuned(
    tiles: np.ndarray, W: Layers, b: Layers, work: Work, sparse: Sparse, p: np.ndarray
) -> None:
    """p[s] = the probabilities of image s."""
    z, a, _, _ = work
    room = np.zeros(len(tiles) * TILE, np.float32)
    for s in range(len(p)):
        sparse_matvec(tiles, sparse, s, b[0], room, z[0])
        forward_from_first(W, b, z, a)
        for k in range(p.shape[1]):
            p[s, k] = a[-1][k]
