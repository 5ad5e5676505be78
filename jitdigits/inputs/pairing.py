"""One rule for every container: which images are for training or testing, and with which labels.

Names decide, and shapes rule out. Where two answers remain, the error lists them.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import names
from jitdigits.inputs.found import ARRAY, PICTURES, PRIORITY, TABLE, Found, Options
from jitdigits.inputs.names import IMAGES, LABELS

MOST_LISTED = 12


def listed(found: Iterable[Found]) -> str:
    shown = [f"{array.name} {array.shape}" if array.shape else array.name for array in found]
    more = f" and {len(shown) - MOST_LISTED:,} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + more


def first_images(found: list[Found], parts: list[str | None], flag: str) -> list[Found]:
    """The images of the first of `parts` that there is: one array, or the pieces of a set."""
    for part in parts:
        images = [array for array in found if array.role == IMAGES and array.part == part]
        if images:
            best = _best(images, lambda array: -PRIORITY[array.kind])
            return _pieces(best, found, f"there are different sets; name one with {flag}")
    return []


def _pieces(images: list[Found], found: list[Found], problem: str) -> list[Found]:
    """Several arrays are one set if they are numbered, or if each is a class with no labels."""
    images = _plainest(images)
    keys, kinds = [array.key for array in images], {(a.kind, a.path.suffix) for a in images}
    if len(images) > 1 and len(kinds) == 1 and not _is_copy(*images[:2]):
        may_be_classes = not any(array.role == LABELS and _is_named(array) for array in found)
        has_own_labels = sum(a.role == LABELS for a in found) != 1 or images[0].kind != ARRAY
        if (names.are_pieces(keys) and has_own_labels) or (
            may_be_classes and all(names.differences(keys))
        ):
            return images
    return [_only(images, problem)]


def _plainest(images: list[Found]) -> list[Found]:
    """Within one file, an array called `images` beats `mean` and `mean_image`."""

    def is_plain(array: Found) -> bool:
        has_plain_name = names.role(array.inner) == IMAGES and not names.family(array.inner)
        return has_plain_name and array.shape is not None

    return _best(images, is_plain) if len({array.path for array in images}) == 1 else images


def test_images(train: list[Found], found: list[Found], part: str) -> list[Found]:
    tests = [array for array in found if array.role == IMAGES and array.part == part]
    ours = [test for piece in train for test in _belonging(piece, tests, found)]
    tests = [test for test in tests if test in ours]
    return tests and _pieces(tests, found, "there are several test sets; name one with --test-data")


def labels_for(images: Found, found: list[Found], column: str | None, flag: str) -> Found | None:
    labels = [array for array in found if array.role == LABELS and _may_label(array, images, found)]
    labels = [array for array in labels if array.inner == column] or labels
    named = [array for array in labels if _is_named(array) or array.inner == column]
    labels = [array for array in named or labels if _counts_agree(images, array)] or named
    if not (labels := _belonging(images, labels, found)):
        return None
    chosen = _only(labels, f"the labels of {images.name} are not clear; name them with {flag}")
    if not named:
        notify(f"{chosen.name} is taken for the labels of {images.name}; see {flag}")
    return chosen


def _is_named(labels: Found) -> bool:
    """As labels; or it is a table with the name of a part, as train.csv is beside train/."""
    has_own_name = labels.inner not in ("", "arr_0")  # which NumPy gives to an unnamed array
    name = labels.inner if has_own_name else labels.path.name
    return names.role(name) == LABELS or (labels.kind == TABLE and bool(labels.part))


def _may_label(labels: Found, images: Found, found: list[Found]) -> bool:
    """Labels are of the images' own part. Labels of no part go with the training images, and with
    test pictures that no other picture shares a name with, as a table then cannot confuse them."""
    if labels.part or images.part in (None, names.TRAIN):
        return labels.part in (None, images.part)
    elsewhere = {file.stem for other in found if other is not images for file in other.files}
    is_distinct = elsewhere.isdisjoint(file.stem for file in images.files)
    return images.kind == PICTURES and labels.kind == TABLE and is_distinct


def _counts_agree(images: Found, labels: Found) -> bool:
    if not images.shape or not labels.shape:
        return True
    return bool({images.shape[0], images.shape[-1]} & ({labels.shape[0], labels.shape[-1]} - {1}))


def _belonging(images: Found, candidates: list[Found], found: list[Found]) -> list[Found]:
    """The candidates that are closest to these images, of those that no other set has a better
    claim to."""
    rivals = [array for array in found if array.role == IMAGES and array.part == images.part]
    rivals = [array for array in rivals if PRIORITY[array.kind] <= PRIORITY[images.kind]]

    def is_ours(candidate: Found) -> bool:
        if not (candidate.family <= images.family or images.family <= candidate.family):
            return candidate.path == images.path
        claims = [r for r in rivals if candidate.role == IMAGES or _counts_agree(r, candidate)]
        owners = _best(claims, lambda r: (*_closeness(r, candidate), _spelling(r, candidate)))
        return not owners or images in owners or _is_copy(owners[0], images)

    return _best(list(filter(is_ours, candidates)), lambda array: _closeness(images, array))


def _closeness(a: Found, b: Found) -> tuple[Any, ...]:
    same_part, same_folder = a.part == b.part, a.path.parent == b.path.parent
    same_family = a.family == b.family, names.numbers(a.key) == names.numbers(b.key)
    return a.path == b.path, same_part, same_family, a.kind == b.kind, same_folder


def _spelling(a: Found, b: Found) -> float:
    """One folder may hold two sets that differ only as x.idx3-ubyte does from x-idx3-ubyte.gz."""
    first, second = (re.sub("[A-Za-z]+", "a", array.key) for array in (a, b))
    return SequenceMatcher(None, first, second).ratio()


def _best(found: list[Found], merit: Any) -> list[Found]:
    merits = list(map(merit, found))
    best = max(merits, default=None)
    return [array for array, its in zip(found, merits, strict=True) if its == best]


def _only(found: list[Found], problem: str) -> Found:
    if not all(_is_copy(found[0], other) for other in found[1:]):
        raise InputError(f"{problem}: {listed(found)}")
    return found[0]


def _is_copy(a: Found, b: Found) -> bool:
    """As when a folder holds both an archive's files and what they unpack to, or a file has the
    same images flat and square."""
    if not a.shape or not b.shape or a.shape[0] != b.shape[0]:
        return False
    if a.path == b.path and a.shape == b.shape:  # no file holds the same array twice by chance
        return False
    if names.family(a.path.name) != names.family(b.path.name):
        return False
    return np.array_equal(a.read(Options()).values.ravel(), b.read(Options()).values.ravel())
