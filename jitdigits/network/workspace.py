"""Running a list of layers on shards: the arrays that its step sees, and prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import config

from jitdigits.engine import on_engine
from jitdigits.engine.buffers import aligned, aligned_copy
from jitdigits.engine.program import Calls, Program, recorded
from jitdigits.engine.signals import new_signals
from jitdigits.jit import edits
from jitdigits.jit.stamps import Function, is_compiled
from jitdigits.network import layer_list
from jitdigits.network.layers import Layer, Shard
from jitdigits.network.shards import choose_images, keep_results, load_shard
from jitdigits.network.trainer import BATCH, batch_records
from jitdigits.network.weights import Arrays, Weights, learnt
from jitdigits.support.threads import in_parallel, pieces

SHARD = 16  # images, so that their feature maps stay in the cache and fill the widest vectors
SHARD_VALUES = 1 << 25  # large images get smaller shards, so that one takes 128 MB or so
SHARDS_IN_A_CALL = 32

Results = tuple[np.ndarray, np.ndarray]  # outputs and losses


class Stack:
    """Layers, with their weights and the step that takes a shard through them, on an engine."""

    least_loss = 0.0  # the lowest possible; --skip-below is measured from it
    shard_size = SHARD  # the best number of images for a shard

    def __init__(
        self, weights: Weights, layers: list[Layer], step: Function, pixels: int, engine: str
    ) -> None:
        """`pixels` is the length of a column of shard.x."""
        self.weights, self.pixels, self.step = weights, pixels, on_engine(engine, step)
        self.layers = layer_list.on_engine(layer_list.swapper(engine), layers)
        methods = {getattr(type(x), name) for x in layers for name in ("forward", "backward")}
        # Edited Python may do more than call kernels, so it runs for every shard, on one thread.
        self.is_edited = not all(map(is_compiled, edits.edited_in(step, *methods)))
        self.is_live = self.is_edited or engine == "plain" or config.DISABLE_JIT

    def calls(self, shard: Shard) -> Calls:
        step = partial(self.step, layer_list.connect(self.layers, shard), shard)
        return [step] if self.is_live else recorded(step)

    def largest_shard(self) -> int:
        return max(1, SHARD_VALUES // layer_list.values_per_image(self.layers))


class Workspace:
    """One thread's buffers, and the calls that move images into and out of them."""

    def __init__(self, stack: Stack, batch_size: int, dtype: Any = np.float32) -> None:
        self.pixels, self.dtype = stack.pixels, dtype
        self.batch = aligned((1,), BATCH)
        self.chosen, self.count = aligned((batch_size,), np.int64), aligned((1,), np.int64)
        self.buffers: dict[Any, np.ndarray] = {}

    def buffer(self, key: Any, size: int) -> np.ndarray:
        if (key, size) not in self.buffers:
            self.buffers[key, size] = aligned((size,), self.dtype)
        return self.buffers[key, size]

    def shard(self, size: int, W: Arrays, b: Arrays, statistics: Any) -> Shard:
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

    def __init__(self, stack: Stack) -> None:
        self.stack, self.size = stack, min(SHARD, stack.largest_shard())
        self.copies = list(map(aligned_copy, learnt(stack.weights)))
        self.idle: list[Callable[..., Results]] = []  # programs that no thread is using
        self.loaded: object = None  # by which the network tells whether its weights are here

    def load_weights(self) -> None:
        for ours, theirs in zip(self.copies, learnt(self.stack.weights), strict=True):
            ours[...] = theirs

    def __call__(self, images: np.ndarray, targets: np.ndarray, threads: int) -> Results:
        def predict(part: slice) -> Results:
            try:
                program = self.idle.pop()
            except IndexError:
                program = self._new_program()
            results = program(images[part], targets[part])
            self.idle.append(program)
            return results

        parts = pieces(len(images), SHARDS_IN_A_CALL * self.size)
        done = in_parallel(predict, parts, 1 if self.stack.is_edited else threads, "Testing")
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
