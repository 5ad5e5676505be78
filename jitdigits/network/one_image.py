"""Answering one image in microseconds. A call that has been checked in full leaves a `Shortcut`,
which takes the next one only if nothing has changed and the image gives no cause for a notice."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitdigits.engine import on_engine
from jitdigits.engine.buffers import aligned
from jitdigits.inputs import style
from jitdigits.jit.compiler import Swaps, borrowing_kernel, kernel, rebuilt
from jitdigits.jit.stamps import Function, Watch
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.kernels.dropout import dropout
from jitdigits.network.weights import Weights

Network = Any  # a Classifier that has Weights. base.py, which has that class, imports this file
Answer = Callable[[np.ndarray], np.ndarray | None]  # (1, inputs) bytes -> (1, classes), if it can

FIRST = np.zeros(1, np.int64)  # as the order of one image
FORWARD: Any = None  # the script's function takes this place


@kernel
def forward_one(arrays: tuple, images: np.ndarray, outputs: np.ndarray) -> bool:
    """Returns whether every z is finite. A weight that is not would have spoilt one."""
    W, b, order, x, z, a = arrays
    scaled_pixels(images, order, 0, x)
    FORWARD(W, b, None, x, z, a, None)
    for k in range(outputs.shape[1]):
        outputs[0, k] = a[-1][k]
    total = np.float32(0)
    for vector in z:
        for j in range(len(vector)):
            total += vector[j]
    return np.isfinite(total)


class DenseAnswer:
    """The textbook's kernels on the network's own arrays, so that there is no copy to go stale."""

    def __init__(self, network: Weights, forward: Function, swaps: Swaps) -> None:
        self.W, self.b = network.W, network.b
        self.idle = [self._new_arrays()]  # which no thread is using
        forward = rebuilt(forward, {**swaps, dropout: None})
        example = np.zeros((1, self.W[0].shape[1]), np.uint8), np.zeros((1, 1), np.float32)
        built = on_engine("plain", forward_one, {"FORWARD": forward}, borrows=True)
        self.run = built.for_arguments_like(self.idle[0], *example)

    def _new_arrays(self) -> tuple:
        z, a = (tuple(aligned(b.shape) for b in self.b) for _ in range(2))
        return self.W, self.b, FIRST, aligned(self.W[0].shape[1:]), z, a

    def __call__(self, rows: np.ndarray) -> np.ndarray | None:
        try:
            arrays = self.idle.pop()
        except IndexError:
            arrays = self._new_arrays()
        outputs = np.empty((1, len(self.b[-1])), np.float32)
        is_finite = self.run(arrays, rows, outputs)
        self.idle.append(arrays)
        return outputs if is_finite else None


@borrowing_kernel
def is_usual(image: np.ndarray, border: np.ndarray, is_ink: np.ndarray) -> bool:
    """Whether an image is neither dim nor inverted. `is_ink` has an entry for each grey level."""
    brightest, inked = np.uint8(0), 0
    for i in range(image.shape[1]):
        brightest = max(brightest, image[0, i])
    for place in border:
        inked += is_ink[image[0, place]]
    return 2 * inked < len(border) and int(brightest) > style.SIXTEEN


class Shortcut:
    def __init__(self, network: Network, answer: Answer, watch: Watch) -> None:
        """The `network` has just been checked, and no setting has changed since its fit."""
        self.answer, self.watch, self.choices = answer, watch, network._choices()
        self.is_deskewed = network.settings_["deskew"]
        self.given = operator.attrgetter(*network.settings_)
        self.values = copy.deepcopy(self.given(network))
        self.held = operator.attrgetter("W", "b", "settings_", "style_", "_fitted")
        self.holders, self.forms = self.held(network), _forms(network)

        shape, pixels = network.image_shape_, network.n_features_in_
        self.shapes = {shape, (1, *shape), (pixels,), (1, pixels)}
        is_ink = style.is_inverted(np.arange(256), network.style_)
        self.paper = style.border_places(shape), is_ink
        self.is_usual = is_usual.for_arguments_like(np.zeros((1, pixels), np.uint8), *self.paper)

    def __call__(self, network: Network, X: Any) -> np.ndarray | None:
        """The scores, or None."""
        if type(X) is not np.ndarray or X.dtype != np.uint8 or X.shape not in self.shapes:
            return None
        rows = np.ascontiguousarray(X).reshape(1, -1)
        try:
            is_as_checked = self.given(network) == self.values
        except ValueError:  # a setting has become an array
            return None
        is_as_checked = (
            is_as_checked
            and all(map(operator.is_, self.held(network), self.holders))
            and _forms(network) == self.forms
            and network._choices() == self.choices
            and not self.watch.changed()
        )
        if not (is_as_checked and self.is_usual(rows, *self.paper)):
            return None
        if self.is_deskewed:
            rows = network.deskewed(rows.reshape(1, *network.image_shape_)).reshape(1, -1)
        return self.answer(rows)


def _forms(network: Weights) -> list:
    return [(array.shape, array.dtype) for array in network.W + network.b]
