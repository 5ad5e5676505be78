"""The smallest example: a 2-4-1 sigmoid network learns XOR by per-sample SGD.

python mlp_xor.py

h = sigmoid(W1 x + b1),  o = sigmoid(W2 h + b2),  loss = (o - y)² / 2
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from jitdigits.engine import check_shapes, compiled
from jitdigits.errors import one_line_errors
from jitdigits.kernels.activations import sigmoid, sigmoid_backward
from jitdigits.kernels.dense import matvec, matvec_backward, sgd_update
from jitdigits.support.flags import Parser, number, typed, whole
from jitdigits.support.stopwatch import Stopwatch

X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y = np.array([0.0, 1.0, 1.0, 0.0])
HIDDEN = 4
REPORT_EVERY = 100_000

Weights = tuple[np.ndarray, ...]  # W1, b1, W2, b2


@njit
def forward(weights: Weights, x: np.ndarray, h: np.ndarray, o: np.ndarray) -> None:
    W1, b1, W2, b2 = weights
    matvec(W1, x, b1, h)  # (4, 2) x (2,) -> (4,)
    sigmoid(h, h)
    matvec(W2, h, b2, o)  # (1, 4) x (4,) -> (1,)
    sigmoid(o, o)


@njit
def train(weights: Weights, lr: float, epochs: int) -> float:
    """Update the weights in place. Returns the mean squared error of the last epoch."""
    W1, b1, W2, b2 = weights
    h, dh, dz1 = np.empty(HIDDEN), np.empty(HIDDEN), np.empty(HIDDEN)  # dh means dL/dh
    o, do, dz2 = np.empty(1), np.empty(1), np.empty(1)
    for _ in range(epochs):
        squared_errors = 0.0
        for s in range(len(X)):
            forward(weights, X[s], h, o)
            do[0] = o[0] - Y[s]
            squared_errors += do[0] ** 2

            sigmoid_backward(o, do, dz2)  # dz2 = (o - y) o (1 - o)
            matvec_backward(W2, dz2, dh)  # (1, 4)ᵀ x (1,) -> (4,), before W2 changes
            sigmoid_backward(h, dh, dz1)
            sgd_update(W2, b2, h, dz2, lr)  # (1, 4) -= lr (1,) x (4,)ᵀ
            sgd_update(W1, b1, X[s], dz1, lr)  # (4, 2) -= lr (4,) x (2,)ᵀ
    return squared_errors / len(X)


def main(argv: Sequence[str] | None = None) -> None:
    parser, count = Parser(__doc__), typed(whole(0))
    parser.add_argument("--epochs", type=count, default=1_000_000, help="default: 1000000")
    parser.add_argument("--lr", type=typed(number(above=0)), default=0.01, help="default: 0.01")
    parser.add_argument("--seed", type=count, default=0, help="default: 0")
    args = parser.parse(argv)

    rng = np.random.default_rng(args.seed)
    shapes = (HIDDEN, 2), (HIDDEN,), (1, HIDDEN), (1,)  # of W1, b1, W2 and b2
    weights = tuple(rng.uniform(-0.5, 0.5, shape) for shape in shapes)
    with one_line_errors(), Stopwatch(announce=True):
        check_shapes(train, weights, 0.0, 1)  # an epoch at a rate of 0, which moves nothing
        for done in range(0, args.epochs, REPORT_EVERY):
            epochs = min(REPORT_EVERY, args.epochs - done)
            error = compiled(train)(weights, args.lr, epochs)  # train, with a cache
            print(f"Epoch {done + epochs}, Mean Squared Error: {error:.6f}")

        h, o = np.empty(HIDDEN), np.empty(1)
        for x, y in zip(X, Y, strict=True):
            compiled(forward)(weights, x, h, o)
            print(f"Input: {x[0]:.0f} {x[1]:.0f}, Expected: {y:.0f}, Predicted: {o[0]:.6f}")


if __name__ == "__main__":
    main()
