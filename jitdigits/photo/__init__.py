"""From a picture to the images that a model can read.

ink.py tells ink from paper, ruling.py finds the paper's own lines, marks.py turns ink into digits
in reading order, and render.py draws each one as the training images were drawn.
"""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from jitdigits.classifier import Classifier
from jitdigits.inputs.style import Style
from jitdigits.photo import ink, marks, render

LONGEST = 1400  # pixels: enough for a ballpoint line on a whole page
SHORTEST = 96  # smaller pictures are enlarged, so that a stroke is a few pixels wide


class Digit(NamedTuple):
    image: np.ndarray  # what the model sees
    box: tuple[float, ...]  # left, top, right, bottom, as shares of the picture's width and height
    line: int


class Reading(NamedTuple):
    picture: Image.Image
    size: tuple[int, int]  # the width and height that boxes are reported in
    found: list[Digit]
    classes: list[Any]
    scores: np.ndarray  # (digits, classes)

    @property
    def text(self) -> str:
        """A space starts a new line. Labels of several letters are spaced out too."""
        gap = "" if all(len(str(label)) == 1 for label in self.classes) else " "
        lines = groupby(zip(self.found, self.scores, strict=True), lambda pair: pair[0].line)
        words = [gap.join(str(self.classes[s.argmax()]) for _, s in line) for _, line in lines]
        return (gap + " ").join(words)

    def digits(self) -> list[dict[str, Any]]:
        return [
            {
                "label": self.classes[scores.argmax()],
                "confidence": float(scores.max()),
                "box": np.rint(np.multiply(digit.box, self.size * 2)).astype(int).tolist(),
            }
            for digit, scores in zip(self.found, self.scores, strict=True)
        ]


def read(picture: Image.Image, model: Classifier, size: tuple[int, int] | None = None) -> Reading:
    found = find_digits(picture, model.style_, model.image_shape_)
    scores = model.confidences([digit.image for digit in found]) if found else np.empty((0, 0))
    return Reading(picture, size or picture.size, found, model.classes_.tolist(), scores)


def find_digits(picture: Image.Image, style: Style, shape: tuple[int, ...]) -> list[Digit]:
    """The digits in a picture of mode L or RGB, for a model of this style and image shape."""
    grey = np.asarray(picture.convert("L"))
    if grey.shape == shape and style.describes(grey):
        return [Digit(grey, (0, 0, 1, 1), 0)]
    if not style.is_handwriting(shape):
        return [Digit(*render.whole(grey, style, shape), 0)] if np.ptp(grey) else []

    if (zoom := SHORTEST // max(picture.size) + 1) > 1:
        picture = picture.resize(
            (picture.width * zoom, picture.height * zoom), Image.Resampling.BICUBIC
        )
    margin = 0
    found, darkness = _writing(picture)
    if not found and (paper := ink.paper_of_tight_crop(grey)) is not None:
        margin = max(picture.size) // 2  # a bold digit that fills the frame looks like a shadow
        found, darkness = _writing(ImageOps.expand(picture.convert("L"), margin, paper))

    return [
        Digit(
            render.stroke(mark.ink(darkness), style, shape),
            tuple((np.subtract(mark.box, margin) / (picture.size * 2)).clip(0, 1)),
            number,
        )
        for number, line in enumerate(marks.in_lines(found))
        for mark in line
    ]


def _writing(picture: Image.Image) -> tuple[list[marks.Mark], np.ndarray]:
    """The digits' marks, and the darkness that they were found in."""
    page, longer = ink.Page(picture), max(picture.size)
    darkness = page.darkness(max(min(picture.size) / 2.5, longer / 4), "edge")
    rough = marks.digits(marks.find(darkness, page.grey), darkness.shape)
    # Once the pen is known, anything much wider than it, such as a shadow, counts as paper.
    pen = marks.typical(rough).stroke if rough else longer / 100
    darkness = page.darkness(max(5 * pen, longer / 60), "reflect")
    return marks.digits(marks.find(darkness, page.grey), darkness.shape), darkness
