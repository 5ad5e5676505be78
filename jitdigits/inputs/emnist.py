"""EMNIST stores its images transposed, and its classes' letters apart. Only its names tell."""

import re
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, prefix_errors
from jitdigits.inputs.named_arrays import IDX, TABLE, Content, NamedArray
from jitdigits.inputs.options import Options
from jitdigits.support import text


def is_transposed(images: NamedArray) -> bool:
    is_published_form = images.kind in (IDX, TABLE) or images.path.suffix == ".mat"
    return is_published_form and images.path.name.lower().startswith("emnist")


def mapping_for(images: NamedArray, found: list[NamedArray]) -> NamedArray | None:
    """A row for each class: its number, and the code of its character."""
    if not (split := re.match("emnist[-_][a-z]+", images.path.name.lower())):
        return None
    for array in found:
        if array.path == images.path and array.inner.endswith("mapping"):
            return array
    for folder in images.path.absolute().parents[:2]:
        if (path := folder / f"{split[0]}-mapping.txt").is_file():
            return NamedArray(path, TABLE, None, lambda _, path=path: _read(path))  # type: ignore[misc]
    return None


def _read(path: Path) -> Content:
    with prefix_errors(path):
        rows = [re.findall(r"\b\d+\b", line) for _, line in text.lines(path)]
    return Content(np.array([row[:2] for row in rows if len(row) > 1], np.float64))


def named(labels: np.ndarray, mapping: NamedArray) -> np.ndarray:
    rows = mapping.read(Options()).values
    letters = {int(row[0]): chr(int(row[1])) for row in rows if 32 < row[1] < 0xD800}
    if unknown := set(labels.tolist()) - letters.keys():
        raise InputError(f"{mapping.name} has no class {min(unknown)}; mend or remove that file")
    return np.array([letters[label] for label in labels.tolist()])
