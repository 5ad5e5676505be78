"""The MLP's step with a batch or an optimiser: add up the images' gradients, and then descend."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from jitdigits.kernels.optimisers import descend


class Batch(NamedTuple):
    """Momentum, decay and Adam need one too, even if its size is 1."""

    size: int
    images: int  # in the epoch, whose last batch may be short
    earlier_steps: int  # that the optimiser took before this epoch
    step: np.ndarray  # (1,): the record that `descend` reads
    dW: tuple[np.ndarray, ...]  # for each layer, the sum of the gradients so far
    db: tuple[np.ndarray, ...]
    W_state: tuple[np.ndarray, ...]  # for each layer, what the optimiser keeps: (rows, weights)
    b_state: tuple[np.ndarray, ...]
    own_sums: np.ndarray  # the same two for a script's own arrays
    own_state: np.ndarray


@njit
def add_gradient(dW: np.ndarray, db: np.ndarray, x: np.ndarray, dz: np.ndarray) -> None:
    """dW += dz xᵀ and db += dz"""
    assert dW.shape == (len(dz), len(x)) and len(db) == len(dz)
    for j in range(len(dz)):
        gradient = dz[j]
        db[j] += gradient
        for i in range(len(x)):
            dW[j, i] += gradient * x[i]


@njit
def ends_batch(batch: Batch, s: int) -> bool:
    return (s + 1) % batch.size == 0 or s + 1 == batch.images


@njit
def describe_step(batch: Batch, s: int, lr: float) -> None:
    """Tell `descend` about the step that follows the image at position s."""
    step = batch.step[0]
    step["lr"] = lr
    step["scale"] = 1 / (s % batch.size + 1)  # which turns the sums into means
    step["t"] = batch.earlier_steps + s // batch.size + 1


@njit
def optimiser_step(W: np.ndarray, b: np.ndarray, batch: Batch, n: int, s: int, lr: float) -> None:
    """Layer n descends along the batch's mean gradient, and its sums start again at 0."""
    assert W.shape == batch.dW[n].shape and len(b) == len(W)
    describe_step(batch, s, lr)
    descend(batch.step, 0, W.size, batch.dW[n].reshape(W.size), batch.W_state[n], W.reshape(W.size))
    descend(batch.step, 0, len(b), batch.db[n], batch.b_state[n], b)


@njit
def update_own(own: Any, batch: Batch | None, s: int, lr: float) -> None:
    """Both kinds of step, for the learnt arrays that a script declares. Clears their gradients.

    They lie end to end in own.learnt, and their gradients in own.gradient.
    """
    w, gradient = own.learnt, own.gradient
    for i in range(len(w)):
        if batch is None:
            w[i] -= lr * gradient[i]
        else:
            batch.own_sums[i] += gradient[i]
        gradient[i] = 0
    if batch is not None and len(w) > 0 and ends_batch(batch, s):
        describe_step(batch, s, lr)
        descend(batch.step, 0, len(w), batch.own_sums, batch.own_state, w)
