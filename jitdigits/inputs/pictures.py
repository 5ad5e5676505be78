"""Image files: finding them in folders, and decoding them upright, opaque and 8-bit."""

import contextlib
import functools
import io
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps, ImageStat, TiffImagePlugin, UnidentifiedImageError

from jitdigits.errors import PASSED_ON, InputError, notify
from jitdigits.inputs import folders

MAX_PIXELS = 120_000_000
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "AVIF", "HEIF")
HEIC = re.compile(rb"(?s).{4}ftyp(?!.*avi[fs])")
PHOTOMETRIC, WHITE_IS_ZERO = 262, 0  # a tag of TIFF, and one of its values
ORIENTATION, ON_ITS_SIDE = 274, (5, 6, 7, 8)  # likewise
MOST_OBLONG = 4.5  # the ratio of a pixel's sides
PDF_DPI, PDF_LONGEST = 200, 2400  # how a page is drawn, and its most pixels a side
WHITES = 1, 255, 4095, 65535  # the usual tops of a range of pixels
LIGHT, PLAIN = 170, 8  # grey levels: the mean of light ink, and the most deviation of bare ink

Given = Image.Image | ArrayLike


class Page(NamedTuple):
    picture: Image.Image  # of mode L or RGB, and perhaps shrunk
    size: tuple[int, int]  # its full width and height
    of: int = 1  # pages in its file


def find(folder: Path) -> list[Path]:
    """The image files in and below a folder."""
    tree = folders.walk(folder)
    if others := tree.all_others():
        notify(f"passed over {len(others)} file(s) not named as images, such as {others[0]}")
    return sorted(tree.all_pictures(), key=lambda path: list(map(folders.natural, path.parts)))


@contextlib.contextmanager
def pages(
    source: Path | bytes, longest: int | None = None, flatten: bool = True
) -> Iterator[list[Callable[[], Page]]]:
    """What decodes each page of a TIFF or PDF, or the one picture of any other file. One page may
    be refused, and the others still read.

    Without `flatten`, a picture keeps its own mode, depth and transparency.
    """
    name = "its picture" if isinstance(source, bytes) else source

    def decoded(number: int) -> Page:
        with _decoding(name if count == 1 else f"{name}#page={number}"):
            if not isinstance(document, Image.Image):
                return Page(picture := _drawn(document[number - 1], longest), picture.size, count)
            document.seek(number - 1)
            if flatten:
                return _as_page(document, longest)._replace(of=count)
            return Page(*_decoded(document, longest), count)

    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        with _decoding(name):
            document, count = _opened(file)
        with contextlib.closing(document):
            yield [functools.partial(decoded, number) for number in range(1, count + 1)]


@contextlib.contextmanager
def _decoding(name: object) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError:
        raise InputError(f"{name}: over the limit of {MAX_PIXELS:,} pixels; shrink it") from None
    except PASSED_ON:
        raise
    except Exception:  # each decoder fails in its own way
        raise InputError(f"{name}: not a readable image; save it as PNG or JPEG") from None


def page(
    source: Path | bytes, number: int = 1, longest: int | None = None, flatten: bool = True
) -> Page:
    with pages(source, longest, flatten) as each:
        if not 1 <= number <= len(each):
            raise InputError(f"{source!s}: there is no page {number}")
        return each[number - 1]()


def given(picture: Given, longest: int) -> Page:
    """A PIL image or an array, treated as one from a file is."""
    image = picture if isinstance(picture, Image.Image) else _from_array(picture)
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(f"a picture has from 1 to {MAX_PIXELS:,} pixels; got {image.size}")
    return _as_page(image, longest, may_draft=False)


def _as_page(stored: Image.Image, longest: int | None, may_draft: bool = True) -> Page:
    """With square pixels. A fax has some 200 dots to the inch across, but only 100 down."""
    across, down = map(float, stored.info.get("dpi", (1, 1)))
    if across != down and stored.getexif().get(ORIENTATION) in ON_ITS_SIDE:
        across, down = down, across
    image, size = _decoded(stored, longest if may_draft else None)
    image = flattened(image)
    if 0 < max(across, down) < MOST_OBLONG * min(across, down):  # or else the tag is damaged
        stretch = np.maximum(1, [down / across, across / down])
        image = image.resize(np.rint(stretch * image.size).astype(int).tolist())
    return Page(shrunk(image, longest), size)


def _opened(file: BinaryIO) -> tuple[Any, int]:
    """Pillow's image or else PDFium's document, and its number of pages."""
    head = file.read(32)
    file.seek(0)
    if head.startswith(tuple(TiffImagePlugin.PREFIXES)):  # Image.open would judge it by page 1
        tiff, count = TiffImagePlugin.TiffImageFile(file), 0
        while tiff.tell() == count:
            with contextlib.suppress(Exception):  # past the end, or at a page that is undecodable
                tiff.seek(count := count + 1)
        tiff.seek(0)
        return tiff, count
    with contextlib.suppress(UnidentifiedImageError):
        return Image.open(file, formats=_formats(bool(HEIC.match(head)))), 1  # not a GIF's frames
    import pypdfium2

    document = pypdfium2.PdfDocument(file)
    document.init_forms()  # or what is written in a form's fields is not drawn
    return document, len(document)


@functools.cache
def _formats(with_heic: bool) -> list[str]:
    Image.init()
    if with_heic:
        import pillow_heif  # under the GPL, and so loaded for these files alone

        pillow_heif.register_heif_opener()
    return [name for name in FORMATS if name in Image.OPEN]


def _decoded(image: Image.Image, longest: int | None) -> tuple[Image.Image, tuple[int, int]]:
    size = image.size
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError
    if longest and max(size) > longest:  # a JPEG decodes much faster at a half or a quarter
        width, height = (max(1, side * longest // max(size)) for side in size)
        image.draft(None, (width, height))
    stored = image.size
    image.load()
    tags = getattr(image, "tag_v2", {})
    is_inverted = image.mode.startswith("I;16") and tags.get(PHOTOMETRIC) == WHITE_IS_ZERO
    image = upright(image.getchannel("L") if image.mode == "LAB" else image)
    if is_inverted:  # Pillow minds that tag only up to 8 bits
        image = Image.fromarray(~np.asarray(image))
    size = size if image.size == stored else (size[1], size[0])
    return image, size


def _drawn(sheet: Any, longest: int | None) -> Image.Image:
    scale = min(PDF_DPI / 72, (longest or PDF_LONGEST) / max(sheet.get_size()))
    return sheet.render(scale).to_pil().convert("RGB")


def upright(image: Image.Image) -> Image.Image:
    """A copy, turned as its EXIF tag says."""
    image = image.copy()
    with contextlib.suppress(Exception):  # Pillow turns it first, then may trip on the other tags
        ImageOps.exif_transpose(image, in_place=True)
    return image


def shrunk(image: Image.Image, longest: int | None) -> Image.Image:
    if longest and max(image.size) > longest:
        width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
        return image.resize((width, height), Image.Resampling.BOX)
    return image


def _from_array(array: ArrayLike) -> Image.Image:
    """(height, width), or with 1, 3 or 4 channels last. Floats may run from 0 to 1."""
    values = np.asarray(array)
    values = values[..., 0] if values.ndim == 3 and values.shape[2] == 1 else values
    is_picture = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))
    if not is_picture or not values.size or values.dtype.kind not in "buif":
        raise InputError(
            "a picture is a path, a PIL image, or an array of numbers, (height, width) or "
            f"(height, width, 3 or 4); got {values.dtype} of shape {values.shape}"
        )
    if not 0 <= values.min() <= values.max() <= WHITES[-1]:
        raise InputError("a picture's pixels must be from 0 to 1, 255 or 65535, and not NaN")
    return Image.fromarray(values if values.dtype == np.uint8 else _as_bytes(values))


def white_for(peak: float) -> int:
    return next((top for top in WHITES if peak <= top), WHITES[-1])


def _as_bytes(values: np.ndarray) -> np.ndarray:
    white = white_for(values.max())
    return np.rint(values.astype(np.float32).clip(0, white) * (255 / white)).astype(np.uint8)


def flattened(image: Image.Image) -> Image.Image:
    """Mode L or RGB."""
    if image.mode[0] in "IF":
        return Image.fromarray(_as_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        backdrop = Image.new("RGBA", image.size, "white" if wants_white(image) else "black")
        image = Image.alpha_composite(backdrop, image)
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def wants_white(image: Image.Image) -> bool:
    """What is transparent in an RGBA image should be white behind dark ink, black behind light."""
    opaque = image.getchannel("A").point(lambda alpha: 255 * (alpha > 0))
    shades = ImageStat.Stat(image.convert("L"), opaque)
    is_light = shades.count[0] > 0 and shades.mean[0] > LIGHT
    # What is opaque is a sheet of paper if it fills most of the picture and bears writing.
    is_paper = 2 * shades.count[0] > image.width * image.height and shades.stddev[0] > PLAIN
    return is_light == is_paper
