"""Reading data for a trained model: as its own data was read, and without what it has learnt."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.data_files import (
    Dataset,
    Files,
    Paths,
    check_test_labels,
    mixed,
    named_set,
    notice_copies,
    with_real_labels,
)
from jitdigits.errors import InputError, collecting_notices, notify
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.options import READING, Guard, Options, checked_options
from jitdigits.inputs.style import BYTE, SIXTEEN, refuse_inverted
from jitdigits.settings import Settings, flag

Read = TypeVar("Read")
STRAY_COPIES = 0.03  # a set that shares less with a model's training set is another set


def test_set(
    model: Classifier,
    data: Paths,
    test_data: Paths,
    test_limit: int | None,
    labels: Paths,
    test_labels: Paths,
    guard: Guard,
    reading: Settings,
) -> Dataset:
    """All of `datasets.for_scoring`."""

    def read(options: Options) -> tuple[Labelled | None, Labelled]:
        follow(model, options)
        with Files(data, test_data, labels, test_labels, options, guard) as files:
            own_test = files.test_set()
            return own_test, own_test or with_real_labels(files.training_set(), files.main[1][0])

    own_test, test = read_like(model, reading, read, [test_data or data])
    if reading.get("invert") is None:
        refuse_inverted(test.images, model.style_)
    test = test if own_test else _not_learnt(test, model)
    test = mixed(test)
    notice_copies(model._has_learnt(test.images)[:test_limit], model)
    test = test.take(slice(test_limit))
    check_test_labels(model.classes_, test.labels)
    return Dataset(test.take(slice(0)), None, test)


def _not_learnt(part: Labelled, model: Classifier) -> Labelled:
    """Or all of it, if the model has learnt every image."""
    from jitdigits.splits import hold_out_share

    is_learnt = model._has_learnt(part.images)
    if is_learnt.sum() > STRAY_COPIES * min(len(is_learnt), len(model.learnt_.hashes)):
        with contextlib.suppress(InputError):  # none were held out
            held_out = hold_out_share(part, model)[1]
            notify("the model was trained on this data; its held-out images are scored")
            return held_out
    if is_learnt.all() or not is_learnt.any():
        return part
    notify(f"the {is_learnt.sum():,} images that the model has learnt are left out of the score")
    return part.take(~is_learnt)


def follow(model: Classifier, options: Options) -> None:
    """Tell the readers what a trained model has settled."""
    options.classes = model.classes_
    options.pixels = options.pixels or (None if options.resize else model.n_features_in_)
    brightest = max(model.style_.paper, model.style_.ink)
    options.stays_dim = model.white_ == BYTE and brightest <= SIXTEEN


def read_like(
    model: object, given: Settings, read: Callable[[Options], Read], paths: list[Paths]
) -> Read:
    """`read(options)`, with any flags that the model was trained with, if this is the same data.

    Other data may be stored in another way. So if those flags change its pixels, the user must say.
    """
    stored = getattr(model, "reading_", {})
    left_out = {k: stored[k] for k in READING if given.get(k) is None and k in stored}
    as_given, as_trained = checked_options(**given), checked_options(**given | left_out)
    if not left_out:
        return read(as_given)
    if all(not path or named_set(path) for path in paths):  # which are stored in the usual way
        return read(dataclasses.replace(as_given, resize=as_trained.resize))

    def read_as_trained() -> tuple[Read, list[str]] | None:
        with contextlib.suppress(InputError), collecting_notices() as notices:
            return read(as_trained), notices
        return None

    attempt = read_as_trained()
    if not attempt or set(as_trained.checksums).isdisjoint(stored["checksums"]):
        result = read(as_given)
        pixel_flags = [name for name in left_out if name != "label_column"]
        if not (pixel_flags and as_given.checksums):  # photos have none, and take no such flag
            return result
        if not attempt or as_given.checksums != as_trained.checksums:
            raise _which_flags({name: left_out[name] for name in pixel_flags})
    for notice in attempt[1]:
        notify(notice)
    return attempt[0]


def _which_flags(flags: Settings) -> InputError:
    used, choices = [], []
    for name, value in flags.items():
        figures = ("x" if name == "shape" else " ").join(f"{n:g}" for n in np.ravel(value) * 1)
        used.append(flag(name) if value is True else f"{flag(name)} {figures}")
        choices.append(f"--{name} or --no-{name}" if value is True else f"its own {flag(name)}")
    return InputError(
        f"the model's own data was read with {' '.join(used)}, and this is other data; "
        f"give {', and '.join(choices)}"
    )
