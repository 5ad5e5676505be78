"""A network's weights and history: making room for them, and their entries in the model file."""

import math
from typing import Any

import numpy as np

from jitdigits.errors import InputError
from jitdigits.kernels.buffers import aligned
from jitdigits.storage.losslog import COLUMNS
from jitdigits.storage.modelfile import ModelFile

MAX_WEIGHTS = 1 << 27
NO_VALIDATION = -1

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


def entries(network: Any) -> dict[str, Any]:
    rows = [[epoch.get(name, NO_VALIDATION) for name in COLUMNS] for epoch in network.history_]
    stored = {
        "history": np.array(rows, np.float64).reshape(-1, len(COLUMNS)),
        "data_checksum": network.data_checksum_,
    }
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
