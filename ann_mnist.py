"""A sigmoid network, 784-300-10, trained on squared error by per-sample SGD in file order.

    python ann_mnist.py                  # 100 epochs, about 97.9%
    python ann_mnist.py --epochs 20

    s(z) = 1 / (1 + exp(-0.01 z)),  h = s(W1 x + b1),  o = s(W2 h + b2),  loss = ½ Σ (o - y)²

The kernels that `sgd_step` calls are in jitdigits/kernels/: dense.py, activations.py and losses.py.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitdigits import command
from jitdigits.jit.compiler import Kernel, kernel
from jitdigits.kernels.activations import sigmoid, sigmoid_backward
from jitdigits.kernels.dense import matvec, matvec_backward, sgd_update
from jitdigits.kernels.losses import sigmoid_squared_error_backward, squared_error
from jitdigits.network import Arrays, Buffers, DenseNetwork, file_order
from jitdigits.settings import Presets, number, setting, whole
from jitdigits.storage import losslog
from jitdigits.support.stopwatch import Stopwatch

PRESETS: Presets = {"classic": {}}


@kernel
def sloped_sigmoid(z: np.ndarray, slope: float, a: np.ndarray) -> None:
    """a = 1 / (1 + exp(-slope z)). Leaves slope z in z."""
    for j in range(len(z)):
        z[j] *= slope
    sigmoid(z, a)


@kernel
def sgd_step(
    W: Arrays,
    b: Arrays,
    W_next: Arrays,  # W itself, unless only the gradients are wanted
    b_next: Arrays,
    buffers: Buffers,
    x: np.ndarray,
    label: int,
    lr: float,
    slope: float,
) -> float:
    """Learn from one image x, and return its loss before the step. Shapes are for 784-300-10."""
    (z1, z2), (h, o), (d1, d2), dh = buffers.z, buffers.a, buffers.dz, buffers.da[0]

    # Forward.
    matvec(W[0], x, b[0], z1)  # (300, 784) x (784,) -> (300,)
    sloped_sigmoid(z1, slope, h)  # (300,)
    matvec(W[1], h, b[1], z2)  # (10, 300) x (300,) -> (10,)
    sloped_sigmoid(z2, slope, o)  # (10,)
    L = squared_error(z2, o, label)
    if lr == 0:  # only predicting
        return L

    # Backward. The method leaves the slope out of both gradients, on purpose.
    sigmoid_squared_error_backward(o, label, d2)  # d2 = (o - y) o (1 - o)
    matvec_backward(W[1], d2, dh)  # (10, 300)ᵀ x (10,) -> (300,)
    sigmoid_backward(h, dh, d1)  # d1 = (W2ᵀ d2) h (1 - h)
    sgd_update(W_next[1], b_next[1], h, d2, lr)  # (10, 300) -= lr (10,) x (300,)ᵀ
    sgd_update(W_next[0], b_next[0], x, d1, lr)  # (300, 784) -= lr (300,) x (784,)ᵀ
    return L


@dataclass(kw_only=True, eq=False)
class ANN(DenseNetwork):
    method = "ann"

    hidden: int = setting(300, whole(1), "width of the hidden layer", fixed=True)
    slope: float = setting(0.01, number(above=0), "the sigmoid is 1 / (1 + exp(-slope z))")
    epochs: int = 100
    lr: float = 0.1
    shuffle: bool = False

    def step(self, recipe: dict[str, Any]) -> tuple[Kernel, tuple[Any, ...]]:
        return sgd_step, (np.float32(recipe["slope"]),)

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Weights and biases start uniform in ±1."""
        for values in self.W + self.b:
            values[:] = rng.uniform(-1, 1, values.shape)

    def pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The true gradient has the slope of each sigmoid, which the step leaves out."""
        return super().pixel_gradients(images, targets) * self.settings_["slope"] ** 2

    def train(self, images: np.ndarray, targets: np.ndarray, held: Any) -> Iterator[losslog.Epoch]:
        trainer = self.trainer(targets)  # it calls sgd_step for each image in turn
        record = self.recorder(images, targets, held)
        for epoch in self.epochs_left(held):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(len(images)) if self.shuffle else file_order(targets)
                warp, rates = self.warp(rng), self.rates(epoch, len(images))
                loss, accuracy = trainer.train(images, targets, order, warp, rates, rng)
            yield record(loss, accuracy, watch.seconds)


@command.one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(ANN, PRESETS, __doc__, argv)
    if args.load or args.check_gradients:
        return command.without_training(model, args)
    data = command.load_data(args)  # by default MNIST's four files, through idx.read

    with Stopwatch(announce=True) as watch:
        command.say("Initializing neural network...")
        images, targets = command.begin(model, data, args)

        command.say("Training neural network...")
        with losslog.start(args.log, model.history_) as log:
            for epoch in model.train(images, targets, data.validation):
                command.save(model, args)  # after every epoch, so that Ctrl-C loses little
                log.write(losslog.line(epoch))
                command.say(losslog.sentence(epoch))

        command.test(model, data, args, watch, "neural network")


if __name__ == "__main__":
    main()
