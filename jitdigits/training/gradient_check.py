"""--check-gradients: does the real training step go down the gradient of the real loss?

A small network takes one step of plain SGD at rate 1, on the chosen engine, so each weight moves by
what backpropagation takes for its gradient. The forward pass alone, in float64, then gives

    dL/dw ≈ (L(w + h) - L(w - h)) / 2h
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jitdigits.kernels.compiler import Kernel
from jitdigits.storage.weights import Layers
from jitdigits.training.per_sample import new_buffers

CLASSES = 3
WIDEST = 16  # units or channels in a layer of the small network
SAMPLES = 40  # of each array's weights
STEPS = (1e-6, 1e-3)  # h: the small one seldom crosses ReLU's kink; the large one beats rounding
TOLERANCE = 0.002  # of the gradient's length
ROUNDING = 1e-7  # of a float32 weight, which bounds how well its move can be measured

Loss = Callable[[Layers, Layers], float]  # from W and b

# Whatever these settings were, they would make the step something other than the gradient.
PLAIN_SGD = {"epochs": 1, "lr": 1.0, "shuffle": False, "schedule": "constant", "skip_below": 0.0}
PLAIN_SGD |= {"optimizer": "sgd", "momentum": 0.0, "decay": 0.0, "deskew": False, "flip": False}
PLAIN_SGD |= {"class_weight": None, "patience": 0}
PLAIN_SGD |= dict.fromkeys(["rotate", "zoom", "shift", "elastic"], 0.0)


def small_network(model: Any, shape: tuple[int, int], count: int, **smaller: Any) -> Any:
    """A fresh network like `model`, with `count` random images and their targets."""
    settings = model.get_params()
    settings |= {name: value for name, value in PLAIN_SGD.items() if name in settings} | smaller
    network, rng = type(model)(**settings), np.random.default_rng(model.seed)
    X = rng.integers(1, 256, (max(count, CLASSES), *shape), np.uint8)
    images, targets = network.initialise(X, np.arange(len(X)) % CLASSES)
    for b in network.b:
        b[:] = rng.uniform(0, 0.2, len(b))  # at 0, a dead unit would sit exactly on ReLU's kink
    return network, images[:count], targets[:count]


def check_per_sample(model: Any, sgd_step: Kernel, *settings: float, **smaller: Any) -> None:
    """For the MLP and the ANN. `settings` are the last arguments of the step."""
    network, images, targets = small_network(model, (3, 4), 1, **smaller)

    def loss(W: Layers, b: Layers) -> float:
        return sgd_step(W, b, new_buffers(b), images[0].ravel() / 255, targets[0], 0.0, *settings)

    names = [f"{len(W)} units" for W in network.W]
    compare(network, images, targets, loss, names)


def compare(
    network: Any, images: np.ndarray, targets: np.ndarray, loss: Loss, names: list[str]
) -> None:
    """Print a line for each layer, and exit with status 1 if one is wrong."""
    W, b = (tuple(p.astype(np.float64) for p in part) for part in (network.W, network.b))
    for _ in network.train(images, targets):
        pass

    wrong = []
    for n, name in enumerate(names):
        pairs = [(W[n], network.W[n]), (b[n], network.b[n])]
        errors = [_error(before, after, lambda: loss(W, b)) for before, after in pairs]
        is_right = all(error < TOLERANCE for error in errors)
        wrong += [] if is_right else [n]
        print(
            f"Layer {n + 1} ({name}): error in W {errors[0]:.1e}, in b {errors[1]:.1e}: "
            + ("right" if is_right else "WRONG")
        )
    if wrong:
        n = wrong[-1]  # a fault spoils every gradient below it, so the highest is the place to look
        above = f"layer {n + 2}" if n + 1 < len(names) else "the loss"
        print(
            f"error: the gradient of layer {n + 1} ({names[n]}) is wrong; check its update, "
            f"and each backward kernel from {above} down to it",
            file=sys.stderr,
        )
        sys.exit(1)
    print("The step follows the gradient in every layer.")


def _error(before: np.ndarray, after: np.ndarray, loss: Callable[[], float]) -> float:
    """How far the move from `before` to `after` is from the gradient, as a share of its length."""
    weights = before.reshape(-1)
    sample = np.random.default_rng(0).permutation(len(weights))[:SAMPLES]
    moves = (weights - after.reshape(-1))[sample]
    slopes = np.array([[_slope(weights, i, h, loss) for i in sample] for h in STEPS])
    gaps = (np.abs(slopes - moves).min(axis=0) - ROUNDING * (1 + np.abs(weights[sample]))).clip(0)
    return math.hypot(*gaps) / max(math.hypot(*slopes[0]), 10 * ROUNDING / TOLERANCE)


def _slope(weights: np.ndarray, i: int, h: float, loss: Callable[[], float]) -> float:
    kept = weights[i]
    weights[i] = kept + h
    above = loss()
    weights[i] = kept - h
    below = loss()
    weights[i] = kept
    return (above - below) / (2 * h)
