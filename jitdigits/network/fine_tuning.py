"""--start-from: a new run that begins with a trained network's weights."""

import copy
import os
from typing import Any

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.inputs.arrays import as_labels, as_numbers_if_all_are, class_numbers
from jitdigits.inputs.style import notice_inversion
from jitdigits.settings import declared, flag
from jitdigits.splits import FEWEST_NEW
from jitdigits.support.files import PathLike

Network = Any  # a Classifier that has Weights. base.py, which has that class, imports this file


def source_for(network: Network, given: Network | PathLike) -> Network:
    """`given` is a file, or a network, which may be the very one that is about to start afresh."""
    with prefix_errors("--start-from"):
        if isinstance(given, str | os.PathLike):
            return type(network).load(given)
        if not isinstance(given, Classifier) or given.method != network.method:
            raise InputError(f"give a trained {type(network).__name__}, or its file")
        given._require_fitted()
        return copy.copy(given)


def new_to(source: Network, validation: tuple | None) -> tuple | None:
    """Without the images that the source has learnt, on which nothing could beat it."""
    if validation is None:
        return None
    with prefix_errors("validation"):
        is_new = ~source._has_learnt(validation[0])
        if is_new.all():
            return validation
        if is_new.sum() < FEWEST_NEW:
            raise InputError("the model to start from has learnt these images; give new ones")
        notify(f"{np.sum(~is_new):,} validation images have been learnt already, and are left out")
        return np.asarray(validation[0])[is_new], as_labels(validation[1], len(is_new))[is_new]


def add_classes(network: Network, source: Network, targets: np.ndarray) -> np.ndarray:
    """Keep the source's classes too, unless the data has none of them. Returns the new targets."""
    ours, theirs = network.classes_, source.classes_
    if class_numbers(theirs, ours).max() < 0:
        notify("the model to start from knows none of these classes, so the last layer is new")
        return targets
    lacking = as_numbers_if_all_are(theirs[class_numbers(ours, theirs) < 0])  # "7" is 7
    if len(lacking):
        network.classes_ = np.unique(np.concatenate([ours, lacking]))
    return class_numbers(network.classes_, ours)[targets]


def take_weights(network: Network, source: Network, images: np.ndarray) -> None:
    """All of them, but in the last layer only those of the classes that the source knows."""
    if source.image_shape_ != network.image_shape_:
        sizes = ["{}x{}".format(*model.image_shape_) for model in (source, network)]
        raise InputError(
            f"--start-from: the model takes images of {sizes[0]}, and these are {sizes[1]}; "
            "see --resize"
        )
    changed = [
        f"{flag(name)} {source.settings_[name]}, not {network.settings_[name]}"
        for name, setting in declared(type(network)).items()
        if setting.fixed and name != "optimizer"
        if source.settings_[name] != network.settings_[name]
    ]
    (*theirs, their_last), (*ours, our_last) = source._shapes(), network._shapes()
    if theirs != ours or their_last[1:] != our_last[1:]:
        raise InputError(f"--start-from: the layers do not fit; the model has {'; '.join(changed)}")
    if changed:
        notify(f"the weights to start from were learnt with {'; '.join(changed)}")
    notice_inversion(images, source.style_)

    for n in range(len(network.W) - 1):
        network.W[n][:], network.b[n][:] = source.W[n], source.b[n]
    rows = class_numbers(source.classes_, network.classes_)
    for own, known in ((network.W[-1], source.W[-1]), (network.b[-1], source.b[-1])):
        own[rows >= 0] = known[rows[rows >= 0]]
    for n, values in source.statistics_.items():
        network.statistics_[n][:] = values
    for name, values in network.own._arrays.items():
        if getattr(source.own, name, np.empty(0)).shape == values.shape:
            values[...] = getattr(source.own, name)
        else:
            notify(f"the model to start from has no own array {name} of this shape, so it is new")
