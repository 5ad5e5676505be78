"""Tuning the finder to one hand, from pictures and their corrected text.

The text says what is written, but not where. So it is aligned with what the finder itself sees,
and those places get the right labels. Rendered scenes are mixed in, so that little is forgotten.
"""

import copy
import math
from random import Random
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jitdigits.errors import InputError
from jitdigits.photo import lines, scenes
from jitdigits.photo.finder import learning, search, voting
from jitdigits.photo.finder.cells import HEIGHTS, IGNORED, MINUS, USUAL_HEIGHT, Symbol
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import UNSURE, Character
from jitdigits.photo.scenes.canvas import SHAPE
from jitdigits.photo.scenes.glyphs import Stock
from jitdigits.support.threads import progress

ROUNDS, LEARNING_RATE = 1, 0.0002
SHARE_OF_OWN = 0.2  # of the scenes, cut from the user's pictures
MNIST_IMAGES = 8000  # for the rendered ones: more would take longer to trace than to learn from
LEAST_DOUBT = 0.05  # something that the finder left out may be a written digit from here on
FLOOR = 1e-3  # added to each probability in aligning, since the finder may be sure and wrong
MOST_TURN, MOST_STRETCH = 0.12, 0.15  # of a crop from a user's picture


class Lesson(NamedTuple):
    grey: np.ndarray  # shrunk until its digits have twice the usual height, or less
    symbols: list[Symbol]


def lesson(grey: np.ndarray, text: str, finder: Finder) -> Lesson:
    """A picture, as dark on light, with the labels of `text` in their places."""
    written = [c for c in text if c in "0123456789" + UNSURE]
    kept, rest = voting.candidates(grey, finder)
    seen = [c for c in kept if c.is_digit] + [c for c, doubt in rest if doubt > LEAST_DOUBT]
    found = [Character(0, 0, *c[:4], c.presence * c.p[:MINUS]) for c in seen]
    in_order = [digit for row in lines.in_rows(found, lines.tilt_of(found)) for digit in row]
    if len(in_order) < len(written):
        raise InputError(
            f"the label has {len(written)} digits, but only {len(in_order)} can be found to teach"
        )

    chosen = aligned(np.array([digit.scores for digit in in_order]), written)
    symbols = [Symbol(c.label, *c[:5]) for c in kept if not c.is_digit]  # signs stay as read
    for k, digit in enumerate(in_order):
        if k in chosen:
            label = IGNORED if chosen[k] == UNSURE else int(chosen[k])
            symbols.append(Symbol(label, digit.x, digit.y, digit.height, digit.width))
        elif np.argmax(digit.scores) == 0:  # type: ignore[arg-type]
            # A spreadsheet drops the zeros of 007 and 1.50, so a spare 0 is no proof of nothing.
            symbols.append(Symbol(IGNORED, digit.x, digit.y, digit.height, digit.width))
    if not in_order:
        raise InputError("nothing is written and nothing was read, so there is nothing to teach")
    zoom = min(1, 2 * USUAL_HEIGHT / float(np.median([digit.height for digit in in_order])))
    small = next(search.resized(grey, [zoom]))
    return Lesson(small, [Symbol(s.label, *np.multiply(s[1:5], zoom)) for s in symbols])


def aligned(scores: np.ndarray, written: list[str]) -> dict[int, str]:
    """Which of the places bears each written digit: the likeliest choice that keeps their order.

    `scores` is (places, 10). best[i, j] is the log-likelihood of j digits in the first i places.
    """
    best = np.full((len(scores) + 1, len(written) + 1), -np.inf)
    is_used = np.zeros(best.shape, bool)
    best[0, 0], columns = 0, [10 if c == UNSURE else int(c) for c in written]
    for i, p in enumerate(scores, 1):
        # Using a place for the wrong digit is likelier if there is surely some digit there.
        fits = np.log(np.append(p + 0.1 * p.sum(), p.sum())[columns] + FLOOR)
        used = np.append(-np.inf, best[i - 1, :-1] + fits)
        spare = best[i - 1] + math.log(1 - min(1, p.sum()) + FLOOR)
        best[i], is_used[i] = np.maximum(used, spare), used > spare
    chosen, j = {}, len(written)
    for i in range(len(scores), 0, -1):
        if is_used[i, j]:
            j -= 1
            chosen[i - 1] = written[j]
    return chosen


def cutting(grey: np.ndarray, symbols: list[Symbol], random: Random) -> scenes.Photo:
    """A part of a lesson around one symbol: at a height to be found, turned and stretched."""
    height, width = grey.shape
    some = random.choice(symbols or [Symbol(0, width / 2, height / 2, 2 * USUAL_HEIGHT, 1)])
    zoom, turn = random.uniform(*HEIGHTS) / some.height, random.uniform(-MOST_TURN, MOST_TURN)
    wide = 1 + random.uniform(-MOST_STRETCH, MOST_STRETCH)
    forward = zoom * np.array([[1, turn], [random.uniform(-MOST_TURN, MOST_TURN), wide]])  # y, x
    whole = np.ceil(np.multiply(grey.shape, (zoom, zoom * wide)))
    shape = np.minimum(whole, SHAPE).astype(int)
    place = forward @ (some.y - height / 2, some.x - width / 2) + whole / 2
    corner = (place - shape * (random.uniform(0.2, 0.8), random.uniform(0.1, 0.9))).clip(0)
    shift = whole / 2 - np.minimum(corner, whole - shape) - forward @ (height / 2, width / 2)

    back = np.linalg.inv(forward)
    smooth = ndimage.gaussian_filter(grey, 0.35 / zoom, output=np.float32)
    offset = back @ (0.5 - shift) - 0.5  # SciPy counts from the centres of pixels
    cut = ndimage.affine_transform(smooth, back, offset, shape.tolist(), order=1, mode="nearest")
    moved = []
    for symbol in symbols:
        y, x = forward @ (symbol.y, symbol.x) + shift
        moved.append(Symbol(symbol.label, x, y, symbol.height * zoom, symbol.width * zoom * wide))
    return cut, moved


def teach(finder: Finder, lessons: list[Lesson], images: np.ndarray, labels: np.ndarray) -> Finder:
    """A tuned copy. `images` and `labels` are MNIST's."""
    studio = scenes.Studio(Stock(images[:MNIST_IMAGES], labels[:MNIST_IMAGES], 1), 1)
    random, taught = Random(0), copy.deepcopy(finder)
    weights = [1 + len(symbols) for _, symbols in lessons]

    def scene() -> np.ndarray:
        if random.random() > SHARE_OF_OWN:
            return studio.scene()
        some = random.choices(lessons, weights, k=3)
        return scenes.collage([cutting(*lesson, random) for lesson in some], random)

    taught.optimiser_state_.steps = 0  # Adam's averages are not in the file, and start again
    passes = learning.train(taught, scene, ROUNDS, LEARNING_RATE)
    for _loss in progress(passes, "Teaching", ROUNDS * learning.PASSES):
        pass
    return taught
