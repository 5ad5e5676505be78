"""Exact Euclidean nearest neighbours, found without measuring most distances.

A sketch is an image projected onto a few directions. An image whose sketch is already too far from
the query's cannot be among its k nearest. Here is why that loses nothing. P is an integer matrix
whose rows are close to the leading principal directions, and the sketch of an image u is
round(P u / quantum), all computed exactly. For any u and v,

    |sketch(u) - sketch(v)|  <=  |P (u - v)| / quantum + sqrt(d)  <=  gain |u - v| + slack

Rounding moves each of the d coordinates of each sketch by at most ½, which gives the slack. The
gain is sqrt(λ) / quantum, where λ, the largest absolute row sum of P Pᵀ, bounds its eigenvalues
(Gershgorin). Poor directions can therefore cost time, but never a neighbour.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from jitdigits.engine.dots import (
    COLUMNS,
    ROWS,
    SAFE_PAIRS,
    Groups,
    dot_strip,
    dot_tile,
    norms_of,
    to_groups,
    to_panels,
)
from jitdigits.engine.simd import bits, load, lowest_bit
from jitdigits.jit.compiler import kernel
from jitdigits.support.threads import checkpoint, in_parallel, pieces

BLOCK = 16  # panels of training images that stay in the cache while every query visits them
FAR = 2**30  # more than the squared distance between any two sketches


@kernel
def project(groups: Groups, directions: np.ndarray, quantum: float, sketches: np.ndarray) -> None:
    """sketches[s, j] = round(image s · direction j / quantum)"""
    tile, dots = np.empty((ROWS, COLUMNS), np.int32), np.empty((ROWS, len(directions) * COLUMNS))
    for s in range(len(sketches)):
        if s % ROWS == 0:
            dot_strip(groups, s // ROWS, directions, tile, dots)
        for j in range(sketches.shape[1]):
            sketches[s, j] = np.rint(dots[s % ROWS, j] / quantum)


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
                    closeness = dots + dots - load(norms, p * COLUMNS, COLUMNS)
                    near = bits(closeness >= query_norms[q] - reach[q])
                    while near:
                        j = p * COLUMNS + lowest_bit(near)
                        near &= near - 1
                        if j >= n:
                            break
                        key = squared_distance(queries[q], images[j]) * n + j
                        if key < heaps[q, 0]:
                            replace_largest(heaps[q], key)
                            reach[q] = min((gain * np.sqrt(heaps[q, 0] // n) + slack) ** 2 + 1, FAR)


DIRECTIONS = 64
LONGEST_SKETCH = 16000  # so that every sum of products stays below FAR


def principal_directions(images: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span most of the images' variance: subspace iteration on a sample."""
    pixels = images.shape[1]
    sample = images[:: max(1, images.size >> 20)].astype(np.float32)
    sample -= sample.mean(axis=0)
    count = max(1, min(DIRECTIONS, pixels, (1 << 22) // pixels))
    basis = np.random.default_rng(0).standard_normal((pixels, count), np.float32)
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):  # Arm BLAS raises false alarms
        for _ in range(3):
            basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    return basis.T


class Index:
    def __init__(self, images: np.ndarray, threads: int) -> None:
        """`images` is (n, pixels) bytes."""
        self.images = images
        longest_image = 255 * np.sqrt(images.shape[1])
        scale = min(32000, 2**30 / longest_image)  # P fits in int16, and P u in int32
        P = np.rint(principal_directions(images) * scale).astype(np.int64)
        stretch = np.sqrt(np.abs(P @ P.T).sum(axis=1).max())
        self.directions, self.width = to_panels(np.ascontiguousarray(P, np.int16)), len(P)
        self.quantum = stretch * longest_image / LONGEST_SKETCH
        self.gain = stretch / self.quantum
        self.slack = np.sqrt(len(P)) + 0.01  # and float64's rounding

        parts = [images[part] for part in pieces(len(images), max(1, (1 << 20) // images.shape[1]))]
        sketches = np.concatenate(in_parallel(self._sketch, parts, threads, "Indexing"))
        self.sketches, self.norms = to_panels(sketches), norms_of(sketches, np.int32)

    def _sketch(self, images: np.ndarray) -> np.ndarray:
        sketches = np.empty((len(images), self.width), np.int16)
        project(to_groups(images), self.directions, self.quantum, sketches)
        return sketches

    def __call__(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances and the indices of each query's k nearest images, nearest first."""
        sketches = self._sketch(queries)
        asked = queries, to_groups(sketches), norms_of(sketches, np.int32)
        known = self.images, self.sketches, self.norms
        heaps = np.full((len(queries), k), 2**62)
        reach = np.full(len(queries), FAR, np.int32)
        panels_in_a_call = max(1, (1 << 27) // (queries.size + 200 * len(queries)))
        for part in pieces(len(self.sketches), panels_in_a_call):
            checkpoint()
            search(*asked, *known, part.start, part.stop, self.gain, self.slack, heaps, reach)
        return np.divmod(np.sort(heaps), len(self.images))


brute_force = Index  # it stands in for that function of knn_mnist.py
