"""Running the finder over a picture at every size. Each cell that sees something casts a vote."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from jitdigits.network import layer_list
from jitdigits.photo.finder import cells
from jitdigits.photo.finder.cells import CELL, CLASSES, NOTHING
from jitdigits.photo.finder.network import MARGIN, Finder
from jitdigits.support.threads import default_threads, in_background, pieces

ZOOM_RATIO = 2 ** (
    1 / 3
)  # from one size to the next, so that a digit has a good height at two or three
LEAST_HEIGHT = 13  # pixels of the whole picture, at the smallest size
MOST_PIXELS = 900_000  # at the largest size. Time grows with it, and the least height falls
MOST_ZOOM = 2.2  # enlarging further shows nothing new
STRIP_PIXELS = 250_000  # that go through the network at once: some 25 MB for each thread
LEAST_VOTE = 0.08  # the probability of "something" at which a cell votes
# Each halving mixes the darkest of four pixels into their mean, so that fine lines do not fade.
SHARE_OF_DARKEST = 0.5


class Votes(NamedTuple):
    """One entry for each vote, in pixels of the picture."""

    zoom: np.ndarray  # the size of the picture that it was cast at
    x: np.ndarray
    y: np.ndarray
    height: np.ndarray
    width: np.ndarray
    is_print: np.ndarray
    ink: np.ndarray  # the darkness of the symbol's strokes
    p: np.ndarray  # (votes, classes)


def zooms(shape: tuple[int, ...], area: int | None = None) -> list[float]:
    """The sizes to read at, largest first. A turned picture's `area` leaves out its corners."""
    largest = min(MOST_ZOOM, math.sqrt(MOST_PIXELS / (area or math.prod(shape))))
    count = 1 + math.floor(math.log(largest * shape[0] / LEAST_HEIGHT, ZOOM_RATIO))
    return [largest / ZOOM_RATIO**k for k in range(count)]


def resized(grey: np.ndarray, sizes: list[float]) -> Iterator[np.ndarray]:
    """The picture at each of these zooms, which must fall."""
    (height, width), halvings = grey.shape, 0
    source = Image.fromarray(grey)
    for zoom in sizes:
        while zoom * 2**halvings < 1 / 4:
            source, halvings = _halved(source), halvings + 1
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        box = 0, 0, width / 2**halvings, height / 2**halvings
        how = Image.Resampling.HAMMING if zoom < 1 else Image.Resampling.BICUBIC
        yield np.asarray(source.resize(size, how, box))


def _halved(image: Image.Image) -> Image.Image:
    even = np.pad(np.asarray(image), [(0, image.height % 2), (0, image.width % 2)], "edge")
    rows = np.minimum(even[::2], even[1::2])
    darkest = Image.fromarray(np.minimum(rows[:, ::2], rows[:, 1::2]))
    return Image.blend(image.reduce(2), darkest, SHARE_OF_DARKEST)


def votes(grey: np.ndarray, finder: Finder, sizes: list[float]) -> Votes:
    """For 8-bit dark ink on light paper."""
    swapped = layer_list.swapper("tuned")

    def strips() -> Iterator[tuple[np.ndarray, np.ndarray, slice, float]]:
        for zoom, level in zip(sizes, resized(grey, sizes), strict=True):
            dark = cells.darkness(level)
            around = [(MARGIN, MARGIN + -side % CELL) for side in level.shape]
            planes = np.pad(cells.planes(dark), [(0, 0), *around])
            rows = math.ceil(len(level) / CELL)
            for part in pieces(rows, math.ceil(rows / math.ceil(level.size / STRIP_PIXELS))):
                yield planes, dark, part, zoom

    def read(strip: tuple[np.ndarray, np.ndarray, slice, float]) -> Votes:
        planes, dark, part, zoom = strip
        z = finder.outputs(planes[:, CELL * part.start : CELL * part.stop + 2 * MARGIN], swapped)
        p = np.exp(np.maximum(z[:CLASSES] - z[:CLASSES].max(axis=0), -30))
        p /= p.sum(axis=0)  # the softmax, (classes, rows, columns)
        rows, columns = np.nonzero(p[NOTHING] < 1 - LEAST_VOTE)
        measures = z[CLASSES:, rows, columns]
        x, y, height, width, is_print = cells.measured(measures, rows + part.start, columns)
        ink = np.array(list(map(_ink, [dark] * len(x), x, y, height, width)))
        # Each side of the picture was rounded to whole pixels, and so has a zoom of its own.
        down, across = np.divide(dark.shape, grey.shape)
        sized = x / across, y / down, height / down, width / across
        return Votes(np.full(len(x), zoom), *sized, is_print, ink, p[:, rows, columns].T)

    parts = list(in_background(read, strips(), default_threads()))
    none = Votes(*[np.empty(0)] * 7, np.empty((0, CLASSES)))  # type: ignore[call-arg]
    return Votes(*map(np.concatenate, zip(none, *parts, strict=True)))


def _ink(dark: np.ndarray, x: float, y: float, height: float, width: float) -> float:
    """The greatest darkness in the middle of a symbol, where no box or neighbour reaches."""
    top, left = max(0, int(y - 0.35 * height)), max(0, int(x - 0.4 * width - 1))
    return dark[top : int(y + 0.35 * height), left : int(x + 0.4 * width + 2)].max(initial=0)
