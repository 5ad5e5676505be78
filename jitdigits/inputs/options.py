"""How a data set is to be read: the flags, and what its training set has already settled."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs import arrays
from jitdigits.settings import checked
from jitdigits.support.flags import number, optional, switch, whole

READING = "label_column", "pixel_range", "transpose", "invert", "resize", "shape"  # as in Options
# A guard is shown the files before they are read, and may refuse them.
Guard = Callable[[Iterable[Path]], object]


class Unlabelled(InputError):
    """These images come with no labels."""


@dataclass
class Options:
    """How to read a set."""

    # The flags of the same names.
    label_column: str | None = None
    pixel_range: Sequence[float] | None = None
    transpose: bool | None = None
    invert: bool | None = None
    resize: int | None = None
    shape: Sequence[int] | None = None

    # What the training set or a saved model has settled, so that the test set is read alike.
    pixels: int | None = None  # in an image as it is stored
    classes: np.ndarray | None = None
    stays_dim: bool = False  # whether 0..16 is left as it is, for a KNN that stores it so
    deep_white: float | None = None  # of 16-bit pictures
    backdrop: int | None = None  # the grey level behind transparent pictures
    counts_from_0: bool = False  # LIBSVM's indices

    expects_labels: bool = True  # False if a table's labels are elsewhere, or are not needed

    checksums: list[int] = field(default_factory=list)  # of each array of images that was read

    @property
    def converts(self) -> bool:
        return bool(self.pixel_range or self.transpose or self.invert or self.resize or self.shape)


side = whole(1, math.isqrt(arrays.MAX_PIXELS))  # the check of --resize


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
