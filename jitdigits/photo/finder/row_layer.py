"""The layer that lets the finder see a whole word: a dilated convolution along each row."""

import numpy as np

from jitdigits.jit.compiler import kernel
from jitdigits.kernels import conv
from jitdigits.network.layers import Layer, Shape, by_channel


@kernel
def copy_columns(source: np.ndarray, first: int, target: np.ndarray, place: int) -> None:
    """target[:, :, place:] = source[:, :, first:], for as many columns as the narrower has."""
    width = min(source.shape[2], target.shape[2])
    for c, y in np.ndindex(source.shape[:2]):
        old, new = conv.strip(source, c, y, first, width), conv.strip(target, c, y, place, width)
        for k in range(len(old)):
            new[k] = old[k]


class RowConvolution(Layer):
    """Each cell sees itself and the cells `step` columns to its left and right, or zeros."""

    def __init__(self, source: Shape, channels: int, step: int) -> None:
        self.source, self.target, self.step = source, (channels, *source[1:]), step
        self.weight_shape = channels, source[0], 1, 3

    def padded(self, name: str) -> np.ndarray:
        channels, height, width, images = self.x.shape
        return self.buffer(name, (channels, height, width + 2 * self.step, images))

    def folded(self, maps: np.ndarray) -> np.ndarray:
        """Seen with `step` columns as one, so that an ordinary convolution takes that step."""
        return maps.reshape(*maps.shape[:2], maps.shape[2] // self.step, -1)

    def forward(self) -> None:
        W, b, x = self.shard.W[self.n], self.shard.b[self.n], self.padded("x")
        copy_columns(self.x, 0, x, self.step)
        conv.conv_forward(self.folded(x), W, b, self.folded(self.y))

    def backward(self) -> None:
        W, dW, db = self.shard.W[self.n], self.shard.dW[self.n], self.shard.db[self.n]
        x, dx, dy = self.padded("x"), self.padded("dx"), self.folded(self.dy)
        conv.bias_gradient(by_channel(self.dy), db)
        conv.conv_weight_gradient(self.folded(x), dy, dW)
        conv.conv_input_gradient(W, dy, self.folded(dx))
        copy_columns(dx, self.step, self.dx, 0)
