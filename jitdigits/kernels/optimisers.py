"""The step that follows a mini-batch. w holds weights, and g the mean gradient of the loss.

`batch` is an array of one record, with the learning rate and the other numbers of this step.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel

ZERO, ONE = np.float32(0), np.float32(1)
BETA1, BETA2, EPSILON = np.float32(0.9), np.float32(0.99), np.float32(1e-8)  # of Adam
TINY = np.float32(1e-18)  # keeps the averages clear of the slow numbers near 1e-38


@kernel
def take_mean(batch: np.ndarray, sums: np.ndarray, first: int, g: np.ndarray) -> None:
    """g = Σ over rows of sums[row, first:] / the batch's size. Clears the sums for the next."""
    share = np.float32(1 / batch[0]["size"])
    for i in range(len(g)):
        g[i] = 0
    for row in range(len(sums)):
        part = sums[row, first:]
        for i in range(len(g)):
            g[i] += share * part[i]
            part[i] = 0


@kernel
def sgd(
    batch: np.ndarray, g: np.ndarray, v: np.ndarray, _unused: np.ndarray, w: np.ndarray
) -> None:
    """v = momentum v + g, then w -= lr (v + decay w). With no momentum, v is g."""
    lr, momentum, decay = batch[0]["lr"], batch[0]["momentum"], batch[0]["decay"]
    for i in range(len(w)):
        velocity = momentum * v[i] + g[i]
        v[i] = ZERO if abs(velocity) < TINY else velocity
        w[i] -= lr * (velocity + decay * w[i])


@kernel
def adam(batch: np.ndarray, g: np.ndarray, m: np.ndarray, v: np.ndarray, w: np.ndarray) -> None:
    """m and v are running averages of g and g², and w -= lr (m / sqrt(v) + decay w).

    Both averages start at 0, so the early steps scale them up.
    """
    lr, decay, step = batch[0]["lr"], batch[0]["decay"], float(batch[0]["step"])
    beta1 = batch[0]["momentum"] if batch[0]["momentum"] > 0 else BETA1
    m_scale = np.float32(1 / (1 - float(beta1) ** step))
    v_scale = np.float32(1 / (1 - float(BETA2) ** step))
    for i in range(len(w)):
        mean = beta1 * m[i] + (ONE - beta1) * g[i]
        square = max(BETA2 * v[i] + (ONE - BETA2) * g[i] * g[i], TINY)
        m[i], v[i] = ZERO if abs(mean) < TINY else mean, square
        w[i] -= lr * (m_scale * mean / (np.sqrt(v_scale * square) + EPSILON) + decay * w[i])
