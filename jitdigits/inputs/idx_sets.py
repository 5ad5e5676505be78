"""Finding and reading a set of IDX files: MNIST and its relatives, as people have them on disk."""

import os
import re
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import idx
from jitdigits.errors import InputError, blaming
from jitdigits.inputs.labelled import Labelled

DEPTH = 3  # folders below --data that are searched, as in archive/MNIST/raw
SUFFIX = re.compile(r"(idx\d?([-_.](u?byte|short|int|float|double))?|ubyte)(\.gz)?$", re.IGNORECASE)
NAME = re.compile(
    r"(?P<prefix>.*?)(?P<part>train|t10k|test)?[-_.]?(?P<kind>images|labels)"
    r"(?P<dash>[-_.])idx\d[-_.][a-z]+(?P<gz>\.gz)?"
)


class File(NamedTuple):
    path: Path
    family: tuple[Path, str]  # the folder and prefix that a set's files share
    spelling: tuple[str, bool]  # the separator, and whether the name ends in .gz
    is_test: bool
    kind: str  # images or labels


def parse(path: Path) -> File | None:
    if path.name.startswith(".") or not (name := NAME.fullmatch(path.name.lower())):
        return None
    wrapped = NAME.fullmatch(path.parent.name.lower())  # Kaggle puts a file in a folder of its name
    folder = path.parent.parent if wrapped else path.parent
    is_test = name["part"] in ("t10k", "test")
    return File(
        path, (folder, name["prefix"]), (name["dash"], bool(name["gz"])), is_test, name["kind"]
    )


def scan(folder: Path, depth: int = DEPTH) -> list[File]:
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            if depth and not entry.name.startswith(".") and os.access(entry, os.R_OK | os.X_OK):
                found += scan(Path(entry), depth - 1)
        elif "idx" in entry.name.lower() and (file := parse(Path(entry))):
            found.append(file)
    return found


class IdxSet:
    """The set in a folder, or the set that a file belongs to.

    `for_test` starts from test images.
    """

    def __init__(self, path: Path, files: list[File], for_test: bool = False) -> None:
        self.files = files
        self._content = cache(lambda file: zlib.crc32(idx.read(file.path).tobytes()))
        if path.is_dir():
            self.chosen = self._only_set(path, for_test)
        else:
            self.chosen = next(file for file in files if file.path == path)
            if self.chosen.kind == "labels":
                raise InputError(
                    f"{path}: this is a labels file; name the images file or its folder"
                )

    def _only_set(self, folder: Path, for_test: bool) -> File:
        images = [file for file in self.files if file.kind == "images"]
        starts = [file for file in images if file.is_test == for_test] or (
            images if for_test else []
        )
        if not starts:
            raise InputError(
                f"{folder}: no training images (train-images-idx3-ubyte) here; add that file"
            )
        if len(starts) > 1 and (
            len({file.family[1] for file in starts}) > 1 or len(set(map(self._content, starts))) > 1
        ):
            names = ", ".join(str(file.path.relative_to(folder)) for file in starts)
            raise InputError(
                f"{folder} holds different sets ({names}); name the images file of one"
            )
        return max(
            starts, key=lambda start: sum(file.family == start.family for file in self.files)
        )

    def _find(self, is_test: bool, kind: str) -> File | None:
        """The chosen file's relative: spelt alike if possible, and never one of another set."""
        chosen = self.chosen
        family = [file for file in self.files if file.family == chosen.family]
        rivals = [
            f for f in family if (f.is_test, f.kind) == (chosen.is_test, "images") and f != chosen
        ]
        wanted = [file for file in family if (file.is_test, file.kind) == (is_test, kind)]
        for file in sorted(
            wanted, key=lambda file: (file != chosen, file.spelling != chosen.spelling)
        ):
            owners = [
                rival for rival in rivals if rival.spelling == file.spelling != chosen.spelling
            ]
            if all(self._content(owner) == self._content(chosen) for owner in owners):
                return file
        return None

    def first(self) -> Labelled:
        return self._read(self.chosen)

    def test(self) -> Labelled | None:
        if self.chosen.is_test:
            return None
        images, labels = self._find(True, "images"), self._find(True, "labels")
        if labels and not images:
            raise InputError(
                f"{labels.path}: its images file (t10k-images-idx3-ubyte) is missing; add it"
            )
        return self._read(images) if images else None

    def _read(self, images_file: File) -> Labelled:
        labels_file = self._find(images_file.is_test, "labels")
        if labels_file is None:
            raise InputError(
                f"{images_file.path}: its labels file (...-labels-idx1-ubyte) is missing; add it"
            )
        images, labels = read_images(images_file.path), idx.read(labels_file.path)
        if labels.ndim == 2 and labels.shape[1] == 8 and labels.dtype == np.int32:
            labels = labels[:, 0]  # QMNIST: the other columns describe the writer
        if labels.ndim > 2:
            raise InputError(
                f"{labels_file.path}: holds images, not labels; check for swapped files"
            )
        with blaming(f"{images_file.path} and {labels_file.path.name}"):
            return Labelled.checked(images, labels)


def read_images(path: Path) -> np.ndarray:
    images = idx.read(path)
    if images.ndim < 2:
        raise InputError(f"{path}: holds labels, not images; check for swapped files")
    return upright(images, path)


def upright(images: np.ndarray, path: Path) -> np.ndarray:
    """EMNIST stores its images transposed. Only the file's name tells."""
    is_emnist = path.name.lower().startswith("emnist") and images.ndim == 3
    return np.ascontiguousarray(images.transpose(0, 2, 1)) if is_emnist else images
