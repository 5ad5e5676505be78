"""Nearest neighbours by brute force: measure every distance, and keep the k smallest."""

import numpy as np
from numba import njit


@njit
def squared_distance(u: np.ndarray, v: np.ndarray) -> int:
    """Σ (u - v)², exactly, for two rows of bytes."""
    total = np.int64(0)
    for i in range(len(u)):
        difference = np.int32(u[i]) - np.int32(v[i])
        total += difference * difference
    return total  # type: ignore[return-value]


@njit
def nearest(
    query: np.ndarray, images: np.ndarray, distances: np.ndarray, indices: np.ndarray
) -> None:
    """Fill `distances` and `indices` with the query's k nearest images, nearest first.

    This is insertion sort on a list of k. Equal distances go to the earlier image.
    """
    k = len(distances)
    distances[:] = np.inf
    for index in range(len(images)):
        distance = squared_distance(query, images[index])
        if distance < distances[k - 1]:
            place = k - 1
            while place > 0 and distances[place - 1] > distance:
                distances[place], indices[place] = distances[place - 1], indices[place - 1]
                place -= 1
            distances[place], indices[place] = distance, index
