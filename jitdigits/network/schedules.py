"""What an epoch holds: the order of its images, and the learning rate at each."""

from collections.abc import Callable

import numpy as np

from jitdigits.errors import notify
from jitdigits.inputs import arrays

# The share of --lr that is used when a share `done` of the training has passed.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "onecycle": lambda done: np.interp(done, [0, 0.15, 1], [0.04, 1, 0]),
}
SORTED_RUN = 10  # images of a class in a row, on average, at which the order starts to matter


def learning_rates(lr: float, schedule: str, epoch: int, epochs: int, count: int) -> np.ndarray:
    """The rate at each of an epoch's `count` images."""
    done = (epoch + np.arange(count) / count) / epochs
    return (lr * SCHEDULES[schedule](done)).astype(np.float32)


def file_order(targets: np.ndarray) -> np.ndarray:
    """0, 1, 2, ..., unless the images are sorted by class, which SGD cannot learn from."""
    if len(targets) >= SORTED_RUN * (targets.max() + 1) and arrays.is_grouped(targets):
        notify("the images are sorted by class, so they are interleaved for unshuffled training")
        return arrays.interleave(targets)
    return np.arange(len(targets))
