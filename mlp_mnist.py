"""A multilayer perceptron, 784-128-10, trained on MNIST by per-sample SGD.

    python mlp_mnist.py                             # about 98% in two seconds
    python mlp_mnist.py --hidden 256-128 --lr 0.005
    python mlp_mnist.py --engine plain              # the textbook loops alone
    python mlp_mnist.py --preset fast               # 99%

    z1 = W1 x + b1,  a1 = relu(z1),  p = softmax(W2 a1 + b2),  loss = -log p[label]

The equations are in jitdigits/kernels/dense.py, one kernel each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from jitdigits import command
from jitdigits.kernels.dense import train_plain
from jitdigits.kernels.sparse import predict_tuned, train_tuned
from jitdigits.layouts import from_tiles, to_sparse, to_tiles, workspace
from jitdigits.network import AugmentedNetwork, Chunks
from jitdigits.options import Presets
from jitdigits.settings import choice, setting, widths

PRESETS: Presets = {
    "classic": {},
    "fast": {
        "hidden": 256,
        "epochs": 10,
        "lr": 0.015,
        "schedule": "linear",
        "skip_below": 0.03,
        "deskew": True,
        "elastic": 0.018,
        "rotate": 6,
        "shift": 0.02,
    },
    "best": {
        "hidden": 1024,
        "epochs": 80,
        "lr": 0.015,
        "schedule": "linear",
        "skip_below": 0.03,
        "deskew": True,
        "elastic": 0.032,
        "rotate": 10,
        "zoom": 0.12,
        "shift": 0.03,
    },
}


@dataclass(kw_only=True, eq=False)
class MLP(AugmentedNetwork):
    """ReLU layers under a softmax. `W[l]` is (outputs, inputs) and `b[l]` is (outputs,)."""

    method = "mlp"

    hidden: int | str | Sequence[int] = setting(
        128, widths, "widths of the hidden layers, as 128 or 256-128"
    )
    engine: str = setting(
        "tuned", choice("tuned", "plain"), "the kernels that train: tuned or plain"
    )
    epochs: int = 10
    lr: float = 0.01

    def _shapes(self) -> list[tuple[int, ...]]:
        sizes = [self.n_features_in_, *widths(self.hidden), len(self.classes_)]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]

    def _initialise(self, rng: np.random.Generator) -> None:
        """Weights are normal with deviation sqrt(1 / inputs). Biases stay at 0."""
        for W in self.W:
            W[:] = rng.normal(0, np.sqrt(1 / W.shape[1]), W.shape)

    def _train_epoch(self, chunks: Chunks) -> float:
        """For each image in turn: forward, loss, backward, and one step down the gradient."""
        W, b, work, skip_below = self.W, self.b, workspace(self.b), float(self.skip_below)
        loss = 0.0
        if self.engine == "plain":
            for images, labels, rates in chunks(self._chunk_size()):
                xs = images / np.float32(255)  # (n, pixels), in 0..1
                loss += train_plain(W, b, work, xs, labels, rates, skip_below)
        else:
            # The same steps, but the first layer visits only the pixels that are not zero.
            tiles = to_tiles(W[0])
            for sparse, labels, rates in chunks(self._chunk_size(), encode=to_sparse):
                loss += train_tuned(tiles, W, b, work, sparse, labels, rates, skip_below)
            from_tiles(tiles, W[0])
        return loss

    def _scores(self, images: np.ndarray) -> np.ndarray:
        """The forward pass alone: each class's probability."""
        tiles = to_tiles(self.W[0])

        def forward(some: np.ndarray) -> np.ndarray:
            p = np.empty((len(some), len(self.classes_)), np.float32)
            predict_tuned(tiles, self.W, self.b, workspace(self.b), to_sparse(some), p)
            return p

        return self._in_pieces(forward, images, self._chunk_size())


def main(argv: Sequence[str] | None = None) -> None:
    command.run(MLP, PRESETS, __doc__, argv)


if __name__ == "__main__":
    main()
