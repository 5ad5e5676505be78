"""Arrays laid out the way that dots.py wants them."""

from typing import Any

import numpy as np

from jitdigits.engine.buffers import aligned, round_up
from jitdigits.engine.dots import (
    COLUMNS,
    ROWS,
    Groups,
    pack_groups,
    pack_panels,
    squared_norms,
)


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
