"""What KNN and the SVM compare, and what the MLP takes in: a row of bytes for each image."""

from dataclasses import dataclass

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.engine import on_engine
from jitdigits.errors import InputError
from jitdigits.inputs.arrays import as_rows
from jitdigits.settings import Settings, one_of, setting, switch
from jitdigits.support.threads import in_parallel, pieces

DIRECTIONS, GRID = 12, 7
MARGIN = 1 / 14  # of each side, which the grid leaves out
PIXELS_IN_A_CALL = 1 << 21
MOST_IN_UNIT = 4096  # values in a row of unit length. With more, each would round to a few levels
MOST_TUNED = 15, 8  # the DIRECTIONS and the GRID that fit the vectors of the tuned kernel


def gaussians(size: int) -> np.ndarray:
    """(GRID, size): the weight of each pixel along one side in each sample."""
    spacing = size * (1 - 2 * MARGIN) / GRID
    centres = size * MARGIN + spacing * (np.arange(GRID) + 0.5) - 0.5
    deviation = max(spacing, 1) * np.sqrt(2) / np.pi  # the blur that this spacing can sample
    return np.exp(-0.5 * ((np.arange(size) - centres[:, None]) / deviation) ** 2)


def directions(images: np.ndarray, threads: int, engine: str = "tuned") -> np.ndarray:
    from jitdigits.kernels.directions import direction_features  # the main job does without it

    count, height, width = images.shape
    features = np.empty((count, GRID, GRID, DIRECTIONS), np.uint8)
    fits = MOST_TUNED[0] >= DIRECTIONS and MOST_TUNED[1] >= GRID
    weights = gaussians(height), gaussians(width)
    find = on_engine(engine if fits else "plain", direction_features)

    def fill(part: slice) -> None:
        find(images[part].copy(), *weights, features[part])

    parts = pieces(count, max(1, PIXELS_IN_A_CALL // (height * width)))
    in_parallel(fill, parts, threads, "Finding directions")
    return as_rows(features)


# The names for --features.
FEATURES = {"pixels": lambda images, *_: as_rows(images), "directions": directions}


def rows(images: np.ndarray, settings: Settings, threads: int = 1) -> np.ndarray:
    return FEATURES[settings["features"]](images, threads, settings["engine"])


def row_length(settings: Settings, pixels: int) -> int:
    return GRID * GRID * DIRECTIONS if settings["features"] == "directions" else pixels


def refuse_features(settings: Settings, what: str) -> None:
    if settings.get("features", "pixels") != "pixels":
        raise InputError(
            f"{what} needs a network that takes in pixels, and with --features "
            f"{settings['features']} they are first turned into bytes by a kernel that has no "
            "gradient and no ONNX form; leave out one of the two"
        )


@dataclass(kw_only=True, eq=False)
class OnFeatures(Classifier):
    uses_seed = False

    features: str = one_of(FEATURES, "pixels", "what to compare images by")
    unit_length: bool = setting(
        False, switch, "scale each image, or its features, to a length of 1"
    )

    def rows(self, images: np.ndarray, threads: int = 1) -> np.ndarray:
        found = rows(images, self.settings_, threads)
        return of_unit_length(found) if self.settings_["unit_length"] else found


def of_unit_length(rows: np.ndarray) -> np.ndarray:
    """Each row divided by its Euclidean length, as bytes again: 255 stands for 1. Zeros stay."""
    if rows.shape[1] > MOST_IN_UNIT:
        raise InputError(
            f"--unit-length is for images of up to {MOST_IN_UNIT:,} pixels; give --resize 64"
        )
    scaled = np.empty_like(rows)
    for part in pieces(len(rows), PIXELS_IN_A_CALL // rows.shape[1]):
        lengths = np.linalg.norm(rows[part].astype(np.float64), axis=1, keepdims=True)
        scaled[part] = np.rint(rows[part] * (255 / np.maximum(lengths, 1)))
    return scaled
