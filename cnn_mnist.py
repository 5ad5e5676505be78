"""A convolutional network, trained on mini-batches. The classic one is a small sigmoid LeNet.

    python cnn_mnist.py --epochs 1
    python cnn_mnist.py --preset fast        # 99% in seconds
    python cnn_mnist.py --preset fast --layers conv8x5-max2-relu-dense64-relu

Layers: conv6x5 (6 maps, 5x5), max2 and mean2 (2x2 pooling), relu, sigmoid, dense100. A last dense
layer, with an output for each class, is added for you. The kernels are in
jitdigits/kernels/layers.py.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jitdigits import command
from jitdigits.convnet import Layout
from jitdigits.kernels.convnet import adam, backward, forward, sgd, take_mean, transpose
from jitdigits.layers import Layer, layer_list, parse
from jitdigits.layouts import aligned
from jitdigits.modelfile import ModelFile
from jitdigits.network import AugmentedNetwork, Chunks, squared_errors
from jitdigits.options import Presets
from jitdigits.settings import choice, number, setting, whole
from jitdigits.threads import checkpoint, pieces, team

PRESETS: Presets = {
    "classic": {},
    "fast": {
        "layers": "conv16x5-max3-relu-conv32x3-max2-relu-dense128-relu",
        "output": "softmax",
        "optimizer": "adam",
        "epochs": 2,
        "batch": 64,
        "lr": 0.008,
        "schedule": "linear",
        "skip_below": 0.1,
        "deskew": True,
    },
    "best": {
        "layers": "conv32x5-max2-relu-conv64x3-relu-conv128x3-max2-relu-dense256-relu",
        "output": "softmax",
        "optimizer": "adam",
        "epochs": 40,
        "batch": 128,
        "lr": 0.003,
        "decay": 0.05,
        "schedule": "onecycle",
        "skip_below": 0.002,
        "deskew": True,
        "elastic": 0.035,
        "rotate": 10,
        "zoom": 0.12,
        "shift": 0.05,
    },
}


@dataclass(kw_only=True, eq=False)
class CNN(AugmentedNetwork):
    """`W[l]` is (maps, input maps, height, width), or (outputs, inputs) in a dense layer."""

    method = "cnn"

    layers: str | Sequence[str] = setting(
        "conv6x5-sigmoid-mean2-conv12x5-sigmoid-mean2", layer_list, "the hidden layers"
    )
    output: str = setting(
        "sigmoid",
        choice("sigmoid", "softmax"),
        "sigmoid with squared error, or softmax with cross-entropy",
    )
    batch: int = setting(50, whole(1), "images for each step")
    optimizer: str = setting("sgd", choice("sgd", "adam"), "sgd or adam")
    decay: float = setting(
        0.0, number(least=0), "weight decay: each step also takes away lr x decay of a weight"
    )
    epochs: int = 100
    lr: float = 1.0

    def _layers(self) -> list[Layer]:
        return parse(self.settings_["layers"], self.image_shape_, len(self.classes_))

    def _layout(self) -> Layout:
        return Layout(self._layers(), is_softmax=self.settings_["output"] == "softmax")

    def _shapes(self) -> list[tuple[int, ...]]:
        return [layer.weight_shape for layer in self._layers() if layer.has_weights]

    def _initialise(self, rng: np.random.Generator) -> None:
        """Weights are uniform in ±sqrt(6 / (fan_in + fan_out)). Biases stay at 0."""
        for W in self.W:
            limit = np.sqrt(6 / ((W.shape[0] + W.shape[1]) * math.prod(W.shape[2:])))
            W[:] = rng.uniform(-limit, limit, W.shape)
        self._steps, self._moments = 0, np.zeros((2, len(self._layout().places)), np.float32)

    def _train_epoch(self, chunks: Chunks) -> float:
        """For each batch: the mean gradient of its images' losses, then one step of the
        optimiser."""
        layout = self._layout()
        weights = layout.pack_weights(self.W, self.b)
        transposed, mean = aligned(weights.shape), aligned(weights.shape)
        m, v = map(layout.pack, self._moments)

        # A batch is cut into shards, which threads can share. Their number depends on the batch
        # size alone, so the sums are the same on any number of threads.
        shards = min(8, 2 * max(1, self.batch // 64))
        gradients = aligned((shards, layout.size))
        room = [
            (layout.maps(-(-self.batch // shards)), layout.maps(-(-self.batch // shards)))
            for _ in range(shards)
        ]

        def add_gradient(images: np.ndarray, labels: np.ndarray, shard: int) -> float:
            (a, da), loss = room[shard], 0.0
            first, end = shard * len(labels) // shards, (shard + 1) * len(labels) // shards
            for start in range(first, end, len(a)):
                checkpoint()
                part = slice(start, min(start + len(a), end))
                outputs = np.empty((part.stop - start, len(self.classes_)), np.float32)
                forward(layout.plan, weights, images[part], a, outputs)
                loss += backward(
                    layout.plan,
                    transposed,
                    outputs,
                    labels[part],
                    float(self.skip_below),
                    a,
                    da,
                    gradients[shard],
                )
            return loss

        loss, decay = 0.0, np.float32(self.decay)
        with team(self._threads) as run:
            for images, labels, rates in chunks(
                self.batch * max(1, self._chunk_size() // self.batch)
            ):
                for batch in pieces(len(labels), self.batch):
                    transpose(layout.records, weights, transposed)
                    loss += sum(run(partial(add_gradient, images[batch], labels[batch]), shards))
                    take_mean(gradients, batch.stop - batch.start, mean)
                    self._steps += 1
                    if self.optimizer == "adam":
                        adam(weights, mean, rates[batch.start], decay, self._steps, m, v)
                    else:
                        sgd(weights, mean, rates[batch.start], decay)

        layout.unpack_weights(weights, self.W, self.b)
        self._moments = np.stack([m[layout.places], v[layout.places]])
        return loss

    def _scores(self, images: np.ndarray) -> np.ndarray:
        layout = self._layout()
        weights = layout.pack_weights(self.W, self.b)

        def outputs_of(some: np.ndarray) -> np.ndarray:
            a, outputs = (
                layout.maps(min(12, len(some))),
                np.empty((len(some), len(self.classes_)), np.float32),
            )
            for part in pieces(len(some), len(a)):
                checkpoint()
                forward(
                    layout.plan,
                    weights,
                    some[part].reshape(-1, self.n_features_in_),
                    a,
                    outputs[part],
                )
            return outputs

        return self._in_pieces(outputs_of, images, 480)

    def _losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (
            squared_errors(outputs, targets)
            if self.output == "sigmoid"
            else super()._losses(outputs, targets)
        )

    def _arrays(self) -> dict[str, Any]:
        state = {"adam_moments": self._moments} if self.settings_["optimizer"] == "adam" else {}
        return super()._arrays() | {"steps": self._steps} | state

    def _restore(self, stored: ModelFile) -> None:
        super()._restore(stored)
        shape = (2, len(self._layout().places))
        self._steps = int(stored.array("steps", np.int64, (), least=0))
        is_adam = self.optimizer == "adam"
        self._moments = (
            stored.array("adam_moments", np.float32, shape)
            if is_adam
            else np.zeros(shape, np.float32)
        )


def main(argv: Sequence[str] | None = None) -> None:
    command.run(CNN, PRESETS, __doc__, argv)


if __name__ == "__main__":
    main()
