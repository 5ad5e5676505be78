"""Real handwriting for the scenes, from a folder of arrays. docs/photos.md gives their form."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from jitdigits.training_scenes.drawing import centre_line
from jitdigits.training_scenes.glyphs import Glyph, Stock, upright

LEFT_OUT = 7  # writers whose number is a multiple of this are kept for validation
ZOOM, INK = 2.5, 0.33  # an image is enlarged, and traced where it has this share of its darkest ink
RIM = 0.14  # of an image. What lies wholly in it is a scrap of the form's box
WIDEST_DIGIT = 1.3  # in heights


def add(stock: Stock, folder: Path) -> None:
    """Each of the three files may be absent."""
    hands: dict[int, list[list[Glyph]]] = {}
    for glyph, label, writer in _traced(folder / "numbers.npz"):
        if glyph.width < WIDEST_DIGIT:
            hands.setdefault(writer, [[] for _ in range(10)])[int(label)].append(glyph)
    stock.hands += hands.values()
    for glyph, _, _ in _traced(folder / "words.npz"):
        top, baseline = np.percentile(glyph.path[:, 1], [0.5, 90])  # the rest hangs below the line
        path = (glyph.path - (0, (top + baseline) / 2, 0)) / (baseline - top)
        stock.words.append(Glyph(path.astype(np.float32), glyph.width / (baseline - top)))
    for glyph, label, _ in _traced(folder / "signs.npz"):
        if label == "plus":
            stock.signs.append(glyph)
        elif label in ("w", "x", "y"):  # a z alone is too like a 2
            stock.variables.append(glyph)


def _traced(file: Path) -> Iterator[tuple[Glyph, str, int]]:
    arrays = dict(np.load(file)) if file.exists() else {"images": []}
    unknown = np.ones(len(arrays["images"]), int)
    labels, writers = arrays.get("labels", unknown), arrays.get("writers", unknown)
    for image, label, writer in zip(arrays["images"], labels, writers, strict=True):
        if writer % LEFT_OUT:
            size = [round(ZOOM * side) for side in image.shape[::-1]]
            large = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
            path = centre_line(np.pad(_without_scraps(large > INK * image.max()), 1))
            if len(path) and np.ptp(path[:, 1]) > len(large) / 5:
                yield upright(path[:, :2], path[:, 2]), str(label), int(writer)


def _without_scraps(solid: np.ndarray) -> np.ndarray:
    pieces, rim = ndimage.label(solid, np.ones((3, 3)))[0], round(RIM * len(solid))
    return solid & np.isin(pieces, np.unique(pieces[rim:-rim, rim:-rim]))
