"""What the script's calls do for the layers after the first: the textbook's sums, in vectors."""

from dataclasses import dataclass

import numpy as np

from jitdigits.engine.group import ZERO, U
from jitdigits.engine.packed import Packed
from jitdigits.engine.simd import fill, fma, lane_sum, load, load_padded, store, store_clipped
from jitdigits.jit.compiler import borrowing_kernel
from jitdigits.kernels.batches import Batch, describe_step
from jitdigits.kernels.optimisers import descend

BLOCK, STRIP = 64, 32  # floats
FEW = 16  # units, which are not worth listing
NOT_AN_INPUT = -1  # as the `inputs` of the entry that holds the first layer's place
MISFIT = "the shapes do not fit, or a loop has reached the first layer, which needs --engine plain"


@dataclass(frozen=True)
class Matrix(Packed):
    outputs: int
    inputs: int
    values: np.ndarray  # (outputs x room,): each row is padded with zeros to whole BLOCKs
    state: np.ndarray  # (rows, outputs x room): the optimiser's
    x: np.ndarray  # (room,), to hold a padded x
    active: np.ndarray  # (outputs,): at first 0, 1, 2, ..., and then the units whose dz is not 0


@borrowing_kernel
def matvec(W: Matrix, x: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    assert len(x) == W.inputs and len(b) == len(z) == W.outputs, MISFIT
    values, padded, room = W.values, W.x, len(W.x)
    for i in range(0, room, BLOCK):
        store(padded, i, load_padded(x, i, BLOCK))
    for j in range(0, len(z), 2):  # two rows at a time. An odd last one is done twice
        k = min(j + 1, len(z) - 1)
        upper = lower = fill(ZERO, STRIP)
        for i in range(0, room, STRIP):
            inputs = load(padded, i, STRIP)
            upper = fma(inputs, load(values, j * room + i, STRIP), upper)
            lower = fma(inputs, load(values, k * room + i, STRIP), lower)
        z[j], z[k] = lane_sum(upper) + b[j], lane_sum(lower) + b[k]


@borrowing_kernel
def list_active(dz: np.ndarray, active: np.ndarray) -> int:
    """ReLU makes most of a hidden layer's dz 0, and those rows need not be touched."""
    if len(dz) <= FEW:
        return len(dz)
    count = 0
    for j in range(len(dz)):
        active[U(count)] = j
        count += dz[j] != 0
    return count


@borrowing_kernel
def matvec_backward(W: Matrix, dz: np.ndarray, dx: np.ndarray) -> None:
    assert len(dx) == W.inputs and len(dz) == W.outputs, MISFIT
    values, active, room = W.values, W.active, len(W.x)
    count = list_active(dz, active)
    for i in range(0, room, BLOCK):
        total = fill(ZERO, BLOCK)
        for k in range(count):
            total = fma(dz[U(active[k])], load(values, active[k] * room + i, BLOCK), total)
        store_clipped(dx, i, total)


@borrowing_kernel
def sgd_update(W: Matrix, b: np.ndarray, x: np.ndarray, dz: np.ndarray, lr: float) -> None:
    assert len(x) == W.inputs and len(b) == len(dz) == W.outputs, MISFIT
    values, active, room = W.values, W.active, len(W.x)
    count = list_active(dz, active)
    for i in range(0, room, BLOCK):
        step = load_padded(x, i, BLOCK) * -lr
        for k in range(count):
            at = active[k] * room + i
            store(values, at, fma(dz[U(active[k])], step, load(values, at, BLOCK)))
    for j in range(len(dz)):
        b[j] -= lr * dz[j]


@borrowing_kernel
def add_gradient(dW: Matrix, db: np.ndarray, x: np.ndarray, dz: np.ndarray) -> None:
    sgd_update(dW, db, x, dz, np.float32(-1))


@borrowing_kernel
def optimiser_step(W: Matrix, b: np.ndarray, batch: Batch, n: int, s: int, lr: float) -> None:
    sums: Matrix = batch.dW[n]  # type: ignore[assignment]
    assert sums.inputs == W.inputs > 0 and len(b) == sums.outputs == W.outputs, MISFIT
    describe_step(batch, s, lr)
    descend(batch.step, 0, len(W.values), sums.values, sums.state, W.values)
    descend(batch.step, 0, len(b), batch.db[n], batch.b_state[n], b)
