"""What the data flags name, and the checks that every set of images goes through."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jitdigits import sampling
from jitdigits.classifier import Classifier
from jitdigits.errors import InputError, notify
from jitdigits.inputs import arrays, named_sets
from jitdigits.inputs.arrays import MAX_CLASSES, Labelled
from jitdigits.inputs.options import Guard, Options, Unlabelled
from jitdigits.support.files import PathLike

if TYPE_CHECKING:
    from jitdigits.inputs.named_arrays import NamedArray
    from jitdigits.inputs.sources import Source


Paths = PathLike | Sequence[PathLike] | None
FEWEST_ALIKE = 10  # test labels, to be taken for a placeholder


class Dataset(NamedTuple):
    train: Labelled
    validation: Labelled | None
    test: Labelled

    def counts(self) -> str:
        """As in "600 training, 200 test"."""
        parts = zip(("training", "validation", "test"), self, strict=True)
        return ", ".join(f"{len(p.labels):,} {name}" for name, p in parts if p and len(p.labels))


class Files(contextlib.ExitStack):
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
        name, test_name = named_set(data), named_set(test_data or data)
        has_other_labels = (labels and name) or (test_labels and test_name)
        converts = dataclasses.replace(options, resize=None).converts
        if has_other_labels or (converts and name and test_name):
            raise InputError(
                "--labels, --test-labels, --pixel-range, --transpose, --invert and --shape "
                f"are for data given by path, and {name or test_name} is a named set"
            )

    def _source(self, flag: str, given: Paths) -> tuple["Source", list["NamedArray"]]:
        from jitdigits.inputs.sources import Source  # and the reader of every format

        source = Source(_paths(flag, given or [""]), self.options, self, self.guard)
        return source, source.first_images(flag, prefer_test=flag == "--test-data")

    @cached_property
    def main(self) -> tuple["Source", list["NamedArray"]]:
        return self._source("--data", self.data)

    def _named(self, name: str, part: str) -> Labelled:
        stored = named_sets.read(name, part, self.guard)
        if not self.options.resize:
            return stored
        from jitdigits.inputs.conversion import resized

        images = resized(stored.images, self.options.resize)
        return Labelled(images, stored.labels).coming_from(stored.origin)

    def training_set(self) -> Labelled:
        if name := named_set(self.data):
            part = self._named(name, "train")
        else:
            part = self.main[0].labelled(self.main[1], self.labels, "--labels")
        self.options.classes = np.unique(part.labels)
        return part

    def test_set(self) -> Labelled | None:
        if name := named_set(self.test_data or self.data):
            return self._named(name, "t10k")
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

    def _test_part(self, source: "Source", images: list["NamedArray"]) -> Labelled:
        test = source.labelled(images, self.test_labels, "--test-labels")
        return with_real_labels(test, images[0])


def with_real_labels(test: Labelled, images: "NamedArray") -> Labelled:
    """A competition's test file has one value in the place of every label."""
    if len(test.labels) >= FEWEST_ALIKE and len(set(test.labels)) == 1 and not images.files[1:]:
        raise Unlabelled(
            f"{images.name}: every label is {test.labels[0]}, so they are no labels; give "
            "--test-labels, or label its images with predict_digits.py"
        )
    return test


def mixed(part: Labelled) -> Labelled:
    return part.take(sampling.interleave(part.labels)) if sampling.is_grouped(part.labels) else part


def check_test_labels(classes: np.ndarray, labels: np.ndarray) -> None:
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


def notice_copies(is_copy: np.ndarray, model: Classifier | None) -> None:
    if is_copy.any():
        is_count_exact = not (model and len(model.learnt_.sample))
        count = f"{is_copy.sum():,}" if is_count_exact else "some"
        notify(
            f"{count} of the {len(is_copy):,} test images are exact copies of training images, "
            "so the score is too high; see --test-data"
        )


def _as_list(given: Paths) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or [])


def named_set(given: Paths) -> str | None:
    return next((name for name in named_sets.NAMES if _as_list(given) == [name]), None)


def _paths(flag: str, given: Paths) -> list[Path]:
    """Each may go on inside a file, as digits.zip/train.csv does."""
    paths = [Path(os.path.expanduser(name)).absolute() for name in _as_list(given or None)]
    for name, path in zip(_as_list(given), paths, strict=False):
        if not name or not (path.exists() or any(map(Path.is_file, path.parents))):
            named = f", or one of {', '.join(named_sets.NAMES)}" if flag.endswith("data") else ""
            raise InputError(f"{flag} {name}: no such file or folder; give a path{named}")
    return paths
