"""Digits in hands that MNIST hardly has, drawn from pen paths, for the default model to learn too.

MNIST is American. A model that has never seen a 1 with a long upstroke reads it as a 7, and a 4
with a closed top as a 9. Every digit has a path, so that a clean line is no clue to the class.
"""

import numpy as np
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline

from jitdigits.inputs.style import Style
from jitdigits.photo import render

# Each path is smooth strokes, split by |, through points xy on a grid of 10 by 10. y runs down.
PATHS = {
    0: ["50 22 15 28 49 77 84 71 50", "50 22 15 28 49 77 84 71 50 32"],
    1: [
        "60 59",
        "14 42 60|60 59",
        "15 60|60 69",
        "07 80|80 79",
        "32 50|50 59",
        "22 50|50 59|29 89",
        "23 50|50 59",
    ],
    2: ["12 40 72 55 19|19 89", "22 40 72 66 39 18 37 89", "12 40 72 55 19|19 38 69 88"],
    3: ["11 40 72 44|44 76 59 18", "10 70|70 34|34 75 68 39 18"],
    4: ["60 06|06 86|60 69", "50 16|16 96|51 59", "40 16|16 86|63 69", "20 15|15 75|70 79"],
    5: ["20 80|20 24|24 53 76 59 18", "30 80|30 24|24 64 77 49 28"],
    6: ["70 32 16 39 78 65 35 17", "71 50 23 27 49 77 54 26"],
    7: ["10 80|80 39|25 85", "12 10|10 80|80 49", "11 30 51 80|80 49|35 85", "10 80|80 39"],
    8: ["44 22 40 72 44 17 49 77 44", "71 40 22 44 77 49 17 44 71"],
    9: ["71 40 12 34 72|71 75 68 49 18", "71 40 12 34 72|70 76 59 29", "72 50 22 45 73|72 69"],
}
EACH = 600  # images of each digit
SIDE = 60  # pixels that a digit is drawn at


def other_hands(like: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Images in the style of `like`, and their labels."""
    rng, style = np.random.default_rng(seed), Style.of(like)
    images, labels = [], []
    for digit, paths in PATHS.items():
        count = EACH * (2 if digit in (1, 4) else 1) // len(paths)
        for path in paths:
            images += [
                render.placed(ink, style, like.shape[1:]) for ink in _drawn(path, count, rng)
            ]
            labels += [digit] * count
    return np.array(images), np.array(labels)


def _drawn(path: str, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`count` versions of a path, each with its own wobble, width, slant and pen."""
    wobble = rng.normal(0, 0.3, (10, 10, count, 2))  # by grid point, so strokes that meet still do
    width, slant = rng.uniform(0.6, 1.1, count), rng.uniform(-0.3, 0.1, count)
    strokes = []
    for stroke in path.split("|"):
        cells = [divmod(int(point), 10) for point in stroke.split()]
        points = np.array([wobble[cell] + cell for cell in cells])
        curve = CubicSpline(range(len(points)), points)(
            np.linspace(0, len(points) - 1, 4 * len(points))
        )
        curve[..., 0] = curve[..., 0] * width + curve[..., 1] * slant
        strokes.append((curve + (4.5, 2)) * SIDE / 9)

    images = []
    for i in range(count):
        image, pen = Image.new("L", (2 * SIDE, 3 * SIDE // 2)), int(rng.integers(5, 10))
        draw = ImageDraw.Draw(image)
        for curve in strokes:
            draw.line(curve[:, i].ravel().tolist(), 255, pen)
            for point in curve[:, i].tolist():
                draw.circle(point, pen / 2 - 0.5, 255)
        images.append(np.asarray(image.crop(image.getbbox()), np.float32))
    return images
