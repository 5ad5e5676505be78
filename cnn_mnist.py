"""A convolutional network, trained on mini-batches. The classic one is a small sigmoid LeNet.

    python cnn_mnist.py --epochs 1
    python cnn_mnist.py --preset fast        # over 99% in seconds
    python cnn_mnist.py --preset fast --layers conv8x5-max2-relu-dense64-relu
    python cnn_mnist.py --preset general --data fashion

Layers: conv6x5 (6 channels, 5x5), conv6x5same (zero-padded), max2 and mean2 (2x2 pooling),
dense100, norm (batch norm), drop30 (dropout, in percent), and the activations. A last dense layer,
with an output for each class, is added for you. jitdigits/network/layers.py defines them.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jitdigits import command
from jitdigits.kernels.losses import LOSSES, ignore_filler, shard_losses, smooth_labels
from jitdigits.network import layer_list
from jitdigits.network.base import Epochs, TrainingOptions, Validation, file_order
from jitdigits.network.layered_network import LayeredNetwork
from jitdigits.network.layers import Layer, Shard
from jitdigits.settings import Presets, choice, number, one_of, setting
from jitdigits.storage import losslog
from jitdigits.support.stopwatch import Stopwatch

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


def backpropagate(layers: list[Layer], shard: Shard) -> None:
    """Take a shard, some 16 images of a batch, forward and backward. The gradients add up.

    Each layer's x is the y of the one below. In the classic network, these feature maps are

        (1, 28, 28, n) -conv-> (6, 24, 24, n) -pool-> (6, 12, 12, n)
                       -conv-> (12, 8, 8, n)  -pool-> (12, 4, 4, n)  -dense-> (10, 1, 1, n)
    """
    for layer in layers:
        layer.forward()
    z, dz = layers[-1].y[:, 0, 0], layers[-1].dy[:, 0, 0]  # (10, n); dz means dL/dz

    shard_losses(z, shard.labels, shard.outputs, shard.losses, dz)
    if shard.smoothing:
        smooth_labels(shard.smoothing, z, shard.labels, shard.outputs, shard.losses, dz)

    if shard.needs_gradient:
        ignore_filler(shard.labels, dz)  # the images that only fill up a short shard
        for layer in reversed(layers):
            if layer.needs_dy:
                layer.backward()


@dataclass(kw_only=True, eq=False)
class CNN(TrainingOptions, LayeredNetwork):
    method = "cnn"

    layers: str | Sequence[str] = setting(
        "conv6x5-sigmoid-mean2-conv12x5-sigmoid-mean2", layer_list.check, layer_list.HELP, True
    )
    output: str = setting(
        "sigmoid", choice("sigmoid", "softmax"), "sigmoid with squared error, or softmax"
    )
    loss: str | None = one_of(LOSSES, None, "another way to set --output, which it overrides")
    label_smoothing: float = setting(
        0.0, number(least=0, most=0.9), "the share of each target that is spread over all classes"
    )
    epochs: int = 100
    lr: float = 1.0
    batch: int = 50

    def functions(self) -> Callable:
        return backpropagate  # which the engine rebuilds on faster kernels

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Weights start uniform in ±sqrt(6 / (fan_in + fan_out)), and biases at 0."""
        for W in self.W:  # (channels, input channels, height, width), or (outputs, inputs)
            if W.ndim == 1:  # the scales of a batch norm
                W[:] = 1
            else:
                limit = np.sqrt(6 / ((W.shape[0] + W.shape[1]) * math.prod(W.shape[2:])))
                W[:] = rng.uniform(-limit, limit, W.shape)

    def train(self, images: np.ndarray, labels: np.ndarray, validation: Validation) -> Epochs:
        trainer = self.trainer(labels)  # it calls backpropagate, and steps after each batch
        record = self.recorder(images, labels, validation)
        for epoch in self.epochs_left(validation):  # 0, 1, 2, ...
            with Stopwatch() as watch:
                rng = np.random.default_rng([self.seed, 1 + epoch])  # so that resuming is exact
                order = rng.permutation(len(images)) if self.shuffle else file_order(labels)
                rates = self.learning_rates(epoch, len(images))
                loss, accuracy = trainer.run(images, labels, order, rates, rng)
            yield record(loss, accuracy, watch.seconds)


@command.one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args, model = command.parse(CNN, PRESETS, __doc__, argv)
    if args.load or args.check_gradients:
        return command.without_training(model, args)
    data = command.load_data(args)  # by default MNIST's four files, through idx.read

    with Stopwatch(announce=True) as watch:
        command.say("Initializing neural network...")
        images, labels = command.begin(model, data, args)
        print(model.summary(), file=sys.stderr)

        command.say("Training neural network...")
        with losslog.writing(args.log, model.history_) as log:
            for epoch in model.train(images, labels, data.validation):
                command.save_checkpoint(model, args)  # so that Ctrl-C loses little
                log(epoch)
                command.say(losslog.sentence(epoch))

        command.test(model, data, args, watch, "neural network")


if __name__ == "__main__":
    main()
