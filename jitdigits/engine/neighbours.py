"""Exact nearest neighbours, found without measuring most distances.

A sketch is an image projected onto a few directions. Two sketches are never further apart than
their images (up to a known factor and rounding), so an image whose sketch is already too far from
the query's cannot be among its k nearest. jitdigits/knn/index.py has the proof.
"""

import numpy as np

from jitdigits.engine.dots import COLUMNS, ROWS, SAFE_PAIRS, Groups, dot_strip, dot_tile
from jitdigits.engine.simd import bits, load, lowest_bit
from jitdigits.jit.compiler import kernel

BLOCK = 16  # panels of training images that stay in the cache while every query visits them
FAR = 2**30  # more than the squared distance between any two sketches


@kernel
def project(groups: Groups, directions: np.ndarray, step: float, sketches: np.ndarray) -> None:
    """sketches[s, j] = round(image s · direction j / step)"""
    tile, dots = np.empty((ROWS, COLUMNS), np.int32), np.empty((ROWS, len(directions) * COLUMNS))
    for s in range(len(sketches)):
        if s % ROWS == 0:
            dot_strip(groups, s // ROWS, directions, tile, dots)
        for j in range(sketches.shape[1]):
            sketches[s, j] = np.rint(dots[s % ROWS, j] / step)


@kernel
def squared_distance(u: np.ndarray, v: np.ndarray) -> int:
    """Σ (u - v)², in int32 stretches that cannot overflow."""
    distance = 0
    for start in range(0, len(u), 2 * SAFE_PAIRS):
        total = np.int32(0)
        for i in range(np.uint64(start), np.uint64(min(start + 2 * SAFE_PAIRS, len(u)))):
            difference = np.int32(np.int32(u[i]) - np.int32(v[i]))
            total = np.int32(total + difference * difference)
        distance += int(total)
    return distance


@kernel
def replace_largest(heap: np.ndarray, key: int) -> None:
    """In a heap, each entry i is at least its children 2i + 1 and 2i + 2; the largest is first."""
    i = 0
    while 2 * i + 1 < len(heap):
        child = 2 * i + 1
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= key:
            break
        heap[i], i = heap[child], child
    heap[i] = key


@kernel
def search(
    queries: np.ndarray,
    query_sketches: Groups,
    query_norms: np.ndarray,
    images: np.ndarray,
    sketches: np.ndarray,
    norms: np.ndarray,
    first: int,
    end: int,
    gain: float,
    slack: float,
    heaps: np.ndarray,
    reach: np.ndarray,
) -> None:
    """Offer the images of panels first..end to each query's heap of its k smallest keys.

    A key is distance² * n + index, so equal distances go to the earlier image. reach[q] is how far
    (squared) a sketch can be from query q's while its image still might enter the heap.
    """
    n, starts = len(images), query_sketches[0]
    tile = np.empty((ROWS, COLUMNS), np.int32)
    for block in range(first, end, BLOCK):
        for g in range(len(starts) - 1):
            for p in range(block, min(block + BLOCK, end)):
                dot_tile(query_sketches, starts[g], starts[g + 1], sketches, p, tile)
                for q in range(g * ROWS, min((g + 1) * ROWS, len(queries))):
                    # |a - b|² = |a|² + |b|² - 2 a·b <= reach, for 16 sketches b at once
                    dots = load(tile, (q - g * ROWS) * COLUMNS, COLUMNS)
                    near = bits(
                        dots + dots - load(norms, p * COLUMNS, COLUMNS) >= query_norms[q] - reach[q]
                    )
                    while near:
                        j = p * COLUMNS + lowest_bit(near)
                        near &= near - 1
                        if j >= n:
                            break
                        key = squared_distance(queries[q], images[j]) * n + j
                        if key < heaps[q, 0]:
                            replace_largest(heaps[q], key)
                            reach[q] = min((gain * np.sqrt(heaps[q, 0] // n) + slack) ** 2 + 1, FAR)
