"""Drawing a digit as the training images have it: their size, stroke, centring and grey levels."""

import numpy as np
from PIL import Image
from scipy import ndimage

from jitdigits.inputs.style import LEAST_PLAIN, Style, border, stroke_width
from jitdigits.photo.connected.ink import resized

DETAIL = 120  # strokes are adjusted at this size
THINNEST, THICKEST = 0.95, 1.35  # of the training images' stroke; a line between them is left alone
SOLID, FAINT = 0.4, 0.1  # shares of full ink: a stroke's outline, and what still counts in a box


def stroke(ink: np.ndarray, style: Style, shape: tuple[int, ...]) -> np.ndarray:
    """`ink`, from 0 to 1, with a line that is too thin or too thick brought to the usual width."""
    scale = DETAIL / max(ink.shape)
    size = tuple(max(1, round(side * scale)) for side in ink.shape)
    if scale < 1 and stroke_width(ink) * scale < 2:  # shrinking alone would fade a fine line away
        ink = ndimage.maximum_filter(ink, int(2 / scale))
    solid = np.pad(resized(ink, size) > SOLID, DETAIL // 8)
    if not solid.any():
        return placed(ink, style, shape)
    width = float(stroke_width(ndimage.uniform_filter(solid.astype(np.float32), 2)))
    usual = style.stroke * DETAIL / (1 - style.stroke)
    grow = (np.clip(width, THINNEST * usual, THICKEST * usual) - width) / 2
    outside = ndimage.distance_transform_edt(~solid) - ndimage.distance_transform_edt(solid)
    drawn = outside < max(grow, -width / 4) + (0.5 if grow > 0 else 0)
    return placed(drawn.astype(np.float32), style, shape)


def whole(
    grey: np.ndarray, style: Style, shape: tuple[int, ...]
) -> tuple[np.ndarray, tuple[float, ...]]:
    """For models of things, not writing: one object with its shades, and its box."""
    paper = float(np.median(border(grey)))
    amount = np.abs(grey - paper) / np.abs(grey - paper).max()
    if style.plain < LEAST_PLAIN:  # the training images have no background to match
        return np.rint(resized(grey, shape)).astype(np.uint8), (0, 0, 1, 1)
    rows, columns = _bounds(amount)
    height, width = grey.shape
    box = columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
    return placed(amount, style, shape), box


def _bounds(amount: np.ndarray) -> tuple[slice, slice]:
    return ndimage.find_objects((amount > FAINT * amount.max()).astype(np.int8))[0]


def placed(amount: np.ndarray, style: Style, shape: tuple[int, ...]) -> np.ndarray:
    """Fitted with its aspect kept (for MNIST, into 20x20), then centred."""
    amount = amount[_bounds(amount)]
    scale = style.extent * min(np.divide(shape, amount.shape))
    size = tuple(max(1, round(side * scale)) for side in amount.shape)
    small = resized(amount, size, Image.Resampling.HAMMING).clip(0, None)
    small = small / small.max()
    centre = ndimage.center_of_mass(small) if style.by_mass else np.divide(size, 2)
    top, left = (
        int(np.clip(round(side / 2 - middle), 0, side - used))
        for side, middle, used in zip(shape, centre, size, strict=True)
    )
    image = np.zeros(shape)
    image[top : top + size[0], left : left + size[1]] = small
    return np.rint(style.paper + (style.ink - style.paper) * image).astype(np.uint8)
