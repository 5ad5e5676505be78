"""A network's record of its epochs, and going on from a saved one.

A network is a classifier with `W`, `b`, `history_`, `epochs` and `lr`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitdigits.classifier import checksum
from jitdigits.errors import Diverged, InputError, blaming, notify
from jitdigits.inputs import arrays
from jitdigits.settings import declared, flag
from jitdigits.storage.losslog import Epoch

DIVERGED_LOSS = 100  # guessing among 4096 classes costs 8.3
DIVERGED_WEIGHT = 1e6

Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of each image, from outputs and targets


def record_epoch(
    network: Any, loss: float, accuracy: float, seconds: float, validation: Any, losses: Losses
) -> Epoch:
    """Add an epoch to `history_`, with the scores on any validation set. Stops a diverged run."""
    number = len(network.history_) + 1
    limit = max(DIVERGED_LOSS, len(network.classes_))  # squared error can reach classes / 2
    sizes = (max(p.max(), -p.min()) for p in network.W + network.b)
    if not (loss < limit and all(size < DIVERGED_WEIGHT for size in sizes)):
        network.mark_fitted(False)
        raise Diverged(
            f"training diverged in epoch {number} (loss {loss:.3g}); "
            f"lower the learning rate (--lr, now {network.lr:g})"
        )
    epoch = {
        "epoch": number,
        "loss": float(loss),
        "seconds": seconds,
        "training_accuracy": accuracy,
    }
    if validation is not None:
        outputs = network.scores(network.prepare(validation[0]))
        labels = arrays.as_labels(validation[1], len(outputs))
        targets = arrays.class_numbers(network.classes_, labels)
        known = targets >= 0
        total = losses(outputs[known], targets[known]).sum()
        epoch["validation_loss"] = float(total / max(1, known.sum()))
        epoch["validation_accuracy"] = float(np.mean(outputs.argmax(axis=1) == targets))
    network.history_.append(epoch)
    return epoch


def resume(network: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Check that a trained network can go on with this data. Returns images and targets."""
    with blaming("--resume"):
        settings, images, targets = _going_on(network, X, y)
        if network.epochs < len(network.history_):
            raise InputError(f"the model has had {len(network.history_)} epochs; raise --epochs")
    if checksum(images, targets) != network.data_checksum_:
        notify(
            "resuming on other training images; "
            "to go on as before, repeat --data, --train-limit and --validation"
        )
    network.settings_, network.data_checksum_ = settings, checksum(images, targets)
    return images, targets


def partial_fit(network: Any, X: Any, y: Any, classes: Any = None) -> Any:
    """One more epoch, on these images, from the present weights and at the constant rate `lr`.

    The first call on an unfitted network needs `classes` if `y` does not hold them all.
    """
    if not network.__sklearn_is_fitted__():
        labels = arrays.as_labels(y, len(X))
        every = labels if classes is None else np.concatenate([labels, np.ravel(classes)])
        network.initialise(np.asarray(X)[np.arange(len(every)) % len(X)], every)
        network.name_features(arrays.column_names(X))
    settings, images, targets = _going_on(network, X, y)
    once = {"epochs": len(network.history_) + 1, "schedule": "constant", "patience": 0}
    once = {name: value for name, value in once.items() if name in settings}
    own = network.get_params()
    try:
        network.set_params(**once).settings_ = settings | once
        for _epoch in network.train(images, targets):
            pass
    finally:
        network.set_params(**own).settings_ = settings
    return network


def _going_on(network: Any, X: Any, y: Any) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    settings = network.checked_settings()
    for name, setting in declared(type(network)).items():
        if setting.fixed and settings[name] != network.settings_[name]:
            raise InputError(
                f"the model has {flag(name)} {network.settings_[name]}; leave that as it is"
            )
    images = network.checked_images(X)
    targets = arrays.class_numbers(network.classes_, arrays.as_labels(y, len(images)))
    if targets.min() < 0:
        raise InputError(
            "the data has classes that the model lacks; give the same --data or, at the first "
            "partial_fit, all the classes"
        )
    return settings, images, targets
