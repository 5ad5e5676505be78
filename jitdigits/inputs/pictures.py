"""Image files: finding them in folders, and decoding them upright, opaque and 8-bit."""

import os
import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageStat

from jitdigits.errors import InputError, notify

MAX_PIXELS = 120_000_000
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])", re.IGNORECASE)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, 2.png before 10.png, without hidden files and the like."""

    def natural(name: str) -> tuple[list[str | int], str]:
        parts = re.split("([0-9]+)", name)
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], name

    names = [n for n in os.listdir(folder) if n[0] != "." and n.lower() not in _CLUTTER]
    return [folder / name for name in sorted(names, key=natural)]


def find(folder: Path, depth: int = 8) -> list[Path]:
    """The image files in and below a folder."""
    found: list[Path] = []
    others: list[Path] = []
    for path in entries(folder):
        if path.is_dir():
            found += find(path, depth - 1) if depth else []
        else:
            (found if _SUFFIX.fullmatch(path.suffix) else others).append(path)
    if others:
        notify(f"passed over {len(others)} file(s) not named as images, such as {others[0]}")
    return found


def read(path: Path, longest: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """The picture in mode L or RGB, shrunk to `longest` if given, and its full width and height."""
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            Image.init()
            image: Image.Image = Image.open(file, formats=[f for f in FORMATS if f in Image.OPEN])
            size = image.size
            if size[0] * size[1] > MAX_PIXELS:
                raise Image.DecompressionBombError
            if longest and max(size) > longest:
                image.draft(
                    None, (size[0] * longest // max(size) or 1, size[1] * longest // max(size) or 1)
                )
            stored = image.size
            image = ImageOps.exif_transpose(image)
            size = size if image.size == stored else (size[1], size[0])
            image = flattened(image)
        except Image.DecompressionBombError:
            raise InputError(
                f"{path}: over the limit of {MAX_PIXELS:,} pixels; shrink it"
            ) from None
        except MemoryError:
            raise
        except Exception:  # each decoder fails in its own way
            raise InputError(f"{path}: not a readable image; save it as PNG or JPEG") from None
    if longest:
        image.thumbnail((longest, longest), Image.Resampling.BOX, reducing_gap=None)
    return image, size


def flattened(image: Image.Image) -> Image.Image:
    """Mode L or RGB. What is transparent becomes white behind dark ink, black behind light."""
    if image.mode[0] in "IF":
        deep = np.asarray(image, np.float32)
        white = next((top for top in (1, 255, 4095) if deep.max() <= top), 65535)
        return Image.fromarray(np.rint(deep.clip(0, white) * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        shades = ImageStat.Stat(image.convert("L"), alpha)
        is_light = shades.count[0] > 0 and shades.mean[0] > 170
        is_paper = 2 * np.count_nonzero(np.asarray(alpha) > 127) > image.width * image.height
        backdrop = Image.new("RGBA", image.size, "black" if is_light != is_paper else "white")
        image = Image.alpha_composite(backdrop, image)
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
