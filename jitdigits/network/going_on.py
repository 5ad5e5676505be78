"""Training a network further: by --resume on the same data, or by `partial_fit` on any."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jitdigits import learnt, sampling
from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.inputs import arrays
from jitdigits.network import weights
from jitdigits.network.weights import OptimiserState
from jitdigits.settings import declared, flag
from jitdigits.storage import migrations

if TYPE_CHECKING:
    from jitdigits.network.base import Examples, Network

ANNEALED_SHARE = 1 / 20  # of a schedule's peak rate, for `partial_fit` after that schedule


def resume(network: Network, X: ArrayLike, y: ArrayLike) -> Examples:
    """Check that a trained network can go on with this data."""
    advice = "to begin a new run from its weights, use --start-from"
    done = f"the model has had {len(network.history_)} epochs; raise --epochs or, {advice}"
    with prefix_errors("--resume"):
        if network.epochs < len(network.history_):
            raise InputError(done)
        images, targets = _go_on_with(network, X, y)
        hashes = learnt.hashes(images)
        checksum = learnt.checksum(hashes, np.unique(np.ravel(y), return_inverse=True)[1])
        if network.data_checksum_ not in (checksum, migrations.sampled_checksum(images, targets)):
            raise InputError(
                "these are other training images; repeat --data and the flags that go with "
                f"it or, {advice}"
            )
    network.data_checksum_, network.learnt_ = checksum, network.learnt_.with_more(hashes)
    network._weigh(targets)
    progress, now = network._progress, weights.snapshot(network)
    if network.epochs == len(network.history_):
        notify(f"nothing is trained: {done}")
    elif progress.last is not None:  # the optimiser's state belongs to the last epoch's weights
        progress.go_back_to_last(network)
    elif progress.best_epoch() < len(network.history_) and np.all(progress.best == now):
        notify("this older file lacks its last epoch's weights, so it goes on from its best")
    return images, targets


def partial_fit(network: Network, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None) -> None:
    y = np.atleast_1d(y)
    with network._restored_on_error():
        if not network.__sklearn_is_fitted__():
            _first_partial_fit(network, X, y, classes)
        images, targets = _go_on_with(network, X, y)
        earlier = network._progress.class_counts
        network._progress.class_counts = earlier + np.bincount(targets, minlength=len(earlier))
        if rule := network.settings_["class_weight"]:
            drawn = sampling.drawn_after(earlier, targets, network.classes_, rule, network.seed)
            images, targets = images[drawn], targets[drawn]
        if not len(images):
            return
        network.learnt_ = network.learnt_.with_more(learnt.hashes(images))
        fitted, before = network.settings_, weights.snapshot(network)
        once = {"epochs": len(network.history_) + 1, "schedule": "constant", "patience": 0}
        once["lr"] = fitted["lr"] * (ANNEALED_SHARE if network._progress.is_annealed else 1)
        network._progress.last = None
        state = network.optimiser_state_
        network.optimiser_state_ = OptimiserState(state.steps, state.values.copy())
        try:
            network.settings_ = fitted | once
            list(network.train(images, targets, None))
        except BaseException:
            weights.go_back_to(network, before)
            raise
        finally:
            network.settings_ = fitted


def _first_partial_fit(network: Network, X: ArrayLike, y: np.ndarray, classes: Any) -> None:
    images = np.asarray(X)
    images = images[None] if len(y) == 1 != len(images) else images  # a single image
    labels = arrays.as_labels(y, len(images))
    every = labels if classes is None else np.concatenate([labels, np.ravel(classes)])
    if len(np.unique(every)) < 2:
        raise InputError("y has only one class; list them all in the first partial_fit's classes")
    network._initialise(images[np.arange(len(every)) % len(images)], every)
    network._name_features(arrays.column_names(X))
    network._progress.class_counts[:] = 0


def _go_on_with(network: Network, X: ArrayLike, y: ArrayLike) -> Examples:
    wanted = network.checked_settings()
    for name, declaration in declared(type(network)).items():
        if declaration.fixed and wanted[name] != network.settings_[name]:
            raise InputError(
                f"the model has {flag(name)} {network.settings_[name]}; leave that as it is"
            )
    images = network._checked_images(X)
    targets = network._class_numbers(y, len(images))
    if targets.min() < 0:
        raise InputError(
            "the data has classes that the model lacks; give the same --data or, at the first "
            "partial_fit, all the classes"
        )
    network._progress = replace(
        network._progress, history=list(network.history_)
    )  # in case this fails
    if wanted["lr"] != network.settings_["lr"]:  # a rate that the user has changed is obeyed
        network._progress.is_annealed = False
    if network._saved_state() is None:  # SGD without momentum has no velocity to hand on
        state = network.optimiser_state_
        network.optimiser_state_ = OptimiserState(state.steps, np.zeros_like(state.values))
    network.settings_, network._image_weights = wanted, None
    network._check_trainable(len(images))
    return images, targets
