"""The smallest example: a 2-4-1 sigmoid network learns XOR by per-sample SGD.

    python mlp_xor.py

    a1 = sigmoid(W1 x + b1),  a2 = sigmoid(W2 a1 + b2),  loss = (a2 - y)² / 2

The error first stays near 0.25, which is what answering 0.5 to everything costs. Then it falls.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from jitdigits.engine import in_place
from jitdigits.errors import one_line_errors
from jitdigits.kernels.activations import sigmoid, sigmoid_backward
from jitdigits.kernels.dense import matvec, matvec_backward, sgd_update
from jitdigits.support.flags import parse_numbers

X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y = np.array([0.0, 1.0, 1.0, 0.0])
INPUTS, HIDDEN = 2, 4
LEARNT = 0.25  # how near to its target every output must come

Array = np.ndarray
Arrays = tuple[Array, ...]  # one for each layer


@njit
def forward(W: Arrays, b: Arrays, x: Array, z: Arrays, a: Arrays) -> None:
    """From x to the output a[1]. Kernels write into their last argument."""
    matvec(W[0], x, b[0], z[0])  # (4, 2) x (2,) -> (4,)
    sigmoid(z[0], a[0])
    matvec(W[1], a[0], b[1], z[1])  # (1, 4) x (4,) -> (1,)
    sigmoid(z[1], a[1])


@njit
def backward(W: Arrays, a: Arrays, y: float, dz: Arrays, da: Arrays) -> None:
    """Hand the gradient down the layers. dz means dL/dz."""
    da[1][0] = a[1][0] - y
    sigmoid_backward(a[1], da[1], dz[1])  # dz = da a (1 - a)
    matvec_backward(W[1], dz[1], da[0])  # (1, 4)ᵀ x (1,) -> (4,)
    sigmoid_backward(a[0], da[0], dz[0])


@njit
def update(W: Arrays, b: Arrays, x: Array, a: Arrays, dz: Arrays, lr: float) -> None:
    sgd_update(W[0], b[0], x, dz[0], lr)  # (4, 2) -= lr (4,) x (2,)ᵀ
    sgd_update(W[1], b[1], a[0], dz[1], lr)  # (1, 4) -= lr (1,) x (4,)ᵀ


@njit
def train_on(W: Arrays, b: Arrays, buffers: tuple, lr: float, epochs: int, outputs: Array) -> None:
    """Leaves the network's answer to each row of X in `outputs`."""
    z, a, dz, da = buffers
    for _ in range(epochs):
        for s in range(len(X)):
            forward(W, b, X[s], z, a)
            outputs[s] = a[1][0]
            backward(W, a, Y[s], dz, da)
            update(W, b, X[s], a, dz, lr)


@one_line_errors()
def main(argv: Sequence[str] | None = None) -> None:
    args = parse_numbers(__doc__, argv, epochs=1_000_000, lr=0.01, seed=0)
    rng = np.random.default_rng(args.seed)
    W1, b1 = rng.uniform(-0.5, 0.5, (HIDDEN, INPUTS)), rng.uniform(-0.5, 0.5, HIDDEN)
    W2, b2 = rng.uniform(-0.5, 0.5, (1, HIDDEN)), rng.uniform(-0.5, 0.5, 1)
    W, b, outputs = (W1, W2), (b1, b2), np.zeros(len(X))
    buffers = tuple((np.zeros(HIDDEN), np.zeros(1)) for _ in range(4))  # z, a, dz and da
    train = in_place(train_on)  # the same, compiled with a cache

    done = 0
    while done < args.epochs:
        epochs = min(max(done, 1000), 200_000, args.epochs - done)  # 1000, 1000, 2000, 4000, ...
        train(W, b, buffers, args.lr, epochs, outputs)
        done += epochs
        print(f"Epoch {done}, Mean Squared Error: {np.mean((outputs - Y) ** 2):.6f}")

    train(W, b, buffers, 0.0, 1, outputs)  # at a rate of 0, nothing moves
    for x, y, output in zip(X, Y, outputs, strict=True):
        print("Input:", *x.astype(int), end=f", Expected: {y:.0f}, Predicted: {output:.6f}\n")
    if not np.abs(outputs - Y).max() < LEARNT:
        print("XOR was not learnt; try more --epochs, another --lr or another --seed.")


if __name__ == "__main__":
    main()
