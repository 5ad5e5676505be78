"""Arrays laid out the way the tuned kernels want them."""

import math
from typing import Any

import numpy as np

from jitdigits.kernels.dense import Layers, Work
from jitdigits.kernels.dots import COLUMNS, ROWS, Groups, pack_groups, pack_panels, squared_norms
from jitdigits.kernels.sparse import CACHE_LINE, TILE, Sparse, list_nonzero


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def workspace(biases: Layers) -> Work:
    """Room for each layer's z, a, dz and da."""
    z, a, dz, da = (tuple(aligned(b.shape) for b in biases) for _ in range(4))
    return z, a, dz, da


def to_tiles(W: np.ndarray) -> np.ndarray:
    """(outputs, inputs) as (tiles, inputs, TILE), with zeros to fill the last tile."""
    tiles = aligned((round_up(len(W), TILE) // TILE, W.shape[1], TILE))
    for t, tile in enumerate(tiles):
        rows = W[t * TILE : (t + 1) * TILE]
        tile[:, : len(rows)] = rows.T
    return tiles


def from_tiles(tiles: np.ndarray, W: np.ndarray) -> None:
    for t, tile in enumerate(tiles):
        rows = W[t * TILE : (t + 1) * TILE]
        rows[:] = tile[:, : len(rows)].T


def to_sparse(images: np.ndarray, which: np.ndarray | None = None) -> Sparse:
    """The non-zero pixels of images[which], or of all of them, scaled to 0..1."""
    which = np.arange(len(images)) if which is None else which
    room = len(which) * images[0].size
    sparse = (
        np.empty(len(which) + 1, np.int64),
        np.empty(room, np.uint32),
        np.empty(room, np.float32),
    )
    list_nonzero(images.reshape(len(images), -1), which, sparse)
    return sparse


def to_groups(vectors: np.ndarray, which: np.ndarray | None = None) -> Groups:
    """vectors[which], or all of them, as the left-hand side of kernels/dots.py."""
    which = np.arange(len(vectors)) if which is None else which
    count = round_up(len(which), ROWS) // ROWS
    room = count * (round_up(vectors.shape[1], 2) // 2)
    groups = (
        np.empty(count + 1, np.int64),
        np.empty(room, np.int32),
        np.empty((room, ROWS), np.int32),
    )
    pack_groups(vectors, which, groups)
    return groups


def to_panels(vectors: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
    """The same for the right-hand side. Zeros fill the last panel."""
    which = np.arange(len(vectors)) if which is None else which
    shape = round_up(len(which), COLUMNS) // COLUMNS, round_up(vectors.shape[1], 2) // 2, COLUMNS, 2
    panels = aligned(shape, np.int16)
    pack_panels(vectors, which, panels)
    return panels


def norms_of(vectors: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """Each vector's squared length, then zeros up to a whole number of panels."""
    norms = np.zeros(round_up(len(vectors), COLUMNS), np.int64)
    squared_norms(vectors, norms)
    return norms.astype(dtype)
