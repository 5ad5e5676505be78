"""The first layer of a dense network, which has nearly all its weights. dense.py has the layout.

Four in five MNIST pixels are zero. Such a pixel adds nothing to z and has no gradient, so an image
becomes a list of the others. The kind of `x` says how the gradient reaches the weights:

    Pixels    at once, for plain SGD
    Grouped   together with that of other images, for a batch
    Lazy      with the momentum and decay of the steps that a row has missed
"""

from dataclasses import dataclass

import numpy as np

from jitdigits.engine.buffers import CACHE_LINE, Biases, Lists, Packed, Tiles
from jitdigits.engine.simd import (
    REGISTER,
    bit_count,
    bits,
    compressed,
    converted,
    fill,
    fma,
    load,
    load_padded,
    lowest_bit,
    prefetch,
    store,
    store_clipped,
    where,
)
from jitdigits.jit.compiler import borrowing_kernel
from jitdigits.kernels.optimisers import TINY

U = np.uint64  # an unsigned index needs no test for being negative
ZERO, ONE = np.float32(0), np.float32(1)
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a value in 0..1
PLACES = 256 * np.arange(16, dtype=np.uint32)
NOW, NEXT = range(2)  # the places in Lists.positions
GROUP = 64  # images: as many as a number has bits
FIRST, END, STEPPED = range(3)  # the places in Grouped.state
LOST, PUSH, LEFT = range(3)  # the rows of Lazy.missed

# For each pattern of 8 bits: which are set.
SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not n >> bit & 1) for n in range(256)], np.uint32
)


@dataclass(frozen=True)
class Pixels(Packed):
    lists: Lists


@dataclass(frozen=True)
class Grouped(Pixels):
    """The weights stand still for a batch. So a row is read once for a GROUP of its images, and
    their gradients are summed in registers. A set of images or of pixels is a number's bits."""

    batch_size: int
    images: np.ndarray  # (GROUP, room), as bytes
    owners: np.ndarray  # (room,): the images that have each pixel
    sums: np.ndarray  # (tiles, GROUP, width): each image's W x, and then its -lr dz
    state: np.ndarray  # (3,): its FIRST position, its END, and the images that have STEPPED


@dataclass(frozen=True)
class Lazy(Pixels):
    """While pixel i is 0, its weights w and velocities v follow a linear rule, so that they can be
    left as they are. They stand for (1 - LOST) w + PUSH v and LEFT v, by column i of `missed`."""

    missed: np.ndarray  # (3, pixels)
    weights: np.ndarray  # to write, like Tiles.values
    velocities: np.ndarray
    momentum: np.float32
    decay: np.float32


@borrowing_kernel
def list_by_compressing(image: np.ndarray, entries: np.ndarray) -> int:
    count, places = 0, load(PLACES, 0, 16)
    for first in range(0, len(image), 16):
        pixels = converted(load(image, first, 16), np.uint32)
        store(entries, count, compressed(places + pixels, pixels > 0))
        count, places = count + bit_count(bits(pixels > 0)), places + 256 * 16
    return count


@borrowing_kernel
def list_by_table(image: np.ndarray, entries: np.ndarray) -> int:
    count = 0
    for first in range(0, len(image), 16):
        marks, offsets = bits(load(image, first, 16) > 0), fill(np.uint32(first), 8)
        for byte in range(2):
            pattern = marks >> 8 * byte & 255
            store(entries, count, load(SET_BITS, 8 * pattern, 8) + offsets + 8 * byte)
            count += bit_count(pattern)
    for k in range(count):
        entries[k] = 256 * entries[k] + image[entries[k]]
    return count


list_in_vectors = list_by_compressing if REGISTER == 16 else list_by_table


@borrowing_kernel
def list_image(images: np.ndarray, order: np.ndarray, s: int, lists: Lists) -> None:
    """Shuffled images lie far apart, so the next is fetched early."""
    size, image, entries = images.shape[1], images[order[s]], lists.entries[U(s & 1)]
    fetch(images, order[min(s + 1, len(order) - 1)])
    count = list_in_vectors(image[: size - size % 16], entries)
    for i in range(size - size % 16, size):
        entries[U(count)] = 256 * i + np.int64(image[i])
        count += int(image[i] > 0)
    lists.counts[U(s & 1)] = count


@borrowing_kernel
def fetch(images: np.ndarray, n: int) -> None:
    for first in range(0, images.shape[1] + CACHE_LINE - 1, CACHE_LINE):
        prefetch(images, n * images.shape[1] + first)


@borrowing_kernel
def list_next_image(lists: Lists) -> None:
    s = lists.positions[NOW] + 1
    if s % lists.chunk_size and s < len(lists.order):
        list_image(lists.source, lists.order, s, lists)
        lists.positions[NEXT] = s


@borrowing_kernel
def list_pixels(images: np.ndarray, order: np.ndarray, s: int, x: Pixels) -> None:
    if s == 0 or s != x.lists.positions[NEXT]:
        list_image(images, order, s, x.lists)
    x.lists.positions[NOW] = s


@borrowing_kernel
def listed(x: Pixels) -> tuple[np.ndarray, int]:
    """The present image's entries, and how many they are."""
    half = U(x.lists.positions[NOW] & 1)
    return x.lists.entries[half], x.lists.counts[half]


@borrowing_kernel
def pixel(entries: np.ndarray, k: int) -> tuple[np.int64, float]:
    """The place and the value of the k-th pixel that is not 0."""
    return np.int64(entries[U(k)]) >> 8, GREY[U(entries[U(k)] & 255)]


@borrowing_kernel
def sparse_matvec(W: Tiles, x: Pixels, b: Biases, z: np.ndarray) -> None:
    """z = W x + b"""
    width, (entries, count) = W.width, listed(x)
    for t in range(len(W.values)):
        sums, tile = fill(ZERO, width), W.values[t]
        for k in range(count):
            i, grey = pixel(entries, k)
            sums = fma(grey, load(tile, i * width, width), sums)
        store_clipped(z, t * width, sums + load_padded(b.values, t * width, width))


@borrowing_kernel
def sparse_update(W: Tiles, b: Biases, x: Pixels, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz. Runs backwards: the rows read last are still in the cache."""
    width, (entries, count) = W.width, listed(x)
    for t in range(len(W.values) - 1, -1, -1):
        step, tile = load_padded(dz, t * width, width) * -lr, W.moved[t * W.values[t].size :]
        store_clipped(b.moved, t * width, load_padded(b.moved, t * width, width) + step)
        for k in range(count - 1, -1, -1):
            i, grey = pixel(entries, k)
            store(tile, i * width, fma(grey, step, load(tile, i * width, width)))


@borrowing_kernel
def grouped_pixels(_images: np.ndarray, _order: np.ndarray, s: int, x: Grouped) -> None:
    x.lists.positions[NOW] = s


@borrowing_kernel
def start_group(W: Tiles, x: Grouped, s: int) -> None:
    """Take the images from position s on, and find W x for each."""
    source, order, images, width = x.lists.source, x.lists.order, x.images, W.width
    count = min(GROUP, x.batch_size - s % x.batch_size, len(order) - s)
    x.state[FIRST], x.state[END], pixels, owners = s, s + count, source.shape[1], x.owners
    for n in range(count):
        for first in range(0, pixels, CACHE_LINE):
            store(images[n], first, load_padded(source[order[s + n]], first, CACHE_LINE))
        for i in range(len(owners)):
            owners[i] |= np.int64(images[n, i] > 0) << n
    for t in range(len(W.values)):
        for first in range(0, pixels, CACHE_LINE):  # these rows stay in the fastest cache
            for n in range(count):
                at, image = (t * GROUP + n) * width, images[n, first:]
                sums = load(x.sums, at, width) if first else fill(ZERO, width)
                marks = bits(load(images[n], first, CACHE_LINE) > 0)
                while marks:
                    i, marks = lowest_bit(marks), marks & marks - 1
                    row = load(W.values, (t * pixels + first + i) * width, width)
                    sums = fma(GREY[image[U(i)]], row, sums)
                store(x.sums, at, sums)


@borrowing_kernel
def grouped_matvec(W: Tiles, x: Grouped, b: Biases, z: np.ndarray) -> None:
    """z = W x + b. Meanwhile, an image of the next group is fetched."""
    s, width, order = x.lists.positions[NOW], W.width, x.lists.order
    if s >= x.state[END]:
        end_group(W, x, ZERO)
        start_group(W, x, s)
    fetch(x.lists.source, order[min(s + min(GROUP, x.batch_size), len(order) - 1)])
    for t in range(len(W.values)):
        sums = load(x.sums, (t * GROUP + s - x.state[FIRST]) * width, width)
        store_clipped(z, t * width, sums + load_padded(b.values, t * width, width))


@borrowing_kernel
def grouped_update(W: Tiles, b: Biases, x: Grouped, dz: np.ndarray, lr: float) -> None:
    """b -= lr dz. W's step is only noted."""
    width, n = W.width, x.lists.positions[NOW] - x.state[FIRST]
    for t in range(len(W.values)):
        step = load_padded(dz, t * width, width) * -lr
        store_clipped(b.moved, t * width, load_padded(b.moved, t * width, width) + step)
        store(x.sums, (t * GROUP + n) * width, step)
    x.state[STEPPED] |= 1 << n


@borrowing_kernel
def end_group(W: Tiles, x: Grouped, _lr: float) -> None:
    """W -= lr dz xᵀ, for each image that has had an update."""
    width, pixels = W.width, W.values.shape[1]
    for t in range(len(W.values) if x.state[STEPPED] else 0):
        for i in range(pixels):
            owners = x.owners[i] & x.state[STEPPED]
            if owners:
                sums = load(W.moved, (t * pixels + i) * width, width)
                while owners:
                    n = lowest_bit(owners)
                    owners &= owners - 1
                    step = load(x.sums, (t * GROUP + n) * width, width)
                    sums = fma(GREY[x.images[U(n), i]], step, sums)
                store(W.moved, (t * pixels + i) * width, sums)
    x.state[STEPPED] = 0
    x.owners[:] = 0


@borrowing_kernel
def lazy_matvec(W: Tiles, x: Lazy, b: Biases, z: np.ndarray) -> None:
    """z = W x + b, for the weights that the rows stand for."""
    values, width, missed, (entries, count) = W.values, W.width, x.missed, listed(x)
    for t in range(len(values)):
        sums, pushes = fill(ZERO, width), fill(ZERO, width)
        for k in range(count):
            i, grey = pixel(entries, k)
            row = (t * values.shape[1] + i) * width
            sums = fma(grey - grey * missed[LOST, i], load(values, row, width), sums)
            if x.momentum:
                pushes = fma(grey * missed[PUSH, i], load(x.velocities, row, width), pushes)
        store_clipped(z, t * width, sums + pushes + load_padded(b.values, t * width, width))


@borrowing_kernel
def lazy_update(W: Tiles, b: Biases, x: Lazy, dz: np.ndarray, lr: float) -> None:
    """The listed rows catch up, and take this step: v = momentum v + g, w -= lr (v + decay w)."""
    width, missed, (entries, count) = W.width, x.missed, listed(x)
    values, weights, velocities, tiny = W.values, x.weights, x.velocities, fill(TINY, width)
    momentum, rule = x.momentum, (lr, x.momentum, lr * x.decay)
    for t in range(len(W.values) - 1, -1, -1):
        gradient = load_padded(dz, t * width, width)
        step = gradient * -lr
        store_clipped(b.moved, t * width, load_padded(b.moved, t * width, width) + step)
        for k in range(count - 1, -1, -1):
            i, grey = pixel(entries, k)
            row = (t * values.shape[1] + i) * width
            lost, push, left = a_step_on(missed[LOST, i], missed[PUSH, i], missed[LEFT, i], rule)
            w = load(values, row, width)
            move = fma(-lost, w, fma(grey, step, tiny))
            if momentum:
                v = load(velocities, row, width)
                store(velocities, row, fma(left, v, fma(grey, gradient, tiny)))
                move = fma(push, v, move)
            store(weights, row, w + move)
    for k in range(count):
        i, _ = pixel(entries, k)
        missed[LEFT, i] = -1  # which tells miss_step that this row has not missed it


@borrowing_kernel
def a_step_on(lost: np.ndarray, push: np.ndarray, left: np.ndarray, rule: tuple) -> tuple:
    """One column of `missed`, or a vector of them, after one more step without a gradient."""
    lr, momentum, shrink = rule  # the last is lr x decay
    left = left * momentum
    return lost - (lost - ONE) * shrink, push - push * shrink - left * lr, left


@borrowing_kernel
def miss_step(_W: Tiles, x: Lazy, lr: float) -> None:
    losts, pushes, lefts = x.missed[LOST], x.missed[PUSH], x.missed[LEFT]
    rule = lr, x.momentum, lr * x.decay
    for i in range(0, len(lefts), REGISTER):
        lost, push = load(losts, i, REGISTER), load(pushes, i, REGISTER)
        left = load(lefts, i, REGISTER)
        has_missed = left >= 0
        lost, push, left = a_step_on(lost, push, left, rule)
        store(losts, i, where(has_missed, lost, ZERO))
        store(pushes, i, where(has_missed, where(push * -1 > TINY, push, ZERO), ZERO))
        store(lefts, i, where(has_missed, where(left > TINY, left, ZERO), ONE))


def catch_up(missed: np.ndarray, weights: np.ndarray, velocities: np.ndarray) -> None:
    """Every row, at the end of an epoch. The arrays are (tiles, pixels, width)."""
    lost, push, left = missed[:, :, None]
    weights += push * velocities - lost * weights
    velocities *= left
