"""The textbook: a multilayer perceptron and its SGD step, in plain loops. Start reading here.

Layer l computes z[l] = W[l] a[l-1] + b[l]. Then a[l] is relu(z[l]), or softmax(z[l]) in the last
layer. A name that starts with d is the gradient of the loss: dz = dL/dz. Kernels write their result
into their last argument. docs/mathematics.md derives the equations.

Both engines run this file. The tuned one replaces `matvec` and `sgd_update` in the first layer
only.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel

Layers = tuple[np.ndarray, ...]  # one array for each layer
Work = tuple[Layers, Layers, Layers, Layers]  # room for z, a, dz and da

ZERO = np.float32(0)  # a bare 0.0 would turn float32 sums into float64
NEGLIGIBLE = 1e-20  # smaller probabilities become 0: near 1e-38, processors slow down a hundredfold


@kernel
def matvec(W: np.ndarray, x: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b"""
    for j in range(len(z)):
        total = b[j]
        for i in range(len(x)):
            total += W[j, i] * x[i]
        z[j] = total


@kernel
def matvec_backward(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    """dx = Wᵀ dz"""
    for i in range(len(dx)):
        dx[i] = 0
    for j in range(len(dz)):
        gradient = dz[j]
        for i in range(len(dx)):
            dx[i] += W[j, i] * gradient


@kernel
def relu(z: np.ndarray, a: np.ndarray) -> None:
    """a = max(z, 0)"""
    for j in range(len(z)):
        a[j] = max(z[j], ZERO)


@kernel
def relu_backward(z: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da where z > 0, else 0"""
    for j in range(len(z)):
        gradient = da[j]
        dz[j] = gradient if z[j] > 0 else ZERO


@kernel
def largest(z: np.ndarray) -> float:
    top = z[0]
    for k in range(len(z)):
        top = max(top, z[k])
    return top


@kernel
def softmax(z: np.ndarray, p: np.ndarray) -> None:
    """p = exp(z) / Σ exp(z). Subtracting max(z) first changes nothing, and exp cannot overflow."""
    top, total = largest(z), ZERO
    for k in range(len(z)):
        p[k] = np.exp(z[k] - top)
        total += p[k]
    for k in range(len(z)):
        p[k] = ZERO if p[k] < NEGLIGIBLE else p[k] / total


@kernel
def cross_entropy(z: np.ndarray, p: np.ndarray, label: int) -> float:
    """L = -log p[label], where p = softmax(z)."""
    if p[label] > 0:
        return ZERO - np.log(p[label])
    return largest(z) - z[label] - np.log(largest(p))  # the same, when p[label] has underflowed


@kernel
def softmax_cross_entropy_backward(p: np.ndarray, label: int, dz: np.ndarray) -> None:
    """dz = p - onehot(label)"""
    for k in range(len(p)):
        dz[k] = p[k]
    dz[label] -= 1


@kernel
def sgd_update(W: np.ndarray, b: np.ndarray, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    """W -= lr dz xᵀ and b -= lr dz"""
    for j in range(len(dz)):
        step = lr * dz[j]
        b[j] -= step
        for i in range(len(x)):
            W[j, i] -= step * x[i]


@kernel
def forward_from_first(W: Layers, b: Layers, z: Layers, a: Layers) -> None:
    """Given z[0], compute everything above it. The probabilities end up in a[-1]."""
    for layer in range(1, len(W)):
        relu(z[layer - 1], a[layer - 1])
        matvec(W[layer], a[layer - 1], b[layer], z[layer])
    softmax(z[-1], a[-1])


@kernel
def backward_to_first(W: Layers, b: Layers, work: Work, label: int, lr: float) -> None:
    """Update every layer but the first, and leave the first one's gradient in dz[0]."""
    z, a, dz, da = work
    softmax_cross_entropy_backward(a[-1], label, dz[-1])
    for layer in range(len(W) - 1, 0, -1):
        matvec_backward(W[layer], dz[layer], da[layer - 1])  # before W[layer] changes
        relu_backward(z[layer - 1], da[layer - 1], dz[layer - 1])
        sgd_update(W[layer], b[layer], a[layer - 1], dz[layer], lr)


@kernel
def sgd_step(
    W: Layers, b: Layers, work: Work, x: np.ndarray, label: int, lr: float, skip_below: float
) -> float:
    """Learn from one sample. Returns its loss before the step. In `classic`, `skip_below` is 0."""
    z, a, dz, _ = work
    matvec(W[0], x, b[0], z[0])
    forward_from_first(W, b, z, a)
    loss = cross_entropy(z[-1], a[-1], label)
    if loss >= skip_below:
        backward_to_first(W, b, work, label, lr)
        sgd_update(W[0], b[0], x, dz[0], lr)
    return loss


@kernel
def train_plain(
    W: Layers,
    b: Layers,
    work: Work,
    xs: np.ndarray,
    labels: np.ndarray,
    rates: np.ndarray,
    skip_below: float,
) -> float:
    """One SGD step for each row of `xs`. Returns the sum of the losses."""
    total = 0.0
    for s in range(len(labels)):
        total += sgd_step(W, b, work, xs[s], labels[s], rates[s], skip_below)
    return total
