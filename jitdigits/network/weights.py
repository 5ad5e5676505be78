"""A network's weights, what training keeps beside them, and their entries in the model file."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from jitdigits.engine.buffers import aligned
from jitdigits.errors import InputError
from jitdigits.kernels.optimisers import Optimiser
from jitdigits.network.own import OwnArrays
from jitdigits.storage.modelfile import Entries, ModelFile, edited

MAX_WEIGHTS = 1 << 27

Arrays = tuple[np.ndarray, ...]  # one for each layer
Shapes = list[tuple[int, ...]]  # of each layer's W, outputs first
Results = tuple[np.ndarray, np.ndarray]  # the outputs, (n, classes), and the losses, (n,)


@dataclass
class OptimiserState:
    steps: int  # that it has taken
    values: np.ndarray  # (rows, parameters), for W1, b1, W2, ..., and last any learnt own arrays


def split(vector: np.ndarray, shapes: Shapes) -> tuple[Arrays, Arrays]:
    """A vector that holds W1, b1, W2, ..., seen as W and b."""
    views, start = [], 0
    for shape in [part for whole in shapes for part in (whole, whole[:1])]:
        views.append(vector[start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return tuple(views[::2]), tuple(views[1::2])


def parameter_count(shapes: Shapes) -> int:
    return sum(math.prod(shape) + shape[0] for shape in shapes)


class Weights(Protocol):
    """`W[n]` has its outputs first. In batch norm it is a vector: each channel's scale."""

    W: Arrays
    b: Arrays
    statistics_: dict[int, np.ndarray]  # for batch norm n: its running means and variances
    optimiser_state_: OptimiserState
    own: OwnArrays

    @property
    def _optimiser(self) -> Optimiser: ...

    def _shapes(self) -> Shapes: ...


def allocate(network: Weights) -> None:
    shapes = network._shapes()
    if (count := sum(map(math.prod, shapes))) > MAX_WEIGHTS:
        raise InputError(
            f"{count:,} weights are over the limit of {MAX_WEIGHTS:,}; "
            "use smaller --hidden or --layers"
        )
    network.W, network.b = tuple(map(aligned, shapes)), tuple(aligned(s[:1]) for s in shapes)
    forget_training(network)


def forget_training(network: Weights) -> None:
    network.own = OwnArrays()
    new_optimiser_state(network)
    unit = np.array([[0], [1]], np.float32)  # a mean of 0 and a variance of 1
    norms = [n for n, W in enumerate(network.W) if W.ndim == 1]
    network.statistics_ = {n: unit.repeat(len(network.W[n]), 1) for n in norms}


def new_optimiser_state(network: Weights) -> None:
    count = parameter_count(network._shapes()) + network.own._learnt_size()
    network.optimiser_state_ = OptimiserState(0, np.zeros((network._optimiser.rows, count), "f"))


def chunk_size(network: Weights, pixels: int) -> int:
    """How many images to take at a time: as many as stay in the cache (a megabyte), and take well
    under a second."""
    return max(1, min(2048, (1 << 20) // pixels, (1 << 28) // sum(W.size for W in network.W)))


def snapshot(network: Weights) -> np.ndarray:
    """All that predictions depend on, as one vector."""
    return np.concatenate([part.ravel() for part in learnt(network)])


def go_back_to(network: Weights, snapshot: np.ndarray) -> None:
    ends = np.cumsum([part.size for part in learnt(network)])
    for part, values in zip(learnt(network), np.split(snapshot, ends[:-1]), strict=True):
        part[...] = values.reshape(part.shape)


def learnt(network: Weights) -> list[np.ndarray]:
    return [*network.W, *network.b, *network.statistics_.values(), *network.own._arrays.values()]


def check(network: Weights) -> None:
    """Users may assign to these arrays, and kernels check no bounds. Other floats are converted."""
    shapes = network._shapes()
    norms = {n: (2, *shape) for n, shape in enumerate(shapes) if len(shape) == 1}
    network.W = _fitting("W", network.W, shapes)
    network.b = _fitting("b", network.b, [shape[:1] for shape in shapes])
    given = network.statistics_
    if not isinstance(given, dict) or given.keys() != norms.keys():
        raise edited(f"statistics_ is not a dict with the keys {list(norms)}")
    arrays = _fitting("statistics_", [given[n] for n in norms], list(norms.values()))
    if any(variances.min() < 0 for _, variances in arrays):
        raise edited("statistics_ has a variance below 0")
    given.update(zip(norms, arrays, strict=True))


def _fitting(name: str, given: Iterable[ArrayLike], shapes: Shapes) -> Arrays:
    try:
        with np.errstate(over="ignore"):
            arrays = tuple(np.require(a, np.float32, ["C", "W", "E"]) for a in given)
    except (TypeError, ValueError):
        raise edited(f"{name} is not an array of numbers for each layer") from None
    if (found := [array.shape for array in arrays]) != shapes:
        raise edited(f"{name} has the shapes {found}, not {shapes}")
    if not all(np.isfinite(array).all() for array in arrays):
        raise edited(f"{name} has values that are NaN or infinite")
    return given if isinstance(given, tuple) and all(map(operator.is_, arrays, given)) else arrays


def entries(network: Weights) -> Entries:
    found: Entries = {"steps": network.optimiser_state_.steps}
    for n, (W, b) in enumerate(zip(network.W, network.b, strict=True), 1):
        found |= {f"W{n}": W, f"b{n}": b}
    for n, (mean, variance) in network.statistics_.items():
        found |= {f"mean{n + 1}": mean, f"variance{n + 1}": variance}
    return found | network.own._entries()


def restore(network: Weights, stored: ModelFile) -> None:
    numbered = list(enumerate(network._shapes(), 1))
    network.W = tuple(stored.array(f"W{n}", np.float32, shape) for n, shape in numbered)
    network.b = tuple(stored.array(f"b{n}", np.float32, shape[:1]) for n, shape in numbered)
    forget_training(network)
    network.own = OwnArrays._from_file(stored)
    new_optimiser_state(network)
    absent = 0 if str(stored.entry("method")) in ("mlp", "ann") else None  # in older files
    network.optimiser_state_.steps = int(stored.array("steps", np.int64, (), 0, absent=absent))
    for n, (mean, variance) in network.statistics_.items():
        mean[:] = stored.array(f"mean{n + 1}", np.float32, mean.shape)
        variance[:] = stored.array(f"variance{n + 1}", np.float32, mean.shape, least=0)


def lengths(arrays: np.ndarray) -> np.ndarray:
    """The Euclidean length of arrays[0], of arrays[1], ..."""
    rows = arrays.reshape(len(arrays), -1)
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
