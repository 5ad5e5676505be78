"""A list of layers, run forward and backward, and the optimisers' steps."""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import (
    ZERO,
    cross_entropy,
    relu,
    relu_backward,
    softmax,
    softmax_cross_entropy_backward,
)
from jitdigits.kernels.exponential import ONE, sigmoid, sigmoid_backward, squared_error
from jitdigits.kernels.layers import conv_backward, conv_forward, pool_backward, pool_forward

CONV, MAX_POOL, MEAN_POOL, RELU, SIGMOID = range(5)
BETA1, BETA2, EPSILON = np.float32(0.9), np.float32(0.99), np.float32(1e-8)  # of Adam
TINY = np.float32(1e-18)  # keeps Adam's averages clear of the slow numbers near 1e-38

# The layer records; their tables; the first dense layer's position; classes; whether they end in
# softmax.
Plan = tuple[np.ndarray, np.ndarray, int, int, bool]


@kernel
def layers_forward(
    layers: np.ndarray, tables: np.ndarray, weights: np.ndarray, a: np.ndarray
) -> None:
    for i in range(len(layers)):
        layer = layers[i]
        if layer.kind == CONV:
            conv_forward(layer, tables, weights, a)
        elif layer.kind in (MAX_POOL, MEAN_POOL):
            pool_forward(layer, tables, layer.kind == MAX_POOL, a)
        else:
            for s in range(len(a)):
                x, y = a[s, layer.source : layer.target], a[s, layer.target : layer.end]
                if layer.kind == RELU:
                    relu(x, y)
                else:
                    sigmoid(x, ONE, y)


@kernel
def layers_backward(
    layers: np.ndarray,
    tables: np.ndarray,
    transposed: np.ndarray,
    a: np.ndarray,
    da: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for i in range(len(layers) - 1, -1, -1):
        layer = layers[i]
        if layer.kind == CONV:
            conv_backward(layer, tables, transposed, a, da, gradient)
        elif layer.kind in (MAX_POOL, MEAN_POOL):
            pool_backward(layer, tables, layer.kind == MAX_POOL, a, da)
        else:
            for s in range(len(a)):
                x, y = a[s, layer.source : layer.target], a[s, layer.target : layer.end]
                dx, dy = da[s, layer.source : layer.target], da[s, layer.target : layer.end]
                if layer.kind == RELU:
                    relu_backward(x, dy, dx)
                else:
                    sigmoid_backward(y, dy, dx)


@kernel
def forward(
    plan: Plan, weights: np.ndarray, images: np.ndarray, a: np.ndarray, outputs: np.ndarray
) -> None:
    """outputs[s] = the network's answer to images[s]. Every map on the way is left in a[s].

    Images go through the convolutions one by one, so that their maps stay in the cache, and then
    through the dense layers together, so that those weights do.
    """
    layers, tables, first_dense, classes, is_softmax = plan
    n, channels = len(images), layers[0].in_channels
    for s in range(n):
        for i in range(images.shape[1]):
            a[s, np.uint64(i * channels)] = np.float32(images[s, i]) / np.float32(255)
    for s in range(n + 1):
        some, rows = (
            (layers[:first_dense], a[s : s + 1]) if s < n else (layers[first_dense:], a[:n])
        )
        layers_forward(some, tables, weights, rows)
    for s in range(n):
        z = a[s, layers[-1].target : layers[-1].target + classes]
        if is_softmax:
            softmax(z, outputs[s])
        else:
            sigmoid(z, ONE, outputs[s])


@kernel
def backward(
    plan: Plan,
    transposed: np.ndarray,
    outputs: np.ndarray,
    labels: np.ndarray,
    skip_below: float,
    a: np.ndarray,
    da: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """After `forward`: add the gradient of each image's loss to `gradient`.

    Returns the sum of the losses.
    """
    layers, tables, first_dense, classes, is_softmax = plan
    logits = slice(layers[-1].target, layers[-1].target + classes)
    total, n = 0.0, 0  # the n images that take part move to the front of `a`
    for s in range(len(labels)):
        dz = da[n, logits]
        if is_softmax:
            loss = float(cross_entropy(a[s, logits], outputs[s], labels[s]))
            softmax_cross_entropy_backward(outputs[s], labels[s], dz)
        else:
            loss = squared_error(outputs[s], labels[s], dz)
            sigmoid_backward(outputs[s], dz, dz)
        total += loss
        if loss >= skip_below:
            for i in range(a.shape[1] if n < s else 0):
                a[n, i] = a[s, i]
            n += 1
    for s in range(n, -1, -1):
        some, rows = (
            (layers[first_dense:], slice(0, n))
            if s == n
            else (layers[:first_dense], slice(s, s + 1))
        )
        layers_backward(some, tables, transposed, a[rows], da[rows], gradient)
    return total


@kernel
def take_mean(gradients: np.ndarray, batch: int, mean: np.ndarray) -> None:
    """mean = the sum of the shards' gradients over the batch size.

    Clears them for the next batch.
    """
    mean[:] = 0
    for shard in range(len(gradients)):
        for i in range(len(mean)):
            mean[i] += gradients[shard, i] * np.float32(1 / batch)
            gradients[shard, i] = 0


@kernel
def sgd(w: np.ndarray, g: np.ndarray, lr: float, decay: float) -> None:
    for i in range(len(w)):
        w[i] -= lr * (g[i] + decay * w[i])


@kernel
def adam(
    w: np.ndarray, g: np.ndarray, lr: float, decay: float, step: int, m: np.ndarray, v: np.ndarray
) -> None:
    """m and v average g and g².

    The weight moves by lr m / sqrt(v), each corrected for starting at 0.
    """
    m_scale, v_scale = (
        np.float32(1 / (1 - float(BETA1) ** step)),
        np.float32(1 / (1 - float(BETA2) ** step)),
    )
    for i in range(len(w)):
        mean = BETA1 * m[i] + (ONE - BETA1) * g[i]
        m[i] = mean if abs(mean) > TINY else ZERO
        v[i] = max(BETA2 * v[i] + (ONE - BETA2) * g[i] * g[i], TINY)
        w[i] -= lr * (m_scale * m[i] / (np.sqrt(v_scale * v[i]) + EPSILON) + decay * w[i])


@kernel
def transpose(layers: np.ndarray, weights: np.ndarray, transposed: np.ndarray) -> None:
    """The backward pass reads each W map by map, so it gets a copy in that order."""
    for i in range(len(layers)):
        layer = layers[i]
        if layer.kind == CONV and layer.source > 0:
            W, copy, maps = (
                weights[layer.weights :],
                transposed[layer.weights :],
                layer.out_channels,
            )
            rows = (layer.bias - layer.weights) // maps
            for row in range(0, rows, 8):
                for c in range(maps):
                    for k in range(8):
                        copy[np.uint64(c * rows + row + k)] = W[np.uint64((row + k) * maps + c)]
