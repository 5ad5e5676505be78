"""Direction features (Liu, Nakashima, Sako and Fujisawa, 2003): which way the edges run, and where.

Each pixel's gradient is shared between the planes of its two nearest directions. Each plane is
blurred and sampled on a coarse grid, so a stroke that moves a little changes the features little.
"""

import numpy as np
from numba import njit

LENGTH = 1000  # of every feature vector. On MNIST, hardly one feature then needs more than a byte


@njit
def gradient_at(image: np.ndarray, y: int, x: int) -> tuple[int, int]:
    """Sobel's gradient, downwards and across. Beyond the image, its edge repeats."""
    up, down = max(y - 1, 0), min(y + 1, image.shape[0] - 1)
    left, right = max(x - 1, 0), min(x + 1, image.shape[1] - 1)
    falling = np.int64(image[down, right]) - np.int64(image[up, left])
    rising = np.int64(image[up, right]) - np.int64(image[down, left])
    vertical = np.int64(image[down, x]) - np.int64(image[up, x])
    horizontal = np.int64(image[y, right]) - np.int64(image[y, left])
    return int(falling - rising + 2 * vertical), int(falling + rising + 2 * horizontal)


@njit
def direction_planes(image: np.ndarray, planes: np.ndarray) -> None:
    """planes[y, x, d] = the share of the gradient's size that points in direction d."""
    height, width, directions = planes.shape
    for y in range(height):
        for x in range(width):
            for d in range(directions):
                planes[y, x, d] = 0
            down, across = gradient_at(image, y, x)
            if down != 0 or across != 0:
                size = np.sqrt(down * down + across * across)
                angle = np.arctan2(down, across) / (2 * np.pi) * directions  # in directions
                before = int(np.floor(angle))
                planes[y, x, before % directions] += size * (1 - (angle - before))
                planes[y, x, (before + 1) % directions] += size * (angle - before)


@njit
def blur(weights: np.ndarray, lines: np.ndarray, samples: np.ndarray) -> None:
    """samples[g] = Σ over i of weights[g, i] lines[i]"""
    for g in range(len(samples)):
        for k in range(samples.shape[1]):
            samples[g, k] = 0
        for i in range(len(lines)):
            weight = weights[g, i]
            for k in range(samples.shape[1]):
                samples[g, k] += weight * lines[i, k]


@njit
def direction_features(
    images: np.ndarray, row_weights: np.ndarray, column_weights: np.ndarray, features: np.ndarray
) -> None:
    """features[n] = LENGTH sqrt(s / Σ s), as bytes, where s is image n's blurred planes.

    The weights are (grid, height) and (grid, width). `features` is (n, grid, grid, directions).
    """
    (count, height, width), (_, grid, _, directions) = images.shape, features.shape
    planes = np.empty((height, width, directions))
    rows, s = np.empty((grid, width, directions)), np.empty((grid, grid, directions))
    for n in range(count):
        direction_planes(images[n], planes)
        blur(row_weights, planes.reshape(height, -1), rows.reshape(grid, -1))
        for g in range(grid):
            blur(column_weights, rows[g], s[g])
        total, samples, result = s.sum(), s.ravel(), features[n].ravel()
        for k in range(len(samples)):
            result[k] = min(255, round(LENGTH * np.sqrt(samples[k] / total))) if total > 0 else 0
