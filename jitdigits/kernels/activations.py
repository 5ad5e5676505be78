"""The activations other than ReLU, which is in dense.py, and the MLP's choice among all four."""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import relu, relu_backward

ACTIVATIONS = "relu", "leaky", "tanh", "sigmoid"
RELU, LEAKY, TANH, SIGMOID = range(4)

F = np.float32
ONE, TWO = F(1), F(2)
LEAK = F(0.01)  # the leaky ReLU's slope below 0
LIMIT = F(40)  # exp(-40) is 4e-18: negligible, but not a denormal, which is slow


@kernel
def exp(x: float) -> float:
    """e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2. Good to float32, for x within ±LIMIT.

    A loop that calls np.exp cannot be vectorised, and one that calls this can.
    """
    x = LIMIT if x > LIMIT else -LIMIT if x < -LIMIT else x  # type: ignore[assignment]
    n = np.rint(x * F(1 / np.log(2)))
    r = x - n * F(np.log(2))
    series = F(1 / 120) + r * (F(1 / 720) + r * F(1 / 5040))
    series = ONE + r * (ONE + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * series))))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)  # n as a float's exponent


@kernel
def sigmoid(z: np.ndarray, a: np.ndarray) -> None:
    """a = 1 / (1 + exp(-z))"""
    for j in range(len(z)):
        a[j] = ONE / (ONE + exp(-z[j]))


@kernel
def sigmoid_backward(a: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da a (1 - a)"""
    for j in range(len(a)):
        dz[j] = da[j] * a[j] * (ONE - a[j])


@kernel
def tanh(z: np.ndarray, a: np.ndarray) -> None:
    """a = tanh(z) = 2 / (1 + exp(-2 z)) - 1"""
    for j in range(len(z)):
        a[j] = TWO / (ONE + exp(-TWO * z[j])) - ONE


@kernel
def tanh_backward(a: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da (1 - a²)"""
    for j in range(len(a)):
        dz[j] = da[j] * (ONE - a[j] * a[j])


@kernel
def leaky(z: np.ndarray, a: np.ndarray) -> None:
    """a = z where z > 0, else LEAK z"""
    for j in range(len(z)):
        a[j] = z[j] * (ONE if z[j] > 0 else LEAK)


@kernel
def leaky_backward(z: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da where z > 0, else LEAK da"""
    for j in range(len(z)):
        dz[j] = da[j] * (ONE if z[j] > 0 else LEAK)


@kernel
def activate(activation: int, z: np.ndarray, a: np.ndarray) -> None:
    if activation == RELU:
        relu(z, a)
    elif activation == LEAKY:
        leaky(z, a)
    elif activation == TANH:
        tanh(z, a)
    else:
        sigmoid(z, a)


@kernel
def activate_backward(
    activation: int, z: np.ndarray, a: np.ndarray, da: np.ndarray, dz: np.ndarray
) -> None:
    if activation == RELU:
        relu_backward(z, da, dz)
    elif activation == LEAKY:
        leaky_backward(z, da, dz)
    elif activation == TANH:
        tanh_backward(a, da, dz)
    else:
        sigmoid_backward(a, da, dz)
