"""Batch norm. x is (channels, positions x images), and each channel is treated alone.

    y = scale (x - mean) / sqrt(variance + ε) + shift

In training the mean and the variance are those of the shard. In prediction they are running
averages of those. Both kinds of `statistics` are (2, channels): the means, then the variances.
"""

import numpy as np
from numba import njit

from jitdigits.kernels.dense import ZERO

EPSILON = np.float32(1e-5)
# A running average takes the share WARM_UP / (WARM_UP + shards so far) from each new shard, so its
# start is forgotten at once, until that falls to LEAST_SHARE.
WARM_UP, LEAST_SHARE = 10, 0.02


@njit
def measure_channels(
    x: np.ndarray, statistics: np.ndarray, shards: np.ndarray, running: np.ndarray
) -> None:
    """Take each channel's mean and variance, and move the running averages towards them."""
    channels, count = x.shape
    share = max(WARM_UP / (WARM_UP + shards[0]), LEAST_SHARE)
    shards[0] += 1
    for c in range(channels):
        total = squares = ZERO
        for k in range(count):
            total += x[c, k]
        mean = total / np.float32(count)
        for k in range(count):
            squares += (x[c, k] - mean) * (x[c, k] - mean)
        statistics[0, c], statistics[1, c] = mean, squares / np.float32(count)
        for row in range(2):
            running[row, c] += share * (statistics[row, c] - running[row, c])


@njit
def batch_norm(
    x: np.ndarray, statistics: np.ndarray, scale: np.ndarray, shift: np.ndarray, y: np.ndarray
) -> None:
    channels, count = x.shape
    for c in range(channels):
        mean, offset = statistics[0, c], shift[c]
        gain = scale[c] / np.sqrt(statistics[1, c] + EPSILON)
        for k in range(count):
            y[c, k] = gain * (x[c, k] - mean) + offset


@njit
def batch_norm_backward(
    x: np.ndarray,
    statistics: np.ndarray,
    scale: np.ndarray,
    dy: np.ndarray,
    dscale: np.ndarray,
    dshift: np.ndarray,
    dx: np.ndarray,
) -> None:
    """With u = (x - mean) / deviation: dshift += Σ dy, dscale += Σ dy u, and

        dx = (scale / deviation) (dy - mean(dy) - u mean(dy u))

    The last two terms are there because each x also moves the mean and the variance.
    """
    channels, count = x.shape
    for c in range(channels):
        mean, deviation = statistics[0, c], np.sqrt(statistics[1, c] + EPSILON)
        sum_dy = sum_dy_x = ZERO
        for k in range(count):
            sum_dy += dy[c, k]
            sum_dy_x += dy[c, k] * (x[c, k] - mean)
        dshift[c] += sum_dy
        dscale[c] += sum_dy_x / deviation
        gain, mean_dy = scale[c] / deviation, sum_dy / np.float32(count)
        slope = sum_dy_x / (np.float32(count) * deviation * deviation)
        for k in range(count):
            dx[c, k] = gain * (dy[c, k] - mean_dy - slope * (x[c, k] - mean))
