"""Tuning the finder to one hand, from pictures and their corrected text.

The text says what is written, but not where. So it is aligned with what the finder itself sees,
and those places get the right labels. Rendered scenes are mixed in, so that little is forgotten.
Teaching goes on until the corrections have been learnt.
"""

import copy
import math
from random import Random
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jitdigits.errors import InputError, notify
from jitdigits.network import weights
from jitdigits.photo import lines, scenes
from jitdigits.photo.finder import learning, search, voting
from jitdigits.photo.finder.cells import (
    DOUBTFUL_HEIGHTS,
    HEIGHTS,
    IGNORED,
    MINUS,
    NOTHING,
    USUAL_HEIGHT,
    Symbol,
)
from jitdigits.photo.finder.context import Candidate
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import SURE, UNSURE, Character
from jitdigits.photo.scenes.canvas import SHAPE
from jitdigits.photo.scenes.glyphs import Stock
from jitdigits.support.threads import progress

MOST_ROUNDS, LEARNING_RATE = 4, 0.001
SHARES_KEPT = 0.4, 0.6, 0.8  # of the change to the weights. The least that is enough forgets least
ENOUGH = 0.95  # the share of the corrections that must have been learnt
SHARE_OF_OWN = 0.25  # of the scenes, cut from the user's pictures
SHARE_OF_CORRECTED = 0.6  # of those, cut around a correction
MNIST_IMAGES = 8000  # for the rendered ones: more would take longer to trace than to learn from
LEAST_DOUBT = 0.05  # that any mark of the digits' size counts with, since the finder may be wrong
ALIKE = 2.2  # that size, as a ratio of heights
FLOOR = 1e-3  # added to each probability in aligning, since the finder may be sure and wrong
SAME_PLACE = 0.3  # in heights
MOST_TURN, MOST_STRETCH = 0.12, 0.15  # of a crop from a user's picture


class Lesson(NamedTuple):
    grey: np.ndarray  # shrunk until its digits have twice the usual height, or less
    symbols: list[Symbol]
    corrected: list[Symbol]  # those that were misread. A false digit has the label NOTHING


def lesson(grey: np.ndarray, text: str, finder: Finder) -> Lesson:
    """A picture, as dark on light, with the labels of `text` in their places."""
    written = [c for c in text if c in "0123456789" + UNSURE]
    kept, rest = voting.candidates(grey, finder)
    read = [_place(c, c.digit_presence) for c in kept if c.is_digit]
    heights = [c.height for c in read] or [c.height for c, _ in rest]
    height = float(np.median(heights or [0]))
    rest = [(c, doubt) for c, doubt in rest if height / ALIKE < c.height < height * ALIKE]
    marks = [_place(c, max(doubt, LEAST_DOUBT * c.presence)) for c, doubt in rest]
    tilt = lines.tilt_of(read)
    rows = lines.with_marks([[row] for row in lines.in_rows(read, tilt)], marks, tilt)
    places = [place for row in rows for number in row for place in number]  # as they were shown
    if len(places) < len(written):
        raise InputError(
            f"the label has {len(written)} digits, but only {len(places)} can be found to teach"
        )
    if not places:
        raise InputError("nothing is written and nothing was read, so there is nothing to teach")

    chosen = aligned(np.array([place.scores for place in places]), written)
    symbols = [Symbol(c.label, *c[:5]) for c in kept if c.is_sign and c.presence > SURE]
    corrected = []
    for k, place in enumerate(places):
        seen, was_read = int(place.label), any(place is digit for digit in read)
        if k in chosen:
            label = IGNORED if chosen[k] == UNSURE else int(chosen[k])
        elif was_read:  # a spreadsheet drops the zeros of 007 and 1.50, so those prove nothing
            label = IGNORED if seen == 0 else NOTHING
        else:  # letters and operators stay what they are
            label = seen if seen >= MINUS and place.confidence > SURE else NOTHING
        symbol = Symbol(label, *place[2:6])
        symbols += [symbol] if label != NOTHING else []
        if label != IGNORED and (label != seen if was_read else label < MINUS):
            corrected.append(symbol)
    zoom = min(1, 2 * USUAL_HEIGHT / height)
    symbols = [Symbol(s.label, *np.multiply(s[1:5], zoom)) for s in symbols]
    corrected = [Symbol(s.label, *np.multiply(s[1:5], zoom)) for s in corrected]
    return Lesson(next(search.resized(grey, [zoom])), symbols, corrected)


def _place(c: Candidate, belief: float) -> Character:
    """With scores that add up to the belief that it is a digit."""
    return Character(c.label, c.presence, *c[:4], belief * c.p[:MINUS] / c.p[:MINUS].sum())


def unlearnt(lesson: Lesson, finder: Finder) -> list[Symbol]:
    """The corrections that a finder does not follow."""
    kept = voting.candidates(lesson.grey, finder)[0] if lesson.corrected else []

    def read_at(s: Symbol) -> list[int]:
        near = [c for c in kept if math.dist(c[:2], s[1:3]) < SAME_PLACE * s.height]
        return [c.label for c in near if c.is_digit] or [NOTHING]

    return [symbol for symbol in lesson.corrected if symbol.label not in read_at(symbol)]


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


def cutting(grey: np.ndarray, symbols: list[Symbol], some: Symbol, random: Random) -> scenes.Photo:
    """A part of a lesson around one symbol: at a height to be found, turned and stretched."""
    height, width = grey.shape
    heights = DOUBTFUL_HEIGHTS if some.label == NOTHING else HEIGHTS  # wherever it gets votes
    zoom, turn = random.uniform(*heights) / some.height, random.uniform(-MOST_TURN, MOST_TURN)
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


def blended(before: Finder, after: Finder, share: float) -> Finder:
    between = copy.deepcopy(before)
    start, end = weights.snapshot(before), weights.snapshot(after)
    weights.go_back_to(between, start + share * (end - start))
    return between


def teach(finder: Finder, lessons: list[Lesson], images: np.ndarray, labels: np.ndarray) -> Finder:
    """A tuned copy. `images` and `labels` are MNIST's."""
    generator = scenes.SceneGenerator(Stock(images[:MNIST_IMAGES], labels[:MNIST_IMAGES], 1), 1)
    random, taught = Random(0), copy.deepcopy(finder)
    every = [(lesson, s) for lesson in lessons for s in lesson.symbols + lesson.corrected]
    corrected = [(lesson, s) for lesson in lessons for s in lesson.corrected]
    left, allowed = list(corrected), (1 - ENOUGH) * len(corrected)

    def still_wrong(reader: Finder) -> list[tuple[Lesson, Symbol]]:
        return [(lesson, symbol) for lesson in lessons for symbol in unlearnt(lesson, reader)]

    def own() -> scenes.Photo:
        is_aimed = corrected and random.random() < SHARE_OF_CORRECTED
        lesson, some = random.choice(random.choice([corrected, left]) if is_aimed else every)
        return cutting(lesson.grey, lesson.symbols, some, random)

    def scene() -> np.ndarray:
        if not every or random.random() > SHARE_OF_OWN:
            return generator.scene()
        return scenes.collage([own() for _ in range(3)], random)

    taught.optimiser_state_.steps = 0  # Adam's averages are not in the file, and start again
    for _ in progress(range(MOST_ROUNDS), "Teaching"):
        list(learning.train(taught, scene, 1, LEARNING_RATE))
        if len(left := still_wrong(taught)) <= allowed:
            break
    for share in SHARES_KEPT if len(left) <= allowed else ():
        if len(wrong := still_wrong(milder := blended(finder, taught, share))) <= allowed:
            taught, left = milder, wrong
            break
    if left:
        notify(f"{len(left)} of {len(corrected)} corrections were not learnt; check their labels")
    return taught
