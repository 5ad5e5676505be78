"""The mini-batch trainer, for lists of layers.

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

import numpy as np

from jitdigits.augmentation import Augmentation
from jitdigits.engine import compiled
from jitdigits.engine.buffers import FLOATS_IN_LINE, aligned, aligned_copy, round_up
from jitdigits.engine.program import WAIT, Calls, Program
from jitdigits.engine.signals import ABORT, END, meet
from jitdigits.engine.team import Job, Team
from jitdigits.inputs.style import BLACK_PAPER, Paper
from jitdigits.jit import edits
from jitdigits.network.swaps import descend_with
from jitdigits.network.weights import chunk_size, parameter_count, split
from jitdigits.network.workspace import SHARD, Stack, Workspace, batch_records, find_answers, gather
from jitdigits.settings import Settings
from jitdigits.support.threads import pieces

MOST_GROUPS = 8  # each has a whole gradient of its own; so no more threads than this can help


class MinibatchTrainer:
    """An image is known by its position in the epoch."""

    def __init__(
        self,
        stack: Stack,
        settings: Settings,
        targets: np.ndarray,
        threads: int,
        paper: Paper = BLACK_PAPER,
        redraw: Callable = lambda order, _rng: order,
    ) -> None:
        """For epochs through images with these targets. `redraw` applies any class weights."""
        self.network, self.settings, count = stack.weights, settings, len(targets)
        self.stack, self.shapes = stack, stack.weights._shapes()
        self.paper, self.redraw, self.team = paper, redraw, Team()
        self.batch_size = min(settings["batch"], count)
        batches_in_chunk = max(1, chunk_size(self.network, stack.pixels) // self.batch_size)
        self.chunk_size = batches_in_chunk * self.batch_size
        # Room for two chunks of images, so that one can be prepared while the other is still read.
        self.prepared = aligned((min(2 * self.chunk_size, count), stack.pixels), np.uint8)
        self.targets = np.zeros(count, np.int64)
        self.losses, self.answers = aligned((count, 1)), aligned((count, 1), np.int64)

        self.shards = max(1, self.batch_size // (2 * stack.shard_size) * 2)  # even, for 2 threads
        self.groups = min(self.shards, MOST_GROUPS, 2 * max(1, self.batch_size // 64))
        self.team.limit(1 if stack.is_edited else min(threads, self.groups))
        self.spaces = [Workspace(stack, self.batch_size) for _ in range(self.team.most)]
        self.descend = compiled(descend_with(self.network._optimiser))
        self.programs: dict[int, Program] = {}  # by their number of threads

        # All the weights lie in one vector, W1, b1, W2, ..., and so does each group's gradient.
        self.size = parameter_count(self.shapes)
        room = round_up(self.size, FLOATS_IN_LINE)
        self.weights, self.gradients = aligned((room,)), aligned((self.groups, room))
        self.state = aligned((self.network._optimiser.rows, room))
        self.statistics = [
            {n: aligned_copy(values) for n, values in self.network.statistics_.items()}
            for _ in range(self.groups)
        ]
        self.counters = [aligned((1,), np.int64) for _ in range(self.groups)]
        self.measured = [aligned((len(self.shapes),), np.int64) for _ in range(self.groups)]
        if settings.get("epochs"):  # now, so that a helper starts compiling as soon as we do
            self.programs[self.team.most] = self._program(self.spaces)

    def run(
        self,
        images: np.ndarray,
        targets: np.ndarray,
        order: np.ndarray,
        rates: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[float, float]:
        """One epoch through images[order]. Changes the network. Returns mean loss and accuracy."""
        edits.refuse_change(self.stack.watch)
        order = self.redraw(order, rng)
        self.targets[:] = targets[order]
        augmentation = Augmentation(images.shape[1:], self.settings, rng, self.paper)
        chunks = pieces(len(order), self.chunk_size)
        draws = [augmentation.draw(c.stop - c.start) for c in chunks if augmentation.is_active]
        self._begin(rates, rng)

        def prepare(k: int, start: int, share: int, shares: int) -> None:
            """One share of what is left of chunk k."""
            low, high = (start + (chunks[k].stop - start) * n // shares for n in (share, share + 1))
            own = slice(low - chunks[k].start, high - chunks[k].start)
            out = self.prepared[low % len(self.prepared) :][: high - low]
            drawn = (draws[k][0][own], draws[k][1][own]) if draws else None
            augmentation.apply(images, order[low:high], drawn, out.reshape(-1, *images.shape[1:]))

        def job(thread: int, threads: int, first: int, signals: np.ndarray) -> None:
            for k in range(first // self.chunk_size, len(chunks)):
                start, end = max(first, chunks[k].start), chunks[k].stop
                if start >= signals[END] or signals[ABORT]:
                    break
                prepare(k, start, thread, threads)
                meet(signals, threads, start)
                batches = self.batches[start // self.batch_size : math.ceil(end / self.batch_size)]
                self.programs[threads].play(thread, batches, signals)

        def deal(threads: int, first: int, signals: np.ndarray) -> list[Job]:
            if threads not in self.programs:
                self.programs[threads] = self._program(self.spaces[:threads])
            return [partial(job, thread, threads, first, signals) for thread in range(threads)]

        self.team.run(len(order), deal)
        self._finish()
        accuracy = np.mean(self.answers[:, 0] == self.targets)
        return float(self.losses.mean(dtype=np.float64)), float(accuracy)

    def _begin(self, rates: np.ndarray, rng: np.random.Generator) -> None:
        """Take the network's weights."""
        self.batches = batches = batch_records(len(rates), self.batch_size)
        batches["t"] = self.network.optimiser_state_.steps + 1 + np.arange(len(batches))
        batches["lr"], batches["scale"] = rates[batches["first"]], 1 / batches["size"]
        batches["momentum"], batches["decay"] = self.settings["momentum"], self.settings["decay"]
        self.gradients[:] = 0  # Ctrl-C may have left some
        for ours, theirs in self._pairs():
            ours[...] = theirs
        for group, statistics in enumerate(self.statistics):
            self.counters[group][0] = rng.integers(1 << 32)
            self.measured[group][:] = self.network.optimiser_state_.steps  # a shard each, at least
            for n, values in self.network.statistics_.items():
                statistics[n][:] = values

    def _finish(self) -> None:
        """Hand the weights back."""
        for ours, theirs in self._pairs():
            theirs[...] = ours
        self.network.optimiser_state_.steps += len(self.batches)
        for n, values in self.network.statistics_.items():
            values[:] = np.mean([own[n] for own in self.statistics], axis=0)

    def _pairs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Our arrays, each beside the network's."""
        (W, b), network = split(self.weights, self.shapes), self.network
        state = self.state[:, : self.size], network.optimiser_state_.values
        return [*zip(W + b, network.W + network.b, strict=True), state]

    def _program(self, spaces: list[Workspace]) -> Program:
        largest, skip_below = self.stack.largest_shard(), self.settings["skip_below"]
        # A shard fills the widest vectors on every machine, unless the batch is a single image.
        smallest = 1 if self.batch_size == 1 else min(largest, self.stack.shard_size)
        size = max(smallest, min(math.ceil(self.batch_size / self.shards), largest))
        # Skipping leaves a tenth of the images or so, which would seldom fill a usual shard.
        size_after_skipping = smallest if self.batch_size <= 8 * SHARD else size
        programs = []
        for thread, space in enumerate(spaces):
            mine = range(thread, self.groups, len(spaces))
            blocks = [WAIT, space.choose(self.losses, -np.inf)]
            blocks += self._pass(space, mine, size, backward=not skip_below, keep_losses=True)
            if skip_below:
                blocks += [WAIT, space.choose(self.losses, self.stack.least_loss + skip_below)]
                blocks += self._pass(space, mine, size_after_skipping, backward=True)
            programs.append([*blocks, WAIT, *self._updates(space, mine)])
        return Program(programs, [space.batch for space in spaces])

    def _pass(
        self, space: Workspace, groups: range, size: int, backward: bool, keep_losses: bool = False
    ) -> list[Calls]:
        """A block for each shard of these groups. It ends at once if no image is left for it."""
        blocks = []
        for group in groups:
            dW, db = split(self.gradients[group], self.shapes) if backward else ((), ())
            shard = space.shard(size, *split(self.weights, self.shapes), self.statistics[group])
            shard = shard._replace(counter=self.counters[group], measured=self.measured[group])
            shard = shard._replace(smoothing=np.array([self.settings["label_smoothing"]]))
            passes = self.stack.calls(shard._replace(dW=dW, db=db))
            answers = aligned((size,), np.int64)
            for start in range(group * size, self.batch_size, self.groups * size):
                calls = space.load(shard, start, self.prepared, self.targets) + passes
                if keep_losses:
                    calls += [partial(find_answers, shard.outputs, answers)]
                    calls += space.keep(start, shard.losses, self.losses)
                    calls += space.keep(start, answers, self.answers)
                blocks.append(calls)
        return blocks

    def _updates(self, space: Workspace, shares: range) -> list[Calls]:
        """An edited `descend` may look at all the weights together, so it has one share."""
        count = 1 if edits.is_edited(self.descend) else self.groups
        length = round_up(math.ceil(self.size / count), FLOATS_IN_LINE)
        blocks: list[Calls] = []
        arrays = self.gradients[0, : self.size], self.state, self.weights[: self.size]
        for first in (share * length for share in shares if share * length < self.size):
            end = min(first + length, self.size)
            summed = partial(gather, self.gradients[1:], first, self.gradients[0, first:end])
            blocks.append([summed, partial(self.descend, space.batch, first, end, *arrays)])
        return blocks
