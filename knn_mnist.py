"""k nearest neighbours: an image gets the commonest label among the k training images most like it.

    python knn_mnist.py                  # 97.05% in under a second
    python knn_mnist.py --k 1 --deskew
    python knn_mnist.py --preset best    # a distance that forgives deformations

The search is exact: equal distances go to the earlier image, and a tied vote to the lowest label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitdigits import command
from jitdigits.classifier import Classifier
from jitdigits.errors import InputError
from jitdigits.kernels.deformation import deformed_distances
from jitdigits.modelfile import ModelFile
from jitdigits.neighbours import Index
from jitdigits.options import Presets
from jitdigits.settings import setting, whole
from jitdigits.threads import checkpoint, pieces

PRESETS: Presets = {
    "classic": {},
    "best": {"deskew": True, "shortlist": 300, "reach": 2, "k": 3},
}


@dataclass(kw_only=True, eq=False)
class KNN(Classifier):
    method = "knn"

    k: int = setting(3, whole(1), "neighbours that vote")
    shortlist: int = setting(
        0, whole(0), "rank this many Euclidean neighbours again, by the image distortion model"
    )
    reach: int = setting(2, whole(0, 16), "how many pixels that model lets each pixel move")

    def _fit(self, images: np.ndarray, targets: np.ndarray) -> None:
        """There is nothing to learn: remember the images, and index them for the search."""
        if self.k > len(images):
            raise InputError(
                f"--k {self.k} is larger than the training set ({len(images):,} images); lower it"
            )
        self._images, self._targets = images.copy(), targets
        self._index = Index(self._images.reshape(len(images), -1), self._threads)

    def _nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, (queries, k), nearest first."""
        k, reach = self.settings_["k"], self.settings_["reach"]
        distances, indices = self._index.nearest(queries.reshape(len(queries), -1), self._wanted())
        if not self.settings_["shortlist"]:
            return distances, indices

        distances = np.empty(indices.shape)
        for q, query in enumerate(queries):
            for part in pieces(indices.shape[1], max(1, (1 << 20) // query.size)):
                checkpoint()
                deformed_distances(query, self._images, indices[q, part], reach, distances[q, part])
        best = np.lexsort((indices, distances))[:, :k]
        return np.take_along_axis(distances, best, 1), np.take_along_axis(indices, best, 1)

    def _scores(self, images: np.ndarray) -> np.ndarray:
        """Each class's share of the k votes."""

        def vote(queries: np.ndarray) -> np.ndarray:
            voters = self._targets[self._nearest(queries)[1]]  # (queries, k)
            votes = np.zeros((len(queries), len(self.classes_)))
            np.add.at(votes, (np.arange(len(queries))[:, None], voters), 1)
            return votes / voters.shape[1]

        return self._in_pieces(vote, images, self._piece_size())

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._scores(self._prepare(X))

    def kneighbors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The distances (for pixels in 0..255) and indices of each image's k nearest,
        nearest first."""
        images = self._prepare(X)
        both = self._in_pieces(
            lambda some: np.dstack(self._nearest(some)), images, self._piece_size()
        )
        return np.sqrt(both[..., 0]), both[..., 1].astype(np.int64)

    def _wanted(self) -> int:
        return min(max(self.settings_["k"], self.settings_["shortlist"]), len(self._images))

    def _piece_size(self) -> int:
        """Many queries share each trip through the training set, as far as memory allows."""
        return max(1, min(1250, (1 << 18) // self._wanted(), (1 << 22) // self.n_features_in_))

    def _arrays(self) -> dict[str, Any]:
        return {"images": self._images, "targets": self._targets}

    def _restore(self, stored: ModelFile) -> None:
        images = stored.array("images", np.uint8, (None, *self.image_shape_))
        self._fit(images, stored.array("targets", np.int64, (len(images),), 0, len(self.classes_)))


def main(argv: Sequence[str] | None = None) -> None:
    command.run(KNN, PRESETS, __doc__, argv)


if __name__ == "__main__":
    main()
