"""A multilayer perceptron, 784-128-10, trained on MNIST by per-sample SGD.

    python mlp_mnist.py                             # about 98% in a few seconds
    python mlp_mnist.py --hidden 256-128 --lr 0.005
    python mlp_mnist.py --batch 64 --optimizer adam --lr 0.001 --dropout 0.2
    python mlp_mnist.py --engine plain              # the textbook loops alone
    python mlp_mnist.py --preset fast               # 99%

    z1 = W1 x + b1,  a1 = relu(z1),  p = softmax(W2 a1 + b2),  loss = -log p[label]

The kernels that `sgd_step` calls are in jitdigits/kernels/dense.py, one for each equation.
--batch, --optimizer, --momentum, --decay and --dropout train with the step of cnn_mnist.py instead.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

import cnn_mnist
from jitdigits import command, results, settings
from jitdigits.classifier import Classifier
from jitdigits.cnn import inspection, layer_list, onnx_file
from jitdigits.cnn.check import check_one_batch
from jitdigits.cnn.layers import Layer
from jitdigits.errors import one_line_errors
from jitdigits.kernels.activations import ACTIVATIONS, activate, activate_backward
from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import (
    cross_entropy,
    matvec,
    matvec_backward,
    sgd_update,
    softmax,
    softmax_cross_entropy_backward,
)
from jitdigits.settings import Presets, choice, number, setting, widths
from jitdigits.storage import losslog, weights
from jitdigits.storage.modelfile import ModelFile
from jitdigits.storage.weights import Layers
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.training import (
    early_stopping,
    gradient_check,
    history,
    metrics,
    minibatch,
    schedules,
    workspace,
)
from jitdigits.training.memory import Memory
from jitdigits.training.per_sample import Buffers, Engine

SHORTCUTS = {"lr": 0.015, "schedule": "linear", "skip_below": 0.03, "deskew": True}
PRESETS: Presets = {
    "classic": {},
    "fast": SHORTCUTS | {"hidden": 256, "epochs": 10, "elastic": 0.018, "rotate": 6, "shift": 0.02},
    "best": SHORTCUTS
    | {"hidden": 1024, "epochs": 80, "elastic": 0.032, "rotate": 10, "zoom": 0.12, "shift": 0.03},
}


@kernel
def sgd_step(
    W: Layers,
    b: Layers,
    buffers: Buffers,
    x: np.ndarray,
    label: int,
    lr: float,
    activation: int,
    skip_below: float,
) -> float:
    """Learn from one image x, and return its loss before the step. Shapes are for 784-128-10."""
    z, a, dz, da = buffers  # one vector for each layer; dz means dL/dz
    top = len(b) - 1

    # Forward.
    matvec(W[0], x, b[0], z[0])  # (128, 784) x (784,) -> (128,)
    for n in range(1, top + 1):
        activate(activation, z[n - 1], a[n - 1])  # (128,); in `classic`, relu
        matvec(W[n], a[n - 1], b[n], z[n])  # (10, 128) x (128,) -> (10,)
    softmax(z[top], a[top])  # (10,), the probabilities
    loss = cross_entropy(z[top], a[top], label)
    if lr == 0 or loss < skip_below:  # only predicting, or --skip-below, which `classic` has at 0
        return loss

    # Backward. Each layer hands the gradient down before its own weights change.
    softmax_cross_entropy_backward(a[top], label, dz[top])  # (10,)
    for n in range(top, 0, -1):
        matvec_backward(W[n], dz[n], da[n - 1])  # (10, 128)ᵀ x (10,) -> (128,)
        activate_backward(activation, z[n - 1], a[n - 1], da[n - 1], dz[n - 1])  # (128,)
        sgd_update(W[n], b[n], a[n - 1], dz[n], lr)  # (10, 128) -= lr (10,) x (128,)ᵀ
    sgd_update(W[0], b[0], x, dz[0], lr)  # (128, 784) -= lr (128,) x (784,)ᵀ
    return loss


@kernel
def sgd_steps(
    W: Layers,
    b: Layers,
    buffers: Buffers,
    xs: np.ndarray,  # (n, 784)
    labels: np.ndarray,  # (n,)
    rates: np.ndarray,  # (n,)
    activation: int,
    skip_below: float,
    outputs: np.ndarray,  # (n, 10), for each image's probabilities
) -> float:
    """One step for each image in turn. Returns the sum of the losses."""
    total, p = 0.0, buffers[1][-1]
    for s in range(len(labels)):
        total += sgd_step(W, b, buffers, xs[s], labels[s], rates[s], activation, skip_below)
        for k in range(len(p)):
            outputs[s, k] = p[k]
    return total


@dataclass(kw_only=True, eq=False)
class MLP(Classifier):
    """Hidden layers under a softmax. `W[n]` is (outputs, inputs) and `b[n]` is (outputs,)."""

    method, output = "mlp", "softmax"

    hidden: int | str | Sequence[int] | None = setting(
        128, widths, "widths of the hidden layers, as 128 or 256-128, or none", fixed=True
    )
    activation: str = setting("relu", choice(*ACTIVATIONS), ", ".join(ACTIVATIONS), fixed=True)
    epochs: int = settings.epochs(10)
    lr: float = settings.learning_rate(0.01)
    shuffle: bool = settings.shuffle(True)
    engine: str = settings.ENGINE
    batch: int = settings.batch(1)
    optimizer: str = settings.OPTIMIZER
    momentum: float = settings.MOMENTUM
    decay: float = settings.DECAY
    dropout: float = setting(
        0.0, number(least=0, most=0.99), "the fraction of hidden units that is dropped in training"
    )
    patience: int = settings.PATIENCE
    class_weight: str | None = settings.CLASS_WEIGHT
    schedule: str = settings.SCHEDULE
    rotate: float = settings.ROTATE
    zoom: float = settings.ZOOM
    shift: float = settings.SHIFT
    elastic: float = settings.ELASTIC
    flip: bool = settings.FLIP
    skip_below: float = settings.SKIP_BELOW

    def fit(self, X: Any, y: Any, validation: Any = None, verbose: bool = False) -> Self:
        """`validation` is (X, y) too, and is scored after each epoch."""
        for epoch in self.train(*self.initialise(X, y), validation):
            if verbose:
                command.say(command.epoch_line(epoch, with_accuracy=True))
        return self

    def initialise(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Weights start normal with deviation sqrt(1 / inputs), and biases at 0."""
        images, targets = self.begin_fit(X, y)
        rng = np.random.default_rng([self.seed, 0])
        self.W, self.b = weights.zeros(self.shapes())
        for W in self.W:
            W[:] = rng.normal(0, np.sqrt(1 / W.shape[1]), W.shape)
        self.memory_ = Memory.new(self.W, self.b)  # for the optimisers of the mini-batch trainer
        self.history_: list[losslog.Epoch] = []
        self.mark_fitted()
        return images, targets

    def train(
        self, images: np.ndarray, targets: np.ndarray, validation: Any = None
    ) -> Iterator[losslog.Epoch]:
        """Do the epochs that are left, and yield the record of each."""
        trainer, n = self.trainer(targets), len(images)
        for epoch in early_stopping.epochs(self, validation):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(n) if self.shuffle else schedules.file_order(targets)
                warp = self.warp(rng)  # in `classic`, it does nothing
                rates = schedules.learning_rates(self.lr, self.schedule, epoch, self.epochs, n)
                loss, accuracy = trainer.train(images, targets, order, warp, rates, rng)
                seconds = watch.seconds
            yield history.record_epoch(
                self, loss, accuracy, seconds, validation, metrics.cross_entropies
            )

    def trainer(self, targets: np.ndarray) -> Engine | minibatch.Trainer:
        if minibatch.is_plain_sgd(self.settings_):
            return self.per_sample()
        return minibatch.Trainer(self.network(), self.settings_, targets)

    def per_sample(self) -> Engine:
        """It feeds the images to `sgd_steps`."""
        activation = ACTIVATIONS.index(self.settings_["activation"])
        return Engine(self, sgd_steps, activation, self.settings_["skip_below"])

    def scores(self, images: np.ndarray) -> np.ndarray:
        if minibatch.is_plain_sgd(self.settings_):
            return self.per_sample().outputs(images)
        return workspace.outputs(self.network(), images)

    def predict_proba(self, X: Any) -> np.ndarray:
        return metrics.probabilities(self.scores(self.prepare(X)))

    def shapes(self) -> weights.Shapes:
        sizes = [self.n_features_in_, *self.settings_["hidden"], len(self.classes_)]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]

    def stack(self) -> list[Layer]:
        """The same network as a list of layers, for mini-batches and the methods below."""
        fitted = self.settings_
        return layer_list.dense_stack(
            self, fitted["hidden"], fitted["activation"], fitted["dropout"]
        )

    def network(self) -> workspace.Network:
        step = partial(cnn_mnist.step, self.stack(), self.output, 0)  # no label smoothing
        return layer_list.network(self, self.stack(), step, shard_size=workspace.DENSE_SHARD)

    # These work alike in every network.
    partial_fit, to_onnx = history.partial_fit, onnx_file.to_onnx
    activations, input_gradient = inspection.activations, inspection.input_gradient

    def check_arrays(self) -> None:
        weights.check(self, self.shapes())

    def arrays(self) -> dict[str, Any]:
        return weights.entries(self) | self.memory_.entries(self.settings_)

    def restore(self, stored: ModelFile) -> None:
        weights.restore(self, stored, self.shapes())
        self.memory_ = Memory.from_file(stored, self.W, self.b, self.settings_)


@one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(MLP, PRESETS, __doc__, argv)
    if args.load:
        from predict_digits import load_model  # which knows every method

        return command.score_saved(load_model(args.load), args)
    if args.check_gradients:
        hidden = [min(width, gradient_check.WIDEST) for width in widths(model.hidden)]
        if not minibatch.is_plain_sgd(model.get_params()):
            return check_one_batch(model, (3, 4), hidden=hidden)
        activation = ACTIVATIONS.index(model.activation)
        return gradient_check.check_per_sample(model, sgd_step, activation, 0.0, hidden=hidden)

    data = command.load_data(args)  # by default MNIST's four files, through idx.read

    with Stopwatch(announce=True) as watch:
        command.say("Initializing neural network...")
        if args.resume:
            images, targets = history.resume(model, *data.train)
        else:
            images, targets = model.initialise(*data.train)

        command.say("Training neural network...")
        with losslog.start(args.log, model.history_) as log:
            for epoch in model.train(images, targets, data.validation):
                command.save(model, args)  # after every epoch, so that Ctrl-C loses little
                log.write(losslog.line(epoch))
                command.say(command.epoch_line(epoch))
        train_seconds = watch.seconds
        command.save(model, args)

        command.say("Testing neural network...")
        report, _ = metrics.evaluate(model, data, train_seconds, watch)
    results.show(model, data, report, args)


if __name__ == "__main__":
    main()
