"""LIBSVM's text: in each line a label, then `index:value` for each pixel that is not 0."""

import math
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs import arrays, containers
from jitdigits.inputs.named_arrays import TABLE, Content
from jitdigits.inputs.options import Options
from jitdigits.inputs.style import SAMPLE
from jitdigits.support import text


def read(path: Path, options: Options) -> Content:
    lines = ((n, line.partition("#")[0]) for n, line in text.lines(path))
    rows = [_row(number, line) for number, line in lines if line.strip()]
    labels, indices, values = zip(*rows, strict=True)
    every, first = np.concatenate(indices), _first_index(path)
    if first is None:  # they count from 1, unless any file of the set shows that they do not
        others = {array.path for array in containers.relatives(path) if array.kind == TABLE}
        first = 0 if options.counts_from_0 or 0 in map(_first_index, others) else 1
    options.counts_from_0 = (first := min(first, int(every.min()))) == 0
    highest = int(every.max()) + 1 - first
    pixels = _pixel_count(highest, len(every) / len(rows), options.pixels)
    arrays.check_size(len(rows), pixels)
    images = np.zeros((len(rows), pixels), np.float32)
    for image, where, shades in zip(images, indices, values, strict=True):
        image[where - first] = shades
    if pixels not in (highest, options.pixels) and not _are_squares(images):
        images = np.pad(images, [(0, 0), (0, 1)])  # no square now, so a need for one names --shape
    return Content(images, np.array(labels))


def _first_index(path: Path) -> int | None:
    """What an index of 0 shows, or scikit-learn's comment says."""
    for _, line in text.lines(path):
        if " 0:" in line or "\t0:" in line or "indices are zero-based" in line:
            return 0
        if "indices are one-based" in line:
            return 1
    return None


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


def _are_squares(rows: np.ndarray) -> bool:
    """A pixel is most like the one below it, which lies one width further on in the row."""
    side, some = math.isqrt(rows.shape[1]), rows[:: 1 + rows.size // SAMPLE]
    widths = range(side // 2 + 1, min(2 * side, side * side))
    return side == min(widths, key=lambda w: np.abs(some[:, w:] - some[:, :-w]).sum())
