"""Support vector machines: one two-class SVM for each pair of classes, and a vote among them.

    python svm_mnist.py                                     # (u·v + 1)², 98.1% in seconds
    python svm_mnist.py --kernel rbf --gamma scale --C 10
    python svm_mnist.py --preset best                       # deskewing and virtual support vectors

A pair's decision is f(x) = Σ y[i] α[i] K(x[i], x) + b. The α come from the dual problem, which
jitdigits/dual.py solves. The images with α > 0 are the support vectors.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from jitdigits import command, dual
from jitdigits.classifier import Classifier
from jitdigits.errors import InputError, notify
from jitdigits.gram import Gram
from jitdigits.kernels.svm import Formula, decide
from jitdigits.layouts import norms_of
from jitdigits.modelfile import ModelFile, damaged
from jitdigits.options import Presets
from jitdigits.settings import choice, number, setting, whole
from jitdigits.threads import in_parallel
from jitdigits.warps import shifted

PRESETS: Presets = {
    "classic": {},
    "best": {"deskew": True, "virtual": 2, "kernel": "rbf", "gamma": "2xscale", "C": 10.0},
}
SCALE = re.compile(r"(?:([1-9][0-9]?)x)?scale")
LARGEST_KERNEL_VALUE = 1e30  # kernel values are float32, and the solver adds and divides by them


def _check_gamma(value: Any) -> Any:
    if isinstance(value, str) and not SCALE.fullmatch(value):
        raise InputError("must be a positive number, scale, or a multiple such as 2xscale")
    return value if value is None or isinstance(value, str) else number(above=0)(value)


@dataclass(kw_only=True, eq=False)
class SVM(Classifier):
    method = "svm"

    kernel: str = setting(
        "poly",
        choice("linear", "poly", "rbf"),
        "linear u·v, poly (gamma u·v + coef0)^degree, or rbf exp(-gamma |u - v|^2)",
    )
    C: float = setting(1.0, number(above=0), "the cost of an image on the wrong side of the margin")
    gamma: float | str | None = setting(
        None,
        _check_gamma,
        "a number, scale for 1 / (pixels x variance), or a multiple such as 2xscale "
        "(default: 1 for poly, 1 / pixels for rbf)",
    )
    degree: int = setting(2, whole(0, 1000), "of the polynomial kernel")
    coef0: float = setting(1.0, number(), "of the polynomial kernel")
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

    def _fit(self, images: np.ndarray, targets: np.ndarray) -> None:
        self.settings_["gamma"] = self._gamma_for(images)
        self._solve_pairs(images, targets)
        if self.virtual:
            # A digit moved by a pixel is the same digit, and only support vectors shape the answer.
            steps, reach = range(-self.virtual, self.virtual + 1), max(1.5, self.virtual)
            moves = [move for move in product(steps, steps) if np.hypot(*move) <= reach]
            images = np.concatenate([shifted(self.support_vectors_, *move) for move in moves])
            targets = np.tile(np.repeat(np.arange(len(self.classes_)), self.n_support_), len(moves))
            self._solve_pairs(images, targets)

    def _solve_pairs(self, images: np.ndarray, targets: np.ndarray) -> None:
        gram, classes = self._gram(images), range(len(self.classes_))
        columns = in_parallel(
            lambda c: gram.columns(np.flatnonzero(targets == c)),
            list(classes),
            self._threads,
            "Packing",
        )
        pairs = list(combinations(classes, 2))
        cache_bytes = int(self.cache_mb * 2**20) // min(self._threads, len(pairs))

        def solve(pair: tuple[int, int]) -> dual.Solution:
            positive, negative = columns[pair[0]], columns[pair[1]]
            return dual.solve(
                gram, positive, negative, float(self.C), self.tol, self.max_iter, cache_bytes
            )

        solutions = in_parallel(solve, pairs, self._threads, "Pairs of classes")
        if unfinished := sum(not solution.converged for solution in solutions):
            notify(
                f"the solver hit its iteration limit before converging for {unfinished} of "
                f"{len(pairs)} "
                "pairs of classes; lower --C, or raise --max-iter or --tol"
            )

        # Keep each support vector once, sorted by class, with its y α against each other class.
        support = np.unique(np.concatenate([solution.support for solution in solutions]))
        support = support[np.argsort(targets[support], kind="stable")]
        position = np.empty(len(images), np.int64)
        position[support] = np.arange(len(support))
        self.dual_coef_ = np.zeros((len(classes) - 1, len(support)))
        for (c, d), solution in zip(pairs, solutions, strict=True):
            self.dual_coef_[np.where(solution.a > 0, d - 1, c), position[solution.support]] = (
                solution.a
            )
        self.support_vectors_ = images[support]
        self.n_support_ = np.bincount(targets[support], minlength=len(classes))
        self.intercept_ = np.array([solution.intercept for solution in solutions])

    def _decisions(self, images: np.ndarray, then: Any) -> np.ndarray:
        """`then(f)`, a piece at a time, where f[image, pair] > 0 speaks for the pair's
        first class."""
        support = self._gram(self.support_vectors_).columns(np.arange(len(self.support_vectors_)))
        starts = np.concatenate([[0], np.cumsum(self.n_support_)])

        def piece(some: np.ndarray) -> np.ndarray:
            K = self._gram(some).matrix(np.arange(len(some)), support)
            f = np.empty((len(some), len(self.intercept_)))
            decide(K, self.dual_coef_, starts, self.intercept_, f)
            return then(f)

        return self._in_pieces(
            piece,
            images,
            max(6, min(192, (1 << 22) // (len(support.which) + len(self.intercept_)))),
        )

    def _scores(self, images: np.ndarray) -> np.ndarray:
        """The share of its duels that each class wins."""
        first, second = np.triu_indices(len(self.classes_), 1)

        def vote(f: np.ndarray) -> np.ndarray:
            wins = np.zeros((len(f), len(self.classes_)))
            np.add.at(wins, (np.arange(len(f))[:, None], np.where(f > 0, first, second)), 1)
            return wins / (len(self.classes_) - 1)

        return self._decisions(images, vote)

    def decision_function(self, X: Any) -> np.ndarray:
        """As scikit-learn's SVC with "ovo": (n, pairs), or for two classes (n,),
        positive for the second."""
        f = self._decisions(self._prepare(X), np.asarray)
        return -f[:, 0] if len(self.classes_) == 2 else f

    def _gamma_for(self, images: np.ndarray) -> float:
        if scale := SCALE.fullmatch(str(self.gamma)):
            squares = norms_of(images.reshape(len(images), -1)).sum() / images.size
            variance = (squares - (images.sum(dtype=np.int64) / images.size) ** 2) / 255**2
            return (
                float(int(scale[1] or 1) / (self.n_features_in_ * variance))
                if variance > 0
                else 1.0
            )
        return float(self.gamma or (1 / self.n_features_in_ if self.kernel == "rbf" else 1))

    def _gram(self, images: np.ndarray) -> Gram:
        kernel, gamma, coef0, degree = (
            self.settings_[name] for name in ("kernel", "gamma", "coef0", "degree")
        )
        if kernel == "linear":
            gamma, coef0, degree = 1.0, 0.0, 1
        formula: Formula = kernel == "rbf", gamma / 255**2, coef0, degree  # the kernels see 0..255
        gram = Gram(images.reshape(len(images), self.n_features_in_), formula)
        base = formula[1] * gram.norms.max(initial=0) + abs(coef0)
        if kernel == "poly" and degree and base > LARGEST_KERNEL_VALUE ** (1 / degree):
            raise InputError(
                f"kernel values up to {base:.3g}^{degree} would overflow; "
                "lower --gamma, --coef0 or --degree"
            )
        return gram

    def _arrays(self) -> dict[str, Any]:
        names = ("support_vectors", "n_support", "dual_coef", "intercept")
        return {name: getattr(self, name + "_") for name in names}

    def _restore(self, stored: ModelFile) -> None:
        classes = len(self.classes_)
        self.n_support_ = stored.array("n_support", np.int64, (classes,), least=0, below=2**40)
        count = int(self.n_support_.sum())
        self.support_vectors_ = stored.array(
            "support_vectors", np.uint8, (count, *self.image_shape_)
        )
        self.dual_coef_ = stored.array("dual_coef", np.float64, (classes - 1, count))
        self.intercept_ = stored.array("intercept", np.float64, (classes * (classes - 1) // 2,))
        if not isinstance(self.settings_["gamma"], float):
            raise damaged("gamma is not a number")

    def _facts(self) -> dict[str, Any]:
        return {"support_vectors": len(self.support_vectors_)}


def main(argv: Sequence[str] | None = None) -> None:
    command.run(SVM, PRESETS, __doc__, argv)


if __name__ == "__main__":
    main()
