"""exp and the sigmoid in plain arithmetic. A loop that calls the C library cannot be vectorised."""

import numpy as np

from jitdigits.kernels.compiler import kernel

F = np.float32
ONE = F(1)
LIMIT = F(40)  # exp(-40) is 4e-18: nothing beside 1, yet clear of the slow numbers near 1e-38


@kernel
def exp(x: float) -> float:
    """e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2. Good to float32, for x within ±LIMIT."""
    x = LIMIT if x > LIMIT else -LIMIT if x < -LIMIT else x  # type: ignore[assignment]
    n = np.rint(x * F(1 / np.log(2)))
    r = x - n * F(np.log(2))
    series = F(1 / 120) + r * (F(1 / 720) + r * F(1 / 5040))
    series = ONE + r * (ONE + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * series))))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)  # n as a float's exponent


@kernel
def sigmoid(z: np.ndarray, slope: float, a: np.ndarray) -> None:
    """a = 1 / (1 + exp(-slope z))"""
    for j in range(len(z)):
        a[j] = ONE / (ONE + exp(-slope * z[j]))


@kernel
def sigmoid_backward(a: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da a (1 - a), which is the gradient when the slope is 1."""
    for j in range(len(a)):
        dz[j] = da[j] * a[j] * (ONE - a[j])


@kernel
def squared_error(o: np.ndarray, label: int, do: np.ndarray) -> float:
    """Returns L = ½ Σ (o - y)² for the one-hot target y, and sets do = o - y."""
    loss = 0.0
    for k in range(len(o)):
        do[k] = o[k] - F(k == label)
        loss += 0.5 * do[k] * do[k]
    return loss
