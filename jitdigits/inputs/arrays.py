"""The rules for images and labels, the same for files and for arrays given in Python."""

import contextlib
import math
import zlib
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from idx import MAX_BYTES
from jitdigits.errors import InputError, notify
from jitdigits.support.files import Json
from jitdigits.support.threads import pieces

MAX_PIXELS = 1 << 20
MAX_CLASSES = 4096
SMALLEST_SIDE = 4  # of a row that is taken for a colour image
_REMEDY = "give the raw pixels, as 0..255 or 0..1, and clip any noise to that range"
_LUMA = np.array([19595, 38470, 7471], np.uint32)  # ITU-R 601 in 16 bits, as Pillow has it


class _Pair(NamedTuple):
    images: np.ndarray  # uint8, (n, height, width)
    labels: np.ndarray  # (n,), whole numbers or words


class Labelled(_Pair):
    """Images with their labels, as every reader returns them."""

    # Where each image came from, as columns by their headings: its index, and any id or file name.
    origin: dict[str, np.ndarray] = {}
    reading: Json = {}  # of a training set: the flags that it was read with
    in_training: int | None = None  # of a test set: how many of its images are training images too

    @classmethod
    def checked(cls, images: np.ndarray, labels: ArrayLike | None) -> Self:
        """Apply the rules for labels, and one more for files: "7" is 7."""
        return cls(images, as_numbers_if_all_are(as_labels(labels, len(images))))

    def take(self, which: slice | np.ndarray) -> Self:
        origin = {heading: column[which] for heading, column in self.origin.items()}
        return type(self)(self.images[which], self.labels[which]).coming_from(origin)

    def coming_from(self, origin: dict[str, np.ndarray]) -> Self:
        self.origin = origin
        return self


def as_numbers_if_all_are(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "U" and all(_is_number(word) for word in np.unique(labels)):
        return labels.astype(np.int64)
    return labels


def _is_number(word: str) -> bool:
    return word.removeprefix("-").isdecimal() and len(word) < 18 and str(int(word)) == word


def check_size(count: int, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"images of {pixels:,} pixels are over the limit of {MAX_PIXELS:,}; shrink them"
        )
    if count * pixels > MAX_BYTES:
        raise InputError("the images are over the 8 GiB limit; use a smaller set")


def colour_side(length: int) -> int | None:
    """The side of the colour image that a row of three times a square holds."""
    side = math.isqrt(length // 3)
    return side if 3 * side * side == length and side >= SMALLEST_SIDE else None


def without_vectors(images: np.ndarray) -> np.ndarray:
    """Images that are row or column vectors, as (n, 784, 1), become flat rows."""
    is_vector = images.ndim == 3 and 1 in images.shape[1:]
    return images.reshape(len(images), math.prod(images.shape[1:])) if is_vector else images


def refuse_label_column(rows: np.ndarray, labels: ArrayLike) -> None:
    """Refuse rows that still hold their label, from which a model would read off the answer."""
    given = np.asarray(labels).ravel()
    are_rows = rows.ndim == 2 and rows.shape[1] > SMALLEST_SIDE**2
    if are_rows and {rows.dtype.kind, given.dtype.kind} <= set("uif") and len(given) == len(rows):
        for end, column in (("first", rows[:, 0]), ("last", rows[:, -1])):
            is_scaled = np.allclose(255.0 * column, given, atol=0.01)
            if (is_scaled or np.array_equal(column, given)) and len(np.unique(column)) > 1:
                raise InputError(f"the {end} column of the pixels holds the labels; leave it out")


def as_numbers(array: ArrayLike) -> np.ndarray:
    """Images of a known form, with any channels last. Their values are as yet unchecked."""
    if hasattr(array, "toarray"):
        raise InputError("sparse input is not supported; give X.toarray()")
    try:
        images = np.asarray(array)
        images = images.astype(np.float64) if images.dtype == object else images
    except (TypeError, ValueError):
        raise InputError("the images must be numbers, and all of one size") from None
    if images.dtype.kind not in "buif":
        raise InputError(f"pixels must be numbers, not {images.dtype}")
    images = without_vectors(images)
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4) and images.shape[1] in (1, 3, 4):
        images = np.moveaxis(images, 1, 3)  # channels first, as PyTorch has them
    if images.ndim not in (2, 3, 4) or images.shape[3:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"images must be shaped (n, height, width) or (n, pixels), not {images.shape}"
        )
    if images.size == 0:
        raise InputError(f"the set is empty (shape {images.shape}); give at least one image")
    check_size(len(images), math.prod(images.shape[1:3]))
    return images


def as_grey(images: np.ndarray) -> np.ndarray:
    """Bytes as (n, height, width). Flat rows become squares if they can, else 1 x pixels."""
    if images.ndim == 4:
        images = _grey(images)
    if images.ndim == 2:
        side = math.isqrt(images.shape[1])
        images = images.reshape(len(images), side if side**2 == images.shape[1] else 1, -1)
    return np.require(images, requirements=["C", "W", "E"])  # one type, so kernels compile once


def finite_range(images: np.ndarray) -> tuple[float, float]:
    low, high = float(images.min()), float(images.max())
    if not math.isfinite(low + high):
        raise InputError(f"some pixels are NaN or infinite; {_REMEDY}")
    return low, high


def refuse_slips(images: np.ndarray) -> tuple[float, float]:
    """Name two common ways of spoiling pixels. Returns their range."""
    low, high = finite_range(images)
    if low >= 0 and 0 < high * 255 < 1.01:
        raise InputError(
            f"the pixels only reach {high:.2g}, as if divided by 255 twice; divide them only once"
        )
    if -128 <= low < -100 and high <= 127 and not (images[:64] % 1).any():
        raise InputError(
            f"the pixels run from {low:g} to {high:g}, as bytes do that were read as int8; view "
            "them as uint8, as in X.astype(numpy.uint8), or add 128 if that was subtracted"
        )
    return low, high


def checked_maximum(images: np.ndarray) -> float:
    low, high = refuse_slips(images)
    if low < 0:
        raise InputError(
            f"some pixels are negative (down to {low:g}), as if standardised; {_REMEDY}"
        )
    if high > 255:
        raise InputError(f"some pixels are above 255 (up to {high:g}); {_REMEDY}")
    return high


def scaled_to_bytes(images: np.ndarray, white: float) -> np.ndarray:
    """0..white as 0..255. Anything beyond is clipped."""
    if images.dtype == np.uint8 and white == 255:
        return images
    result, were_rounded = np.empty(images.shape, np.uint8), False
    for part in pieces(len(images), max(1, (1 << 18) // images[0].size)):
        scaled = (images[part] * np.float32(255 / white)).clip(0, 255)
        result[part] = np.rint(scaled)
        were_rounded |= bool(white == 255 and np.abs(result[part] - scaled).max() > 0.001)
    if were_rounded:
        notify("pixels between 0 and 255 were rounded to whole numbers")
    return result


def as_batch(array: ArrayLike, shape: tuple[int, ...]) -> ArrayLike:
    """A single image of this shape, flat or in colour too, as a batch of one. Else as it is."""
    with contextlib.suppress(ValueError):  # ragged lists are refused later
        given = np.asarray(array).shape
        is_colour = given[:2] == shape and given[2:] in ((1,), (3,), (4,)) and given[1:] != shape
        if given in (shape, (math.prod(shape),)) or is_colour:
            return np.asarray(array)[None]
    return array


def column_names(array: object) -> np.ndarray | None:
    """The column names of a data frame, if they are all words, or else None."""
    names = list(getattr(array, "columns", []))
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def _grey(images: np.ndarray) -> np.ndarray:
    if images.shape[3] == 1:
        return images[..., 0]
    if images.shape[3] == 4 and images[..., 3].min() < 255:
        raise InputError("the images have a fourth channel that is not opaque; give grey or RGB")
    notify("colour images were turned into grey")
    parts = pieces(len(images), max(1, (1 << 20) // images[0].size))
    lumas = (images[part, :, :, :3] @ _LUMA for part in parts)
    return np.concatenate([((luma + 0x8000) >> 16).astype(np.uint8) for luma in lumas])


def as_labels(array: ArrayLike | None, count: int) -> np.ndarray:
    """One label for each of `count` images: whole numbers or words."""
    labels = np.asarray(array)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"labels shaped {labels.shape} are multi-label, one-hot or missing; "
            "give one label per image"
        )
    if len(labels) != count:
        raise InputError(f"there are {count:,} images but {len(labels):,} labels; they must match")
    if labels.dtype.kind in "OT":
        if any(map(_is_missing, labels)):
            raise InputError("some labels are missing (None or NaN); give every image a label")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    if labels.dtype.kind == "f":
        if not (np.abs(labels) < 2.0**53).all() or (labels != np.rint(labels)).any():
            raise InputError(
                "some labels are NaN or fractions, as if continuous; give whole numbers or words"
            )
        labels = labels.astype(np.int64)
    if labels.dtype.kind not in "buiU" or labels.ndim != 1:
        raise InputError(f"labels are whole numbers or words, not {labels.dtype}")
    if labels.dtype.kind == "U":
        from jitdigits.support.spelling import spelt_like  # numbers do without it

        return spelt_like(labels[:0], labels)
    return labels


def _is_missing(label: object) -> bool:
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same


def fit_shape(images: np.ndarray, shape: tuple[int, ...], was_flat: bool = False) -> np.ndarray:
    """`images` in a model's own `shape`, if that is what they are."""
    flat = was_flat or shape[0] == 1 or images.shape[1] == 1
    if images.shape[1:] != shape and not (flat and images[0].size == math.prod(shape)):
        sizes = ["x".join(map(str, size)) for size in (images.shape[1:], shape)]
        raise InputError(
            f"these images are {sizes[0]} but the training images are {sizes[1]}; "
            + ("give their --shape" if flat else "resize them (--resize)")
        )
    return images.reshape(len(images), *shape)


def checksum(images: np.ndarray) -> int:
    """A CRC of some 256 of the images, by which a model knows its own data again."""
    return zlib.crc32(images[:: max(1, len(images) // 256)].tobytes())


def as_rows(images: np.ndarray) -> np.ndarray:
    """(n, height, width) as (n, pixels)."""
    return np.ascontiguousarray(images).reshape(len(images), math.prod(images.shape[1:]))


def class_numbers(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's position in the sorted `classes`, or -1 if it is not one of them."""
    if (classes.dtype.kind == "U") != (labels.dtype.kind == "U"):
        classes, labels = classes.astype(str), labels.astype(str)
    order = np.argsort(classes)
    found = order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
    is_known = classes[found] == labels
    if classes.dtype.kind == "U" and not is_known.all():
        from jitdigits.support.spelling import spelt_like

        respelt = spelt_like(classes, labels)
        if (respelt != labels).any():
            return class_numbers(classes, respelt)
    return np.where(is_known, found, -1)
