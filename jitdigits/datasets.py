"""From the data flags to training, validation and test sets."""

from collections.abc import Callable, Sequence

import numpy as np

from jitdigits import learnt
from jitdigits.classifier import Classifier
from jitdigits.data_files import Dataset as Dataset
from jitdigits.data_files import Files, Paths, check_test_labels, mixed, named_set, notice_copies
from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.inputs import arrays
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.options import READING, Guard, Options, checked_options
from jitdigits.inputs.style import Style, refuse_inverted
from jitdigits.settings import Settings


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
        with Files(data, test_data, labels, test_labels, options, guard) as files:
            say("Loading training data...")
            train = files.training_set()
            say("Loading test data...")
            counted_from_0, test = options.counts_from_0, files.test_set()
            if options.counts_from_0 and not counted_from_0:  # only the test set has shown it
                train = files.training_set()
            if not named_set(data):
                files.main[0].notice_unread()
        return train, test, options

    flags = label_column, pixel_range, transpose, invert, resize, shape
    given: Settings = dict(zip(READING, flags, strict=True))
    if model:
        from jitdigits.model_data import read_like

        train, test, options = read_like(model, given, read, [data, test_data])
    else:
        train, test, options = read(checked_options(**given))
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
    check_test_labels(classes := np.unique(train.labels), test.labels)
    train, test = mixed(train).take(slice(train_limit)), mixed(test).take(slice(test_limit))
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
    notice_copies(is_copy, model)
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

    from jitdigits import model_data

    return model_data.test_set(
        model, data, test_data, test_limit, labels, test_labels, guard, reading
    )
