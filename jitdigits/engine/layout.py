"""A dense network's matrices in the tuned engine's layout, and the arguments that show them."""

import contextlib
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from jitdigits.engine import group, rounds
from jitdigits.engine.buffers import STATE, SUMS, WEIGHTS, aligned, round_up
from jitdigits.engine.first_layer import FirstSums, FirstWeights
from jitdigits.engine.group import CHUNK, GROUP, STATUS, WIDEST, Group
from jitdigits.engine.later_layers import BLOCK, NOT_AN_INPUT, Matrix
from jitdigits.engine.narrow import WIDEST_NARROW, Pixels
from jitdigits.engine.packed import Layers
from jitdigits.engine.signals import new_signals
from jitdigits.jit.compiler import borrowing_kernel, rebuilt
from jitdigits.kernels.optimisers import BATCH, descend
from jitdigits.support.threads import core_count

NARROWEST = 16  # units in a tile
APART = 4 * GROUP  # rows for each task's buffers. Any closer, and one core prefetches another's
LEAST_WEIGHTS = 1 << 14  # of the first layer, for each thread
LEAST_WORK = 1 << 26  # weights times images, for which it pays to start a thread
LARGEST_NOTED = GROUP  # images in a batch of SGD whose steps are only noted


@borrowing_kernel
def left_out(*_: object) -> None:
    pass


class TunedLayout:
    """Each layer has `rows` matrices: the WEIGHTS, and for a batch its SUMS and the STATE."""

    def __init__(self, shapes: list[tuple[int, ...]], rows: int, is_in_order: bool) -> None:
        """`is_in_order` says that only our own loops ask for images."""
        self.is_in_order = is_in_order
        self.shapes, (self.units, self.pixels) = shapes, shapes[0]
        self.width = min(WIDEST, max(NARROWEST, 1 << (self.units - 1).bit_length()))
        self.tiles = math.ceil(self.units / self.width)
        self.naps: dict[int, float] = {}  # of the helpers
        self.tile_rows = round_up(self.pixels, 2)
        self.matrices = [aligned((rows, self.tiles * self.tile_rows * self.width))]
        self.matrices += [aligned((rows, j * round_up(i, BLOCK))) for j, i in shapes[1:]]

    def pairs(self, row: int, W: tuple) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each part of one row of the matrices, beside the part of W that it holds."""
        for t, tile in enumerate(self.matrices[0][row].reshape(self.tiles, self.tile_rows, -1)):
            part = W[0][t * self.width : (t + 1) * self.width]
            yield tile[: self.pixels, : len(part)], part.T
        for matrices, theirs in zip(self.matrices[1:], W[1:], strict=True):
            yield matrices[row].reshape(len(theirs), -1)[:, : theirs.shape[1]], theirs

    def weights(self) -> Layers:
        return Layers(FirstWeights(), self._later_layers(WEIGHTS))

    def sums_and_state(self, x: Group) -> tuple[Layers, None]:
        """The state is in the sums, where edited code cannot take it for an array."""
        return Layers(FirstSums(x), self._later_layers(SUMS)), None

    def _later_layers(self, row: int) -> tuple[Matrix, ...]:
        layers: list[Matrix] = []
        for (outputs, inputs), matrices in zip(self.shapes, self.matrices, strict=True):
            inputs = inputs if layers else NOT_AN_INPUT
            room = aligned((round_up(inputs, BLOCK),)), np.arange(outputs, dtype=np.int64)
            layers.append(Matrix(outputs, inputs, matrices[row], matrices[STATE:], *room))
        return tuple(layers)

    def new_x(self, learning: Any = None) -> Group | Pixels:
        """`learning` is network/per_sample.py's record of the steps, or None for no steps."""
        if self.width > WIDEST_NARROW or (learning and learning.descend):
            return self._new_group(learning)
        image = aligned((round_up(self.pixels, CHUNK),), np.uint8)
        masks = np.zeros(len(image) // CHUNK, np.int64)
        return Pixels(self.width, self.units, self.pixels, self.matrices[0][WEIGHTS], image, masks)

    def _new_group(self, learning: Any) -> Group:
        # Two threads can share an odd number of tiles if each has half of the pixels.
        middle = (self.pixels + CHUNK // 2) // (2 * CHUNK) * CHUNK
        cuts = [0, middle, self.tile_rows] if self.tiles % 2 and middle else [0, self.tile_rows]
        tasks = [
            (t, first, *((t * self.tile_rows + i) * self.width for i in (first, end)))
            for first, end in reversed(list(pairwise(cuts)))  # the leader's half is no smaller
            for t in range(self.tiles)
        ]
        threads, span, looks_back = 1, GROUP, False
        if learning:
            worthwhile = max(1, self.units * self.pixels // LEAST_WEIGHTS)
            threads = min(learning.threads, core_count(), len(tasks), worthwhile)
            threads = math.ceil(len(tasks) / math.ceil(len(tasks) / threads))  # no more is faster
            looks_back = learning.is_linear and learning.batch <= LARGEST_NOTED
            span = GROUP - GROUP % learning.batch if looks_back else learning.batch
        room = round_up(self.pixels, CHUNK)
        fields: dict = {
            "units": self.units,
            "pixels": self.pixels,
            "span": span,
            "is_in_order": self.is_in_order,
            "looks_back": looks_back,
            "has_velocity": bool(looks_back and learning and learning.has_momentum),
            "status": aligned((1,), STATUS)[0],
            "step": aligned((1,), BATCH),
            "matrices": self.matrices[0],
            "images": aligned((GROUP, room), np.uint8),
            "dz": aligned((self.tiles, APART // 2, WIDEST)),
            "shares": aligned((3, GROUP)),
            "tasks": np.array(tasks, np.int64),
            "products": aligned((len(tasks), APART, WIDEST)),
            "dots": aligned((len(tasks), APART, GROUP)),
            "columns": aligned((len(tasks), (room + APART) * GROUP), np.uint8),
            "masks": aligned((len(tasks), APART * CHUNK // 8), np.int64),
            "threads": threads,
            "turns": aligned((threads + 1, GROUP), np.int64),
            "signals": new_signals(0),
        }
        swaps: dict = {"WIDTH": self.width, "STRIP": min(self.width, group.STRIP)}
        if learning and learning.descend:
            swaps[descend] = learning.descend
        else:
            swaps |= {descend: left_out, group.coast: left_out}
        self.take_part = rebuilt(rounds.take_part, swaps)
        self.types = numba.typeof(Group(**fields, kernel=0)), numba.intp
        x = Group(**fields, kernel=self.take_part.address(self.types))
        x.status["keep"] = x.status["left"] = 1
        return x

    def forget_images(self, x: Group | Pixels) -> None:
        """What a group has found for its images holds only for the weights that were loaded."""
        if isinstance(x, Group):
            x.status["count"], x.status["is_spent"] = 0, True

    @contextlib.contextmanager
    def learning(self, x: Group | Pixels, images: int) -> Iterator[None]:
        """Around an epoch, at whose end the matrices hold all its steps."""
        if isinstance(x, Pixels):
            yield
            return
        is_shared = x.threads > 1 and images * self.units * self.pixels >= LEAST_WORK
        with rounds.helpers(x, self.naps) if is_shared else contextlib.nullcontext():
            yield
        self.forget_images(x)
        self.take_part.for_types(self.types)(x, rounds.LEADER)
