"""Decoding a set of pictures by one rule: one size, one white and one backdrop for all."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from jitdigits.errors import InputError, describe, notify
from jitdigits.inputs import arrays, pictures
from jitdigits.inputs.options import Options
from jitdigits.support.threads import progress

MOST_NAMED = 10  # unreadable pictures; any more are only counted
MOST_OVERSHOOT = 2  # test pictures that pass the training set's white by more have their own


class Decoded(NamedTuple):
    grey: np.ndarray  # bytes, or floats from a picture of more than 8 bits; 0 where transparent
    opacity: np.ndarray | None = None
    wants_white: bool = False  # as its backdrop
    has_colour: bool = False


def decode(sources: np.ndarray, options: Options) -> tuple[np.ndarray, list[int]]:
    """From paths, bytes or arrays: the images, (n, height, width), and which were readable."""
    decoded: list[Decoded] = []
    readable: list[int] = []
    for i, source in enumerate(progress(sources, "Reading")):
        try:
            page = _page(source)
        except (InputError, OSError) as error:
            if i - len(readable) < MOST_NAMED:
                where = "" if isinstance(source, Path) else f"row {i + 1}, "
                notify(f"passed over {where}{describe(error)}")
            continue
        if page.of > 1:
            notify(f"{_name(sources, i)} has {page.of} pages, and only the first is used")
        width, height = (options.resize, options.resize) if options.resize else page.size
        arrays.check_size(len(sources), width * height)
        if decoded and (height, width) != decoded[0].grey.shape:
            first = "{} is {}x{}".format(_name(sources, readable[0]), *decoded[0].grey.T.shape)
            raise InputError(
                f"{_name(sources, i)} is {width}x{height} but {first}; give --resize, such as 28"
            )
        decoded.append(_decoded(page.picture, (width, height)))
        readable.append(i)

    if not decoded:
        raise InputError("none of its pictures is readable; save them as PNG or JPEG")
    if len(sources) - len(readable) > MOST_NAMED:
        notify(f"in all, {len(sources) - len(readable):,} unreadable pictures were passed over")
    if any(picture.has_colour for picture in decoded):
        notify("colour images were turned into grey")
    _settle(decoded, options)
    return np.stack([_finished(picture, options) for picture in decoded]), readable


def _page(source: Path | bytes | np.ndarray) -> pictures.Page:
    if isinstance(source, Path | bytes):
        return pictures.page(source, flatten=False)
    return pictures.given(source, pictures.MAX_PIXELS)  # an array in a MATLAB cell


def _name(sources: np.ndarray, i: int) -> Path | str:
    return sources[i] if isinstance(sources[i], Path) else f"row {i + 1}"


def _decoded(picture: Image.Image, size: tuple[int, int]) -> Decoded:
    def array(image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC))

    if picture.mode[0] in "IF":  # interpolation may overshoot, which must not move the white
        values = np.asarray(picture, np.float32)
        return Decoded(array(Image.fromarray(values)).clip(values.min(), values.max()))
    opacity, wants_white = None, False
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if picture.getchannel("A").getextrema()[0] != 255:
            opacity, wants_white = array(picture.getchannel("A")), pictures.wants_white(picture)
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture)
    has_colour = picture.mode not in "1L" and np.ptp(np.asarray(picture.convert("RGB")), 2).any()
    return Decoded(array(picture.convert("L")), opacity, wants_white, bool(has_colour))


def _settle(decoded: list[Decoded], options: Options) -> None:
    """Choose the white and the backdrop, unless the training set has chosen them."""
    deep = [picture.grey for picture in decoded if picture.grey.dtype != np.uint8]
    if peaks := [float(grey.max()) for grey in deep]:
        if not options.deep_white or max(peaks) > MOST_OVERSHOOT * options.deep_white:
            options.deep_white = pictures.white_for(max(peaks))
        if not options.pixel_range:
            notify(f"the deep pictures are taken to run from 0 to {options.deep_white:g}")
    votes = [picture.wants_white for picture in decoded if picture.opacity is not None]
    if votes and options.backdrop is None:
        options.backdrop = 255 if 2 * sum(votes) >= len(votes) else 0
        notify(f"what is transparent was made {'white' if options.backdrop else 'black'}")


def _finished(picture: Decoded, options: Options) -> np.ndarray:
    if picture.opacity is not None and options.backdrop:
        return picture.grey + np.minimum(255 - picture.opacity, 255 - picture.grey)
    if picture.grey.dtype != np.uint8 and options.deep_white and not options.pixel_range:
        return np.rint(picture.grey * (255 / options.deep_white)).clip(0, 255).astype(np.uint8)
    return picture.grey
