"""Telling ink from paper, whatever the light."""

from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from jitdigits.photo.connected import ruling

NOISE_BLUR = 0.6  # pixels, against the camera's noise
SHADE, DESK = 0.5, 0.25  # shares of the brightest paper: where noise grows, and where paper ends
GRAIN_QUANTILE, MOST_GRAIN = 35, 0.15


def resized(
    values: np.ndarray, shape: tuple[int, ...], how: Any = Image.Resampling.BILINEAR
) -> np.ndarray:
    image = Image.fromarray(values.astype(np.float32, copy=False))
    return np.asarray(image.resize((shape[1], shape[0]), how))


class Sheet:
    def __init__(self, grey: np.ndarray) -> None:
        """`grey` is dark ink on light paper."""
        self.grey: np.ndarray = ndimage.gaussian_filter(grey.astype(np.float32), NOISE_BLUR)
        self.lines: np.ndarray | None = None

    def darkness(self, widest: float, outside: Any) -> np.ndarray:
        """The share of the paper's light that each pixel loses: 0 on paper, up to 1 on ink.

        The paper's own brightness is the picture with every dark thing narrower than `widest`
        closed over. `outside` is how the picture goes on beyond its edges, as for numpy.pad.
        """
        step = max(1, int(widest) // 24)
        small = np.asarray(Image.fromarray(self.grey).reduce(step))
        size = int(widest / step) | 1
        framed = np.pad(small, size, outside)
        paper = ndimage.grey_closing(framed, size)[size:-size, size:-size]
        paper = resized(paper, self.grey.shape) if step > 1 else paper
        bright = max(float(np.percentile(paper[::8, ::8], 90)), 20)
        darkness = (paper - self.grey) / np.maximum(paper, SHADE * bright)
        darkness[paper < DESK * bright] = 0

        # Most pixels are paper, so a low quantile of the darkness around them measures its grain.
        coarse = darkness[:: max(1, int(widest) // 4), :: max(1, int(widest) // 4)]
        grain = ndimage.percentile_filter(coarse, GRAIN_QUANTILE, 11, mode="reflect")
        darkness -= 2 * resized(grain, darkness.shape).clip(0, MOST_GRAIN)

        if self.lines is None:
            self.lines = ruling.find(darkness)
        darkness[darkness < self.lines] = 0
        return darkness
