"""The layers. Each gives the kernel calls of its forward and of its backward pass.

A layer turns x into y, and dy into dx. All four are (channels, height, width, images). To add a
layer, write its two kernels, and give it an entry in LAYERS at the end of this file.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jitdigits.kernels import activations, conv, dense, dropout, norm, pool
from jitdigits.training.program import Calls
from jitdigits.training.workspace import Shard

Shape = tuple[int, ...]


class Layer:
    word: str  # as the layer list has it
    source: Shape  # of one image's x: channels, height, width
    target: Shape  # of its y
    weight_shape: Shape = ()  # of W, if it has one

    # `layer_list.connect` sets these.
    shard: Shard
    position: int  # in the list
    n: int  # among the layers with weights
    needs_dx: bool  # only if there are weights below it
    x: np.ndarray
    y: np.ndarray
    dx: np.ndarray
    dy: np.ndarray

    def forward(self) -> Calls:
        raise NotImplementedError

    def backward(self) -> Calls:
        """Adds to the gradients of its weights, and sets dx."""
        raise NotImplementedError

    def buffer(self, name: str, shape: Shape) -> np.ndarray:
        """A buffer for this layer alone, which is kept from the forward to the backward pass."""
        return self.shard.buffer((self.position, name, shape), math.prod(shape)).reshape(shape)


def by_channel(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(len(maps), -1)


class Convolution(Layer):
    def __init__(self, source: Shape, channels: int, size: int) -> None:
        self.source, self.target = source, (channels, source[1] - size + 1, source[2] - size + 1)
        self.weight_shape = channels, source[0], size, size

    def forward(self) -> Calls:
        W, b = self.shard.W[self.n], self.shard.b[self.n]
        return [partial(conv.conv_forward, self.x, W, b, self.y)]

    def backward(self) -> Calls:
        W, dW, db = self.shard.W[self.n], self.shard.dW[self.n], self.shard.db[self.n]
        calls: Calls = [
            partial(conv.bias_gradient, by_channel(self.dy), db),
            partial(conv.conv_weight_gradient, self.x, self.dy, dW),
        ]
        if self.needs_dx:
            calls.append(partial(conv.conv_input_gradient, W, self.dy, self.dx))
        return calls


class Padding(Layer):
    """The zeros around a feature map that keep its height and width through a convolution."""

    def __init__(self, source: Shape, size: int) -> None:
        self.source, self.target = source, (source[0], source[1] + size - 1, source[2] + size - 1)
        self.margin = (size - 1) // 2

    def forward(self) -> Calls:
        return [partial(conv.copy_window, self.x, 0, self.y, self.margin)]

    def backward(self) -> Calls:
        return [partial(conv.copy_window, self.dy, self.margin, self.dx, 0)]


class Dense(Layer):
    """A 1x1 convolution of a 1x1 map, whose channels are all the values of x."""

    def __init__(self, source: Shape, outputs: int) -> None:
        self.source, self.target = source, (outputs, 1, 1)
        self.weight_shape = outputs, math.prod(source)

    def forward(self) -> Calls:
        W, b = self.shard.W[self.n].reshape(*self.weight_shape, 1, 1), self.shard.b[self.n]
        return [partial(conv.conv_forward, self.x.reshape(W.shape[1], 1, 1, -1), W, b, self.y)]

    def backward(self) -> Calls:
        W, dW, db = self.shard.W[self.n], self.shard.dW[self.n], self.shard.db[self.n]
        x, dz = self.x.reshape(W.shape[1], -1), by_channel(self.dy)
        calls: Calls = [
            partial(conv.bias_gradient, dz, db),
            partial(conv.dense_weight_gradient, x, dz, dW),
        ]
        if self.needs_dx:
            dx = self.dx.reshape(len(x), 1, 1, -1)
            calls.append(partial(conv.conv_input_gradient, W.reshape(*W.shape, 1, 1), self.dy, dx))
        return calls


class MaxPool(Layer):
    def __init__(self, source: Shape, size: int) -> None:
        self.source, self.target = source, (source[0], source[1] // size, source[2] // size)
        self.size = size

    def forward(self) -> Calls:
        return [partial(pool.max_pool, self.x, self.size, self.y)]

    def backward(self) -> Calls:
        return [partial(pool.max_pool_backward, self.x, self.size, self.y, self.dy, self.dx)]


class MeanPool(MaxPool):
    def forward(self) -> Calls:
        return [partial(pool.mean_pool, self.x, self.size, self.y)]

    def backward(self) -> Calls:
        return [partial(pool.mean_pool_backward, self.size, self.dy, self.dx)]


class BatchNorm(Layer):
    def __init__(self, source: Shape) -> None:
        self.source = self.target = source
        self.weight_shape = source[:1]

    def forward(self) -> Calls:
        x, y, running = by_channel(self.x), by_channel(self.y), self.shard.statistics[self.n]
        scale, shift = self.shard.W[self.n], self.shard.b[self.n]
        if not self.shard.is_training:
            return [partial(norm.batch_norm, x, running, scale, shift, y)]
        own = self.buffer("statistics", running.shape)
        return [
            partial(norm.measure_channels, x, own, self.shard.measured[self.n :], running),
            partial(norm.batch_norm, x, own, scale, shift, y),
        ]

    def backward(self) -> Calls:
        x, dy, dx = map(by_channel, (self.x, self.dy, self.dx))
        own, scale = self.buffer("statistics", (2, len(x))), self.shard.W[self.n]
        if not self.shard.is_training:  # the statistics are constants: dx = dy scale / deviation
            own[1] = self.shard.statistics[self.n][1]
            return [partial(norm.batch_norm, dy, own, scale, np.zeros_like(scale), dx)]
        dscale, dshift = self.shard.dW[self.n], self.shard.db[self.n]
        return [partial(norm.batch_norm_backward, x, own, scale, dy, dscale, dshift, dx)]


class Dropout(Layer):
    def __init__(self, source: Shape, percent: float) -> None:
        self.source = self.target = source
        self.percent = np.array([percent], np.float64)

    def forward(self) -> Calls:
        if not self.shard.is_training:
            return [partial(conv.copy_window, self.x, 0, self.y, 0)]
        mask = self.buffer("mask", (self.x.size,))
        return [
            partial(dropout.draw_mask, self.percent, self.shard.counter, mask),
            partial(dropout.multiply, mask, self.x.ravel(), self.y.ravel()),
        ]

    def backward(self) -> Calls:
        if not self.shard.is_training:
            return [partial(conv.copy_window, self.dy, 0, self.dx, 0)]
        mask = self.buffer("mask", (self.x.size,))
        return [partial(dropout.multiply, mask, self.dy.ravel(), self.dx.ravel())]


class Scale(Layer):
    """y = factor x, as the ANN has it before each sigmoid."""

    word = "scale"

    def __init__(self, source: Shape, factor: float) -> None:
        self.source = self.target = source
        self.factor = factor

    def forward(self) -> Calls:
        return [partial(np.multiply, self.x, self.factor, self.y)]

    def backward(self) -> Calls:
        return [partial(np.multiply, self.dy, self.factor, self.dx)]


class Activation(Layer):
    """`function(x, y)` on each value. `gradient(x or y, dy, dx)` gets what `reads` names."""

    def __init__(self, source: Shape, function: Any, gradient: Any, reads: str) -> None:
        self.source = self.target = source
        self.function, self.gradient, self.reads = function, gradient, reads

    def forward(self) -> Calls:
        return [partial(self.function, self.x.ravel(), self.y.ravel())]

    def backward(self) -> Calls:
        known = self.x if self.reads == "x" else self.y
        return [partial(self.gradient, known.ravel(), self.dy.ravel(), self.dx.ravel())]


def padded_convolution(source: Shape, channels: int, size: int) -> list[Layer]:
    padding = Padding(source, size)
    return [padding, Convolution(padding.target, channels, size)]


def activation(function: Any, gradient: Any, reads: str) -> Callable[[Shape], Layer]:
    return lambda source: Activation(source, function, gradient, reads)


# Each word of a layer list, and what makes its layers from the shape of their input and the word's
# numbers. C is a number of channels or units, S a size, and P a percentage.
LAYERS: dict[str, Callable[..., Layer | list[Layer]]] = {
    "convCxS": Convolution,
    "convCxSsame": padded_convolution,
    "maxS": MaxPool,
    "meanS": MeanPool,
    "denseC": Dense,
    "norm": BatchNorm,
    "dropP": Dropout,
    "relu": activation(dense.relu, dense.relu_backward, reads="x"),
    "leaky": activation(activations.leaky, activations.leaky_backward, reads="x"),
    "tanh": activation(activations.tanh, activations.tanh_backward, reads="y"),
    "sigmoid": activation(activations.sigmoid, activations.sigmoid_backward, reads="y"),
}
