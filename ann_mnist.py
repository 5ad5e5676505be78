"""A sigmoid network, 784-300-10, trained on squared error by per-sample SGD in file order.

    python ann_mnist.py                  # 100 epochs, about 97.9%
    python ann_mnist.py --epochs 20

    s(z) = 1 / (1 + exp(-0.01 z)),  h = s(W1 x + b1),  o = s(W2 h + b2),  loss = ½ Σ (o - y)²

The step is in jitdigits/kernels/ann.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitdigits import command
from jitdigits.kernels.ann import predict_sigmoid, train_sigmoid
from jitdigits.layouts import from_tiles, to_sparse, to_tiles, workspace
from jitdigits.network import Chunks, Network, squared_errors
from jitdigits.options import Presets
from jitdigits.settings import number, setting, whole

PRESETS: Presets = {"classic": {}}


@dataclass(kw_only=True, eq=False)
class ANN(Network):
    """Two sigmoid layers. `W[l]` is (outputs, inputs) and `b[l]` is (outputs,)."""

    method = "ann"

    hidden: int = setting(300, whole(1), "width of the hidden layer")
    slope: float = setting(0.01, number(above=0), "the sigmoid is 1 / (1 + exp(-slope z))")
    epochs: int = 100
    lr: float = 0.1
    shuffle: bool = False

    def _shapes(self) -> list[tuple[int, ...]]:
        return [(self.hidden, self.n_features_in_), (len(self.classes_), self.hidden)]

    def _initialise(self, rng: np.random.Generator) -> None:
        """Weights and biases are uniform in ±1."""
        for values in self.W + self.b:
            values[:] = rng.uniform(-1, 1, values.shape)

    def _train_epoch(self, chunks: Chunks) -> float:
        """For each image in turn: forward, loss, backward, and one step down the gradient."""
        tiles, work, slope = to_tiles(self.W[0]), workspace(self.b), np.float32(self.slope)
        loss = 0.0
        for sparse, labels, rates in chunks(self._chunk_size(), encode=to_sparse):
            loss += train_sigmoid(tiles, self.W, self.b, work, slope, sparse, labels, rates)
        from_tiles(tiles, self.W[0])
        return loss

    def _scores(self, images: np.ndarray) -> np.ndarray:
        """The forward pass alone: one sigmoid for each class."""
        tiles, slope = to_tiles(self.W[0]), np.float32(self.settings_["slope"])

        def forward(some: np.ndarray) -> np.ndarray:
            o = np.empty((len(some), len(self.classes_)), np.float32)
            predict_sigmoid(tiles, self.W, self.b, workspace(self.b), slope, to_sparse(some), o)
            return o

        return self._in_pieces(forward, images, self._chunk_size())

    def _losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return squared_errors(outputs, targets)


def main(argv: Sequence[str] | None = None) -> None:
    command.run(ANN, PRESETS, __doc__, argv)


if __name__ == "__main__":
    main()
