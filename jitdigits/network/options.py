"""The settings of training that the MLP and the CNN share, and the learning rate over time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jitdigits.kernels.optimisers import OPTIMISERS
from jitdigits.settings import declared, number, one_of, setting, switch, whole

# The share of --lr that is used when a share `done` of the training has passed.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "onecycle": lambda done: np.interp(done, [0, 0.15, 1], [0.04, 1, 0]),
}
DISTORTIONS = "rotate", "zoom", "shift", "elastic", "flip"  # the settings of augmentation
FRACTION = number(least=0, most=1)


@dataclass(kw_only=True, eq=False)
class TrainingOptions:
    """Of the MLP and the CNN. With these defaults, training is plain SGD on one image at a time."""

    batch: int = setting(1, whole(1), "images for each step")
    optimizer: str = one_of(OPTIMISERS, "sgd", "the optimiser", fixed=True)
    momentum: float = setting(
        0.0, number(least=0, most=0.9999), "momentum of SGD; with Adam, it replaces the first beta"
    )
    decay: float = setting(
        0.0, number(least=0), "weight decay: each step also subtracts lr x decay x the weight"
    )
    schedule: str = one_of(SCHEDULES, "constant", "learning rate over time")
    skip_below: float = setting(
        0.0, number(least=0), "skip the backward pass of images whose loss is below this"
    )
    rotate: float = setting(
        0.0, number(least=0, most=180), "rotate training images by up to this many degrees"
    )
    zoom: float = setting(
        0.0, number(least=0, most=0.9), "stretch each axis by up to this fraction"
    )
    shift: float = setting(0.0, FRACTION, "shift images by up to this fraction of their size")
    elastic: float = setting(0.0, FRACTION, "distort images by about this fraction of their size")
    flip: bool = setting(False, switch, "mirror half of the training images, left to right")


# What holds for a network that lacks one of these settings.
PLAIN_SGD = {name: option.default for name, option in declared(TrainingOptions).items()}
PLAIN_SGD |= {"dropout": 0.0, "label_smoothing": 0.0, "class_weight": None, "features": "pixels"}


def learning_rates(lr: float, schedule: str, epoch: int, epochs: int, count: int) -> np.ndarray:
    """The rate at each of an epoch's `count` images."""
    done = (epoch + np.arange(count) / count) / epochs
    return (lr * SCHEDULES[schedule](done)).astype(np.float32)
