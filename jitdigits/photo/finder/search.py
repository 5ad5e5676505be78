"""Running the finder over a picture at every size. Each cell that sees something casts a vote."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from jitdigits.network import layer_list
from jitdigits.photo.finder import cells
from jitdigits.photo.finder.cells import CELL, CLASSES, MINUS, NOTHING, SMALL
from jitdigits.photo.finder.network import MARGIN, Finder
from jitdigits.support.threads import default_threads, in_background, pieces

# From one size to the next, so that a digit has a good height at two or three.
ZOOM_RATIO = 2 ** (1 / 3)
LEAST_HEIGHT = 13  # pixels of the whole picture, at the smallest size
# The whole picture is read at sizes up to USUAL_PIXELS. Small writing is then enlarged by itself.
USUAL_PIXELS, MOST_PIXELS = 570_000, 2_400_000
LARGE_ENOUGH = 17.5  # pixels: a digit of this height has been seen well at two sizes
LEAST_SMALL, FEWEST_SMALL = 0.25, 2  # the finder looks closer if so many cells see small writing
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
    features: np.ndarray  # (votes, FEATURES)

    def only(self, chosen: np.ndarray) -> "Votes":
        return Votes(*(field[chosen] for field in self))


def votes(grey: np.ndarray, finder: Finder, area: int) -> tuple[Votes, list[float]]:
    """For 8-bit dark ink on light paper. Also gives the zooms that it was read at, largest first.

    A turned picture's `area` leaves out its corners.
    """
    largest = min(MOST_ZOOM, math.sqrt(USUAL_PIXELS / area))
    count = 1 + math.floor(math.log(largest * len(grey) / LEAST_HEIGHT, ZOOM_RATIO))
    zooms = [largest / ZOOM_RATIO**k for k in range(max(1, count))]
    found = _votes_at(zooms, grey, finder)
    while (zoom := zooms[0] * ZOOM_RATIO) < MOST_ZOOM:
        last = found.only(found.zoom == zooms[0])
        is_short = last.height * last.zoom < LARGE_ENOUGH
        small = last.only(last.p[:, SMALL] + is_short * last.p[:, :MINUS].sum(axis=1) > LEAST_SMALL)
        if len(small.x) < FEWEST_SMALL:
            break
        room = 3 * MARGIN / zoom  # for what the finder looks at around them
        top, left = (max(0, round(v.min() - room)) for v in (small.y, small.x))
        part = grey[top : round(small.y.max() + room), left : round(small.x.max() + room)]
        if min(part.size, area) * zoom**2 > MOST_PIXELS:
            break
        closer = _votes_at([zoom], part, finder)
        found = _joined([found, closer._replace(x=closer.x + left, y=closer.y + top)])
        zooms.insert(0, zoom)
    return found.only(found.p[:, SMALL:].sum(axis=1) < 1 - LEAST_VOTE), zooms


def _joined(parts: list[Votes]) -> Votes:
    return Votes(*map(np.concatenate, zip(*parts, strict=True)))


def _resized(grey: np.ndarray, sizes: list[float]) -> Iterator[np.ndarray]:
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


def _votes_at(sizes: list[float], grey: np.ndarray, finder: Finder) -> Votes:
    swapped = layer_list.swapper("tuned")

    def strips() -> Iterator[tuple[np.ndarray, np.ndarray, slice, float]]:
        for zoom, level in zip(sizes, _resized(grey, sizes), strict=True):
            dark = cells.darkness(level)
            around = [(MARGIN, MARGIN + -side % CELL) for side in level.shape]
            planes = np.pad(cells.planes(dark), [(0, 0), *around])
            rows = math.ceil(len(level) / CELL)
            for part in pieces(rows, math.ceil(rows / math.ceil(level.size / STRIP_PIXELS))):
                yield planes, dark, part, zoom

    def read(strip: tuple[np.ndarray, np.ndarray, slice, float]) -> Votes:
        planes, dark, part, zoom = strip
        planes = planes[:, CELL * part.start : CELL * part.stop + 2 * MARGIN]
        z, features = finder.outputs(planes, swapped)
        p = np.exp(np.maximum(z[:CLASSES] - z[:CLASSES].max(axis=0), -30))
        p /= p.sum(axis=0)  # the softmax, (classes, rows, columns)
        rows, columns = np.nonzero(p[NOTHING] < 1 - LEAST_VOTE)
        measures = z[CLASSES:, rows, columns]
        x, y, height, width, is_print = cells.measured(measures, rows + part.start, columns)
        ink = np.array(list(map(_ink, [dark] * len(x), x, y, height, width)))
        # Each side of the picture was rounded to whole pixels, and so has a zoom of its own.
        down, across = np.divide(dark.shape, grey.shape)
        sized = x / across, y / down, height / down, width / across
        seen = p[:, rows, columns].T, features[:, rows, columns].T
        return Votes(np.full(len(x), zoom), *sized, is_print, ink, *seen)

    return _joined(list(in_background(read, strips(), default_threads())))


def _ink(dark: np.ndarray, x: float, y: float, height: float, width: float) -> float:
    """The greatest darkness in the middle of a symbol, where no box or neighbour reaches."""
    top, left = max(0, int(y - 0.35 * height)), max(0, int(x - 0.4 * width - 1))
    return dark[top : int(y + 0.35 * height), left : int(x + 0.4 * width + 2)].max(initial=0)
