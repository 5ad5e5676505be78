"""Opening what earlier releases stored, where an absent entry's default is not enough."""

import zlib
from typing import Any

import numpy as np

from jitdigits.storage.modelfile import ModelFile


def adopt_pickle_of_format_1(model: Any, attributes: dict[str, Any], style: type) -> None:
    """Such a pickle holds the object's attributes, and not the entries of its model file."""
    vars(model).update(attributes)
    if "_style" in attributes:  # it is fitted
        model.style_, model.data_checksum_ = style(*model._style), attributes.get("_checksum")
        model.settings_ = type(model)().checked_settings() | model.settings_  # newer ones' defaults
    if "W" in attributes:
        model._forget_training()
    if "_moments" in attributes:  # a CNN
        state = model.optimiser_state_
        state.steps, state.values[:] = model._steps, model._moments[: len(state.values)]


def drop_attributes_of_formats_2_to_4(model: Any) -> None:
    """A network's pickle had these beside its model file, which holds the same."""
    if "W" in vars(model):
        for name in ("history_", "best_", "last_", "start_loss_", "is_annealed_", "draw_weights_"):
            vars(model).pop(name, None)


def sampled_checksum(images: np.ndarray, targets: np.ndarray) -> int:
    """The `data_checksum` of formats 1 to 4."""
    sample = images[:: max(1, len(images) // 256)]
    return zlib.crc32(sample.tobytes() + targets.astype("<i4").tobytes())


def add_classes_to_finder(stored: ModelFile, layers: int) -> None:
    """A finder of formats 2 to 4 gets the classes that it lacks, and never chooses them: slash and
    colon before its letter, and three before its "nothing". Format 2 also lacks operators.

    It cannot see a word, and its releases made up for that by lower odds on letters and operators.
    Those go into its biases.
    """
    lacks_operators = stored.array("format", np.int64, ()) < 3
    places = [13, 13, 14, 14, 14, 14] if lacks_operators else [13, 13, 15, 15, 15]
    for name, value in ((f"W{layers}", 0), (f"b{layers}", -20)):
        array = stored.entry(name)
        if array.ndim and len(array) > max(places) and array.dtype.kind == "f":
            stored.entries[name] = np.insert(array, places, value, axis=0)
            if name.startswith("b"):
                stored.entries[name][15:17] += np.log([0.3, 0.1])
