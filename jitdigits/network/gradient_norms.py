"""The length of each image's own gradient, layer by layer, which shows where gradients vanish."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jitdigits.kernels.norm import EPSILON
from jitdigits.network.layers import BatchNorm, Convolution, Dense, Layer
from jitdigits.network.weights import lengths


def of_layer(layer: Layer) -> np.ndarray:
    """|dL/dW| for each image of a shard that has gone forward and backward."""
    x, dy = (np.moveaxis(maps, 3, 0).copy() for maps in (layer.x, layer.dy))  # images first
    images, channels = dy.shape[:2]
    if isinstance(layer, Dense):
        return lengths(dy) * lengths(x)
    if isinstance(layer, Convolution):
        windows = sliding_window_view(x, dy.shape[2:], axis=(2, 3))  # one for each weight
        windows = windows.reshape(images, -1, dy[0, 0].size)
        return lengths(windows @ dy.reshape(images, channels, -1).mT)
    if isinstance(layer, BatchNorm):
        mean, variance = layer.shard.statistics[layer.n][:, :, None, None]
        return lengths((dy * (x - mean) / np.sqrt(variance + EPSILON)).sum(axis=(2, 3)))
    return np.full(images, np.nan)  # a new kind of layer: the record then has no norms
