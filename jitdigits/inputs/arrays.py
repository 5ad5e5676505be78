"""The rules for images and labels, the same for files and for arrays given in Python."""

import math
from typing import Any

import numpy as np

from idx import MAX_BYTES
from jitdigits.errors import InputError, notify
from jitdigits.support.threads import pieces

MAX_PIXELS = 1 << 20
_LUMA = np.array([19595, 38470, 7471], np.uint32)  # ITU-R 601 in 16 bits, as Pillow has it


def check_size(count: int, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"images of {pixels:,} pixels are over the limit of {MAX_PIXELS:,}; shrink them"
        )
    if count * pixels > MAX_BYTES:
        raise InputError("the images are over the 8 GiB limit; use a smaller set")


def as_images(array: Any) -> np.ndarray:
    """8-bit grey images, (n, height, width).

    Flat rows become squares if they can, else 1 x pixels.
    """
    try:
        images = np.asarray(array)
        images = images.astype(np.float64) if images.dtype == object else images
    except (TypeError, ValueError):
        raise InputError("the images must be numbers, and all of one size") from None
    if images.dtype.kind not in "buif":
        raise InputError(f"pixels must be numbers, not {images.dtype}")
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4) and images.shape[1] in (1, 3, 4):
        images = np.moveaxis(images, 1, 3)  # channels first, as PyTorch has them
    if images.ndim not in (2, 3, 4) or images.shape[3:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"images must be shaped (n, height, width) or (n, pixels), not {images.shape}"
        )
    if images.size == 0:
        raise InputError(f"the set is empty (shape {images.shape}); give at least one image")
    check_size(len(images), math.prod(images.shape[1:3]))

    images = _as_bytes(images)
    if images.ndim == 4:
        images = _grey(images)
    if images.ndim == 2:
        side = math.isqrt(images.shape[1])
        images = images.reshape(len(images), side if side**2 == images.shape[1] else 1, -1)
    return np.require(images, requirements=["C", "W", "E"])  # one type, so kernels compile once


def _as_bytes(images: np.ndarray) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    low, high = float(images.min()), float(images.max())
    remedy = "give the raw pixels, as 0..255 or 0..1"
    if not math.isfinite(low + high):
        raise InputError(f"some pixels are NaN or infinite; {remedy}")
    if low < 0:
        raise InputError(
            f"some pixels are negative (down to {low:g}), as if standardised; {remedy}"
        )
    if high > 255:
        raise InputError(f"some pixels are above 255 (up to {high:g}); {remedy}")
    if images.dtype.kind in "ui":
        return images.astype(np.uint8)

    scale = np.float32(255 if high <= 1.001 else 1)
    result, fractions = np.empty(images.shape, np.uint8), False
    for part in pieces(len(images), max(1, (1 << 18) // images[0].size)):
        result[part] = np.rint(images[part] * scale)
        fractions |= bool(scale == 1 and np.abs(result[part] - images[part]).max() > 0.001)
    if fractions and high < 64:
        raise InputError(f"pixels are fractions up to {high:g}, as if standardised; {remedy}")
    if fractions:
        notify("pixels between 0 and 255 were rounded to whole numbers")
    return result


def _grey(images: np.ndarray) -> np.ndarray:
    if images.shape[3] == 1:
        return images[..., 0]
    if images.shape[3] == 4 and images[..., 3].min() < 255:
        raise InputError("the images have a fourth channel that is not opaque; give grey or RGB")
    notify("colour images were turned into grey")
    parts = pieces(len(images), max(1, (1 << 20) // images[0].size))
    return np.concatenate(
        [((images[p, :, :, :3] @ _LUMA + 0x8000) >> 16).astype(np.uint8) for p in parts]
    )


def as_labels(array: Any, count: int) -> np.ndarray:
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
        if any(label is None or label != label for label in labels):
            raise InputError("some labels are missing (None or NaN); give every image a label")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8", "replace")
    if labels.dtype.kind == "f":
        if not (np.abs(labels) < 2.0**53).all() or (labels != np.rint(labels)).any():
            raise InputError("some labels are NaN or fractions; labels are whole numbers or words")
        labels = labels.astype(np.int64)
    if labels.dtype.kind not in "buiU" or labels.ndim != 1:
        raise InputError(f"labels are whole numbers or words, not {labels.dtype}")
    return labels


def fit_shape(images: np.ndarray, shape: tuple[int, ...], was_flat: bool = False) -> np.ndarray:
    """`images` in a model's own `shape`, if that is what they are."""
    flat = was_flat or shape[0] == 1 or images.shape[1] == 1
    if images.shape[1:] != shape and not (flat and images[0].size == math.prod(shape)):
        sizes = ["x".join(map(str, size)) for size in (images.shape[1:], shape)]
        raise InputError(
            f"these images are {sizes[0]} but the training images are {sizes[1]}; resize them"
        )
    return images.reshape(len(images), *shape)


def as_rows(images: np.ndarray) -> np.ndarray:
    """(n, height, width) as (n, pixels)."""
    return images.reshape(len(images), math.prod(images.shape[1:]))


def class_numbers(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label's position in the sorted `classes`, or -1 if it is not one of them."""
    if (classes.dtype.kind == "U") != (labels.dtype.kind == "U"):
        classes, labels = classes.astype(str), labels.astype(str)
    order = np.argsort(classes)
    found = order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
    return np.where(classes[found] == labels, found, -1)


def confusion(classes: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """counts[true class, predicted class]. Images of a class not in `classes` are left out."""
    rows, columns = class_numbers(classes, true), class_numbers(classes, predicted)
    counts = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(counts, (rows[rows >= 0], columns[rows >= 0]), 1)
    return counts


def is_grouped(labels: np.ndarray) -> bool:
    """Whether each class comes as one run, as in a file sorted by class."""
    runs = np.count_nonzero(labels[1:] != labels[:-1]) + 1
    return bool(1 < runs < len(labels) and runs == len(np.unique(labels)))


def interleave(labels: np.ndarray) -> np.ndarray:
    """A seeded order in which every stretch holds each class in proportion."""
    rng = np.random.default_rng(0)  # not --seed: every run and method sees the same data
    _, first, counts = np.unique(labels, return_index=True, return_counts=True)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    place = np.empty(len(labels))
    for group in (groups[c] for c in np.argsort(first)):  # by appearance, whatever the names
        place[group] = (rng.permutation(len(group)) + rng.random(len(group))) / len(group)
    return np.argsort(place, kind="stable")
