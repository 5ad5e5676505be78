"""Convolution, its gradients, and zero padding.

Feature maps are stored with the images last: x[channel, row, column, image]. So in one row of a
channel, the columns j to j + width of all the images lie side by side, and the innermost loop of
each kernel runs along them. W is (output channels, input channels, window height, window width).

A dense layer is the special case of a 1x1 window on 1x1 maps.
"""

import numpy as np
from numba import njit

from jitdigits.kernels.dense import ZERO


@njit
def strip(maps: np.ndarray, channel: int, row: int, column: int, width: int) -> np.ndarray:
    """maps[channel, row, column : column + width, :], as one vector."""
    return maps[channel, row, column : column + width].ravel()


@njit
def conv_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """z[o, y, :, :] = b[o] + Σ over c, i, j of W[o, c, i, j] x[c, y + i, j : j + width, :]"""
    outputs, height, width, _ = z.shape
    for o, y in np.ndindex(outputs, height):
        z_row = strip(z, o, y, 0, width)
        z_row[:] = b[o]
        for c, i, j in np.ndindex(W.shape[1:]):
            weight, x_row = W[o, c, i, j], strip(x, c, y + i, j, width)
            for k in range(len(z_row)):
                z_row[k] += weight * x_row[k]


@njit
def conv_input_gradient(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    """dx[c, y + i, j : j + width, :] = Σ over o, i, j of W[o, c, i, j] dz[o, y, :, :]"""
    outputs, height, width, _ = dz.shape
    dx[:] = 0
    for o, y in np.ndindex(outputs, height):
        dz_row = strip(dz, o, y, 0, width)
        for c, i, j in np.ndindex(W.shape[1:]):
            weight, dx_row = W[o, c, i, j], strip(dx, c, y + i, j, width)
            for k in range(len(dz_row)):
                dx_row[k] += weight * dz_row[k]


@njit
def conv_weight_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    """dW[o, c, i, j] += Σ over y of dz[o, y, :, :] · x[c, y + i, j : j + width, :]"""
    outputs, height, width, _ = dz.shape
    for o, y in np.ndindex(outputs, height):
        dz_row = strip(dz, o, y, 0, width)
        for c, i, j in np.ndindex(dW.shape[1:]):
            total, x_row = ZERO, strip(x, c, y + i, j, width)
            for k in range(len(dz_row)):
                total += dz_row[k] * x_row[k]
            dW[o, c, i, j] += total


@njit
def dense_weight_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    """dW += dz xᵀ, where x is (inputs, images) and dz is (outputs, images)."""
    for o, i in np.ndindex(dW.shape):
        total = ZERO
        for n in range(x.shape[1]):
            total += dz[o, n] * x[i, n]
        dW[o, i] += total


@njit
def bias_gradient(dz: np.ndarray, db: np.ndarray) -> None:
    """db[o] += Σ dz[o, :], where dz is (channels, positions x images)."""
    for o in range(len(db)):
        total = ZERO
        for k in range(dz.shape[1]):
            total += dz[o, k]
        db[o] += total


@njit
def copy_window(
    source: np.ndarray, source_margin: int, target: np.ndarray, target_margin: int
) -> None:
    """Copy the smaller of two maps into the larger, or out of it, a margin in from its corner.

    Zero padding is a copy into a map of zeros. Its gradient is the copy back out.
    """
    height, width = min(source.shape[1], target.shape[1]), min(source.shape[2], target.shape[2])
    for c in range(len(source)):
        for y in range(height):
            source_row = strip(source, c, y + source_margin, source_margin, width)
            target_row = strip(target, c, y + target_margin, target_margin, width)
            for k in range(len(source_row)):
                target_row[k] = source_row[k]
