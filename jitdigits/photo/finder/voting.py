"""From the cells' votes to symbols: pool the votes for one place, then resolve overlaps."""

import numpy as np
from scipy.spatial import KDTree

from jitdigits.errors import InputError
from jitdigits.photo.finder import context, search
from jitdigits.photo.finder.cells import HEIGHTS, OPERATOR, SLASH, SMALL, TURNED
from jitdigits.photo.finder.context import Candidate
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.finder.search import Votes
from jitdigits.photo.reading import LEAST_SIGN

MOST_SYMBOLS = 5000
# Votes are for the same symbol within these distances, in its heights, and this ratio of heights.
SAME_X, SAME_Y, SAME_HEIGHT = 0.14, 0.25, 1.35
OFF_SIZE_WEIGHT = 0.3  # of a vote cast at a size at which its symbol was not taught
MOST_OVERLAP = 0.6  # the share of a box that may lie in another
CLEAR, MOST_PARTS = 0.95, 6  # a digit may hide this many clear look-alikes, as an 8 does two 0s
LEAST_DIGIT = 0.45  # the quality, times the likeness to the main writing, at which a digit is read
LEAST_ALONE = 0.6  # the look at which one is read if nothing else is
FAINTEST_SIGN = 0.3  # from which one that is not read casts doubt
SIGN_SIZE = 0.62  # a sign's greatest height, relative to its digits
FAINTEST = 0.05  # the darkness of ink, below which there is only the grain of the paper

Doubts = list[tuple[Candidate, float]]  # what is left out, and how much it looks like a lost digit


def candidates(grey: np.ndarray, finder: Finder, area: int | None = None) -> list[Candidate]:
    """All that the network sees in a picture of dark on light.

    The surest vote gathers those around it, then the surest that is left, and so on.
    """
    votes, sizes = search.votes(grey, finder, area or grey.size)
    something, places = votes.p[:, :SMALL].sum(axis=1), np.stack([votes.x, votes.y], axis=1)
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
        candidates.append(_mean(votes.only(same), sizes))
    return candidates


def _mean(votes: Votes, sizes: list[float]) -> Candidate:
    something, seen_height = votes.p[:, :SMALL].sum(axis=1), votes.height * votes.zoom
    was_taught = (HEIGHTS[0] <= seen_height) & (seen_height <= HEIGHTS[1])
    weights = something**2 * np.where(was_taught, 1, OFF_SIZE_WEIGHT)
    weights /= weights.sum()
    x, y, height, width, is_print, ink = np.array(votes[1:-2]) @ weights
    p = np.exp(weights @ np.log(votes.p[:, :SMALL]))  # the geometric mean

    # A true symbol shows at two sizes at least, unless the picture has only one that suits it.
    by_size = sorted(something[votes.zoom == zoom].max() for zoom in set(votes.zoom))
    suitable = sum(HEIGHTS[0] <= height * zoom <= HEIGHTS[1] for zoom in sizes)
    needed = 1 if suitable == 1 else 2
    presence = sum(by_size[-needed:]) / needed
    # The classes are those of an upright page. Whether the page is upright is judged as a whole.
    belief = p[:TURNED] / p[:TURNED].sum(), presence, sum(by_size), p[TURNED] / p.sum()
    return Candidate(x, y, height, width, is_print > 0.5, ink, *belief, weights @ votes.features)


def settled(candidates: list[Candidate]) -> tuple[list[Candidate], Doubts]:
    """The digits and signs to read, and the rest."""
    if sum(c.presence >= LEAST_DIGIT for c in candidates) > MOST_SYMBOLS:
        raise InputError(f"over {MOST_SYMBOLS:,} symbols; crop the picture to the digits")
    marks = [c for c in candidates if not c.is_sign]
    apart = without_overlaps(marks, np.ones(len(marks)))
    digits = [c for c in apart if c.is_digit and c.quality >= LEAST_DIGIT and c.ink > FAINTEST]
    if not digits:  # then the likeliest mark is read on its look alone, as a bare stroke needs
        inked = [c for c in apart if c.is_digit and c.look >= LEAST_ALONE and c.ink > FAINTEST]
        lone = sorted(inked, key=lambda c: c.look)[-1:]
        return lone, [(c, c.concern) for c in apart if not any(c is read for read in lone)]

    # Again, now that the size of the writing is known: the loop of a 6 must not displace it.
    main = context.main_writing(digits)
    apart = without_overlaps(marks, np.array([context.likeness(c, main) for c in marks]))
    signs = [c for c in candidates if c.is_sign]
    signs = [c._replace(presence=c.presence * context.likeness(c, main)) for c in signs]
    signs = [sign for sign in signs if sign.presence >= FAINTEST_SIGN]
    operators = [c for c in apart if c.label == OPERATOR and c.presence >= LEAST_SIGN]
    signs = [sign for sign in signs if not any(_holds(sign, c) for c in operators)]  # a + has a -
    sure_signs = [sign for sign in signs if sign.presence >= LEAST_SIGN]
    kept, rest = [], []
    for c in apart:
        if not any(_is_sign_enlarged(c, sign) for sign in sure_signs):
            if c.is_digit and c.quality * context.likeness(c, main) >= LEAST_DIGIT:
                kept.append(c)
            else:
                rest.append(c)
    doubts = [(c, c.concern * context.might_belong(c, main, kept)) for c in rest]
    return kept + [sign for sign in signs if not any(_holds(c, sign) for c in kept)], doubts


def without_overlaps(candidates: list[Candidate], likeness: np.ndarray) -> list[Candidate]:
    """Of two boxes on the same ink, the stronger stays. A box around many digits is no digit."""
    order = np.argsort(-likeness * [c.strength for c in candidates], kind="stable")
    ranked = [candidates[k] for k in order]
    boxes = np.array([(c.x, c.y, c.width, c.height) for c in ranked]).reshape(-1, 4)
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    areas, is_free, kept = boxes[:, 2] * boxes[:, 3], np.ones(len(ranked), bool), []
    presences = np.array([c.presence for c in ranked])
    for k, candidate in enumerate(ranked):
        if is_free[k]:
            common = (np.minimum(high, high[k]) - np.maximum(low, low[k])).clip(0).prod(axis=1)
            rivals = is_free & (common >= MOST_OVERLAP * np.minimum(areas, areas[k]))
            is_free[k] = False
            if np.count_nonzero(rivals & (presences > CLEAR)) <= MOST_PARTS:
                is_free &= ~rivals
                kept.append(candidate)
    return kept


def _holds(digit: Candidate, sign: Candidate) -> bool:
    """Whether a sign is centred well inside a digit, as the bar of a 7 is."""
    return abs(sign.x - digit.x) < digit.width / 2 and abs(sign.y - digit.y) < digit.height / 3


def _is_sign_enlarged(digit: Candidate, sign: Candidate) -> bool:
    """Seen from too close, a comma is a 1; and so is a slash, seen from too far."""
    return (sign.label == SLASH or digit.height < SIGN_SIZE * sign.height) and _holds(digit, sign)
