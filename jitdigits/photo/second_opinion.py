"""The default classifier votes on a digit that stands free of all other ink.

It sees the digit larger than the finder does, upright and with the usual stroke.
"""

import numpy as np
from scipy import ndimage

from jitdigits.classifier import Classifier
from jitdigits.photo.connected import render
from jitdigits.photo.reading import SURE, Character
from jitdigits.photo.views import View

SETTLED = 0.99  # a digit that the finder is so sure of needs no second opinion
MOST_VOTES = 40  # in a picture, which bounds the time
AROUND, SLACK = 0.3, 0.15  # in heights: what is looked at beyond a box, and what may be the digit
LEAST_ALONE = 0.4  # the confidence that a mark needs to be read after all
OUTLINE = 0.4  # of its darkest ink
FLOOR = 0.1  # added to each of the classifier's scores, so that it cannot overrule a clear finder


def with_votes(view: View, classifier: Classifier) -> View:
    """If nothing else is written, the likeliest mark is read when it is clearly one digit."""
    if view.left_out and not view.others and all(symbol.is_sign for symbol in view.symbols):
        *rest, likeliest = sorted(view.left_out, key=lambda mark: np.asarray(mark.scores).max())
        [mark] = _voted([likeliest], view.grey, classifier)
        if mark.confidence > max(LEAST_ALONE, SURE * np.asarray(mark.scores).sum()):
            return view._replace(symbols=[*view.symbols, mark], left_out=rest, doubt=0)
    return view._replace(symbols=_voted(view.symbols, view.grey, classifier))


def _voted(found: list[Character], grey: np.ndarray, classifier: Classifier) -> list[Character]:
    unsettled = [k for k, c in enumerate(found) if c.scores is not None and c.confidence < SETTLED]
    unsettled = sorted(unsettled, key=lambda k: found[k].confidence)[:MOST_VOTES]
    inks = {k: ink for k in unsettled if (ink := _own_ink(found[k], grey)) is not None}
    style, shape = classifier.style_, classifier.image_shape_
    drawn = [render.stroke(ink, style, shape) for ink in inks.values()]
    voted = list(found)
    for k, scores in zip(inks, classifier._confidences(drawn) if inks else [], strict=True):
        own = np.asarray(found[k].scores)
        both = own * (scores + FLOOR)
        both *= own.sum() / both.sum()  # whether it is a digit at all is the finder's to say
        voted[k] = found[k]._replace(label=int(both.argmax()), confidence=both.max(), scores=both)
    return voted


def _own_ink(c: Character, grey: np.ndarray) -> np.ndarray | None:
    """From 0 to 1. None if a stroke in its box runs on into a line or a neighbour."""
    centre, half = np.array([c.y, c.x]), np.array([c.height, c.width]) / 2
    low = np.maximum(centre - half - AROUND * c.height, 0).astype(int)
    high = (centre + half + AROUND * c.height).astype(int) + 1
    crop = grey[low[0] : high[0], low[1] : high[1]]
    from_centre = np.abs(np.indices(crop.shape) + (low + 0.5 - centre)[:, None, None])
    y, x = from_centre - half[:, None, None]
    beyond = np.maximum(y, x) / c.height  # how far each pixel lies outside the box
    dark = np.percentile(crop, 90) - crop
    if not (darkest := dark[beyond < 0].max(initial=0)):
        return None
    marks = ndimage.label(dark > OUTLINE * darkest, np.ones((3, 3)))[0]
    is_own = np.isin(marks, marks[beyond < 0]) & (marks > 0)
    return None if beyond[is_own].max() > SLACK else is_own.astype(np.float32)
