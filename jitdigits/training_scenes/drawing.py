"""Drawing with a round pen, and finding the pen's path in an image. For the finder's scenes.

A path is (points, 3): the x, y and radius of discs that lie close enough to form strokes.
"""

import numpy as np

from jitdigits.jit.compiler import kernel

# The eight neighbours of a pixel as (down, across), clockwise from the one above.
RING = np.array([(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])
WIDEST = 10  # pixels: the largest radius that `centre_line` measures


@kernel
def draw_path(
    ink: np.ndarray, path: np.ndarray, place: np.ndarray, pen: float, scale: float, darkness: float
) -> tuple[float, float, float, float]:
    """Darken `ink` along a path, with discs of radius pen + scale r. Returns the path's box.

    A point (u, v) goes to `place` (2, 6) times (1, u, v, u², uv, v²), so a path can also be bent.
    """
    height, width = ink.shape
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    a, b = place[0], place[1]
    for k in range(len(path)):
        u, v, radius = path[k, 0], path[k, 1], pen + scale * path[k, 2]
        x = a[0] + a[1] * u + a[2] * v + a[3] * u * u + a[4] * u * v + a[5] * v * v
        y = b[0] + b[1] * u + b[2] * v + b[3] * u * u + b[4] * u * v + b[5] * v * v
        left, right = min(left, x - radius), max(right, x + radius)
        top, bottom = min(top, y - radius), max(bottom, y + radius)
        for row in range(max(0, int(y - radius - 0.5)), min(height, int(y + radius + 1.5))):
            for column in range(max(0, int(x - radius - 0.5)), min(width, int(x + radius + 1.5))):
                distance = np.sqrt((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2)
                covered = min(1.0, radius + 0.5 - distance)  # the share of the pixel, roughly
                ink[row, column] = max(ink[row, column], darkness * covered)
    return left, top, right, bottom


@kernel
def is_spare(line: np.ndarray, y: int, x: int, side: int) -> bool:
    """Whether a pixel lies on one side (0 or 1) of a stroke, which would not break or shorten
    without it. This is Zhang and Suen's rule."""
    neighbours = runs = 0
    for k in range(8):
        here = line[y + RING[k, 0], x + RING[k, 1]]
        neighbours += here
        runs += here and not line[y + RING[k - 1, 0], x + RING[k - 1, 1]]
    up, right, down, left = line[y - 1, x], line[y, x + 1], line[y + 1, x], line[y, x - 1]
    if side == 1:
        up, right, down, left = down, left, up, right
    is_inside = right and down and (up or left)
    return 3 <= neighbours <= 6 and runs == 1 and not is_inside


@kernel
def centre_line(solid: np.ndarray) -> np.ndarray:
    """The path along the middle of the strokes. `solid` is boolean, with an empty outer frame."""
    line, (ys, xs) = solid.copy(), np.nonzero(solid)
    spare = np.zeros(len(ys), np.bool_)
    for peel in range(2 * WIDEST):
        for k in range(len(ys)):
            spare[k] = line[ys[k], xs[k]] and is_spare(line, ys[k], xs[k], peel % 2)
        for k in range(len(ys)):
            if spare[k]:
                line[ys[k], xs[k]] = False

    ys, xs = np.nonzero(line)
    path = np.empty((len(ys), 3), np.float32)
    for k in range(len(ys)):
        nearest = WIDEST**2  # the squared distance to paper
        for y in range(max(0, ys[k] - WIDEST), min(solid.shape[0], ys[k] + WIDEST)):
            for x in range(max(0, xs[k] - WIDEST), min(solid.shape[1], xs[k] + WIDEST)):
                if not solid[y, x]:
                    nearest = min(nearest, (y - ys[k]) ** 2 + (x - xs[k]) ** 2)
        path[k, 0], path[k, 1], path[k, 2] = xs[k], ys[k], np.sqrt(nearest) - 0.3
    return path
