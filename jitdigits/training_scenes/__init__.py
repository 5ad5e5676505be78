"""The finder's training data: small scenes, rendered as it learns, with the place of each symbol.

glyphs.py and hands.py hold the shapes. writer.py, phrases.py and layouts.py put them on a canvas,
and paper.py photographs it. Here a photograph becomes a scene, whole or as cuttings side by side.
learning.py trains the finder on them. Only `make models` uses this folder.
"""

from random import Random

import numpy as np

import jitdigits.support.backend  # noqa: F401
from jitdigits.photo.finder import cells
from jitdigits.photo.finder.cells import (
    CELL,
    IGNORED,
    LETTER,
    MEASURES,
    MINUS,
    OPTIONAL,
    TURNED,
    Symbol,
)
from jitdigits.training_scenes import layouts
from jitdigits.training_scenes.canvas import HEIGHT, SHAPE, WIDTH, Canvas
from jitdigits.training_scenes.glyphs import Stock
from jitdigits.training_scenes.paper import Camera

# Many real pictures are cut close around a digit or an amount, often along the lines of a box.
SHARE_OF_CUTTINGS, CUTTINGS = 0.22, 10
GUTTER = 13  # pixels between two cuttings
WHOLE, MOSTLY_GONE = 0.85, 0.45  # shares of a symbol that are in sight; between them, no loss

Photo = tuple[np.ndarray, list[Symbol]]  # grey levels, and what they show


class SceneGenerator:
    def __init__(self, stock: Stock, seed: int) -> None:
        self.stock, self.camera, self.random = stock, Camera(seed), Random(seed)

    def photo(self) -> Photo:
        canvas = Canvas(self.random)
        layouts.write_page(canvas, self.stock)
        grey = self.camera.photograph(canvas)
        return grey, list(map(turned, canvas.symbols)) if canvas.is_turned else canvas.symbols

    def scene(self) -> np.ndarray:
        if self.random.random() > SHARE_OF_CUTTINGS:
            return collage([self.photo()], self.random)
        photos = self.photo(), self.photo()
        return collage([self.cutting(*photos[k % 2]) for k in range(CUTTINGS)], self.random)

    def cutting(self, grey: np.ndarray, symbols: list[Symbol]) -> Photo:
        """One digit, or the row that it starts, with dark edges here and there."""
        random = self.random
        digits = [s for s in symbols if s.label < 10 and share_in_sight(s, SHAPE) > WHOLE]
        some = random.choice(digits or [Symbol(0, WIDTH / 2, HEIGHT / 2, 20, 20)])
        loose = some.height * random.choice([0.03, 0.25, 0.5, 0.8])
        beside = max(loose, some.height * random.choice([0, 0, 0.5, 1]))  # as on a drawing pad
        above, below = (loose * random.uniform(0.2, 1) for _ in range(2))
        before, after = (beside * random.uniform(0.2, 1) for _ in range(2))
        after += random.choice([0, 0, random.uniform(10, 100)])
        top = max(0, round(some.y - some.height / 2 - above))
        left = max(0, round(some.x - some.width / 2 - before))
        bottom, right = some.y + some.height / 2 + below, some.x + some.width / 2 + after
        grey = grey[top : max(round(bottom), top + 4), left : max(round(right), left + 4)].copy()

        darkest = grey.min() / max(grey.max(), 1)
        for turns in range(4 if loose > 3 and random.random() < 0.6 else 0):
            if random.random() < 0.5:
                edge = np.rot90(grey, turns)
                first, start = random.choice([0, 0, 1, 2]), random.choice([0, 0, 0, 5])
                shade = random.uniform(0.5 * darkest, 1)
                edge[first : first + random.randint(1, 3), start:] *= shade
        return grey, [s._replace(x=s.x - left, y=s.y - top) for s in symbols]


def turned(symbol: Symbol) -> Symbol:
    if symbol.label < MINUS:  # its box may lie on its side
        symbol = symbol._replace(height=max(symbol.height, symbol.width))
    if symbol.height < cells.OPTIONAL_HEIGHTS[0]:
        return symbol
    return symbol._replace(
        label=TURNED if symbol.label < MINUS or symbol.label == LETTER else IGNORED
    )


def share_in_sight(symbol: Symbol, shape: tuple[int, ...]) -> float:
    def along(centre: float, size: float, end: int) -> float:
        return max(0, min(end, centre + size / 2) - max(0, centre - size / 2)) / size

    height = symbol.height if symbol.label < 10 else symbol.height / 2
    return along(symbol.x, symbol.width, shape[1]) * along(symbol.y, height, shape[0])


def collage(photos: list[Photo], random: Random) -> np.ndarray:
    """A scene as the trainer takes it: one row of bytes, with the planes and then the targets.

    The photos are laid out like words on a page. Those that find no room are left out.
    """
    planes, symbols = np.zeros((2, *SHAPE), np.uint8), []
    top = left = bottom = 0
    for grey, shown in photos:
        height, width = grey.shape
        if left + width > WIDTH and bottom + GUTTER + height <= HEIGHT:
            top, left = bottom + GUTTER, 0
        if left + width > WIDTH or top + height > HEIGHT:
            continue
        y = top + random.randint(0, min(CELL - 1, HEIGHT - top - height))
        dark = cells.darkness(grey.clip(0, 255).astype(np.uint8))
        planes[:, y : y + height, left : left + width] = cells.planes(dark)
        for symbol in shown:
            if (share := share_in_sight(symbol, grey.shape)) > MOSTLY_GONE:
                label = (
                    symbol.label
                    if share > WHOLE or symbol.label in (LETTER, LETTER + OPTIONAL)
                    else IGNORED
                )
                symbols.append(symbol._replace(label=label, x=symbol.x + left, y=symbol.y + y))
        left, bottom = left + width + GUTTER, max(bottom, y + height)
    wanted = np.zeros((1 + MEASURES, HEIGHT // CELL, WIDTH // CELL), np.uint8)
    cells.mark_cells(np.array(symbols, float).reshape(-1, len(Symbol._fields)), wanted)
    return np.concatenate([planes.ravel(), wanted.ravel()])
