"""Arrays for kernels: aligned, and of sizes that suit the processor."""

import functools
import math

import numpy as np
from numba import config
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes
FLOATS_IN_LINE = CACHE_LINE // 4
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a network's input, in 0..1
# The rows of a dense layer's arrays, on either engine. The optimiser has the last ones.
WEIGHTS, SUMS, STATE = range(3)


@functools.cache
def register_floats() -> int:
    """The SIMD width in floats: 16 with AVX-512, else 8 (on Arm, two registers of 4)."""
    from numba.core import codegen  # which is private, and the plain engine does without

    chosen = config.CPU_FEATURES
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return 16 if "+avx512f" in features.split(",") else 8


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
    copy = aligned(array.shape, dtype)
    copy[...] = array
    return copy
