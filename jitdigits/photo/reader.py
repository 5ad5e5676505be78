"""Reading one picture: with the finder or, for a classifier, by its connected ink."""

import functools
from pathlib import Path

from PIL import Image

from jitdigits.classifier import Classifier
from jitdigits.photo import lines, views
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import Reading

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
    view = views.best(picture, model or default_finder())
    classes = model.classes_.tolist() if isinstance(model, Classifier) else list(range(10))
    tilt = lines.tilt_of([symbol for symbol in view.symbols if not symbol.is_sign])
    in_order = lines.arranged(view.symbols, view.others, view.grey, tilt)
    with_doubts = lines.with_marks(in_order, view.left_out, tilt)
    geometry = view.picture, size or picture.size, picture.size, view.turn
    return Reading(*geometry, classes, in_order, with_doubts, view.doubt, tilt)
