"""The layers. Each has a forward and a backward pass, which call the kernels.

A layer turns x into y, and dy into dx. All four are (channels, height, width, images). To add a
layer, write its two kernels, and give it an entry in LAYERS at the end of this file.
"""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from jitdigits.kernels import conv, dropout, norm, pool
from jitdigits.kernels.activations import ACTIVATIONS, Activation
from jitdigits.network.weights import Arrays

IS_TEXTBOOK = True  # so the engine looks for edits in this file, as it does in the kernels

Shape = tuple[int, ...]


class Shard(NamedTuple):
    """The arrays of the few images that go through the layers together."""

    x: np.ndarray  # (pixels, images), in 0..1
    labels: np.ndarray  # (images,)
    outputs: np.ndarray  # (images, classes)
    losses: np.ndarray  # (images,)
    W: Arrays
    b: Arrays
    statistics: dict[int, np.ndarray]  # of batch norm n
    buffer: Callable[[Hashable, int], np.ndarray]  # of zeros; the same one for the same key
    smoothing: np.ndarray = np.zeros(1)  # of the labels
    # The rest is empty in prediction, and the last two if the shard only goes forward.
    counter: np.ndarray = np.empty(0, np.int64)  # (1,), the state of dropout's random numbers
    measured: np.ndarray = np.empty(0)  # for batch norm n, how many shards it has averaged
    dW: Arrays = ()
    db: Arrays = ()

    @property
    def is_training(self) -> bool:
        return len(self.counter) > 0

    @property
    def needs_gradient(self) -> bool:
        return bool(self.dW)


class Layer:
    word: str  # as the layer list has it
    source: Shape  # of one image's x: channels, height, width
    target: Shape  # of its y
    weight_shape: Shape = ()  # of W, if it has one
    n: int  # how many layers with weights lie below it

    # `layer_list.connect` sets these.
    shard: Shard
    position: int  # in the list
    needs_dx: bool  # only if there are weights below it, or the image's gradient is wanted
    x: np.ndarray
    y: np.ndarray
    dx: np.ndarray
    dy: np.ndarray

    def forward(self) -> None:
        raise NotImplementedError

    def backward(self) -> None:
        """Adds to the gradients of its weights, and sets dx."""
        raise NotImplementedError

    @property
    def needs_dy(self) -> bool:
        return bool(self.weight_shape) or self.needs_dx

    def buffer(self, name: str, shape: Shape) -> np.ndarray:
        """A buffer for this layer alone, which is kept from the forward to the backward pass."""
        return self.shard.buffer((self.position, name, shape), math.prod(shape)).reshape(shape)


def by_channel(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(len(maps), -1)


class Convolution(Layer):
    def __init__(self, source: Shape, channels: int, size: int) -> None:
        self.source, self.target = source, (channels, source[1] - size + 1, source[2] - size + 1)
        self.weight_shape = channels, source[0], size, size

    def forward(self) -> None:
        W, b = self.shard.W[self.n], self.shard.b[self.n]
        conv.conv_forward(self.x, W, b, self.y)

    def backward(self) -> None:
        W, dW, db = self.shard.W[self.n], self.shard.dW[self.n], self.shard.db[self.n]
        conv.bias_gradient(by_channel(self.dy), db)
        conv.conv_weight_gradient(self.x, self.dy, dW)
        if self.needs_dx:
            conv.conv_input_gradient(W, self.dy, self.dx)


class Padding(Layer):
    """The zeros around a feature map that keep its height and width through a convolution."""

    def __init__(self, source: Shape, size: int) -> None:
        self.source, self.target = source, (source[0], source[1] + size - 1, source[2] + size - 1)
        self.margin = (size - 1) // 2

    def forward(self) -> None:
        conv.copy_window(self.x, 0, self.y, self.margin)

    def backward(self) -> None:
        conv.copy_window(self.dy, self.margin, self.dx, 0)


class Dense(Layer):
    """A 1x1 convolution of a 1x1 map, whose channels are all the values of x."""

    def __init__(self, source: Shape, outputs: int) -> None:
        self.source, self.target = source, (outputs, 1, 1)
        self.weight_shape = outputs, math.prod(source)

    def forward(self) -> None:
        W, b = self.shard.W[self.n].reshape(*self.weight_shape, 1, 1), self.shard.b[self.n]
        conv.conv_forward(self.x.reshape(W.shape[1], 1, 1, -1), W, b, self.y)

    def backward(self) -> None:
        W, dW, db = self.shard.W[self.n], self.shard.dW[self.n], self.shard.db[self.n]
        x, dz = self.x.reshape(W.shape[1], -1), by_channel(self.dy)
        conv.bias_gradient(dz, db)
        conv.dense_weight_gradient(x, dz, dW)
        if self.needs_dx:
            dx = self.dx.reshape(len(x), 1, 1, -1)
            conv.conv_input_gradient(W.reshape(*W.shape, 1, 1), self.dy, dx)


class MaxPool(Layer):
    def __init__(self, source: Shape, size: int) -> None:
        self.source, self.target = source, (source[0], source[1] // size, source[2] // size)
        self.size = size

    def forward(self) -> None:
        pool.max_pool(self.x, self.size, self.y)

    def backward(self) -> None:
        pool.max_pool_backward(self.x, self.size, self.y, self.dy, self.dx)


class MeanPool(MaxPool):
    def forward(self) -> None:
        pool.mean_pool(self.x, self.size, self.y)

    def backward(self) -> None:
        pool.mean_pool_backward(self.size, self.dy, self.dx)


class BatchNorm(Layer):
    def __init__(self, source: Shape) -> None:
        self.source = self.target = source
        self.weight_shape = source[:1]

    def forward(self) -> None:
        x, y, running = by_channel(self.x), by_channel(self.y), self.shard.statistics[self.n]
        scale, shift = self.shard.W[self.n], self.shard.b[self.n]
        if not self.shard.is_training:
            return norm.batch_norm(x, running, scale, shift, y)
        own = self.buffer("statistics", running.shape)
        norm.measure_channels(x, own, self.shard.measured[self.n :], running)
        norm.batch_norm(x, own, scale, shift, y)

    def backward(self) -> None:
        x, dy, dx = map(by_channel, (self.x, self.dy, self.dx))
        own, scale = self.buffer("statistics", (2, len(x))), self.shard.W[self.n]
        if not self.shard.is_training:  # the statistics are constants: dx = dy scale / deviation
            own[1] = self.shard.statistics[self.n][1]
            return norm.batch_norm(dy, own, scale, np.zeros_like(scale), dx)
        dscale, dshift = self.shard.dW[self.n], self.shard.db[self.n]
        norm.batch_norm_backward(x, own, scale, dy, dscale, dshift, dx)


class Dropout(Layer):
    def __init__(self, source: Shape, percent: float) -> None:
        self.source = self.target = source
        self.percent = np.array([percent], np.float64)

    def forward(self) -> None:
        if not self.shard.is_training:
            return conv.copy_window(self.x, 0, self.y, 0)
        mask = self.buffer("mask", (self.x.size,))
        dropout.draw_mask(self.percent, self.shard.counter, mask)
        dropout.multiply(mask, self.x.ravel(), self.y.ravel())

    def backward(self) -> None:
        if not self.shard.is_training:
            return conv.copy_window(self.dy, 0, self.dx, 0)
        mask = self.buffer("mask", (self.x.size,))
        dropout.multiply(mask, self.dy.ravel(), self.dx.ravel())


class ActivationLayer(Layer):
    def __init__(self, activation: Activation, source: Shape) -> None:
        self.source = self.target = source
        self.activate, self.activate_backward, self.reads_output = activation[:3]

    def forward(self) -> None:
        self.activate(self.x.ravel(), self.y.ravel())

    def backward(self) -> None:
        known = self.y if self.reads_output else self.x
        self.activate_backward(known.ravel(), self.dy.ravel(), self.dx.ravel())


def padded_convolution(source: Shape, channels: int, size: int) -> list[Layer]:
    padding = Padding(source, size)
    return [padding, Convolution(padding.target, channels, size)]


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
    **{name: partial(ActivationLayer, entry) for name, entry in ACTIVATIONS.items()},
}
