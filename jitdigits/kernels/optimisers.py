"""The step that follows a batch, and the optimisers. Their table is at the end.

An optimiser turns the mean gradient g of one weight into the direction in which that weight falls.
It keeps what it remembers of weight i in state[0, i], state[1, i], ..., which start at 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

ZERO, ONE = np.float32(0), np.float32(1)
BETA1, BETA2, EPSILON = np.float32(0.9), np.float32(0.99), np.float32(1e-8)  # of Adam
TINY = np.float32(1e-18)  # keeps decaying values from becoming denormals, which are slow

# What the kernels know of a batch. Its mean gradient is `scale` times what its images add up to.
BATCH = np.dtype(
    [(name, "i8") for name in ("first", "size", "t")]
    + [(name, "f4") for name in ("lr", "momentum", "decay", "scale")]
)


@njit
def flushed(value: float) -> float:
    return ZERO if abs(value) < TINY else value  # type: ignore[return-value]


@njit
def descend(
    batch: np.ndarray, first: int, end: int, sums: np.ndarray, state: np.ndarray, w: np.ndarray
) -> None:
    """w -= lr (direction + decay w), for the weights and biases w[first:end].

    batch[0] is a record with the numbers of this step. `sums` is cleared for the next batch.
    """
    lr, decay, momentum = batch[0]["lr"], batch[0]["decay"], batch[0]["momentum"]
    scale, t = batch[0]["scale"], batch[0]["t"]
    for i in range(np.uint64(first), np.uint64(end)):
        g = scale * sums[i]
        sums[i] = 0
        direction = sgd(g, state, i, momentum, t)  # or another --optimizer
        w[i] = flushed(w[i] - lr * (direction + decay * w[i]))


@njit
def sgd(g: float, state: np.ndarray, i: int, momentum: float, t: int) -> float:
    """g itself or, with momentum, the velocity v = momentum v + g."""
    if momentum == 0:
        return g
    state[0, i] = v = flushed(momentum * state[0, i] + g)
    return v


@njit
def adam(g: float, state: np.ndarray, i: int, momentum: float, t: int) -> float:
    """m / sqrt(v), where m and v are running averages of g and g².

    Both start at 0, so the early steps scale them up.
    """
    beta1 = momentum if momentum > 0 else BETA1
    m_scale = np.float32(1 / (1 - float(beta1) ** float(t)))
    v_scale = np.float32(1 / (1 - float(BETA2) ** float(t)))
    state[0, i] = m = flushed(beta1 * state[0, i] + (ONE - beta1) * g)
    state[1, i] = v = max(BETA2 * state[1, i] + (ONE - BETA2) * g * g, TINY)
    return m_scale * m / (np.sqrt(v_scale * v) + EPSILON)


class Optimiser(NamedTuple):
    direction: Callable  # (g, state, i, momentum, t), where t counts the steps from 1
    rows: int  # of its state
    saved_as: str = "optimiser_state"  # its state's key in the model file


# The names for --optimizer.
OPTIMISERS = {
    "sgd": Optimiser(sgd, rows=1, saved_as="velocity"),
    "adam": Optimiser(adam, rows=2, saved_as="adam_moments"),
}
