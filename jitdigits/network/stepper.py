"""Running a script's per-sample step on image after image, on either engine.

The step reads W and b, and writes W_next and b_next. In plain SGD those are the same arrays. In
any other training, the moves of a batch add up in W_next, and the optimiser gets their sum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jitdigits.jit import edits, engines
from jitdigits.jit.buffers import aligned, round_up
from jitdigits.jit.compiler import Choice, Kernel, kernel
from jitdigits.jit.signals import goes_on
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.kernels.dropout import draw_mask
from jitdigits.kernels.optimisers import OPTIMISERS, Optimiser, descend
from jitdigits.network.weights import Buffers, Shapes, Weights, parameter_count, split

# The step's arguments that the tuned engine packs, and the kernels that can read them so.
READERS = dict.fromkeys(["W", "x"], {"matvec", "matvec_backward", "sgd_update"})
READERS |= dict.fromkeys(["W_next", "b_next"], {"sgd_update"})
WEIGHTS, MOVES, STATE = 0, 1, 2  # rows of the store; the optimiser's state takes the rest
BUFFER_GAP = 64  # floats. Buffers that lie closer make a compiled loop drop its vectors


@dataclass(frozen=True)
class Parts(Choice):
    step: Kernel
    draw_mask: Kernel | None
    optimiser: Optimiser | None


@kernel
def take_steps(
    parts: Any,
    options: Any,
    arrays: Any,
    epoch: Any,
    results: Any,
    dropout: Any,
    batching: Any,
    signals: np.ndarray,
    is_leader: bool,
    first: int,
    end: int,
) -> None:
    """One step for each image from position `first` on. `Stepper.workers` makes the arguments."""
    W, b, W_next, b_next, buffers, x = arrays
    images, order, targets, rates = epoch
    outputs, losses, is_right, wanted, kept = results
    for s in range(first, end):
        if not goes_on(signals, s, s + 1, is_leader):
            break
        if dropout is not None:  # each unit has its own random number, whichever thread has it
            percent, counter, numbers, hidden_units = dropout
            for n in range(len(numbers)):
                counter[0] = numbers[n] + s * hidden_units
                parts.draw_mask(percent, counter, buffers.mask[n])

        image = scaled_pixels(images, order, s, x)
        loss = parts.step(W, b, W_next, b_next, buffers, image, targets[s], rates[s], *options)

        if is_leader:
            answer = 0
            for k in range(len(outputs)):
                answer = k if outputs[k] > outputs[answer] else answer
            losses[s, 0], is_right[s, 0] = loss, answer == targets[s]
            for k in range(len(wanted)):
                kept[s, k] = wanted[k]
        if batching is not None:
            size, batches, ranges, w, moves, state, ahead = batching
            if len(batches) and ((s + 1) % size == 0 or s + 1 == len(targets)):
                for i in range(ahead.shape[1]):
                    moves[i] = ahead[0, i] - ahead[1, i]
                for k in range(len(ranges)):
                    batch = batches[s // size :]
                    descend(parts.optimiser, batch, ranges[k, 0], ranges[k, 1], moves, state, w)
                for i in range(ahead.shape[1]):
                    ahead[0, i] = ahead[1, i] = w[i]


class TextbookLayout:
    """The plain engine's counterpart of kernels/tuned/tiling.py: W1, b1, W2, ..., on one thread."""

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
        yield slice(0, self.shapes[0][0]), [(0, self.size)], partial(split, shapes=self.shapes)


def new_buffers(sizes: list[int], rows: np.ndarray | None = None, dtype: Any = np.float32) -> Any:
    """One vector, and the step's buffers within it. Or the same views of `rows` of such vectors."""
    starts = np.cumsum([0, *(round_up(size, BUFFER_GAP) for size in sizes)])
    whole = aligned((len(Buffers._fields) * starts[-1],), dtype) if rows is None else rows
    kinds = np.split(whole, len(Buffers._fields), axis=-1)
    places = [slice(start, start + size) for start, size in zip(starts, sizes, strict=False)]
    return whole, Buffers(*(tuple(kind[..., place] for place in places) for kind in kinds))


class Stepper:
    """A copy of a network's weights in the layout of its engine, and the kernels for them."""

    def __init__(
        self,
        network: Weights,
        step: Kernel,
        options: tuple[Any, ...],
        recipe: dict[str, Any],
        threads: int = 1,
        dtype: Any = np.float32,
    ) -> None:
        """`options` are the step's last arguments."""
        self.network, self.recipe, self.shapes = network, recipe, network.shapes()
        optimiser = OPTIMISERS[recipe["optimizer"]]
        is_plain_sgd = recipe["optimizer"] == "sgd" and not (recipe["momentum"] or recipe["decay"])
        self.in_place = is_plain_sgd and recipe["batch"] == 1
        self.in_place &= not edits.edited_in(descend, optimiser)
        masks = draw_mask if recipe["dropout"] else None
        parts = Parts(step, masks, None if self.in_place else optimiser)

        # Only our own code is known to keep the hidden units apart.
        is_edited = bool(edits.edited_in(parts, descend, scaled_pixels, *options))
        self.is_tuned = recipe["engine"] == "tuned"
        if self.is_tuned and is_edited:
            self.is_tuned = engines.may_stand_in(take_steps, parts, *options)
            self.is_tuned = self.is_tuned and engines.only_hands_on(step, READERS)
        self.layout: Any = TextbookLayout(self.shapes, dtype)
        if self.is_tuned:
            from jitdigits.kernels.tuned.tiling import Tiling

            self.layout = Tiling(self.shapes, 1 if is_edited else threads)
        swap = partial(engines.on_engine, "tuned" if self.is_tuned else "plain")
        self.take_steps, self.choices = swap(take_steps), (swap(parts), tuple(map(swap, options)))

        self.store = aligned((STATE + optimiser.rows, self.layout.size), dtype)
        # On the plain engine, W_next starts each batch as a copy of W, so that an edited
        # `sgd_update` sees the weights. Row 1 is that copy again, to measure the moves from.
        needs_copy = not self.is_tuned and not self.in_place
        self.ahead = aligned((2, self.layout.size if needs_copy else 0), np.float64)
        self.load(WEIGHTS, network.W, network.b)

    def load(self, row: int, W: Any, b: Any) -> None:
        for ours, theirs in self.layout.pairs(self.store[row], W, b):
            ours[...] = theirs

    def unload(self, row: int, W: Any, b: Any) -> None:
        for ours, theirs in self.layout.pairs(self.store[row], W, b):
            theirs[...] = ours

    def workers(
        self,
        threads: int,
        signals: np.ndarray,
        epoch: tuple[np.ndarray, ...],
        results: tuple[np.ndarray, np.ndarray, np.ndarray],
        batches: np.ndarray,
        dropout_seed: int | None,
        learns: bool = True,
    ) -> list[Callable[[int, int], None]]:
        """`epoch` is the images, and each position's row of them, target and rate. `results` gets
        each one's loss, whether it was right, and its outputs or else all its buffers or nothing.
        """
        (losses, is_right, kept), store = results, self.store
        workers: list[Any] = []
        later = [shape[0] for shape in self.shapes[1:]]
        numbers = np.cumsum([0, *(shape[0] for shape in self.shapes[:-1])])  # of the hidden units
        w_next = store[WEIGHTS if self.in_place and learns else MOVES]
        w_next = self.ahead[0] if self.ahead.size else w_next

        for units, ranges, view in self.layout.deal(threads, signals):
            whole, buffers = new_buffers([units.stop - units.start, *later], dtype=store.dtype)
            for mask in buffers.mask:
                mask[:] = 1
            outputs = buffers.a[-1]
            wanted = outputs if kept.shape[1] == len(outputs) else whole[: kept.shape[1]]
            dropout: Any = None
            if self.recipe["dropout"]:
                own = numbers[: 0 if dropout_seed is None else -1] + (dropout_seed or 0)
                own[:1] += units.start
                percent = np.array([100.0 * self.recipe["dropout"]])
                dropout = percent, aligned((1,), np.int64), own, int(numbers[-1])
            batching: Any = None
            if not self.in_place:
                batching = int(batches["size"].max(initial=1)), batches, np.array(ranges)
                batching += store[WEIGHTS], store[MOVES], store[STATE:], self.ahead
            arrays = *view(store[WEIGHTS]), *view(w_next), buffers, self.layout.new_x()
            reported = outputs, losses, is_right, wanted, kept
            args = *self.choices, arrays, epoch, reported, dropout, batching, signals, not workers
            if isinstance(self.take_steps, Kernel):
                self.take_steps = self.take_steps.for_arguments_like(*args, 0, 0)
            workers.append(partial(self.take_steps, *args))
        return workers
