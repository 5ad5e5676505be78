"""An index for exact Euclidean nearest neighbours.

Why its pruning loses nothing. P is an integer matrix whose rows are close to the leading principal
directions, and the sketch of an image u is round(P u / step), all computed exactly. For any u and
v,

    |sketch(u) - sketch(v)|  <=  |P (u - v)| / step + sqrt(d)  <=  gain |u - v| + slack

Rounding moves each of the d coordinates of each sketch by at most ½, which gives the slack. The
gain is sqrt(λ) / step, where λ, the largest absolute row sum of P Pᵀ, bounds its eigenvalues
(Gershgorin). Poor directions can therefore cost time, but never a neighbour.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from jitdigits.engine.neighbours import FAR, project, search
from jitdigits.engine.packing import norms_of, to_groups, to_panels
from jitdigits.support.threads import checkpoint, in_parallel, pieces

DIRECTIONS = 64
LONGEST_SKETCH = 16000  # so that every sum of products stays below FAR


def principal_directions(images: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span most of the images' variance, by subspace iteration on
    a sample."""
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
        self.step = stretch * longest_image / LONGEST_SKETCH
        self.gain = stretch / self.step
        self.slack = np.sqrt(len(P)) + 0.01  # and float64's rounding

        parts = [images[part] for part in pieces(len(images), max(1, (1 << 20) // images.shape[1]))]
        sketches = np.concatenate(in_parallel(self._sketch, parts, threads, "Indexing"))
        self.sketches, self.norms = to_panels(sketches), norms_of(sketches, np.int32)

    def _sketch(self, images: np.ndarray) -> np.ndarray:
        sketches = np.empty((len(images), self.width), np.int16)
        project(to_groups(images), self.directions, self.step, sketches)
        return sketches

    def __call__(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances and the indices of each query's k nearest images, nearest first."""
        sketches = self._sketch(queries)
        asked = queries, to_groups(sketches), norms_of(sketches, np.int32)
        known = self.images, self.sketches, self.norms
        heaps = np.full((len(queries), k), 2**62)
        reach = np.full(len(queries), FAR, np.int32)
        for part in pieces(
            len(self.sketches), max(1, (1 << 27) // (queries.size + 200 * len(queries)))
        ):
            checkpoint()
            search(*asked, *known, part.start, part.stop, self.gain, self.slack, heaps, reach)
        return np.divmod(np.sort(heaps), len(self.images))


brute_force = Index  # it stands in for that function of knn_mnist.py
