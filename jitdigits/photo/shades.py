"""Any picture as dark ink on light paper, in grey."""

from functools import reduce

import numpy as np
from PIL import Image, ImageChops
from scipy import ndimage

JUDGED_SIDE = 400  # pixels: enough to tell which shade is the paper
# Light writing is believed on no evidence if the paper's brightness is DARK, of white. On lighter
# paper it takes more skew, since a lamp or a date stamp may be all that it shows.
DARK, SKEW_PER_BRIGHTNESS, MOST_SKEW = 0.3, 2.2, 0.85
STANDS_OUT = 80  # grey levels between the ink of a tight crop and its corners
ROUGHEST = 0.25  # the share of a tight crop's pixels that may be edges


def dark_on_light(picture: Image.Image, is_inverted: bool) -> np.ndarray:
    """8-bit grey levels, from a picture of mode L or RGB."""
    grey = picture.convert("L")
    if picture.mode == "RGB":
        # Yellow ink is dark only in blue, and blue chalk is bright only there.
        extreme = reduce(ImageChops.lighter if is_inverted else ImageChops.darker, picture.split())
        grey = Image.blend(grey, extreme, 0.5)
    return 255 - np.asarray(grey) if is_inverted else np.asarray(grey)


def reduced(picture: Image.Image) -> Image.Image:
    return picture.reduce(-(-max(picture.size) // JUDGED_SIDE))


def is_light_on_dark(picture: Image.Image) -> bool:
    """Strokes are a minority, so they skew the differences from the local median, at any scale.

    The edge of a shadow skews them both ways alike. Shades count by their roots, so that pencil on
    dim paper weighs as much as in good light.
    """
    image = reduced(picture)
    paper = paper_of_tight_crop(np.asarray(image))
    brightness = (np.median(np.asarray(image)) if paper is None else paper) / 255
    signed, total = 0.0, 1e-9
    while min(image.size) >= 8:
        roots = np.sqrt(np.asarray(image, np.float32) + 8)
        median = Image.fromarray(ndimage.median_filter(roots[::3, ::3], 5))
        cubes = (roots - np.asarray(median.resize(image.size, Image.Resampling.NEAREST))) ** 3
        signed, total = signed + float(cubes.mean()), total + float(np.abs(cubes).mean())
        image = image.reduce(2)
    return bool(signed / total > min(SKEW_PER_BRIGHTNESS * (brightness - DARK), MOST_SKEW))


def paper_of_tight_crop(grey: np.ndarray) -> int | None:
    """The shade of the corners, if something else stands out from it and reaches all four sides."""
    paper = int(np.sort(grey[[0, 0, -1, -1], [0, -1, 0, -1]])[2])
    stands_out = np.abs(grey.astype(np.int16) - paper) > STANDS_OUT
    rim = 2 + min(grey.shape) // 30
    sides = stands_out[:rim], stands_out[-rim:], stands_out[:, :rim], stands_out[:, -rim:]
    inside = stands_out[rim:-rim, rim:-rim]
    is_noise = np.count_nonzero(stands_out[1:] != stands_out[:-1]) > ROUGHEST * stands_out.size
    fills = all(side.any() for side in sides) and 3 * inside.sum() > inside.size
    return paper if fills and not is_noise else None
