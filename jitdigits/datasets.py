"""From the data flags to training, validation and test sets."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from jitdigits import learnt, sampling
from jitdigits.classifier import MAX_CLASSES, Classifier
from jitdigits.errors import InputError, collecting_notices, notify, prefix_errors
from jitdigits.inputs import arrays, downloads
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.named_arrays import READING, Guard, NamedArray, Options, Unlabelled
from jitdigits.inputs.style import BYTE, SIXTEEN, Style, refuse_inverted
from jitdigits.settings import Settings, checked, flag
from jitdigits.support.files import PathLike
from jitdigits.support.flags import number, optional, switch, whole

if TYPE_CHECKING:
    from jitdigits.inputs.sources import Source

Read = TypeVar("Read")
Paths = PathLike | Sequence[PathLike] | None

FEWEST_ALIKE = 10  # test labels, to be taken for a placeholder
STRAY_COPIES = 0.03  # a set that shares less with a model's training set is another set
side = whole(1, math.isqrt(arrays.MAX_PIXELS))  # the check of --resize


class Dataset(NamedTuple):
    train: Labelled
    validation: Labelled | None
    test: Labelled

    def counts(self) -> str:
        """As in "600 training, 200 test"."""
        parts = zip(("training", "validation", "test"), self, strict=True)
        return ", ".join(f"{len(p.labels):,} {name}" for name, p in parts if p and len(p.labels))


def load(
    data: Paths = "mnist",
    test_data: Paths = None,
    label_column: str | None = None,
    train_limit: int | None = None,
    test_limit: int | None = None,
    validation: int = 0,
    say: Callable[[str], object] = lambda line: None,
    *,
    labels: Paths = None,
    test_labels: Paths = None,
    pixel_range: Sequence[float] | None = None,
    transpose: bool | None = None,
    invert: bool | None = None,
    resize: int | None = None,
    shape: str | Sequence[int] | None = None,
    hold_out: bool = True,
    guard: Guard = lambda files: None,
    model: Classifier | None = None,
) -> Dataset:
    """The arguments are the flags of the same names. `model` is one that will go on training."""

    def read(options: Options) -> tuple[Labelled, Labelled | None, Options]:
        with _Files(data, test_data, labels, test_labels, options, guard) as files:
            say("Loading training data...")
            train = files.training_set()
            say("Loading test data...")
            counted_from_0, test = options.counts_from_0, files.test_set()
            if options.counts_from_0 and not counted_from_0:  # only the test set has shown it
                train = files.training_set()
            if not _named_set(data):
                files.main[0].notice_unread()
        return train, test, options

    flags = label_column, pixel_range, transpose, invert, resize, shape
    given = dict(zip(READING, flags, strict=True))
    train, test, options = read_like(model, given, read, [data, test_data])
    if test and invert is None:
        refuse_inverted(test.images, Style.of(train.images))
    if test is None and not hold_out:
        test = train.take(slice(0))
    elif test is None:
        from jitdigits.splits import hold_out_share  # plain MNIST does without it

        train, test = hold_out_share(train, model)
        notify(
            f"no test set, so {len(test.labels):,} images are held out as one (seeded, "
            "stratified); see --test-data and --no-hold-out"
        )
    with prefix_errors("the test set"):
        images = arrays.fit_shape(test.images, train.images.shape[1:])
    test = Labelled(images, test.labels).coming_from(test.origin)
    _check_test_labels(classes := np.unique(train.labels), test.labels)
    train, test = _mixed(train).take(slice(train_limit)), _mixed(test).take(slice(test_limit))
    validation_set = None
    if validation:
        from jitdigits.splits import hold_out_last

        train, validation_set = hold_out_last(train, validation, model)

    if (left := len(np.unique(train.labels))) < len(classes):
        fault = f"{left} of the {len(classes)} classes are left to train on; "
        fault += "raise --train-limit" if train_limit else "lower --validation"
        if left < 2:
            raise InputError(f"only {fault}")
        notify(f"only {fault}")
    is_copy = np.isin(learnt.hashes(test.images), learnt.hashes(train.images))
    if model and len(is_copy):
        is_copy |= model._has_learnt(test.images)
    test.in_training = int(is_copy.sum())
    _notice_copies(is_copy, model)
    # What a model keeps, so that it can read the same data in the same way.
    if used := {name: getattr(options, name) for name in READING if getattr(options, name)}:
        train.reading = used | {"checksums": options.checksums}
    return Dataset(train, validation_set, test)


def for_scoring(
    model: Classifier,
    data: Paths = "mnist",
    test_data: Paths = None,
    test_limit: int | None = None,
    labels: Paths = None,
    test_labels: Paths = None,
    guard: Guard = lambda files: None,
    **reading: object,
) -> Dataset:
    """The test set for a saved model. A file that has none is scored on what the model has not
    learnt; if it was trained on that file, these are the images that were held out."""

    def read(options: Options) -> tuple[Labelled | None, Labelled]:
        follow(model, options)
        with _Files(data, test_data, labels, test_labels, options, guard) as files:
            own_test = files.test_set()
            return own_test, own_test or _with_real_labels(files.training_set(), files.main[1][0])

    own_test, test = read_like(model, reading, read, [test_data or data])
    if reading.get("invert") is None:
        refuse_inverted(test.images, model.style_)
    test = test if own_test else _not_learnt(test, model)
    test = _mixed(test)
    _notice_copies(model._has_learnt(test.images)[:test_limit], model)
    test = test.take(slice(test_limit))
    _check_test_labels(model.classes_, test.labels)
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


def _notice_copies(is_copy: np.ndarray, model: Classifier | None) -> None:
    if is_copy.any():
        is_count_exact = not (model and len(model.learnt_.sample))
        count = f"{is_copy.sum():,}" if is_count_exact else "some"
        notify(
            f"{count} of the {len(is_copy):,} test images are exact copies of training images, "
            "so the score is too high; see --test-data"
        )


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
    if not left_out or all(not path or _named_set(path) for path in paths):
        return read(as_given)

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


def checked_options(
    label_column: str | None = None,
    pixel_range: Sequence[float] | None = None,
    transpose: bool | None = None,
    invert: bool | None = None,
    resize: int | None = None,
    shape: Any = None,
) -> Options:
    if shape is not None:
        sides = re.split("[xX×,]", shape) if isinstance(shape, str) else np.ravel(shape).tolist()
        if len(sides) != 2 or not all(str(n).strip().isdecimal() and int(n) for n in sides):
            raise InputError(f"--shape takes a height and a width, as in 28x20; got {shape}")
        shape = list(map(int, sides))
    if pixel_range is not None:
        pixel_range = [checked("pixel_range", number(), end) for end in np.ravel(pixel_range)]
        if len(pixel_range) != 2 or pixel_range[0] >= pixel_range[1]:
            raise InputError("--pixel-range takes LOW and a greater HIGH; see also --invert")
    return Options(
        None if label_column is None else str(label_column),
        pixel_range,
        checked("transpose", optional(switch), transpose),
        checked("invert", optional(switch), invert),
        checked("resize", optional(side), resize),
        shape,
        pixels=shape and math.prod(shape),
    )


def _check_test_labels(classes: np.ndarray, labels: np.ndarray) -> None:
    unknown = arrays.class_numbers(classes, labels) < 0
    if len(labels) and unknown.all():
        raise InputError(
            f"no test label (such as {labels[0]}) occurs in the training set; "
            "check --data and --test-data"
        )
    if len(np.unique(labels[unknown])) > MAX_CLASSES:
        raise InputError(f"the test set has over {MAX_CLASSES:,} classes; check its labels")
    if unknown.any():
        notify(
            f"{unknown.sum():,} test images have labels that the training set lacks (such as "
            f"{labels[unknown][0]}); a model that does not know them gets those wrong"
        )


def _mixed(part: Labelled) -> Labelled:
    return part.take(sampling.interleave(part.labels)) if sampling.is_grouped(part.labels) else part


class _Files(contextlib.ExitStack):
    """What the flags name. Archives stay unpacked until the `with` block ends."""

    def __init__(
        self,
        data: Paths,
        test_data: Paths,
        labels: Paths,
        test_labels: Paths,
        options: Options,
        guard: Guard,
    ) -> None:
        super().__init__()
        self.data, self.test_data, self.options, self.guard = data, test_data, options, guard
        self.labels = _paths("--labels", labels)
        self.test_labels = _paths("--test-labels", test_labels)
        name, test_name = _named_set(data), _named_set(test_data or data)
        has_other_labels = (labels and name) or (test_labels and test_name)
        if has_other_labels or (options.converts and name and test_name):
            raise InputError(
                "--labels, --test-labels, --pixel-range, --transpose, --invert, --resize and "
                f"--shape are for data given by path, and {name or test_name} is a named set"
            )

    def _source(self, flag: str, given: Paths) -> tuple["Source", list[NamedArray]]:
        from jitdigits.inputs.sources import Source  # and the reader of every format

        source = Source(_paths(flag, given or [""]), self.options, self, self.guard)
        return source, source.first_images(flag, prefer_test=flag == "--test-data")

    @cached_property
    def main(self) -> tuple["Source", list[NamedArray]]:
        return self._source("--data", self.data)

    def training_set(self) -> Labelled:
        if name := _named_set(self.data):
            part = downloads.read(name, "train", self.guard)
        else:
            part = self.main[0].labelled(self.main[1], self.labels, "--labels")
        self.options.classes = np.unique(part.labels)
        return part

    def test_set(self) -> Labelled | None:
        if name := _named_set(self.test_data or self.data):
            return downloads.read(name, "t10k", self.guard)
        if self.test_data:
            return self._test_part(*self._source("--test-data", self.test_data))
        for test in self.main[0].test_images(self.main[1]):
            try:
                return self._test_part(self.main[0], test)
            except Unlabelled:
                if self.test_labels:
                    raise
                notify(f"{test[0].name} has no labels, so it is no test set; see --test-labels")
        if self.test_labels:
            raise InputError("--data has no test images for --test-labels; add --test-data")
        return None

    def _test_part(self, source: "Source", images: list[NamedArray]) -> Labelled:
        test = source.labelled(images, self.test_labels, "--test-labels")
        return _with_real_labels(test, images[0])


def _with_real_labels(test: Labelled, images: NamedArray) -> Labelled:
    """A competition's test file has one value in the place of every label."""
    if len(test.labels) >= FEWEST_ALIKE and len(set(test.labels)) == 1 and not images.files[1:]:
        raise Unlabelled(
            f"{images.name}: every label is {test.labels[0]}, so they are no labels; give "
            "--test-labels, or label its images with predict_digits.py"
        )
    return test


def _as_list(given: Paths) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or [])


def _named_set(given: Paths) -> str | None:
    return next((name for name in downloads.MIRRORS if _as_list(given) == [name]), None)


def _paths(flag: str, given: Paths) -> list[Path]:
    """Each may go on inside a file, as digits.zip/train.csv does."""
    paths = [Path(os.path.expanduser(name)).absolute() for name in _as_list(given or None)]
    for name, path in zip(_as_list(given), paths, strict=False):
        if not name or not (path.exists() or any(map(Path.is_file, path.parents))):
            named = f", or one of {', '.join(downloads.MIRRORS)}" if flag.endswith("data") else ""
            raise InputError(f"{flag} {name}: no such file or folder; give a path{named}")
    return paths
