"""A trained SVM: its support vectors, their decisions, and their entries in the model file."""

import functools
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from jitdigits.augmentation import shifted
from jitdigits.engine import compiled, on_engine
from jitdigits.engine.pairs import Pairs
from jitdigits.errors import notify
from jitdigits.features import OnFeatures
from jitdigits.jit.stamps import Function
from jitdigits.kernels.smo import decide, kernel_matrix_against, pairwise_vote
from jitdigits.settings import choice, setting
from jitdigits.storage.modelfile import Entries, ModelFile, damaged, edited, pack
from jitdigits.support.files import Json
from jitdigits.support.threads import in_pieces
from jitdigits.svm.formula import formula_of

TRIED_PAIRS, FEWEST_TRIED = 1 << 18, 16  # decisions and images, in the trial after a fit


@dataclass(kw_only=True, eq=False)
class SupportVectors(OnFeatures):
    _apply_at_once = ("decision_function_shape",)

    decision_function_shape: str = setting(
        "ovr",
        lambda value: choice("ovr", "ovo")(value or "ovr"),  # a model that never chose holds None
        "in Python: a column for each class (ovr), or for each pair of classes (ovo)",
    )

    def keep_support_vectors(self, images: np.ndarray, pairs: Pairs) -> None:
        """Each once, sorted by class, with its y α against each other class."""
        if unfinished := np.count_nonzero(~pairs.converged):
            notify(
                f"the solver hit its iteration limit before converging for {unfinished} of "
                f"{len(pairs.converged)} pairs of classes; lower --C, or raise --max-iter or --tol"
            )
        support = np.flatnonzero(pairs.coefficients.any(axis=0))
        support = support[np.argsort(pairs.targets[support], kind="stable")]
        self.support_vectors_, self.intercept_ = images[support], pairs.intercepts
        self.dual_coef_ = pairs.coefficients.take(support, axis=1)
        self.n_support_ = np.bincount(pairs.targets[support], minlength=len(self.classes_))

    def moved_support_vectors(self, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """Images and targets, at every offset within so many pixels, or else the 8 nearest."""
        offsets, reach = range(-pixels, pixels + 1), max(1.5, pixels)
        moves = [move for move in product(offsets, offsets) if np.hypot(*move) <= reach]
        paper = 0 if self.deskew else self.paper_.level
        images = np.concatenate([shifted(self.support_vectors_, y, x, paper) for y, x in moves])
        targets = np.repeat(np.arange(len(self.classes_)), self.n_support_)
        return images, np.tile(targets, len(moves))

    def decisions(self, images: np.ndarray, then: Function = np.asarray) -> np.ndarray:
        """`then(f)`, a piece at a time. f[image, pair] > 0 speaks for the pair's first class."""
        support = self.rows(self.support_vectors_, self.thread_count())
        queries = self.rows(images, self.thread_count())
        formula = formula_of(self.settings_, support, queries)
        kernel_matrix = on_engine(self.settings_["engine"], kernel_matrix_against)(support, formula)
        weigh = compiled(decide)
        starts = np.concatenate([[0], np.cumsum(self.n_support_)])  # of each class's vectors

        def piece(some: np.ndarray) -> np.ndarray:
            f = np.empty((len(some), len(self.intercept_)))
            weigh(kernel_matrix(some), self.dual_coef_, starts, self.intercept_, f)
            return then(f)

        size = max(6, min(192, (1 << 22) // (len(support) + len(self.intercept_))))  # 32 MB or so
        return in_pieces(piece, queries, size, self.thread_count())

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """As scikit-learn's SVC: (n, classes), or (n, pairs) with "ovo". Two classes give (n,)."""
        images, shape = self.prepare(X), self.settings_["decision_function_shape"]
        if len(self.classes_) == 2:
            return -self.decisions(images)[:, 0]
        if shape == "ovr":
            return self.decisions(images, functools.partial(one_against_rest, len(self.classes_)))
        return self.decisions(images)

    def _tried_images(self) -> int:
        """Fewer where there are so many pairs that predicting would take longer than the fit."""
        return min(super()._tried_images(), max(FEWEST_TRIED, TRIED_PAIRS // len(self.intercept_)))

    def probe_answers(self, probe: np.ndarray) -> np.ndarray:
        """On a support vector: a high power of the fixed probe's ink could overflow."""
        return self.decisions(self.support_vectors_[:1] if self.n_support_.any() else probe)

    def _check_arrays(self) -> None:
        self.restore(ModelFile(pack(self.arrays()), edited))

    def arrays(self) -> Entries:
        names = ("support_vectors", "n_support", "dual_coef", "intercept")
        return {name: getattr(self, name + "_") for name in names}

    def restore(self, stored: ModelFile) -> None:
        classes = len(self.classes_)
        self.n_support_ = stored.array("n_support", np.int64, (classes,), least=0, below=2**40)
        count = int(self.n_support_.sum())
        shape = count, *self.image_shape_
        self.support_vectors_ = stored.array("support_vectors", np.uint8, shape)
        self.dual_coef_ = stored.array("dual_coef", np.float64, (classes - 1, count))
        self.intercept_ = stored.array("intercept", np.float64, (classes * (classes - 1) // 2,))
        if not isinstance(self.settings_["gamma"], float):
            raise damaged("gamma is not a number")

    def _facts(self) -> Json:
        return {"support_vectors": len(self.support_vectors_)}


def one_against_rest(classes: int, decisions: np.ndarray) -> np.ndarray:
    """Each class's pairwise votes. Its summed decisions, squeezed into ±1/3, break the ties."""
    votes, sums = np.zeros((2, len(decisions), classes))
    compiled(pairwise_vote)(decisions, votes)
    first, second = np.triu_indices(classes, 1)
    np.add.at(sums.T, first, decisions.T)
    np.subtract.at(sums.T, second, decisions.T)
    return votes + sums / (3 * (np.abs(sums) + 1))
