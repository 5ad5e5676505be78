"""Taking many queries at a time, and ranking their shortlists by the image distortion model."""

from collections.abc import Callable

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.engine import compiled, is_tuned
from jitdigits.kernels.deformation import deformed_distances
from jitdigits.support.threads import checkpoint, in_pieces, pieces

PIXELS_IN_A_CALL = 1 << 20  # so that Ctrl-C takes effect soon


def by_pieces(
    answer: Callable[..., np.ndarray], queries: np.ndarray, knn: Classifier
) -> np.ndarray:
    """`answer(queries)`. Many queries share each pass over the index, as far as memory allows."""
    wanted = max(knn.settings_["k"], knn.settings_["shortlist"])
    most = 1250 if is_tuned(knn.settings_["engine"]) else 50
    size = max(1, min(most, (1 << 18) // wanted, (1 << 22) // knn.n_features_in_))
    return in_pieces(answer, queries, size, knn.thread_count())


def reranked(
    queries: np.ndarray, images: np.ndarray, shortlists: np.ndarray, reach: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of the k best in each query's shortlist of `images`."""
    distances, measure = np.empty(shortlists.shape), compiled(deformed_distances)
    for q, query in enumerate(queries):
        for part in pieces(shortlists.shape[1], max(1, PIXELS_IN_A_CALL // query.size)):
            checkpoint()
            measure(query, images, shortlists[q, part], reach, distances[q, part])
    best = np.lexsort((shortlists, distances))[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(shortlists, best, 1)
