"""The smallest example: a 2-4-1 sigmoid network learns XOR by per-sample SGD.

python mlp_xor.py

h = sigmoid(W1 x + b1),  o = sigmoid(W2 h + b2),  loss = (o - y)² / 2
"""

import jitdigits.interrupts  # noqa: F401 (first, so that Ctrl-C is quiet during the slow imports)

# isort: split
import sys
from collections.abc import Sequence

import numpy as np
from numba import njit

from jitdigits.support.flags import Parser, number, quiet_exits, typed, whole

X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y = np.array([0.0, 1.0, 1.0, 0.0])
HIDDEN = 4
REPORT_EVERY = 100_000


@njit
def train(
    W1: np.ndarray, b1: np.ndarray, W2: np.ndarray, b2: np.ndarray, lr: float, epochs: int
) -> np.ndarray:
    """Update the weights in place. Returns the output for each case in the last epoch."""
    h, outputs = np.empty(HIDDEN), np.empty(len(X))
    for _ in range(epochs):
        for s in range(len(X)):
            # Forward.
            z2 = b2[0]
            for j in range(HIDDEN):
                z1 = W1[j, 0] * X[s, 0] + W1[j, 1] * X[s, 1] + b1[j]
                h[j] = 1 / (1 + np.exp(-z1))
                z2 += W2[j] * h[j]
            o = outputs[s] = 1 / (1 + np.exp(-z2))

            # Backward, and one step down the gradient. The slope of a sigmoid o is o (1 - o).
            dz2 = (o - Y[s]) * o * (1 - o)
            b2[0] -= lr * dz2
            for j in range(HIDDEN):
                dz1 = W2[j] * dz2 * h[j] * (1 - h[j])  # before W2[j] changes
                W2[j] -= lr * dz2 * h[j]
                W1[j, 0] -= lr * dz1 * X[s, 0]
                W1[j, 1] -= lr * dz1 * X[s, 1]
                b1[j] -= lr * dz1
    return outputs


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(__doc__)
    parser.add_argument(
        "--epochs", type=typed(whole(0)), default=1_000_000, help="default: 1000000"
    )
    parser.add_argument("--lr", type=typed(number(above=0)), default=0.01, help="default: 0.01")
    parser.add_argument("--seed", type=typed(whole(0)), default=0, help="default: 0")
    args = parser.parse_args(argv)

    rng = np.random.default_rng(args.seed)
    W1, b1 = rng.uniform(-0.5, 0.5, (HIDDEN, 2)), rng.uniform(-0.5, 0.5, HIDDEN)
    W2, b2 = rng.uniform(-0.5, 0.5, HIDDEN), rng.uniform(-0.5, 0.5, 1)
    print("Compiling kernels (a few seconds, not counted in the times)...", file=sys.stderr)
    with quiet_exits():
        for done in range(0, args.epochs, REPORT_EVERY):
            epochs = min(REPORT_EVERY, args.epochs - done)
            outputs = train(W1, b1, W2, b2, args.lr, epochs)
            print(f"Epoch {done + epochs}, Mean Squared Error: {np.mean((outputs - Y) ** 2):.6f}")

        outputs = train(W1, b1, W2, b2, 0.0, 1)  # at rate 0, only the forward pass is left
        for (x1, x2), y, o in zip(X, Y, outputs, strict=True):
            print(f"Input: {x1:.0f} {x2:.0f}, Expected: {y:.0f}, Predicted: {o:.6f}")


if __name__ == "__main__":
    main()
