"""What every container yields: named arrays, which are read only once they have been chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitdigits.inputs import names
from jitdigits.inputs.options import Options

FEWEST_PIXELS = 16  # a row with fewer numbers is not taken for an image, unless a flag names it

# The kinds of container. Of two sets in one folder, the kind that is listed first is read.
IDX, CLASS_FOLDERS, ARRAY, TABLE, PICTURES = "IDX", "class folders", "array", "table", "pictures"
PRIORITY = {IDX: 0, CLASS_FOLDERS: 1, ARRAY: 2, TABLE: 2, PICTURES: 3}


class Content(NamedTuple):
    values: np.ndarray  # pixels, labels, or pictures that are not yet decoded (paths or bytes)
    labels: np.ndarray | None = None  # if the same rows or folders hold the images' labels
    ids: list[str] | None = None  # a table's name for each row
    id_name: str = ""  # the heading of that column, unless it only may hold ids
    cells: Sequence[list[str]] = ()  # all the rows of a table of labels

    @property
    def holds_files(self) -> bool:
        return self.values.dtype == object and isinstance(self.values.flat[0], Path)


@dataclass(eq=False)
class NamedArray:
    path: Path  # the file or folder
    kind: str
    role: str | None  # names.IMAGES, names.LABELS, or None for anything else
    read: Callable[[Options], Content]
    inner: str = ""  # the array's name within the file
    shape: tuple[int, ...] | None = None  # if a header gives it
    files: list[Path] = field(default_factory=list)  # what `read` opens, apart from `path`
    key: str = ""  # its name below the folder that was searched, which is all that pairing sees
    mark: str = ""  # what says that it is a piece, as in "part1". The key is without that
    pieces: list["NamedArray"] = field(default_factory=list)  # if it stands for several

    @property
    def name(self) -> str:
        """As a flag would give it, such as digits.npz/x_train."""
        return f"{self.path}/{self.inner}" if self.inner else str(self.path)

    @property
    def part(self) -> str | None:
        return names.part(self.key)

    @property
    def family(self) -> set[str]:
        return names.family(self.key)
