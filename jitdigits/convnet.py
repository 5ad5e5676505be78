"""Lays a layer list out in memory for kernels/convnet.py: where each map and each weight lives."""

import math

import numpy as np

from jitdigits.errors import InputError
from jitdigits.kernels import convnet
from jitdigits.kernels.dense import Layers
from jitdigits.kernels.product import LANES
from jitdigits.layers import Layer
from jitdigits.layouts import aligned, round_up

KINDS = {
    "conv": convnet.CONV,
    "dense": convnet.CONV,
    "max": convnet.MAX_POOL,
    "mean": convnet.MEAN_POOL,
    "relu": convnet.RELU,
    "sigmoid": convnet.SIGMOID,
}
MAX_VALUES = 1 << 27  # in all the maps of one image

# In a row of `a`, a layer reads source..target and writes target..end. Its W, stored as
# (patch, maps), starts at `weights`, and its b at `bias`. Table i is tables[i]..tables[i + 1].
_FIELDS = "kind source target end in_channels out_channels out_height out_width weights bias"
RECORD = np.dtype([*((name, np.int64) for name in _FIELDS.split()), ("tables", np.int64, 9)])


def _grid(*axes: tuple[int, int]) -> np.ndarray:
    """Every sum of one multiple from each (count, step), the last varying fastest."""
    return np.ravel(sum(np.ix_(*(np.arange(count) * step for count, step in axes))))


class Layout:
    """`plan` is for the kernels. They take up to `capacity` images at a time."""

    def __init__(self, layers: list[Layer], is_softmax: bool) -> None:
        shapes = [layers[0].source, *(layer.target for layer in layers)]
        channels = [round_up(shape[0], LANES) for shape in shapes]
        channels[0] = 1 if layers[0].has_weights else LANES
        sizes = [round_up(c * h * w, LANES) for c, (_, h, w) in zip(channels, shapes, strict=True)]
        if sum(sizes) > MAX_VALUES:
            raise InputError(
                f"--layers needs over {MAX_VALUES:,} values for one image; "
                "use fewer maps or smaller images"
            )
        starts = np.cumsum([0, *sizes])
        self.row = int(starts[-1])
        work = sum(math.prod(x.weight_shape + x.target[1:]) for x in layers if x.has_weights)
        self.capacity = max(1, min(48, (1 << 23) // self.row, (1 << 31) // work))  # small and quick
        first_dense = [layer.kind for layer in layers].index("dense")

        records, places = [], []
        tables: list[np.ndarray] = []
        self.size = used = 0
        for i, layer in enumerate(layers):
            (inputs, _, width), (maps, out_height, out_width) = layer.source, layer.target
            c_in, c_out, (tall, wide) = channels[i], channels[i + 1], layer.window
            images = (self.capacity if i >= first_dense else 1, self.row)
            dy, dx = (1, 1) if layer.has_weights else layer.window
            rows = tall * wide * c_in if layer.has_weights else 0
            weights, bias = self.size, self.size + rows * c_out
            own = [
                starts[i] + _grid(images, (out_height, dy * width * c_in), (out_width, dx * c_in)),
                starts[i + 1] + _grid(images, (out_height * out_width, c_out)),
                _grid((tall, width * c_in), (wide, c_in), (inputs if layer.has_weights else 1, 1)),
                weights + _grid((tall * wide, c_in * c_out), (inputs, c_out)),
                np.arange(maps),
                np.arange(0, c_out, LANES),
                weights + _grid((maps, rows)),
                _grid((tall, width * c_in), (wide * c_in // LANES, LANES)),
            ]
            bounds = used + np.cumsum([0, *map(len, own)])
            records.append(
                (
                    KINDS[layer.kind],
                    *starts[i : i + 3],
                    c_in,
                    c_out,
                    out_height,
                    out_width,
                    weights,
                    bias,
                    bounds,
                )
            )
            tables, used = tables + own, bounds[-1]
            if layer.has_weights:
                places.append(
                    weights + _grid((maps, 1), (inputs, c_out), (tall * wide, c_in * c_out))
                )
                places.append(bias + np.arange(maps))
                self.size = bias + c_out

        self.records = np.array(records, RECORD).view(np.recarray)
        self.places = np.concatenate(places)  # of W1, b1, W2, ... flattened and joined
        offsets = np.concatenate(tables).astype(np.uint32)
        self.plan: convnet.Plan = self.records, offsets, first_dense, shapes[-1][0], is_softmax

    def pack(self, values: np.ndarray) -> np.ndarray:
        packed = aligned((self.size,))
        packed[self.places] = values
        return packed

    def pack_weights(self, W: Layers, b: Layers) -> np.ndarray:
        return self.pack(
            np.concatenate([p.ravel() for pair in zip(W, b, strict=True) for p in pair])
        )

    def unpack_weights(self, packed: np.ndarray, W: Layers, b: Layers) -> None:
        start = 0
        for p in (p for pair in zip(W, b, strict=True) for p in pair):
            p.ravel()[:] = packed[self.places[start : start + p.size]]
            start += p.size

    def maps(self, count: int) -> np.ndarray:
        """Room for the maps of `count` images, or as many as fit in the capacity."""
        return aligned((min(count, self.capacity), self.row))
