"""Pooling, on a vector of images at a time. The last vector may overlap the one before."""

import numpy as np

from jitdigits.engine.simd import fill, load, store, where
from jitdigits.jit.compiler import kernel
from jitdigits.kernels import pool as textbook
from jitdigits.kernels.dense import ZERO

VECTOR = 8  # images, so that a small shard fills it. Wider is no faster, as memory is the limit


@kernel
def window_distances(x: np.ndarray, size: int) -> np.ndarray:
    """How far each position of a window lies from its corner."""
    distances = np.empty(size * size, np.int64)
    for k in range(size * size):
        distances[k] = (k // size * x.shape[2] + k % size) * x.shape[3]
    return distances


@kernel
def corners(x: np.ndarray, size: int, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each vector of a channel of `a` starts, and where its window starts in `x`."""
    _, height, width, images = a.shape
    count = height * width * ((images + VECTOR - 1) // VECTOR)
    in_a, in_x, k = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for row in range(height):
        for column in range(width):
            for start in range(0, images, VECTOR):
                n = min(start, images - VECTOR)
                in_a[k] = (row * width + column) * images + n
                in_x[k] = (row * x.shape[2] + column) * size * images + n
                k += 1
    return in_a, in_x


@kernel
def clear_leftovers(size: int, dx: np.ndarray) -> None:
    """Rows and columns that belong to no window have no gradient."""
    if dx.shape[1] % size or dx.shape[2] % size:
        cleared = dx.ravel()
        for k in range(len(cleared)):
            cleared[k] = 0


@kernel
def vector_max(x: np.ndarray, size: int, a: np.ndarray) -> None:
    window, (in_a, in_x) = window_distances(x, size), corners(x, size, a)
    for c in range(len(a)):
        source, target = x[c], a[c]
        for k in range(len(in_a)):
            top = load(source, in_x[k], VECTOR)
            for place in range(1, len(window)):
                value = load(source, in_x[k] + window[place], VECTOR)
                top = where(value > top, value, top)
            store(target, in_a[k], top)


@kernel
def one_image_max_pool(x: np.ndarray, size: int, a: np.ndarray) -> None:
    """For windows of 2x2, as the finder has on a photo. The vectors run along a row."""
    for c in range(len(a)):
        for row in range(a.shape[1]):
            upper, lower, tops = x[c, 2 * row].ravel(), x[c, 2 * row + 1].ravel(), a[c, row].ravel()
            for k in range(len(tops)):
                tops[k] = max(upper[2 * k], upper[2 * k + 1], lower[2 * k], lower[2 * k + 1])


@kernel
def vector_max_backward(
    x: np.ndarray, size: int, a: np.ndarray, da: np.ndarray, dx: np.ndarray
) -> None:
    window, (in_a, in_x) = window_distances(x, size), corners(x, size, a)
    clear_leftovers(size, dx)
    for c in range(len(a)):
        source, tops, gradients, target = x[c], a[c], da[c], dx[c]
        for k in range(len(in_a)):
            top, left_to_give = load(tops, in_a[k], VECTOR), load(gradients, in_a[k], VECTOR)
            for place in range(len(window)):
                at = in_x[k] + window[place]
                given = where(load(source, at, VECTOR) >= top, left_to_give, ZERO)
                left_to_give = left_to_give - given
                store(target, at, given)


@kernel
def vector_mean(x: np.ndarray, size: int, a: np.ndarray) -> None:
    window, (in_a, in_x) = window_distances(x, size), corners(x, size, a)
    for c in range(len(a)):
        source, target = x[c], a[c]
        for k in range(len(in_a)):
            total = fill(ZERO, VECTOR)
            for place in range(len(window)):
                total = total + load(source, in_x[k] + window[place], VECTOR)
            store(target, in_a[k], total * (1 / len(window)))


@kernel
def vector_mean_backward(size: int, da: np.ndarray, dx: np.ndarray) -> None:
    window, (in_a, in_x) = window_distances(dx, size), corners(dx, size, da)
    clear_leftovers(size, dx)
    for c in range(len(da)):
        gradients, target = da[c], dx[c]
        for k in range(len(in_a)):
            share = load(gradients, in_a[k], VECTOR) * (1 / len(window))
            for place in range(len(window)):
                store(target, in_x[k] + window[place], share)


def max_pool(x: np.ndarray, size: int, a: np.ndarray) -> None:
    if size == 2 and a.shape[3] == 1:
        return one_image_max_pool(x, size, a)
    (vector_max if a.shape[3] >= VECTOR else textbook.max_pool)(x, size, a)


def max_pool_backward(
    x: np.ndarray, size: int, a: np.ndarray, da: np.ndarray, dx: np.ndarray
) -> None:
    fills_a_vector = a.shape[3] >= VECTOR
    (vector_max_backward if fills_a_vector else textbook.max_pool_backward)(x, size, a, da, dx)


def mean_pool(x: np.ndarray, size: int, a: np.ndarray) -> None:
    (vector_mean if a.shape[3] >= VECTOR else textbook.mean_pool)(x, size, a)


def mean_pool_backward(size: int, da: np.ndarray, dx: np.ndarray) -> None:
    (vector_mean_backward if da.shape[3] >= VECTOR else textbook.mean_pool_backward)(size, da, dx)
