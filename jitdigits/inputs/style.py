"""What a training set's images look like: which pixel value is white, the paper, the strokes.

A fit settles that, and the model keeps it, so that new images can be made to look the same.
"""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import arrays

UNIT, SIXTEEN, BYTE = 1.0, 16.0, 255.0  # the usual whites; scikit-learn's digits count to 16
ROUNDING = 1.001  # a scaler's largest value may be a hair above 1
NOISY_UNIT = 8.0  # fractions below this are 0..1 with noise, and no dim picture
DIM = 64  # a set that stays below this cannot be meant as 0..255
MOST_OUTLIERS = 0.05  # the share of new pixels that may lie outside the range, and are clipped
SAMPLE = 1 << 18  # pixels that are enough to judge a batch by
RESCALE = "give them on the scale that the model was trained on"
DARKEST_PAPER = 8  # a background below this grey level counts as black
LEAST_PLAIN = 0.3  # the share of bare paper at which a set has a background


def border(images: np.ndarray) -> np.ndarray:
    """The pixels along the four edges of an image, or of each image."""
    edges = [images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]]
    return np.concatenate(edges, axis=-1)


@functools.lru_cache(4)
def border_places(shape: tuple[int, ...]) -> np.ndarray:
    return border(np.arange(math.prod(shape)).reshape(shape))


def stroke_width(ink: np.ndarray) -> np.ndarray:
    """Twice the area over the outline, in pixels, for images with ink as 1 and paper as 0."""
    framed = np.pad(ink, [(0, 0)] * (ink.ndim - 2) + [(1, 1), (1, 1)])
    down, across = np.diff(framed, axis=-2)[..., :-1], np.diff(framed, axis=-1)[..., :-1, :]
    return 2 * ink.sum(axis=(-2, -1)) / np.hypot(down, across).sum(axis=(-2, -1)).clip(1e-6)


class Style(NamedTuple):
    paper: float  # grey level of the background
    ink: float  # grey level of a stroke
    extent: float  # a symbol's longer side, as a share of the image's
    stroke: float  # stroke width, as a share of that longer side
    by_mass: float  # 1 if symbols are centred by their mass, 0 if by their bounding box
    plain: float  # share of pixels that are bare paper; little means photos, not symbols
    spread: float  # how far the centre varies from image to image, as a share of the side

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        """Medians over a sample of the images."""
        wanted = max(1, min(128, (1 << 20) // images[0].size))
        sample = images[:: max(1, len(images) // wanted)].astype(np.float32)
        paper = float(np.median(border(sample)))
        darkest, brightest = np.median(sample.min(axis=(1, 2))), np.median(sample.max(axis=(1, 2)))
        ink = float(brightest if brightest - paper >= paper - darkest else darkest)
        amount = ((sample - paper) / (ink - paper or 1)).clip(0, 1)

        extents, off_mass, off_box = [], 0.0, 0.0
        for other_axis in (2, 1):
            marked, mass = amount.max(axis=other_axis) > 0.2, amount.sum(axis=other_axis)
            size = marked.shape[1]
            first, end = marked.argmax(axis=1), size - marked[:, ::-1].argmax(axis=1)
            extents.append(end - first)
            off_box += np.std((first + end) / 2)
            off_mass += np.std((mass * np.arange(size)).sum(axis=1) / mass.sum(axis=1).clip(1e-6))
        longer = np.maximum(*extents)
        extent = np.median(np.maximum(extents[0] / sample.shape[1], extents[1] / sample.shape[2]))
        stroke = np.median(stroke_width(amount) / longer)
        plain = np.mean(np.abs(sample - paper) <= 0.15 * abs(ink - paper))
        spread = min(off_mass, off_box) / sum(images.shape[1:])
        return cls(*map(float, (paper, ink, extent, stroke, off_mass < off_box, plain, spread)))


def white_of(images: np.ndarray, keep_whole_numbers: bool) -> float:
    """The pixel value that stands for white in a training set: 1, 16, 255 or its greatest.

    KNN's answers are the same at any scale, so it asks to `keep_whole_numbers` as they are.
    """
    if images.dtype == np.uint8 and images[:256].max() >= DIM:
        return BYTE
    high = arrays.checked_maximum(images)
    if high <= ROUNDING:
        is_whole = images.dtype.kind in "ui"
        white = BYTE if is_whole and high == 0 else UNIT
        is_usual = not is_whole or high == 0
    elif high >= DIM:
        white, is_usual = BYTE, True
    elif (images % 1).any():
        white, is_usual = high, False
    elif keep_whole_numbers:
        white, is_usual = BYTE, True
    else:
        white, is_usual = SIXTEEN if high <= SIXTEEN else BYTE, False
    if not is_usual:
        notify(f"the pixels reach {high:g}, and are taken to run from 0 to {white:g}")
    return white


def as_trained(images: np.ndarray, white: float, style: Style) -> np.ndarray:
    """New images as bytes, by the training set's white.

    Only a batch that as a whole is on another usual scale is converted from that: bytes for a
    model of 0..1, or 0..1 for a model of bytes. Single pixels never decide.
    """
    sample = images[:: max(1, images.size // SAMPLE)]
    high = float(sample.max())
    was_bright = max(style.paper, style.ink) >= DIM
    if white < BYTE and 2 * np.sum(sample > white * ROUNDING) > np.sum(sample > 0):
        white = BYTE
    elif white >= SIXTEEN and 0 < high <= ROUNDING and images.max() <= ROUNDING:
        if images.dtype.kind in "fb":
            white = UNIT
        elif was_bright:
            notify("these whole-number pixels are only 0 and 1, so 1 is taken as white")
            white = UNIT
    if white >= SIXTEEN and was_bright and 0 < high < NOISY_UNIT and (sample % 1).any():
        white = UNIT  # with noise, which is clipped or refused below
    peak = high * BYTE / white
    if 0 < peak <= SIXTEEN and was_bright:
        notify(f"these pixels only reach {high:g}, but {white:g} is white; {RESCALE}")
    if peak >= 2 * DIM and max(style.paper, style.ink) <= SIXTEEN:
        notify(f"these pixels are far brighter than the training images; {RESCALE}")

    if images.dtype != np.uint8:
        outliers = np.mean((sample < 0) | (sample > white * ROUNDING))
        if outliers > MOST_OUTLIERS or not np.isfinite(images).all():
            if images.dtype == np.int8:
                arrays.refuse_slips(images)
            raise InputError(
                f"some pixels are NaN, negative or above {white:g} (they run from "
                f"{images.min():g} to {images.max():g}); scale and clip them to 0..{white:g}"
            )
    return arrays.scaled_to_bytes(images, white)


def is_inverted(paper: Any, style: Style) -> Any:
    """Whether a background of this grey level is nearer to the training images' ink than to
    their paper. `paper` may also be an array of levels."""
    contrast = style.ink - style.paper
    has_background = style.plain >= LEAST_PLAIN and abs(contrast) >= DIM
    return has_background & ((paper - style.paper) * contrast > 0.75 * contrast**2)


def inversion(images: np.ndarray, style: Style) -> str:
    """What is wrong, if the background of these bytes has the shade of the training images' ink."""
    sample = images[:: max(1, len(images) // 16)]
    edges = sample.reshape(len(sample), -1).take(border_places(sample.shape[1:]), axis=1).ravel()
    edges.sort(kind="stable")  # for its median, which np.median takes far longer to find
    if is_inverted((int(edges[len(edges) // 2]) + int(edges[(len(edges) - 1) // 2])) / 2, style):
        now, then = ("dark on light", "light on dark")[:: 1 if style.ink > style.paper else -1]
        return f"these images look {now}, but the training images were {then}"
    return ""


def notice_inversion(images: np.ndarray, style: Style) -> None:
    if fault := inversion(images, style):
        notify(f"{fault}; invert them")


def refuse_inverted(images: np.ndarray, style: Style) -> None:
    if fault := inversion(images, style):
        raise InputError(f"{fault}; give --invert, or --no-invert to take them as they are")


class Paper(NamedTuple):
    """The background of a set's images. Deskewing weighs ink, so it first makes the paper 0."""

    level: int = 0
    full_ink: int = 255  # or 0, on light paper

    @property
    def gain(self) -> float:
        return 255 / (self.full_ink - self.level)

    def as_ink(self, images: np.ndarray) -> np.ndarray:
        """Light on black, whatever the images were."""
        if self == BLACK_PAPER:
            return images
        table = np.rint((np.arange(256) - self.level) * self.gain).clip(0, 255)
        return table.astype(np.uint8)[images]


BLACK_PAPER = Paper()


def paper_of(style: Style) -> Paper:
    """Images with no plain background, such as photos, count as on black."""
    if style.plain < LEAST_PLAIN or style.paper < DARKEST_PAPER:
        return BLACK_PAPER
    level = round(style.paper)
    return Paper(level, 255 if style.ink > style.paper and level < 255 else 0)
