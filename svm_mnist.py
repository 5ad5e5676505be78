"""Support vector machines: one two-class SVM for each pair of classes, and a vote among them.

    python svm_mnist.py                                     # (u·v + 1)², 98.1% in seconds
    python svm_mnist.py --kernel rbf --gamma scale --C 10
    python svm_mnist.py --preset best                       # direction features, 99.48%
    python svm_mnist.py --engine plain --train-limit 5000

A pair's decision is f(x) = Σ y[i] α[i] K(x[i], x) + b. The α come from the dual problem, which
`smo` solves with the kernels of jitdigits/kernels/smo.py. Images with α > 0 are the support
vectors.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jitdigits import command, settings
from jitdigits.classifier import guarded
from jitdigits.engine import compiled, on_engine
from jitdigits.engine.pairs import Pairs, Problem
from jitdigits.kernels.smo import (
    best_partner,
    extremes,
    intercept,
    kernel_row,
    kernel_value,
    pairwise_scores,
    smo_step,
)
from jitdigits.sampling import class_weights
from jitdigits.settings import Presets, choice, number, setting, whole
from jitdigits.support.threads import checkpoint
from jitdigits.svm.formula import check_gamma, formula_of, gamma_for
from jitdigits.svm.support_vectors import SupportVectors

PRESETS: Presets = {
    "classic": {},
    "best": {
        "deskew": True,
        "features": "directions",
        "kernel": "rbf",
        "gamma": "2xscale",
        "C": 10.0,
    },
}


def smo(
    problem: Problem, images: np.ndarray, y: np.ndarray, C: np.ndarray
) -> tuple[np.ndarray, float, bool]:
    """Solve a two-class problem: images (n, 784), y (n,) of ±1, C (n,). Returns y α, b, success."""

    @functools.lru_cache(max(2, problem.cache_bytes // (8 * len(y))))
    def K(i: int) -> np.ndarray:
        row = np.empty(len(y))  # (n,): row i of the kernel matrix, which is too large to keep
        kernel_row(problem.formula, images[i], images, row)
        return row

    diagonal = np.array([kernel_value(problem.formula, image, image) for image in images])
    low, high = np.minimum(C * y, 0), np.maximum(C * y, 0)  # 0 <= α <= C
    a, g = np.zeros(len(y)), y.copy()  # a = y α, and the gradient g = y - K a

    for _ in range(problem.most_steps):
        checkpoint()
        i, top, bottom = extremes(g, a, low, high)  # a[i] most wants to rise
        if top - bottom < problem.tolerance:
            return a, intercept(g, a, low, high), True
        j = best_partner(i, K(i), diagonal, g, a, low)  # a[j] will fall by as much
        smo_step(i, j, K(i), K(j), low, high, g, a)
    return a, intercept(g, a, low, high), False


def solve_pairs(problem: Problem, images: np.ndarray, pairs: Pairs) -> None:
    """One against one. Its stand-in, jitdigits/engine/svm_solver.py, moves many α at a time."""

    def solve(c: int, d: int) -> None:
        which = np.concatenate([pairs.members[c], pairs.members[d]])
        y, C = np.where(pairs.targets[which] == c, 1.0, -1.0), problem.C[pairs.targets[which]]
        pairs.record(c, d, which, *smo(problem, images[which], y, C))

    pairs.solve_the_rest(solve)


@dataclass(kw_only=True, eq=False)
class SVM(SupportVectors):
    method = "svm"
    advice = "try --gamma scale"

    kernel: str = setting(
        "poly",
        choice("linear", "poly", "rbf"),
        "linear u·v, poly (gamma u·v + coef0)^degree, or rbf exp(-gamma |u - v|^2)",
    )
    C: float = setting(1.0, number(above=0), "the cost of an image on the wrong side of the margin")
    gamma: float | str | None = setting(
        None,
        check_gamma,
        "a number, scale for 1 / (pixels x variance), or a multiple such as 2xscale "
        "(default: 1 for poly, 1 / pixels for rbf)",
    )
    degree: int = setting(2, whole(0, 1000), "the degree of the polynomial kernel")
    coef0: float = setting(1.0, number(), "the constant term of the polynomial kernel")
    virtual: int = setting(
        0,
        whole(0, 4),
        "train again on the support vectors, moved by up to this many pixels",
    )
    tol: float = setting(0.001, number(above=0, most=1), "the solver's stopping tolerance")
    max_iter: int = setting(
        30_000_000, whole(1, 10**15), "the most SMO steps for a pair of classes"
    )
    cache_mb: float = setting(
        1024.0, number(above=0), "megabytes for rows of the kernel matrix, over all threads"
    )
    engine: str = settings.ENGINE
    class_weight: str | dict | None = settings.CLASS_WEIGHT

    @guarded
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        images, targets = self.begin_fit(X, y)
        images = self.deskewed(images)
        C = self.C * class_weights(targets, self.classes_, self.settings_["class_weight"])
        self.train(images, targets, C)
        if self.virtual:
            # A digit moved by a pixel is the same digit, and only support vectors shape the answer.
            self.train(*self.moved_support_vectors(self.virtual), C)
        return self.mark_fitted()

    def train(self, images: np.ndarray, targets: np.ndarray, C: np.ndarray) -> None:
        """Solve the problem of each pair of classes, and keep the images with some α > 0."""
        pairs = Pairs(targets, len(self.classes_), self.thread_count())
        rows = self.rows(images, pairs.threads)  # (n, 784), or the --features
        self.settings_["gamma"] = gamma_for(self.settings_["gamma"], self.kernel, rows)
        cache_bytes = int(self.cache_mb * 2**20) // pairs.threads
        formula = formula_of(self.settings_, rows)
        problem = Problem(formula, C, self.tol, self.max_iter, cache_bytes)
        on_engine(self.engine, solve_pairs)(problem, rows, pairs)
        self.keep_support_vectors(images, pairs)

    def scores(self, images: np.ndarray) -> np.ndarray:
        """Shares of 1, from the margins. The class with the most pairwise votes has the largest."""
        couple = compiled(pairwise_scores)
        return self.decisions(images, lambda f: couple(f, len(self.classes_)))


def main(argv: Sequence[str] | None = None) -> None:
    command.run(SVM, PRESETS, __doc__, argv)  # load the data, fit, and test


if __name__ == "__main__":
    main()
