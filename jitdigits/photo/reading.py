"""What was read in a picture: symbols, grouped into numbers and lines, and how sure that is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from jitdigits.support.files import Json

UNSURE = "?"
LEAST_SIGN = 0.7  # the confidence at which a sign is read. Any speck may resemble one
SURE = 0.9  # a digit of less confidence is doubtful


class Character(NamedTuple):
    """A digit or a sign, in pixels of the reading's picture."""

    label: int | str
    confidence: float
    x: float  # of its centre
    y: float
    height: float  # a sign has that of the digits beside it
    width: float
    scores: np.ndarray | None = None  # of every class; None for a sign
    image: np.ndarray | None = None  # what a classifier saw
    # What lies between this symbol and the number before it.
    follows_mark: bool = False  # a letter, an operator or a dash
    empty_cells: int = 0  # ruled ones
    doubt: float = 0  # from 0 to 1: that a sign or the end of a number before it has been misjudged

    @property
    def sureness(self) -> float:
        return self.confidence * (1 - self.doubt)

    @property
    def is_sign(self) -> bool:
        return self.scores is None

    @property
    def box(self) -> np.ndarray:
        """Left, top, right and bottom."""
        half = np.array([self.width, self.height]) / 2
        return np.concatenate([(self.x, self.y) - half, (self.x, self.y) + half])


Number = list[Character]
Line = list[Number]


@dataclass
class Reading:
    picture: Image.Image  # as it was read: perhaps shrunk, and then turned
    size: tuple[int, int]  # the width and height that boxes are reported in
    shrunk_size: tuple[int, int]
    turn: int  # degrees clockwise
    classes: list[int | str]
    lines: list[Line]
    with_doubts: list[Line]  # the same, with an UNSURE for each possible digit that was left out
    doubt: float = 0  # from 0 to 1: how much the likeliest thing left out looks like a digit
    tilt: float = 0  # of the lines, in radians
    min_confidence: float = 0  # a digit below it is written as UNSURE

    @property
    def symbols(self) -> list[Character]:
        return [symbol for line in self.lines for number in line for symbol in number]

    @property
    def found(self) -> list[Character]:
        """The digits, in reading order."""
        return [symbol for symbol in self.symbols if not symbol.is_sign]

    @property
    def scores(self) -> np.ndarray:
        """(digits, classes)"""
        return np.array([digit.scores for digit in self.found])

    @property
    def numbers(self) -> list[list[str]]:
        return [list(map(self.spelt, line)) for line in self._shown]

    @property
    def _shown(self) -> list[Line]:
        return self.with_doubts if self.min_confidence else self.lines

    @property
    def text(self) -> str:
        """A space parts numbers and lines, but a line of single digits alone stays joined.
        Labels of several letters are spaced out too."""

        def spelt(line: Line) -> str:
            is_joined = all(len(number) == 1 and not number[0].follows_mark for number in line)
            return (self._gap if is_joined else " ").join(map(self.spelt, line))

        return (self._gap + " ").join(map(spelt, self._shown))

    @property
    def confidence(self) -> float:
        """That of the least certain symbol, lowered by the doubt. 0 if nothing was found."""
        return float(min((s.sureness for s in self.symbols), default=0) * (1 - self.doubt))

    @property
    def digits(self) -> list[Json]:
        return [
            {"label": d.label, "confidence": float(d.confidence), "box": self._in_the_file(d.box)}
            for d in self.found
        ]

    def _in_the_file(self, box: np.ndarray) -> list[int]:
        """A box of `picture`, turned back and enlarged."""
        cos, sin = np.cos(np.radians(self.turn)), np.sin(np.radians(self.turn))
        corners = box[[[0, 1], [2, 1], [0, 3], [2, 3]]] - np.divide(self.picture.size, 2)
        corners = (corners @ [[cos, -sin], [sin, cos]] / self.shrunk_size + 0.5) * self.size
        ends = np.concatenate([corners.min(axis=0), corners.max(axis=0)])
        return np.rint(ends).clip(0, self.size * 2).astype(int).tolist()

    def spelt(self, number: Number) -> str:
        return self._gap.join(
            str(s.label) if s.is_sign or s.confidence >= self.min_confidence else UNSURE
            for s in number
        )

    @property
    def _gap(self) -> str:
        return "" if all(len(str(label)) == 1 for label in self.classes) else " "

    def __repr__(self) -> str:
        return f"Reading({self.text!r}, confidence={self.confidence:.3f})"
