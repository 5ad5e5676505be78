"""The mini-batch trainer. It knows a network only by its step: the kernel calls for one shard.

A batch is cut into shards, and the shards are dealt to groups. Each group sums its own gradient,
and threads share the groups. Shards and groups depend on the batch size alone, so every sum is the
same on any number of threads. For each batch:

    1. with --skip-below: every shard goes forward, for its losses
    2. the images that are not skipped go forward and backward
    3. each thread takes the optimiser's step for its shares of the weights
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jitdigits.inputs import arrays
from jitdigits.kernels.buffers import CACHE_LINE, aligned, aligned_copy, register_floats, round_up
from jitdigits.kernels.optimisers import adam, gather, sgd, sgd_with_momentum
from jitdigits.kernels.shards import mark_right
from jitdigits.storage.weights import Layers
from jitdigits.support.threads import pieces, progress
from jitdigits.training.augmentation import Warp
from jitdigits.training.program import WAIT, Calls, Program
from jitdigits.training.schedules import chunk_size
from jitdigits.training.workspace import SHARD, Network, Workspace, batch_records

MOST_GROUPS = 8  # each has a whole gradient of its own; so no more threads than this can help
FLOATS_IN_LINE = CACHE_LINE // 4


def is_plain_sgd(settings: dict[str, Any]) -> bool:
    """Whether these are steps of one image each, with nothing that needs this trainer."""
    extras = settings["momentum"] or settings["decay"] or settings["dropout"]
    return settings["batch"] == 1 and settings["optimizer"] == "sgd" and not extras


class Trainer:
    def __init__(self, network: Network, settings: dict[str, Any], targets: np.ndarray) -> None:
        """For epochs through images with these targets."""
        count, rule = len(targets), settings["class_weight"]
        weights = arrays.class_weights(targets, len(network.b[-1]), rule).astype(np.float32)
        self.class_weights = weights if rule else weights[:0]
        self.network, self.settings = network, settings
        self.batch_size = min(settings["batch"], count)
        self.shards = max(1, self.batch_size // (2 * network.shard_size) * 2)  # even, for 2 threads
        self.groups = min(self.shards, MOST_GROUPS, 2 * max(1, self.batch_size // 64))

        # All the weights lie in one vector, W1, b1, W2, ..., and so does each group's gradient.
        self.size = sum(p.size for p in network.W + network.b)
        self.weights = aligned((self.size,))
        self.gradients = aligned((self.groups, round_up(self.size, FLOATS_IN_LINE)))
        self.moments = [aligned_copy(moment) for moment in network.memory.moments]
        self.statistics = [
            {n: aligned_copy(values) for n, values in network.memory.statistics.items()}
            for _ in range(self.groups)
        ]
        self.counters = [aligned((1,), np.int64) for _ in range(self.groups)]
        self.measured = [aligned((len(network.W),), np.int64) for _ in range(self.groups)]

        batches = max(1, chunk_size(network.W, network.pixels) // self.batch_size)
        self.chunk = aligned((batches * self.batch_size, network.pixels), np.uint8)
        self.targets, self.losses = np.zeros(count, np.int64), aligned((count, 1))
        self.is_right = aligned((count, 1))
        self.program: Program | None = None

    def train(
        self,
        images: np.ndarray,
        targets: np.ndarray,
        order: np.ndarray,
        warp: Warp,
        rates: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[float, float]:
        """One epoch through images[order]. Changes the network. Returns mean loss and accuracy."""
        program = self.program = self.program or self._program()
        network, threads = self.network, len(program.blocks)
        batches = batch_records(len(order), self.batch_size)
        batches["step"] = network.memory.steps + 1 + np.arange(len(batches))
        batches["lr"] = rates[batches["first"]]
        batches["momentum"], batches["decay"] = self.settings["momentum"], self.settings["decay"]
        chunks = pieces(len(order), len(self.chunk))
        draws = [warp.draw(chunk.stop - chunk.start) for chunk in chunks]
        self.targets[:] = targets[order]
        self._copy_in(rng)

        def job(thread: int, play: Callable[[np.ndarray], None]) -> None:
            work = list(zip(chunks, draws, strict=True))
            for chunk, (maps, picks) in progress(work, "Training") if thread == 0 else work:
                which, prepared = order[chunk], self.chunk.reshape(-1, *images.shape[1:])
                mine = slice(thread * len(which) // threads, (thread + 1) * len(which) // threads)
                warp.apply(images, which[mine], (maps[mine], picks[mine]), prepared[mine])
                play(batches[chunk.start // self.batch_size : -(-chunk.stop // self.batch_size)])

        program.run(job)
        self._copy_out(len(batches))
        return float(self.losses.mean(dtype=np.float64)), float(self.is_right.mean(dtype=float))

    def _program(self) -> Program:
        threads, skip_below = min(self.network.threads, self.groups), self.settings["skip_below"]
        # A shard fills one register at least, unless the batch is a single image.
        smallest = min(register_floats(), self.network.largest_shard(), self.network.shard_size)
        smallest = 1 if self.batch_size == 1 else smallest
        size = max(smallest, min(-(-self.batch_size // self.shards), self.network.largest_shard()))
        # Skipping leaves a tenth of the images or so, which would seldom fill a usual shard.
        size_after_skipping = smallest if self.batch_size <= 8 * SHARD else size
        spaces = [Workspace(self.network, self.batch_size) for _ in range(threads)]
        programs = []
        for thread, space in enumerate(spaces):
            mine = range(thread, self.groups, threads)
            blocks = [WAIT, space.choose(self.losses, -np.inf)]
            if skip_below:
                blocks += self._pass(space, mine, size, backward=False, keep_losses=True)
                blocks += [WAIT, space.choose(self.losses, self.network.least_loss + skip_below)]
                blocks += self._pass(
                    space, mine, size_after_skipping, backward=True, keep_losses=False
                )
            else:
                blocks += self._pass(space, mine, size, backward=True, keep_losses=True)
            updates = [self._update(space, group) for group in mine]
            programs.append([*blocks, WAIT, *updates])
        return Program(programs, [space.batch for space in spaces], self.network.engine)

    def _pass(
        self, space: Workspace, groups: range, size: int, backward: bool, keep_losses: bool
    ) -> list[Calls]:
        """A block for each shard of these groups. It ends at once if no image is left for it."""
        blocks = []
        for group in groups:
            dW, db = self._layers(self.gradients[group]) if backward else ((), ())
            shard = space.shard(size, *self._layers(self.weights), self.statistics[group])._replace(
                counter=self.counters[group], measured=self.measured[group], dW=dW, db=db
            )
            step = self.network.step(shard._replace(class_weights=self.class_weights))
            is_right = space.buffer("is right", size)
            for start in range(group * size, self.batch_size, self.groups * size):
                calls = space.load(shard, start, self.chunk, self.targets) + step
                if keep_losses:
                    calls += [partial(mark_right, shard.outputs, shard.labels, is_right)]
                    calls += space.keep(start, shard.losses, self.losses)
                    calls += space.keep(start, is_right, self.is_right)
                blocks.append(calls)
        return blocks

    def _update(self, space: Workspace, share: int) -> Calls:
        length = round_up(math.ceil(self.size / self.groups), FLOATS_IN_LINE)
        part = slice(min(share * length, self.size), min((share + 1) * length, self.size))
        total, (m, v) = self.gradients[0, part], (moment[part] for moment in self.moments)
        optimiser = sgd_with_momentum if self.settings["momentum"] else sgd
        if self.settings["optimizer"] == "adam":
            optimiser = adam
        return [
            partial(gather, self.gradients[1:], part.start, total),
            partial(optimiser, space.batch, total, m, v, self.weights[part]),
        ]

    def _layers(self, vector: np.ndarray) -> tuple[Layers, Layers]:
        """A vector like `weights`, seen as W and b."""
        views, start = [], 0
        for pair in zip(self.network.W, self.network.b, strict=True):
            for p in pair:
                views.append(vector[start : start + p.size].reshape(p.shape))
                start += p.size
        return tuple(views[::2]), tuple(views[1::2])

    def _copy_in(self, rng: np.random.Generator) -> None:
        W, b = self._layers(self.weights)
        for ours, theirs in zip(W + b, self.network.W + self.network.b, strict=True):
            ours[...] = theirs
        for group, statistics in enumerate(self.statistics):
            self.counters[group][0] = rng.integers(1 << 32)
            self.measured[group][:] = self.network.memory.steps  # one shard a step, at least
            for n, values in self.network.memory.statistics.items():
                statistics[n][:] = values

    def _copy_out(self, steps: int) -> None:
        (W, b), memory = self._layers(self.weights), self.network.memory
        for ours, theirs in zip(W + b, self.network.W + self.network.b, strict=True):
            theirs[...] = ours
        memory.steps, memory.moments = memory.steps + steps, np.stack(self.moments)
        for n in memory.statistics:
            memory.statistics[n] = np.mean([own[n] for own in self.statistics], axis=0)
