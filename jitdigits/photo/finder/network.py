"""The finder's network: its layers, its file, backpropagation, and its answers for a picture."""

import math
from typing import Self

import numpy as np

from jitdigits.engine.buffers import register_floats
from jitdigits.errors import prefix_errors
from jitdigits.kernels.optimisers import OPTIMISERS
from jitdigits.network import layer_list, weights
from jitdigits.network.layers import ActivationLayer, Layer, Shard
from jitdigits.network.own import OwnArrays
from jitdigits.network.weights import Arrays, OptimiserState, Shapes
from jitdigits.photo.finder.cells import CELL, CLASSES, MEASURES, NOTHING, OPERATOR, cell_losses
from jitdigits.storage import migrations, modelfile
from jitdigits.storage.modelfile import ModelFile
from jitdigits.support.files import PathLike

OPTIMISER = "adam"
PLANES = 2
# Saved finders hold weights for exactly these layers, and for the planes and cells of cells.py.
LAYERS = (
    "conv12x5same-max2-norm-relu-conv36x3same-max2-norm-relu"
    + "-conv54x3same-norm-relu" * 5
    + f"-conv{CLASSES + MEASURES}x1"
)
MARGIN = 24  # pixels that a cell sees on every side of itself
HEAD_START = 5  # the first bias of "nothing", which is the answer for nearly every cell


def backpropagate(layers: list[Layer], shard: Shard) -> None:
    """Take some scenes forward and backward, as in cnn_mnist.py.

    A scene is one column of shard.x: the pixels of its two channels, and then its cells' targets.
    """
    pixels, scenes = math.prod(layers[0].source), shard.x.shape[1]
    targets = shard.x[pixels:].reshape(1 + MEASURES, -1, scenes)  # (6, cells, scenes)
    z, dz = (a.reshape(len(a), -1, scenes) for a in (layers[-1].y, layers[-1].dy))
    for layer in layers:
        layer.forward()
    cell_losses(z, targets, shard.losses, dz)
    for layer in reversed(layers):
        if layer.needs_dy:
            layer.backward()


class Finder:
    method, _optimiser = "finder", OPTIMISERS[OPTIMISER]
    W: Arrays
    b: Arrays
    statistics_: dict[int, np.ndarray]
    optimiser_state_: OptimiserState
    own: OwnArrays

    def _shapes(self) -> Shapes:
        return layer_list.weight_shapes(layer_list.parse(LAYERS, (PLANES, CELL, CELL)))

    @classmethod
    def new(cls, rng: np.random.Generator) -> Self:
        finder = cls()
        weights.allocate(finder)
        for W in finder.W:
            is_norm = W.ndim == 1
            W[:] = 1 if is_norm else rng.normal(0, W[0].size ** -0.5, W.shape)
        finder.W[-1][:] *= 0.1
        finder.b[-1][NOTHING] = HEAD_START
        return finder

    def outputs(self, planes: np.ndarray, swapped: layer_list.Swapper | None = None) -> np.ndarray:
        """(classes + measures, rows, columns) for planes that have MARGIN pixels on every side.

        That margin stands in for each layer's own padding, so a large picture can go through in
        strips, and no map outlives its use.
        """
        columns = (planes.shape[2] - 2 * MARGIN) // CELL
        if columns < register_floats():  # the tuned kernels need a vector of cells in each row
            wider = np.pad(planes, [(0, 0), (0, 0), (0, CELL * (register_floats() - columns))])
            return self.outputs(wider, swapped)[..., :columns]
        x = planes[..., None] / np.float32(255)  # (2, height, width, 1 image)
        none = np.empty(0)
        shard = Shard(x, none, none, none, self.W, self.b, self.statistics_, _no_buffer)
        layers = layer_list.parse(LAYERS.replace("same", ""), planes.shape)
        for layer in layer_list.on_engine(swapped or layer_list.swapper("tuned"), layers):
            in_place = isinstance(layer, ActivationLayer)
            layer.shard, layer.x = shard, x
            layer.y = x = x if in_place else np.empty((*layer.target, 1), np.float32)
            layer.forward()
            del layer.x, layer.y
        return x[..., 0]

    def save(self, path: PathLike) -> None:
        modelfile.write(path, modelfile.pack({"method": self.method} | weights.entries(self)))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with prefix_errors(path):
            return cls._from_file(modelfile.read(path))

    @classmethod
    def _from_file(cls, stored: ModelFile) -> Self:
        finder = cls()
        migrations.add_class_to_finder(stored, len(finder._shapes()), OPERATOR)
        weights.restore(finder, stored)
        return finder


def _no_buffer(key: object, size: int) -> np.ndarray:
    raise AssertionError("only padding and training need buffers")
