"""Reading one picture: with the finder or, for a classifier, by its connected ink."""

import functools
from pathlib import Path

import numpy as np
from PIL import Image

from jitdigits.classifier import Classifier
from jitdigits.photo import connected, lines, shades
from jitdigits.photo.finder import voting
from jitdigits.photo.finder.candidate import Candidate
from jitdigits.photo.finder.cells import CHARACTERS, COMMA, MINUS, POINT
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import Character, Reading

LONGEST = 2000  # pixels that a picture is shrunk to on loading: enough for ballpoint on a page
SHIPPED = Path(__file__).parent / "shipped"  # `make models` writes these files
FINDER_FILE, CLASSIFIER_FILE = SHIPPED / "finder.npz", SHIPPED / "classifier.npz"


@functools.cache
def default_finder() -> Finder:
    return Finder.load(FINDER_FILE)


def read(
    picture: Image.Image,
    model: Finder | Classifier | None = None,
    size: tuple[int, int] | None = None,
) -> Reading:
    """`picture` has mode L or RGB. Boxes are reported as if it had `size`."""
    grey = shades.dark_on_light(picture)
    symbols, doubt = _symbols(picture, grey, model)
    if not symbols and (paper := shades.paper_of_tight_crop(grey)) is not None:
        # A bold digit that fills the frame looks like a shadow, until it has paper around it.
        margin = max(grey.shape) // 2
        framed = np.pad(grey, margin, constant_values=paper)
        symbols, doubt = _symbols(Image.fromarray(framed), framed, model)
        symbols = [s._replace(x=s.x - margin, y=s.y - margin) for s in symbols]
    classes = model.classes_.tolist() if isinstance(model, Classifier) else list(range(10))
    in_order, tilt = lines.arranged(symbols, grey)
    return Reading(picture, size or picture.size, classes, in_order, doubt, tilt)


def _symbols(
    picture: Image.Image, grey: np.ndarray, model: Finder | Classifier | None
) -> tuple[list[Character], float]:
    """What is written, in no order, and the doubt about what was left out."""
    if isinstance(model, Classifier):
        return connected.read(picture, grey, model)
    kept, rest = voting.candidates(grey, model or default_finder())
    return list(map(as_character, kept)), max((doubt for _, doubt in rest), default=0)


def as_character(candidate: Candidate) -> Character:
    label, p = candidate.label, candidate.presence * candidate.p
    if candidate.is_digit:
        return Character(label, float(p[label]), *candidate[:4], p[:MINUS])
    # A point and a comma are easily confused, and either one separates the digits.
    confidence = p[MINUS] if label == MINUS else p[POINT] + p[COMMA]
    return Character(CHARACTERS[label], float(confidence), *candidate[:4])
