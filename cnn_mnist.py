"""A convolutional network, trained on mini-batches. The classic one is a small sigmoid LeNet.

    python cnn_mnist.py --epochs 1
    python cnn_mnist.py --preset fast        # over 99% in seconds
    python cnn_mnist.py --preset fast --layers conv8x5-max2-relu-dense64-relu
    python cnn_mnist.py --preset general --data fashion

Layers: conv6x5 (6 channels, 5x5), conv6x5same (zero-padded), max2 and mean2 (2x2 pooling),
dense100, norm (batch norm), drop30 (dropout, in percent), relu, leaky, tanh, sigmoid. A last dense
layer, with an output for each class, is added for you. Each is defined in jitdigits/cnn/layers.py.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from jitdigits import command, results, settings
from jitdigits.classifier import Classifier
from jitdigits.cnn import inspection, layer_list, onnx_file
from jitdigits.cnn.check import check_gradients
from jitdigits.cnn.layers import BatchNorm, Layer
from jitdigits.errors import one_line_errors
from jitdigits.kernels.losses import sigmoid_losses, softmax_losses, weigh_classes
from jitdigits.settings import Presets, choice, number, setting
from jitdigits.storage import losslog, weights
from jitdigits.storage.modelfile import ModelFile
from jitdigits.support.stopwatch import Stopwatch
from jitdigits.training import early_stopping, history, metrics, minibatch, schedules, workspace
from jitdigits.training.memory import Memory
from jitdigits.training.program import Calls
from jitdigits.training.workspace import Shard

MODERN = {"output": "softmax", "optimizer": "adam", "schedule": "onecycle", "decay": 0.1}
FOR_DIGITS = MODERN | {"deskew": True, "label_smoothing": 0.1, "batch": 128}
PRESETS: Presets = {
    "classic": {},
    "fast": {
        **FOR_DIGITS,
        "layers": "conv6x5-max2-norm-relu-conv18x3-max2-norm-relu-dense96-relu",
        "epochs": 3,
        "batch": 96,
        "lr": 0.015,
        "momentum": 0.7,
        "skip_below": 0.15,
        "rotate": 6,
        "zoom": 0.08,
    },
    "strong": {
        **FOR_DIGITS,
        "layers": "conv12x5-max2-norm-relu-conv24x3same-norm-relu-conv36x3-max2-norm-relu"
        "-dense120-relu",
        "epochs": 11,
        "lr": 0.009,
        "skip_below": 0.1,
        "rotate": 8,
        "zoom": 0.1,
        "shift": 0.04,
        "elastic": 0.015,
    },
    "best": {
        **FOR_DIGITS,
        "layers": "conv24x5-max2-norm-relu-conv48x3same-norm-relu-conv72x3-max2-norm-relu"
        "-dense240-relu-drop20",
        "epochs": 23,
        "lr": 0.006,
        "label_smoothing": 0.05,
        "skip_below": 0.05,
        "rotate": 10,
        "zoom": 0.12,
        "shift": 0.05,
        "elastic": 0.02,
    },
    "general": {
        **MODERN,
        "layers": "conv24x3same-norm-relu-conv24x3same-max2-norm-relu-conv48x3same-norm-relu"
        "-conv48x3same-max2-norm-relu-conv96x3same-max2-norm-relu-drop20",
        "epochs": 6,
        "batch": 128,
        "lr": 0.006,
        "label_smoothing": 0.05,
        "flip": True,
    },
}


def step(layers: list[Layer], output: str, smoothing: float, shard: Shard) -> Calls:
    """The kernel calls that take a shard, some 16 images of a batch, forward and backward.

    The trainer makes these calls for every shard, and then moves the weights down the mean
    gradient. In the classic network, the feature maps are (channels, height, width, images):

        (1, 28, 28, n) -conv-> (6, 24, 24, n) -pool-> (6, 12, 12, n)
                       -conv-> (12, 8, 8, n)  -pool-> (12, 4, 4, n)  -dense-> (10, 1, 1, n)
    """
    layers = layer_list.connect(layers, shard)  # each layer's x is the y of the one below
    calls = []
    for layer in layers:
        calls += layer.forward()

    z, dz = layers[-1].y[:, 0, 0], layers[-1].dy[:, 0, 0]  # (10, n)
    loss = softmax_losses if output == "softmax" else sigmoid_losses
    epsilon = np.array([smoothing], np.float32)
    calls.append(partial(loss, z, shard.labels, epsilon, shard.outputs, shard.losses, dz))

    if shard.needs_gradient:
        if len(shard.class_weights):
            calls.append(partial(weigh_classes, shard.labels, shard.class_weights, dz))
        for layer in reversed(layers):
            if layer.weight_shape or layer.needs_dx:  # the image itself needs no gradient
                calls += layer.backward()
    return calls


@dataclass(kw_only=True, eq=False)
class CNN(Classifier):
    """`W[n]` is (channels, input channels, height, width), or (outputs, inputs) in a dense layer.

    In batch norm, `W[n]` is each channel's scale and `b[n]` its shift.
    """

    method = "cnn"

    layers: str | Sequence[str] = setting(
        "conv6x5-sigmoid-mean2-conv12x5-sigmoid-mean2",
        layer_list.check,
        "the hidden layers, as described above",
        fixed=True,
    )
    output: str = setting(
        "sigmoid",
        choice("sigmoid", "softmax"),
        "sigmoid with squared error, or softmax with cross-entropy",
    )
    epochs: int = settings.epochs(100)
    lr: float = settings.learning_rate(1.0)
    shuffle: bool = settings.shuffle(True)
    engine: str = settings.ENGINE
    patience: int = settings.PATIENCE
    class_weight: str | None = settings.CLASS_WEIGHT
    batch: int = settings.batch(50)
    optimizer: str = settings.OPTIMIZER
    momentum: float = settings.MOMENTUM
    decay: float = settings.DECAY
    label_smoothing: float = setting(
        0.0,
        number(least=0, most=0.9),
        "the fraction of each target that is spread over all classes",
    )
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
        """Weights start uniform in ±sqrt(6 / (fan_in + fan_out)), and biases at 0."""
        images, targets = self.begin_fit(X, y)
        rng = np.random.default_rng([self.seed, 0])
        layers = layer_list.with_weights(self.stack())
        self.W, self.b = weights.zeros([layer.weight_shape for layer in layers])
        for layer, W in zip(layers, self.W, strict=True):
            if isinstance(layer, BatchNorm):
                W[:] = 1
            else:
                limit = np.sqrt(6 / ((W.shape[0] + W.shape[1]) * math.prod(W.shape[2:])))
                W[:] = rng.uniform(-limit, limit, W.shape)
        self.memory_ = Memory.new(self.W, self.b)
        self.history_: list[losslog.Epoch] = []
        self.mark_fitted()
        return images, targets

    def train(
        self, images: np.ndarray, targets: np.ndarray, validation: Any = None
    ) -> Iterator[losslog.Epoch]:
        """Do the epochs that are left, and yield the record of each."""
        trainer, n = minibatch.Trainer(self.network(), self.settings_, targets), len(images)
        losses = metrics.cross_entropies if self.output == "softmax" else metrics.squared_errors
        for epoch in early_stopping.epochs(self, validation):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(n) if self.shuffle else schedules.file_order(targets)
                warp = self.warp(rng)  # in `classic`, it does nothing
                rates = schedules.learning_rates(self.lr, self.schedule, epoch, self.epochs, n)
                loss, accuracy = trainer.train(images, targets, order, warp, rates, rng)
                seconds = watch.seconds
            yield history.record_epoch(self, loss, accuracy, seconds, validation, losses)

    def scores(self, images: np.ndarray) -> np.ndarray:
        return workspace.outputs(self.network(), images)

    def predict_proba(self, X: Any) -> np.ndarray:
        return metrics.probabilities(self.scores(self.prepare(X)))

    def shapes(self) -> weights.Shapes:
        return [layer.weight_shape for layer in layer_list.with_weights(self.stack())]

    def stack(self) -> list[Layer]:
        """The hidden layers, and a dense one with an output for each class."""
        text = f"{self.settings_['layers']}-dense{len(self.classes_)}"
        return layer_list.parse(text, (1, *self.image_shape_))

    def network(self) -> workspace.Network:
        layers, fitted = self.stack(), self.settings_
        output, smoothing = fitted["output"], fitted["label_smoothing"]
        entropy = metrics.target_entropy(smoothing, len(self.classes_))
        least_loss = entropy if output == "softmax" else 0
        own_step = partial(step, layers, output, smoothing)
        return layer_list.network(self, layers, own_step, least_loss=least_loss)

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
    args, model = command.parse(CNN, PRESETS, __doc__, argv)
    if args.load:
        from predict_digits import load_model  # which knows every method

        return command.score_saved(load_model(args.load), args)
    if args.check_gradients:
        return check_gradients(model)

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
