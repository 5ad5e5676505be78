"""The step that follows a mini-batch. w holds weights, and g is the mean gradient of the loss.

`batch` is an array of one record, with the learning rate and the other numbers of this step.
`total` is the gradient summed over the batch. Each optimiser clears it for the next one.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel

ZERO, ONE = np.float32(0), np.float32(1)
BETA1, BETA2, EPSILON = np.float32(0.9), np.float32(0.99), np.float32(1e-8)  # of Adam
TINY = np.float32(1e-18)  # keeps decaying values from becoming denormals, which are slow


@kernel
def flushed(value: float) -> float:
    return ZERO if abs(value) < TINY else value  # type: ignore[return-value]


@kernel
def gather(sums: np.ndarray, first: int, total: np.ndarray) -> None:
    """total += Σ over rows of sums[row, first:]. Clears those sums for the next batch."""
    for row in range(len(sums)):
        part = sums[row, first:]
        for i in range(len(total)):
            total[i] += part[i]
            part[i] = 0


@kernel
def sgd(batch: np.ndarray, total: np.ndarray, v: np.ndarray, _: np.ndarray, w: np.ndarray) -> None:
    """w -= lr (g + decay w)"""
    lr, decay, share = batch[0]["lr"], batch[0]["decay"], np.float32(1 / batch[0]["size"])
    for i in range(len(w)):
        g, total[i] = share * total[i], 0
        w[i] = flushed(w[i] - lr * (g + decay * w[i]))


@kernel
def sgd_with_momentum(
    batch: np.ndarray, total: np.ndarray, v: np.ndarray, _: np.ndarray, w: np.ndarray
) -> None:
    """v = momentum v + g, then w -= lr (v + decay w)"""
    lr, decay, share = batch[0]["lr"], batch[0]["decay"], np.float32(1 / batch[0]["size"])
    momentum = batch[0]["momentum"]
    for i in range(len(w)):
        g, total[i] = share * total[i], 0
        v[i] = velocity = flushed(momentum * v[i] + g)
        w[i] = flushed(w[i] - lr * (velocity + decay * w[i]))


@kernel
def adam(batch: np.ndarray, total: np.ndarray, m: np.ndarray, v: np.ndarray, w: np.ndarray) -> None:
    """m and v are running averages of g and g², and w -= lr (m / sqrt(v) + decay w).

    Both averages start at 0, so the early steps scale them up.
    """
    lr, decay, step = batch[0]["lr"], batch[0]["decay"], float(batch[0]["step"])
    beta1 = batch[0]["momentum"] if batch[0]["momentum"] > 0 else BETA1
    m_scale = np.float32(1 / (1 - float(beta1) ** step))
    v_scale = np.float32(1 / (1 - float(BETA2) ** step))
    share = np.float32(1 / batch[0]["size"])
    for i in range(len(w)):
        g, total[i] = share * total[i], 0
        m[i] = mean = flushed(beta1 * m[i] + (ONE - beta1) * g)
        v[i] = square = max(BETA2 * v[i] + (ONE - BETA2) * g * g, TINY)
        direction = m_scale * mean / (np.sqrt(v_scale * square) + EPSILON)
        w[i] = flushed(w[i] - lr * (direction + decay * w[i]))
