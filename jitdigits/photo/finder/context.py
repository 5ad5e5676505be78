"""Candidates for symbols, and judging each by its neighbours and by the picture's main writing."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from jitdigits.photo.finder.cells import LETTER, MINUS, OPERATOR

# Something that the finder has seen in a picture, which may or may not be read.


FULL_SUPPORT = 2.5  # a digit has a good height at this many sizes of the picture


class Candidate(NamedTuple):
    x: float
    y: float
    height: float
    width: float
    is_print: bool
    ink: float
    p: np.ndarray  # of each class, if there is something here
    presence: float  # the probability that there is
    support: float  # the presence, summed over all sizes of the picture

    @property
    def label(self) -> int:
        return int(self.p.argmax())

    @property
    def is_digit(self) -> bool:
        return self.label < MINUS

    @property
    def is_sign(self) -> bool:
        return MINUS <= self.label < LETTER

    @property
    def strength(self) -> float:
        """Against rivals. Of two that are as sure, the larger wins, so a whole beats its parts."""
        return self.support * self.presence**3 * self.p.max() ** 0.5 * self.height**0.3

    @property
    def digit_presence(self) -> float:
        return self.presence * float(self.p[:MINUS].sum())

    @property
    def quality(self) -> float:
        """How much it looks like a digit. Clutter shows at few sizes, and as no digit clearly."""
        clearness = float(self.p[:MINUS].max() / self.p[:MINUS].sum())
        steadiness = min(1, self.support / FULL_SUPPORT)
        return self.digit_presence * (clearness * steadiness) ** 0.5


# Each pair of tuples below is a piecewise linear function: its inputs, then its outputs.

# Neighbours are sure candidates within this many heights, and this ratio of height.
REACH, ALIKE, SURE = 4, 1.8, 0.8
WORD_GAP = 0.5  # in heights: a wider gap ends a word
PLAIN_LETTER, PLAIN_DIGIT = 0.9, 0.9  # the probability, and the quality, at which that is clear
# The odds on "a letter", by the lead of the letters in its word: an l is like a 1, an o like a 0.
LETTER_ODDS = (-2, 0, 1, 2), (0.01, 0.2, 10, 100)
OPERATOR_ODDS = 0.1  # an odd 4 or 7 is commoner than the scenes' share of # and + suggests
SUBSCRIPT_GAP, SUBSCRIPT_ODDS = 0.4, 20

# How likely something is to belong to the writing, by its size and ink beside the main digit's.
# Small print is mostly a date stamp, a page number or a caption.
SIZES = (0.15, 0.33, 0.6, 3.5, 7), (0, 0.5, 1, 1, 0)
PRINT_SIZES = (0.3, 0.62, 0.75, 3.5, 7), (0, 0.4, 1, 1, 0)
INKS = (0.1, 0.2, 0.4), (0, 0.55, 1)
PRINT_SHARE = 0.3  # the network sees only half of all print as such, but hardly any handwriting
LENIENCE = 0.8  # a power below 1, as it takes less to cast doubt than to be read
BESIDE = 0.7  # how likely anything right beside a digit is to belong, whatever its size and ink
PRINT_WEIGHT = 0.07  # so that one handwritten digit outweighs the ten of a date stamp


def among_neighbours(candidates: list[Candidate]) -> list[Candidate]:
    """The same, with each one's classes and is_print corrected by its neighbours."""
    sure = [c for c in candidates if c.presence > SURE]
    tree, judged = KDTree(np.reshape([(c.x, c.y) for c in sure], (-1, 2))), []
    for c in candidates:
        around = tree.query_ball_point((c.x, c.y), REACH * c.height)
        near = [sure[k] for k in around if sure[k] is not c]
        near = [n for n in near if 1 / ALIKE < n.height / c.height < ALIKE]
        p = c.p.copy()
        p[LETTER] *= np.interp(_letters_beside(c, near), *LETTER_ODDS)
        p[OPERATOR] *= OPERATOR_ODDS
        if any(_is_subscript(c, sure[k]) for k in around):
            p[LETTER] = SUBSCRIPT_ODDS * p.sum()
        is_print = bool(np.mean([c.is_print, *(n.is_print for n in near)]) > PRINT_SHARE)
        judged.append(c._replace(p=p / p.sum(), is_print=is_print))
    return judged


def _letters_beside(c: Candidate, near: list[Candidate]) -> int:
    """How many more plain letters than digits stand in its word, which ends at a gap."""
    count, on_line = 0, [n for n in near if abs(n.y - c.y) < c.height / 2]
    for side in (-1, 1):
        last = c
        for n in sorted((n for n in on_line if side * (n.x - c.x) > 0), key=lambda n: side * n.x):
            if _gap(last, n) > WORD_GAP:
                break
            count, last = count + int(n.p[LETTER] > PLAIN_LETTER) - int(n.quality > PLAIN_DIGIT), n
    return count


def _is_subscript(c: Candidate, letter: Candidate) -> bool:
    """As the 2 of d₂ is: smaller, lower, and right behind a letter."""
    is_behind = letter.label == LETTER and letter.x < c.x and _gap(letter, c) < SUBSCRIPT_GAP
    is_lower = 0.1 < (c.y - letter.y) / letter.height < 0.8
    return is_behind and is_lower and c.height < letter.height


def _gap(a: Candidate, b: Candidate) -> float:
    return max(0, abs(a.x - b.x) - (a.width + b.width) / 2) / a.height


def main_writing(digits: list[Candidate]) -> Candidate:
    """A digit of the usual height and ink. Sure, large, dark and handwritten ones count most."""
    weights = np.array([c.support**2 * c.height**0.5 * c.ink * c.quality for c in digits])
    weights *= [PRINT_WEIGHT if c.is_print else 1 for c in digits]

    def median(values: list[float]) -> float:
        return float(np.quantile(values, 0.5, weights=weights + 1e-9, method="inverted_cdf"))

    height, ink = median([c.height for c in digits]), median([c.ink for c in digits])
    return digits[0]._replace(height=height, ink=ink)


def likeness(candidate: Candidate, main: Candidate) -> float:
    """1 for something of the main writing's size and ink, falling to 0 for a stray."""
    ratio = candidate.height / main.height
    size = np.interp(ratio, *(PRINT_SIZES if candidate.is_print else SIZES))
    return float(size * np.interp(candidate.ink / max(main.ink, 1e-9), *INKS))


def might_belong(c: Candidate, main: Candidate, digits: list[Candidate]) -> float:
    """Of something that is left out: its likeness or, right beside a digit, more than that."""
    is_beside = any(abs(c.y - d.y) < d.height / 2 and _gap(d, c) < WORD_GAP for d in digits)
    return max(likeness(c, main) ** LENIENCE, BESIDE * is_beside)
