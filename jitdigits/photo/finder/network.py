"""The finder's network: its layers, its file, backpropagation, and its answers for a picture."""

import math
from typing import Self

import numpy as np

from jitdigits.errors import prefix_errors
from jitdigits.kernels.optimisers import OPTIMISERS
from jitdigits.network import layer_list, weights
from jitdigits.network.layers import LAYERS, ActivationLayer, Layer, Shape, Shard
from jitdigits.network.own import OwnArrays
from jitdigits.network.weights import Arrays, OptimiserState, Shapes
from jitdigits.photo.finder.cells import CELL, CLASSES, MEASURES, NOTHING, cell_losses
from jitdigits.photo.finder.examples import FEATURES, Examples
from jitdigits.photo.finder.row_layer import RowConvolution
from jitdigits.storage import migrations, modelfile
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.files import PathLike

OPTIMISER = "adam"
PLANES = 2
# The first layers see a symbol and its nearest neighbours. The next see 80 pixels along its line.
NEAR_LAYERS = (
    "conv12x5same-max2-norm-relu-conv36x3same-max2-norm-relu" + 5 * "-conv54x3same-norm-relu"
)
WORD_LAYERS = "-row66x2-norm-relu-row66x4-norm-relu-row66x8-norm-relu"
OUTPUT_LAYER = f"-conv{CLASSES + MEASURES}x1"
FORMS = LAYERS | {"rowCxS": RowConvolution}
COLUMNS = 16  # a row's cells are a multiple of this: of every step above, and of a vector's lanes
MARGIN = 24  # pixels that a cell sees on every side of itself in the first layers
FEATURE_LAYER = 13  # the fourth ReLU, which still tells one writer's 7 from another's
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
    layers = NEAR_LAYERS + WORD_LAYERS + OUTPUT_LAYER
    examples = Examples()  # that a user has taught it

    def parsed(self, shape: Shape, is_padded: bool = True) -> list[Layer]:
        text = self.layers if is_padded else self.layers.replace("same", "")
        return layer_list.parse(text, (PLANES, *shape), FORMS)

    def _shapes(self) -> Shapes:
        return layer_list.weight_shapes(self.parsed((CELL, CELL)))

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

    def outputs(
        self, planes: np.ndarray, swapped: layer_list.Swapper | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The last layer's (CLASSES + MEASURES, rows, columns), and (FEATURES, rows, columns) from
        within, for planes that have MARGIN pixels on every side.

        That margin stands in for the first layers' own padding, so a large picture can go through
        in strips, and no map outlives its use.
        """
        columns = (planes.shape[2] - 2 * MARGIN) // CELL
        planes = np.pad(planes, [(0, 0), (0, 0), (0, CELL * (-columns % COLUMNS))])
        x = planes[..., None] / np.float32(255)  # (2, height, width, 1 image)
        none = np.empty(0)
        shard = Shard(x, none, none, none, self.W, self.b, self.statistics_, _zeros)
        layers = self.parsed(planes.shape[1:], is_padded=False)
        layers = layer_list.on_engine(swapped or layer_list.swapper("tuned"), layers)
        for position, layer in enumerate(layers):
            in_place = isinstance(layer, ActivationLayer)
            layer.shard, layer.position, layer.x = shard, position, x
            layer.y = x = x if in_place else np.empty((*layer.target, 1), np.float32)
            layer.forward()
            del layer.x, layer.y
            if position == FEATURE_LAYER:
                features = x
        rim = (features.shape[1] - x.shape[1]) // 2  # cells that the later layers have used up
        return x[:, :, :columns, 0], features[:, rim:-rim, rim : rim + columns, 0]

    def save(self, path: PathLike) -> None:
        entries = {"method": self.method, "layers": self.layers, **self.examples._asdict()}
        modelfile.write(path, modelfile.pack(entries | weights.entries(self)))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with prefix_errors(path):
            return cls._from_file(modelfile.read(path))

    @classmethod
    def _from_file(cls, stored: ModelFile) -> Self:
        finder = cls()
        if str(stored.entries.get("layers")) != finder.layers:  # it goes back to formats 2 to 4
            finder.layers = NEAR_LAYERS + OUTPUT_LAYER
        if "layers" not in stored.entries:
            migrations.add_classes_to_finder(stored, len(finder._shapes()))
        weights.restore(finder, stored)
        labels = stored.array("labels", np.int64, (None,), 0, CLASSES, absent=[])
        if len(labels):
            features = stored.array("features", np.float32, (len(labels), FEATURES))
            finder.examples = Examples(features, labels)
        return finder

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"own": OwnArrays()} | state)
        if len(self.b[-1]) < CLASSES + MEASURES:  # it was pickled with a release of format 3 or 4
            entries: Entries = {"method": self.method, "format": 4, **weights.entries(self)}
            vars(self).update(vars(self._from_file(ModelFile(modelfile.pack(entries)))))


def _zeros(key: object, size: int) -> np.ndarray:
    return np.zeros(size, np.float32)
