"""A folder of image files with a subfolder for each class, perhaps below train/ and test/."""

import unicodedata
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, blaming, notify
from jitdigits.inputs import arrays, pictures
from jitdigits.inputs.labelled import Labelled
from jitdigits.support.threads import progress

TRAIN, TEST, VALIDATION = ("train", "training"), ("test", "testing"), ("val", "valid", "validation")


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in pictures.entries(folder) if path.is_dir()]


def parts(folder: Path) -> tuple[Path | None, Path | None]:
    """The folders that hold the training classes and the test classes."""
    inside = _subfolders(folder)
    if len(inside) == 1 and _subfolders(inside[0]) and inside[0].name.lower() not in TEST:
        return parts(inside[0])  # a wrapper, as unpacking an archive leaves

    def named(names: tuple[str, ...]) -> Path | None:  # a class may be called train, too
        return next((p for p in inside if p.name.lower() in names and _subfolders(p)), None)

    train, test = named(TRAIN), named(TEST) or named(VALIDATION)
    if not train and not test:
        return folder if inside else None, None
    if unused := [path.name for path in inside if path not in (train, test)]:
        notify(f"{folder}: passed over {', '.join(unused)}; only train/ and test/ are read")
    if test and test.name.lower() in VALIDATION:
        notify(f"{test} serves as the test set")
    return train, test


def read(folder: Path) -> Labelled:
    files, labels = [], []
    for subfolder in _subfolders(folder):
        found = pictures.find(subfolder)
        if not found:
            notify(f"{subfolder} holds no images, so it is not a class")
        files += found
        labels += [unicodedata.normalize("NFC", subfolder.name)] * len(found)  # macOS splits é
    if not files:
        raise InputError(f"{folder}: no images in its subfolders; put each class in a subfolder")
    if loose := pictures.find(folder, depth=0):
        notify(f"passed over {len(loose)} image(s) outside the class folders, such as {loose[0]}")

    width, height = pictures.page(files[0]).size
    with blaming(folder):
        arrays.check_size(len(files), width * height)
    images, coloured = np.empty((len(files), height, width), np.uint8), False
    for i, file in enumerate(progress(files, "Reading")):
        picture, size, _, pages = pictures.page(file)
        if pages > 1:
            notify(f"{file} has {pages} pages, and only the first is used")
        if size != (width, height):
            raise InputError(
                f"{file} is {size[0]}x{size[1]} but {files[0]} is {width}x{height}; "
                "resize the images to one size"
            )
        images[i] = np.asarray(picture.convert("L"))
        coloured |= picture.mode == "RGB" and bool(np.ptp(np.asarray(picture), axis=2).any())
    if coloured:
        notify("colour images were turned into grey")
    with blaming(folder):
        return Labelled.checked(images, labels)
