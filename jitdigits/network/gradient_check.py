"""--check-gradients: does the real training step go down the gradient of the real loss?

A small network takes one step of plain SGD at rate 1, on the chosen engine, so each weight moves by
what backpropagation takes for its gradient. The forward pass alone, in float64, then gives

    dL/dw ≈ (L(w + h) - L(w - h)) / 2h
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from jitdigits.network.base import Network
from jitdigits.network.differences import NUDGES, slope
from jitdigits.network.options import PLAIN_SGD
from jitdigits.settings import Settings

CLASSES = 3
MOST_IMAGES = 16  # in the batch
SAMPLES = 40  # of each array's weights
TOLERANCE = 0.002  # of the gradient's length
ROUNDING = 1e-7  # of a float32 weight, which bounds how well its move can be measured

# Whatever these settings were, they would make the step something other than the gradient.
ONE_STEP: Settings = {"epochs": 1, "lr": 1.0, "shuffle": False, "deskew": False, "patience": 0}
ONE_STEP |= {"slope": 1.0}  # the ANN leaves it out of its gradients
ONE_STEP |= {k: v for k, v in PLAIN_SGD.items() if k not in ("batch", "dropout", "label_smoothing")}


def check(model: Network) -> None:
    """Print a line for each layer, and exit with status 1 if one is wrong."""
    (smaller, shape), given = model._in_miniature(), model.get_params()
    if "slope" in given:
        print("The method leaves the slope out of its gradients, so the check sets it to 1.")
    network = type(model)(**{name: (given | ONE_STEP | smaller)[name] for name in given})
    count = min((given | smaller).get("batch", 1), MOST_IMAGES)
    rng = np.random.default_rng(model.seed)
    X = rng.integers(1, 256, (max(count, CLASSES), *shape), np.uint8)
    images, targets = (part[:count] for part in network._initialise(X, np.arange(len(X)) % CLASSES))
    for biases in network.b:
        biases[:] = rng.uniform(0, 0.2, len(biases))  # at 0, a dead unit would sit on ReLU's kink

    dropout_seed = np.random.default_rng([network.seed, 1]).integers(1 << 32)  # as trainers draw it
    W, b, own, losses = network._in_float64(targets, int(dropout_seed))
    list(network.train(images, targets, None))

    def loss() -> float:
        return losses(images.reshape(count, -1) / 255).mean()

    names, wrong = network._layer_names(), []
    for n, name in enumerate(names):
        pairs = [(W[n], network.W[n]), (b[n], network.b[n])]
        errors = [_error(before, after, loss) for before, after in pairs]
        is_right = all(error < TOLERANCE for error in errors)
        wrong += [] if is_right else [n]
        print(
            f"Layer {n + 1} ({name}): error in W {errors[0]:.1e}, in b {errors[1]:.1e}: "
            + ("right" if is_right else "WRONG")
        )
    wrong_arrays = []
    for name, before in own.items():
        error = _error(before, getattr(network.own, name), loss)
        print(f"own.{name}: error {error:.1e}: " + ("right" if error < TOLERANCE else "WRONG"))
        if not error < TOLERANCE:
            wrong_arrays.append(name)
    if wrong:
        n = wrong[-1]  # a fault spoils every gradient below it, so the highest is the place to look
        above = f"layer {n + 2}" if n + 1 < len(names) else "the loss"
        print(
            f"error: the gradient of layer {n + 1} ({names[n]}) is wrong; check its update, "
            f"and each backward kernel from {above} down to it",
            file=sys.stderr,
        )
        sys.exit(1)
    if wrong_arrays:
        name = wrong_arrays[0]
        print(f"error: the gradient of own.{name} is wrong; check own.d{name}", file=sys.stderr)
        sys.exit(1)
    print("The step follows the gradient in every layer.")


def _error(before: np.ndarray, after: np.ndarray, loss: Callable[[], float]) -> float:
    """How far the move from `before` to `after` is from the gradient, as a share of its length."""
    weights = before.reshape(-1)
    sample = np.random.default_rng(0).permutation(len(weights))[:SAMPLES]
    moves = (weights - after.reshape(-1))[sample]
    slopes = np.array([[slope(weights[i : i + 1], 1, h, loss) for i in sample] for h in NUDGES])
    gaps = (np.abs(slopes - moves).min(axis=0) - ROUNDING * (1 + np.abs(weights[sample]))).clip(0)
    return math.hypot(*gaps) / max(math.hypot(*slopes[0]), 10 * ROUNDING / TOLERANCE)
