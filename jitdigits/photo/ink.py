"""Telling ink from paper, whatever their colours and the light."""

from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from jitdigits.photo import ruling


def resized(
    values: np.ndarray, shape: tuple[int, ...], how: Any = Image.Resampling.BILINEAR
) -> np.ndarray:
    image = Image.fromarray(values.astype(np.float32, copy=False))
    return np.asarray(image.resize((shape[1], shape[0]), how))


def is_light_on_dark(picture: Image.Image) -> bool:
    """Near a stroke, most pixels are paper. So the votes of pixels near any contrast, at every
    scale, say whether paper is the dark side. The edge of a shadow gets equal votes from both."""
    image, light, total = picture.convert("L"), 0.0, 1e-9
    while min(image.size) >= 12:
        grey = np.asarray(image, np.float32)
        high, low = ndimage.maximum_filter(grey, 9), ndimage.minimum_filter(grey, 9)
        contrast = high - low
        weight = np.maximum(contrast - 2 * np.median(contrast[::3, ::3]).clip(max=20), 0)
        light += float(((2 * grey - high - low) * weight).sum())
        total += float((contrast * weight).sum())
        image = image.reduce(2)
    # A close vote goes to the commonest shade or, in what may be a tight crop, to the corners'.
    grey = np.asarray(picture.convert("L"))
    likely = grey[::4, ::4] if max(grey.shape) > 400 else grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    return bool(light / total + 0.3 * (np.median(likely) / 255 - 0.4) < 0)


def paper_of_tight_crop(grey: np.ndarray) -> int | None:
    """The shade of the corners, if something else stands out from it and reaches all four sides."""
    paper = int(np.sort(grey[[0, 0, -1, -1], [0, -1, 0, -1]])[2])
    stands_out = np.abs(grey.astype(np.int16) - paper) > 80
    rim = 2 + min(grey.shape) // 30
    sides = stands_out[:rim], stands_out[-rim:], stands_out[:, :rim], stands_out[:, -rim:]
    inside = stands_out[rim:-rim, rim:-rim]
    return paper if all(side.any() for side in sides) and 3 * inside.sum() > inside.size else None


class Page:
    def __init__(self, picture: Image.Image) -> None:
        grey = np.asarray(picture.convert("L"))
        planes = [grey]
        colours = np.asarray(picture)
        inverted = is_light_on_dark(picture)
        if picture.mode == "RGB":
            # Yellow ink is dark only in blue, and blue chalk is bright only there.
            extreme = np.maximum if inverted else np.minimum
            planes.append(extreme(extreme(colours[..., 0], colours[..., 1]), colours[..., 2]))
        self.grey: np.ndarray = np.array(planes, np.float32).mean(axis=0)
        self.grey = 255 - self.grey if inverted else self.grey
        self.grey = ndimage.gaussian_filter(self.grey, 0.6)  # against the camera's noise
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
        darkness = (paper - self.grey) / np.maximum(paper, 0.5 * bright)
        darkness[paper < 0.25 * bright] = 0  # a dark table, or the like

        # Most pixels are paper, so a low quantile of the darkness around them measures its grain.
        coarse = darkness[:: max(1, int(widest) // 4), :: max(1, int(widest) // 4)]
        grain = resized(ndimage.percentile_filter(coarse, 35, 11, mode="reflect"), darkness.shape)
        darkness -= 2 * grain.clip(0, 0.15)

        if self.lines is None:
            self.lines = ruling.find(darkness)
        darkness[darkness < self.lines] = 0
        return darkness
