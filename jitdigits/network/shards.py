"""Cutting a mini-batch into shards: the few images that go through the layers together.

An image is known by its position in the epoch. `batch` is an array of one record, which holds the
first position and the size of the present batch.
"""

import numpy as np

from jitdigits.jit.compiler import borrowing_kernel, kernel
from jitdigits.kernels.dense import argmax
from jitdigits.kernels.losses import FILLER

GREY = np.arange(256, dtype=np.float32) / 255  # each byte as the network's input, in 0..1


@borrowing_kernel
def choose_images(
    batch: np.ndarray,
    losses: np.ndarray,
    skip_below: np.ndarray,
    chosen: np.ndarray,
    count: np.ndarray,
) -> None:
    """chosen = the batch's positions, with those whose loss is below skip_below[0] last.

    count[0] = how many come before those.
    """
    first, size = batch[0]["first"], batch[0]["size"]
    front, back = 0, size - 1
    for position in range(first, first + size):
        if losses[position, 0] < skip_below[0]:
            chosen[back] = position
            back -= 1
        else:
            chosen[front] = position
            front += 1
    count[0] = front


@kernel
def load_shard(
    batch: np.ndarray,
    chosen: np.ndarray,
    count: np.ndarray,
    start: int,
    images: np.ndarray,
    targets: np.ndarray,
    x: np.ndarray,
    labels: np.ndarray,
) -> bool:
    """x[pixel, n] = image chosen[start + n]. Returns True if no image is left for this shard.

    A short shard is padded with other images of the batch. `images` may hold only a part
    of the epoch, with each image at its position modulo their number.
    """
    if start >= count[0]:
        return True
    rows = np.empty(len(labels), np.uint64)  # of `images`
    for n in range(len(labels)):
        position = chosen[(start + n) % batch[0]["size"]]
        labels[n] = targets[position] if start + n < count[0] else FILLER
        rows[n] = position % len(images)
    for pixel in range(len(x)):
        for n in range(len(labels)):
            x[pixel, n] = GREY[images[rows[n], pixel]]
    return False


@borrowing_kernel
def gather(sums: np.ndarray, first: int, total: np.ndarray) -> None:
    """total += Σ over rows of sums[row, first:]. Clears those sums for the next batch."""
    for row in range(len(sums)):
        part = sums[row, first:]
        for i in range(len(total)):
            total[i] += part[i]
            part[i] = 0


@borrowing_kernel
def keep_results(
    chosen: np.ndarray, count: np.ndarray, start: int, results: np.ndarray, kept: np.ndarray
) -> None:
    """kept[position] = results[n], for each image n of the shard but the filler."""
    for n in range(min(len(results), count[0] - start)):
        for k in range(results.shape[1]):
            kept[chosen[start + n], k] = results[n, k]


@borrowing_kernel
def find_answers(outputs: np.ndarray, answers: np.ndarray) -> None:
    for n in range(len(outputs)):
        answers[n] = argmax(outputs[n])
