"""A network's weights and history: making room for them, and their entries in the model file."""

import math
import operator
from typing import Any

import numpy as np

from jitdigits.errors import InputError
from jitdigits.kernels.buffers import aligned
from jitdigits.storage.losslog import COLUMNS
from jitdigits.storage.modelfile import ModelFile, edited

MAX_WEIGHTS = 1 << 27
UNKNOWN = -1

Layers = tuple[np.ndarray, ...]  # one array for each layer
Shapes = list[tuple[int, ...]]  # of each layer's W, outputs first


def zeros(shapes: Shapes) -> tuple[Layers, Layers]:
    """W and b."""
    if (count := sum(map(math.prod, shapes))) > MAX_WEIGHTS:
        raise InputError(
            f"{count:,} weights are over the limit of {MAX_WEIGHTS:,}; "
            "use smaller --hidden or --layers"
        )
    return tuple(map(aligned, shapes)), tuple(aligned(shape[:1]) for shape in shapes)


def check(network: Any, shapes: Shapes) -> None:
    """Users may assign to W and b, and the kernels check no bounds. Other floats are converted."""
    for name, wanted in (("W", shapes), ("b", [shape[:1] for shape in shapes])):
        given = getattr(network, name)
        try:
            with np.errstate(over="ignore"):
                layers = tuple(np.require(array, np.float32, ["C", "W", "E"]) for array in given)
        except (TypeError, ValueError):
            raise edited(f"{name} is not an array of numbers for each layer") from None
        if (found := [array.shape for array in layers]) != list(wanted):
            raise edited(f"{name} has the shapes {found}, not {list(wanted)}")
        if not all(np.isfinite(array).all() for array in layers):
            raise edited(f"{name} has values that are NaN or infinite")
        if not isinstance(given, tuple) or any(map(operator.is_not, layers, given)):
            setattr(network, name, layers)


def entries(network: Any) -> dict[str, Any]:
    rows = [[epoch.get(name, UNKNOWN) for name in COLUMNS] for epoch in network.history_]
    accuracies = [epoch.get("training_accuracy", UNKNOWN) for epoch in network.history_]
    stored = {
        "history": np.array(rows, np.float64).reshape(-1, len(COLUMNS)),
        "training_accuracy": np.array(accuracies, np.float64),
        "data_checksum": network.data_checksum_,
    }
    if getattr(network, "best_", None) is not None:
        stored["best_weights"] = network.best_
    for n, (W, b) in enumerate(zip(network.W, network.b, strict=True), 1):
        stored |= {f"W{n}": W, f"b{n}": b}
    return stored


def restore(network: Any, stored: ModelFile, shapes: Shapes) -> None:
    numbered = list(enumerate(shapes, 1))
    network.W = tuple(stored.array(f"W{n}", np.float32, shape) for n, shape in numbered)
    network.b = tuple(stored.array(f"b{n}", np.float32, shape[:1]) for n, shape in numbered)
    network.data_checksum_ = int(stored.array("data_checksum", np.int64, ()))
    network.history_ = []
    for n, row in enumerate(stored.array("history", np.float64, (None, len(COLUMNS))).tolist(), 1):
        figures = row[1:] if row[-1] >= 0 else row[1:3]
        network.history_.append(dict(zip(COLUMNS, [n, *figures], strict=False)))
    unknown = [UNKNOWN] * len(network.history_)
    accuracies = stored.array("training_accuracy", np.float64, (len(unknown),), absent=unknown)
    for epoch, accuracy in zip(network.history_, accuracies.tolist(), strict=True):
        epoch |= {"training_accuracy": accuracy} if accuracy >= 0 else {}

    network.best_ = None
    if "best_weights" in stored.entries:  # W, b, and two statistics for each scale of a batch norm
        size = sum(math.prod(s) + s[0] * (3 if len(s) == 1 else 1) for s in shapes)
        network.best_ = stored.array("best_weights", np.float32, (size,))
