"""Data sets in one .npz file, as Keras and MedMNIST have them."""

from functools import partial
from pathlib import Path

from jitdigits.errors import InputError, blaming
from jitdigits.inputs.labelled import Labelled
from jitdigits.storage import npz

TRAIN = [("x_train", "y_train"), ("train_images", "train_labels"), ("images", "labels"), ("x", "y")]
TEST = [("x_test", "y_test"), ("test_images", "test_labels")]


def read(path: Path, keys: list[tuple[str, str]]) -> Labelled | None:
    """The first of these pairs of images and labels that the file has, in any letter case."""
    for pair in keys:
        with blaming(path):
            stored = npz.read(path, partial(_is_one_of, pair))
            found = {name.lower(): array for name, array in stored.items()}
            if len(found) == 1:
                raise InputError(f"it has only one of {pair[0]} and {pair[1]}; save both")
        if found:
            with blaming(f"{path}, {pair[0]} and {pair[1]}"):
                return Labelled.checked(found[pair[0]], found[pair[1]])
    return None


def _is_one_of(names: tuple[str, str], name: str) -> bool:
    return name.lower() in names


def first(path: Path, for_test: bool) -> Labelled:
    part = read(path, TEST + TRAIN if for_test else TRAIN)
    if part is None:
        raise InputError(
            f"{path}: no x_train and y_train, or train_images and train_labels, in this archive; "
            "save the arrays under those names (a .zip must be unpacked first)"
        )
    return part
