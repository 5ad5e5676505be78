"""The stock of shapes that scenes are written with: MNIST, the pen paths of hands.py, and fonts."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jitdigits.photo.scenes import hands
from jitdigits.photo.scenes.drawing import centre_line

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
        for points in hands.curves(path, count, 0.36, rng)
    ]


def characters(file: Path, is_solid: bool) -> dict[str, Glyph]:
    """A font's letters, digits and signs."""
    font = ImageFont.truetype(file, FONT_SIZE)
    height = -font.getbbox("8" if is_solid else "d", anchor="ms")[1]  # a script's digits vary
    glyphs = {}
    for character in string.ascii_letters + string.digits + "$#%&:*()?!=+":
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
        rng, each = np.random.default_rng(seed), max(10, len(images) // 200)
        self.mnist: list[list[Glyph]] = [[] for _ in range(10)]
        for image, label in zip(images, labels.tolist(), strict=True):
            if glyph := traced(image, label, rng):
                self.mnist[label].append(glyph)
        self.paths = [
            [glyph for path in paths.split(",") for glyph in penned(path, each, rng)]
            for paths in hands.DIGITS.values()
        ]
        self.signs = [glyph for path in hands.SIGNS for glyph in penned(path, each, rng)]
        self.brackets = [penned(path, each, rng) for path in hands.BRACKETS]
        folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
        self.fonts = [characters(folder / f"{name}.ttf", is_solid=True) for name in FONTS]
        self.scripts = [characters(file, is_solid=False) for file in scripts] or self.fonts
