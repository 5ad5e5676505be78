"""Resampling images: deskewing, affine maps and elastic fields, in one interpolation."""

import numpy as np
from numba import njit

ZERO, ONE, HALF = np.float32(0), np.float32(1), np.float32(0.5)
FLAT_VARIANCE = 1e-3  # an image with less vertical variance has no slant


@njit
def moments(image: np.ndarray) -> tuple[float, float, float]:
    """The centre of mass (y, x) and the slant, cov(x, y) / var(y), limited to 45 degrees."""
    height, width = image.shape
    mass = sum_y = sum_x = sum_yy = sum_xy = 0.0
    for y in range(height):
        row_mass = row_x = np.int64(0)
        for x in range(width):
            row_mass += np.int64(image[y, x])
            row_x += np.int64(image[y, x]) * x
        mass += row_mass
        sum_y += row_mass * y
        sum_yy += row_mass * y * y
        sum_x += row_x
        sum_xy += float(row_x) * y
    if mass == 0:
        return (height - 1) / 2, (width - 1) / 2, 0.0
    centre_y, centre_x = sum_y / mass, sum_x / mass
    variance = sum_yy / mass - centre_y**2
    slant = (sum_xy / mass - centre_x * centre_y) / variance if variance > FLAT_VARIANCE else 0.0
    return centre_y, centre_x, min(max(slant, -1.0), 1.0)


@njit
def resample(
    images: np.ndarray,
    deskew: bool,
    maps: np.ndarray,
    fields: np.ndarray,
    picks: np.ndarray,
    outside: int,
    out: np.ndarray,
) -> None:
    """out[s](p) = images[s](centre + shear (maps[s] (p - middle, 1) + field(p))), bilinearly.

    `maps` is (n, 2, 3). Image s is bent by fields[picks[s, 0]] downwards and fields[picks[s, 1]]
    across. Without `deskew`, the centre is the middle and there is no shear.
    Beyond the edges, every pixel is `outside`.
    """
    n, height, width = images.shape
    pixels, stride = height * width, width + 3
    middle_y, middle_x = (height - 1) / 2, (width - 1) / 2
    framed = np.empty((height + 3) * stride, np.uint8)  # a border avoids edge cases
    for i in range(len(framed)):
        framed[i] = outside
    grid = np.empty((2, pixels), np.float32)
    for i in range(pixels):
        grid[0, i], grid[1, i] = i // width - middle_y, i % width - middle_x
    corner = np.empty(pixels, np.uint32)
    weight = np.empty((2, pixels), np.float32)
    around = np.empty(pixels, np.uint32)

    for s in range(n):
        for y in range(height):
            row = framed[(y + 1) * stride + 1 :]
            for x in range(width):
                row[x] = images[s, y, x]
        centre_y, centre_x, slant = moments(images[s]) if deskew else (middle_y, middle_x, 0.0)
        origin_y, origin_x = np.float32(centre_y + 1), np.float32(centre_x + 1)
        shear = np.float32(slant)
        yy, yx, y0 = maps[s, 0, 0], maps[s, 0, 1], maps[s, 0, 2]
        xy, xx, x0 = maps[s, 1, 0], maps[s, 1, 1], maps[s, 1, 2]
        bend_y, bend_x = fields[picks[s, 0]].ravel(), fields[picks[s, 1]].ravel()
        result = out[s].ravel()

        # Three loops, so that the two with the arithmetic vectorise. First: where to look.
        for i in range(pixels):
            v = yy * grid[0, i] + yx * grid[1, i] + y0 + bend_y[i]
            u = xy * grid[0, i] + xx * grid[1, i] + x0 + bend_x[i] + shear * v
            v = min(max(v + origin_y, ZERO), np.float32(height + 1))
            u = min(max(u + origin_x, ZERO), np.float32(width + 1))
            top, left = np.floor(v), np.floor(u)
            weight[0, i], weight[1, i] = v - top, u - left
            corner[i] = np.int32(top * np.float32(stride) + left)
        # Second: fetch the four pixels around each place, a byte each.
        below = framed[stride:]
        for i in range(pixels):
            at = np.uint64(corner[i])
            right = at + np.uint64(1)
            upper = np.uint32(framed[at]) | np.uint32(framed[right]) << 8
            lower = np.uint32(below[at]) | np.uint32(below[right]) << 8
            around[i] = upper | lower << 16
        # Third: blend them.
        for i in range(pixels):
            a, b = np.float32(around[i] & 255), np.float32(around[i] >> 8 & 255)
            c, d = np.float32(around[i] >> 16 & 255), np.float32(around[i] >> 24)
            a, c = a + weight[1, i] * (b - a), c + weight[1, i] * (d - c)
            result[i] = np.int32(a + weight[0, i] * (c - a) + HALF)
