"""Gradients by central differences, to check edited code: dL/dw ≈ (L(w + h) - L(w - h)) / 2h"""

from collections.abc import Callable

import numpy as np

from jitdigits.errors import InputError
from jitdigits.jit.stamps import Function

NUDGES = (1e-6, 1e-3)  # h: the small one seldom crosses ReLU's kink; the large one beats rounding
IMAGES = 16
MOST_WRONG = 1  # of those images, which may lie on a kink
TOLERANCE = 0.01  # of the length of an image's gradient
ROUNDING = 1e-5  # of a float32 gradient that is nearly 0


def slope(values: np.ndarray, direction: np.ndarray | int, h: float, loss: Callable) -> np.ndarray:
    """Of loss(), as `values` move along a direction. They are put back."""
    kept = values.copy()
    values[...] = kept + h * direction
    above = loss()
    values[...] = kept - h * direction
    below = loss()
    values[...] = kept
    return (above - below) / (2 * h)


def check_pixels(
    gradients: Callable,
    in_float64: Callable,
    images: np.ndarray,
    targets: np.ndarray,
    edited: list[Function],
) -> None:
    """Refuse `gradients` unless they are those of the loss, on some of these images."""
    rng = np.random.default_rng(0)
    some = np.resize(rng.permutation(len(images)), IMAGES)
    # A little noise takes blank paper off the ties of max pooling.
    noisy = images[some] ^ rng.integers(8, size=(IMAGES, *images.shape[1:]), dtype=np.uint8)
    found = gradients(noisy, targets[some]).reshape(IMAGES, -1)
    pixels, losses = noisy.reshape(IMAGES, -1) / 255, in_float64(targets[some], None)[-1]
    direction = rng.choice([-1.0, 1.0], pixels.shape)
    slopes = [slope(pixels, direction, h / 10, lambda: losses(pixels)) for h in NUDGES]
    errors = np.abs(slopes - np.sum(found * direction, axis=1)).min(axis=0)
    is_right = errors <= TOLERANCE * np.linalg.norm(found, axis=1) + ROUNDING
    if np.sum(~is_right) > MOST_WRONG:
        raise InputError(
            f"input_gradient: with the edit to {' and '.join(f.__name__ for f in edited)}, the "
            "backward pass does not give the loss's gradient for the pixels; put the weights into "
            "a script whose backward pass does"
        )
