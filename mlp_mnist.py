"""A multilayer perceptron, 784-128-10, trained on MNIST by per-sample SGD.

    python mlp_mnist.py                             # about 98% in a few seconds
    python mlp_mnist.py --hidden 256-128 --lr 0.005
    python mlp_mnist.py --batch 64 --optimizer adam --lr 0.001 --dropout 0.2
    python mlp_mnist.py --engine plain              # the textbook loops alone
    python mlp_mnist.py --preset fast               # 99%

    z1 = W1 x + b1,  a1 = relu(z1),  p = softmax(W2 a1 + b2),  loss = -log p[label]

The kernels that `sgd_step` calls are in jitdigits/kernels/dense.py, one for each equation.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitdigits import command
from jitdigits.jit.compiler import Kernel, kernel
from jitdigits.kernels.activations import ACTIVATIONS, Activation, activate_backward
from jitdigits.kernels.dense import matvec, matvec_backward, sgd_update
from jitdigits.kernels.dropout import multiply
from jitdigits.kernels.losses import LOSSES, Loss
from jitdigits.network import Arrays, Buffers, DenseNetwork, TrainingOptions, file_order
from jitdigits.settings import Presets, number, one_of, setting, widths
from jitdigits.storage import losslog
from jitdigits.support.stopwatch import Stopwatch

SHORTCUTS = {"lr": 0.015, "schedule": "linear", "skip_below": 0.03, "deskew": True}
PRESETS: Presets = {
    "classic": {},
    "fast": SHORTCUTS | {"hidden": 256, "epochs": 10, "elastic": 0.018, "rotate": 6, "shift": 0.02},
    "best": SHORTCUTS
    | {"hidden": 1024, "epochs": 80, "elastic": 0.032, "rotate": 10, "zoom": 0.12, "shift": 0.03},
}


@kernel
def sgd_step(
    W: Arrays,
    b: Arrays,
    W_next: Arrays,  # W itself or, with a batch or an optimiser, where the moves add up
    b_next: Arrays,
    buffers: Buffers,
    x: np.ndarray,
    label: int,
    lr: float,
    activation: Activation,
    loss: Loss,
    skip_below: float,
) -> float:
    """Learn from one image x, and return its loss before the step. Shapes are for 784-128-10."""
    z, a, mask, h, dz, da, dh = buffers  # one vector for each layer; dz means dL/dz
    top = len(b) - 1

    # Forward.
    matvec(W[0], x, b[0], z[0])  # (128, 784) x (784,) -> (128,)
    for n in range(top):
        activation.forward(z[n], a[n])  # (128,); in `classic`, relu
        multiply(mask[n], a[n], h[n])  # dropout; in `classic`, the mask is all ones
        matvec(W[n + 1], h[n], b[n + 1], z[n + 1])  # (10, 128) x (128,) -> (10,)
    loss.output(z[top], a[top])  # (10,); softmax, which gives the probabilities
    L = loss.value(z[top], a[top], label)  # cross_entropy
    if lr == 0 or skip_below > L:  # only predicting, or --skip-below, which `classic` has at 0
        return L

    # Backward. Each layer hands the gradient down before its own weights change.
    loss.backward(a[top], label, dz[top])  # (10,); softmax_cross_entropy_backward
    for n in range(top - 1, -1, -1):
        matvec_backward(W[n + 1], dz[n + 1], dh[n])  # (10, 128)ᵀ x (10,) -> (128,)
        multiply(mask[n], dh[n], da[n])
        activate_backward(activation, z[n], a[n], da[n], dz[n])  # (128,); relu_backward
        sgd_update(W_next[n + 1], b_next[n + 1], h[n], dz[n + 1], lr)  # -= lr (10,) x (128,)ᵀ
    sgd_update(W_next[0], b_next[0], x, dz[0], lr)  # (128, 784) -= lr (128,) x (784,)ᵀ
    return L


@dataclass(kw_only=True, eq=False)
class MLP(TrainingOptions, DenseNetwork):
    method = "mlp"

    hidden: int | str | Sequence[int] | None = setting(
        128, widths, "widths of the hidden layers, as 128 or 256-128, or none", fixed=True
    )
    activation: str = one_of(ACTIVATIONS, "relu", "of the hidden layers", fixed=True)
    loss: str = one_of(LOSSES, "cross-entropy", "the loss, with the outputs that suit it")
    dropout: float = setting(0.0, number(least=0, most=0.99), "the share of hidden units to drop")
    epochs: int = 10
    lr: float = 0.01

    def step(self, recipe: dict[str, Any]) -> tuple[Kernel, tuple[Any, ...]]:
        activation, loss = ACTIVATIONS[recipe["activation"]], LOSSES[recipe["loss"]]
        return sgd_step, (activation, loss, recipe["skip_below"])

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Weights start normal with deviation sqrt(1 / inputs), and biases at 0."""
        for W in self.W:  # (outputs, inputs)
            W[:] = rng.normal(0, np.sqrt(1 / W.shape[1]), W.shape)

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
    args, model = command.parse(MLP, PRESETS, __doc__, argv)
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
