"""The sigmoid network's step. Its first layer is the tuned one of sparse.py."""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import Layers, Work, matvec, matvec_backward, sgd_update
from jitdigits.kernels.exponential import sigmoid, sigmoid_backward, squared_error
from jitdigits.kernels.sparse import TILE, Sparse, sparse_matvec, sparse_update


@kernel
def forward_from_first(W: Layers, b: Layers, work: Work, slope: float) -> None:
    """Given z[0]: h = s(z[0]) in a[0], and o = s(W2 h + b2) in a[1]."""
    z, a, _, _ = work
    sigmoid(z[0], slope, a[0])
    matvec(W[1], a[0], b[1], z[1])
    sigmoid(z[1], slope, a[1])


@kernel
def train_sigmoid(
    tiles: np.ndarray,
    W: Layers,
    b: Layers,
    work: Work,
    slope: float,
    sparse: Sparse,
    labels: np.ndarray,
    rates: np.ndarray,
) -> float:
    """One SGD step for each image. Returns the sum of the losses."""
    z, a, dz, da = work
    room = np.zeros(len(tiles) * TILE, np.float32)
    total = 0.0
    for s in range(len(labels)):
        sparse_matvec(tiles, sparse, s, b[0], room, z[0])
        forward_from_first(W, b, work, slope)
        total += squared_error(a[1], labels[s], da[1])

        # The method leaves the slope out of both gradients, as if each layer had its own rate.
        sigmoid_backward(a[1], da[1], dz[1])  # d2 = (o - y) o (1 - o)
        matvec_backward(W[1], dz[1], da[0])
        sigmoid_backward(a[0], da[0], dz[0])  # d1 = (W2ᵀ d2) h (1 - h)
        sgd_update(W[1], b[1], a[0], dz[1], rates[s])
        sparse_update(tiles, sparse, s, b[0], room, dz[0], rates[s])
    return total


@kernel
def predict_sigmoid(
    tiles: np.ndarray, W: Layers, b: Layers, work: Work, slope: float, sparse: Sparse, o: np.ndarray
) -> None:
    """o[s] = the outputs for image s."""
    z, a, _, _ = work
    room = np.zeros(len(tiles) * TILE, np.float32)
    for s in range(len(o)):
        sparse_matvec(tiles, sparse, s, b[0], room, z[0])
        forward_from_first(W, b, work, slope)
        for k in range(o.shape[1]):
            o[s, k] = a[1][k]
