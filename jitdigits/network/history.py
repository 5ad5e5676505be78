"""A network's record of its epochs, and its entries in the model file."""

from typing import Any

import numpy as np

from jitdigits.storage.losslog import COLUMNS, Epoch
from jitdigits.storage.modelfile import ModelFile

UNKNOWN = -1


def best_epoch(history: list[Epoch]) -> int:
    """The first epoch, from 1, with the least validation loss. The last, if none has any."""
    judged = [epoch for epoch in history if "validation_loss" in epoch]
    if not judged:
        return len(history)
    return int(min(judged, key=lambda epoch: epoch["validation_loss"])["epoch"])


def entries(history: list[Epoch], layers: int) -> dict[str, Any]:
    rows = [[epoch.get(name, UNKNOWN) for name in COLUMNS] for epoch in history]
    accuracies = [epoch.get("training_accuracy", UNKNOWN) for epoch in history]
    norms = [epoch.get("gradient_norms", [UNKNOWN] * layers) for epoch in history]
    return {
        "history": np.array(rows, np.float64).reshape(-1, len(COLUMNS)),
        "training_accuracy": np.array(accuracies, np.float64),
        "gradient_norms": np.array(norms, np.float64).reshape(-1, layers),
    }


def from_file(stored: ModelFile, layers: int) -> list[Epoch]:
    rows = stored.array("history", np.float64, (None, len(COLUMNS))).tolist()
    unknown = [UNKNOWN] * len(rows)
    accuracies = stored.array("training_accuracy", np.float64, (len(rows),), absent=unknown)
    shape = len(rows), layers
    norms = stored.array("gradient_norms", np.float64, shape, absent=np.full(shape, UNKNOWN))
    history = []
    for n, (row, accuracy) in enumerate(zip(rows, accuracies.tolist(), strict=True), 1):
        figures = row[1:] if row[-1] >= 0 else row[1:3]
        history.append(dict(zip(COLUMNS, [n, *figures], strict=False)))
        history[-1] |= {"training_accuracy": accuracy} if accuracy >= 0 else {}
        history[-1] |= {"gradient_norms": norms[n - 1].tolist()} if norms[n - 1, 0] >= 0 else {}
    return history
