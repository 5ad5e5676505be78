"""The mini-batch trainer, for lists of layers.

A batch is cut into shards, and the shards are dealt to groups. Each group sums its own gradient,
and threads share the groups. Shards and groups depend on the batch size alone, so every sum is the
same on any number of threads. For each batch:

    1. with --skip-below: every shard goes forward, for its losses
    2. the images that are not skipped go forward and backward
    3. each thread takes the optimiser's step for its shares of the weights
"""

import math
from functools import partial

import numpy as np

from jitdigits.augmentation import BLACK_PAPER, Paper
from jitdigits.engine import compiled
from jitdigits.engine.buffers import CACHE_LINE, aligned, aligned_copy, round_up
from jitdigits.engine.program import WAIT, Calls, Program
from jitdigits.jit import edits
from jitdigits.network.trainer import Plan, Trainer, Worker, descend_with
from jitdigits.network.weights import parameter_count, split
from jitdigits.network.workspace import SHARD, Stack, Workspace, find_answers, gather
from jitdigits.settings import Settings

MOST_GROUPS = 8  # each has a whole gradient of its own; so no more threads than this can help
FLOATS_IN_LINE = CACHE_LINE // 4


class MinibatchTrainer(Trainer):
    def __init__(
        self,
        stack: Stack,
        settings: Settings,
        targets: np.ndarray,
        threads: int,
        paper: Paper = BLACK_PAPER,
    ) -> None:
        super().__init__(stack.weights, settings, targets, stack.pixels, paper)
        self.stack, self.shapes = stack, stack.weights.shapes()
        self.shards = max(1, self.batch_size // (2 * stack.shard_size) * 2)  # even, for 2 threads
        self.groups = min(self.shards, MOST_GROUPS, 2 * max(1, self.batch_size // 64))
        self.team.limit(1 if stack.is_edited else min(threads, self.groups))
        self.spaces = [Workspace(stack, self.batch_size) for _ in range(self.team.most)]
        self.descend = compiled(descend_with(self.network.optimiser))
        self.programs: dict[int, Program] = {}  # by their number of threads

        # All the weights lie in one vector, W1, b1, W2, ..., and so does each group's gradient.
        self.size = parameter_count(self.shapes)
        room = round_up(self.size, FLOATS_IN_LINE)
        self.weights, self.gradients = aligned((room,)), aligned((self.groups, room))
        self.state = aligned((self.network.optimiser.rows, room))
        self.statistics = [
            {n: aligned_copy(values) for n, values in self.network.statistics_.items()}
            for _ in range(self.groups)
        ]
        self.counters = [aligned((1,), np.int64) for _ in range(self.groups)]
        self.measured = [aligned((len(self.shapes),), np.int64) for _ in range(self.groups)]
        if settings.get("epochs"):  # now, so that a helper starts compiling as soon as we do
            self.programs[self.team.most] = self._program(self.spaces)

    def begin(self, plan: Plan, rng: np.random.Generator) -> bool:
        self.batches = self.new_batches(plan.rates)
        self.gradients[:] = 0  # Ctrl-C may have left some
        for ours, theirs in self._pairs():
            ours[...] = theirs
        for group, statistics in enumerate(self.statistics):
            self.counters[group][0] = rng.integers(1 << 32)
            self.measured[group][:] = self.network.optimiser_state_.steps  # a shard each, at least
            for n, values in self.network.statistics_.items():
                statistics[n][:] = values
        return True

    def workers(self, threads: int, first: int, signals: np.ndarray) -> list[Worker]:
        if threads not in self.programs:
            self.programs[threads] = self._program(self.spaces[:threads])

        def work(thread: int, first: int, end: int) -> None:
            batches = self.batches[first // self.batch_size : math.ceil(end / self.batch_size)]
            self.programs[threads].play(thread, batches, signals)

        return [partial(work, thread) for thread in range(threads)]

    def finish(self) -> None:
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
        smallest = min(largest, self.stack.shard_size)
        smallest = 1 if self.batch_size == 1 else smallest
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
