"""The per-sample trainer, which calls a script's `train_on` for each slice of an epoch."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jitdigits import features
from jitdigits.engine import is_tuned, seed_random_numbers
from jitdigits.engine.buffers import STATE, SUMS, WEIGHTS, aligned
from jitdigits.errors import InputError
from jitdigits.inputs.arrays import as_rows
from jitdigits.inputs.style import Paper
from jitdigits.jit import edits
from jitdigits.jit.compiler import Swaps, kernel, rebuilt
from jitdigits.jit.stamps import Function, Watch
from jitdigits.kernels import batches, dropout, optimisers
from jitdigits.kernels.batches import Batch
from jitdigits.network.options import DISTORTIONS
from jitdigits.network.own import Own as Own
from jitdigits.network.runner import Buffers as Buffers  # the scripts take their types from here
from jitdigits.network.runner import Masks as Masks
from jitdigits.network.runner import Net as Net
from jitdigits.network.runner import Runner, without
from jitdigits.network.swaps import descend_with
from jitdigits.network.weights import Arrays as Arrays
from jitdigits.network.weights import Weights, chunk_size, parameter_count, split
from jitdigits.settings import Settings
from jitdigits.support.threads import in_parallel, pieces, progress_bar

LONGEST_SLICE = 4096  # images. Between two slices, Python sees Ctrl-C
SLICE_WORK = 1 << 29  # the most weights times images in a slice, so that it takes under a second
LABEL = np.int16  # shuffling reads the labels out of order, so they should fit in the cache

Array = np.ndarray


class Functions(NamedTuple):
    forward: Function  # (W, b, own, x, z, a, masks)
    loss_of: Function  # (own, z, a, label)
    backward: Function  # (W, own, buffers, masks, label)
    train_on: Any = None  # (net, samples, batch, first, end)


class Samples(NamedTuple):
    """An epoch. At position s the network sees images[order[s]], of class labels[order[s]]."""

    images: np.ndarray  # (n, pixels), as bytes
    order: np.ndarray
    labels: np.ndarray
    rates: np.ndarray  # the learning rate at each position
    skip_below: float
    losses: np.ndarray  # `train_on` fills in these two, by position
    answers: np.ndarray


TRAIN_ON: Any = None  # the script's function takes this place


@kernel
def train_on_slice(net: Net, samples: Samples, batch: Batch | None, first: int, end: int) -> None:
    TRAIN_ON(net, samples, batch, first, end)


class Learning(NamedTuple):
    """What the tuned engine must know of the steps."""

    threads: int
    batch: int
    descend: Function | None  # with the optimiser built in; None for plain SGD
    is_linear: bool  # as SGD is, with any momentum and decay
    has_momentum: bool


class Stepper(Runner):
    def __init__(
        self, network: Weights, train_on: Function, swaps: Swaps, settings: Settings, threads: int
    ) -> None:
        self.settings, self.watch = settings, Watch(train_on, network._optimiser.direction)
        descend, is_linear = descend_with(network._optimiser), settings["optimizer"] == "sgd"
        is_plain_sgd = is_linear and settings["batch"] == 1 and not edits.edited_in(descend)
        self.state_rows = 0 if is_linear and not settings["momentum"] else network._optimiser.rows
        unused = [] if settings["dropout"] else [dropout.dropout, dropout.dropout_backward]
        if is_plain_sgd and not settings["momentum"] and not settings["decay"]:
            unused += [batches.add_gradient, batches.optimiser_step, optimisers.descend]
        else:
            self.descend, self.rows = descend, STATE + network._optimiser.rows
        has_momentum = settings["momentum"] > 0
        self.learning = Learning(threads, settings["batch"], self.descend, is_linear, has_momentum)

        train_on = without(
            unused, partial(rebuilt, train_on), {**swaps, optimisers.descend: descend}
        )
        function = rebuilt(train_on_slice, {"TRAIN_ON": train_on})
        super().__init__(network, function, is_tuned(settings["engine"]), np.float32)

    def _lay_out(self, layout: Any) -> None:
        super()._lay_out(layout)
        self.W, self.b, self.buffers = self.new_arrays(layout.new_x(self.learning))
        self.is_under_way = False

    def _example(self) -> tuple:
        image, zero = np.ones((1, self.shapes[0][1]), np.uint8), np.zeros(1, np.int64)
        return *self._arguments(image, zero, zero, np.zeros(1), 0), 0, 1

    def _arguments(
        self, images: Array, labels: Array, order: Array, rates: Array, seed: int
    ) -> tuple[Net, Samples, Batch | None]:
        settings, count, own = self.settings, len(order), self.network.own._copies()
        net = self.W, self.b, own, self.buffers, self.new_masks(settings["dropout"], seed)
        order, labels = np.require(order, np.int64, ["C", "W"]), labels.astype(LABEL)
        skip_below = settings["skip_below"] or -np.inf  # an edited loss may be negative
        results = np.zeros(count, np.float32), np.zeros(count, np.int64)
        samples = Samples(images, order, labels, rates.astype(np.float32), skip_below, *results)
        if self.descend is None:
            return net, samples, None

        state, step = self.network.optimiser_state_, np.zeros(1, optimisers.BATCH)
        step["momentum"], step["decay"] = settings["momentum"], settings["decay"]
        dW, W_state = self.layout.sums_and_state(self.buffers.x)
        db, b_state = (tuple(b[rows] for b in self.biases) for rows in (SUMS, slice(STATE, None)))
        own_parts = (
            np.zeros_like(own.learnt),
            state.values[:, parameter_count(self.shapes) :].copy(),
        )
        sums = dW, db, W_state, b_state, *own_parts
        return net, samples, Batch(settings["batch"], count, state.steps, step, *sums)

    def _state_pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        values = self.network.optimiser_state_.values
        for row in range(self.state_rows):
            yield from self.pairs(STATE + row, *split(values[row], self.shapes))

    def epoch(self, images: Array, labels: Array, order: Array, rates: Array, seed: int) -> Samples:
        """Changes the network, once the whole epoch is done."""
        network, size = self.network, self.settings["batch"]
        edits.refuse_change(self.watch)
        if self.is_under_way:  # an epoch was cut short, and has left steps and sums behind
            for arrays in (*self.layout.matrices, *self.biases):
                arrays[:] = 0
            self._lay_out(self.layout)
        self.is_under_way = True
        self.load_weights()
        for ours, theirs in self._state_pairs():
            ours[...] = theirs
        net, samples, batch = self._arguments(images, labels, order, rates, seed)
        if self.is_random:
            seed_random_numbers(seed)

        longest = min(LONGEST_SLICE, SLICE_WORK // parameter_count(self.shapes))
        slices = pieces(len(order), max(1, longest // size) * size)
        learning = self.layout.learning(self.buffers.x, len(order))
        with learning, progress_bar("Training", len(order)) as advance:
            for part in slices:
                self.run(net, samples, batch, part.start, part.stop)
                advance(part.stop - part.start)

        for ours, theirs in (*self.pairs(WEIGHTS, network.W, network.b), *self._state_pairs()):
            theirs[...] = ours
        network.own._take(net[2])
        if batch is not None:
            network.optimiser_state_.steps += math.ceil(len(order) / size)
            network.optimiser_state_.values[:, parameter_count(self.shapes) :] = batch.own_state
        self.is_under_way = False
        return samples


class PerSampleTrainer:
    """For the epochs of one run."""

    def __init__(self, stepper: Stepper, images: np.ndarray, paper: Paper) -> None:
        self.stepper, self.images, self.paper = stepper, images, paper
        self.seen: np.ndarray | None = None

    def as_seen(self, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The images in their own places, deskewed, distorted or as features: (n, inputs).

        The distortions are drawn along `order`, and an image has one for the whole epoch.
        """
        images, settings = self.images, self.stepper.settings
        if settings["features"] == "pixels" and not any(
            map(settings.get, ("deskew", *DISTORTIONS))
        ):
            return as_rows(images)
        from jitdigits.augmentation import Augmentation

        augmentation = Augmentation(images.shape[1:], settings, rng, self.paper)
        if self.seen is not None and not augmentation.is_random:
            return self.seen
        if self.seen is None:
            self.seen = aligned((len(images), self.stepper.shapes[0][1]), np.uint8)
        seen, (maps, picks) = self.seen, augmentation.draw(len(order))
        position = np.zeros(len(images), np.int64)
        position[order] = np.arange(len(order))

        def prepare(part: slice) -> None:
            which, own = np.arange(part.start, part.stop), position[part]
            draws = maps.take(own, axis=0), picks.take(own, axis=0)
            if settings["features"] == "pixels":
                augmentation.apply(images, which, draws, seen[part].reshape(images[part].shape))
            else:
                augmentation.apply(images, which, draws, distorted := np.empty_like(images[part]))
                seen[part] = features.rows(distorted, settings)

        parts = pieces(len(images), chunk_size(self.stepper.network, images[0].size))
        in_parallel(prepare, parts, self.stepper.learning.threads, "Distorting")
        return seen

    def run(
        self, images: Array, labels: Array, order: Array, rates: Array, rng: np.random.Generator
    ) -> tuple[float, float]:
        """One epoch through images[order]. Changes the network. Returns mean loss and accuracy."""
        images, order = np.require(as_rows(images), None, "W"), np.asarray(order)
        _check_epoch(self.stepper.shapes, images, labels, order, rates)
        samples = self.stepper.epoch(images, labels, order, rates, int(rng.integers(1 << 32)))
        accuracy = np.mean(samples.answers == labels[order])
        return float(samples.losses.mean(dtype=np.float64)), float(accuracy)


def _check_epoch(shapes: list, images: Array, labels: Array, order: Array, rates: Array) -> None:
    """An edited `train` may give anything, and kernels check no bounds."""
    inputs, classes = shapes[0][1], shapes[-1][0]
    if images.dtype != np.uint8 or images.shape != (len(labels), inputs):
        raise InputError(
            f"trainer.run needs bytes shaped {len(labels), inputs}, one row for each label; got "
            f"{images.dtype} shaped {images.shape}"
        )
    for name, values, end in ("labels", labels, classes), ("order", order, len(images)):
        is_vector = values.ndim == 1 and values.dtype.kind in "ui" and len(values) > 0
        if not (is_vector and values.min() >= 0 and values.max() < end):
            raise InputError(f"trainer.run needs {name} of whole numbers from 0 to {end - 1}")
    if rates.ndim != 1 or len(rates) < len(order):
        raise InputError(f"trainer.run needs {len(order)} rates; got the shape {rates.shape}")
