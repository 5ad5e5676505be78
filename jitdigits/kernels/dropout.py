"""Dropout: in training, y = mask x and dx = mask dy. In prediction the layer does nothing."""

from typing import NamedTuple

import numpy as np
from numba import njit

from jitdigits.kernels.dense import ZERO

ALL_32_BITS = 0xFFFFFFFF


@njit
def scramble(number: int) -> int:
    """A hash of 32 bits. Counting numbers go in, and random-looking ones come out."""
    number &= ALL_32_BITS
    for _ in range(2):
        number = ((number ^ number >> 16) * 0x45D9F3B) & ALL_32_BITS
    return number ^ number >> 16


@njit
def draw_mask(percent: np.ndarray, counter: np.ndarray, mask: np.ndarray) -> None:
    """mask = 0 with the probability p = percent[0] / 100, else 1 / (1 - p), so that its mean is 1.

    counter[0] is the whole state of the random numbers.
    """
    start, threshold = int(counter[0]), int(percent[0] * ALL_32_BITS // 100)
    gain = np.float32(100 / (100 - percent[0]))
    for k in range(len(mask)):
        mask[k] = ZERO if scramble(start + k) < threshold else gain
    counter[0] += len(mask)


@njit
def multiply(mask: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for k in range(len(x)):
        y[k] = mask[k] * x[k]


class Mask(NamedTuple):
    """For one layer of the MLP. Each unit of each image has a random number of its own."""

    values: np.ndarray
    percent: np.ndarray  # (1,)
    counter: np.ndarray  # (1,): the number of the layer's first unit in the next image
    other_units: int  # that an image has beside these


@njit
def dropout(mask: Mask, a: np.ndarray) -> None:
    """a = mask a, with a new mask"""
    draw_mask(mask.percent, mask.counter, mask.values)
    mask.counter[0] += mask.other_units
    multiply(mask.values, a, a)


@njit
def dropout_backward(mask: Mask, da: np.ndarray) -> None:
    """da = mask da"""
    multiply(mask.values, da, da)
