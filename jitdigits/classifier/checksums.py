"""Small signs by which a model knows its training set and its own mathematics again."""

import math
import zlib

import numpy as np


def of_set(images: np.ndarray, targets: np.ndarray) -> int:
    """Enough of the training set to notice that a resumed run was given another."""
    sample = images[:: max(1, len(images) // 256)]
    return zlib.crc32(sample.tobytes() + targets.astype("<i4").tobytes())


def of_images(images: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(image) for image in images], np.int64)


def probe_image(shape: tuple[int, ...]) -> np.ndarray:
    """A fixed image, (1, height, width), with about as much ink as a digit. Never change it."""
    levels = (np.arange(math.prod(shape)) * 89 + 230) % 251
    return np.where(levels > 200, levels, 0).astype(np.uint8).reshape(1, *shape)
