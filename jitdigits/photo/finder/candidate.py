"""Something that the finder has seen in a picture, which may or may not be read."""

from typing import NamedTuple

import numpy as np

from jitdigits.photo.finder.cells import LETTER, MINUS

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
