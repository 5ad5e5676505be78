"""A network's weights, what training keeps beside them, and their entries in the model file."""

import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitdigits.errors import InputError
from jitdigits.jit.buffers import aligned
from jitdigits.kernels.optimisers import Optimiser
from jitdigits.storage.modelfile import ModelFile, edited

MAX_WEIGHTS = 1 << 27

Arrays = tuple[np.ndarray, ...]  # one for each layer
Shapes = list[tuple[int, ...]]  # of each layer's W, outputs first


class Buffers(NamedTuple):
    """What a per-sample step works in: a vector for each layer. dz means dL/dz."""

    z: Arrays  # W x + b
    a: Arrays  # its activation; the last is the network's output
    mask: Arrays  # for dropout; without that, all ones
    h: Arrays  # mask a
    dz: Arrays
    da: Arrays
    dh: Arrays


@dataclass
class OptimiserState:
    steps: int  # that it has taken
    values: np.ndarray  # (rows, parameters), for W1, b1, W2, ...


def split(vector: np.ndarray, shapes: Shapes) -> tuple[Arrays, Arrays]:
    """A vector that holds W1, b1, W2, ..., seen as W and b."""
    views, start = [], 0
    for shape in [part for whole in shapes for part in (whole, whole[:1])]:
        views.append(vector[start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return tuple(views[::2]), tuple(views[1::2])


def parameter_count(shapes: Shapes) -> int:
    return sum(math.prod(shape) + shape[0] for shape in shapes)


class Weights:
    """`W[n]` has its outputs first. In batch norm it is a vector: each channel's scale."""

    W: Arrays
    b: Arrays
    statistics_: dict[int, np.ndarray]  # for batch norm n: its running means and variances
    optimiser_state_: OptimiserState

    def shapes(self) -> Shapes:
        raise NotImplementedError

    def allocate(self, optimiser: Optimiser) -> None:
        shapes = self.shapes()
        if (count := sum(map(math.prod, shapes))) > MAX_WEIGHTS:
            raise InputError(
                f"{count:,} weights are over the limit of {MAX_WEIGHTS:,}; "
                "use smaller --hidden or --layers"
            )
        self.W, self.b = tuple(map(aligned, shapes)), tuple(aligned(s[:1]) for s in shapes)
        self.forget_training(optimiser)

    def forget_training(self, optimiser: Optimiser) -> None:
        values = np.zeros((optimiser.rows, parameter_count(self.shapes())), np.float32)
        self.optimiser_state_ = OptimiserState(0, values)
        unit = np.array([[0], [1]], np.float32)  # a mean of 0 and a variance of 1
        self.statistics_ = {n: unit.repeat(len(W), 1) for n, W in enumerate(self.W) if W.ndim == 1}

    def snapshot(self) -> np.ndarray:
        """All that predictions depend on, as one vector."""
        return np.concatenate([part.ravel() for part in self._learnt()])

    def go_back_to(self, snapshot: np.ndarray) -> None:
        ends = np.cumsum([part.size for part in self._learnt()])
        for part, values in zip(self._learnt(), np.split(snapshot, ends[:-1]), strict=True):
            part[...] = values.reshape(part.shape)

    def _learnt(self) -> list[np.ndarray]:
        return [*self.W, *self.b, *self.statistics_.values()]

    def check_arrays(self) -> None:
        """Users may assign to W and b, and kernels check no bounds. Other floats are converted."""
        shapes = self.shapes()
        for name, wanted in (("W", shapes), ("b", [shape[:1] for shape in shapes])):
            given = getattr(self, name)
            try:
                with np.errstate(over="ignore"):
                    arrays = tuple(np.require(a, np.float32, ["C", "W", "E"]) for a in given)
            except (TypeError, ValueError):
                raise edited(f"{name} is not an array of numbers for each layer") from None
            if (found := [array.shape for array in arrays]) != wanted:
                raise edited(f"{name} has the shapes {found}, not {wanted}")
            if not all(np.isfinite(array).all() for array in arrays):
                raise edited(f"{name} has values that are NaN or infinite")
            if not isinstance(given, tuple) or any(map(operator.is_not, arrays, given)):
                setattr(self, name, arrays)

    def weight_entries(self) -> dict[str, Any]:
        entries: dict[str, Any] = {"steps": self.optimiser_state_.steps}
        for n, (W, b) in enumerate(zip(self.W, self.b, strict=True), 1):
            entries |= {f"W{n}": W, f"b{n}": b}
        for n, (mean, variance) in self.statistics_.items():
            entries |= {f"mean{n + 1}": mean, f"variance{n + 1}": variance}
        return entries

    def restore_weights(self, stored: ModelFile, optimiser: Optimiser) -> None:
        numbered = list(enumerate(self.shapes(), 1))
        self.W = tuple(stored.array(f"W{n}", np.float32, shape) for n, shape in numbered)
        self.b = tuple(stored.array(f"b{n}", np.float32, shape[:1]) for n, shape in numbered)
        self.forget_training(optimiser)
        absent = 0 if str(stored.entry("method")) in ("mlp", "ann") else None  # in older files
        self.optimiser_state_.steps = int(stored.array("steps", np.int64, (), 0, absent=absent))
        for n, (mean, variance) in self.statistics_.items():
            mean[:] = stored.array(f"mean{n + 1}", np.float32, mean.shape)
            variance[:] = stored.array(f"variance{n + 1}", np.float32, mean.shape, least=0)
