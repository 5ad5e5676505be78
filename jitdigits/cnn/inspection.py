"""Looking inside a network: each layer's activations, and the gradient with respect to the image.

Any network with a `stack()` of layers takes these functions as its methods.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from jitdigits import engines
from jitdigits.cnn import layer_list
from jitdigits.cnn.layers import Activation, Layer
from jitdigits.errors import InputError
from jitdigits.inputs import arrays
from jitdigits.kernels.losses import sigmoid_losses, softmax_losses
from jitdigits.support.threads import pieces
from jitdigits.training import augmentation
from jitdigits.training.workspace import SHARD, Shard, Workspace


def activations(network: Any, X: Any) -> list[np.ndarray]:
    """What each activation function puts out, and last the scores.

    Each array is (n, units), or (n, channels, height, width) after a convolution.
    """
    images, parts = network.prepare(X), []
    for layers, shard, n in _passes(network, images, None):
        maps = [np.moveaxis(x.y, 3, 0)[:n].copy() for x in layers if isinstance(x, Activation)]
        hidden = [a[:, :, 0, 0] if a.shape[2:] == (1, 1) else a for a in maps]
        parts.append([*hidden, shard.outputs[:n].copy()])
    return list(map(np.concatenate, zip(*parts, strict=True)))


def input_gradient(network: Any, X: Any, y: Any) -> np.ndarray:
    """The gradient of each image's loss with respect to its pixels, counted from 0 to 1.

    It has the shape of grey `X`. With `deskew`, each image's centre and slant count as constants.
    """
    images = network.checked_images(X)
    targets = arrays.class_numbers(network.classes_, arrays.as_labels(np.ravel(y), len(images)))
    if targets.min() < 0:
        raise InputError(f"the model has no class {np.ravel(y)[targets.argmin()]}")
    passes = _passes(network, network.deskewed(images), targets)
    gradient = np.concatenate([np.moveaxis(x[0].dx[0], 2, 0)[:n].copy() for x, _, n in passes])
    if network.settings_["deskew"]:
        gradient = augmentation.deskew_backward(images, gradient, network.paper_)
    return gradient.reshape(np.shape(X)) if gradient.size == np.size(X) else gradient


def _passes(
    network: Any, images: np.ndarray, targets: np.ndarray | None
) -> Iterator[tuple[list[Layer], Shard, int]]:
    """Take each shard forward and, given targets, backward. Yields how many images it holds."""
    stack = network.stack()
    described = layer_list.network(network, stack, step=None)
    space = Workspace(described, SHARD)
    size = min(SHARD, described.largest_shard())
    shard = space.shard(size, network.W, network.b, described.memory.statistics)
    if targets is not None:  # the weights' gradients are made on the way, and not used
        dW, db = (tuple(map(np.zeros_like, part)) for part in (network.W, network.b))
        shard = shard._replace(dW=dW, db=db)

    layers = layer_list.connect(stack, shard)
    calls = [call for layer in layers for call in layer.forward()]
    z, dz = layers[-1].y[:, 0, 0], layers[-1].dy[:, 0, 0]
    loss = softmax_losses if layer_list.output_of(network) == "softmax" else sigmoid_losses
    no_smoothing = np.zeros(1, np.float32)
    calls.append(partial(loss, z, shard.labels, no_smoothing, shard.outputs, shard.losses, dz))
    for layer in reversed(layers) if targets is not None else []:
        layer.needs_dx = True
        calls += layer.backward()
    if network.settings_["engine"] == "tuned":
        calls = engines.tuned_calls(calls)

    for part in pieces(len(images), size):
        n = part.stop - part.start
        shard.x[:, :n] = arrays.as_rows(images[part]).T / np.float32(255)
        shard.labels[:n] = 0 if targets is None else targets[part]
        for call in calls:
            call()
        yield layers, shard, n
