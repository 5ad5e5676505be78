"""Running the `@njit` functions of the MLP's or the ANN's script, on the engine that can."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import config

from jitdigits import engine
from jitdigits.engine.buffers import STATE, SUMS, WEIGHTS, aligned
from jitdigits.errors import notify
from jitdigits.jit import edits
from jitdigits.jit.compiler import Kernel, Swaps, rebuilt
from jitdigits.jit.stamps import Function, as_written, draws_random_numbers, with_callees
from jitdigits.kernels.batches import optimiser_step
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.kernels.dropout import Mask
from jitdigits.network.own import Own
from jitdigits.network.weights import Arrays, Shapes, Weights

BUFFER_GAP = 64  # floats. Buffers that lie closer make a compiled loop drop its vectors

Masks = tuple[Mask, ...] | None  # for each layer, with --dropout


class Buffers(NamedTuple):
    """What a step works in: the image, and a vector for each layer. dz means dL/dz."""

    x: np.ndarray
    z: Arrays  # W x + b
    a: Arrays  # its activation; the last is the network's output
    dz: Arrays
    da: Arrays


Net = tuple[Arrays, Arrays, Own, Buffers, Masks]  # W, b, own, buffers, masks


def without(unused: list[Function], build: Callable[[Swaps], Kernel], swaps: Swaps) -> Kernel:
    """`build(swaps)`, less what the settings never call, unless edited code might call it."""
    trimmed = build({**swaps, **dict.fromkeys(unused)})
    return build(swaps) if edits.edited_in(trimmed) else trimmed


class PlainLayout:
    """The textbook's matrices. engine/layout.py has the tuned engine's counterpart."""

    def __init__(self, shapes: Shapes, rows: int, dtype: Any) -> None:
        self.matrices = [aligned((rows, *shape), dtype) for shape in shapes]

    def pairs(self, row: int, W: Arrays) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return zip([matrices[row] for matrices in self.matrices], W, strict=True)

    def weights(self) -> Arrays:
        return tuple(matrices[WEIGHTS] for matrices in self.matrices)

    def sums_and_state(self, _x: np.ndarray) -> tuple[Arrays, Arrays]:
        sums = tuple(matrices[SUMS] for matrices in self.matrices)
        return sums, tuple(m.reshape(len(m), -1)[STATE:] for m in self.matrices)

    def new_x(self, _learning: object = None) -> np.ndarray:
        return aligned(self.matrices[0].shape[2:], self.matrices[0].dtype)

    def forget_images(self, _x: np.ndarray) -> None:
        pass

    def learning(self, _x: np.ndarray, _images: int) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()


class Runner:
    """A rebuilt function, and a copy of a network's weights in the layout of its engine."""

    rows = 1  # of each layer's arrays
    descend: Kernel | None = None  # with the optimiser built in, if the function takes its steps

    def __init__(self, network: Weights, function: Kernel, may_tune: bool, dtype: Any) -> None:
        self.network, self.shapes, self.dtype = network, network._shapes(), dtype
        self.edited = edits.edited_in(function)
        self.is_random = draws_random_numbers(*self.edited)
        self.biases = [aligned((self.rows, shape[0]), dtype) for shape in self.shapes]
        callees = list(map(as_written, with_callees(function)))
        edits.used.update(callees)
        if self.edited and not config.DISABLE_JIT:
            self._lay_out(PlainLayout(self.shapes, self.rows, dtype))
            engine.check_shapes(function, *self._example())

        packed = [f for f in callees if f.__name__ in engine.ON_PACKED and engine.has_stand_in(f)]
        may_tune = may_tune and engine.may_stand_in(*packed)
        may_tune = may_tune and not config.DISABLE_JIT  # a debugger is to see plain arrays
        self.is_tuned = may_tune and as_written(scaled_pixels) in callees and self._tune(function)
        if self.is_tuned:
            return
        self._lay_out(PlainLayout(self.shapes, self.rows, dtype))
        plain = engine.on_engine("plain", function, borrows=True)
        self.run: Function = plain.for_arguments_like(*self._example())
        if may_tune:
            notify(
                f"{' or '.join(f.__name__ for f in self.edited)} has been edited to use W, dW or x "
                "directly, which the tuned engine packs, so the slower plain code runs"
            )

    def _tune(self, function: Kernel) -> bool:
        """Only the compiler can tell whether edited code looks into the packed arrays."""
        from jitdigits.engine.dense import optimiser_step_with
        from jitdigits.engine.layout import TunedLayout

        is_in_order = as_written(scaled_pixels) not in map(as_written, with_callees(*self.edited))
        self._lay_out(TunedLayout(self.shapes, self.rows, is_in_order))
        step = optimiser_step_with(self.descend) if self.descend else None
        tuned = engine.on_engine("tuned", rebuilt(function, {optimiser_step: step}), borrows=True)
        compile_it = tuned.if_it_compiles if self.edited else tuned.for_arguments_like
        self.run = compile_it(*self._example())  # type: ignore[assignment]
        return self.run is not None

    def _lay_out(self, layout: Any) -> None:
        self.layout = layout
        self.load_weights()

    def _example(self) -> tuple:
        """The function's arguments, for one image."""
        raise NotImplementedError

    def pairs(self, row: int, W: Arrays, b: Arrays) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each part of one row of our arrays, beside the part of W or b that it holds."""
        yield from self.layout.pairs(row, W)
        yield from zip([biases[row] for biases in self.biases], b, strict=True)

    def load_weights(self) -> None:
        for ours, theirs in self.pairs(WEIGHTS, self.network.W, self.network.b):
            ours[...] = theirs

    def new_vectors(self) -> Arrays:
        """One for each layer."""
        return tuple(aligned((n + BUFFER_GAP,), self.dtype)[:n] for n, _ in self.shapes)

    def new_arrays(self, x: Any) -> tuple[Any, Arrays, Buffers]:
        """W, b and the buffers, for one thread."""
        b = tuple(biases[WEIGHTS] for biases in self.biases)
        return self.layout.weights(), b, Buffers(x, *(self.new_vectors() for _ in range(4)))

    def new_masks(self, share: float, seed: int) -> Masks:
        """To drop this share of the units. Each unit of each image has its own random number."""
        if not share:
            return None
        starts = np.cumsum([0, *(shape[0] for shape in self.shapes[:-1])])
        return tuple(
            Mask(
                values,
                np.array([100.0 * share]),
                np.array([seed + start]),
                starts[-1] - len(values),
            )
            for start, values in zip(starts, self.new_vectors(), strict=True)
        )
