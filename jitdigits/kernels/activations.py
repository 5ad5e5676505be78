"""The activations. ReLU's kernels are in dense.py, and the table of all is at the end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from jitdigits.kernels.dense import relu, relu_backward

ONE, TWO = np.float32(1), np.float32(2)
LEAK = np.float32(0.01)  # the leaky ReLU's slope below 0
LIMIT = np.float32(40)  # exp(-40) is 4e-18: negligible, but not a denormal, which is slow


@njit
def exp(x: float) -> float:
    """e^x, with x kept within ±LIMIT."""
    return np.exp(LIMIT if x > LIMIT else -LIMIT if x < -LIMIT else x)


@njit
def sigmoid(z: np.ndarray, a: np.ndarray) -> None:
    """a = 1 / (1 + exp(-z))"""
    for j in range(len(z)):
        a[j] = ONE / (ONE + exp(-z[j]))


@njit
def sigmoid_backward(a: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da a (1 - a)"""
    for j in range(len(a)):
        dz[j] = da[j] * a[j] * (ONE - a[j])


@njit
def tanh(z: np.ndarray, a: np.ndarray) -> None:
    """a = tanh(z) = 2 / (1 + exp(-2 z)) - 1"""
    for j in range(len(z)):
        a[j] = TWO / (ONE + exp(-TWO * z[j])) - ONE


@njit
def tanh_backward(a: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da (1 - a²)"""
    for j in range(len(a)):
        dz[j] = da[j] * (ONE - a[j] * a[j])


@njit
def leaky(z: np.ndarray, a: np.ndarray) -> None:
    """a = z where z > 0, else LEAK z"""
    for j in range(len(z)):
        a[j] = z[j] * (ONE if z[j] > 0 else LEAK)


@njit
def leaky_backward(z: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """dz = da where z > 0, else LEAK da"""
    for j in range(len(z)):
        dz[j] = da[j] * (ONE if z[j] > 0 else LEAK)


class Activation(NamedTuple):
    forward: Callable  # (z, a), in the place of relu
    backward: Callable  # (z, da, dz), or (a, da, dz) if it `reads_output`
    reads_output: bool = False
    onnx: str | None = None  # the operator that computes it, for --onnx
    onnx_alpha: float | None = None  # that operator's attribute, if it has one


# The names for the MLP's --activation and the CNN's --layers.
ACTIVATIONS = {
    "relu": Activation(relu, relu_backward, onnx="Relu"),
    "leaky": Activation(leaky, leaky_backward, onnx="LeakyRelu", onnx_alpha=float(LEAK)),
    "tanh": Activation(tanh, tanh_backward, reads_output=True, onnx="Tanh"),
    "sigmoid": Activation(sigmoid, sigmoid_backward, reads_output=True, onnx="Sigmoid"),
}
