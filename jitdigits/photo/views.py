"""Which way to look at a picture: dark on light or light on dark, upright or turned.

The likeliest way comes first. Others are tried only if it reads poorly, and must do clearly better.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageStat
from scipy import ndimage

from jitdigits.classifier import Classifier
from jitdigits.photo import connected, lines
from jitdigits.photo.finder import voting
from jitdigits.photo.finder.cells import CHARACTERS, COMMA, LETTER, MINUS, POINT
from jitdigits.photo.finder.context import Candidate
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import SURE, UNSURE, Character

POOR = 0.6  # a reading is poor if fewer of its digits are sure
CLEARLY = 1.5  # another view needs this many times the sure digits
FEWEST_TURNED = 1.5  # symbols that must speak for a turn, so that a 6 or a 69 stays as it is
SHARE_TURNED = 0.1  # of the symbols: if so many look turned, the other turns are tried
FEWEST_LIGHT = 2  # sure digits, before a picture that looked dark on light is read as the reverse
MANY = 10  # symbols, which specks alone seldom give
LEAST_TILT = 8  # degrees. Digits on steeper lines are read better once those are level
LEAST_SKEW, LEAST_ORDER = 12, 0.1  # degrees, and the share of the edges that must agree on them
LEAST_DOUBT = 0.3  # from which a mark that was left out makes a reading unsure, and is shown
AT_THE_EDGE = 0.67  # in heights, from a digit's centre
SECOND_STROKE = 0.7  # of the first one's darkness; the paper's ruling is fainter
PRESENT = 0.8  # the presence at which something is surely written


class View(NamedTuple):
    picture: Image.Image
    grey: np.ndarray  # as dark on light
    symbols: list[Character]  # the digits and signs, in no order
    doubt: float  # how much the likeliest thing left out looks like a digit
    left_out: list[Character] = []  # what might be digits
    others: list[Character] = []  # letters and operators
    candidates: list[Candidate] = []  # all that the finder saw, for teaching
    upright: float = 0  # how many of its digits and letters look upright
    turned: float = 0  # and how many do not
    is_inverted: bool = False
    turn: int = 0  # degrees clockwise

    @property
    def digits(self) -> list[Character]:
        return [symbol for symbol in self.symbols if not symbol.is_sign]

    @property
    def sure_digits(self) -> int:
        return sum(digit.confidence >= SURE for digit in self.digits)

    @property
    def is_poor(self) -> bool:
        return self.sure_digits < POOR * max(1, len(self.digits + self.left_out))

    @property
    def writing(self) -> float:
        """How many digits and letters it has, whichever way the page lies."""
        return self.upright + self.turned


def best(picture: Image.Image, model: Finder | Classifier) -> View:
    view = _view(picture, model, is_light_on_dark(picture.convert("L")))
    if isinstance(model, Classifier):
        return view

    if view.is_poor:
        other = _view(picture, model, not view.is_inverted)
        has_more = other.writing > CLEARLY * view.writing
        if view.is_inverted:
            is_better = has_more or other.sure_digits > CLEARLY * view.sure_digits
        else:  # light writing is rare, and is a date stamp more often than not
            is_only_writing = not view.sure_digits and other.sure_digits >= FEWEST_LIGHT
            is_better = is_only_writing or (has_more and other.writing > MANY)
        view = other if is_better else view

    looks_turned = view.turned > max(FEWEST_TURNED, SHARE_TURNED * view.upright)
    skew = _skew(view.grey) if looks_turned or view.is_poor else 0
    if looks_turned or (skew and view.writing > FEWEST_TURNED):
        needed = max(0, view.upright - view.turned + 2 * FEWEST_TURNED)
        for turn in sorted({90, 180, 270, *range(skew, skew + 360, 90)} - {0}):
            other = _view(picture, model, view.is_inverted, turn % 360)
            if other.upright - other.turned > needed:
                view, needed = other, other.upright - other.turned

    tilt = round(np.degrees(lines.tilt_of(view.digits)))
    if abs(tilt) > LEAST_TILT and view.sure_digits < len(view.digits + view.left_out):
        level = _view(picture, model, view.is_inverted, (view.turn - tilt) % 360)
        view = level if level.upright > view.upright else view
    return view


def _skew(grey: np.ndarray) -> int:
    """The turn that squares a page's edges and ruling with the picture, if they are far off."""
    image = Image.fromarray(grey)
    small = np.asarray(reduced(image).filter(ImageFilter.GaussianBlur(1)), float)
    if min(small.shape) < 2:
        return 0
    down, across = np.gradient(small)
    edges = across + 1j * down
    order = (edges**4).sum() / max((abs(edges) ** 4).sum(), 1e-9)  # a quarter turn counts as none
    degrees = -round(np.degrees(np.angle(order)) / 4)
    return degrees if abs(degrees) > LEAST_SKEW and abs(order) > LEAST_ORDER else 0


def _view(
    picture: Image.Image, model: Finder | Classifier, is_inverted: bool, turn: int = 0
) -> View:
    area = picture.width * picture.height
    if turn:
        filling = tuple(map(int, ImageStat.Stat(picture).median))
        picture = picture.rotate(-turn, Image.Resampling.BILINEAR, True, fillcolor=filling)
    grey = dark_on_light(picture, is_inverted)
    view = _seen(picture, grey, model, area)
    paper = None if view.sure_digits else paper_of_tight_crop(grey)
    if paper is not None or _is_lone_at_the_edge(view):
        # A bold digit that fills the frame looks like a shadow, and a 1 that reaches the edge like
        # the border of a box, until they have paper around them.
        margin = max(grey.shape) // 2
        framed = np.pad(grey, margin, constant_values=np.median(grey) if paper is None else paper)
        inner = _seen(Image.fromarray(framed), framed, model, framed.size)
        symbols = [s._replace(x=s.x - margin, y=s.y - margin) for s in inner.symbols]
        if _surest(inner) >= _surest(view) and (paper is not None or len(inner.digits) == 1):
            view = inner._replace(
                picture=picture, grey=grey, symbols=symbols, left_out=[], others=[]
            )
    return view._replace(is_inverted=is_inverted, turn=turn)


def _is_lone_at_the_edge(view: View) -> bool:
    digits = [c for c in view.candidates if c.is_digit and c.presence > LEAST_DOUBT]
    if not digits or view.sure_digits or view.writing > FEWEST_TURNED:
        return False
    c, (height, width) = max(digits, key=lambda c: c.height), view.grey.shape
    return min(c.x, width - c.x, c.y, height - c.y) < AT_THE_EDGE * c.height


def _surest(view: View) -> float:
    return max((symbol.confidence for symbol in view.symbols), default=0)


def _seen(picture: Image.Image, grey: np.ndarray, model: Finder | Classifier, area: int) -> View:
    if isinstance(model, Classifier):
        return View(picture, grey, *connected.read(picture, grey, model))
    candidates = [] if is_noise(grey) else voting.candidates(grey, model, area)
    kept, rest = voting.settled(model.examples.applied_to(candidates))
    doubtful = [c for c, d in rest if d >= LEAST_DOUBT]
    left_out = [Character(UNSURE, 0, *c[:4], c.presence * c.p[:MINUS]) for c in doubtful]
    others = [c for c, d in rest if d < LEAST_DOUBT and c.presence > PRESENT and not c.is_digit]
    doubt = max((doubt for _, doubt in rest), default=0) ** 2  # most faint marks are nothing
    others += [c for c in kept if _is_equals_sign(c, grey)]
    symbols = [_as_character(c) for c in kept if not _is_equals_sign(c, grey)]
    letters = [Character("", 0, *c[:4]) for c in others]
    present = [c for c in kept + [c for c, _ in rest] if c.presence > PRESENT]
    upright = sum((1 - c.turned) * max(c.p[:MINUS].max(), c.p[LETTER]) for c in present)
    turned = sum(c.turned for c in present)
    return View(picture, grey, symbols, doubt, left_out, letters, candidates, upright, turned)


def _is_equals_sign(c: Candidate, grey: np.ndarray) -> bool:
    """At the size that the finder reads at, the two strokes of = may melt into a minus."""
    if c.label != MINUS:
        return False
    top, left = (max(0, round(v)) for v in (c.y - c.height / 4, c.x - c.width / 8))
    middle = grey[top : round(c.y + c.height / 4) + 1, left : round(c.x + c.width / 8) + 1]
    if not middle.size:
        return False
    dark = middle.mean(axis=1).max() - middle.mean(axis=1)  # from top to bottom
    return ndimage.label(dark > SECOND_STROKE * dark.max())[1] == 2


def _as_character(candidate: Candidate) -> Character:
    label, p = candidate.label, candidate.presence * candidate.p
    if candidate.is_digit:
        return Character(label, float(p[label]), *candidate[:4], p[:MINUS])
    # A point and a comma are easily confused, and either one separates the digits.
    confidence = p[POINT] + p[COMMA] if label in (POINT, COMMA) else p[label]
    return Character(CHARACTERS[label], float(confidence), *candidate[:4])


# Any picture as dark ink on light paper, in grey.


JUDGED_SIDE = 400  # pixels: enough to tell which shade is the paper
# Light writing is believed on no evidence if the paper's brightness is DARK, of white. On lighter
# paper it takes more skew, since a lamp or a date stamp may be all that it shows.
DARK, SKEW_PER_BRIGHTNESS, MOST_SKEW = 0.3, 2.2, 0.85
STANDS_OUT = 80  # grey levels between the ink of a tight crop and its corners
ROUGHEST = 0.3  # the share of a picture's pixels that may be edges


def dark_on_light(picture: Image.Image, is_inverted: bool) -> np.ndarray:
    """8-bit grey levels, from a picture of mode L or RGB."""
    grey = picture.convert("L")
    if picture.mode == "RGB":
        # Yellow ink is dark only in blue, and blue chalk is bright only there.
        extreme = reduce(ImageChops.lighter if is_inverted else ImageChops.darker, picture.split())
        grey = Image.blend(grey, extreme, 0.5)
    return 255 - np.asarray(grey) if is_inverted else np.asarray(grey)


def reduced(picture: Image.Image) -> Image.Image:
    return picture.reduce(-(-max(picture.size) // JUDGED_SIDE))


def is_light_on_dark(picture: Image.Image) -> bool:
    """Strokes are a minority, so they skew the differences from the local median, at any scale.

    The edge of a shadow skews them both ways alike. Shades count by their roots, so that pencil on
    dim paper weighs as much as in good light.
    """
    image = reduced(picture)
    paper = paper_of_tight_crop(np.asarray(image))
    brightness = (np.median(np.asarray(image)) if paper is None else paper) / 255
    signed, total = 0.0, 1e-9
    while min(image.size) >= 8:
        roots = np.sqrt(np.asarray(image, np.float32) + 8)
        median = Image.fromarray(ndimage.median_filter(roots[::3, ::3], 5))
        cubes = (roots - np.asarray(median.resize(image.size, Image.Resampling.NEAREST))) ** 3
        signed, total = signed + float(cubes.mean()), total + float(np.abs(cubes).mean())
        image = image.reduce(2)
    return bool(signed / total > min(SKEW_PER_BRIGHTNESS * (brightness - DARK), MOST_SKEW))


def is_noise(grey: np.ndarray) -> bool:
    """As random bytes are: so many pixels stand out from the next that there is no paper."""
    small = np.asarray(reduced(Image.fromarray(grey)), np.int16)
    edges = np.abs(np.diff(small, axis=0)) > STANDS_OUT
    return bool(edges.sum() > ROUGHEST * small.size)


def paper_of_tight_crop(grey: np.ndarray) -> int | None:
    """The shade of the corners, if something else stands out from it and reaches all four sides."""
    paper = int(np.sort(grey[[0, 0, -1, -1], [0, -1, 0, -1]])[2])
    stands_out = np.abs(grey.astype(np.int16) - paper) > STANDS_OUT
    rim = 2 + min(grey.shape) // 30
    sides = stands_out[:rim], stands_out[-rim:], stands_out[:, :rim], stands_out[:, -rim:]
    inside = stands_out[rim:-rim, rim:-rim]
    fills = all(side.any() for side in sides) and 3 * inside.sum() > inside.size
    return paper if fills and not is_noise(grey) else None
