"""Taking images through a script's `forward`, and perhaps its `backward`. Nothing is moved."""

import contextlib
import inspect
import io
from typing import Any, NamedTuple

import numpy as np

from jitdigits.engine import seed_random_numbers
from jitdigits.jit.compiler import Swaps, kernel, rebuilt
from jitdigits.jit.stamps import python_of
from jitdigits.kernels import dropout
from jitdigits.kernels.dense import scaled_pixels
from jitdigits.network.per_sample import LABEL, Functions
from jitdigits.network.runner import Net, Runner, without
from jitdigits.network.weights import Weights

ARGUMENTS = {"forward": 7, "loss_of": 4, "backward": 5}  # how many `pass_through` gives each
OUTPUTS, LOSSES, GRADIENTS = range(3)  # how far it goes

FORWARD: Any = None  # the script's functions take these places
LOSS_OF: Any = None
BACKWARD: Any = None


class Passed(NamedTuple):
    """What became of some images."""

    outputs: np.ndarray  # (images, classes)
    losses: np.ndarray  # (images,)
    traces: np.ndarray  # if they are wanted, (images, 2, all units): a and dz


@kernel
def pass_through(
    net: Net, images: np.ndarray, order: np.ndarray, labels: np.ndarray, depth: int, passed: Passed
) -> None:
    (W, _, own, buffers, masks), (outputs, losses, traces) = net, passed
    _, z, a, dz, _ = buffers
    for s in range(len(order)):
        predict(net, images, order, s)
        for k in range(outputs.shape[1]):
            outputs[s, k] = a[-1][k]
        if len(traces):
            join(a, traces[s, 0])
        if depth >= LOSSES:
            losses[s] = LOSS_OF(own, z, a, labels[s])
        if depth >= GRADIENTS:
            BACKWARD(W, own, buffers, masks, labels[s])
            join(dz, traces[s, 1])


@kernel
def predict(net: Net, images: np.ndarray, order: np.ndarray, s: int) -> None:
    W, b, own, buffers, masks = net
    scaled_pixels(images, order, s, buffers.x)
    FORWARD(W, b, own, buffers.x, buffers.z, buffers.a, masks)


@kernel
def join(vectors: tuple, joined: np.ndarray) -> None:
    start = 0
    for vector in vectors:
        for j in range(len(vector)):
            joined[start + j] = vector[j]
        start += len(vector)


@kernel
def left_out(*_: object) -> float:
    return np.nan


def can_call(functions: Functions, name: str) -> bool:
    """Whether a function still takes its usual arguments. A script may have added its own."""
    with contextlib.suppress(TypeError):
        inspect.signature(python_of(getattr(functions, name))).bind(*range(ARGUMENTS[name]))
        return True
    return False


class Passes(Runner):
    def __init__(
        self,
        network: Weights,
        functions: Functions,
        swaps: Swaps,
        may_tune: bool,
        depth: int,
        dtype: Any = np.float32,
        dropping: tuple[float, int] = (0, 0),
    ) -> None:
        """For calls up to this `depth`. `dropping` is dropout's share and seed."""
        self.dropping = dropping
        self.loaded: object = None

        def with_swaps(swaps: Swaps) -> Any:
            own = [
                rebuilt(f, swaps) if n <= depth else left_out for n, f in enumerate(functions[:3])
            ]
            return rebuilt(pass_through, dict(zip(map(str.upper, ARGUMENTS), own, strict=True)))

        unused = [] if dropping[0] else [dropout.dropout, dropout.dropout_backward]
        super().__init__(network, without(unused, with_swaps, swaps), may_tune, dtype)

    def _lay_out(self, layout: Any) -> None:
        super()._lay_out(layout)
        self.idle: list[tuple] = [self.new_arrays(layout.new_x())]  # which no thread is using

    def _example(self) -> tuple:
        image = np.ones(
            (1, self.shapes[0][1]), np.uint8 if self.dtype is np.float32 else self.dtype
        )
        own = self.network.own._copies(self.dtype)
        return self._arguments(self.idle[0], own, image, np.zeros(1, LABEL), GRADIENTS, True)

    def _arguments(
        self,
        arrays: tuple,
        own: Any,
        images: np.ndarray,
        labels: np.ndarray,
        depth: int,
        traced: bool,
    ) -> tuple:
        (W, b, buffers), count, dtype = arrays, len(images), self.dtype
        shape = (count, 2, sum(map(len, b))) if traced else (0, 2, 0)
        results = (
            np.empty((count, len(b[-1])), dtype),
            np.empty(count, dtype),
            np.zeros(shape, dtype),
        )
        net = W, b, own, buffers, self.new_masks(*self.dropping)
        return net, images, np.arange(count), labels, depth, Passed(*results)

    def __call__(
        self,
        images: np.ndarray,
        labels: np.ndarray | None,
        depth: int,
        traced: bool = False,
        own: Any = None,
    ) -> Passed:
        """`images` are rows, in 0..255. Several threads may call this at once."""
        try:
            arrays = self.idle.pop()
        except IndexError:
            arrays = self.new_arrays(self.layout.new_x())
        self.layout.forget_images(arrays[2].x)
        labels = np.zeros(len(images), LABEL) if labels is None else labels.astype(LABEL)
        own = own or self.network.own._copies(self.dtype)
        arguments = self._arguments(
            arrays, own, images, labels, depth, traced or depth == GRADIENTS
        )
        if self.is_random:
            seed_random_numbers(self.dropping[1])
        if self.edited and depth == GRADIENTS:  # what `backward` prints belongs to training
            with contextlib.redirect_stdout(io.StringIO()):
                self.run(*arguments)
        else:
            self.run(*arguments)
        self.idle.append(arrays)
        return arguments[-1]

    def by_layer(self, traces: np.ndarray) -> list[np.ndarray]:
        """(images, all units) as a list of (images, units)."""
        return np.split(traces, np.cumsum([shape[0] for shape in self.shapes[:-1]]), axis=1)
