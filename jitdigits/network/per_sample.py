"""Running the `@njit` functions of the MLP's or the ANN's script, on either engine.

In plain SGD, `train_on` moves the weights themselves. With a batch or an optimiser, each image's
move is taken from the same weights, and `descend` gets the sum. The tuned kernels add the moves
up apart. The plain ones move a copy of the weights, which is put back after each image.
"""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jitdigits import engine
from jitdigits.augmentation import Augmentation, Paper
from jitdigits.engine.buffers import aligned
from jitdigits.engine.signals import goes_on, new_signals
from jitdigits.inputs.arrays import as_rows
from jitdigits.jit import edits
from jitdigits.jit.compiler import Swaps, kernel, rebuilt
from jitdigits.jit.stamps import Function
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.kernels.dropout import Mask
from jitdigits.kernels.optimisers import descend
from jitdigits.network.runner import MOVES, STATE, WEIGHTS, Buffers, Runner, Samples
from jitdigits.network.trainer import BATCH, Trainer, Worker, chunk_size, descend_with
from jitdigits.network.weights import Weights, split

LEAST_RATE = 1e-20  # for the step, since the gradient is its move divided by its rate
SLICE, TEAM_SLICE = 1000, 16  # images. A team must be able to stop soon if it has lost a core
NO_BATCHES = np.zeros(0, BATCH)

Masks = tuple[Mask, ...] | None  # for each layer, with --dropout


class Functions(NamedTuple):
    forward: Function  # (W, b, x, z, a)
    loss_of: Function  # (z, a, label)
    train_on: Function  # (W, b, buffers, masks, samples, first, end)


forward: Any = None  # the script's functions take the places of these three
loss_of: Any = None
train_on: Any = None


@kernel
def predict(W: Any, b: Any, buffers: Buffers, samples: Samples, layer: int, kept: Any) -> None:
    """kept[s] = the activations of this layer and of those above it."""
    x, z, a, _, _ = buffers
    for s in range(len(kept)):
        scaled_pixels(samples.images, samples.order, s, x)
        forward(W, b, x, z, a)
        samples.losses[s], column = loss_of(z, a, samples.labels[s]), 0
        for n in range(layer, len(a)):
            for value in a[n]:
                kept[s, column] = value
                column += 1


@kernel
def train_in_slices(arguments: Any, batching: Any, team: Any, first: int, end: int) -> None:
    """Between two slices, the threads may agree to stop, and a batch may end."""
    (W, b, buffers, masks, samples), (size, signals, is_leader) = arguments, team
    for start in range(first, end, size):
        stop = min(start + size, end)
        if not goes_on(signals, start, stop, is_leader):
            break
        train_on(W, b, buffers, masks, samples, start, stop)
        if batching is not None:
            batch_size, batches, ranges, w, moves, state, copy = batching
            for i in range(len(copy)):
                moves[i], copy[i] = moves[i] + (copy[i] - w[i]), w[i]
            if len(batches) and (stop % batch_size == 0 or stop == len(samples.order)):
                for k in range(len(ranges)):
                    batch = batches[start // batch_size :]
                    descend(batch, ranges[k, 0], ranges[k, 1], moves, state, w)
                for i in range(len(copy)):
                    copy[i] = w[i]


class Predictor(Runner):
    def __init__(
        self, network: Weights, functions: Functions, swaps: Swaps, settings: dict[str, Any]
    ) -> None:
        swaps = {**swaps, "dropout": None}
        own = {name: rebuilt(getattr(functions, name), swaps) for name in ("forward", "loss_of")}
        may_tune = settings["engine"] == "tuned"
        super().__init__(network, rebuilt(predict, own), may_tune, 1, np.float32)

    def _arguments(self, samples: Samples, layers: slice) -> tuple[Any, ...]:
        [(units, _, view)] = self.layout.deal(1, new_signals(0))
        width = sum(shape[0] for shape in self.shapes[layers])
        kept = np.empty((len(samples.order), width), np.float32)
        weights = view(self.store[WEIGHTS], self.store[WEIGHTS])
        return *weights, self.new_buffers(units), samples, layers.indices(len(self.shapes))[0], kept

    def _example(self) -> tuple[Any, ...]:
        return self._arguments(self.one_sample(), slice(None))

    def __call__(self, images: np.ndarray, labels: np.ndarray, layers: slice) -> tuple[Any, Any]:
        samples = self.new_samples(images, labels)
        self.run(*(arguments := self._arguments(samples, layers)))
        return arguments[-1], samples.losses


class Stepper(Runner):
    def __init__(
        self,
        network: Weights,
        functions: Functions,
        swaps: Swaps,
        settings: dict[str, Any],
        threads: int,
        dtype: Any,
    ) -> None:
        self.settings, self.rows = settings, STATE + network.optimiser.rows
        own_descend = descend_with(network.optimiser)
        has_optimiser = settings["optimizer"] != "sgd" or settings["momentum"] or settings["decay"]
        self.in_place = not (has_optimiser or settings["batch"] > 1 or edits.edited_in(own_descend))
        if not settings["dropout"]:
            swaps = {**swaps, "dropout": None, "dropout_backward": None}
        own = {"train_on": rebuilt(functions.train_on, swaps)}
        own["descend"] = None if self.in_place else own_descend
        # An edited `descend` may look at all the weights together, so they must be in their order.
        may_tune = settings["engine"] == "tuned"
        may_tune = may_tune and (not edits.is_edited(descend) or engine.may_stand_in(descend))
        super().__init__(network, rebuilt(train_in_slices, own), may_tune, threads, dtype)

    def _example(self) -> tuple[Any, ...]:
        return *next(self.arguments(1, new_signals(1), self.one_sample(), 0)), 0, 1

    def arguments(
        self,
        threads: int,
        signals: np.ndarray,
        samples: Samples,
        first: int,
        seed: int | None = None,
        batches: np.ndarray | None = None,
    ) -> Iterator[tuple[Any, ...]]:
        """For each thread, to go on from position `first`. Without `batches`, no move is kept in
        a packed weight. Without a `seed`, no unit is dropped."""
        store, learns = self.store, batches is not None
        batches = NO_BATCHES if batches is None else batches
        batch_size = int(batches["size"].max(initial=1))
        has_copy = not (self.is_tuned or self.in_place)
        copy = store[WEIGHTS, : None if has_copy else 0].astype(np.float64)  # for small moves
        size = TEAM_SLICE if threads > 1 else min(SLICE, chunk_size(self.network, 1))
        size = size if self.in_place else 1 if has_copy else batch_size

        for thread, (units, ranges, view) in enumerate(self.layout.deal(threads, signals)):
            moved = store[WEIGHTS if self.in_place and learns else MOVES]
            W, b = view(copy if has_copy else store[WEIGHTS], moved)
            if thread:  # all find the same, and only the leader's is wanted
                results = np.empty_like(samples.losses), np.empty_like(samples.answers)
                samples = Samples(*samples[:-2], *results)
            masks = self._masks(units, first, seed) if self.settings["dropout"] else None
            arrays = np.array(ranges), store[WEIGHTS], store[MOVES], store[STATE:], copy
            batching = None if self.in_place else (batch_size, batches, *arrays)
            team = size, signals, thread == 0
            yield (W, b, self.new_buffers(units), masks, samples), batching, team

    def _masks(self, units: slice, first: int, seed: int | None) -> Masks:
        """Each unit of each image has its own random number, whichever thread has it."""
        percent = np.array([0.0 if seed is None else 100.0 * self.settings["dropout"]])
        starts = np.cumsum([0, *(shape[0] for shape in self.shapes[:-1])])
        count, starts[0], masks = int(starts[-1]), units.start, []
        for start, values in zip(starts, self.new_vectors(units), strict=True):
            counter = aligned((1,), np.int64)
            counter[0] = (seed or 0) + first * count + start
            masks.append(Mask(values, percent, counter, count - len(values)))
        return tuple(masks)

    def trials(
        self, images: np.ndarray, labels: np.ndarray, seed: int | None = None
    ) -> Iterator[tuple[Buffers, float]]:
        """Take a step for each image, and undo it. Yields its buffers and its loss."""
        samples = self.new_samples(images, labels)
        [arguments] = self.arguments(1, new_signals(len(labels)), samples, 0, seed)
        before = self.store[WEIGHTS, : 0 if self.is_tuned else None].copy()
        hushed = (
            contextlib.redirect_stdout(io.StringIO()) if self.edited else contextlib.nullcontext()
        )
        for s in range(len(labels)):
            with hushed:
                self.run(*arguments, s, s + 1)  # it may print its progress, but this is none
            self.store[WEIGHTS, : len(before)] = before
            yield arguments[0][2], samples.losses[s]


class PerSampleTrainer(Trainer):
    def __init__(self, stepper: Stepper, labels: np.ndarray, threads: int, paper: Paper) -> None:
        super().__init__(stepper.network, stepper.settings, labels, stepper.shapes[0][1], paper)
        self.stepper, self.threads = stepper, threads
        self.state_rows = range(0 if stepper.in_place else self.network.optimiser.rows)

    def begin(
        self,
        images: np.ndarray,
        order: np.ndarray,
        augmentation: Augmentation,
        rates: np.ndarray,
        rng: np.random.Generator,
    ) -> bool:
        stepper, network, is_active = self.stepper, self.network, augmentation.is_active
        helpers = int(is_active and stepper.layout.threads == 1)  # to prepare the images
        self.team.limit(min(self.threads, stepper.layout.threads + helpers))
        stepper.load_weights()
        for row in self.state_rows:
            stepper.load(STATE + row, *split(network.optimiser_state_.values[row], stepper.shapes))

        self.batches, self.seed = NO_BATCHES, int(rng.integers(1 << 32))
        if not stepper.in_place:  # a batch's moves add up to -lr times its mean gradient
            self.batches = self.new_batches(rates)
            lr, sizes = self.batches["lr"].clip(LEAST_RATE), self.batches["size"]
            rates, self.batches["scale"] = np.repeat(lr / sizes, sizes), -1 / lr
        if is_active:
            images, order = self.prepared, np.arange(len(order)) % len(self.prepared)
        skip_below = self.settings["skip_below"] or -np.inf  # an edited loss may be negative
        steps = order, self.targets, rates.astype(np.float32), skip_below
        self.samples = Samples(as_rows(images), *steps, self.losses.ravel(), self.answers.ravel())
        return is_active

    def workers(self, threads: int, first: int, signals: np.ndarray) -> list[Worker]:
        stepper = self.stepper
        stepper.layout.copy_tail(stepper.store)
        threads = min(threads, stepper.layout.threads)
        dealt = stepper.arguments(threads, signals, self.samples, first, self.seed, self.batches)
        return [partial(stepper.run, *arguments) for arguments in dealt]

    def finish(self) -> None:
        stepper, state = self.stepper, self.network.optimiser_state_
        stepper.unload(WEIGHTS, self.network.W, self.network.b)
        for row in self.state_rows:
            stepper.unload(STATE + row, *split(state.values[row], stepper.shapes))
        state.steps += len(self.batches)
