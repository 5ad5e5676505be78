"""From pixels as a file stores them to upright grey bytes, (n, height, width)."""

import math
from collections.abc import Sequence

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import arrays
from jitdigits.inputs.options import Options
from jitdigits.inputs.style import BYTE, DIM, ROUNDING, SIXTEEN, UNIT
from jitdigits.support.threads import pieces

SAMPLE = 256  # images that are enough to judge a set by
MOST_UNLIKE = 0.3  # 1 less the correlation of red and blue, in rows that are surely in colour


def images_first(values: np.ndarray, count: int | None, pixels: int | None) -> np.ndarray:
    """A view with the images along the first axis; MATLAB has them along the last.

    `count` is the number of labels. Without labels, a model's number of `pixels` tells.
    """
    if values.ndim < 2:
        raise InputError("these are labels, not images; check for swapped files")
    pixels_tell = values.ndim == 2 and (values.shape[0] == pixels) != (values.shape[1] == pixels)
    if count is not None and not pixels_tell:
        are_last = len(values) != count and values.shape[-1] == count
    else:
        are_last = math.prod(values.shape[:-1][:2]) == pixels != math.prod(values.shape[1:3])
    values = np.moveaxis(values, -1, 0) if are_last else values
    return arrays.without_vectors(values)


def check_header(shape: tuple[int, ...], count: int | None, pixels: int | None) -> None:
    """Refuse images past the limits before they are read."""
    stand_in = images_first(np.broadcast_to(np.uint8(0), shape), count, pixels)
    side = arrays.colour_side(stand_in.shape[1]) if stand_in.ndim == 2 else None
    arrays.as_numbers(stand_in[:, : side * side] if side else stand_in)


def settle_axis(shapes: list[tuple[int, ...] | None], options: Options) -> None:
    """With an array for each class and no labels to count: is a row or a column an image?"""
    flat = [shape for shape in shapes if shape and len(shape) == 2]
    if options.pixels or len(flat) < 2:
        return
    rows, columns = (set(sizes) for sizes in zip(*flat, strict=True))
    if len(rows) == 1 < len(columns):
        options.pixels = min(rows)
    elif len(rows) == 1 and math.isqrt(min(rows)) ** 2 == min(rows) and columns != {28 * 28}:
        raise InputError(f"in arrays of {flat[0]}, a row or a column may be an image; give --shape")


def tiles(sheet: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A sheet's images, row by row."""
    if sheet.shape[0] % shape[0] or sheet.shape[1] % shape[1]:
        sizes = ["{}x{}".format(*size) for size in (sheet.shape, shape)]
        raise InputError(f"{sizes[0]} is neither rows, columns nor a sheet of --shape {sizes[1]}")
    grid = sheet.reshape(-1, shape[0], sheet.shape[1] // shape[1], shape[1])
    return grid.swapaxes(1, 2).reshape(-1, *shape)


def to_images(values: np.ndarray, options: Options, is_transposed: bool = False) -> np.ndarray:
    is_transposed, shape = is_transposed or bool(options.transpose), options.shape
    if shape and values.ndim == 2:
        stored = shape[::-1] if is_transposed else shape
        if values.shape[1] == 3 * math.prod(shape):
            values = _colour_rows(values, stored)
        elif values.shape[1] == math.prod(shape):
            values = values.reshape(-1, *stored)
        else:
            values, is_transposed = tiles(values, shape), False
    elif values.ndim == 2 and values.shape[1] != options.pixels:
        side = arrays.colour_side(values.shape[1])
        values = _colour_rows(values, (side, side), is_sure=False) if side else values
    images = arrays.as_grey(_to_bytes(arrays.as_numbers(values), options))
    if images.shape[1] == 1 and not shape:
        if is_transposed or options.resize:
            raise InputError(f"{images.shape[2]} pixels make no square; give their --shape HxW")
        if images.shape[2] != options.pixels:
            notify(
                f"{images.shape[2]} pixels make no square, so each image is one row; see --shape"
            )
    elif is_transposed:
        images = np.ascontiguousarray(images.transpose(0, 2, 1))
    if shape and images.shape[1:] != tuple(shape) and min(shape) > 1:
        raise InputError("the images are {}x{}, and not of that --shape".format(*images.shape[1:]))
    if options.resize and images.shape[1:] != (options.resize, options.resize):
        images = resized(images, options.resize)
    return 255 - images if options.invert else images


def _colour_rows(rows: np.ndarray, shape: Sequence[int], is_sure: bool = True) -> np.ndarray:
    """As (n, height, width, 3). The colours come pixel by pixel (RGBRGB...) or plane by plane.

    Read the right way, the channels are alike, and so are neighbouring pixels.
    """
    if not len(rows) or rows.dtype.kind not in "buif":
        return rows

    def roughness(images: np.ndarray) -> float:
        sample = images[:SAMPLE].astype(np.float32)
        return sum(float(np.abs(np.diff(sample, axis=axis)).mean()) for axis in (1, 2, 3))

    by_plane = np.moveaxis(rows.reshape(-1, 3, *shape), 1, 3)
    images = min(rows.reshape(-1, *shape, 3), by_plane, key=roughness)
    red, blue = (images[:SAMPLE, :, :, c].astype(np.float32).ravel() for c in (0, 2))
    if not is_sure and np.var(red - blue) > MOST_UNLIKE * (np.var(red) + np.var(blue)):
        raise InputError(
            f"rows of {rows.shape[1]} numbers may be grey, or in colour; give their --shape, "
            "which in colour is {}x{}".format(*shape)
        )
    return images


def _to_bytes(values: np.ndarray, options: Options) -> np.ndarray:
    black, white = options.pixel_range or _usual_range(values, options.stays_dim)
    if options.pixel_range:
        low, high = arrays.finite_range(values)
        slack = (ROUNDING - 1) * (white - black)
        if low < black - slack or high > white + slack:
            notify(f"the pixels run from {low:g} to {high:g}, and are clipped to --pixel-range")
    if black == 0:
        return arrays.scaled_to_bytes(values, white)
    parts = pieces(len(values), SAMPLE)
    unit = ((values[part].astype(np.float64) - black) / (white - black) for part in parts)
    return np.concatenate([arrays.scaled_to_bytes(part, UNIT) for part in unit])


def _usual_range(values: np.ndarray, stays_dim: bool) -> tuple[float, float]:
    if values.dtype == np.uint8 and values[:SAMPLE].max() >= DIM:
        return 0, BYTE
    low, high = arrays.refuse_slips(values)
    if low >= 0 and high <= ROUNDING:
        return 0, UNIT
    if low >= -ROUNDING and high <= ROUNDING:
        notify("the pixels are taken to run from -1 to 1; see --pixel-range")
        return -UNIT, UNIT
    if low < 0 or high > BYTE or (high < DIM and (values % 1).any()):
        cause = "too high" if low >= 0 and high > BYTE else "as if standardised"
        raise InputError(
            f"the pixels run from {low:g} to {high:g}, {cause}; give raw pixels, or say which "
            "values are black and white with --pixel-range LOW HIGH"
        )
    if high <= SIXTEEN and not stays_dim:
        notify("the pixels are taken to run from 0 to 16; see --pixel-range")
        return 0, SIXTEEN
    return 0, BYTE


def resized(images: np.ndarray, side: int) -> np.ndarray:
    from PIL import Image  # slow to import

    arrays.check_size(len(images), side * side)
    result = np.empty((len(images), side, side), np.uint8)
    for i, image in enumerate(images):
        picture = Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC)
        result[i] = np.asarray(picture)
    return result
