"""The image distortion model: a distance that forgives small local deformations.

Each pixel of the query is described by the image gradients in the 3x3 patch around it. It is
matched with the most similar patch of the other image within `reach` pixels, and the mismatches are
summed.
"""

import numpy as np
from numba import njit


@njit
def sobel(image: np.ndarray, margin: int, framed: np.ndarray, gradients: np.ndarray) -> None:
    """Vertical and horizontal gradients of the image set in a margin of zeros, row after row."""
    height, width = image.shape
    stride = width + 2 * margin
    for y in range(height):
        row = framed[(y + margin) * stride + margin :]
        for x in range(width):
            row[x] = image[y, x]
    up, mid, down = framed, framed[stride:], framed[2 * stride :]
    vertical, horizontal = gradients[0, stride + 1 :], gradients[1, stride + 1 :]
    for i in range(len(framed) - 2 * stride - 2):
        falling, rising = down[i + 2] - up[i], up[i + 2] - down[i]
        vertical[i] = falling - rising + np.float32(2) * (down[i + 1] - up[i + 1])
        horizontal[i] = falling + rising + np.float32(2) * (mid[i + 2] - mid[i])


@njit
def deformed_distances(
    query: np.ndarray, images: np.ndarray, candidates: np.ndarray, reach: int, distances: np.ndarray
) -> None:
    """distances[c] = Σ over pixels of the best patch mismatch with images[candidates[c]]."""
    height, width = query.shape
    margin = reach + 2
    stride = width + 2 * margin
    size, span = (height + 2 * margin) * stride, (height - 1) * stride + width
    framed = np.zeros(size, np.float32)
    mine, theirs = np.zeros((2, size), np.float32), np.zeros((2, size), np.float32)
    mismatch, tall = np.empty(span + 2 * stride + 2, np.float32), np.empty(span + 2, np.float32)
    best = np.empty(span, np.float32)
    corner = (margin - 1) * (stride + 1)  # of the first pixel's patch
    sobel(query, margin, framed, mine)
    a0, a1 = mine[0, corner:], mine[1, corner:]
    second, third = mismatch[stride:], mismatch[2 * stride :]

    for c in range(len(candidates)):
        sobel(images[candidates[c]], margin, framed, theirs)
        best[:] = np.inf
        for dy in range(-reach, reach + 1):
            for dx in range(-reach, reach + 1):
                moved = corner + dy * stride + dx
                b0, b1 = theirs[0, moved:], theirs[1, moved:]
                for i in range(len(mismatch)):
                    down, across = a0[i] - b0[i], a1[i] - b1[i]
                    mismatch[i] = down * down + across * across
                for i in range(len(tall)):  # a patch is three down, then three across
                    tall[i] = mismatch[i] + second[i] + third[i]
                for i in range(span):
                    patch = tall[i] + tall[i + 1] + tall[i + 2]
                    best[i] = patch if patch < best[i] else best[i]
        total = 0.0
        for y in range(height):
            row = best[y * stride :]
            for x in range(width):
                total += row[x]
        distances[c] = total
