"""How often, and in which order, the images of each class are taken."""

import numpy as np
from numpy.typing import ArrayLike

from jitdigits.errors import InputError, notify
from jitdigits.inputs.arrays import class_numbers

FEW_RUNS = 0.25  # of the runs of equal labels that shuffled data would have
SORTED_RUN = 10  # images of a class in a row, on average, at which the order starts to matter


def class_weights(
    targets: np.ndarray, classes: np.ndarray, rule: str | dict | None, earlier: np.ndarray | int = 0
) -> np.ndarray:
    """For each class: 1, or its weight in a dict. "balanced" is n / (classes x its own images),
    which include so many `earlier` ones."""
    if isinstance(rule, str):  # "balanced"
        counts = np.bincount(targets, minlength=len(classes)) + earlier
        return counts.sum() / (np.count_nonzero(counts) * counts.clip(1))
    weights, names = np.ones(len(classes)), np.array(list(rule or ()), str)
    if (named := class_numbers(classes, names)).min(initial=0) < 0:
        raise InputError(f"--class-weight: there is no class {names[named < 0][0]}; check it")
    weights[named] = list((rule or {}).values())
    return weights


def image_weights(
    targets: np.ndarray, classes: np.ndarray, rule: str | dict | None, given: ArrayLike | None
) -> np.ndarray | None:
    """How often to draw each image, or None for once each. To lengthen a rare image's step instead
    would ruin SGD."""
    if not rule and given is None:
        return None
    own = np.ones(len(targets)) if given is None else np.asarray(given, np.float64)
    if own.shape != targets.shape or not (own.min() >= 0 and 0 < own.sum() < np.inf):
        raise InputError("sample_weight needs a weight of 0 or more for each image, not all zero")
    return own * class_weights(targets, classes, rule)[targets]


def drawn_after(
    earlier: np.ndarray, targets: np.ndarray, classes: np.ndarray, rule: str | dict, seed: int
) -> np.ndarray:
    """For `partial_fit`, whose images may all be of one class. They are weighed against the
    `earlier` counts too, and so a call may draw more images than it was given, or fewer."""
    counts = earlier + np.bincount(targets, minlength=len(earlier))
    weights = class_weights(targets, classes, rule, earlier)
    draws = weights[targets] / np.average(weights, weights=counts)  # expected, of each image
    rng = np.random.default_rng([seed, 0, counts.sum()])
    return drawn_by_weight(np.arange(len(targets)), draws, rng, int(draws.sum() + rng.random()))


def file_order(targets: np.ndarray) -> np.ndarray:
    """0, 1, 2, ..., unless the images are sorted by class, which SGD cannot learn from."""
    if len(targets) >= SORTED_RUN * (targets.max() + 1) and is_grouped(targets):
        notify("the images are sorted by class, so they are interleaved for unshuffled training")
        return interleave(targets)
    return np.arange(len(targets))


def is_grouped(labels: np.ndarray) -> bool:
    """Whether each class comes as one run or a few, as in a file sorted by class."""
    runs = np.count_nonzero(labels[1:] != labels[:-1]) + 1
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    runs_if_shuffled = len(labels) * (1 - np.square(shares).sum())
    is_few = runs == len(shares) or runs < FEW_RUNS * runs_if_shuffled
    return bool(1 < runs < len(labels) and is_few)


def interleave(labels: np.ndarray) -> np.ndarray:
    """A seeded order in which every stretch holds each class in proportion."""
    rng = np.random.default_rng(0)  # not --seed: every run and method sees the same data
    _, first, counts = np.unique(labels, return_index=True, return_counts=True)
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    place = np.empty(len(labels))
    for group in (groups[c] for c in np.argsort(first)):  # by appearance, whatever the names
        place[group] = (rng.permutation(len(group)) + rng.random(len(group))) / len(group)
    return np.argsort(place, kind="stable")


def drawn_by_weight(
    order: np.ndarray, weights: np.ndarray, rng: np.random.Generator, count: int | None = None
) -> np.ndarray:
    """An order as long, or of `count` draws, in which each image's share is that of its weight,
    give or take one draw.

    The draws of one image are spread evenly over the epoch, from its place in `order` on.
    """
    n, totals = len(order) if count is None else count, np.cumsum(weights[order])
    places = np.searchsorted(totals[:-1], (np.arange(n) + rng.random()) / n * totals[-1], "right")
    repeat = np.arange(n) - np.searchsorted(places, places)  # 0, 1, ... for the draws of an image
    times = (places / len(order) + repeat / np.bincount(places)[places]) % 1
    return order[places[np.argsort(times, kind="stable")]]
