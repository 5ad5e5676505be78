"""The stock of shapes that scenes are written with: MNIST, pen paths, and fonts."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.interpolate import CubicSpline

from jitdigits.training_scenes.drawing import centre_line

# Pen paths of digits in hands that MNIST hardly has, and of signs that stand beside digits.
#
# MNIST is American. A model that has never seen a 1 with a long upstroke reads it as a 7, and a 4
# with a closed top as a 9. Every digit has paths, so that a clean line is no clue to the class.


# Commas part the paths.
# Each path is smooth strokes, split by |, through points xy on a grid of 10 by 10. y runs down.
DIGITS = {
    0: "50 22 15 28 49 77 84 71 50, 50 22 15 28 49 77 84 71 50 32, 40 13 17 49 87 83 51 21,"
    "31 14 18 49 77 83 60 31 34, 41 14 17 49 77 83 70, 61 32 16 29 57 73 60 42,"
    "22 50 72 66 39 17 23 51",
    1: "60 59, 14 42 60|60 59, 15 60|60 69, 07 80|80 79, 08 35 60|60 69, 32 50|50 59,"
    "22 50|50 59|29 89, 13 50|50 49|09 99, 23 50|50 59, 33 60|60 39, 50 54 49",
    2: "12 40 72 55 19|19 89, 22 40 72 66 39 18 37 89, 12 40 72 55 19|19 38 69 88,"
    "11 40 71 45 19|19 48 98, 33 21 50 72 56 19|19 47 69 98, 10 70|70 19|19 89,"
    "54 33 40 71 65 19|19 48 88, 12 30 61 44 27 39 78, 11 40 62 56 28 07 26 59 98",
    3: "11 40 72 44|44 76 59 18, 10 70|70 34|34 75 68 39 18, 21 50 71 34|34 65 77 49 19,"
    "12 40 62 34|34 64 87 59 27, 10 61 33|33 75 57 09, 20 61 44|44 66 49 29",
    4: "60 06|06 86|60 69, 50 16|16 96|51 59, 70 15|15 75|70 59, 40 16|16 86|63 69,"
    "20 15|15 75|70 79, 20 13 35 74|70 69, 50 23 16 46 86|64 59, 10 15|15 95|61 69,"
    "30 13 25 53 71|71 59, 40 14 26 75|64 59, 30 15|15 94|52 59, 50 07|07 77|55 59",
    5: "20 80|20 24|24 53 76 59 18, 30 80|30 24|24 64 77 49 28, 31 90|31 24|24 55 67 49 18,"
    "80 40 22 44 66 49 18, 20 14|14 44 76 68 39 19|30 90, 20 23|23 54 57 29 08|21 70",
    6: "70 32 16 39 78 65 35 17, 71 50 23 27 49 77 54 26, 50 24 27 49 77 65 46 39,"
    "61 40 13 17 49 88 77 47 39, 40 14 18 49 78 66 37 49, 60 23 17 39 67 55 16",
    7: "10 80|80 39|25 85, 12 10|10 80|80 49, 11 30 51 80|80 49|35 85, 10 80|80 39,"
    "10 70|70 69|35 95, 11 70|70 59, 02 80|80 49, 13 20|20 80|80 69,"
    "01 40 70|70 64 59|26 94, 11 30 50|50 55 69|16 35 75, 20 70|70 49|15 95",
    8: "44 22 40 72 44 17 49 77 44, 71 40 22 44 77 49 17 44 71, 61 40 22 55 68 39 27 54 90,"
    "44 22 40 62 44|44 16 38 59 77 44, 20 43 67 49 27 53 70, 60 31 33 66 59 28 45 72 60",
    9: "71 40 12 34 72|71 75 68 49 18, 71 40 12 34 72|70 76 59 29, 72 50 22 45 73|72 69,"
    "71 40 12 24 53 71|71 79, 61 30 12 34 62|61 76 69 39 17, 73 44 22 50 72 66 39,"
    "70 31 13 43 70|70 45 39",
}
# What people put around an amount or in a sum: #, two kinds of $, =, x, two of +, ÷, >, an
# algebraist's x, a tick, an arrow, % and €.
SIGNS = [
    "40 29|70 59|13 93|06 86",
    " 71 40 22 54 77 49 18|50 49",
    " 71 40 22 54 77 49 18|40 39|60 59",
    "13 83|16 86",
    " 12 78|72 18",
    " 05 85|41 49",
    " 05 95|50 59",
    " 05 95|40 41|48 49",
    " 12 85|85 18",
    "12 32 45 38 18|82 62 45 68 88",
    "05 29|29 54 90",
    "05 95|62 95|95 68",
    "80 19|21 12 23 32 21|76 67 78 87 76",
    "81 50 24 37 59 88|04 64|06 66",
]
# Opening and closing ones, in turn. Bars come last, since only a matrix tells them from a 1.
BRACKETS = [
    "60 42 47 69",
    " 40 62 67 49",
    " 70 33 36 79",
    " 30 73 76 39",
    " 70 42 35 47 79",
    " 30 62 75 67 39",
    "60 40|40 49|49 69",
    " 40 60|60 69|69 49",
    " 50 59",
    " 50 59",
]
BARS = 8  # the place of the first


def curves(path: str, count: int, wobble: float, rng: np.random.Generator) -> np.ndarray:
    """`count` versions of a path, (count, points, 2), with the points close together."""
    moved = rng.normal(0, wobble, (10, 10, count, 2))  # by grid point: strokes that meet still do
    strokes = []
    for stroke in path.split("|"):
        knots = [divmod(int(point), 10) for point in stroke.split()]
        length = np.linalg.norm(np.diff(knots, axis=0), axis=1).sum()
        spline = CubicSpline(range(len(knots)), [moved[knot] + knot for knot in knots])
        strokes.append(spline(np.linspace(0, len(knots) - 1, round(8 * length))))
    return np.concatenate(strokes).transpose(1, 0, 2)


# These come with Matplotlib.
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif"),
    *("DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol"),
    *("STIXGeneralItalic", "cmss10", "cmr10", "cmtt10", "cmb10"),
)
FONT_SIZE = 64
TRACED_SIDE = 84  # MNIST is enlarged to this before its strokes are traced
BLOT = 2.1  # a disc this many times as wide as the usual one is a loop that has filled with ink
PATH_RADIUS = 0.055  # of a pen path's own line, in heights


class Glyph(NamedTuple):
    """Lengths are in heights of a digit, from the middle of the line of writing."""

    path: np.ndarray  # (points, 3): x, y and radius
    width: float
    is_solid: bool = False  # then it must keep its own radii, and cannot take another pen


def upright(points: np.ndarray, radii: np.ndarray | float, is_solid: bool = False) -> Glyph:
    """Points in any unit, (n, 2), as a glyph of height 1."""
    low, high = points.min(axis=0), points.max(axis=0)
    height = high[1] - low[1]
    path = np.empty((len(points), 3), np.float32)
    path[:, :2], path[:, 2] = (points - (low + high) / 2) / height, radii / height
    return Glyph(path, float((high[0] - low[0]) / height), is_solid)


def traced(image: np.ndarray, label: int, rng: np.random.Generator) -> Glyph | None:
    """An MNIST digit's centre line. Some 7s gain a bar, and some 1s an upstroke."""
    large = Image.fromarray(image).resize((TRACED_SIDE,) * 2, Image.Resampling.BICUBIC)
    path = centre_line(np.pad(np.asarray(large) > 0.55 * image.max(), 1))
    if len(path) < 20 or (height := np.ptp(path[:, 1])) < TRACED_SIDE / 3:
        return None
    radius, along = np.median(path[:, 2]), np.linspace(0, 1, 40)[:, None]
    is_blotted = path[:, 2].max() > BLOT * radius and label not in (1, 7)
    if label == 7 and rng.random() < 0.25:
        middle = path[np.abs(path[:, 1] - path[:, 1].max() + 0.42 * height).argmin()]
        bar = height * np.array([rng.uniform(0.4, 0.8), rng.uniform(-0.15, 0.05), 0])
        path = np.concatenate([path, middle + (along - rng.uniform(0.4, 0.6)) * bar])
    if label == 1 and np.ptp(path[:, 0]) < 0.4 * height and rng.random() < 0.1:
        top, foot = path[path[:, 1].argmin()], path[path[:, 1].argmax()]
        upstroke = rng.uniform(0.15, 0.65) * (foot - top)
        upstroke[0], upstroke[2] = upstroke[0] - rng.uniform(0.35, 0.75) * upstroke[1], 0
        path = np.concatenate([path, top + along * upstroke])
    return upright(path[:, :2], path[:, 2], is_blotted)


def penned(path: str, count: int, rng: np.random.Generator) -> list[Glyph]:
    return [
        upright(points * (rng.uniform(0.7, 1.05), 1), PATH_RADIUS * np.ptp(points[:, 1]))
        for points in curves(path, count, 0.36, rng)
    ]


def characters(file: Path, is_solid: bool) -> dict[str, Glyph]:
    """A font's letters, digits and signs."""
    font = ImageFont.truetype(file, FONT_SIZE)
    height = -font.getbbox("8" if is_solid else "d", anchor="ms")[1]  # a script's digits vary
    glyphs = {}
    for character in string.ascii_letters + string.digits + "$#%&:*()?!=+/":
        image = Image.new("L", (3 * FONT_SIZE, 3 * FONT_SIZE))
        middle = 1.5 * FONT_SIZE
        ImageDraw.Draw(image).text((middle, middle + height / 2), character, 255, font, anchor="ms")
        path = centre_line(np.asarray(image) > 110) - (middle - 0.5, middle - 0.5, 0)
        width = font.getlength(character) / height
        glyphs[character] = Glyph((path / height).astype(np.float32), width, is_solid)
    return glyphs


class Stock:
    def __init__(
        self, images: np.ndarray, labels: np.ndarray, seed: int, scripts: Sequence[Path] = ()
    ) -> None:
        """From MNIST's training images, or some of them, and any fonts of handwriting."""
        # Real handwriting, if hands.py adds any.
        self.hands: list[list[list[Glyph]]] = []  # by writer, then by digit
        self.words: list[Glyph] = []
        self.variables: list[Glyph] = []  # such as x
        rng, each = np.random.default_rng(seed), max(10, len(images) // 200)
        self.mnist: list[list[Glyph]] = [[] for _ in range(10)]
        for image, label in zip(images, labels.tolist(), strict=True):
            if glyph := traced(image, label, rng):
                self.mnist[label].append(glyph)
        self.paths = [
            [glyph for path in paths.split(",") for glyph in penned(path, each, rng)]
            for paths in DIGITS.values()
        ]
        self.signs = [glyph for path in SIGNS for glyph in penned(path, each, rng)]
        self.brackets = [penned(path, each, rng) for path in BRACKETS]
        folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
        self.fonts = [characters(folder / f"{name}.ttf", is_solid=True) for name in FONTS]
        self.scripts = [characters(file, is_solid=False) for file in scripts] or self.fonts
