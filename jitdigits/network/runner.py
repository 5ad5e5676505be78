"""What the functions of a dense network's script work on, and choosing the engine for them."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import config

from jitdigits import engine
from jitdigits.engine.buffers import aligned
from jitdigits.errors import KernelError, notify
from jitdigits.jit import edits
from jitdigits.jit.compiler import Kernel, kernel, rebuilt
from jitdigits.jit.stamps import with_callees
from jitdigits.kernels.activations import ACTIVATIONS
from jitdigits.kernels.losses import LOSSES
from jitdigits.network.weights import Arrays, Shapes, Weights, parameter_count, split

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

    def new_x(self) -> np.ndarray:
        return aligned(self.shapes[0][1:], self.dtype)

    def deal(self, threads: int, signals: np.ndarray) -> Iterator[tuple[slice, list[Any], Any]]:
        yield slice(0, self.shapes[0][0]), [(0, self.size)], lambda w, _: split(w, self.shapes)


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

    def new_buffers(self, units: slice) -> Buffers:
        return Buffers(self.layout.new_x(), *(self.new_vectors(units) for _ in range(4)))

    def new_samples(self, images: np.ndarray, labels: np.ndarray) -> Samples:
        """In their order, at a rate of 1."""
        n, rates = len(labels), np.ones(len(labels), np.float32)
        results = np.zeros(n, self.dtype), np.zeros(n, np.int64)
        return Samples(images, np.arange(n), labels.astype(np.int64), rates, -np.inf, *results)

    def one_sample(self) -> Samples:
        return self.new_samples(np.ones((1, self.shapes[0][1]), np.uint8), np.zeros(1))
