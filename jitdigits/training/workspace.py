"""Running a network on shards: the arrays that its step sees, and prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jitdigits.kernels.buffers import aligned, aligned_copy
from jitdigits.kernels.shards import choose_images, keep_results, load_shard
from jitdigits.storage.weights import Layers
from jitdigits.support.threads import progress
from jitdigits.training.memory import Memory
from jitdigits.training.program import Calls, Program

SHARD = 16  # images, so that their feature maps stay in the cache and fill the widest vectors
DENSE_SHARD = (
    32  # dense layers are small, so more fit, and each pass over the weights serves more images
)
SHARD_VALUES = 1 << 25  # large images get smaller shards, so that one takes 128 MB or so

# What the kernels know of the present batch. `first` is its position in the epoch.
BATCH = np.dtype(
    [
        ("first", "i8"),
        ("size", "i8"),
        ("step", "i8"),
        ("lr", "f4"),
        ("momentum", "f4"),
        ("decay", "f4"),
    ],
    align=True,
)


class Shard(NamedTuple):
    """The arrays that a step works on."""

    x: np.ndarray  # (pixels, images), in 0..1
    labels: np.ndarray  # (images,)
    outputs: np.ndarray  # (images, classes)
    losses: np.ndarray  # (images,)
    W: Layers
    b: Layers
    statistics: dict[int, np.ndarray]  # of batch norm n
    buffer: Callable[[Any, int], np.ndarray]  # a buffer of zeros; the same one for the same key
    # The rest is empty in prediction, and the last two if the shard only goes forward.
    counter: np.ndarray = np.empty(0)  # (1,), the state of dropout's random numbers
    measured: np.ndarray = np.empty(0)  # for batch norm n, how many shards it has averaged
    class_weights: np.ndarray = np.empty(0)  # also empty if all classes weigh the same
    dW: Layers = ()
    db: Layers = ()

    @property
    def is_training(self) -> bool:
        return len(self.counter) > 0

    @property
    def needs_gradient(self) -> bool:
        return bool(self.dW)


class Network(NamedTuple):
    step: Callable[[Shard], Calls]
    values_per_image: int  # in one image's feature maps
    W: Layers
    b: Layers
    memory: Memory
    pixels: int
    engine: str
    threads: int
    least_loss: float = 0  # the lowest possible; --skip-below is measured from it
    shard_size: int = SHARD  # the best number of images for a shard

    def largest_shard(self) -> int:
        return max(1, SHARD_VALUES // self.values_per_image)


class Workspace:
    """One thread's buffers, and the calls that move images into and out of them."""

    def __init__(self, network: Network, batch_size: int, dtype: Any = np.float32) -> None:
        self.network, self.dtype = network, dtype
        self.batch = aligned((1,), BATCH)
        self.chosen, self.count = aligned((batch_size,), np.int64), aligned((1,), np.int64)
        self.buffers: dict[Any, np.ndarray] = {}

    def buffer(self, key: Any, size: int) -> np.ndarray:
        if (key, size) not in self.buffers:
            self.buffers[key, size] = aligned((size,), self.dtype)
        return self.buffers[key, size]

    def shard(self, size: int, W: Layers, b: Layers, statistics: Any) -> Shard:
        x = self.buffer("x", self.network.pixels * size).reshape(-1, size)
        outputs = self.buffer("outputs", size * len(b[-1])).reshape(size, -1)
        labels, losses = aligned((size,), np.int64), self.buffer("losses", size)
        return Shard(x, labels, outputs, losses, W, b, statistics, self.buffer)

    def choose(self, losses: np.ndarray, skip_below: float) -> Calls:
        threshold = np.array([skip_below], np.float32)
        return [partial(choose_images, self.batch, losses, threshold, self.chosen, self.count)]

    def load(self, shard: Shard, start: int, images: np.ndarray, targets: np.ndarray) -> Calls:
        where = self.batch, self.chosen, self.count, start
        return [partial(load_shard, *where, images, targets, shard.x, shard.labels)]

    def keep(self, start: int, results: np.ndarray, kept: np.ndarray) -> Calls:
        rows = results.reshape(len(results), -1)
        return [partial(keep_results, self.chosen, self.count, start, rows, kept)]


def batch_records(count: int, size: int) -> np.ndarray:
    batches = np.zeros(-(-count // size), BATCH)
    batches["first"] = np.arange(0, count, size)
    batches["size"] = np.minimum(size, count - batches["first"])
    return batches


def outputs(network: Network, images: np.ndarray) -> np.ndarray:
    """The network's answers, (n, classes). Each thread takes its own shards, and never waits."""
    images, size = images.reshape(len(images), -1), min(SHARD, network.largest_shard())
    batches = batch_records(len(images), size)
    W, b = (tuple(map(aligned_copy, part)) for part in (network.W, network.b))
    answers = np.empty((len(images), len(b[-1])), np.float32)
    targets, losses = np.zeros(len(images), np.int64), np.zeros((len(images), 1), np.float32)

    spaces = [Workspace(network, size) for _ in range(min(network.threads, len(batches)))]
    programs = []
    for space in spaces:
        shard = space.shard(size, W, b, network.memory.statistics)
        calls = space.choose(losses, -np.inf) + space.load(shard, 0, images, targets)
        programs.append([calls + network.step(shard) + space.keep(0, shard.outputs, answers)])

    def job(thread: int, play: Callable[[np.ndarray], None]) -> None:
        parts = np.array_split(batches[thread :: len(spaces)].copy(), len(batches) // 128 + 1)
        for part in progress(parts, "Testing") if thread == 0 else parts:
            play(part)

    Program(programs, [space.batch for space in spaces], network.engine).run(job)
    return answers
