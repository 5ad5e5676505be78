"""From the cells' votes to symbols: pool the votes for one place, then settle rival claims."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from jitdigits.errors import InputError
from jitdigits.photo.finder import search
from jitdigits.photo.finder.cells import HEIGHTS, LETTER, MINUS, NOTHING
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.finder.search import Votes

MOST_SYMBOLS = 5000
# Votes are for the same symbol within these distances, in its heights, and this ratio of heights.
SAME_X, SAME_Y, SAME_HEIGHT = 0.14, 0.25, 1.35
OFF_SIZE_WEIGHT = 0.3  # of a vote cast at a size at which its symbol was not taught
LEAST_PRESENCE = 0.5  # of a symbol that is read. Below it, there is only a doubt
MOST_OVERLAP = 0.6  # the share of a box that may lie in another
LEAST_SIGN = 0.7  # the same for a sign, which any speck may resemble
LEAST_SUPPORT = 1.5  # of the best digit, or else the picture has none

# How likely something is to belong to the writing, by its size or ink beside the main digit's:
# (ratios, likelihoods). Small print is mostly a date stamp, a page number or a caption.
SIZES = (0.12, 0.25, 0.55, 3.5, 7), (0, 0.5, 1, 1, 0)
PRINT_SIZES = (0.3, 0.55, 0.7, 3.5, 7), (0, 0.3, 1, 1, 0)
INKS = (0.15, 0.3, 0.6), (0, 0.55, 1)
WORD_GAP = 0.3  # in heights: letters and digits that are closer form one word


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


def candidates(
    grey: np.ndarray, finder: Finder
) -> tuple[list[Candidate], list[tuple[Candidate, float]]]:
    """The digits and signs to read, and the rest, each with how much it looks like a lost digit."""
    sizes = search.zooms(grey.shape)
    return settled(pooled(search.votes(grey, finder, sizes), sizes))


def pooled(votes: Votes, sizes: list[float]) -> list[Candidate]:
    """The surest vote gathers those around it, then the surest that is left, and so on."""
    something, places = 1 - votes.p[:, NOTHING], np.stack([votes.x, votes.y], axis=1)
    tree, is_free, candidates = KDTree(places), np.ones(len(places), bool), []
    for first in np.argsort(-something, kind="stable"):
        if not is_free[first]:
            continue
        height = votes.height[first]
        near = np.array(tree.query_ball_point(places[first], SAME_Y * height, p=np.inf))
        same = near[
            is_free[near]
            & (np.abs(votes.x[near] - votes.x[first]) < SAME_X * max(height, votes.width[first]))
            & (np.abs(np.log(votes.height[near] / height)) < np.log(SAME_HEIGHT))
        ]
        is_free[same] = False
        candidates.append(_mean(Votes(*(field[same] for field in votes)), sizes))
    return candidates


def _mean(votes: Votes, sizes: list[float]) -> Candidate:
    something, seen_height = 1 - votes.p[:, NOTHING], votes.height * votes.zoom
    was_taught = (HEIGHTS[0] <= seen_height) & (seen_height <= HEIGHTS[1])
    weights = something**2 * np.where(was_taught, 1, OFF_SIZE_WEIGHT)
    weights /= weights.sum()
    x, y, height, width, is_print, ink = np.array(votes[1:-1]) @ weights
    p = np.exp(weights @ np.log(votes.p[:, :NOTHING]))  # the geometric mean

    # A true symbol shows at two sizes at least, unless the picture has only one that suits it.
    by_size = sorted(something[votes.zoom == zoom].max() for zoom in set(votes.zoom))
    suitable = sum(HEIGHTS[0] <= height * zoom <= HEIGHTS[1] for zoom in sizes)
    needed = 1 if suitable == 1 else 2
    presence = sum(by_size[-needed:]) / needed
    return Candidate(x, y, height, width, is_print > 0.5, ink, p / p.sum(), presence, sum(by_size))


def settled(candidates: list[Candidate]) -> tuple[list[Candidate], list[tuple[Candidate, float]]]:
    if sum(c.presence >= LEAST_PRESENCE for c in candidates) > MOST_SYMBOLS:
        raise InputError(f"over {MOST_SYMBOLS:,} symbols; crop the picture to the digits")
    apart = without_overlaps([c for c in candidates if not c.is_sign])
    likely = [c for c in apart if c.presence >= LEAST_PRESENCE]
    letters = [c for c in likely if c.label == LETTER]
    digits = [c for c in likely if c.is_digit and not _is_in_word(c, letters)]
    if not any(c.support > LEAST_SUPPORT for c in digits):
        return [], [(c, c.digit_presence) for c in apart]

    main = _main(digits)
    kept = [c for c in digits if c.digit_presence * _likeness(c, main) >= LEAST_PRESENCE]
    read = set(map(id, kept))
    rest = [(c, c.digit_presence * _likeness(c, main)) for c in apart if id(c) not in read]
    signs = [c for c in candidates if c.is_sign and c.presence * _likeness(c, main) >= LEAST_SIGN]
    return kept + [sign for sign in signs if not _is_inside(sign, kept)], rest


def without_overlaps(candidates: list[Candidate]) -> list[Candidate]:
    """Of two boxes on the same ink, the stronger stays."""
    ranked = sorted(candidates, key=lambda c: -c.strength)
    boxes = np.array([(c.x, c.y, c.width, c.height) for c in ranked]).reshape(-1, 4)
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    areas, is_free, kept = boxes[:, 2] * boxes[:, 3], np.ones(len(ranked), bool), []
    for k, candidate in enumerate(ranked):
        if is_free[k]:
            common = (np.minimum(high, high[k]) - np.maximum(low, low[k])).clip(0).prod(axis=1)
            is_free &= common < MOST_OVERLAP * np.minimum(areas, areas[k])
            kept.append(candidate)
    return kept


def _main(digits: list[Candidate]) -> Candidate:
    """A digit of the usual height and ink. Sure, large and dark ones count most."""
    weights = np.array([c.support**2 * c.height * c.ink * c.p.max() for c in digits])

    def median(values: list[float]) -> float:
        return float(np.quantile(values, 0.5, weights=weights + 1e-9, method="inverted_cdf"))

    height, ink = median([c.height for c in digits]), median([c.ink for c in digits])
    return digits[0]._replace(height=height, ink=ink)


def _likeness(candidate: Candidate, main: Candidate) -> float:
    """1 for something of the main writing's size and ink, falling to 0 for a stray."""
    size = np.interp(
        candidate.height / main.height, *(PRINT_SIZES if candidate.is_print else SIZES)
    )
    return float(size * np.interp(candidate.ink / max(main.ink, 1e-9), *INKS))


def _is_inside(sign: Candidate, digits: list[Candidate]) -> bool:
    """The bar of a 7 is no minus."""
    return any(
        abs(sign.x - d.x) < d.width / 2 and abs(sign.y - d.y) < 0.3 * d.height for d in digits
    )


def _is_in_word(digit: Candidate, letters: list[Candidate]) -> bool:
    """The l of a printed word looks like a 1. Its neighbours tell."""
    beside = [
        letter
        for letter in letters
        if abs(letter.y - digit.y) < digit.height / 2
        and abs(letter.x - digit.x) < (letter.width + digit.width) / 2 + WORD_GAP * digit.height
    ]
    return len(beside) >= (1 if digit.is_print else 2)
