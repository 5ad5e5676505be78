"""Dropout: in training, y = mask x and dx = mask dy. In prediction the layer does nothing."""

import numpy as np

from jitdigits.jit.compiler import kernel
from jitdigits.kernels.dense import ZERO

ALL_32_BITS = 0xFFFFFFFF


@kernel
def scramble(number: int) -> int:
    """A hash of 32 bits. Counting numbers go in, and random-looking ones come out."""
    number &= ALL_32_BITS
    for _ in range(2):
        number = ((number ^ number >> 16) * 0x45D9F3B) & ALL_32_BITS
    return number ^ number >> 16


@kernel
def draw_mask(percent: np.ndarray, counter: np.ndarray, mask: np.ndarray) -> None:
    """mask = 0 with the probability p = percent[0] / 100, else 1 / (1 - p), so that its mean is 1.

    counter[0] is the whole state of the random numbers.
    """
    start, threshold = int(counter[0]), int(percent[0] * ALL_32_BITS // 100)
    gain = np.float32(100 / (100 - percent[0]))
    for k in range(len(mask)):
        mask[k] = ZERO if scramble(start + k) < threshold else gain
    counter[0] += len(mask)


@kernel
def multiply(mask: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for k in range(len(x)):
        y[k] = mask[k] * x[k]
