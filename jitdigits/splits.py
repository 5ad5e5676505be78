"""Holding images out for validation and testing.

All copies of an image stay on one side, and an image that a model has learnt is never held out for
it. Training on the rest changes no choice, so --resume and --load find the same images again.
"""

from collections.abc import Callable

import numpy as np

from jitdigits import learnt, sampling
from jitdigits.classifier import Classifier
from jitdigits.errors import InputError
from jitdigits.inputs.arrays import Labelled

HELD_OUT = 0.2  # of each class, which becomes the test set when there is none
MOST_OF_THE_NEW = 0.5  # of the images that a model has not learnt, so that it can learn the others
FEWEST_NEW = 10  # images, to score on them when the model has learnt the rest

Split = tuple[Labelled, Labelled]  # what is left, and what is held out


def distinct(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the images that are no copy of an earlier one; and which of these each is."""
    _, firsts, inverse = np.unique(learnt.hashes(images), return_index=True, return_inverse=True)
    return np.unique(firsts[inverse], return_inverse=True)


def hold_out_share(part: Labelled, model: Classifier | None = None) -> Split:
    """A seeded share of each class, but never all of it."""
    places, copy_of = distinct(part.images)
    labels = part.labels[places]
    order = sampling.interleave(labels)
    by_class = order[np.argsort(labels[order], kind="stable")]
    classes = np.split(by_class, np.cumsum(np.unique(labels, return_counts=True)[1])[:-1])

    def choose(is_new: np.ndarray) -> np.ndarray:
        is_chosen = np.zeros(len(places), bool)
        for members in classes:
            wanted = min(len(members) - 1, max(1, round(HELD_OUT * len(members))))
            candidates = members[: int(MOST_OF_THE_NEW * len(members))]
            is_chosen[candidates[is_new[candidates]][:wanted]] = True
        return is_chosen

    is_test = _chosen(choose, part, places, model)
    if len(classes) == len(places):
        raise InputError(
            "no class has two images that differ, so none can be held out; add some, or --test-data"
        )
    if is_test.sum() < min(FEWEST_NEW, choose(np.ones(len(places), bool)).sum()):
        raise InputError(
            "the model has learnt too many of these images for a test set to be held out; give "
            "--test-data, or train with --no-hold-out"
        )
    return part.take(~is_test[copy_of]), part.take(is_test[copy_of])


def hold_out_last(part: Labelled, count: int, model: Classifier | None = None) -> Split:
    """The last `count` distinct images."""
    places, copy_of = distinct(part.images)
    if count >= len(places):
        raise InputError(
            f"--validation {count} leaves none of the {len(places):,} training images; lower it"
        )

    def choose(is_new: np.ndarray) -> np.ndarray:
        new_from_here = np.cumsum(is_new[::-1])[::-1]
        return is_new & (new_from_here <= count)

    is_validation = _chosen(choose, part, places, model)
    if is_validation.sum() < count:
        raise InputError(
            f"--validation {count}: only {is_validation.sum():,} of the {len(places):,} training "
            "images are known to be new to the model; add new ones, or lower it"
        )
    if is_validation[-count:].all() and len(places) == len(copy_of):  # slices take no memory
        return part.take(slice(-count)), part.take(slice(-count, None))
    return part.take(~is_validation[copy_of]), part.take(is_validation[copy_of])


def _chosen(
    choose: Callable[[np.ndarray], np.ndarray],
    part: Labelled,
    places: np.ndarray,
    model: Classifier | None,
) -> np.ndarray:
    """The usual choice among these places or, if the model has learnt any of it, one of the rest.

    The usual one is tried first since an older model can tell only whether a whole set is new.
    """
    usual = choose(np.ones(len(places), bool))
    if model and usual.any() and model._has_learnt(part.images[places[usual]]).any():
        return choose(~model._has_learnt(part.images)[places])
    return usual
