"""The equations of a multilayer perceptron, one kernel each. mlp_mnist.py calls them.

A layer computes z = W x + b, and then a = relu(z), or softmax(z) if it is the last. A name that
starts with d is the gradient of the loss: dz = dL/dz. Kernels write their result into their last
argument. docs/mathematics.md derives the equations.
"""

import numpy as np
from numba import njit

ZERO = np.float32(0)  # a bare 0.0 would turn float32 sums into float64
NEGLIGIBLE = 1e-20  # smaller probabilities become 0: near 1e-38, processors slow down a hundredfold


@njit
def scaled_pixels(images: np.ndarray, order: np.ndarray, s: int, x: np.ndarray) -> None:
    """x = the image whose turn it is, with its bytes scaled to 0..1"""
    for i in range(images.shape[1]):
        x[i] = images[order[s], i] / np.float32(255)


@njit
def matvec(W: np.ndarray, x: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b"""
    assert W.shape == (len(z), len(x)) and len(b) == len(z)
    for j in range(len(z)):
        total = b[j]
        for i in range(len(x)):
            total += W[j, i] * x[i]
        z[j] = total


@njit
def matvec_backward(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    """dx = Wᵀ dz"""
    assert W.shape == (len(dz), len(dx))
    for i in range(len(dx)):
        dx[i] = 0
    for j in range(len(dz)):
        gradient = dz[j]
        for i in range(len(dx)):
            dx[i] += W[j, i] * gradient


@njit
def relu(z: np.ndarray, a: np.ndarray) -> None:
    """a = max(z, 0)"""
    for j in range(len(z)):
        a[j] = max(z[j], ZERO)


@njit
def relu_backward(z: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da where z > 0, else 0"""
    for j in range(len(z)):
        gradient = da[j]
        dz[j] = gradient if z[j] > 0 else ZERO


@njit
def largest(z: np.ndarray) -> float:
    top = z[0]
    for k in range(len(z)):
        top = max(top, z[k])
    return top


@njit
def argmax(z: np.ndarray) -> int:
    """The first k at which z is largest."""
    best = 0
    for k in range(len(z)):
        best = k if z[k] > z[best] else best
    return best


@njit
def softmax(z: np.ndarray, p: np.ndarray) -> None:
    """p = exp(z) / Σ exp(z). Subtracting max(z) first changes nothing, and exp cannot overflow."""
    top, total = largest(z), ZERO
    for k in range(len(z)):
        p[k] = np.exp(z[k] - top)
        total += p[k]
    for k in range(len(z)):
        p[k] = ZERO if p[k] < NEGLIGIBLE else p[k] / total


@njit
def cross_entropy(z: np.ndarray, p: np.ndarray, label: int) -> float:
    """L = -log p[label], where p = softmax(z)."""
    if p[label] > 0:
        return ZERO - np.log(p[label])
    return largest(z) - z[label] - np.log(largest(p))  # the same, when p[label] has underflowed


@njit
def softmax_cross_entropy_backward(p: np.ndarray, label: int, dz: np.ndarray) -> None:
    """dz = p - onehot(label)"""
    for k in range(len(p)):
        dz[k] = p[k]
    dz[label] -= 1


@njit
def sgd_update(W: np.ndarray, b: np.ndarray, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz"""
    assert W.shape == (len(dz), len(x)) and len(b) == len(dz)
    for j in range(len(dz)):
        step = lr * dz[j]
        b[j] -= step
        for i in range(len(x)):
            W[j, i] -= step * x[i]
