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

# Of the finder's loss.
WEIGHT_OF_NOTHING, WEIGHT_OF_MEASURES = 0.5, 0.25  # relative to the cross-entropy of a symbol
MEASURE_SPAN = 12  # a target of 0..1 is an output of -6..6
NEGLIGIBLE = 1e-9  # a smaller gradient is dropped before it becomes a denormal, which is slow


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


@kernel
def weigh_classes(labels: np.ndarray, class_weights: np.ndarray, dz: np.ndarray) -> None:
    """Multiply each image's gradient by the weight of its class."""
    for k, n in np.ndindex(dz.shape):
        dz[k, n] *= class_weights[max(labels[n], 0)]


@kernel
def cell_losses(z: np.ndarray, targets: np.ndarray, losses: np.ndarray, dz: np.ndarray) -> None:
    """The finder's loss, summed over the cells of each scene.

    z and dz are (classes + measures, cells, scenes). `targets` is (1 + measures, cells, scenes),
    in 0..1: the class / 255, then the measures. The last class is "nothing", and a cell with a
    class beyond it has no loss. The classes have a softmax with cross-entropy. Where there is
    something, each measure has Huber's loss: squared up to an error of 1, then linear.
    """
    measures = len(targets) - 1
    classes = len(z) - measures
    column, p = np.empty(classes, z.dtype), np.empty(classes, z.dtype)
    losses[:] = 0
    dz[:] = 0
    for cell, n in np.ndindex(z.shape[1:]):
        label = round(255 * targets[0, cell, n])
        if label >= classes:
            continue
        weight = WEIGHT_OF_NOTHING if label == classes - 1 else 1.0
        for k in range(classes):
            column[k] = z[k, cell, n]
        softmax(column, p)
        losses[n] += weight * cross_entropy(column, p, label)
        for k in range(classes):
            if k == label or p[k] > NEGLIGIBLE:
                dz[k, cell, n] = weight * (p[k] - (k == label))
        for k in range(measures if label < classes - 1 else 0):
            error = z[classes + k, cell, n] - MEASURE_SPAN * (targets[1 + k, cell, n] - 0.5)
            slope = min(max(error, -1), 1)
            losses[n] += WEIGHT_OF_MEASURES * slope * (error - slope / 2)
            dz[classes + k, cell, n] = WEIGHT_OF_MEASURES * slope
