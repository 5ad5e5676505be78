"""A tilted page to draw on. It keeps a list of the symbols that it bears."""

import math
from random import Random
from typing import NamedTuple

import numpy as np

from jitdigits.photo.finder.cells import Symbol
from jitdigits.training_scenes.drawing import draw_path
from jitdigits.training_scenes.glyphs import Glyph

SHAPE = HEIGHT, WIDTH = 80, 160
MOST_TILT = math.radians(17)
SHARE_TURNED = 0.07  # of the pages: on their side, upside down, or anywhere between
THINNEST = 0.35  # the least radius of a pen, in pixels. A finer one just looks fainter

_ALONG = np.linspace(-0.5, 0.5, 320, dtype=np.float32)
LINE = np.stack([_ALONG, 0 * _ALONG, 0 * _ALONG], axis=1)
SHORT_LINE = LINE[::11].copy()


class Pen(NamedTuple):
    radius: float  # in pixels
    darkness: float
    own_share: float = 0  # how much of the radius is the glyph's own instead, 0 to 1


class Canvas:
    """x and y count from the middle of the scene, along the page's own lines."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.ink = np.zeros(SHAPE, np.float32)  # the writing
        self.lines = np.zeros(SHAPE, np.float32)  # what the paper came with
        self.symbols: list[Symbol] = []
        self.darkness = 0.1 + 0.9 * random.random() ** 1.3  # of the handwriting
        self.contrast = self.darkness  # what is left of it, once a fine line is blurred
        tilt = MOST_TILT * random.uniform(-1, 1) * random.choice([0.1, 0.1, 0.3, 1])
        self.is_turned = random.random() < SHARE_TURNED
        if self.is_turned:
            tilt += math.pi / 2 * random.choice([1, 2, 2, 3, random.uniform(0.6, 3.4)])
        cos, sin = math.cos(tilt), math.sin(tilt)
        self.turn = np.array([[cos, -sin], [sin, cos]])
        # How far the page must reach to fill the scene.
        self.right = (WIDTH * abs(cos) + HEIGHT * abs(sin)) / 2
        self.bottom = (HEIGHT * abs(cos) + WIDTH * abs(sin)) / 2

    def glyph(
        self,
        glyph: Glyph,
        x: float,
        y: float,
        size: tuple[float, float],
        pen: Pen,
        slant: float = 0,
        wobble: float = 0,
    ) -> Symbol:
        """Draw a glyph, stretched by `size` (across, down). Returns where it is, with no label."""
        (across, down), uniform = size, self.random.uniform
        turn, bend = wobble * uniform(-1, 1), wobble * down
        bends = [bend * uniform(-1.5, 1.5) for _ in range(6)]
        place = [
            [x, across, -(slant + turn) * down, *bends[:3]],
            [y, turn * across, down, *bends[3:]],
        ]
        own = 1 if glyph.is_solid else pen.own_share
        radius = max((1 - own) * pen.radius, THINNEST - 0.04 * own * down)
        return _draw(self.ink, glyph.path, self._in_scene(place), radius, own * down, pen.darkness)

    def stroke(
        self,
        start: tuple[float, float],
        end: tuple[float, float],
        pen: Pen,
        bow: float = 0,
        layer: np.ndarray | None = None,
    ) -> Symbol:
        """A line, in ink unless a layer is given. Its middle lies `bow` of its length aside."""
        (x0, y0), (x1, y1) = start, end
        dx, dy = x1 - x0, y1 - y0
        place = [
            [(x0 + x1) / 2 + bow * dy, dx, 0, -4 * bow * dy, 0, 0],
            [(y0 + y1) / 2 - bow * dx, dy, 0, 4 * bow * dx, 0, 0],
        ]
        path = LINE if abs(dx) + abs(dy) > 20 else SHORT_LINE
        ink, radius = self.ink if layer is None else layer, max(pen.radius, THINNEST)
        return _draw(ink, path, self._in_scene(place), radius, 0.0, pen.darkness)

    def rule(self, start: tuple[float, float], end: tuple[float, float], pen: Pen) -> None:
        self.stroke(start, end, pen, self.random.uniform(-0.006, 0.006), self.lines)

    def note(self, label: int, x: float, y: float, height: float, width: float) -> None:
        """Add a symbol to the list that was not drawn by itself."""
        x, y = self._in_scene([[x], [y]])[:, 0]
        self.symbols.append(Symbol(label, x, y, height, width))

    def _in_scene(self, place: list[list[float]]) -> np.ndarray:
        turned = self.turn.dot(place)
        turned[0, 0] += WIDTH / 2
        turned[1, 0] += HEIGHT / 2
        return turned


def _draw(*arguments: np.ndarray | float) -> Symbol:
    left, top, right, bottom = draw_path(*arguments)
    return Symbol(0, (left + right) / 2, (top + bottom) / 2, bottom - top, right - left)
