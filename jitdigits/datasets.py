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

from jitdigits.classifier import Classifier
from jitdigits.errors import InputError, collecting_notices, notify, prefix_errors
from jitdigits.inputs import arrays, downloads
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.named_arrays import READING, Guard, NamedArray, Options, Unlabelled
from jitdigits.inputs.style import Style, refuse_inverted
from jitdigits.settings import Settings, checked
from jitdigits.support.files import PathLike
from jitdigits.support.flags import number, optional, switch, whole

if TYPE_CHECKING:
    from jitdigits.inputs.sources import Source

Read = TypeVar("Read")
Paths = PathLike | Sequence[PathLike] | None

FEWEST_ALIKE = 10  # test labels, to be taken for a placeholder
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
        train, test = hold_out_share(train, HELD_OUT)
        notify(
            f"no test set, so {len(test.labels):,} images are held out as one (seeded, "
            "stratified); see --test-data and --no-hold-out"
        )
    with prefix_errors("the test set"):
        images = arrays.fit_shape(test.images, train.images.shape[1:])
    test = Labelled(images, test.labels).coming_from(test.origin)
    _check_test_labels(classes := np.unique(train.labels), test.labels)
    train, test = _mixed(train).take(slice(train_limit)), _mixed(test).take(slice(test_limit))
    train, validation_set = hold_out_last(train, validation) if validation else (train, None)

    if (left := len(np.unique(train.labels))) < len(classes):
        fault = f"{left} of the {len(classes)} classes are left to train on; "
        fault += "raise --train-limit" if train_limit else "lower --validation"
        if left < 2:
            raise InputError(f"only {fault}")
        notify(f"only {fault}")
    firsts = first_copies(train.images, test.images)[len(train.images) :]
    test.in_training = int(np.count_nonzero(firsts < len(train.images)))
    if test.in_training:
        notify(
            f"{test.in_training:,} of the {len(firsts):,} test images are exact copies of training "
            "images, which flatters the score"
        )
    train.reading = options.record()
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
    """The test set for a saved model. A file that has none is scored whole, unless the model was
    trained on it: then the images that were held out are scored again."""

    def read(options: Options) -> tuple[Labelled | None, Labelled]:
        options.follow(model)
        with _Files(data, test_data, labels, test_labels, options, guard) as files:
            own_test = files.test_set()
            return own_test, own_test or _with_real_labels(files.training_set(), files.main[1][0])

    own_test, test = read_like(model, reading, read, [test_data or data])
    if reading.get("invert") is None:
        refuse_inverted(test.images, model.style_)
    if not own_test and model.was_trained_on(test.images):
        fifth = hold_out_share(test, HELD_OUT)[1]
        if not model.was_trained_on(fifth.images):
            notify("the model was trained on this data; its held-out images are scored")
            test = fifth
    test = _mixed(test).take(slice(test_limit))
    if model.was_trained_on(test.images):
        notify("the model was trained on these images, so the score is too high; see --test-data")
    _check_test_labels(model.classes_, test.labels)
    return Dataset(test.take(slice(0)), None, test)


def read_like(
    model: object, given: Settings, read: Callable[[Options], Read], paths: list[Paths]
) -> Read:
    """`read(options)`, with any flags that the model was trained with, if this is the same data.

    Other data may be stored either way round, so there the user must say.
    """
    stored = getattr(model, "reading_", {})
    left_out = {k: stored[k] for k in READING if given.get(k) is None and k in stored}
    if not left_out or all(not path or _named_set(path) for path in paths):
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
    if name := min(left_out.keys() & {"transpose", "invert"}, default=None):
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


# Holding images out, and finding the copies that would flatter a score.


def first_copies(*sets: np.ndarray) -> np.ndarray:
    """For each image of these sets in turn: the number of the first that equals it."""
    rows = list(map(arrays.as_rows, sets))
    words = rows[0].shape[1] // 8  # a quick hash of 8 bytes at a time rules out nearly all
    factors = np.random.default_rng(0).integers(1 << 63, size=words, dtype=np.uint64) * 2 + 1
    hashes = np.concatenate([some[:, : 8 * words].view(np.uint64) @ factors for some in rows])
    in_order = np.sort(hashes)
    is_suspect = np.isin(hashes, in_order[1:][in_order[1:] == in_order[:-1]])

    firsts, start = np.arange(len(hashes)), 0
    seen: dict[bytes, int] = {}
    for some in rows:
        for n in np.flatnonzero(is_suspect[start : start + len(some)]).tolist():
            firsts[start + n] = seen.setdefault(some[n].tobytes(), start + n)
        start += len(some)
    return firsts


def hold_out_share(part: Labelled, share: float) -> tuple[Labelled, Labelled]:
    """Split off a seeded share of each class, but never all of it. Copies go together."""
    distinct, copy_of = np.unique(first_copies(part.images), return_inverse=True)
    labels = part.labels[distinct]
    order = arrays.interleave(labels)
    by_class = order[np.argsort(labels[order], kind="stable")]
    is_test = np.zeros(len(order), bool)
    for group in np.split(by_class, np.cumsum(np.unique(labels, return_counts=True)[1])[:-1]):
        is_test[group[: min(len(group) - 1, max(1, round(share * len(group))))]] = True
    if not is_test.any():
        raise InputError(
            "no class has two images that differ, so none can be held out; add some, or --test-data"
        )
    return part.take(~is_test[copy_of]), part.take(is_test[copy_of])


def hold_out_last(part: Labelled, count: int) -> tuple[Labelled, Labelled]:
    """Split off the last `count` distinct images, with any copies of them."""
    distinct, copy_of = np.unique(first_copies(part.images), return_inverse=True)
    if count >= len(distinct):
        raise InputError(
            f"--validation {count} leaves none of the {len(distinct):,} training images; lower it"
        )
    if len(distinct) == len(copy_of):  # slices take no memory
        return part.take(slice(-count)), part.take(slice(-count, None))
    is_validation = copy_of >= len(distinct) - count
    return part.take(~is_validation), part.take(is_validation)
