"""A convolutional network, trained on mini-batches. The classic one is a small sigmoid LeNet.

    python cnn_mnist.py --epochs 1
    python cnn_mnist.py --preset fast        # over 99% in seconds
    python cnn_mnist.py --preset fast --layers conv8x5-max2-relu-dense64-relu
    python cnn_mnist.py --preset general --data fashion

Layers: conv6x5 (6 channels, 5x5), conv6x5same (zero-padded), max2 and mean2 (2x2 pooling),
dense100, norm (batch norm), drop30 (dropout, in percent), and the activations. A last dense layer,
with an output for each class, is added for you. jitdigits/network/layers.py defines them.
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jitdigits import command
from jitdigits.jit.program import Calls
from jitdigits.kernels.losses import LOSSES, Loss
from jitdigits.network import LayeredNetwork, TrainingOptions, file_order, layer_list
from jitdigits.network.layers import Layer, Shard, backward_pass, forward_pass
from jitdigits.network.shards import shard_losses, smooth_labels, weigh_images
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

    def step(self, layers: list[Layer], shard: Shard, loss: Loss, smoothing: float) -> Calls:
        """List the kernel calls that take a shard, some 16 images of a batch, forward and backward.

        This computes nothing: it runs once, and the trainer makes its calls for every shard. To
        see live values, add a call such as `lambda: print(z[:, 0])` and use --threads 1.

        Each layer's x is the y of the one below. In the classic network, these feature maps are

            (1, 28, 28, n) -conv-> (6, 24, 24, n) -pool-> (6, 12, 12, n)
                           -conv-> (12, 8, 8, n)  -pool-> (12, 4, 4, n)  -dense-> (10, 1, 1, n)
        """
        z, dz = layers[-1].y[:, 0, 0], layers[-1].dy[:, 0, 0]  # (10, n)
        scored = z, shard.labels, shard.outputs, shard.losses, dz
        calls = forward_pass(layers)
        calls.append(partial(shard_losses, loss, *scored))
        if smoothing:
            calls.append(partial(smooth_labels, loss, np.array([smoothing]), *scored))
        if shard.needs_gradient:
            calls.append(partial(weigh_images, shard.labels, shard.class_weights, dz))
            calls += backward_pass(layers)
        return calls

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Weights start uniform in ±sqrt(6 / (fan_in + fan_out)), and biases at 0."""
        for W in self.W:  # (channels, input channels, height, width), or (outputs, inputs)
            if W.ndim == 1:  # the scales of a batch norm
                W[:] = 1
            else:
                limit = np.sqrt(6 / ((W.shape[0] + W.shape[1]) * math.prod(W.shape[2:])))
                W[:] = rng.uniform(-limit, limit, W.shape)

    def train(self, images: np.ndarray, targets: np.ndarray, held: Any) -> Iterator[losslog.Epoch]:
        trainer = self.trainer(targets)  # after each batch, it moves the weights down the gradient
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
    args, model = command.parse(CNN, PRESETS, __doc__, argv)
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
