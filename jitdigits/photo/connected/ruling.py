"""Ruled and squared lines: thin, nearly straight, and far longer than a stroke of a digit."""

import numpy as np
from scipy import ndimage

SIZE = 360  # lines are looked for at about this many pixels, where a slight bend does not matter
SLOPES = np.linspace(-0.24, 0.24, 17)
FAINTEST, DARKEST_RULING = 8, 110  # darknesses, of 255
SLENDER = 25  # a line's length, in its widths
# A straight run is the paper's if it is this faint beside the ink, like the other lines and
# fairly long, or as long as the picture.
FAINT, LIKE_OTHERS, FAIRLY_LONG, FULL_LENGTH = 0.4, 1.7, 0.4, 0.9


def find(darkness: np.ndarray) -> np.ndarray:
    """For each pixel, the darkness below which it is a line of the paper, or nothing."""
    step = -(-max(darkness.shape) // SIZE)
    padded = np.pad(darkness, [(0, -side % step) for side in darkness.shape])
    small = np.maximum.reduce([padded[i::step] for i in range(step)])
    small = np.maximum.reduce([small[:, i::step] for i in range(step)])
    small = (small.clip(0, 1) * 255).astype(np.uint8)
    return np.maximum(
        _sharp(_across(small), step, darkness), _sharp(_across(small.T), step, darkness.T).T
    )


def _sharp(lines: np.ndarray, step: int, darkness: np.ndarray) -> np.ndarray:
    """Lines at full size, cut down to the pixels that run their way, to spare ink that crosses."""
    if not lines.any():
        return np.zeros_like(darkness)
    lines = (lines / 255).repeat(step, 0).repeat(step, 1)[: darkness.shape[0], : darkness.shape[1]]
    band = ndimage.maximum_filter1d(darkness, step + 1 | 1, axis=0)
    return np.minimum(lines, 2 * ndimage.grey_opening(band, (1, 4 * step + 5)) + 0.02)


def _across(darkness: np.ndarray) -> np.ndarray:
    """The same, in 0..255, for the lines that run from left to right."""
    height, width = darkness.shape
    run, thick = max(width // 4, height // 6) | 1, max(5, max(height, width) // 40) | 1
    thin = darkness - ndimage.grey_opening(darkness, (thick, 1), mode="constant")
    # Where lines cross, or ink crosses a line, nothing is thin. Such places do not end a run.
    crossing = ndimage.grey_closing(thin, (1, 2 * thick + 1))
    thin = ndimage.maximum_filter1d(np.minimum(crossing, darkness), 3, axis=0)

    straight = np.zeros_like(thin)
    margin = int(SLOPES.max() * width) + 1
    rows, columns = np.ogrid[:height, :width]
    for slope in SLOPES:
        where = (rows + margin + np.rint(slope * columns).astype(int)) * width + columns
        sheared = np.zeros((height + 2 * margin, width), np.uint8)
        sheared.ravel()[where] = thin
        runs = ndimage.grey_opening(sheared, (1, run), mode="constant")
        straight = np.maximum(straight, runs.ravel()[where])

    labels, _ = ndimage.label(straight > FAINTEST, np.ones((3, 3)))
    found = []
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        mine = labels[box] == number
        length, level = mine.shape[1], float(np.percentile(straight[box][mine], 35))
        slender = length > SLENDER * (mine.sum() / length - 2)
        found.append((box, mine, length, level, slender))

    lines = np.zeros(darkness.shape, np.float32)
    levels = [level for *_, level, slender in found if slender and level < DARKEST_RULING]
    usual = np.median(levels) if len(levels) >= 3 else 0  # of the lines of ruled paper
    for box, mine, length, level, slender in found:
        peak = np.percentile(thin[box][mine], 75)
        is_like_others = level < LIKE_OTHERS * usual and length > FAIRLY_LONG * width
        is_full_length = slender and length > FULL_LENGTH * width
        if peak < FAINT * darkness.max() or is_like_others or is_full_length:
            lines[box][mine] = min(1.3 * peak, 2.5 * max(level, usual)) + FAINTEST
    return ndimage.maximum_filter(lines, (3, 2 * thick + 1))
