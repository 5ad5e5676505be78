"""An `exp` that a loop can call and still be vectorised, which it cannot with np.exp."""

import numpy as np

from jitdigits.jit.compiler import kernel
from jitdigits.kernels.activations import LIMIT, ONE

F = np.float32


@kernel
def exp(x: float) -> float:
    """e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2. Good to float32."""
    x = LIMIT if x > LIMIT else -LIMIT if x < -LIMIT else x  # type: ignore[assignment]
    n = np.rint(x * F(1 / np.log(2)))
    r = x - n * F(np.log(2))
    series = F(1 / 120) + r * (F(1 / 720) + r * F(1 / 5040))
    series = ONE + r * (ONE + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * series))))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)  # n as a float's exponent
