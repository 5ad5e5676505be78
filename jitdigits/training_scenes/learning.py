"""Training the finder with the CNN's mini-batch trainer."""

from collections.abc import Callable, Iterator

import numpy as np

from jitdigits.network import weights
from jitdigits.network.minibatch import MinibatchTrainer
from jitdigits.network.options import PLAIN_SGD, learning_rates
from jitdigits.network.workspace import Stack
from jitdigits.photo.finder import network
from jitdigits.photo.finder.network import Finder
from jitdigits.support.threads import default_threads, in_background
from jitdigits.training_scenes.canvas import SHAPE

ROUND = 1536  # scenes that are rendered, and then learnt from once
AVERAGED = 0.08  # the last share of the rounds, whose weights are averaged
SETTINGS = PLAIN_SGD | {"batch": 16, "optimizer": network.OPTIMISER, "decay": 0.05}
SCENES_IN_SHARD = 8  # a scene has 16 times the pixels of an MNIST image


def train(
    finder: Finder, scene: Callable[[], np.ndarray], rounds: int, lr: float
) -> Iterator[float]:
    """Change `finder`, and yield each round's mean loss. `scene()` gives a new row of bytes."""
    stack = Stack(finder, finder.parsed(SHAPE), network.backpropagate, len(scene()), "tuned")
    stack.shard_size = SCENES_IN_SHARD
    rng, no_labels = np.random.default_rng(0), np.zeros(ROUND, int)  # a scene holds its own
    threads = max(1, default_threads() - 1)  # one core renders the next round
    trainer = MinibatchTrainer(stack, SETTINGS, no_labels, threads)
    rendered = in_background(lambda _: np.array([scene() for _ in range(ROUND)]), range(rounds), 1)
    snapshots = []
    for done, scenes in enumerate(rendered):
        rates = learning_rates(lr, "onecycle", done, rounds, ROUND)
        yield trainer.run(scenes, no_labels, np.arange(ROUND), rates, rng)[0]
        if done + 1 >= (1 - AVERAGED) * rounds:
            snapshots.append(weights.snapshot(finder))
    weights.go_back_to(finder, np.mean(snapshots, axis=0))
