"""--check-gradients for the CNN: the same kinds of layer, but narrow, on the smallest images."""

import contextlib
import re
from typing import Any

import numpy as np

from jitdigits.cnn import layer_list
from jitdigits.errors import InputError
from jitdigits.storage.weights import Layers
from jitdigits.training import gradient_check
from jitdigits.training.workspace import SHARD, Workspace

MOST_CHANNELS = 5
SIDES = range(4, 257)  # of the images that are tried
MARGIN = 3  # pixels beyond the smallest image that fits, so that some maps are more than a point


def check_gradients(model: Any) -> None:
    text = "-".join(map(_narrowed, layer_list.check(model.layers).split("-")))
    side = _smallest_side(text) + MARGIN
    check_one_batch(model, (side, side + 1), layers=text)


def check_one_batch(model: Any, shape: tuple[int, int], **smaller: Any) -> None:
    """For any network on the mini-batch trainer."""
    small, images, targets = gradient_check.small_network(
        model, shape, SHARD, batch=SHARD, **smaller
    )
    network = small.network()
    space = Workspace(network, SHARD, np.float64)
    statistics = {n: s.astype(np.float64) for n, s in network.memory.statistics.items()}
    counter, measured = np.zeros(1, np.int64), np.zeros(len(small.W), np.int64)
    first_count = np.random.default_rng([small.seed, 1]).integers(1 << 32)  # as the trainer draws

    def loss(W: Layers, b: Layers) -> float:
        shard = space.shard(SHARD, W, b, statistics)._replace(counter=counter, measured=measured)
        shard.x[:], shard.labels[:] = images.reshape(SHARD, -1).T / 255, targets
        counter[0] = first_count  # the same dropout masks as in the step
        for call in network.step(shard):
            call()
        return float(shard.losses.mean())

    names: list[str] = []  # each layer with weights, and those that follow it
    for layer in small.stack():
        if layer.weight_shape:
            names.append(layer.word)
        elif names and not layer.word.startswith("conv"):
            names[-1] += f"-{layer.word}"
    gradient_check.compare(small, images, targets, loss, names)


def _narrowed(word: str) -> str:
    form, numbers = layer_list.look_up(word)
    if "C" not in form:
        return word
    return re.sub("[0-9]+", str(min(numbers[0], MOST_CHANNELS)), word, count=1)


def _smallest_side(text: str) -> int:
    for side in SIDES:
        with contextlib.suppress(InputError):
            layer_list.parse(text, (1, side, side))
            return side
    raise InputError(f"--check-gradients needs --layers that fit {SIDES[-1]}x{SIDES[-1]} images")
