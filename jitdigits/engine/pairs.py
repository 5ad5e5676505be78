"""The SVM's two-class problems: what they share, and what the solvers have found for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitdigits.kernels.smo import Formula
from jitdigits.support.threads import in_background, progress

PREFETCH = 64  # pairs for each thread: enough that a slow pair leaves no thread idle


class Problem(NamedTuple):
    """What every pair's problem has in common."""

    formula: Formula
    C: np.ndarray  # for each class
    tolerance: float
    most_steps: int
    cache_bytes: int  # for each thread


class Pairs:
    """Pairs are numbered (0, 1), (0, 2), ..., (1, 2), ...

    coefficients[row, image] is the image's y α against the other classes, in their order.
    """

    def __init__(self, targets: np.ndarray, classes: int, threads: int) -> None:
        self.targets, self.classes, count = targets, classes, classes * (classes - 1) // 2
        self.threads = min(threads, count)
        ends = np.cumsum(np.bincount(targets, minlength=classes))
        self.members = np.split(np.argsort(targets, kind="stable"), ends[:-1])  # of each class
        self.coefficients = np.zeros((classes - 1, len(targets)))
        self.intercepts, self.converged = np.zeros(count), np.zeros(count, bool)

    def number(self, c: Any, d: Any) -> Any:
        """Of the pair c < d, or of arrays of pairs."""
        return c * (2 * self.classes - c - 1) // 2 + d - c - 1

    def record(
        self, c: int, d: int, which: np.ndarray, a: np.ndarray, intercept: float, converged: bool
    ) -> None:
        """Keep the solution for classes c < d, in which image which[t] has y α = a[t]."""
        self.coefficients[np.where(self.targets[which] == c, d - 1, c), which] = a
        self.intercepts[self.number(c, d)], self.converged[self.number(c, d)] = intercept, converged

    def solve_the_rest(self, solve: Callable[[int, int], None]) -> None:
        """Call `solve(c, d)`, on every thread, for each pair that has not converged yet."""
        left = np.column_stack(np.triu_indices(self.classes, 1))[~self.converged]
        workers = self.threads if self.threads > 1 else 0
        done = in_background(lambda pair: solve(*pair.tolist()), left, workers, PREFETCH)
        for _ in progress(done, "Pairs of classes", len(left)):
            pass
