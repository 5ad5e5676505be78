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
from numba import config

from jitdigits import engine
from jitdigits.augmentation import Augmentation, Paper
from jitdigits.engine.buffers import aligned
from jitdigits.engine.signals import goes_on, new_signals
from jitdigits.errors import KernelError, notify
from jitdigits.inputs.arrays import as_rows
from jitdigits.jit import edits
from jitdigits.jit.compiler import Kernel, Swaps, kernel, rebuilt
from jitdigits.jit.stamps import Function, with_callees
from jitdigits.kernels.activations import ACTIVATIONS
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.kernels.dropout import Mask
from jitdigits.kernels.losses import LOSSES
from jitdigits.kernels.optimisers import descend
from jitdigits.network.trainer import BATCH, Trainer, Worker, chunk_size, descend_with
from jitdigits.network.weights import Arrays, Shapes, Weights, parameter_count, split

# What the functions of a dense network's script work on, and choosing the engine for them.


WEIGHTS, MOVES, STATE = 0, 1, 2  # rows of the store; the optimiser's state takes the rest
BUFFER_GAP = 64  # floats. Buffers that lie closer make a compiled loop drop its vectors
ALWAYS = kernel(lambda *_: True)

# The axes of each array that a kernel takes. In those of the tables, all are alike.
AXES = {"matvec": "ji i j j", "matvec_backward": "ji j i", "sgd_update": "ji j i j"}
AXES |= {f.__name__: "j j j" for entry in ACTIVATIONS.values() for f in entry[:2]}
AXES |= {f.__name__: "j j j" for entry in LOSSES.values() for f in entry[:3]}


class Buffers(NamedTuple):
    """What a step works in: the image, and a vector for each layer. dz means dL/dz."""

    x: np.ndarray
    z: Arrays  # W x + b
    a: Arrays  # its activation; the last is the network's output
    dz: Arrays
    da: Arrays


class Samples(NamedTuple):
    """An epoch. The image at position s is images[order[s]], and its label is labels[s]."""

    images: np.ndarray  # (n, pixels), as bytes
    order: np.ndarray
    labels: np.ndarray
    rates: np.ndarray  # of learning
    skip_below: float
    losses: np.ndarray  # `train_on` fills in these two
    answers: np.ndarray


class TextbookLayout:
    """The plain engine's counterpart of engine/tiling.py: W1, b1, W2, ..., on one thread."""

    threads = 1

    def __init__(self, shapes: Shapes, dtype: Any) -> None:
        self.shapes, self.size, self.dtype = shapes, parameter_count(shapes), dtype

    def pairs(self, vector: np.ndarray, W: Any, b: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return zip(sum(split(vector, self.shapes), ()), W + b, strict=True)

    def copy_tail(self, store: np.ndarray) -> None:
        pass

    def new_x(self, images: np.ndarray, order: np.ndarray, chunk_size: int = 1) -> np.ndarray:
        return aligned(self.shapes[0][1:], self.dtype)

    def deal(self, threads: int, signals: np.ndarray) -> Iterator[tuple[slice, list[Any], Any]]:
        yield slice(0, self.shapes[0][0]), [(0, self.size)], lambda w, *_: split(w, self.shapes)


_unpackable: set[Kernel] = set()  # edited code that has failed to compile on packed arrays


class Runner:
    """A rebuilt function, and a copy of a network's weights in the layout of its engine."""

    rows = 1  # of the store

    def __init__(
        self, network: Weights, function: Kernel, may_tune: bool, threads: int, dtype: Any
    ) -> None:
        self.network, self.shapes, self.dtype = network, network.shapes(), dtype
        self.edited = edits.edited_in(function)
        if self.edited and not config.DISABLE_JIT:
            from jitdigits.jit.rehearsal import rehearse

            self._lay_out(TextbookLayout(self.shapes, dtype))
            rehearse(rebuilt(function, {"goes_on": ALWAYS}), self._example(), AXES)

        replaced = [f for f in with_callees(function) if f.__name__ in engine.STAND_INS]
        may_tune = may_tune and engine.may_stand_in(*replaced)
        # Only the compiler can tell whether edited code looks into the packed arrays.
        is_untried = not (function in _unpackable or (self.edited and config.DISABLE_JIT))
        if may_tune and is_untried:
            from jitdigits.engine.tiling import Tiling

            # Only our own code is known to keep the hidden units apart.
            self._lay_out(Tiling(self.shapes, 1 if self.edited else threads))
            with contextlib.suppress(KernelError):
                return self._compile("tuned", function)
            _unpackable.add(function)
        self._lay_out(TextbookLayout(self.shapes, dtype))
        self._compile("plain", function)
        if may_tune and function in _unpackable:
            notify(
                f"{' or '.join(f.__name__ for f in self.edited)} has been edited to use W, b or x "
                "directly, which the tuned engine packs, so the slower plain code runs"
            )

    def _lay_out(self, layout: Any) -> None:
        self.layout, self.is_tuned = layout, not isinstance(layout, TextbookLayout)
        self.store = aligned((self.rows, layout.size), self.dtype)
        self.load_weights()

    def _compile(self, name: str, function: Kernel) -> None:
        if name == "tuned":
            from jitdigits.engine import dense

            function = rebuilt(function, {"end_batch": dense.end_batch})
        built = engine.on_engine(name, function, borrows=True)
        self.run = built.for_arguments_like(*self._example())

    def _example(self) -> tuple[Any, ...]:
        """The function's arguments, for one image."""
        raise NotImplementedError

    def load_weights(self) -> None:
        self.load(WEIGHTS, self.network.W, self.network.b)

    def load(self, row: int, W: Any, b: Any) -> None:
        for ours, theirs in self.layout.pairs(self.store[row], W, b):
            ours[...] = theirs

    def unload(self, row: int, W: Any, b: Any) -> None:
        for ours, theirs in self.layout.pairs(self.store[row], W, b):
            theirs[...] = ours

    def new_vectors(self, units: slice) -> Arrays:
        """One for each layer, for a thread that has these hidden units."""
        sizes = [units.stop - units.start, *(shape[0] for shape in self.shapes[1:])]
        return tuple(aligned((n + BUFFER_GAP,), self.dtype)[:n] for n in sizes)

    def new_buffers(self, units: slice, x: np.ndarray) -> Buffers:
        return Buffers(x, *(self.new_vectors(units) for _ in range(4)))

    def new_samples(self, images: np.ndarray, labels: np.ndarray) -> Samples:
        """In their order, at a rate of 1."""
        n, rates = len(labels), np.ones(len(labels), np.float32)
        results = np.zeros(n, self.dtype), np.zeros(n, np.int64)
        return Samples(images, np.arange(n), labels.astype(np.int64), rates, -np.inf, *results)

    def one_sample(self) -> Samples:
        return self.new_samples(np.ones((1, self.shapes[0][1]), np.uint8), np.zeros(1))


LEAST_RATE = 1e-20  # for the step, since the gradient is its move divided by its rate
SLICE, TEAM_SLICE = 256, 16  # images. A team must be able to stop soon if it has lost a core
LEAST_GROUP = 8  # images in a batch, for it to pay that they go through the first layer together
NO_BATCHES, NO_SQUARES = np.zeros(0, BATCH), np.zeros((0, 2, 0))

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
def end_batch(W: np.ndarray, x: np.ndarray, lr: float) -> None:
    """Nothing, on the plain engine. The tuned first layer puts some work off until here."""


@kernel
def squared(vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(vector)):
        total += vector[j] * vector[j]
    return total


@kernel
def train_in_slices(arguments: Any, batching: Any, team: Any, first: int, end: int) -> None:
    """Between two slices, the threads may agree to stop, and a batch may end."""
    (W, b, buffers, masks, samples), (size, signals, is_leader, squares) = arguments, team
    for start in range(first, end, size):
        stop = min(start + size, end)
        if not goes_on(signals, start, stop, is_leader):
            break
        train_on(W, b, buffers, masks, samples, start, stop)
        for n in range(len(W) if len(squares) else 0):  # for the norms of the gradients
            squares[start, 0, n], squares[start, 1, n] = (
                squared(buffers.dz[n]),
                squared(buffers.a[n]),
            )
        if batching is not None:
            batch_size, batches, ranges, w, moves, state, copy = batching
            for i in range(len(copy)):
                moves[i], copy[i] = moves[i] + (copy[i] - w[i]), w[i]
            if len(batches) and (stop % batch_size == 0 or stop == len(samples.order)):
                batch = batches[start // batch_size :]
                end_batch(W[0], buffers.x, batch[0]["lr"])
                for k in range(len(ranges)):
                    descend(batch, ranges[k, 0], ranges[k, 1], moves, state, w)
                for i in range(len(copy)):
                    copy[i] = w[i]


class Predictor(Runner):
    def __init__(
        self, network: Weights, functions: Functions, swaps: Swaps, settings: dict[str, Any]
    ) -> None:
        swaps = {**swaps, "dropout": None}
        own = {name: rebuilt(getattr(functions, name), swaps) for name in ("forward", "loss_of")}
        self.idle: list[tuple[Any, ...]] = []  # W, b and buffers that no thread is using
        self.loaded: object = None  # by which the network tells whether its weights are here
        may_tune = settings["engine"] == "tuned"
        super().__init__(network, rebuilt(predict, own), may_tune, 1, np.float32)

    def _arguments(self, samples: Samples, layers: slice) -> tuple[Any, ...]:
        width = sum(shape[0] for shape in self.shapes[layers])
        kept = np.empty((len(samples.order), width), np.float32)
        return *self._workspace(), samples, layers.indices(len(self.shapes))[0], kept

    def _workspace(self) -> tuple[Any, ...]:
        with contextlib.suppress(IndexError):
            return self.idle.pop()
        [(units, _, view)] = self.layout.deal(1, new_signals(0))
        x = self.layout.new_x(*self.one_sample()[:2])
        return *view(self.store[WEIGHTS], self.store[WEIGHTS], x), self.new_buffers(units, x)

    def _example(self) -> tuple[Any, ...]:
        return self._arguments(self.one_sample(), slice(None))

    def __call__(self, images: np.ndarray, labels: np.ndarray, layers: slice) -> tuple[Any, Any]:
        samples = self.new_samples(images, labels)
        self.run(*(arguments := self._arguments(samples, layers)))
        self.idle.append(arguments[:3])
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
        is_linear = settings["optimizer"] == "sgd" and settings["batch"] == 1
        self.may_be_lazy = is_linear and not self.in_place
        if not settings["dropout"]:
            swaps = {**swaps, "dropout": None, "dropout_backward": None}
        own = {"train_on": rebuilt(functions.train_on, swaps)}
        own["descend"] = None if self.in_place else own_descend
        # An edited `descend` may look at all the weights together, so they must be in their order.
        may_tune = settings["engine"] == "tuned"
        may_tune = may_tune and (not edits.is_edited(descend) or engine.may_stand_in(descend))
        super().__init__(network, rebuilt(train_in_slices, own), may_tune, threads, dtype)

    @property
    def is_lazy(self) -> bool:
        """Whether the first layer's rows catch up on momentum and decay when they are read."""
        return self.may_be_lazy and self.is_tuned and not self.edited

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
        prepared: int = 1,
        squares: np.ndarray = NO_SQUARES,
    ) -> Iterator[tuple[Any, ...]]:
        """For each thread, to go on from position `first`. Without `batches`, no move is kept in
        a packed weight. Without a `seed`, no unit is dropped. So many images are `prepared`
        at a time."""
        store, learns = self.store, batches is not None
        batches = NO_BATCHES if batches is None else batches
        batch_size = int(batches["size"].max(initial=1))
        has_copy = not (self.is_tuned or self.in_place)
        copy = store[WEIGHTS, : None if has_copy else 0].astype(np.float64)  # for small moves
        size = TEAM_SLICE if threads > 1 else min(SLICE, chunk_size(self.network, 1))
        size = size if self.in_place else batch_size
        size = 1 if has_copy or len(squares) else size

        for thread, (units, ranges, view) in enumerate(self.layout.deal(threads, signals)):
            moved = store[WEIGHTS if self.in_place and learns else MOVES]
            x = self.layout.new_x(samples.images, samples.order, prepared)
            if self.is_lazy:
                rows = (WEIGHTS, STATE) if learns else (MOVES, MOVES)
                own = (store[row, slice(*ranges[0])] for row in rows)
                rule = self.settings["momentum"], self.settings["decay"]
                x, ranges = self.layout.lazy(x, thread, *own, *rule), ranges[1:]
            elif self.is_tuned and not self.edited and self.settings["batch"] >= LEAST_GROUP:
                x = self.layout.grouped(x, self.settings["batch"])
            W, b = view(copy if has_copy else store[WEIGHTS], moved, x)
            if thread:  # all find the same, and only the leader's is wanted
                results = np.empty_like(samples.losses), np.empty_like(samples.answers)
                samples = Samples(*samples[:-2], *results)
            masks = self._masks(units, first, seed) if self.settings["dropout"] else None
            arrays = np.array(ranges), store[WEIGHTS], store[MOVES], store[STATE:], copy
            batching = None if self.in_place else (batch_size, batches, *arrays)
            team = size, signals, thread == 0, squares
            yield (W, b, self.new_buffers(units, x), masks, samples), batching, team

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

    def squares(self, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """|dz|² and |a|² of each layer, for each image: (n, 2, layers). No weight changes."""
        squares = np.zeros((len(labels), 2, len(self.shapes)))
        for _ in self.trials(images, labels, squares=squares):
            pass
        return squares

    def trials(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        seed: int | None = None,
        squares: np.ndarray = NO_SQUARES,
    ) -> Iterator[tuple[Buffers, float]]:
        """Take a step for each image, and undo it. Yields its buffers and its loss."""
        samples, signals = self.new_samples(images, labels), new_signals(len(labels))
        [arguments] = self.arguments(1, signals, samples, 0, seed, squares=squares)
        size = SLICE if self.is_tuned and len(squares) else 1  # if there is nothing to undo
        before = self.store[WEIGHTS, : 0 if self.is_tuned else None].copy()
        hushed = (
            contextlib.redirect_stdout(io.StringIO()) if self.edited else contextlib.nullcontext()
        )
        for s in range(0, len(labels), size):
            with hushed:  # it may print its progress, but this is none
                self.run(*arguments, s, min(s + size, len(labels)))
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
        stepper, network = self.stepper, self.network
        is_active = augmentation.is_active or self.settings["features"] != "pixels"
        helpers = int(is_active and stepper.layout.threads == 1)  # to prepare the images
        self.team.limit(min(self.threads, stepper.layout.threads + helpers))
        stepper.load_weights()
        stepper.store[MOVES] = 0  # trials leave theirs behind
        if stepper.is_lazy:
            stepper.layout.start_afresh()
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
        epoch = self.samples, first, self.seed, self.batches, self.chunk_size
        dealt = stepper.arguments(threads, signals, *epoch)
        return [partial(stepper.run, *arguments) for arguments in dealt]

    def finish(self) -> None:
        stepper, state = self.stepper, self.network.optimiser_state_
        if stepper.is_lazy:
            stepper.layout.catch_up(stepper.store[WEIGHTS], stepper.store[STATE])
        stepper.unload(WEIGHTS, self.network.W, self.network.b)
        for row in self.state_rows:
            stepper.unload(STATE + row, *split(state.values[row], stepper.shapes))
        state.steps += len(self.batches)
        del self.samples  # which may be the user's images
