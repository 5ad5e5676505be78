"""One rule for every container: which images are for training or testing, and with which labels.

Names decide, and shapes rule out. Where two answers remain, the error lists them.
"""

import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import names
from jitdigits.inputs.named_arrays import CLASS_FOLDERS, PICTURES, PRIORITY, TABLE, NamedArray
from jitdigits.inputs.names import IMAGES, LABELS
from jitdigits.inputs.options import Options

MOST_LISTED = 12


def listed(found: Iterable[NamedArray]) -> str:
    shown = [f"{array.name} {array.shape}" if array.shape else array.name for array in found]
    more = f" and {len(shown) - MOST_LISTED:,} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + more


def different_sets(found: list[NamedArray], flag: str) -> InputError:
    return InputError(
        f"there are different sets; name one with {flag}, or several to join them, and any "
        f"labels with {flag.replace('data', 'labels')}: {listed(found)}"
    )


def first_images(found: list[NamedArray], parts: list[str | None], flag: str) -> list[NamedArray]:
    """The images of the first of `parts` that there is."""
    for part in parts:
        if images := [array for array in found if array.role == IMAGES and array.part == part]:
            return _one_set(_best(images, lambda array: -PRIORITY[array.kind]), found, flag)
    return []


def _one_set(images: list[NamedArray], found: list[NamedArray], flag: str) -> list[NamedArray]:
    """One array or, where no labels lie beside them, several that may each be a class."""
    images = _plainest(images)
    if all(_is_copy(images[0], other) for other in images[1:]):
        return images[:1]
    labels = [array for array in found if array.role == LABELS]
    alike = [a for a in labels if a.shape and a.shape[1:] == (images[0].shape or ())[1:] != ()]
    for array in alike:  # as y.npy is among the letters
        array.role = IMAGES
    images, labels = images + alike, [array for array in labels if array not in alike]
    has_labels = any(_is_named(array) or _counts_agree(images[0], array) for array in labels)
    if has_labels or len({(array.kind, array.path.suffix) for array in images}) > 1:
        raise different_sets(images, flag if flag.startswith("--") else "its path")
    return images


def rivals(images: list[NamedArray], found: list[NamedArray]) -> list[NamedArray]:
    """What might have been read instead of these, or as their labels."""

    def is_rival(other: NamedArray) -> bool:
        if other.role == LABELS:  # class folders have their own
            return first.kind == CLASS_FOLDERS
        is_copy = other.part == first.part and other.shape and other.shape == first.shape
        return other.role == IMAGES and other.part in (None, first.part) and not is_copy

    first, chosen = images[0], set(images)
    return [other for other in found if other not in chosen and is_rival(other)]


def by_piece(
    images: list[NamedArray], labels: NamedArray | None
) -> list[tuple[list[NamedArray], NamedArray | None]]:
    """Each piece with its own labels, if there are any. One array of them is for all the pieces."""
    if not labels or not labels.pieces:
        return [(images, labels)] if labels else [([piece], None) for piece in images]
    own = {piece.mark: piece for piece in labels.pieces}
    if lone := [piece for piece in images if piece.mark not in own]:
        raise InputError(
            f"{lone[0].name} is none of the pieces that have labels: {listed(own.values())}"
        )
    return [([piece], own[piece.mark]) for piece in images]


def _plainest(images: list[NamedArray]) -> list[NamedArray]:
    """Within one file, an array called `images` beats `mean` and `mean_image`."""

    def is_plain(array: NamedArray) -> bool:
        has_plain_name = names.role(array.inner) == IMAGES and not names.family(array.inner)
        return has_plain_name and array.shape is not None

    return _best(images, is_plain) if len({array.path for array in images}) == 1 else images


def test_images(train: list[NamedArray], found: list[NamedArray], part: str) -> list[NamedArray]:
    tests = [array for array in found if array.role == IMAGES and array.part == part]
    tests = tests if len(train) > 1 else _belonging(train[0], tests, found)
    for array in [] if tests or part != names.TEST else found:
        is_of_this_set = array.part == part and array.family == train[0].family
        if array.shape and array.role == LABELS and is_of_this_set:
            raise InputError(f"{array.name}: its images file or array is missing; add it")
    return tests and _one_set(tests, found, "--test-data")


def labels_for(
    images: NamedArray, found: list[NamedArray], column: str | None, flag: str
) -> NamedArray | None:
    labels = [array for array in found if array.role == LABELS and _may_label(array, images, found)]
    labels = [array for array in labels if array.inner == column] or labels
    named = [array for array in labels if _is_named(array) or array.inner == column]
    labels = [array for array in named or labels if _counts_agree(images, array)] or named
    if not (labels := _belonging(images, labels, found)):
        return None
    chosen, *others = labels
    if not all(_is_copy(chosen, other) for other in others):
        raise InputError(
            f"the labels of {images.name} are not clear; name them with {flag}: {listed(labels)}"
        )
    if not named:
        notify(f"{chosen.name} is taken for the labels of {images.name}; see {flag}")
    return chosen


def _is_named(labels: NamedArray) -> bool:
    """As labels; or it is a table with the name of a part, as train.csv is beside train/."""
    has_own_name = labels.inner not in ("", "arr_0")  # which NumPy gives to an unnamed array
    name = labels.inner if has_own_name else labels.path.name
    return names.role(name) == LABELS or (labels.kind == TABLE and bool(labels.part))


def _may_label(labels: NamedArray, images: NamedArray, found: list[NamedArray]) -> bool:
    """Labels are of the images' own part. Labels of no part go with the training images, and with
    test pictures that no other picture shares a name with, as a table then cannot confuse them."""
    if labels.part or images.part in (None, names.TRAIN):
        return labels.part in (None, images.part)
    elsewhere = {file.stem for other in found if other is not images for file in other.files}
    is_distinct = elsewhere.isdisjoint(file.stem for file in images.files)
    return images.kind == PICTURES and labels.kind == TABLE and is_distinct


def _counts_agree(images: NamedArray, labels: NamedArray) -> bool:
    if not images.shape or not labels.shape or bool(images.pieces) != bool(labels.pieces):
        return True
    return bool({images.shape[0], images.shape[-1]} & ({labels.shape[0], labels.shape[-1]} - {1}))


def _belonging(
    images: NamedArray, candidates: list[NamedArray], found: list[NamedArray]
) -> list[NamedArray]:
    """The candidates that are closest to these images, of those that no other set has a better
    claim to."""
    others = [array for array in found if array.role == IMAGES and array.part == images.part]
    others = [array for array in others if PRIORITY[array.kind] <= PRIORITY[images.kind]]

    def is_ours(candidate: NamedArray) -> bool:
        if not (candidate.family <= images.family or images.family <= candidate.family):
            return candidate.path == images.path
        claims = [r for r in others if candidate.role == IMAGES or _counts_agree(r, candidate)]
        owners = _best(claims, lambda r: (*_closeness(r, candidate), _spelling(r, candidate)))
        return not owners or images in owners or _is_copy(owners[0], images)

    return _best(list(filter(is_ours, candidates)), lambda array: _closeness(images, array))


def _closeness(a: NamedArray, b: NamedArray) -> tuple[object, ...]:
    same_part, same_folder = a.part == b.part, a.path.parent == b.path.parent
    same_family = a.family == b.family, names.numbers(a.key) == names.numbers(b.key)
    return a.path == b.path, same_part, same_family, a.kind == b.kind, same_folder


def _spelling(a: NamedArray, b: NamedArray) -> float:
    """One folder may hold two sets that differ only as x.idx3-ubyte does from x-idx3-ubyte.gz."""
    first, second = (re.sub("[A-Za-z]+", "a", array.key) for array in (a, b))
    return SequenceMatcher(None, first, second).ratio()


def _best(found: list[NamedArray], merit: Callable) -> list[NamedArray]:
    merits = list(map(merit, found))
    best = max(merits, default=None)
    return [array for array, its in zip(found, merits, strict=True) if its == best]


def _is_copy(a: NamedArray, b: NamedArray) -> bool:
    """As when a folder holds both an archive's files and what they unpack to, or a file has the
    same images flat and square."""
    if not a.shape or not b.shape or a.shape[0] != b.shape[0]:
        return False
    if a.path == b.path and a.shape == b.shape:  # no file holds the same array twice by chance
        return False
    if names.family(a.path.name) != names.family(b.path.name):
        return False
    return np.array_equal(a.read(Options()).values.ravel(), b.read(Options()).values.ravel())
