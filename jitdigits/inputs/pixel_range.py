"""Which pixel value is white. A fit settles it, and the model keeps it for its predictions."""

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import arrays
from jitdigits.inputs.style import Style, border

UNIT, SIXTEEN, BYTE = 1.0, 16.0, 255.0  # the usual whites; scikit-learn's digits count to 16
ROUNDING = 1.001  # a scaler's largest value may be a hair above 1
DIM = 64  # a set that stays below this cannot be meant as 0..255
MOST_OUTLIERS = 0.05  # the share of new pixels that may lie outside the range, and are clipped
SAMPLE = 1 << 18  # pixels that are enough to judge a batch by
RESCALE = "give them on the scale that the model was trained on"
LEAST_PLAIN = 0.3  # the share of bare paper at which a set has a background


def white_of(images: np.ndarray, keep_whole_numbers: bool) -> float:
    """For a training set. `keep_whole_numbers` suits a method that no scale can change."""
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
    high, lit = float(sample.max()), sample[sample > 0]
    was_bright = max(style.paper, style.ink) >= DIM
    if white < BYTE and 2 * np.count_nonzero(lit > white * ROUNDING) > lit.size:
        white = BYTE
    elif white >= SIXTEEN and 0 < high <= ROUNDING and images.max() <= ROUNDING:
        if images.dtype.kind in "fb":
            white = UNIT
        elif was_bright:
            notify("these whole-number pixels are only 0 and 1, so 1 is taken as white")
            white = UNIT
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


def notice_inversion(images: np.ndarray, style: Style) -> None:
    """Say so if the background of these bytes has the shade of the training images' ink."""
    paper = float(np.median(border(images[:: max(1, len(images) // 16)])))
    contrast = style.ink - style.paper
    has_background = style.plain >= LEAST_PLAIN and abs(contrast) >= DIM
    if has_background and (paper - style.paper) / contrast > 0.75:
        now, then = ("dark on light", "light on dark")[:: 1 if contrast > 0 else -1]
        notify(f"these images look {now}, but the training images were {then}; invert them")
