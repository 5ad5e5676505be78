"""The model file: one .npz for every method. docs/formats.md lists its keys."""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitdigits.errors import InputError
from jitdigits.support.files import Json, PathLike, replacing
from jitdigits.support.outputs import check_suffix

FORMAT = 5

Entries = dict[str, ArrayLike | dict]  # a dict is stored as JSON


def pack(content: Entries) -> dict[str, np.ndarray]:
    """A model file's entries: arrays as they are, and dicts as JSON text."""
    return {
        name: np.asarray(json.dumps(value) if isinstance(value, dict) else value)
        for name, value in ({"format": FORMAT} | content).items()
    }


def write(path: PathLike, entries: dict[str, np.ndarray]) -> None:
    check_suffix("--save", path)
    with replacing(path) as file:
        np.savez(file, **entries)  # type: ignore[arg-type]


def read(path: PathLike) -> "ModelFile":
    from jitdigits.support import npz  # which training does without

    return ModelFile(npz.read(os.path.expanduser(path)))


def damaged(fault: str) -> InputError:
    return InputError(f"damaged model file ({fault}); train and save it again")


def edited(fault: str) -> InputError:
    return InputError(
        f"the model's arrays do not fit it ({fault}); undo the change, or fit it again"
    )


class ModelFile:
    """An opened model file, whose entries are checked as they are taken out."""

    def __init__(
        self, entries: dict[str, np.ndarray], error: Callable[[str], InputError] = damaged
    ) -> None:
        self.entries, self.error = entries, error
        if "format" not in self.entries:
            raise InputError("not a jitdigits model file; make one with --save")
        version = int(self.array("format", np.int64, (), least=1))
        if version > FORMAT:
            raise InputError(
                f"model format version {version} is newer than this release reads; "
                "upgrade jitdigits"
            )

    def entry(self, name: str) -> np.ndarray:
        if name not in self.entries:
            raise self.error(f"{name} is missing")
        return self.entries[name]

    def array(
        self,
        name: str,
        dtype: DTypeLike,
        shape: tuple[int | None, ...],
        least: float = -np.inf,
        below: float = np.inf,
        absent: ArrayLike | None = None,
    ) -> np.ndarray:
        """A finite array of this shape (None: any size), with `least <= value < below`.

        `absent` stands in for an entry that earlier files lack.
        """
        if absent is not None and name not in self.entries:
            return np.array(absent, dtype)
        array = self.entry(name)
        sides = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (None, side) for wanted, side in sides):
            raise self.error(f"{name} has shape {array.shape}, not {shape}")
        is_float = np.dtype(dtype).kind == "f"
        if array.dtype.kind not in ("f" if is_float else "ui"):
            raise self.error(f"{name} holds {array.dtype}")
        limits: Any = np.finfo(dtype) if is_float else np.iinfo(dtype)
        low, high = (array.min(), array.max()) if array.size else (max(least, 0),) * 2
        if not (max(least, limits.min) <= low and high <= limits.max and high < below):
            raise self.error(f"{name} has values that are NaN or out of range")
        return np.require(array, dtype, ["C", "W"])

    def mapping(self, name: str) -> Json:
        try:
            content = json.loads(str(self.entry(name)))
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise self.error(f"{name} is not a JSON object")
        return content
