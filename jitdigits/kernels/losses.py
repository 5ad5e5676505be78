"""Squared error, and the outputs and losses of a whole shard of images.

For a shard, z and dz are (classes, images), `outputs` is (images, classes), and `losses` is
(images,). With label smoothing ε = smoothing[0], the target is t = (1 - ε) onehot + ε / classes.
An image that only fills up the shard has the label FILLER, and gets no gradient.
"""

import numpy as np

from jitdigits.kernels.activations import sigmoid, sigmoid_backward
from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import cross_entropy, softmax, softmax_cross_entropy_backward

FILLER = -1


@kernel
def squared_error(o: np.ndarray, label: int, smoothing: float, do: np.ndarray) -> float:
    """Returns L = ½ Σ (o - t)², and sets do = o - t."""
    loss = 0.0
    for k in range(len(o)):
        do[k] = o[k] - ((1 - smoothing) * (k == label) + smoothing / len(o))
        loss += 0.5 * do[k] * do[k]
    return loss


@kernel
def sigmoid_losses(
    z: np.ndarray,
    labels: np.ndarray,
    smoothing: np.ndarray,
    outputs: np.ndarray,
    losses: np.ndarray,
    dz: np.ndarray,
) -> None:
    """o = sigmoid(z), L = ½ Σ (o - t)², dz = (o - t) o (1 - o)"""
    classes, images = z.shape
    column = np.empty(classes, z.dtype)  # one image's z, and then its dz
    for n in range(images):
        for k in range(classes):
            column[k] = z[k, n]
        sigmoid(column, outputs[n])
        losses[n] = squared_error(outputs[n], labels[n], smoothing[0], column)
        sigmoid_backward(outputs[n], column, column)
        for k in range(classes):
            dz[k, n] = 0 if labels[n] == FILLER else column[k]


@kernel
def softmax_losses(
    z: np.ndarray,
    labels: np.ndarray,
    smoothing: np.ndarray,
    outputs: np.ndarray,
    losses: np.ndarray,
    dz: np.ndarray,
) -> None:
    """p = softmax(z), L = -Σ t log p = -log p[label] + ε (z[label] - mean z), dz = p - t"""
    classes, images = z.shape
    column = np.empty(classes, z.dtype)  # one image's z, and then its dz
    for n in range(images):
        label, mean = max(labels[n], 0), 0.0
        for k in range(classes):
            column[k] = z[k, n]
            mean += z[k, n] / classes
        softmax(column, outputs[n])
        losses[n] = cross_entropy(column, outputs[n], label) + smoothing[0] * (z[label, n] - mean)
        softmax_cross_entropy_backward(outputs[n], label, column)
        column[label] += smoothing[0]
        for k in range(classes):
            dz[k, n] = 0 if labels[n] == FILLER else column[k] - smoothing[0] / classes
