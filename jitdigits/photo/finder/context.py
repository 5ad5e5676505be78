"""Judging a candidate by its surroundings: its neighbours, and the picture's main writing."""

import numpy as np
from scipy.spatial import KDTree

from jitdigits.photo.finder.candidate import Candidate
from jitdigits.photo.finder.cells import LETTER, OPERATOR

# Each pair of tuples below is a piecewise linear function: its inputs, then its outputs.

# Neighbours are sure candidates within this many heights, and this ratio of height.
REACH, ALIKE, SURE = 4, 1.8, 0.8
CLOSE = 0.7  # a neighbour on the line counts half as much as one that touches, at this gap
NO_WORD = 0.7  # the weight of an imagined digit beside each, since two letters seldom make a word
# The odds on "a letter", by the share of letters beside it: an l looks like a 1, and an o like a 0.
LETTER_ODDS = (0, 0.3, 0.6, 1), (0.03, 0.3, 10, 30)
OPERATOR_ODDS = 0.1  # an odd 4 or 7 is commoner than the scenes' share of # and + suggests
SUBSCRIPT_GAP, SUBSCRIPT_ODDS = 0.4, 20

# How likely something is to belong to the writing, by its size and ink beside the main digit's.
# Small print is mostly a date stamp, a page number or a caption.
SIZES = (0.15, 0.33, 0.6, 3.5, 7), (0, 0.5, 1, 1, 0)
PRINT_SIZES = (0.3, 0.62, 0.75, 3.5, 7), (0, 0.4, 1, 1, 0)
INKS = (0.18, 0.33, 0.6), (0, 0.55, 1)
COMPANY = (1, 4), (0, 0.9)  # small handwriting is believed all the same, by its neighbours' number
PRINT_SHARE = 0.3  # the network sees only half of all print as such, but hardly any handwriting
PRINT_WEIGHT = 0.15  # so that one handwritten digit outweighs the ten of a date stamp


def among_neighbours(candidates: list[Candidate]) -> list[Candidate]:
    """The same, with each one's classes, is_print and company corrected by its neighbours."""
    sure = [c for c in candidates if c.presence > SURE]
    tree, judged = KDTree(np.reshape([(c.x, c.y) for c in sure], (-1, 2))), []
    for c in candidates:
        around = tree.query_ball_point((c.x, c.y), REACH * c.height)
        near = [sure[k] for k in around if sure[k] is not c]
        near = [n for n in near if 1 / ALIKE < n.height / c.height < ALIKE]
        beside = [n for n in near if abs(n.y - c.y) < c.height / 2]
        weights = [1 / (CLOSE + _gap(c, n)) for n in beside]
        # Cubed, so that a row of doubtful zeros does not talk itself into being a word.
        letters = np.dot([n.p[LETTER] ** 3 for n in beside], weights) / (sum(weights) + NO_WORD)
        p = c.p.copy()
        p[LETTER] *= np.interp(letters, *LETTER_ODDS)
        p[OPERATOR] *= OPERATOR_ODDS
        if any(_is_subscript(c, sure[k]) for k in around):
            p[LETTER] = SUBSCRIPT_ODDS * p.sum()
        is_print = bool(np.mean([c.is_print, *(n.is_print for n in near)]) > PRINT_SHARE)
        company = sum(n.quality > SURE for n in near)
        judged.append(c._replace(p=p / p.sum(), is_print=is_print, company=company))
    return judged


def _is_subscript(c: Candidate, letter: Candidate) -> bool:
    """As the 2 of d₂ is: smaller, lower, and right behind a letter."""
    is_behind = letter.label == LETTER and letter.x < c.x and _gap(letter, c) < SUBSCRIPT_GAP
    is_lower = 0.1 < (c.y - letter.y) / letter.height < 0.8
    return is_behind and is_lower and c.height < letter.height


def _gap(a: Candidate, b: Candidate) -> float:
    return max(0, abs(a.x - b.x) - (a.width + b.width) / 2) / a.height


def main_writing(digits: list[Candidate]) -> Candidate:
    """A digit of the usual height and ink. Sure, large, dark and handwritten ones count most."""
    weights = np.array([c.support**2 * c.height * c.ink * c.quality for c in digits])
    weights *= [PRINT_WEIGHT if c.is_print else 1 for c in digits]

    def median(values: list[float]) -> float:
        return float(np.quantile(values, 0.5, weights=weights + 1e-9, method="inverted_cdf"))

    height, ink = median([c.height for c in digits]), median([c.ink for c in digits])
    return digits[0]._replace(height=height, ink=ink)


def likeness(candidate: Candidate, main: Candidate) -> float:
    """1 for something of the main writing's size and ink, falling to 0 for a stray."""
    ratio = candidate.height / main.height
    if candidate.is_print:
        size = np.interp(ratio, *PRINT_SIZES)
    else:
        size = max(np.interp(ratio, *SIZES), np.interp(candidate.company, *COMPANY))
    return float(size * np.interp(candidate.ink / max(main.ink, 1e-9), *INKS))
