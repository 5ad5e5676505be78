"""k nearest neighbours: an image gets the commonest label among the k training images most like it.

    python knn_mnist.py                  # 97.05% in about a second
    python knn_mnist.py --k 1 --deskew
    python knn_mnist.py --preset best    # a distance that tolerates deformations
    python knn_mnist.py --engine plain --test-limit 500

The search is exact: equal distances go to the earlier image, and a tied vote to the lowest label.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitdigits import command, engines, results, settings
from jitdigits.classifier import Classifier
from jitdigits.errors import InputError, one_line_errors
from jitdigits.inputs.arrays import as_rows
from jitdigits.kernels.compiler import uncompiled
from jitdigits.kernels.deformation import deformed_distances
from jitdigits.kernels.neighbours import nearest
from jitdigits.settings import Presets, setting, whole
from jitdigits.storage.modelfile import ModelFile
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.support.threads import checkpoint, in_pieces, pieces
from jitdigits.training import metrics

PRESETS: Presets = {
    "classic": {},
    "best": {"deskew": True, "shortlist": 300, "reach": 2, "k": 3},
}


@uncompiled
def brute_force(queries: np.ndarray, images: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and indices of each query's k nearest images, nearest first.

    The tuned engine gets the same from jitdigits/knn/index.py, without measuring most distances.
    """
    distances, indices = np.empty((len(queries), k)), np.zeros((len(queries), k), np.int64)
    for q, query in enumerate(queries):  # (784,) against (60000, 784)
        checkpoint()
        nearest(query, images, distances[q], indices[q])
    return distances, indices


@dataclass(kw_only=True, eq=False)
class KNN(Classifier):
    method = "knn"
    advice = "try a smaller --k"
    ignores_scale = True

    k: int = setting(3, whole(1), "the number of neighbours that vote")
    shortlist: int = setting(
        0, whole(0), "rank this many Euclidean neighbours again, by the image distortion model"
    )
    reach: int = setting(2, whole(0, 16), "how far a pixel may move in the image distortion model")
    engine: str = settings.ENGINE

    def fit(self, X: Any, y: Any) -> Self:
        """There is nothing to learn but the images themselves."""
        images, targets = self.begin_fit(X, y)
        self.remember(self.deskewed(images).copy(), targets)
        return self.mark_fitted()

    def remember(self, images: np.ndarray, targets: np.ndarray) -> None:
        if self.k > len(images):
            raise InputError(
                f"--k {self.k} is larger than the training set ({len(images):,} images); lower it"
            )
        self._images, self._targets, self._index = images, targets, None
        if self.engine == "tuned" and engines.unedited(brute_force):
            from jitdigits.knn.index import Index

            self._index = Index(as_rows(images), self.thread_count())

    def neighbours(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, (queries, k), nearest first."""
        if self._index:
            distances, indices = self._index.nearest(as_rows(queries), self._wanted())
        else:
            distances, indices = brute_force(
                as_rows(queries), as_rows(self._images), self._wanted()
            )
        if not self.settings_["shortlist"]:
            return distances, indices

        k, reach, distances = self.settings_["k"], self.settings_["reach"], np.empty(indices.shape)
        for q, query in enumerate(queries):
            for part in pieces(indices.shape[1], max(1, (1 << 20) // query.size)):
                checkpoint()
                deformed_distances(query, self._images, indices[q, part], reach, distances[q, part])
        best = np.lexsort((indices, distances))[:, :k]
        return np.take_along_axis(distances, best, 1), np.take_along_axis(indices, best, 1)

    def scores(self, images: np.ndarray) -> np.ndarray:
        """Each class's share of the k votes."""

        def vote(queries: np.ndarray) -> np.ndarray:
            voters = self._targets[self.neighbours(queries)[1]]  # (queries, k)
            votes = np.zeros((len(queries), len(self.classes_)))
            np.add.at(votes, (np.arange(len(queries))[:, None], voters), 1)
            return votes / voters.shape[1]

        return in_pieces(vote, images, self._piece_size(), self.thread_count())

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.scores(self.prepare(X))

    def kneighbors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The distances (for pixels in 0..255) and indices of each image's k nearest."""
        images, size, threads = self.prepare(X), self._piece_size(), self.thread_count()
        both = in_pieces(lambda some: np.dstack(self.neighbours(some)), images, size, threads)
        return np.sqrt(both[..., 0]), both[..., 1].astype(np.int64)

    def _wanted(self) -> int:
        return min(max(self.settings_["k"], self.settings_["shortlist"]), len(self._images))

    def _piece_size(self) -> int:
        """Many queries share each pass over the index, as far as memory allows."""
        most = 1250 if self._index else 50
        return max(1, min(most, (1 << 18) // self._wanted(), (1 << 22) // self.n_features_in_))

    def probe_answers(self, probe: np.ndarray) -> np.ndarray:
        return self.neighbours(probe)[0]

    def arrays(self) -> dict[str, Any]:
        return {"images": self._images, "targets": self._targets}

    def restore(self, stored: ModelFile) -> None:
        images = stored.array("images", np.uint8, (None, *self.image_shape_))
        targets = stored.array("targets", np.int64, (len(images),), 0, len(self.classes_))
        self.remember(images, targets)


@one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(KNN, PRESETS, __doc__, argv)
    if args.load:
        from predict_digits import load_model  # which knows every method

        return command.score_saved(load_model(args.load), args)

    data = command.load_data(args)  # by default MNIST's four files, through idx.read

    with Stopwatch(announce=True) as watch:
        command.say("Training KNN...")
        model.fit(*data.train)
        train_seconds = watch.seconds
        command.say(f"Training Time: {train_seconds:.6f}")
        command.save(model, args)

        command.say("Testing KNN...")
        report, _ = metrics.evaluate(model, data, train_seconds, watch)
    results.show(model, data, report, args)


if __name__ == "__main__":
    main()
