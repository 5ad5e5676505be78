"""The further arrays that a script declares, such as PReLU's slopes or a pruning mask."""

import keyword
from collections import namedtuple
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jitdigits.errors import InputError
from jitdigits.jit.stamps import digest
from jitdigits.storage.modelfile import Entries, ModelFile, damaged

Own = Any  # as the script's functions get them: a named tuple
PREFIXES = {True: "own_learnt_", False: "own_fixed_"}  # in the model file, by whether it is learnt
TAKEN = "learnt", "gradient", "declare"


class OwnArrays:
    """A network's `own`. Each array is an attribute, whose shape never changes."""

    def __init__(self) -> None:
        vars(self).update(_arrays={}, _learnt=[], _is_open=True)

    def declare(self, name: str, values: ArrayLike, learnt: bool = False) -> None:
        """If it is `learnt`, `backward` is to put its gradient into the array d<name>."""
        if not self._is_open:
            raise InputError(f"declare {name} in initial_weights")
        names = [*TAKEN, *self._arrays, *(f"d{other}" for other in self._learnt)]
        is_word = name.isidentifier() and name[0] != "_" and not keyword.iskeyword(name)
        if not is_word or name in names or (learnt and f"d{name}" in names):
            raise InputError(f"{name!r} is taken, or is no name; declare the array under another")
        array = np.array(values, ndmin=1, order="C")
        if array.dtype.kind not in "buif":
            raise InputError(f"{name} must hold numbers, not {array.dtype}")
        self._arrays[name] = (
            array.astype(np.float32) if learnt or array.dtype.kind == "f" else array
        )
        if learnt:
            self._learnt.append(name)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_arrays", ()):
            raise AttributeError(f"no array {name} has been declared")
        return self._arrays[name]

    def __setattr__(self, name: str, values: ArrayLike) -> None:
        getattr(self, name)[...] = values

    def _close(self) -> Self:
        vars(self)["_is_open"] = False
        return self

    def _learnt_size(self) -> int:
        return sum(self._arrays[name].size for name in self._learnt)

    def _copies(self, dtype: type = np.float32) -> Own:
        """For the kernels. The learnt arrays are parts of one vector, as are their gradients."""
        learnt: np.ndarray = np.zeros(self._learnt_size(), dtype)
        gradient = np.zeros_like(learnt)
        fields, start = {"learnt": learnt, "gradient": gradient}, 0
        for name, array in self._arrays.items():
            if name in self._learnt:
                part, start = slice(start, start + array.size), start + array.size
                learnt[part] = array.ravel()
                fields[name] = learnt[part].reshape(array.shape)
                fields[f"d{name}"] = gradient[part].reshape(array.shape)
            else:
                fields[name] = array.astype(dtype if array.dtype.kind == "f" else array.dtype)
        return _tuple_with(tuple(fields))(**fields)

    def _take(self, copies: Own) -> None:
        for name, array in self._arrays.items():
            array[...] = getattr(copies, name)

    def _entries(self) -> Entries:
        return {PREFIXES[name in self._learnt] + name: a for name, a in self._arrays.items()}

    @classmethod
    def _from_file(cls, stored: ModelFile) -> Self:
        own = cls()
        for key, array in stored.entries.items():
            for learnt, prefix in PREFIXES.items():
                if key.startswith(prefix):
                    if array.dtype.kind not in "buif":
                        raise damaged(f"{key} holds other things than numbers")
                    own.declare(key.removeprefix(prefix), array, learnt)
        return own._close()


_tuples: dict[tuple[str, ...], type] = {}


def _tuple_with(fields: tuple[str, ...]) -> type:
    """The cache of compiled code knows this class by its name, and looks for it in this module."""
    if fields not in _tuples:
        name = f"Own_{digest(fields)[:8]}"
        _tuples[fields] = globals()[name] = namedtuple(name, fields)  # type: ignore[misc]
    return _tuples[fields]
