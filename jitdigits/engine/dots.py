"""Exact integer dot products, ROWS x COLUMNS at a time. KNN and the SVM both use this tile.

Pixels go in pairs, because one instruction multiplies two pairs of int16 and adds the products.
The right-hand vectors are stored as panels[p, pair, column, 2]. The left-hand ones come in groups
of ROWS, each a list of the pairs where any of them is not zero: less than half, for digits.
"""

import numpy as np
from numpy.typing import DTypeLike

from jitdigits.engine.buffers import aligned, round_up
from jitdigits.engine.simd import converted, fill, load, pair_fma, prefetch, store
from jitdigits.jit.compiler import kernel

ROWS, COLUMNS = 6, 16
SAFE_PAIRS = 16384  # this many pairs of byte products, 2 * 255² each, fit in an int32

# Group g has the values[k, row] at the pairs[k], for k from starts[g] up to starts[g + 1].
Groups = tuple[np.ndarray, np.ndarray, np.ndarray]  # starts, pairs, values


@kernel
def pack_groups(vectors: np.ndarray, which: np.ndarray, groups: Groups) -> None:
    """Fill `groups` with vectors[which]. The last vector is repeated to fill the last group."""
    starts, pairs, values = groups
    size = vectors.shape[1]
    packed = np.zeros((ROWS, size + size % 2), np.int16)
    as_pairs = packed.view(np.int32)
    count = starts[0] = 0
    for g in range(len(starts) - 1):
        for row in range(ROWS):
            vector = vectors[which[min(g * ROWS + row, len(which) - 1)]]
            for i in range(size):
                packed[row, i] = vector[i]
        for pair in range(as_pairs.shape[1]):
            marks = 0
            for row in range(ROWS):
                values[np.uint64(count), row] = as_pairs[row, pair]
                marks |= as_pairs[row, pair]
            pairs[np.uint64(count)] = pair
            count += marks != 0
        starts[g + 1] = count


@kernel
def pack_panels(vectors: np.ndarray, which: np.ndarray, panels: np.ndarray) -> None:
    """Fill `panels` with vectors[which]. Where `which` is -1, the column is left alone."""
    packed = np.zeros(2 * panels.shape[1], np.int16)
    as_pairs, target = packed.view(np.int32), panels.view(np.int32)
    for j in range(len(which)):
        if which[j] >= 0:
            vector, panel = vectors[which[j]], target[j // COLUMNS]
            for i in range(len(vector)):
                packed[i] = vector[i]
            for pair in range(len(as_pairs)):
                panel[pair, j % COLUMNS, 0] = as_pairs[pair]


@kernel
def dot_tile(
    groups: Groups, start: int, stop: int, panels: np.ndarray, p: int, tile: np.ndarray
) -> None:
    """tile[row, column] = Σ over entries start..stop of a group, times panel p, in registers."""
    _, pairs, values = groups
    panel = p * panels.shape[1]
    s0 = s1 = s2 = s3 = s4 = s5 = fill(np.int32(0), COLUMNS)
    for k in range(np.uint64(start), np.uint64(stop)):
        columns = load(panels, (panel + pairs[k]) * 2 * COLUMNS, 32)
        prefetch(panels, (panel + panels.shape[1] + pairs[k]) * 2 * COLUMNS)  # of the next panel
        s0 = pair_fma(values[k, 0], columns, s0)
        s1 = pair_fma(values[k, 1], columns, s1)
        s2 = pair_fma(values[k, 2], columns, s2)
        s3 = pair_fma(values[k, 3], columns, s3)
        s4 = pair_fma(values[k, 4], columns, s4)
        s5 = pair_fma(values[k, 5], columns, s5)
    store(tile, 0 * COLUMNS, s0)
    store(tile, 1 * COLUMNS, s1)
    store(tile, 2 * COLUMNS, s2)
    store(tile, 3 * COLUMNS, s3)
    store(tile, 4 * COLUMNS, s4)
    store(tile, 5 * COLUMNS, s5)


@kernel
def dot_strip(
    groups: Groups, g: int, panels: np.ndarray, tile: np.ndarray, dots: np.ndarray
) -> None:
    """dots[row, column] = group g times every panel. Float64 holds sums that int32 cannot."""
    first, end = groups[0][g], groups[0][g + 1]
    for p in range(len(panels)):
        for row in range(ROWS):
            store(dots, row * dots.shape[1] + p * COLUMNS, fill(np.float64(0), COLUMNS))
        for start in range(first, end, SAFE_PAIRS):
            dot_tile(groups, start, min(start + SAFE_PAIRS, end), panels, p, tile)
            for row in range(ROWS):
                at = row * dots.shape[1] + p * COLUMNS
                sums = converted(load(tile, row * COLUMNS, COLUMNS), np.float64)
                store(dots, at, load(dots, at, COLUMNS) + sums)


@kernel
def squared_norms(vectors: np.ndarray, norms: np.ndarray) -> None:
    for s in range(len(vectors)):
        norms[s] = 0
        for start in range(0, vectors.shape[1], 2 * SAFE_PAIRS):
            part, total = vectors[s, start : start + 2 * SAFE_PAIRS], np.int32(0)
            for i in range(len(part)):
                total = np.int32(total + np.int32(part[i]) * np.int32(part[i]))
            norms[s] += total


# Arrays laid out the way that dots.py wants them.


def to_groups(vectors: np.ndarray, which: np.ndarray | None = None) -> Groups:
    """vectors[which], or all of them, as the left-hand side of dots.py."""
    which = np.arange(len(vectors)) if which is None else which
    count = round_up(len(which), ROWS) // ROWS
    room = count * (round_up(vectors.shape[1], 2) // 2)
    starts = np.empty(count + 1, np.int64)
    groups = starts, np.empty(room, np.int32), np.empty((room, ROWS), np.int32)
    pack_groups(vectors, which, groups)
    return groups


def to_panels(vectors: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
    """The same for the right-hand side. Zeros fill the last panel."""
    which = np.arange(len(vectors)) if which is None else which
    shape = round_up(len(which), COLUMNS) // COLUMNS, round_up(vectors.shape[1], 2) // 2, COLUMNS, 2
    panels = aligned(shape, np.int16)
    pack_panels(vectors, which, panels)
    return panels


def norms_of(vectors: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Each vector's squared length, then zeros up to a whole number of panels."""
    norms = np.zeros(round_up(len(vectors), COLUMNS), np.int64)
    squared_norms(vectors, norms)
    return norms.astype(dtype)
