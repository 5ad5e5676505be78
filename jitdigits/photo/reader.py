"""Reading one picture: with the finder or, for a classifier, by its connected ink."""

import functools
from pathlib import Path

from PIL import Image

from jitdigits.classifier import Classifier
from jitdigits.photo import connected, lines, shades
from jitdigits.photo.finder import voting
from jitdigits.photo.finder.candidate import Candidate
from jitdigits.photo.finder.cells import CHARACTERS, COMMA, MINUS, POINT
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import Found, Reading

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
    if isinstance(model, Classifier):
        symbols, doubt = connected.read(picture, grey, model)
        classes = model.classes_.tolist()
    else:
        kept, rest = voting.candidates(grey, model or default_finder())
        symbols, doubt = list(map(as_found, kept)), max((d for _, d in rest), default=0)
        classes = list(range(10))
    in_order, tilt = lines.arranged(symbols, grey)
    return Reading(picture, size or picture.size, classes, in_order, doubt, tilt)


def as_found(candidate: Candidate) -> Found:
    label, p = candidate.label, candidate.presence * candidate.p
    if candidate.is_digit:
        return Found(label, float(p[label]), *candidate[:4], p[:MINUS])
    # A point and a comma are easily confused, and either one parts the digits.
    confidence = p[MINUS] if label == MINUS else p[POINT] + p[COMMA]
    return Found(CHARACTERS[label], float(confidence), *candidate[:4])
