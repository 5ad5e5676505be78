"""The SVM's problem: its kernel's formula, the pairs of classes, and what is found for each."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitdigits.engine import compiled
from jitdigits.errors import InputError
from jitdigits.kernels.smo import Formula, pairwise_vote
from jitdigits.settings import Settings
from jitdigits.support.flags import number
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


def one_against_rest(classes: int, decisions: np.ndarray) -> np.ndarray:
    """Each class's pairwise votes. Its summed decisions, squeezed into ±1/3, break the ties."""
    votes, sums = np.zeros((2, len(decisions), classes))
    compiled(pairwise_vote)(decisions, votes)
    first, second = np.triu_indices(classes, 1)
    np.add.at(sums.T, first, decisions.T)
    np.subtract.at(sums.T, second, decisions.T)
    return votes + sums / (3 * (np.abs(sums) + 1))


# From the SVM's settings to the formula of its kernel.


SCALE = re.compile(r"(?:([1-9][0-9]?)x)?scale")
LARGEST_KERNEL_VALUE = 1e30  # kernel values may be float32, and the solver adds and divides by them


def check_gamma(value: object) -> float | str | None:
    if isinstance(value, str) and not SCALE.fullmatch(value):
        raise ValueError("must be a positive number, scale, or a multiple such as 2xscale")
    return value if value is None or isinstance(value, str) else number(above=0)(value)


def gamma_for(gamma: float | str | None, kernel: str, rows: np.ndarray) -> float:
    """The setting as a number, for these training images, (n, pixels)."""
    if scale := SCALE.fullmatch(str(gamma)):
        mean = rows.sum(dtype=np.int64) / rows.size
        variance = (squared_lengths(rows).sum() / rows.size - mean**2) / 255**2
        return float(int(scale[1] or 1) / (rows.shape[1] * variance)) if variance > 0 else 1.0
    return float(gamma or (1 / rows.shape[1] if kernel == "rbf" else 1))


def formula_of(settings: Settings, *sets: np.ndarray) -> Formula:
    """The formula, after checking that it cannot overflow on these sets of images."""
    kernel, gamma, coef0, degree = (settings[k] for k in ("kernel", "gamma", "coef0", "degree"))
    if kernel == "linear":
        gamma, coef0, degree = 1.0, 0.0, 1
    if kernel == "poly" and degree:
        limit = LARGEST_KERNEL_VALUE ** (1 / degree)
        if gamma * sets[0].shape[1] + abs(coef0) > limit:  # else not even a white image could
            longest = max(squared_lengths(rows).max(initial=0) for rows in sets)
            if (base := gamma * longest / 255**2 + abs(coef0)) > limit:
                raise InputError(
                    f"kernel values up to {base:.3g}^{degree} would overflow; "
                    "lower --gamma, --coef0 or --degree"
                )
    return kernel == "rbf", gamma / 255**2, coef0, degree  # the kernels see pixels in 0..255


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.int64)
