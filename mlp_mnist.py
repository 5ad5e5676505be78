"""A multilayer perceptron, 784-128-10, trained on MNIST by per-sample SGD.

    python mlp_mnist.py                             # about 98% in two seconds
    python mlp_mnist.py --hidden 256-128 --lr 0.005
    python mlp_mnist.py --engine plain              # the textbook loops alone
    python mlp_mnist.py --preset fast               # 99%

    z1 = W1 x + b1,  a1 = relu(z1),  p = softmax(W2 a1 + b2),  loss = -log p[label]

The kernels that `sgd_step` calls are in jitdigits/kernels/dense.py, one for each equation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from jitdigits import command, settings
from jitdigits.classifier import Classifier
from jitdigits.errors import one_line_errors
from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import (
    cross_entropy,
    matvec,
    matvec_backward,
    relu,
    relu_backward,
    sgd_update,
    softmax,
    softmax_cross_entropy_backward,
)
from jitdigits.settings import Presets, setting, widths
from jitdigits.storage import losslog, weights
from jitdigits.storage.modelfile import ModelFile
from jitdigits.storage.weights import Layers
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.training import gradient_check, history, metrics, schedules
from jitdigits.training.augmentation import Warp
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
    W: Layers, b: Layers, buffers: Buffers, x: np.ndarray, label: int, lr: float, skip_below: float
) -> float:
    """Learn from one image x, and return its loss before the step. Shapes are for 784-128-10."""
    z, a, dz, da = buffers  # one vector for each layer; dz means dL/dz
    top = len(b) - 1

    # Forward.
    matvec(W[0], x, b[0], z[0])  # (128, 784) x (784,) -> (128,)
    for n in range(1, top + 1):
        relu(z[n - 1], a[n - 1])  # (128,)
        matvec(W[n], a[n - 1], b[n], z[n])  # (10, 128) x (128,) -> (10,)
    softmax(z[top], a[top])  # (10,), the probabilities
    loss = cross_entropy(z[top], a[top], label)
    if lr == 0 or loss < skip_below:  # only predicting, or --skip-below, which `classic` has at 0
        return loss

    # Backward. Each layer hands the gradient down before its own weights change.
    softmax_cross_entropy_backward(a[top], label, dz[top])  # (10,)
    for n in range(top, 0, -1):
        matvec_backward(W[n], dz[n], da[n - 1])  # (10, 128)ᵀ x (10,) -> (128,)
        relu_backward(z[n - 1], da[n - 1], dz[n - 1])  # (128,)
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
    skip_below: float,
    outputs: np.ndarray,  # (n, 10), for each image's probabilities
) -> float:
    """One step for each image in turn. Returns the sum of the losses."""
    total, p = 0.0, buffers[1][-1]
    for s in range(len(labels)):
        total += sgd_step(W, b, buffers, xs[s], labels[s], rates[s], skip_below)
        for k in range(len(p)):
            outputs[s, k] = p[k]
    return total


@dataclass(kw_only=True, eq=False)
class MLP(Classifier):
    """ReLU layers under a softmax. `W[n]` is (outputs, inputs) and `b[n]` is (outputs,)."""

    method = "mlp"

    hidden: int | str | Sequence[int] = setting(
        128, widths, "widths of the hidden layers, as 128 or 256-128", fixed=True
    )
    epochs: int = settings.epochs(10)
    lr: float = settings.learning_rate(0.01)
    shuffle: bool = settings.shuffle(True)
    engine: str = settings.ENGINE
    schedule: str = settings.SCHEDULE
    rotate: float = settings.ROTATE
    zoom: float = settings.ZOOM
    shift: float = settings.SHIFT
    elastic: float = settings.ELASTIC
    flip: bool = settings.FLIP
    skip_below: float = settings.SKIP_BELOW

    def fit(self, X: Any, y: Any) -> Self:
        for _epoch in self.train(*self.initialise(X, y)):
            pass
        return self

    def initialise(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Weights start normal with deviation sqrt(1 / inputs), and biases at 0."""
        images, targets = self.begin_fit(X, y)
        rng = np.random.default_rng([self.seed, 0])
        self.W, self.b = weights.zeros(self.shapes())
        for W in self.W:
            W[:] = rng.normal(0, np.sqrt(1 / W.shape[1]), W.shape)
        self.history_: list[losslog.Epoch] = []
        self.mark_fitted()
        return images, targets

    def train(
        self, images: np.ndarray, targets: np.ndarray, validation: Any = None
    ) -> Iterator[losslog.Epoch]:
        """Do the epochs that are left, and yield the record of each."""
        engine, n = Engine(sgd_steps, self.engine, self.thread_count()), len(images)
        for epoch in range(len(self.history_), self.epochs):
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(n) if self.shuffle else schedules.file_order(targets)
                warp = Warp(self.image_shape_, self.settings_, rng)  # in `classic`, it does nothing
                rates = schedules.learning_rates(self.lr, self.schedule, epoch, self.epochs, n)
                loss = engine.train(
                    self.W, self.b, images, targets, order, warp, rates, float(self.skip_below)
                )
                seconds = watch.seconds
            yield history.record_epoch(self, loss, seconds, validation, metrics.cross_entropies)

    def scores(self, images: np.ndarray) -> np.ndarray:
        engine = Engine(sgd_steps, self.settings_["engine"], self.thread_count())
        return engine.outputs(self.W, self.b, images, 0.0)

    def predict_proba(self, X: Any) -> np.ndarray:
        return metrics.probabilities(self.scores(self.prepare(X)))

    def shapes(self) -> weights.Shapes:
        sizes = [self.n_features_in_, *widths(self.hidden), len(self.classes_)]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]

    def arrays(self) -> dict[str, Any]:
        return weights.entries(self)

    def restore(self, stored: ModelFile) -> None:
        weights.restore(self, stored, self.shapes())


@one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(MLP, PRESETS, __doc__, argv)
    if args.check_gradients:
        hidden = [min(width, gradient_check.WIDEST) for width in widths(model.hidden)]
        return gradient_check.check_per_sample(model, sgd_step, 0.0, hidden=hidden)

    data = command.load_data(args)  # MNIST's four files, each through idx.read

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
    command.show_results(report, args)


if __name__ == "__main__":
    main()
