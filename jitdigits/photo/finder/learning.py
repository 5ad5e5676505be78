"""Training the finder with the CNN's mini-batch trainer."""

from collections.abc import Callable, Iterator

import numpy as np

from jitdigits.network import layer_list
from jitdigits.network.minibatch import MinibatchTrainer
from jitdigits.network.options import PLAIN_SGD, learning_rates
from jitdigits.network.workspace import Stack
from jitdigits.photo.finder import network
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.scenes.canvas import SHAPE
from jitdigits.support.threads import default_threads, in_background

ROUND = 1536  # scenes that are rendered, and then learnt from
PASSES = 2  # over each round, since a scene takes nearly as long to render as to learn
SETTINGS = PLAIN_SGD | {"batch": 16, "optimizer": network.OPTIMISER, "decay": 0.05}
SCENES_IN_SHARD = 8  # a scene has 13 times the pixels of an MNIST image


def train(
    finder: Finder, scene: Callable[[], np.ndarray], rounds: int, lr: float
) -> Iterator[float]:
    """Change `finder`, and yield each pass's mean loss. `scene()` gives a new row of bytes."""
    layers = layer_list.parse(network.LAYERS, (network.PLANES, *SHAPE))
    stack = Stack(finder, layers, network.backpropagate, len(scene()), "tuned")
    stack.shard_size = SCENES_IN_SHARD
    rng, no_labels = np.random.default_rng(0), np.zeros(ROUND, int)  # a scene holds its own
    trainer = MinibatchTrainer(stack, SETTINGS, no_labels, default_threads())
    rendered = in_background(lambda _: np.array([scene() for _ in range(ROUND)]), range(rounds), 1)
    for epoch in range(rounds * PASSES):
        if epoch % PASSES == 0:
            scenes = next(rendered)
        rates = learning_rates(lr, "onecycle", epoch, rounds * PASSES, ROUND)
        yield trainer.run(scenes, no_labels, rng.permutation(ROUND), rates, rng)[0]
