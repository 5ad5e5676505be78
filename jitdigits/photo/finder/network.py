"""The finder's network: its layers, its file, its training step, and its answers for a picture."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from jitdigits import engines
from jitdigits.cnn import layer_list
from jitdigits.cnn.layers import Activation, BatchNorm, Layer
from jitdigits.errors import blaming
from jitdigits.kernels.buffers import register_floats
from jitdigits.kernels.losses import cell_losses
from jitdigits.photo.finder.cells import CELL, CLASSES, MEASURES, NOTHING
from jitdigits.storage import modelfile, weights
from jitdigits.storage.modelfile import ModelFile
from jitdigits.storage.weights import Layers
from jitdigits.support.files import PathLike
from jitdigits.training.memory import Memory
from jitdigits.training.program import Calls
from jitdigits.training.workspace import Shard

PLANES = 2
# Saved finders hold weights for exactly these layers, and for the planes and cells of cells.py.
LAYERS = (
    "conv12x5same-max2-norm-relu-conv36x3same-max2-norm-relu"
    + "-conv54x3same-norm-relu" * 5
    + f"-conv{CLASSES + MEASURES}x1"
)
MARGIN = 24  # pixels that a cell sees on every side of itself
HEAD_START = 5  # the first bias of "nothing", which is the answer for nearly every cell


def step(layers: list[Layer], shard: Shard) -> Calls:
    """The kernel calls that take some scenes forward and backward, as in cnn_mnist.py.

    A scene is one column of shard.x: the pixels of its two channels, and then its cells' targets.
    """
    pixels, scenes = math.prod(layers[0].source), shard.x.shape[1]
    layers = layer_list.connect(layers, shard._replace(x=shard.x[:pixels]))
    calls = []
    for layer in layers:
        calls += layer.forward()

    targets = shard.x[pixels:].reshape(1 + MEASURES, -1, scenes)  # (6, cells, scenes)
    z, dz = (a.reshape(len(a), -1, scenes) for a in (layers[-1].y, layers[-1].dy))
    calls.append(partial(cell_losses, z, targets, shard.losses, dz))

    for layer in reversed(layers):
        if layer.weight_shape or layer.needs_dx:
            calls += layer.backward()
    return calls


def weight_shapes() -> weights.Shapes:
    layers = layer_list.parse(LAYERS, (PLANES, CELL, CELL))
    return [layer.weight_shape for layer in layer_list.with_weights(layers)]


@dataclass(eq=False)
class Finder:
    W: Layers
    b: Layers
    memory: Memory  # batch norm's statistics and, in training, Adam's averages

    method = "finder"

    @classmethod
    def new(cls, rng: np.random.Generator) -> Self:
        W, b = weights.zeros(weight_shapes())
        for matrix in W:
            is_norm = matrix.ndim == 1
            matrix[:] = 1 if is_norm else rng.normal(0, matrix[0].size ** -0.5, matrix.shape)
        W[-1][:] *= 0.1
        b[-1][NOTHING] = HEAD_START
        return cls(W, b, Memory.new(W, b))

    def outputs(self, planes: np.ndarray) -> np.ndarray:
        """(classes + measures, rows, columns) for planes that have MARGIN pixels on every side.

        That margin stands in for each layer's own padding, so a large picture can go through in
        strips, and no map outlives its use.
        """
        columns = (planes.shape[2] - 2 * MARGIN) // CELL
        if columns < register_floats():  # the tuned kernels need a vector of cells in each row
            wider = np.pad(planes, [(0, 0), (0, 0), (0, CELL * (register_floats() - columns))])
            return self.outputs(wider)[..., :columns]
        x = planes[..., None] / np.float32(255)  # (2, height, width, 1 image)
        unused = np.empty(0)
        shard = Shard(x, unused, unused, unused, self.W, self.b, self.memory.statistics, _no_buffer)
        n = 0
        for layer in layer_list.parse(LAYERS.replace("same", ""), planes.shape):
            in_place = isinstance(layer, Activation | BatchNorm)
            layer.shard, layer.n, layer.x = shard, n, x
            layer.y = x = x if in_place else np.empty((*layer.target, 1), np.float32)
            for call in engines.tuned_calls(layer.forward()):
                call()
            del layer.x, layer.y
            n += bool(layer.weight_shape)
        return x[..., 0]

    def save(self, path: PathLike) -> None:
        entries = {"method": self.method} | self.memory.entries({"optimizer": None})
        for n, (W, b) in enumerate(zip(self.W, self.b, strict=True), 1):
            entries |= {f"W{n}": W, f"b{n}": b}
        modelfile.write(path, modelfile.pack(entries))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with blaming(path):
            return cls.from_file(modelfile.read(path))

    @classmethod
    def from_file(cls, stored: ModelFile) -> Self:
        numbered = list(enumerate(weight_shapes(), 1))
        W = tuple(stored.array(f"W{n}", np.float32, shape) for n, shape in numbered)
        b = tuple(stored.array(f"b{n}", np.float32, shape[:1]) for n, shape in numbered)
        return cls(W, b, Memory.from_file(stored, W, b, {"optimizer": None, "momentum": 0}))


def _no_buffer(key: object, size: int) -> np.ndarray:
    raise AssertionError("only padding and training need buffers")
