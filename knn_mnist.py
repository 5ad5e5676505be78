"""k nearest neighbours: an image gets the commonest label among the k training images most like it.

    python knn_mnist.py                  # 97.05% in about a second
    python knn_mnist.py --k 1 --deskew
    python knn_mnist.py --preset best    # direction features, and a distance that forgives bends
    python knn_mnist.py --engine plain --test-limit 500

The search is exact: equal distances go to the earlier image, and a tied vote to the lowest label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jitdigits import command, settings
from jitdigits.classifier import guarded
from jitdigits.engine import on_engine
from jitdigits.errors import InputError
from jitdigits.features import OnFeatures
from jitdigits.kernels.neighbours import nearest
from jitdigits.knn.queries import by_pieces, reranked
from jitdigits.settings import Presets, setting, whole
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.threads import checkpoint

PRESETS: Presets = {
    "classic": {},
    "best": {"deskew": True, "features": "directions", "shortlist": 15, "reach": 2, "k": 3},
}


def brute_force(images: np.ndarray, threads: int) -> Callable[[np.ndarray, int], tuple]:
    """A search of these images. Its stand-in, in engine/knn_index.py, skips most distances."""

    def search(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = np.empty((len(queries), k)), np.zeros((len(queries), k), np.int64)
        for q, query in enumerate(queries):  # (784,) against (60000, 784)
            checkpoint()
            nearest(query, images, distances[q], indices[q])
        return distances, indices

    return search


@dataclass(kw_only=True, eq=False)
class KNN(OnFeatures):
    method = "knn"
    advice = "try --k 1, or more images"
    ignores_scale = True

    k: int = setting(3, whole(1), "the number of neighbours that vote")
    shortlist: int = setting(
        0, whole(0), "rank this many Euclidean neighbours again, by the image distortion model"
    )
    reach: int = setting(2, whole(0, 16), "how far a pixel may move in the image distortion model")
    engine: str = settings.ENGINE

    @guarded
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """There is nothing to learn but the images themselves."""
        images, targets = self.begin_fit(X, y)
        self.remember(self.deskewed(images).copy(), targets)
        return self.mark_fitted()

    def remember(self, images: np.ndarray, targets: np.ndarray) -> None:
        if self.k > len(images):
            raise InputError(f"--k {self.k} is over the {len(images):,} training images; lower it")
        self._images, self._targets, threads = images, targets, self.thread_count()
        self._search = on_engine(self.engine, brute_force)(self.rows(images, threads), threads)

    def neighbours(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, (queries, k), nearest first."""
        k, shortlist, reach = (self.settings_[name] for name in ("k", "shortlist", "reach"))
        found = self._search(self.rows(queries), min(max(k, shortlist), len(self._images)))
        return reranked(queries, self._images, found[1], reach, k) if shortlist else found

    def scores(self, images: np.ndarray) -> np.ndarray:
        """Each class's share of the k votes."""

        def vote(queries: np.ndarray) -> np.ndarray:
            voters = self._targets[self.neighbours(queries)[1]]  # (queries, k)
            votes = np.zeros((len(queries), len(self.classes_)))
            np.add.at(votes, (np.arange(len(queries))[:, None], voters), 1)
            return votes / voters.shape[1]

        return by_pieces(vote, images, self)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.scores(self.prepare(X))

    def kneighbors(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The distances (for features in 0..255) and indices of each image's k nearest."""
        both = by_pieces(lambda some: np.dstack(self.neighbours(some)), self.prepare(X), self)
        return np.sqrt(both[..., 0]), both[..., 1].astype(np.int64)

    def probe_answers(self, probe: np.ndarray) -> np.ndarray:
        return self.neighbours(probe)[0]

    def arrays(self) -> Entries:
        return {"images": self._images, "targets": self._targets}

    def restore(self, stored: ModelFile) -> None:
        images = stored.array("images", np.uint8, (None, *self.image_shape_))
        targets = stored.array("targets", np.int64, (len(images),), 0, len(self.classes_))
        self.remember(images, targets)


def main(argv: Sequence[str] | None = None) -> None:
    command.run(KNN, PRESETS, __doc__, argv)  # load the data, fit, and test


if __name__ == "__main__":
    main()
