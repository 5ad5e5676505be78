"""From the data flags to training, validation and test sets."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitdigits.errors import InputError, blaming, notify
from jitdigits.inputs import arrays, downloads, idx_sets
from jitdigits.inputs.labelled import Labelled

HELD_OUT = 0.2  # the share that becomes the test set when there is none

Reader = tuple[Callable[[], Labelled], Callable[[], Labelled | None]]  # its images; any test images


class Dataset(NamedTuple):
    train: Labelled
    validation: Labelled | None
    test: Labelled


def load(
    data: str = "mnist",
    test_data: str | None = None,
    label_column: str | None = None,
    train_limit: int | None = None,
    test_limit: int | None = None,
    validation: int = 0,
    say: Callable[[str], object] = lambda line: None,
) -> Dataset:
    """The arguments are the flags of the same names."""
    say("Loading training data...")
    read_train, read_test = _open("--data", data, label_column)
    train = read_train()
    say("Loading test data...")
    test = _open("--test-data", test_data, label_column)[0]() if test_data else read_test()

    if test is None:
        train, test = hold_out(train, HELD_OUT)
        notify(
            f"no test set, so {len(test.labels):,} images are held out as one (seeded, "
            "stratified); see --test-data"
        )
    with blaming(test_data or data):
        test = test._replace(images=arrays.fit_shape(test.images, train.images.shape[1:]))
    train, test = _mixed(train).take(slice(train_limit)), _mixed(test).take(slice(test_limit))
    if validation >= len(train.labels):
        raise InputError(
            f"--validation {validation} leaves none of the {len(train.labels):,} training "
            "images; lower it"
        )
    held = train.take(slice(-validation, None)) if validation else None
    train = train.take(slice(len(train.labels) - validation))

    unknown = arrays.class_numbers(np.unique(train.labels), test.labels) < 0
    if unknown.all():
        raise InputError(
            f"no test label (such as {test.labels[0]}) occurs in the training set; "
            "check --data and --test-data"
        )
    if unknown.any():
        notify(
            f"{unknown.sum():,} test images have labels that training never sees (such as "
            f"{test.labels[unknown][0]}); they count as errors"
        )
    return Dataset(train, held, test)


def for_scoring(
    was_trained_on: Callable[[np.ndarray], bool],
    data: str,
    test_data: str | None,
    label_column: str | None,
    test_limit: int | None,
) -> Dataset:
    """The test set for a saved model. A file that has none is scored whole, unless the model was
    trained on it: then the images that were held out are scored again."""
    if test_data:
        test = _open("--test-data", test_data, label_column)[0]()
    else:
        read_all, read_test = _open("--data", data, label_column)
        own_test = read_test()
        test = own_test or read_all()
        if not own_test and was_trained_on(test.images):
            held = hold_out(test, HELD_OUT)[1]
            if not was_trained_on(held.images):
                notify(f"the model was trained on {data}; its held-out images are scored")
                test = held
    test = _mixed(test).take(slice(test_limit))
    if was_trained_on(test.images):
        notify("the model was trained on these images, so the score is too high; see --test-data")
    return Dataset(test.take(slice(0)), None, test)


def hold_out(part: Labelled, share: float) -> tuple[Labelled, Labelled]:
    """Split off a seeded share of each class, which keeps at least one image."""
    order = arrays.interleave(part.labels)
    by_class = order[np.argsort(part.labels[order], kind="stable")]
    held = np.zeros(len(order), bool)
    for group in np.split(by_class, np.cumsum(np.unique(part.labels, return_counts=True)[1])[:-1]):
        held[group[: min(len(group) - 1, max(1, round(share * len(group))))]] = True
    if not held.any():
        raise InputError(
            "no class has two images, so none can be held out; add images or --test-data"
        )
    return part.take(~held), part.take(held)


def _mixed(part: Labelled) -> Labelled:
    return part.take(arrays.interleave(part.labels)) if arrays.is_grouped(part.labels) else part


def _open(flag: str, source: str, label_column: str | None) -> Reader:
    path = (
        downloads.fetch(source)
        if source in downloads.MIRRORS
        else Path(source).expanduser().absolute()
    )
    if not source or not path.exists():
        raise InputError(
            f"{flag} {source}: no such file or folder; "
            f"give a path, or one of {', '.join(downloads.MIRRORS)}"
        )
    for_test = flag == "--test-data"
    named = None if path.is_dir() else idx_sets.parse(path)
    if named or path.is_dir():
        files = idx_sets.scan(named.family[0], 1) if named else idx_sets.scan(path)
        if not files:
            return _class_folders(path, for_test)
        found = idx_sets.IdxSet(path, files, for_test)
        return found.first, found.test
    from jitdigits.inputs import archives, tables  # the named sets start sooner without these

    if path.suffix.lower() in (".npz", ".zip"):
        return lambda: archives.first(path, for_test), lambda: archives.read(path, archives.TEST)
    if not tables.NAME.search(path.name):
        raise InputError(
            f"{flag} {source}: unknown kind of file; give .csv, .tsv, .npz, a folder, or IDX files "
            "named like train-images-idx3-ubyte"
        )
    return lambda: tables.read(path, label_column), lambda: None


def _class_folders(path: Path, for_test: bool) -> Reader:
    from jitdigits.inputs import folders  # Pillow is slow to import

    train, test = folders.parts(path)
    if first := (test or train) if for_test else train:
        return lambda: folders.read(first), lambda: folders.read(test) if test else None
    raise InputError(
        f"{path}: no IDX files (train-images-idx3-ubyte and so on) or training class folders here; "
        "check the path, and name a CSV or .npz file itself"
    )
