"""Running a list of layers on shards: the few images of a batch that go through them together.

An image is known by its position in the epoch. `batch` is an array of one record, which holds the
first position and the size of the present batch.
"""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
from numba import config
from numpy.typing import DTypeLike

from jitdigits.engine import is_tuned, on_engine, seed_random_numbers
from jitdigits.engine.buffers import GREY, aligned, aligned_copy
from jitdigits.engine.program import Calls, Program, recorded
from jitdigits.engine.signals import new_signals
from jitdigits.jit import edits
from jitdigits.jit.compiler import borrowing_kernel, kernel
from jitdigits.jit.stamps import Function, Watch, draws_random_numbers, is_compiled
from jitdigits.kernels.dense import argmax
from jitdigits.kernels.dropout import scramble
from jitdigits.kernels.losses import FILLER
from jitdigits.kernels.optimisers import BATCH
from jitdigits.network import layer_list
from jitdigits.network.layers import Layer, Shard
from jitdigits.network.weights import Arrays, Results, Weights, learnt
from jitdigits.support.threads import in_parallel, pieces


def batch_records(count: int, size: int) -> np.ndarray:
    batches = np.zeros(-(-count // size), BATCH)
    batches["first"] = np.arange(0, count, size)
    batches["size"] = np.minimum(size, count - batches["first"])
    return batches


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


@kernel
def seed_shard(counter: np.ndarray) -> None:
    """For edited code that draws random numbers. In prediction there is no counter."""
    seed_random_numbers(scramble(counter[0]) if len(counter) else 0)
    counter += 1


SHARD = 16  # images, so that their feature maps stay in the cache and fill the widest vectors
SHARD_VALUES = 1 << 25  # large images get smaller shards, so that one takes 128 MB or so
SHARDS_IN_A_CALL = 32


class Stack:
    """Layers, with their weights and the function that takes a shard through them, on an engine."""

    least_loss = 0.0  # the lowest possible; --skip-below is measured from it
    shard_size = SHARD  # the best number of images for a shard

    def __init__(
        self, weights: Weights, layers: list[Layer], function: Function, pixels: int, engine: str
    ) -> None:
        """`pixels` is the length of a column of shard.x."""
        self.weights, self.pixels, self.backpropagate = weights, pixels, on_engine(engine, function)
        self.layers = layer_list.on_engine(layer_list.swapper(engine), layers)
        methods = {getattr(type(x), name) for x in layers for name in ("forward", "backward")}
        # Edited Python may do more than call kernels, so it runs for every shard, on one thread.
        self.is_edited = not all(map(is_compiled, edits.edited_in(function, *methods)))
        # A live step runs as Python for every shard. Otherwise its calls are recorded once.
        self.is_live = self.is_edited or not is_tuned(engine) or config.DISABLE_JIT
        held = [value for x in layers for value in vars(x).values() if edits.is_function(value)]
        self.watch = Watch(function, *methods, *held)
        self.is_random = draws_random_numbers(*edits.edited_in(function, *methods, *held))

    def calls(self, shard: Shard) -> Calls:
        passes = partial(self.backpropagate, layer_list.connect(self.layers, shard), shard)
        calls = [passes] if self.is_live else recorded(passes)
        return [partial(seed_shard, shard.counter), *calls] if self.is_random else calls

    def largest_shard(self) -> int:
        return max(1, SHARD_VALUES // layer_list.values_per_image(self.layers))


class Workspace:
    """One thread's buffers, and the calls that move images into and out of them."""

    def __init__(self, stack: Stack, batch_size: int, dtype: DTypeLike = np.float32) -> None:
        self.pixels, self.dtype = stack.pixels, dtype
        self.batch = aligned((1,), BATCH)
        self.chosen, self.count = aligned((batch_size,), np.int64), aligned((1,), np.int64)
        self.buffers: dict[Hashable, np.ndarray] = {}

    def buffer(self, key: Hashable, size: int) -> np.ndarray:
        if (key, size) not in self.buffers:
            self.buffers[key, size] = aligned((size,), self.dtype)
        return self.buffers[key, size]

    def shard(self, size: int, W: Arrays, b: Arrays, statistics: dict[int, np.ndarray]) -> Shard:
        x = self.buffer("x", self.pixels * size).reshape(-1, size)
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


class ShardPredictor:
    """Outputs and losses, for rows of bytes. Each thread takes its own shards, and never waits."""

    def __init__(self, stack: Stack, size: int = SHARD) -> None:
        self.stack, self.size = stack, min(size, stack.largest_shard())
        self.copies = list(map(aligned_copy, learnt(stack.weights)))
        self.idle: list[Callable[..., Results]] = []  # programs that no thread is using
        self.loaded: object = None

    def load_weights(self) -> None:
        for ours, theirs in zip(self.copies, learnt(self.stack.weights), strict=True):
            ours[...] = theirs

    def on_part(self, images: np.ndarray, targets: np.ndarray) -> Results:
        try:
            program = self.idle.pop()
        except IndexError:
            program = self._new_program()
        results = program(images, targets)
        self.idle.append(program)
        return results

    def __call__(self, images: np.ndarray, targets: np.ndarray, threads: int) -> Results:
        parts = pieces(len(images), SHARDS_IN_A_CALL * self.size)
        threads = 1 if self.stack.is_edited else threads
        done = in_parallel(lambda p: self.on_part(images[p], targets[p]), parts, threads, "Testing")
        outputs, losses = map(np.concatenate, zip(*done, strict=True))
        return outputs, losses

    def _new_program(self) -> Callable[..., Results]:
        stack, room, count = self.stack, SHARDS_IN_A_CALL * self.size, len(self.stack.weights.W)
        W, b = tuple(self.copies[:count]), tuple(self.copies[count : 2 * count])
        statistics = dict(zip(stack.weights.statistics_, self.copies[2 * count :], strict=True))
        images, targets = aligned((room, stack.pixels), np.uint8), aligned((room,), np.int64)
        outputs, losses = aligned((room, len(b[-1]))), aligned((room, 1))
        space, signals = Workspace(stack, self.size), new_signals(room)
        shard = space.shard(self.size, W, b, statistics)
        calls = space.choose(losses, -np.inf) + space.load(shard, 0, images, targets)
        calls += stack.calls(shard) + space.keep(0, shard.outputs, outputs)
        program = Program([[calls + space.keep(0, shard.losses, losses)]], [space.batch])

        def play(own_images: np.ndarray, own_targets: np.ndarray) -> Results:
            n = len(own_images)
            images[:n], targets[:n] = own_images, own_targets
            program.play(0, batch_records(n, self.size), signals)
            return outputs[:n].copy(), losses[:n, 0].copy()

        return play
