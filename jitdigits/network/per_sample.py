"""Running the `@njit` functions of the MLP's or the ANN's script, on either engine.

In plain SGD, `train_on` moves the weights themselves. With a batch or an optimiser, each image's
move is taken from the same weights, and `descend` gets the sum. The tuned kernels add the moves
up apart. The plain ones move a copy of the weights, which is put back after each image.
"""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import config
from numpy.typing import DTypeLike

from jitdigits import engine
from jitdigits.augmentation import Paper
from jitdigits.engine.buffers import Share, aligned
from jitdigits.engine.signals import goes_on, new_signals
from jitdigits.errors import KernelError, notify
from jitdigits.inputs.arrays import as_rows
from jitdigits.jit import edits
from jitdigits.jit.compiler import Kernel, Swaps, kernel, rebuilt
from jitdigits.jit.stamps import Function, with_callees
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.kernels.dropout import Mask
from jitdigits.kernels.optimisers import descend
from jitdigits.network.trainer import (
    BATCH,
    Plan,
    Results,
    Trainer,
    Worker,
    chunk_size,
    descend_with,
)
from jitdigits.network.weights import Arrays, Shapes, Weights, parameter_count, split
from jitdigits.settings import Settings
from jitdigits.support.threads import pieces

if TYPE_CHECKING:
    from jitdigits.engine.tiling import Tiling

WEIGHTS, MOVES, STATE = 0, 1, 2  # rows of the store; the optimiser's state takes the rest
BUFFER_GAP = 64  # floats. Buffers that lie closer make a compiled loop drop its vectors
ALWAYS = kernel(lambda *_: True)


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

    def __init__(self, shapes: Shapes, dtype: DTypeLike) -> None:
        self.shapes, self.size, self.dtype = shapes, parameter_count(shapes), dtype

    def pairs(self, vector: np.ndarray, W: Arrays, b: Arrays) -> Iterator[Arrays]:
        return zip(sum(split(vector, self.shapes), ()), W + b, strict=True)

    def copy_tail(self, store: np.ndarray) -> None:
        pass

    def new_x(self, images: np.ndarray, order: np.ndarray, chunk_size: int = 1) -> np.ndarray:
        return aligned(self.shapes[0][1:], self.dtype)

    def deal(self, threads: int, signals: np.ndarray) -> Iterator[Share]:
        units = slice(0, self.shapes[0][0])
        yield Share(units, [(0, self.size)], lambda w, *_: split(w, self.shapes))


_unpackable: set[Kernel] = set()  # edited code that has failed to compile on packed arrays


class Runner:
    """A rebuilt function, and a copy of a network's weights in the layout of its engine."""

    rows = 1  # of the store

    def __init__(
        self, network: Weights, function: Kernel, may_tune: bool, threads: int, dtype: DTypeLike
    ) -> None:
        self.network, self.shapes, self.dtype = network, network.shapes(), dtype
        self.edited = edits.edited_in(function)
        if self.edited and not config.DISABLE_JIT:
            self._lay_out(TextbookLayout(self.shapes, dtype))
            engine.check_shapes(rebuilt(function, {"goes_on": ALWAYS}), *self._example())

        replaced = [f for f in with_callees(function) if f.__name__ in engine.STAND_INS]
        may_tune = may_tune and engine.may_stand_in(*replaced)
        # Only the compiler can tell whether edited code looks into the packed arrays.
        is_untried = not (function in _unpackable or (self.edited and config.DISABLE_JIT))
        if may_tune and is_untried:
            from jitdigits.engine.tiling import Tiling

            # Only our own code is known to keep the hidden units apart.
            self.tiling = Tiling(self.shapes, 1 if self.edited else threads)
            self._lay_out(self.tiling)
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

    def _lay_out(self, layout: "TextbookLayout | Tiling") -> None:
        self.layout, self.is_tuned = layout, not isinstance(layout, TextbookLayout)
        self.store = aligned((self.rows, layout.size), self.dtype)
        self.load_weights()

    def _compile(self, name: str, function: Kernel) -> None:
        if name == "tuned":
            from jitdigits.engine import dense

            function = rebuilt(function, {"end_batch": dense.end_batch})
        built = engine.on_engine(name, function, borrows=True)
        self.run = built.for_arguments_like(*self._example())

    def _example(self) -> tuple:
        """The function's arguments, for one image."""
        raise NotImplementedError

    def load_weights(self) -> None:
        self.load(WEIGHTS, self.network.W, self.network.b)

    def load(self, row: int, W: Arrays, b: Arrays) -> None:
        for ours, theirs in self.layout.pairs(self.store[row], W, b):
            ours[...] = theirs

    def unload(self, row: int, W: Arrays, b: Arrays) -> None:
        for ours, theirs in self.layout.pairs(self.store[row], W, b):
            theirs[...] = ours

    def new_vectors(self, units: slice) -> Arrays:
        """One for each layer, for a thread that has these hidden units."""
        sizes = [units.stop - units.start, *(shape[0] for shape in self.shapes[1:])]
        return tuple(aligned((n + BUFFER_GAP,), self.dtype)[:n] for n in sizes)

    def new_buffers(self, units: slice, x: Any) -> Buffers:
        """On the tuned engine, x is a list of pixels."""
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
NO_BATCHES = np.zeros(0, BATCH)

Masks = tuple[Mask, ...] | None  # for each layer, with --dropout


class Functions(NamedTuple):
    forward: Function  # (W, b, x, z, a)
    loss_of: Function  # (z, a, label)
    train_on: Function  # (W, b, buffers, masks, samples, first, end)


class Trace(NamedTuple):
    """What became of some images. The lists have an array for each layer: (images, units)."""

    a: list[np.ndarray]
    dz: list[np.ndarray]
    losses: np.ndarray


class Batching(NamedTuple):
    """What it takes to add up the images' moves, and to hand them to `descend`."""

    size: int
    batches: np.ndarray
    ranges: np.ndarray  # of the weights that this thread moves
    w: np.ndarray
    moves: np.ndarray
    state: np.ndarray  # the optimiser's
    copy: np.ndarray  # of w, for the plain kernels to move


class Slicing(NamedTuple):
    size: int  # in images
    signals: np.ndarray
    is_leader: bool
    traces: np.ndarray  # to fill in, if any: (slices, 2, all units), with each one's last a and dz


forward: Any = None  # the script's functions take the places of these three
loss_of: Any = None
train_on: Any = None


@kernel
def predict(W: Arrays, b: Arrays, buffers: Buffers, samples: Samples, outputs: np.ndarray) -> None:
    x, z, a, _, _ = buffers
    for s in range(len(outputs)):
        scaled_pixels(samples.images, samples.order, s, x)
        forward(W, b, x, z, a)
        samples.losses[s] = loss_of(z, a, samples.labels[s])
        for k in range(outputs.shape[1]):
            outputs[s, k] = a[-1][k]


@kernel
def end_batch(W: np.ndarray, x: np.ndarray, lr: float) -> None:
    """Nothing, on the plain engine. The tuned first layer puts some work off until here."""


@kernel
def train_in_slices(
    arguments: tuple, batching: Batching | None, slicing: Slicing, first: int, end: int
) -> None:
    """Between two slices, the threads may agree to stop, and a batch may end."""
    (W, b, buffers, masks, samples), (size, signals, is_leader, traces) = arguments, slicing
    for start in range(first, end, size):
        stop = min(start + size, end)
        if not goes_on(signals, start, stop, is_leader):
            break
        train_on(W, b, buffers, masks, samples, start, stop)
        column = 0
        for n in range(len(W) if len(traces) else 0):
            for j in range(len(buffers.a[n])):
                traces[start, 0, column] = buffers.a[n][j]
                traces[start, 1, column] = buffers.dz[n][j]
                column += 1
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
        self, network: Weights, functions: Functions, swaps: Swaps, settings: Settings
    ) -> None:
        swaps = {**swaps, "dropout": None}
        own = {name: rebuilt(getattr(functions, name), swaps) for name in ("forward", "loss_of")}
        self.idle: list[tuple] = []  # W, b and buffers that no thread is using
        self.loaded: object = None
        may_tune = settings["engine"] == "tuned"
        super().__init__(network, rebuilt(predict, own), may_tune, 1, np.float32)

    def _arguments(self, samples: Samples) -> tuple:
        outputs = np.empty((len(samples.order), self.shapes[-1][0]), np.float32)
        with contextlib.suppress(IndexError):
            return *self.idle.pop(), samples, outputs
        [(units, _, view)] = self.layout.deal(1, new_signals(0))
        x = self.layout.new_x(*self.one_sample()[:2])
        W, b = view(self.store[WEIGHTS], self.store[WEIGHTS], x)
        return W, b, self.new_buffers(units, x), samples, outputs

    def _example(self) -> tuple:
        return self._arguments(self.one_sample())

    def __call__(self, images: np.ndarray, labels: np.ndarray) -> Results:
        samples = self.new_samples(images, labels)
        self.run(*(arguments := self._arguments(samples)))
        self.idle.append(arguments[:3])
        return arguments[-1], samples.losses


class Stepper(Runner):
    def __init__(
        self,
        network: Weights,
        functions: Functions,
        swaps: Swaps,
        settings: Settings,
        threads: int,
        dtype: DTypeLike,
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

    def load_weights(self) -> None:
        super().load_weights()
        if self.is_lazy:
            self.tiling.start_afresh()

    def _example(self) -> tuple:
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
        traces: np.ndarray | None = None,
    ) -> Iterator[tuple]:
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
        size = 1 if has_copy or traces is not None else size
        traces = np.zeros((0, 2, 0), self.dtype) if traces is None else traces

        for thread, (units, ranges, view) in enumerate(self.layout.deal(threads, signals)):
            moved = store[WEIGHTS if self.in_place and learns else MOVES]
            x: Any = self.layout.new_x(samples.images, samples.order, prepared)
            if self.is_lazy:
                rows = (WEIGHTS, STATE) if learns else (MOVES, MOVES)
                w, v = (store[row, slice(*ranges[0])] for row in rows)
                rule = self.settings["momentum"], self.settings["decay"]
                x, ranges = self.tiling.lazy(x, thread, w, v, *rule), ranges[1:]
            elif self.is_tuned and not self.edited and self.settings["batch"] >= LEAST_GROUP:
                x = self.tiling.grouped(x, self.settings["batch"])
            W, b = view(copy if has_copy else store[WEIGHTS], moved, x)
            if thread:  # all find the same, and only the leader's is wanted
                results = np.empty_like(samples.losses), np.empty_like(samples.answers)
                samples = Samples(*samples[:-2], *results)
            masks = self._masks(units, first, seed) if self.settings["dropout"] else None
            arrays = np.array(ranges), store[WEIGHTS], store[MOVES], store[STATE:], copy
            batching = None if self.in_place else Batching(batch_size, batches, *arrays)
            slicing = Slicing(size, signals, thread == 0, traces)
            yield (W, b, self.new_buffers(units, x), masks, samples), batching, slicing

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

    def trace(self, images: np.ndarray, labels: np.ndarray, seed: int | None = None) -> Trace:
        """Take a step for each image, and undo it."""
        samples, signals = self.new_samples(images, labels), new_signals(len(labels))
        ends = np.cumsum([shape[0] for shape in self.shapes])
        traces = np.zeros((len(labels), 2, ends[-1]), self.dtype)
        [arguments] = self.arguments(1, signals, samples, 0, seed, traces=traces)
        before = self.store[WEIGHTS, : 0 if self.is_tuned else None].copy()
        hushed = contextlib.redirect_stdout(io.StringIO())  # edited code may print its progress
        size = SLICE if self.is_tuned else 1  # the tuned step leaves nothing to undo
        with hushed if self.edited else contextlib.nullcontext():
            for part in pieces(len(labels), size):
                self.run(*arguments, part.start, part.stop)
                self.store[WEIGHTS, : len(before)] = before
        a, dz = (np.split(traces[:, k], ends[:-1], axis=1) for k in range(2))
        return Trace(a, dz, samples.losses)


class PerSampleTrainer(Trainer):
    def __init__(self, stepper: Stepper, labels: np.ndarray, threads: int, paper: Paper) -> None:
        super().__init__(stepper.network, stepper.settings, labels, stepper.shapes[0][1], paper)
        self.stepper, self.threads = stepper, threads
        self.state_rows = range(0 if stepper.in_place else self.network.optimiser.rows)

    def begin(self, plan: Plan, rng: np.random.Generator) -> bool:
        (images, order, rates, is_active), stepper, network = plan, self.stepper, self.network
        helpers = int(is_active and stepper.layout.threads == 1)  # to prepare the images
        self.team.limit(min(self.threads, stepper.layout.threads + helpers))
        stepper.load_weights()
        stepper.store[MOVES] = 0  # a trace leaves its own behind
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
        epoch = order, self.targets, rates.astype(np.float32), skip_below
        self.samples = Samples(as_rows(images), *epoch, self.losses.ravel(), self.answers.ravel())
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
            stepper.tiling.catch_up(stepper.store[WEIGHTS], stepper.store[STATE])
        stepper.unload(WEIGHTS, self.network.W, self.network.b)
        for row in self.state_rows:
            stepper.unload(STATE + row, *split(state.values[row], stepper.shapes))
        state.steps += len(self.batches)
        del self.samples  # which may be the user's images
