"""Support vector machines: one two-class SVM for each pair of classes, and a vote among them.

    python svm_mnist.py                                     # (u·v + 1)², 98.1% in seconds
    python svm_mnist.py --kernel rbf --gamma scale --C 10
    python svm_mnist.py --preset best                       # deskewing and virtual support vectors
    python svm_mnist.py --engine plain --train-limit 5000

A pair's decision is f(x) = Σ y[i] α[i] K(x[i], x) + b. The α come from the dual problem, which
`smo` solves with the kernels of jitdigits/kernels/smo.py. Images with α > 0 are the support
vectors.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from jitdigits import command, engines, results, settings
from jitdigits.classifier import Classifier
from jitdigits.errors import notify, one_line_errors
from jitdigits.inputs.arrays import as_rows, class_weights
from jitdigits.kernels.compiler import uncompiled
from jitdigits.kernels.smo import (
    best_partner,
    decide,
    extremes,
    intercept,
    kernel_row,
    kernel_value,
    pairwise_vote,
    smo_step,
)
from jitdigits.settings import Presets, choice, number, setting, whole
from jitdigits.storage.modelfile import ModelFile, damaged, edited, pack
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.support.threads import checkpoint, in_pieces
from jitdigits.svm import formulas
from jitdigits.svm.pairs import Pairs, Problem, one_against_rest
from jitdigits.training import metrics
from jitdigits.training.augmentation import shifted

PRESETS: Presets = {
    "classic": {},
    "best": {"deskew": True, "virtual": 2, "kernel": "rbf", "gamma": "2xscale", "C": 10.0},
}


@uncompiled
def smo(
    problem: Problem, images: np.ndarray, y: np.ndarray, C: np.ndarray
) -> tuple[np.ndarray, float, bool]:
    """Solve a two-class problem: images (n, 784), y (n,) of ±1, C (n,). Returns y α, b and success.

    The tuned engine solves the same problem in jitdigits/svm/solver.py, many images at a time.
    """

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


@dataclass(kw_only=True, eq=False)
class SVM(Classifier):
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
        formulas.check_gamma,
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
    class_weight: str | None = settings.CLASS_WEIGHT
    decision_function_shape: str | None = setting(
        None,
        settings.word_or_none("ovo", "ovr"),
        "in Python: a column for each pair of classes (ovo, the default), or for each class (ovr)",
    )

    def fit(self, X: Any, y: Any) -> Self:
        images, targets = self.begin_fit(X, y)
        images = self.deskewed(images)
        self.settings_["gamma"] = formulas.gamma_for(self.gamma, self.kernel, as_rows(images))
        C = self.C * class_weights(targets, len(self.classes_), self.settings_["class_weight"])
        self.solve_pairs(images, targets, C)
        if self.virtual:
            # A digit moved by a pixel is the same digit, and only support vectors shape the answer.
            steps, reach = range(-self.virtual, self.virtual + 1), max(1.5, self.virtual)
            moves = [move for move in product(steps, steps) if np.hypot(*move) <= reach]
            paper = 0 if self.deskew else self.paper_.level
            images = np.concatenate([shifted(self.support_vectors_, y, x, paper) for y, x in moves])
            targets = np.tile(np.repeat(np.arange(len(self.classes_)), self.n_support_), len(moves))
            self.solve_pairs(images, targets, C)
        return self.mark_fitted()

    def solve_pairs(self, images: np.ndarray, targets: np.ndarray, C: np.ndarray) -> None:
        """Train a two-class SVM for each pair of classes, and keep their support vectors."""
        rows, pairs = as_rows(images), Pairs(targets, len(self.classes_), self.thread_count())
        cache_bytes = int(self.cache_mb * 2**20) // pairs.threads
        formula = formulas.of(self.settings_, rows)
        problem = Problem(formula, C, self.tol, self.max_iter, cache_bytes)

        def solve(c: int, d: int) -> None:
            which = np.concatenate([pairs.members[c], pairs.members[d]])
            y = np.where(targets[which] == c, 1.0, -1.0)
            pairs.record(c, d, which, *smo(problem, rows[which], y, C[targets[which]]))

        if self.engine == "tuned" and engines.unedited(smo):
            from jitdigits.svm import solver

            solver.solve_pairs(problem, rows, pairs)
        else:
            pairs.solve_the_rest(solve)
        if unfinished := np.count_nonzero(~pairs.converged):
            notify(
                f"the solver hit its iteration limit before converging for {unfinished} of "
                f"{len(pairs.converged)} pairs of classes; lower --C, or raise --max-iter or --tol"
            )

        # Keep each support vector once, sorted by class, with its y α against each other class.
        support = np.flatnonzero(pairs.coefficients.any(axis=0))
        support = support[np.argsort(targets[support], kind="stable")]
        self.support_vectors_, self.intercept_ = images[support], pairs.intercepts
        self.dual_coef_ = pairs.coefficients.take(support, axis=1)
        self.n_support_ = np.bincount(targets[support], minlength=len(self.classes_))

    def decisions(self, images: np.ndarray, then: Any = np.asarray) -> np.ndarray:
        """`then(f)`, a piece at a time. f[image, pair] > 0 speaks for the pair's first class."""
        support = as_rows(self.support_vectors_)
        formula = formulas.of(self.settings_, support, as_rows(images))
        starts = np.concatenate([[0], np.cumsum(self.n_support_)])  # of each class's vectors

        def plain_kernel_matrix(queries: np.ndarray) -> np.ndarray:
            K = np.empty((len(queries), len(support)))
            for query, row in zip(queries, K, strict=True):
                checkpoint()
                kernel_row(formula, query, support, row)
            return K

        kernel_matrix: Any = plain_kernel_matrix
        if self.settings_["engine"] == "tuned" and engines.unedited(kernel_row):
            from jitdigits.svm.kernel_matrix import against

            kernel_matrix = against(support, formula)

        def piece(queries: np.ndarray) -> np.ndarray:
            f = np.empty((len(queries), len(self.intercept_)))
            decide(kernel_matrix(queries), self.dual_coef_, starts, self.intercept_, f)
            return then(f)

        size = max(6, min(192, (1 << 22) // (len(support) + len(self.intercept_))))  # 32 MB or so
        return in_pieces(piece, as_rows(images), size, self.thread_count())

    def scores(self, images: np.ndarray) -> np.ndarray:
        """The share of its pairwise votes that each class wins."""

        def vote(f: np.ndarray) -> np.ndarray:
            wins = np.zeros((len(f), len(self.classes_)))
            pairwise_vote(f, wins)
            return wins / (len(self.classes_) - 1)

        return self.decisions(images, vote)

    def decision_function(self, X: Any) -> np.ndarray:
        """As scikit-learn's SVC: (n, pairs), or (n, classes) with "ovr". Two classes give (n,)."""
        images, shape = self.prepare(X), self.settings_["decision_function_shape"]
        if len(self.classes_) == 2:
            return -self.decisions(images)[:, 0]
        if shape == "ovr":
            return self.decisions(images, functools.partial(one_against_rest, len(self.classes_)))
        if shape is None:
            notify(
                "decision_function gives a column for each pair of classes, but scikit-learn's "
                'tools want one for each class; set decision_function_shape="ovr", or "ovo"'
            )
        return self.decisions(images)

    def probe_answers(self, probe: np.ndarray) -> np.ndarray:
        """On a support vector: a high power of the fixed probe's ink could overflow."""
        return self.decisions(self.support_vectors_[:1] if self.n_support_.any() else probe)

    def check_arrays(self) -> None:
        self.restore(ModelFile(pack(self.arrays()), edited))

    def arrays(self) -> dict[str, Any]:
        names = ("support_vectors", "n_support", "dual_coef", "intercept")
        return {name: getattr(self, name + "_") for name in names}

    def restore(self, stored: ModelFile) -> None:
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

    def facts(self) -> dict[str, Any]:
        return {"support_vectors": len(self.support_vectors_)}


@one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(SVM, PRESETS, __doc__, argv)
    if args.load:
        from predict_digits import load_model  # which knows every method

        return command.score_saved(load_model(args.load), args)

    data = command.load_data(args)  # by default MNIST's four files, through idx.read

    with Stopwatch(announce=True) as watch:
        command.say("Training SVM...")
        model.fit(*data.train)
        train_seconds = watch.seconds
        command.say(f"Training Time: {train_seconds:.6f}")
        command.save(model, args)

        command.say("Testing SVM...")
        report, _ = metrics.evaluate(model, data, train_seconds, watch)
    command.say(f"Support Vectors: {len(model.support_vectors_)}")
    results.show(model, data, report, args)


if __name__ == "__main__":
    main()
