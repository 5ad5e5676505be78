"""A sigmoid network, 784-300-10, trained on squared error by per-sample SGD in file order.

    python ann_mnist.py                  # 100 epochs, about 97.9%
    python ann_mnist.py --epochs 20

    s(z) = 1 / (1 + exp(-0.01 z)),  h = s(W1 x + b1),  o = s(W2 h + b2),  loss = ½ Σ (o - y)²

The kernels are in jitdigits/kernels/: dense.py, activations.py and losses.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from jitdigits import command
from jitdigits.kernels.activations import sigmoid, sigmoid_backward
from jitdigits.kernels.batches import update_own
from jitdigits.kernels.dense import argmax, matvec, matvec_backward, scaled_pixels, sgd_update
from jitdigits.kernels.losses import sigmoid_squared_error_backward, squared_error
from jitdigits.network.base import Epochs, Validation, file_order
from jitdigits.network.dense_network import DenseNetwork
from jitdigits.network.per_sample import Array, Arrays, Buffers, Functions, Masks, Net, Own, Samples
from jitdigits.settings import Presets, number, setting, whole
from jitdigits.storage import losslog
from jitdigits.support.stopwatch import Stopwatch

PRESETS: Presets = {"classic": {}}
SLOPE = 0.01  # or the --slope


@njit
def sloped_sigmoid(z: np.ndarray, a: np.ndarray) -> None:
    """a = 1 / (1 + exp(-SLOPE z)). Leaves SLOPE z in z."""
    for j in range(len(z)):
        z[j] *= np.float32(SLOPE)
    sigmoid(z, a)


@njit
def forward(W: Arrays, b: Arrays, own: Own, x: Array, z: Arrays, a: Arrays, masks: Masks) -> None:
    """From an image x to the outputs o. Kernels write into their last argument."""
    h, o = a
    matvec(W[0], x, b[0], z[0])  # (300, 784) x (784,) -> (300,)
    sloped_sigmoid(z[0], h)  # (300,)
    matvec(W[1], h, b[1], z[1])  # (10, 300) x (300,) -> (10,)
    sloped_sigmoid(z[1], o)  # (10,)


@njit
def loss_of(own: Own, z: Arrays, a: Arrays, label: int) -> float:
    return squared_error(z[1], a[1], label)


@njit
def backward(W: Arrays, own: Own, buffers: Buffers, masks: Masks, label: int) -> None:
    """The method leaves the slope out of both gradients, on purpose."""
    _, _, (h, o), (d1, d2), (dh, _) = buffers
    sigmoid_squared_error_backward(o, label, d2)  # d2 = (o - y) o (1 - o)
    matvec_backward(W[1], d2, dh)  # (10, 300)ᵀ x (10,) -> (300,)
    sigmoid_backward(h, dh, d1)  # d1 = (W2ᵀ d2) h (1 - h)


@njit
def update(W: Arrays, b: Arrays, x: Array, a: Arrays, dz: Arrays, lr: float) -> None:
    sgd_update(W[0], b[0], x, dz[0], lr)  # (300, 784) -= lr (300,) x (784,)ᵀ
    sgd_update(W[1], b[1], a[0], dz[1], lr)  # (10, 300) -= lr (10,) x (300,)ᵀ


@njit
def train_on(net: Net, samples: Samples, batch: None, first: int, end: int) -> None:
    """The method has no batches, no dropout `masks`, and skips no image."""
    images, order, labels, rates, _, losses, answers = samples
    W, b, own, buffers, masks = net
    x, z, a, dz, _ = buffers
    for s in range(first, end):  # a slice of the epoch
        label, lr = labels[order[s]], rates[s]
        scaled_pixels(images, order, s, x)  # x = images[order[s]] / 255
        forward(W, b, own, x, z, a, masks)
        losses[s], answers[s] = loss_of(own, z, a, label), argmax(a[1])
        backward(W, own, buffers, masks, label)
        update(W, b, x, a, dz, lr)
        update_own(own, batch, s, lr)  # any arrays that you declare, as docs/extending.md shows


@dataclass(kw_only=True, eq=False)
class ANN(DenseNetwork):
    method = "ann"

    hidden: int = setting(300, whole(1), "width of the hidden layer", fixed=True)
    slope: float = setting(SLOPE, number(above=0), "the sigmoid is 1 / (1 + exp(-slope z))")
    epochs: int = 100
    lr: float = 0.1
    shuffle: bool = False

    def functions(self) -> Functions:
        return Functions(forward, loss_of, backward, train_on)  # for the engine to make fast

    def swaps(self) -> dict[str, float]:
        return {"SLOPE": self.settings_["slope"]}

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Weights and biases start uniform in ±1."""
        for values in self.W + self.b:
            values[:] = rng.uniform(-1, 1, values.shape)

    def left_out(self) -> list[float]:
        """A true gradient has the slope of each sigmoid on its way, which the step leaves out."""
        return [self.settings_["slope"] ** 2, self.settings_["slope"]]

    def train(self, images: np.ndarray, labels: np.ndarray, validation: Validation) -> Epochs:
        trainer = self.trainer(images)  # it calls train_on
        record = self.recorder(images, labels, validation)
        for epoch in self.epochs_left(validation):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(len(images)) if self.shuffle else file_order(labels)
                order = self.drawn_by_weight(order, rng)  # the same, without --class-weight
                seen = trainer.as_seen(order, rng)  # `images`, with any --deskew
                rates = self.learning_rates(epoch, len(order))
                loss, accuracy = trainer.run(seen, labels, order, rates, rng)
            yield record(loss, accuracy, watch.seconds)


@command.one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(ANN, PRESETS, __doc__, argv)
    if args.load or args.check_gradients:
        return command.without_training(model, args)
    data = command.load_data(args)  # by default MNIST's four files, through idx.read

    with Stopwatch(announce=True) as watch:
        command.say("Initializing neural network...")
        images, labels = command.begin(model, data, args)

        command.say("Training neural network...")
        with losslog.writing(args.log, model.history_) as log:
            for epoch in model.train(images, labels, data.validation):
                command.save_checkpoint(model, args)  # so that Ctrl-C loses little
                log(epoch)
                command.say(losslog.sentence(epoch))

        command.test(model, data, args, watch, "neural network")


if __name__ == "__main__":
    main()
