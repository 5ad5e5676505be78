"""A multilayer perceptron, 784-128-10, trained on MNIST by per-sample SGD.

    python mlp_mnist.py                             # about 98% in a few seconds
    python mlp_mnist.py --hidden 256-128 --batch 64 --optimizer adam --lr 0.001 --dropout 0.2
    python mlp_mnist.py --engine plain              # the textbook loops alone
    python mlp_mnist.py --preset fast               # 99%; and 99.6% with --preset directions

    z1 = W1 x + b1,  a1 = relu(z1),  p = softmax(W2 a1 + b2),  loss = -log p[label]

@njit has Numba compile a function. jitdigits/kernels/dense.py has a kernel for each equation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from jitdigits import command
from jitdigits.features import FEATURES
from jitdigits.kernels.activations import ACTIVATIONS
from jitdigits.kernels.batches import Batch, add_gradient, ends_batch, optimiser_step, update_own
from jitdigits.kernels.dense import (
    argmax,
    cross_entropy,
    matvec,
    matvec_backward,
    relu,
    relu_backward,
    scaled_pixels,
    sgd_update,
    softmax,
    softmax_cross_entropy_backward,
)
from jitdigits.kernels.dropout import dropout, dropout_backward
from jitdigits.kernels.losses import LOSSES
from jitdigits.network.base import Epochs, TrainingOptions, Validation, file_order
from jitdigits.network.dense_network import DenseNetwork
from jitdigits.network.per_sample import Array, Arrays, Buffers, Functions, Masks, Net, Own, Samples
from jitdigits.settings import Presets, number, one_of, setting, widths
from jitdigits.storage import losslog
from jitdigits.support.stopwatch import Stopwatch

SHORTCUTS = {"lr": 0.015, "schedule": "linear", "skip_below": 0.03, "deskew": True}
PRESETS: Presets = {
    "classic": {},
    "fast": SHORTCUTS | {"hidden": 256, "epochs": 10, "elastic": 0.018, "rotate": 6, "shift": 0.02},
    "best": SHORTCUTS
    | {"hidden": 1024, "epochs": 80, "elastic": 0.032, "rotate": 10, "zoom": 0.12, "shift": 0.03},
    "directions": SHORTCUTS
    | {"features": "directions", "hidden": 256, "epochs": 20, "lr": 0.03, "skip_below": 0.01}
    | {"elastic": 0.025, "rotate": 8, "zoom": 0.1, "shift": 0.03},
}


@njit
def forward(W: Arrays, b: Arrays, own: Own, x: Array, z: Arrays, a: Arrays, masks: Masks) -> None:
    """From an image x to the probabilities a[-1]. Kernels write into their last argument."""
    matvec(W[0], x, b[0], z[0])  # (128, 784) x (784,) -> (128,)
    for n in range(len(W) - 1):
        relu(z[n], a[n])  # (128,); or the --activation
        if masks is not None:
            dropout(masks[n], a[n])
        matvec(W[n + 1], a[n], b[n + 1], z[n + 1])  # (10, 128) x (128,) -> (10,)
    softmax(z[-1], a[-1])  # (10,)


@njit
def loss_of(own: Own, z: Arrays, a: Arrays, label: int) -> float:
    return cross_entropy(z[-1], a[-1], label)


@njit
def backward(W: Arrays, own: Own, buffers: Buffers, masks: Masks, label: int) -> None:
    """Hand the gradient down the layers. dz means dL/dz."""
    _, z, a, dz, da = buffers
    softmax_cross_entropy_backward(a[-1], label, dz[-1])  # (10,)
    for n in range(len(W) - 2, -1, -1):
        matvec_backward(W[n + 1], dz[n + 1], da[n])  # (10, 128)ᵀ x (10,) -> (128,)
        if masks is not None:
            dropout_backward(masks[n], da[n])
        relu_backward(z[n], da[n], dz[n])  # (128,)


@njit
def update(W: Arrays, b: Arrays, x: Array, a: Arrays, dz: Arrays, lr: float, batch: Batch) -> None:
    if batch is None:  # as it is in plain SGD, where the weights move at once
        sgd_update(W[0], b[0], x, dz[0], lr)  # (128, 784) -= lr (128,) x (784,)ᵀ
        for n in range(1, len(W)):
            sgd_update(W[n], b[n], a[n - 1], dz[n], lr)  # (10, 128) -= lr (10,) x (128,)ᵀ
    else:  # with --batch, --optimizer, --momentum or --decay, they move in train_on
        add_gradient(batch.dW[0], batch.db[0], x, dz[0])
        for n in range(1, len(W)):
            add_gradient(batch.dW[n], batch.db[n], a[n - 1], dz[n])


@njit
def train_on(net: Net, samples: Samples, batch: Batch, first: int, end: int) -> None:
    images, order, labels, rates, skip_below, losses, answers = samples
    W, b, own, buffers, masks = net
    x, z, a, dz, _ = buffers
    for s in range(first, end):  # a slice of the epoch
        label, lr = labels[order[s]], rates[s]
        scaled_pixels(images, order, s, x)  # x = images[order[s]] / 255
        forward(W, b, own, x, z, a, masks)
        losses[s], answers[s] = loss_of(own, z, a, label), argmax(a[-1])
        if losses[s] >= skip_below:  # always, without --skip-below
            backward(W, own, buffers, masks, label)
            update(W, b, x, a, dz, lr, batch)
        if batch is not None and ends_batch(batch, s):
            optimiser_step(W[0], b[0], batch, 0, s, lr)
            for n in range(1, len(W)):
                optimiser_step(W[n], b[n], batch, n, s, lr)
        update_own(own, batch, s, lr)  # any arrays that you declare, as docs/extending.md shows


@dataclass(kw_only=True, eq=False)
class MLP(TrainingOptions, DenseNetwork):
    method = "mlp"

    hidden: int | str | Sequence[int] | None = setting(
        128, widths, "widths of the hidden layers, as 128 or 256-128, or none", fixed=True
    )
    activation: str = one_of(ACTIVATIONS, "relu", "of the hidden layers", fixed=True)
    loss: str = one_of(LOSSES, "cross-entropy", "the loss, with the outputs that suit it")
    dropout: float = setting(0.0, number(least=0, most=0.99), "the share of hidden units to drop")
    features: str = one_of(FEATURES, "pixels", "what the first layer takes in", fixed=True)
    epochs: int = 10
    lr: float = 0.01

    def functions(self) -> Functions:
        return Functions(forward, loss_of, backward, train_on)  # for the engine to make fast

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Weights start normal with deviation sqrt(1 / inputs), and biases at 0."""
        for W in self.W:  # (outputs, inputs)
            W[:] = rng.normal(0, np.sqrt(1 / W.shape[1]), W.shape)

    def train(self, images: np.ndarray, labels: np.ndarray, validation: Validation) -> Epochs:
        trainer = self.trainer(images)  # it calls train_on
        record = self.recorder(images, labels, validation)
        for epoch in self.epochs_left(validation):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(len(images)) if self.shuffle else file_order(labels)
                order = self.drawn_by_weight(order, rng)  # the same, without --class-weight
                seen = trainer.as_seen(order, rng)  # with any --deskew, distortion, --features
                rates = self.learning_rates(epoch, len(order))
                loss, accuracy = trainer.run(seen, labels, order, rates, rng)
            yield record(loss, accuracy, watch.seconds)


@command.one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(MLP, PRESETS, __doc__, argv)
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
