"""The losses, each with the function that turns the last layer's z into the outputs o.

Softmax and cross-entropy are in dense.py, and the table of all is at the end. The target is
t = onehot(label). Label smoothing moves it by `smoothing_shift`, to (1 - ε) t + ε / classes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from jitdigits.kernels.activations import ONE, sigmoid
from jitdigits.kernels.dense import cross_entropy, softmax, softmax_cross_entropy_backward

FILLER = -1  # the label of an image that only fills up a shard, and gets no gradient


@njit
def squared_error(z: np.ndarray, o: np.ndarray, label: int) -> float:
    """L = ½ Σ (o - t)²"""
    loss = 0.0
    for k in range(len(o)):
        error = o[k] - (k == label)
        loss += 0.5 * error * error
    return loss


@njit
def sigmoid_squared_error_backward(o: np.ndarray, label: int, dz: np.ndarray) -> None:
    """dz = (o - t) o (1 - o), where o = sigmoid(z)."""
    for k in range(len(o)):
        dz[k] = (o[k] - np.float32(k == label)) * o[k] * (ONE - o[k])


@njit
def smoothing_shift(k: int, label: int, classes: int, epsilon: float) -> float:
    return epsilon / classes - epsilon * (k == label)


@njit
def smooth_cross_entropy(
    z: np.ndarray, p: np.ndarray, label: int, epsilon: float, dz: np.ndarray
) -> float:
    """L = -Σ t log p gains -Σ shift z, and dz = p - t loses the shift."""
    gain = 0.0
    for k in range(len(p)):
        shift = smoothing_shift(k, label, len(p), epsilon)
        gain -= shift * z[k]
        dz[k] -= shift
    return gain


@njit
def smooth_squared_error(
    z: np.ndarray, o: np.ndarray, label: int, epsilon: float, dz: np.ndarray
) -> float:
    """Each error o - t loses its shift."""
    gain = 0.0
    for k in range(len(o)):
        shift = smoothing_shift(k, label, len(o), epsilon)
        gain += shift * (shift / 2 - (o[k] - (k == label)))
        dz[k] -= shift * o[k] * (1 - o[k])
    return gain


def entropy(t: np.ndarray) -> float:
    """-Σ t log t: the cross-entropy of a perfect answer."""
    return float(-(t[t > 0] * np.log(t[t > 0])).sum())


@njit
def shard_losses(
    z: np.ndarray, labels: np.ndarray, outputs: np.ndarray, losses: np.ndarray, dz: np.ndarray
) -> None:
    """For several images. z and dz are (classes, images), and `outputs` is (images, classes)."""
    for n in range(len(labels)):
        label = max(labels[n], 0)
        softmax(z[:, n], outputs[n])  # these three, or those of another --loss
        losses[n] = cross_entropy(z[:, n], outputs[n], label)
        softmax_cross_entropy_backward(outputs[n], label, dz[:, n])


@njit
def smooth_labels(
    epsilon: np.ndarray,
    z: np.ndarray,
    labels: np.ndarray,
    outputs: np.ndarray,
    losses: np.ndarray,
    dz: np.ndarray,
) -> None:
    for n in range(len(labels)):
        label = max(labels[n], 0)
        losses[n] += smooth_cross_entropy(z[:, n], outputs[n], label, epsilon[0], dz[:, n])


@njit
def ignore_filler(labels: np.ndarray, dz: np.ndarray) -> None:
    for n in range(len(labels)):
        if labels[n] == FILLER:
            for k in range(len(dz)):
                dz[k, n] = 0


class Loss(NamedTuple):
    output: Callable  # (z, o). The largest output is the answer
    value: Callable  # (z, o, label), which returns L
    backward: Callable  # (o, label, dz)
    onnx: str | None = None  # the operator that computes `output`, for --onnx
    smooth: Callable | None = None  # for --label-smoothing: corrects dz, and returns what L gains
    least: Callable[[np.ndarray], float] | None = None  # L at o = a smoothed t, unless that is 0


# The names for --loss.
LOSSES = {
    "cross-entropy": Loss(
        softmax,
        cross_entropy,
        softmax_cross_entropy_backward,
        onnx="Softmax",
        smooth=smooth_cross_entropy,
        least=entropy,
    ),
    "squared": Loss(
        sigmoid,
        squared_error,
        sigmoid_squared_error_backward,
        onnx="Sigmoid",
        smooth=smooth_squared_error,
    ),
}
