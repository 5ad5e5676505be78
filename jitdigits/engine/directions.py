"""Direction features in float32, with all the planes of a pixel in one vector.

The planes are never stored: each pixel's vector is blurred across as it is made, in registers.
"""

import numpy as np

from jitdigits.engine.simd import fill, fma, join, load, store, where
from jitdigits.jit.compiler import kernel
from jitdigits.kernels.directions import LENGTH

F = np.float32
PLANES = 16  # lanes. The one after the last direction is direction 0 again
SAMPLES = 8  # the most grid points along a side
ROW = PLANES * SAMPLES
PLANE_NUMBERS = np.arange(PLANES, dtype=F)
TAN_15, TAN_30 = F(np.tan(np.pi / 12)), F(np.tan(np.pi / 6))


@kernel
def turns(down: F, across: F) -> F:
    """arctan2 / 2π, from 0 to 1. The angle is folded to within 15 degrees of 0 or of 30."""
    small, large = np.minimum(abs(down), abs(across)), np.maximum(abs(down), abs(across))
    large = np.maximum(large, F(1))
    is_steep = small > TAN_15 * large
    t = (small - TAN_30 * large) / (large + TAN_30 * small) if is_steep else small / large
    series = F(1) - t * t * (F(1 / 3) - t * t * (F(1 / 5) - t * t * (F(1 / 7) - t * t * F(1 / 9))))
    angle = t * series * F(0.5 / np.pi) + (F(1 / 12) if is_steep else F(0))
    angle = F(0.25) - angle if abs(down) > abs(across) else angle
    angle = F(0.5) - angle if across < 0 else angle
    return F(1) - angle if down < 0 else angle


@kernel
def polar_gradients(image: np.ndarray, framed: np.ndarray, polar: np.ndarray) -> None:
    """polar[:, y (width + 2) + x] = the size of Sobel's gradient, and its angle in turns."""
    height, width = image.shape
    stride = width + 2
    for y in range(height + 2):
        source, row = image[min(max(y - 1, 0), height - 1)], framed[y * stride :]
        for x in range(width):
            row[x + 1] = source[x]
        row[0], row[width + 1] = source[0], source[width - 1]
    up, mid, low, sizes, angles = framed, framed[stride:], framed[2 * stride :], polar[0], polar[1]
    for i in range(height * stride - 2):
        falling, rising = low[i + 2] - up[i], up[i + 2] - low[i]
        down = falling - rising + F(2) * (low[i + 1] - up[i + 1])
        across = falling + rising + F(2) * (mid[i + 2] - mid[i])
        sizes[i], angles[i] = np.sqrt(down * down + across * across), turns(down, across)


@kernel
def direction_features(
    images: np.ndarray, row_weights: np.ndarray, column_weights: np.ndarray, features: np.ndarray
) -> None:
    (count, height, width), (_, grid, _, directions) = images.shape, features.shape
    framed, polar = np.empty((height + 2) * (width + 2), F), np.empty((2, height * (width + 2)), F)
    spread, s = np.zeros((width, SAMPLES, PLANES), F), np.empty((grid, SAMPLES, PLANES), F)
    samples, columns = np.empty(features[0].size, F), np.empty(width + 1, np.uint64)
    for x, g, d in np.ndindex(width, grid, PLANES):
        spread[x, g, d] = column_weights[g, x]
    for n in range(count):
        polar_gradients(images[n], framed, polar)
        s[:] = 0
        for y in range(height):
            sizes, angles, edges = polar[0, y * (width + 2) :], polar[1, y * (width + 2) :], 0
            for x in range(width):
                columns[np.uint64(edges)] = x
                edges += sizes[x] > 0
            row = fill(F(0), ROW)
            for k in range(edges):
                gap = load(PLANE_NUMBERS, 0, PLANES) - angles[columns[k]] * F(directions)
                near = where(gap > 0, gap * -1, gap) + 1  # 1 - |gap|
                p = where(near > 0, near, 0) * sizes[columns[k]]
                weights = load(spread, np.int64(columns[k]) * ROW, ROW)
                row = fma(join((p, p, p, p, p, p, p, p)), weights, row)
            if edges:
                for g in range(grid):
                    store(s, g * ROW, fma(F(row_weights[g, y]), row, load(s, g * ROW, ROW)))
        for g, h in np.ndindex(grid, grid):
            s[g, h, 0] += s[g, h, directions]
            for d in range(directions):
                samples[np.uint64((g * grid + h) * directions + d)] = s[g, h, d]
        total, result = F(0), features[n].ravel()
        for k in range(len(samples)):
            total += samples[k]
        scale = F(1) / total if total > 0 else F(0)
        for k in range(len(samples)):
            result[k] = np.int32(min(F(255), np.rint(F(LENGTH) * np.sqrt(samples[k] * scale))))
