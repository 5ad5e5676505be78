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
from typing import Any, Self

import numpy as np

from jitdigits import command, results, settings
from jitdigits.classifier import Classifier
from jitdigits.cnn import inspection, layer_list, onnx_file
from jitdigits.cnn.layers import Layer, Scale
from jitdigits.errors import one_line_errors
from jitdigits.kernels.activations import sigmoid, sigmoid_backward
from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import matvec, matvec_backward, sgd_update
from jitdigits.kernels.losses import squared_error
from jitdigits.settings import Presets, number, setting, whole
from jitdigits.storage import losslog, weights
from jitdigits.storage.modelfile import ModelFile
from jitdigits.storage.weights import Layers
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.training import early_stopping, gradient_check, history, metrics, schedules
from jitdigits.training.per_sample import Buffers, Engine

PRESETS: Presets = {"classic": {}}


@kernel
def sloped_sigmoid(z: np.ndarray, slope: float, a: np.ndarray) -> None:
    """a = 1 / (1 + exp(-slope z)). Leaves slope z in z."""
    for j in range(len(z)):
        z[j] *= slope
    sigmoid(z, a)


@kernel
def sgd_step(
    W: Layers, b: Layers, buffers: Buffers, x: np.ndarray, label: int, lr: float, slope: float
) -> float:
    """Learn from one image x, and return its loss before the step. Shapes are for 784-300-10."""
    (z1, z2), (h, o), (d1, d2), (dh, do) = buffers

    # Forward.
    matvec(W[0], x, b[0], z1)  # (300, 784) x (784,) -> (300,)
    sloped_sigmoid(z1, slope, h)  # (300,)
    matvec(W[1], h, b[1], z2)  # (10, 300) x (300,) -> (10,)
    sloped_sigmoid(z2, slope, o)  # (10,)
    loss = squared_error(o, label, 0.0, do)  # do = o - y, with no label smoothing
    if lr == 0:  # only predicting
        return loss

    # Backward. The method leaves the slope out of both gradients, on purpose.
    sigmoid_backward(o, do, d2)  # d2 = (o - y) o (1 - o)
    matvec_backward(W[1], d2, dh)  # (10, 300)ᵀ x (10,) -> (300,)
    sigmoid_backward(h, dh, d1)  # d1 = (W2ᵀ d2) h (1 - h)
    sgd_update(W[1], b[1], h, d2, lr)  # (10, 300) -= lr (10,) x (300,)ᵀ
    sgd_update(W[0], b[0], x, d1, lr)  # (300, 784) -= lr (300,) x (784,)ᵀ
    return loss


@kernel
def sgd_steps(
    W: Layers,
    b: Layers,
    buffers: Buffers,
    xs: np.ndarray,  # (n, 784)
    labels: np.ndarray,  # (n,)
    rates: np.ndarray,  # (n,)
    slope: float,
    outputs: np.ndarray,  # (n, 10), for each image's o
) -> float:
    """One step for each image in turn. Returns the sum of the losses."""
    total, o = 0.0, buffers[1][-1]
    for s in range(len(labels)):
        total += sgd_step(W, b, buffers, xs[s], labels[s], rates[s], slope)
        for k in range(len(o)):
            outputs[s, k] = o[k]
    return total


@dataclass(kw_only=True, eq=False)
class ANN(Classifier):
    """Two sigmoid layers. `W[n]` is (outputs, inputs) and `b[n]` is (outputs,)."""

    method, output = "ann", "sigmoid"

    hidden: int = setting(300, whole(1), "width of the hidden layer", fixed=True)
    slope: float = setting(0.01, number(above=0), "the sigmoid is 1 / (1 + exp(-slope z))")
    epochs: int = settings.epochs(100)
    lr: float = settings.learning_rate(0.1)
    shuffle: bool = settings.shuffle(False)
    engine: str = settings.ENGINE
    patience: int = settings.PATIENCE
    class_weight: str | None = settings.CLASS_WEIGHT

    def fit(self, X: Any, y: Any, validation: Any = None, verbose: bool = False) -> Self:
        """`validation` is (X, y) too, and is scored after each epoch."""
        for epoch in self.train(*self.initialise(X, y), validation):
            if verbose:
                command.say(command.epoch_line(epoch, with_accuracy=True))
        return self

    def initialise(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Weights and biases start uniform in ±1."""
        images, targets = self.begin_fit(X, y)
        rng = np.random.default_rng([self.seed, 0])
        self.W, self.b = weights.zeros(self.shapes())
        for values in self.W + self.b:
            values[:] = rng.uniform(-1, 1, values.shape)
        self.history_: list[losslog.Epoch] = []
        self.mark_fitted()
        return images, targets

    def train(
        self, images: np.ndarray, targets: np.ndarray, validation: Any = None
    ) -> Iterator[losslog.Epoch]:
        """Do the epochs that are left, and yield the record of each."""
        engine, n = Engine(self, sgd_steps, np.float32(self.slope)), len(images)
        rates = np.full(n, self.lr, np.float32)
        for epoch in early_stopping.epochs(self, validation):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(n) if self.shuffle else schedules.file_order(targets)
                warp = self.warp(rng)  # for --deskew
                loss, accuracy = engine.train(images, targets, order, warp, rates, rng)
                seconds = watch.seconds
            yield history.record_epoch(
                self, loss, accuracy, seconds, validation, metrics.squared_errors
            )

    def scores(self, images: np.ndarray) -> np.ndarray:
        return Engine(self, sgd_steps, np.float32(self.settings_["slope"])).outputs(images)

    def predict_proba(self, X: Any) -> np.ndarray:
        return metrics.probabilities(self.scores(self.prepare(X)))

    def shapes(self) -> weights.Shapes:
        hidden = self.settings_["hidden"]
        return [(hidden, self.n_features_in_), (len(self.classes_), hidden)]

    def stack(self) -> list[Layer]:
        """The same network as a list of layers, for the methods below."""
        first, between, last = layer_list.dense_stack(self, [len(self.b[0])], "sigmoid")
        slope = self.settings_["slope"]
        return [first, Scale(first.target, slope), between, last, Scale(last.target, slope)]

    # These work alike in every network.
    partial_fit, to_onnx = history.partial_fit, onnx_file.to_onnx
    activations, input_gradient = inspection.activations, inspection.input_gradient

    def check_arrays(self) -> None:
        weights.check(self, self.shapes())

    def arrays(self) -> dict[str, Any]:
        return weights.entries(self)

    def restore(self, stored: ModelFile) -> None:
        weights.restore(self, stored, self.shapes())


@one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(ANN, PRESETS, __doc__, argv)
    if args.load:
        from predict_digits import load_model  # which knows every method

        return command.score_saved(load_model(args.load), args)
    if args.check_gradients:
        command.say("The method leaves the slope out of its gradients, so the check sets it to 1.")
        hidden = min(model.hidden, gradient_check.WIDEST)
        return gradient_check.check_per_sample(model, sgd_step, 1.0, hidden=hidden, slope=1)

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
