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
from jitdigits.kernels.simd import bits, fill, fma, load, prefetch, store

TILE = 64
CACHE_LINE = 64  # bytes
GREY = np.arange(256, dtype=np.float32) / 255  # x[i] = GREY[image[i]]

# For each pattern of 8 bits: which are set, and how many.
SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not n >> bit & 1) for n in range(256)], np.uint32
)
BIT_COUNT = np.array([n.bit_count() for n in range(256)])


@kernel
def room_for(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Room for a list of pixels, and for one number per output in whole tiles."""
    return np.empty(tiles.shape[1], np.uint32), np.zeros(len(tiles) * TILE, np.float32)


@kernel
def nonzero(image: np.ndarray, found: np.ndarray) -> np.ndarray:
    """np.flatnonzero(image), written into `found`. Takes 8 pixels at a time."""
    size, count = len(image), 0
    for i in range(0, size - 7, 8):
        pattern = bits(load(image, i, 8) > 0)
        store(found, count, load(SET_BITS, 8 * pattern, 8) + i)
        count += BIT_COUNT[pattern]
    for i in range(size - size % 8, size):
        found[count] = i
        count += image[i] > 0
    return found[:count]


@kernel
def fetch_next(images: np.ndarray, chosen: np.ndarray, s: int) -> None:
    """Shuffled images lie far apart, so ask memory for the next one before it is needed."""
    if s + 1 < len(chosen):
        size = images.shape[1]
        for i in range(0, size + CACHE_LINE - 1, CACHE_LINE):
            prefetch(images, chosen[s + 1] * size + i)


@kernel
def sparse_matvec(
    tiles: np.ndarray,
    image: np.ndarray,
    pixels: np.ndarray,
    b: np.ndarray,
    room: np.ndarray,
    z: np.ndarray,
) -> None:
    """z = W x + b, where `pixels` lists what is not zero in the image."""
    for t in range(len(tiles)):
        sums = fill(ZERO, TILE)
        for k in range(len(pixels)):
            i = pixels[k]
            row = (t * len(image) + i) * TILE
            sums = fma(GREY[image[i]], load(tiles, row, TILE), sums)
        store(room, t * TILE, sums)
    for j in range(len(z)):
        z[j] = room[j] + b[j]


@kernel
def sparse_update(
    tiles: np.ndarray,
    image: np.ndarray,
    pixels: np.ndarray,
    b: np.ndarray,
    room: np.ndarray,
    dz: np.ndarray,
    lr: float,
) -> None:
    """W -= lr dz xᵀ and b -= lr dz.

    Runs backwards: the rows read last are still in the L1 cache.
    """
    for j in range(len(dz)):
        room[j] = -lr * dz[j]
        b[j] += room[j]
    for t in range(len(tiles) - 1, -1, -1):
        step = load(room, t * TILE, TILE)
        for k in range(len(pixels) - 1, -1, -1):
            i = pixels[np.uint64(k)]  # unsigned, which spares a test for k < 0
            row = (t * len(image) + i) * TILE
            store(tiles, row, fma(GREY[image[i]], step, load(tiles, row, TILE)))


@kernel
def train_tuned(
    tiles: np.ndarray,
    W: Layers,
    b: Layers,
    work: Work,
    images: np.ndarray,
    chosen: np.ndarray,
    labels: np.ndarray,
    rates: np.ndarray,
    skip_below: float,
) -> float:
    """`train_plain` of dense.py on images[chosen], with `tiles` standing in for W[0]."""
    z, a, dz, _ = work
    found, room = room_for(tiles)
    total = 0.0
    for s in range(len(chosen)):
        image = images[chosen[s]]
        pixels = nonzero(image, found)
        sparse_matvec(tiles, image, pixels, b[0], room, z[0])
        fetch_next(images, chosen, s)
        forward_from_first(W, b, z, a)
        loss = cross_entropy(z[-1], a[-1], labels[s])
        if loss >= skip_below:
            backward_to_first(W, b, work, labels[s], rates[s])
            sparse_update(tiles, image, pixels, b[0], room, dz[0], rates[s])
        total += loss
    return total


@kernel
def predict_tuned(
    tiles: np.ndarray, W: Layers, b: Layers, work: Work, images: np.ndarray, p: np.ndarray
) -> None:
    """p[s] = the probabilities of image s."""
    z, a, _, _ = work
    found, room = room_for(tiles)
    for s in range(len(images)):
        sparse_matvec(tiles, images[s], nonzero(images[s], found), b[0], room, z[0])
        forward_from_first(W, b, z, a)
        for k in range(p.shape[1]):
            p[s, k] = a[-1][k]
