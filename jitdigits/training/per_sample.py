"""Feeding images to a per-sample kernel, in the form that its engine wants.

The kernel is `steps(W, b, buffers, xs, labels, rates, *settings, outputs)`: one SGD step for each
row of `xs`. The plain engine hands it W as it is, and the images as floats in 0..1. The tuned
engine runs the same kernel with stand-ins, which want W[0] in tiles and each image as a list of its
pixels.
"""

from typing import Any

import numpy as np

from jitdigits import engines
from jitdigits.inputs.arrays import class_weights
from jitdigits.kernels.buffers import aligned, aligned_copy
from jitdigits.kernels.compiler import Kernel, uncompiled
from jitdigits.storage.weights import Layers
from jitdigits.support.threads import in_background, in_pieces, pieces, progress
from jitdigits.training.augmentation import Warp
from jitdigits.training.schedules import chunk_size

Buffers = tuple[Layers, Layers, Layers, Layers]  # each layer's z, a, dz and da


def new_buffers(b: Layers) -> Buffers:
    z, a, dz, da = (tuple(aligned(bias.shape, bias.dtype) for bias in b) for _ in range(4))
    return z, a, dz, da


@uncompiled
def scaled_pixels(images: np.ndarray, which: np.ndarray) -> np.ndarray:
    """images[which] as the network's inputs: (n, pixels), in 0..1."""
    return images.take(which, axis=0).reshape(len(which), -1) / np.float32(255)


class Engine:
    def __init__(self, network: Any, steps: Kernel, *settings: Any) -> None:
        """For a fitted network. `settings` are handed on to `steps`."""
        self.W, self.b, self.settings = network.W, network.b, settings
        self.class_weight, self.threads = network.settings_["class_weight"], network.thread_count()
        tuned = None
        if network.settings_["engine"] == "tuned" and engines.unedited(scaled_pixels):
            tuned = engines.tuned_copy(steps, packed={"W", "xs"})
        self.steps, self.packing = tuned or steps, None
        if tuned:
            from jitdigits.kernels.tuned import packing

            self.packing = packing

    def train(
        self,
        images: np.ndarray,
        targets: np.ndarray,
        order: np.ndarray,
        warp: Warp,
        rates: np.ndarray,
        _rng: np.random.Generator,  # the mini-batch trainer's dropout needs one
    ) -> tuple[float, float]:
        """Step through images[order]. Changes W and b, and returns the mean loss and accuracy."""
        W, b, settings = self.W, self.b, self.settings
        if self.class_weight:  # weighting an image's gradient is the same as scaling its step
            weight = class_weights(targets, len(b[-1]), self.class_weight)
            rates = (rates * weight[targets[order]]).astype(np.float32)

        def prepare(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            source, which = images, order[part]
            if warp.is_active:
                source, which = warp(images, which), np.arange(len(which))
            return self._inputs(source, which), targets[order[part]], rates[part]

        parts = pieces(len(order), chunk_size(W, images[0].size))
        helpers = min(1, self.threads - 1, len(parts) - 1)  # one keeps the random draws in order
        weights, buffers, loss = self._pack(W), new_buffers(b), 0.0
        right = 0
        outputs = np.empty((parts[0].stop, len(b[-1])), np.float32)
        for xs, labels, own_rates in progress(
            in_background(prepare, parts, helpers, ahead=1), "Training", len(parts)
        ):
            loss += self.steps(weights, b, buffers, xs, labels, own_rates, *settings, outputs)
            right += int((outputs[: len(labels)].argmax(axis=1) == labels).sum())
        if self.packing:
            self.packing.from_tiles(weights[0], W[0])
        return loss / len(order), right / len(order)

    def outputs(self, images: np.ndarray) -> np.ndarray:
        """The last layer's activations, (n, classes). The step runs at a learning rate of 0."""
        W, b, settings = self.W, self.b, self.settings
        weights, biases = (tuple(map(aligned_copy, part)) for part in (self._pack(W), b))

        def forward(some: np.ndarray) -> np.ndarray:
            n = len(some)
            xs, outputs = self._inputs(some, np.arange(n)), np.empty((n, len(b[-1])), np.float32)
            labels, rates = np.zeros(n, np.int64), np.zeros(n, np.float32)
            self.steps(weights, biases, new_buffers(biases), xs, labels, rates, *settings, outputs)
            return outputs

        return in_pieces(forward, images, chunk_size(W, images[0].size), self.threads)

    def _pack(self, W: Layers) -> Layers:
        return (self.packing.to_tiles(W[0]), *W[1:]) if self.packing else W

    def _inputs(self, images: np.ndarray, which: np.ndarray) -> np.ndarray:
        if self.packing:
            return self.packing.to_pixel_lists(images, which)
        return scaled_pixels(images, which)
