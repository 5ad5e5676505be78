"""Pooling over square windows that do not overlap. Maps are x[channel, row, column, image].

Rows and columns that are left over at the end belong to no window.
"""

import numpy as np
from numba import njit

from jitdigits.kernels.dense import ZERO


@njit
def max_pool(x: np.ndarray, size: int, a: np.ndarray) -> None:
    """a = the largest x in each window"""
    for c, row, column, n in np.ndindex(a.shape):
        top = x[c, row * size, column * size, n]
        for i, j in np.ndindex(size, size):
            top = max(top, x[c, row * size + i, column * size + j, n])
        a[c, row, column, n] = top


@njit
def max_pool_backward(
    x: np.ndarray, size: int, a: np.ndarray, da: np.ndarray, dx: np.ndarray
) -> None:
    """dx = da at the first of each window's largest values, and 0 elsewhere"""
    dx[:] = 0
    for c, row, column, n in np.ndindex(a.shape):
        for i, j in np.ndindex(size, size):
            if x[c, row * size + i, column * size + j, n] == a[c, row, column, n]:
                dx[c, row * size + i, column * size + j, n] = da[c, row, column, n]
                break


@njit
def mean_pool(x: np.ndarray, size: int, a: np.ndarray) -> None:
    """a = the mean of x in each window"""
    for c, row, column, n in np.ndindex(a.shape):
        total = ZERO
        for i, j in np.ndindex(size, size):
            total += x[c, row * size + i, column * size + j, n]
        a[c, row, column, n] = total / size**2


@njit
def mean_pool_backward(size: int, da: np.ndarray, dx: np.ndarray) -> None:
    """dx = an equal share of da, for each position in the window"""
    dx[:] = 0
    for c, row, column, n in np.ndindex(da.shape):
        for i, j in np.ndindex(size, size):
            dx[c, row * size + i, column * size + j, n] = da[c, row, column, n] / size**2
