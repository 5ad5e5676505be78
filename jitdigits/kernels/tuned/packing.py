"""Arrays laid out the way the tuned kernels want them."""

from typing import Any

import numpy as np

from jitdigits.kernels.buffers import aligned, round_up
from jitdigits.kernels.tuned.dense import TILE, list_pixels
from jitdigits.kernels.tuned.dots import (
    COLUMNS,
    ROWS,
    Groups,
    pack_groups,
    pack_panels,
    squared_norms,
)


def to_tiles(W: np.ndarray) -> np.ndarray:
    """(outputs, inputs) as (tiles x inputs, TILE), with zeros to fill the last tile."""
    tiles = aligned((round_up(len(W), TILE) // TILE, W.shape[1], TILE))
    for t, tile in enumerate(tiles):
        rows = W[t * TILE : (t + 1) * TILE]
        tile[:, : len(rows)] = rows.T
    return tiles.reshape(-1, TILE)


def from_tiles(tiles: np.ndarray, W: np.ndarray) -> None:
    for t, tile in enumerate(tiles.reshape(-1, W.shape[1], TILE)):
        rows = W[t * TILE : (t + 1) * TILE]
        rows[:] = tile[:, : len(rows)].T


def to_pixel_lists(images: np.ndarray, which: np.ndarray) -> np.ndarray:
    """The pixels of images[which] that are not zero, a row for each image. See dense.py."""
    lists = np.empty((len(which), 1 + images[0].size), np.uint32)
    list_pixels(images.reshape(len(images), -1), which, lists)
    return lists


def to_groups(vectors: np.ndarray, which: np.ndarray | None = None) -> Groups:
    """vectors[which], or all of them, as the left-hand side of dots.py."""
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
