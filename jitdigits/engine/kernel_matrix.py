"""The kernel matrix of an SVM, a few rows at a time. The whole of it is never stored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitdigits.engine.buffers import aligned, round_up
from jitdigits.engine.dots import COLUMNS, ROWS, norms_of, to_groups, to_panels
from jitdigits.engine.smo import complete_block, kernel_rows, subtract_rows
from jitdigits.kernels.smo import Formula
from jitdigits.support.threads import checkpoint, pieces

STAIR = 12 * ROWS  # rows of a symmetric block that are computed together


class Columns(NamedTuple):
    """Images packed to be the columns of a kernel matrix."""

    which: np.ndarray  # each column's image, then -1 up to a whole number of panels
    panels: np.ndarray
    norms: np.ndarray


class KernelMatrix:
    """Kernel values for a set of images, (n, pixels)."""

    def __init__(self, images: np.ndarray, formula: Formula) -> None:
        self.images, self.formula, self.norms = images, formula, norms_of(images)

    def columns(self, which: np.ndarray) -> Columns:
        which = np.concatenate([which, np.full(-len(which) % COLUMNS, -1)])
        return Columns(which, to_panels(self.images, which), self.norms[which])

    def fill(
        self, K: np.ndarray, slots: np.ndarray, rows: np.ndarray, blocks: list[Columns]
    ) -> None:
        """K[slots] = the kernel of the images `rows` with the columns of `blocks`, side by side."""
        size = round_up(max(1, (1 << 32) // max(1, K.shape[1] * self.images.shape[1])), ROWS)
        for part in pieces(len(rows), size):
            checkpoint()
            groups, norms, offset = to_groups(self.images, rows[part]), self.norms[rows[part]], 0
            for block in blocks:
                kernel_rows(
                    self.formula, groups, norms, block.panels, block.norms, slots[part], offset, K
                )
                offset += len(block.which)

    def block(self, rows: np.ndarray, columns: Columns) -> np.ndarray:
        """The same as a new array, with zero rows up to a whole number of panels."""
        K = aligned((round_up(len(rows), COLUMNS), len(columns.which)))
        self.fill(K, np.arange(len(rows)), rows, [columns])
        return K

    def square(self, which: np.ndarray, last: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The block of these images with themselves. The first are the rows `kept` of `last`."""
        columns = self.columns(which)
        K = aligned((len(columns.which),) * 2)
        for part in pieces(len(which) - len(kept), STAIR):
            rows = np.arange(part.start, part.stop) + len(kept)
            up_to_diagonal = columns._replace(panels=columns.panels[: rows[-1] // COLUMNS + 1])
            self.fill(K, rows, which[rows], [up_to_diagonal])
        complete_block(last, kept, K)
        return K


def kernel_matrix_against(
    support: np.ndarray, formula: Formula
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives the kernel of some images (rows) with these (columns)."""
    columns = KernelMatrix(support, formula).columns(np.arange(len(support)))
    return lambda rows: KernelMatrix(rows, formula).block(np.arange(len(rows)), columns)


class RowCache:
    """The most recently used rows of one two-class problem's kernel matrix, in this memory."""

    def __init__(self, matrix: KernelMatrix, blocks: list[Columns], memory: np.ndarray) -> None:
        self.matrix, self.blocks = matrix, blocks
        self.which = np.concatenate([block.which for block in blocks])
        n = len(self.which)
        self.rows = memory[: min(n, len(memory) // n) * n].reshape(-1, n)
        self.slot = np.full(n, -1)  # where each row is, if it is here
        self.last_use = np.zeros(len(self.rows), np.int64)
        self.clock = 0

    def subtract(self, rows: np.ndarray, changes: np.ndarray, g: np.ndarray) -> None:
        """g -= Σ changes[i] K[rows[i]]. The result does not depend on the memory."""
        for part in pieces(len(rows), len(self.rows)):
            subtract_rows(self.rows, self._fetch(rows[part]), changes[part], g)

    def _fetch(self, rows: np.ndarray) -> np.ndarray:
        self.clock += 1
        here = self.slot[rows] >= 0
        self.last_use[self.slot[rows[here]]] = self.clock
        if len(missing := rows[~here]):
            oldest = np.argsort(self.last_use, kind="stable")[: len(missing)]
            if self.last_use[oldest].any():
                self.slot[np.isin(self.slot, oldest)] = -1
            self.slot[missing], self.last_use[oldest] = oldest, self.clock
            self.matrix.fill(self.rows, oldest, self.which[missing], self.blocks)
        return self.slot[rows]
