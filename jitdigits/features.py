"""What KNN and the SVM compare: a row of bytes for each image."""

from dataclasses import dataclass

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.engine import compiled
from jitdigits.inputs.arrays import as_rows
from jitdigits.kernels.directions import direction_features
from jitdigits.settings import one_of
from jitdigits.support.threads import in_parallel, pieces

DIRECTIONS, GRID = 12, 7
MARGIN = 1 / 14  # of each side, which the grid leaves out
PIXELS_IN_A_CALL = 1 << 19


def gaussians(size: int) -> np.ndarray:
    """(GRID, size): the weight of each pixel along one side in each sample."""
    spacing = size * (1 - 2 * MARGIN) / GRID
    centres = size * MARGIN + spacing * (np.arange(GRID) + 0.5) - 0.5
    deviation = max(spacing, 1) * np.sqrt(2) / np.pi  # the blur that this spacing can sample
    return np.exp(-0.5 * ((np.arange(size) - centres[:, None]) / deviation) ** 2)


def directions(images: np.ndarray, threads: int) -> np.ndarray:
    count, height, width = images.shape
    features = np.empty((count, GRID, GRID, DIRECTIONS), np.uint8)
    weights, find = (gaussians(height), gaussians(width)), compiled(direction_features)

    def fill(part: slice) -> None:
        find(images[part].copy(), *weights, features[part])

    parts = pieces(count, max(1, PIXELS_IN_A_CALL // (height * width)))
    in_parallel(fill, parts, threads, "Finding directions")
    return as_rows(features)


# The names for --features.
FEATURES = {"pixels": lambda images, threads: as_rows(images), "directions": directions}


@dataclass(kw_only=True, eq=False)
class OnFeatures(Classifier):
    uses_seed = False

    features: str = one_of(FEATURES, "pixels", "what to compare images by")

    def rows(self, images: np.ndarray, threads: int = 1) -> np.ndarray:
        return FEATURES[self.settings_["features"]](images, threads)
