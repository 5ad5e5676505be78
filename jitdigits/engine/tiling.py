"""A dense network's weights as one vector of tiles, and how they are dealt to threads.

The first layer and the second layer's W are dealt out by hidden unit. Each thread has a copy of
the rest, the tail, and all the copies take the same steps. dense.py describes the tiles.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from jitdigits.engine.buffers import CACHE_LINE, Biases, Lists, Share, Tiles, aligned, round_up
from jitdigits.engine.first_layer import GROUP, LEFT, Grouped, Lazy, Pixels, catch_up

WIDTHS = 16, 32, 64  # of a tile. The narrow ones are for networks that fit into one
APART = 32  # floats between what two threads write: processors fetch cache lines in pairs
# An exchange takes some 0.2 µs for each image, and these many weights about 1 µs.
LEAST_WEIGHTS = 1 << 15  # of the first layer, for each thread


class Tiling:
    def __init__(self, shapes: list[tuple[int, ...]], threads: int) -> None:
        """`shapes` are those of the textbook's W, and `threads` is the most that may be used."""
        (self.units, self.pixels), *later = self.shapes = shapes
        widest = max([self.units, *(inputs for _, inputs in later)])
        self.width = width = next((width for width in WIDTHS if width >= widest), WIDTHS[-1])
        self.tiled = [(math.ceil(self.units / width), self.pixels, width)]
        self.tiled += [(math.ceil(inputs / width), outputs, width) for outputs, inputs in later]

        # Where W1, b1, W2, b2, ... start.
        sizes = [n for t, s in zip(self.tiled, shapes, strict=True) for n in (math.prod(t), s[0])]
        self.starts = np.cumsum([0, *(round_up(size, APART) for size in sizes)]).tolist()
        self.tail_start = self.starts[min(3, len(sizes))]
        self.tail = self.starts[-1] - self.tail_start
        is_worth_dealing = later and self.tail < self.tail_start
        most = min(threads, sizes[0] // LEAST_WEIGHTS) if is_worth_dealing else 1
        self.threads = self.useful(max(1, most))
        self.size = self.tail_start + self.threads * self.tail
        self.missed = aligned((self.threads, 3, round_up(self.pixels, APART)))  # of `Lazy`

    def useful(self, threads: int) -> int:
        """The fewest threads that are as fast as these: the one with most tiles sets the pace."""
        tiles = self.tiled[0][0]
        return math.ceil(tiles / math.ceil(tiles / threads))

    def pairs(self, vector: np.ndarray, W: tuple, b: tuple) -> Iterator[tuple[np.ndarray, ...]]:
        """Each part of `vector` beside the part of W or b that it holds."""
        for n, shape in enumerate(self.tiled):
            tiles = vector[self.starts[2 * n] :][: math.prod(shape)].reshape(shape)
            for t, tile in enumerate(tiles):
                part = (W[n] if n else W[0].T)[:, t * self.width :][:, : self.width]
                yield tile[:, : part.shape[1]], part
            yield vector[self.starts[2 * n + 1] :][: len(b[n])], b[n]

    def copy_tail(self, store: np.ndarray) -> None:
        """From the first thread to the others, in each row."""
        for thread in range(1, self.threads):
            tail = store[:, self.tail_start :][:, : self.tail]
            store[:, self.tail_start + thread * self.tail :][:, : self.tail] = tail
            self.missed[thread] = self.missed[0]

    def new_x(self, images: np.ndarray, order: np.ndarray, chunk_size: int = 1) -> Pixels:
        entries = aligned((2, round_up(self.pixels, APART) + APART), np.uint32)
        counts, positions = aligned((2,), np.int64), aligned((2,), np.int64)
        return Pixels(Lists(entries, counts, positions, images, order, chunk_size))

    def grouped(self, x: Pixels, batch_size: int) -> Grouped:
        room = round_up(self.pixels, CACHE_LINE)
        images, owners = aligned((GROUP, room), np.uint8), aligned((room,), np.int64)
        sums, state = aligned((self.tiled[0][0], GROUP, self.width)), aligned((3,), np.int64)
        return Grouped(replace(x.lists, chunk_size=1), batch_size, images, owners, sums, state)

    def lazy(self, x: Pixels, thread: int, w: np.ndarray, v: np.ndarray, *rule: float) -> Lazy:
        """`w` and `v` are this thread's part of the first layer. The rule is momentum and decay."""
        return Lazy(x.lists, self.missed[thread], w, v, *map(np.float32, rule))

    def start_afresh(self) -> None:
        self.missed[:], self.missed[:, LEFT] = 0, 1

    def catch_up(self, weights: np.ndarray, velocities: np.ndarray) -> None:
        size, shape = math.prod(self.tiled[0]), self.tiled[0]
        missed = self.missed[0, :, : self.pixels]
        catch_up(missed, weights[:size].reshape(shape), velocities[:size].reshape(shape))

    def deal(self, threads: int, signals: np.ndarray) -> Iterator[Share]:
        threads, tiles = self.useful(min(threads, self.threads)), self.tiled[0][0]
        common = self._new_shares(min(1, len(self.shapes) - 1))
        for thread in range(threads):
            first, end = thread * tiles // threads, (thread + 1) * tiles // threads
            units = slice(first * self.width, min(end * self.width, self.units))
            ranges, layers = [], []
            for n, (count, rows, width) in enumerate(self.tiled):
                W_at, b_at = self.starts[2 * n : 2 * n + 2]
                own = thread * self.tail
                if n <= 1:
                    ranges.append((W_at + first * rows * width, W_at + end * rows * width))
                else:
                    ranges.append((W_at + own, W_at + own + count * rows * width))
                if n == 0:
                    ranges.append((b_at + units.start, b_at + units.stop))
                else:
                    ranges.append((b_at + own, b_at + own + self.shapes[n][0]))
                exchange = (first, common) if n <= 1 else (0, self._new_shares(n))
                layers.append((n == 0, *exchange, aligned((1,), np.int64), signals))
            yield Share(units, ranges, partial(self._view, ranges, layers))

    def _new_shares(self, n: int) -> np.ndarray:
        return aligned((2, self.tiled[n][0], round_up(self.shapes[n][0] + 1, APART)))

    def _view(
        self,
        ranges: list[tuple[int, int]],
        layers: list[tuple],
        values: np.ndarray,
        moved: np.ndarray,
        x: Pixels,
    ) -> tuple[tuple[Tiles, ...], tuple[Biases, ...]]:
        parts = [(values[start:end], moved[start:end]) for start, end in ranges]
        W = [
            Tiles(self.width, x.lists, own.reshape(-1, *shape[1:]), moves, *exchange)
            for (own, moves), shape, exchange in zip(parts[::2], self.tiled, layers, strict=True)
        ]
        return tuple(W), tuple(Biases(*both) for both in parts[1::2])
