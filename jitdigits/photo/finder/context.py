"""Candidates: what the finder has seen in a picture, and how well that fits its main writing."""

from typing import NamedTuple

import numpy as np

from jitdigits.photo.finder.cells import LETTER, MINUS, PUZZLE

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
    turned: float  # the probability that it does not stand upright
    features: np.ndarray  # what the network made of it, on the way to its answer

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
    def look(self) -> float:
        """How much it looks like a digit. Clutter shows at few sizes, and as no digit clearly."""
        clearness = float(self.p[:MINUS].max() / self.p[:MINUS].sum())
        steadiness = min(1, self.support / FULL_SUPPORT)
        return self.digit_presence * (clearness * steadiness) ** 0.5

    @property
    def quality(self) -> float:
        """For being read. A true digit's class may be in doubt, but its presence seldom is."""
        return self.look * self.presence**3

    @property
    def concern(self) -> float:
        """How much a reading would lose by leaving it out."""
        return self.look + self.presence * float(self.p[PUZZLE])


# Each pair of tuples below is a piecewise linear function: its inputs, then its outputs.

# How likely something is to belong to the writing, by its size and ink beside the main digit's.
# Small print is mostly a date stamp, a page number or a caption.
SIZES = (0.15, 0.33, 0.6, 3.5, 7), (0, 0.5, 1, 1, 0)
PRINT_SIZES = (0.3, 0.62, 0.75, 3.5, 7), (0, 0.4, 1, 1, 0)
INKS = (0.1, 0.2, 0.4), (0, 0.55, 1)
LENIENCE = 0.8  # a power below 1, as it takes less to cast doubt than to be read
BESIDE, NEAR = 0.7, 0.5  # how likely anything is to belong within so many heights of a digit
PRINT_WEIGHT = 0.07  # so that one handwritten digit outweighs the ten of a date stamp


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
    is_beside = any(abs(c.y - d.y) < d.height / 2 and _gap(d, c) < NEAR for d in digits)
    return max(likeness(c, main) ** LENIENCE, BESIDE * is_beside)
