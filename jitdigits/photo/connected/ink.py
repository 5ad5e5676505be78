"""Telling ink from paper, whatever the light."""

from typing import Literal

import numpy as np
from PIL import Image
from scipy import ndimage

NOISE_BLUR = 0.6  # pixels, against the camera's noise
SHADE, DESK = 0.5, 0.25  # shares of the brightest paper: where noise grows, and where paper ends
GRAIN_QUANTILE, MOST_GRAIN = 35, 0.15


def resized(
    values: np.ndarray, shape: tuple[int, ...], how: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    image = Image.fromarray(values.astype(np.float32, copy=False))
    return np.asarray(image.resize((shape[1], shape[0]), how))


class Sheet:
    def __init__(self, grey: np.ndarray) -> None:
        """`grey` is dark ink on light paper."""
        self.grey: np.ndarray = ndimage.gaussian_filter(grey.astype(np.float32), NOISE_BLUR)
        self.lines: np.ndarray | None = None

    def darkness(self, widest: float, outside: Literal["edge", "reflect"]) -> np.ndarray:
        """The share of the paper's light that each pixel loses: 0 on paper, up to 1 on ink.

        The paper's own brightness is the picture with every dark thing narrower than `widest`
        closed over. `outside` is how the picture goes on beyond its edges, as for numpy.pad.
        """
        stride = max(1, int(widest) // 24)
        small = np.asarray(Image.fromarray(self.grey).reduce(stride))
        size = int(widest / stride) | 1
        framed = np.pad(small, size, outside)
        paper = ndimage.grey_closing(framed, size)[size:-size, size:-size]
        paper = resized(paper, self.grey.shape) if stride > 1 else paper
        bright = max(float(np.percentile(paper[::8, ::8], 90)), 20)
        darkness = (paper - self.grey) / np.maximum(paper, SHADE * bright)
        darkness[paper < DESK * bright] = 0

        # Most pixels are paper, so a low quantile of the darkness around them measures its grain.
        coarse = darkness[:: max(1, int(widest) // 4), :: max(1, int(widest) // 4)]
        grain = ndimage.percentile_filter(coarse, GRAIN_QUANTILE, 11, mode="reflect")
        darkness -= 2 * resized(grain, darkness.shape).clip(0, MOST_GRAIN)

        if self.lines is None:
            self.lines = ruled_lines(darkness)
        darkness[darkness < self.lines] = 0
        return darkness


# Ruled and squared lines: thin, nearly straight, and far longer than a stroke of a digit.


SIZE = 360  # lines are looked for at about this many pixels, where a slight bend does not matter
SLOPES = np.linspace(-0.24, 0.24, 17)
FAINTEST, DARKEST_RULING = 8, 110  # darknesses, of 255
SLENDER = 25  # a line's length, in its widths
# A straight run is the paper's if it is this faint beside the ink, like the other lines and
# fairly long, or as long as the picture.
FAINT, LIKE_OTHERS, FAIRLY_LONG, FULL_LENGTH = 0.4, 1.7, 0.4, 0.9


def ruled_lines(darkness: np.ndarray) -> np.ndarray:
    """For each pixel, the darkness below which it is a line of the paper, or nothing."""
    stride = -(-max(darkness.shape) // SIZE)
    padded = np.pad(darkness, [(0, -side % stride) for side in darkness.shape])
    small = np.maximum.reduce([padded[i::stride] for i in range(stride)])
    small = np.maximum.reduce([small[:, i::stride] for i in range(stride)])
    small = (small.clip(0, 1) * 255).astype(np.uint8)
    upright = _sharp(_across(small.T), stride, darkness.T).T
    return np.maximum(_sharp(_across(small), stride, darkness), upright)


def _sharp(lines: np.ndarray, stride: int, darkness: np.ndarray) -> np.ndarray:
    """Lines at full size, cut down to the pixels that run their way, to spare ink that crosses."""
    if not lines.any():
        return np.zeros_like(darkness)
    lines = (
        (lines / 255).repeat(stride, 0).repeat(stride, 1)[: darkness.shape[0], : darkness.shape[1]]
    )
    band = ndimage.maximum_filter1d(darkness, stride + 1 | 1, axis=0)
    return np.minimum(lines, 2 * ndimage.grey_opening(band, (1, 4 * stride + 5)) + 0.02)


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
