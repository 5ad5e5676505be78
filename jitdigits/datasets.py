"""From the data flags to training, validation and test sets."""

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from jitdigits.errors import InputError, blaming, collecting_notices, notify
from jitdigits.inputs import arrays, downloads
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.found import READING, Found, Guard, Options, Unlabelled
from jitdigits.inputs.style import Style, refuse_inverted
from jitdigits.settings import checked
from jitdigits.splits import first_copies, hold_out, hold_out_last
from jitdigits.support.files import PathLike
from jitdigits.support.flags import number, optional, switch, whole

if TYPE_CHECKING:
    from jitdigits.inputs.sources import Source

Read = TypeVar("Read")

HELD_OUT = 0.2  # the share that becomes the test set when there is none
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
    data: PathLike = "mnist",
    test_data: PathLike | None = None,
    label_column: str | None = None,
    train_limit: int | None = None,
    test_limit: int | None = None,
    validation: int = 0,
    say: Callable[[str], object] = lambda line: None,
    *,
    labels: PathLike | None = None,
    test_labels: PathLike | None = None,
    pixel_range: Sequence[float] | None = None,
    transpose: bool | None = None,
    invert: bool | None = None,
    resize: int | None = None,
    guard: Guard = lambda files: None,
    model: Any = None,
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
            if data not in downloads.MIRRORS:
                files.main[0].notice_unread()
        return train, test, options

    given = dict(zip(READING, (label_column, pixel_range, transpose, invert, resize), strict=True))
    train, test, options = read_like(model, given, read, [data, test_data])
    if test and invert is None:
        refuse_inverted(test.images, Style.of(train.images))
    if test is None:
        train, test = hold_out(train, HELD_OUT)
        notify(
            f"no test set, so {len(test.labels):,} images are held out as one (seeded, "
            "stratified); see --test-data"
        )
    with blaming(test_data or data):
        images = arrays.fit_shape(test.images, train.images.shape[1:])
    test = Labelled(images, test.labels).coming_from(test.origin)
    train, test = _mixed(train).take(slice(train_limit)), _mixed(test).take(slice(test_limit))
    train, held = hold_out_last(train, validation) if validation else (train, None)

    _check_test_labels(np.unique(train.labels), test.labels)
    firsts = first_copies(train.images, test.images)[len(train.images) :]
    test.in_training = int(np.count_nonzero(firsts < len(train.images)))
    if test.in_training:
        notify(
            f"{test.in_training:,} of the {len(firsts):,} test images are exact copies of training "
            "images, which flatters the score"
        )
    train.reading = options.record()
    return Dataset(train, held, test)


def for_scoring(
    model: Any,
    data: PathLike = "mnist",
    test_data: PathLike | None = None,
    test_limit: int | None = None,
    labels: PathLike | None = None,
    test_labels: PathLike | None = None,
    guard: Guard = lambda files: None,
    **reading: Any,
) -> Dataset:
    """The test set for a saved model. A file that has none is scored whole, unless the model was
    trained on it: then the images that were held out are scored again."""

    def read(options: Options) -> tuple[Labelled | None, Labelled]:
        options.follow(model)
        with _Files(data, test_data, labels, test_labels, options, guard) as files:
            own_test = files.test_set()
            return own_test, own_test or files.training_set()

    own_test, test = read_like(model, reading, read, [test_data or data])
    if reading.get("invert") is None:
        refuse_inverted(test.images, model.style_)
    if not own_test and model.was_trained_on(test.images):
        held = hold_out(test, HELD_OUT)[1]
        if not model.was_trained_on(held.images):
            notify(f"the model was trained on {data}; its held-out images are scored")
            test = held
    test = _mixed(test).take(slice(test_limit))
    if model.was_trained_on(test.images):
        notify("the model was trained on these images, so the score is too high; see --test-data")
    _check_test_labels(model.classes_, test.labels)
    return Dataset(test.take(slice(0)), None, test)


def read_like(
    model: Any, given: dict[str, Any], read: Callable[[Options], Read], paths: list[Any]
) -> Read:
    """`read(options)`, with any flags that the model was trained with, if this is the same data.

    Other data may be stored either way round, so there the user must say.
    """
    stored = getattr(model, "reading_", {})
    left_out = {
        name: stored[name] for name in READING if given.get(name) is None and name in stored
    }
    if not left_out or all(not path or path in downloads.MIRRORS for path in paths):
        return read(checked_options(**given))
    options = checked_options(**given | left_out)
    with contextlib.suppress(InputError):
        with collecting_notices() as notices:
            result = read(options)
        if not set(options.checksums).isdisjoint(stored["checksums"]):
            for notice in notices:
                notify(notice)
            return result
    result = read(checked_options(**given))
    for name in sorted(left_out.keys() & {"transpose", "invert"}):
        raise InputError(
            f"the model's own data was read with --{name}, and this is other data; "
            f"give --{name} or --no-{name}"
        )
    return result


def checked_options(
    label_column: str | None = None,
    pixel_range: Sequence[float] | None = None,
    transpose: bool | None = None,
    invert: bool | None = None,
    resize: int | None = None,
) -> Options:
    if pixel_range is not None:
        pixel_range = [checked("pixel_range", number(), end) for end in np.ravel(pixel_range)]
        if len(pixel_range) != 2 or pixel_range[0] >= pixel_range[1]:
            raise InputError("--pixel-range takes LOW and a greater HIGH; see also --invert")
    return Options(
        label_column,
        pixel_range,
        checked("transpose", optional(switch), transpose),
        checked("invert", optional(switch), invert),
        checked("resize", optional(side), resize),
    )


def _check_test_labels(classes: np.ndarray, labels: np.ndarray) -> None:
    unknown = arrays.class_numbers(classes, labels) < 0
    if unknown.all():
        raise InputError(
            f"no test label (such as {labels[0]}) occurs in the training set; "
            "check --data and --test-data"
        )
    if unknown.any():
        notify(
            f"{unknown.sum():,} test images have labels that the training set lacks (such as "
            f"{labels[unknown][0]}); a model that does not know them gets those wrong"
        )


def _mixed(part: Labelled) -> Labelled:
    return part.take(arrays.interleave(part.labels)) if arrays.is_grouped(part.labels) else part


class _Files(contextlib.ExitStack):
    """What the flags name. Archives stay unpacked until the `with` block ends."""

    def __init__(
        self,
        data: PathLike,
        test_data: PathLike | None,
        labels: PathLike | None,
        test_labels: PathLike | None,
        options: Options,
        guard: Guard,
    ) -> None:
        super().__init__()
        self.data, self.test_data, self.options, self.guard = data, test_data, options, guard
        self.labels = _path("--labels", labels) if labels else None
        self.test_labels = _path("--test-labels", test_labels) if test_labels else None
        is_named, is_test_named = (name in downloads.MIRRORS for name in (data, test_data or data))
        is_unused = options.converts and is_named and is_test_named
        if is_unused or (labels and is_named) or (test_labels and is_test_named):
            raise InputError(
                "--labels, --test-labels, --pixel-range, --transpose, --invert and --resize are "
                f"for data given by path, and {data if is_named else test_data} is a named set"
            )

    def _source(self, flag: str, name: PathLike) -> "Source":
        from jitdigits.inputs.sources import Source  # and the reader of every format

        return Source(_path(flag, name), self.options, self, self.guard)

    @cached_property
    def main(self) -> tuple["Source", list[Found]]:
        source = self._source("--data", self.data)
        return source, source.first_images("--data")

    def training_set(self) -> Labelled:
        if self.data in downloads.MIRRORS:
            part = downloads.read(str(self.data), "train", self.guard)
        else:
            source, images = self.main
            part = source.labelled(images, self.labels, "--labels")
        self.options.classes = np.unique(part.labels)
        return part

    def test_set(self) -> Labelled | None:
        if (name := self.test_data or self.data) in downloads.MIRRORS:
            return downloads.read(str(name), "t10k", self.guard)
        if self.test_data:
            source = self._source("--test-data", self.test_data)
            images = source.first_images("--test-data", prefer_test=True)
            return source.labelled(images, self.test_labels, "--test-labels")
        source, train = self.main
        for test in source.test_images(train):
            try:
                return source.labelled(test, self.test_labels, "--test-labels")
            except Unlabelled:
                if self.test_labels:
                    raise
                notify(f"{test[0].name} has no labels, so it is no test set; see --test-labels")
        if self.test_labels:
            raise InputError(f"{self.data} has no test images for --test-labels; add --test-data")
        return None


def _path(flag: str, name: PathLike) -> Path:
    """It may go on inside a file, as digits.zip/train.csv does."""
    path = Path(os.path.expanduser(name))
    if not name or not (path.exists() or any(map(Path.is_file, path.parents))):
        named = f", or one of {', '.join(downloads.MIRRORS)}" if flag.endswith("data") else ""
        raise InputError(f"{flag} {name}: no such file or folder; give a path{named}")
    return path.absolute()
