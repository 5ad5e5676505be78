"""LIBSVM's text: in each line a label, then `index:value` for each pixel that is not 0."""

import math
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, blaming
from jitdigits.inputs import arrays
from jitdigits.inputs.found import Content, Options
from jitdigits.support import text


def read(path: Path, options: Options) -> Content:
    with blaming(path):
        lines = ((n, line.partition("#")[0]) for n, line in text.lines(text.read(path)))
        rows = [_row(number, line) for number, line in lines if line.strip()]
        labels, indices, values = zip(*rows, strict=True)
        every = np.concatenate(indices)
        first = min(1, int(every.min()))  # pixels are counted from 1, unless a 0 occurs
        pixels = _pixel_count(int(every.max()) + 1 - first, len(every) / len(rows), options.pixels)
        arrays.check_size(len(rows), pixels)
    images = np.zeros((len(rows), pixels), np.float32)
    for image, where, shades in zip(images, indices, values, strict=True):
        image[where - first] = shades
    return Content(images, np.array(labels))


def _row(number: int, line: str) -> tuple[float, np.ndarray, np.ndarray]:
    try:
        numbers = np.array(line.replace(":", " ").split(), np.float64)
        indices = numbers[1::2]
        is_sound = len(numbers) == 1 + 2 * line.count(":") == 2 * len(line.split()) - 1
        is_sound &= bool(((indices >= 0) & (indices < 2**31) & (indices == indices.round())).all())
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(f"row {number} is not a label and index:value pairs; mend or remove it")
    return numbers[0], indices.astype(np.int32), numbers[2::2].astype(np.float32)


def _pixel_count(highest: int, filled: float, known: int | None) -> int:
    """The last pixels may be 0 in every image, so the highest index is rounded up to a square."""
    if arrays.colour_side(highest) and 2 * filled > highest:
        return highest
    return known if known and known >= highest else (math.isqrt(highest - 1) + 1) ** 2
