"""Which epochs a network trains for. With --patience, it stops early and keeps its best weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jitdigits.errors import InputError


def epochs(network: Any, validation: Any) -> Iterator[int]:
    """The numbers, from 0, of the epochs that are left. The caller records each in `history_`."""
    patience = network.settings_["patience"]
    if patience and validation is None:
        raise InputError("--patience needs --validation, or fit(X, y, validation=(X, y))")
    if not patience or not network.history_:
        network.best_ = None  # the best epoch's weights, as one vector
    if patience and network.best_ is None and best_epoch(network) < len(network.history_):
        raise InputError(
            f"--patience: this model was at its best in epoch {best_epoch(network)}, and those "
            "weights were not kept; train it anew with --patience"
        )
    for epoch in range(len(network.history_), network.epochs):
        if patience and epoch - best_epoch(network) >= patience:
            break
        if patience and best_epoch(network) == epoch:
            network.best_ = np.concatenate([values.ravel() for values in learnt(network)])
        yield epoch
    if patience and best_epoch(network) < len(network.history_):
        start = 0
        for values in learnt(network):
            values[...] = network.best_[start : start + values.size].reshape(values.shape)
            start += values.size


def best_epoch(network: Any) -> int:
    """The first epoch, from 1, with the least validation loss. The last, if none has any."""
    judged = [epoch for epoch in network.history_ if "validation_loss" in epoch]
    if not judged:
        return len(network.history_)
    return min(judged, key=lambda epoch: epoch["validation_loss"])["epoch"]


def learnt(network: Any) -> list[np.ndarray]:
    """Everything that predictions depend on: W, b, and batch norm's statistics."""
    statistics = network.memory_.statistics.values() if hasattr(network, "memory_") else []
    return [*network.W, *network.b, *statistics]
