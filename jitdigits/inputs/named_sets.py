"""The data sets that --data knows by name: where they lie, and reading them."""

import os
from pathlib import Path

import numpy as np
import platformdirs

import idx
from jitdigits.errors import InputError, prefix_errors
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.options import Guard

NAMES = "mnist", "fashion", "kmnist"
FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


def folder(name: str) -> Path:
    """Where a named set lives: under $JITDIGITS_DATA, in the checkout, or in the user's cache."""
    package = Path(__file__).resolve().parents[1]
    installed = (package / "data").is_dir()  # a wheel carries MNIST inside the package
    shipped = (package if installed else package.parent) / "data" / name
    if root := os.environ.get("JITDIGITS_DATA"):
        chosen = Path(root, name)
        return shipped if name == "mnist" and not chosen.is_dir() else chosen
    if installed and name != "mnist":
        return platformdirs.user_cache_path("jitdigits") / name
    return shipped


def read(name: str, part: str, guard: Guard) -> Labelled:
    """The part "train" or "t10k" of a named set. A file may have been unpacked."""
    place = folder(name)
    if missing(place):
        from jitdigits.inputs.downloads import fetch

        fetch(name)
    packed = [place / file for file in FILES]
    files = [file if file.exists() else file.with_suffix("") for file in packed]
    guard(files)
    images, labels = (idx.read(file) for file in files if file.name.startswith(part))
    with prefix_errors(place):
        if images.dtype != np.uint8 or images.ndim != 3 or not images.size:
            raise InputError(
                f"its {part} images are not those of {name}; give the folder as a path"
            )
        return Labelled.checked(images, labels).coming_from({"index": np.arange(len(images))})


def missing(place: Path) -> list[str]:
    """The files that are neither there nor unpacked there."""
    return [
        f for f in FILES if not (place / f).exists() and not (place / f).with_suffix("").exists()
    ]
