"""Holding images out, and finding the copies that would flatter a score."""

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs import arrays
from jitdigits.inputs.arrays import Labelled


def first_copies(*sets: np.ndarray) -> np.ndarray:
    """For each image of these sets in turn: the number of the first that equals it."""
    rows = list(map(arrays.as_rows, sets))
    words = rows[0].shape[1] // 8  # a quick hash of 8 bytes at a time rules out nearly all
    factors = np.random.default_rng(0).integers(1 << 63, size=words, dtype=np.uint64) * 2 + 1
    hashes = np.concatenate([some[:, : 8 * words].view(np.uint64) @ factors for some in rows])
    in_order = np.sort(hashes)
    is_suspect = np.isin(hashes, in_order[1:][in_order[1:] == in_order[:-1]])

    firsts, start = np.arange(len(hashes)), 0
    seen: dict[bytes, int] = {}
    for some in rows:
        for n in np.flatnonzero(is_suspect[start : start + len(some)]).tolist():
            firsts[start + n] = seen.setdefault(some[n].tobytes(), start + n)
        start += len(some)
    return firsts


def hold_out(part: Labelled, share: float) -> tuple[Labelled, Labelled]:
    """Split off a seeded share of each class, but never all of it. Copies go together."""
    distinct, copy_of = np.unique(first_copies(part.images), return_inverse=True)
    labels = part.labels[distinct]
    order = arrays.interleave(labels)
    by_class = order[np.argsort(labels[order], kind="stable")]
    held = np.zeros(len(order), bool)
    for group in np.split(by_class, np.cumsum(np.unique(labels, return_counts=True)[1])[:-1]):
        held[group[: min(len(group) - 1, max(1, round(share * len(group))))]] = True
    if not held.any():
        raise InputError(
            "no class has two images that differ, so none can be held out; add some, or --test-data"
        )
    return part.take(~held[copy_of]), part.take(held[copy_of])


def hold_out_last(part: Labelled, count: int) -> tuple[Labelled, Labelled]:
    """Split off the last `count` distinct images, with any copies of them."""
    distinct, copy_of = np.unique(first_copies(part.images), return_inverse=True)
    if count >= len(distinct):
        raise InputError(
            f"--validation {count} leaves none of the {len(distinct):,} training images; lower it"
        )
    if len(distinct) == len(copy_of):  # slices take no memory
        return part.take(slice(-count)), part.take(slice(-count, None))
    held = copy_of >= len(distinct) - count
    return part.take(~held), part.take(held)
