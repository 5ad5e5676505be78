"""How often, and in which order, the images of each class are taken."""

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs.arrays import class_numbers

FEW_RUNS = 0.25  # of the runs of equal labels that shuffled data would have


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
