"""What --teach adds to a finder: the user's own digits, which lend their labels to look-alikes.

The network's weights stay as they are, so whatever resembles no example is read as before.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from jitdigits.photo.finder.cells import CLASSES, TURNED
from jitdigits.photo.finder.context import FULL_SUPPORT, Candidate

FEATURES = 54
# An example's label counts fully within the first cosine distance, and not beyond the second.
DISTANCES = 0.05, 0.085
IS_DIGIT = 0.5  # the quality from which a candidate shows what hand its picture is in


class Examples(NamedTuple):
    features: np.ndarray = np.empty((0, FEATURES), np.float32)
    labels: np.ndarray = np.empty(0, np.int64)  # NOTHING for a mark that was wrongly read

    def plus(self, candidates: list[Candidate], labels: list[int]) -> "Examples":
        """The newest come first, so that they win over an earlier label for the same mark."""
        features = np.vstack([*(c.features for c in candidates), self.features], dtype=np.float32)
        return Examples(features, np.array([*labels, *self.labels], np.int64))

    def applied_to(self, candidates: list[Candidate]) -> list[Candidate]:
        """A third of a distance is the mark's own, and the rest is the usual one in its picture. So
        the examples reach further in the hand that they come from."""
        if not len(self.labels):
            return candidates
        nearest = [(c, *self._nearest(c)) for c in candidates]
        of_digits = [distance for c, distance, _ in nearest if c.quality > IS_DIGIT]
        usual, applied = np.median(of_digits or [0]), []
        for candidate, distance, label in nearest:
            mean = (distance + 2 * usual) / 3 if of_digits else distance
            applied.append(_towards(candidate, label, float(np.interp(mean, DISTANCES, (1, 0)))))
        return applied

    def _nearest(self, candidate: Candidate) -> tuple[float, int]:
        [distances] = cdist([candidate.features], self.features, "cosine")
        return distances.min(), self.labels[distances.argmin()]


def _towards(c: Candidate, label: int, share: float) -> Candidate:
    taught = np.eye(CLASSES)[label, :TURNED]  # all zeros for NOTHING
    belief = (1 - share) * c.presence * c.p + share * taught + 1e-9 * c.p
    support = max(c.support, share * taught.sum() * FULL_SUPPORT)
    return c._replace(p=belief / belief.sum(), presence=min(1, belief.sum()), support=support)
