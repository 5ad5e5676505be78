"""Files of named arrays: IDX, .npy, .npz, MATLAB's .mat and HDF5, each through its library."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import idx
from jitdigits.errors import PASSED_ON, InputError, blaming, notify
from jitdigits.inputs import names
from jitdigits.inputs.conversion import tiles
from jitdigits.inputs.found import ARRAY, FEWEST_PIXELS, IDX, Content, Found, Options
from jitdigits.support import npz

Shape = tuple[int, ...]
Entry = tuple[str, Shape, Callable[[], np.ndarray]]  # an array's name and shape, and its reader

NOT_NUMBERS = "passed over a MATLAB object, such as a categorical; save labels as double(y)"
QMNIST_COLUMNS = 8  # the label, and then facts about the writer
_IDS = re.compile(r"(?i)(.*/|(train|test|image|row|sample)_?)?(ids?|file_?names?)(_train|_test)?")
_SIDE_WORDS = {"names", "mapping", "writers", "descr"}  # of arrays that only describe the data


def _role(name: str, shape: Shape) -> str | None:
    """By the name, and by the shape where the name does not tell."""
    if not shape or _SIDE_WORDS.intersection(names.words(name)):
        return None
    said, sides = names.role(name), [side for side in shape if side != 1]
    if said == names.IMAGES or len(sides) > 2:
        return names.IMAGES
    if said == names.LABELS or len(sides) < 2 or sides[1] < FEWEST_PIXELS:
        return names.LABELS
    return names.IMAGES


def _found(path: Path, entries: list[Entry], kind: str = ARRAY) -> list[Found]:
    found = []
    for inner, shape, read in entries:
        is_alone = len(entries) == 1 and not names.role(inner)  # then the file's name describes it
        role = _role(path.name if is_alone else inner.rpartition("/")[2], shape)
        is_list = role == names.IMAGES and len(shape) == 1  # of pictures, each with its own shape
        reader = partial(_content, path, read)
        found.append(Found(path, kind, role, reader, inner, None if is_list else shape))
    return found


def _content(path: Path, read: Callable[[], np.ndarray], _: Options) -> Content:
    with library_errors(path):
        return Content(read())


@contextlib.contextmanager
def library_errors(path: Path) -> Iterator[None]:
    with blaming(path):
        try:
            yield
        except (*PASSED_ON, PermissionError):
            raise
        except Exception:  # each library fails in its own way
            raise InputError("the file is damaged or cut short; copy or save it again") from None


def check_bytes(count: int) -> None:
    if count > idx.MAX_BYTES:
        raise InputError("its arrays are over the 8 GiB limit; use a smaller set")


def from_idx(path: Path) -> list[Found]:
    def read() -> np.ndarray:
        array = idx.read(path)
        is_qmnist = array.shape[1:] == (QMNIST_COLUMNS,) and array.dtype == np.int32
        return array[:, 0] if is_qmnist and names.role(path.name) != names.IMAGES else array

    [found] = _found(path, [("", idx.read_shape(path), read)], IDX)
    found.role = names.role(path.name) or found.role  # so that swapped files are noticed
    return [found]


def from_sheet_of_tiles(path: Path) -> list[Found]:
    def read(options: Options) -> Content:
        from jitdigits.inputs import pictures  # Pillow is slow to import

        if not options.shape:
            raise InputError(
                f"{path} is one picture; if it is a sheet of tiles, give their --shape"
            )
        with blaming(path):
            return Content(
                tiles(np.asarray(pictures.page(path).picture.convert("L")), options.shape)
            )

    return [Found(path, ARRAY, names.IMAGES, read)]


def with_ids(found: list[Found]) -> list[Found]:
    """An array of ids is no data. It goes with those of its file and part that are as long."""

    def read(own: Callable[[Options], Content], ids: Found, options: Options) -> Content:
        content, keys = own(options), list(map(str, ids.read(options).values.ravel().tolist()))
        is_as_long = len(keys) in (content.values.shape[0], content.values.shape[-1])
        return content._replace(ids=keys, id_name=ids.inner) if is_as_long else content

    lists = [a for a in found if a.role == names.LABELS and _IDS.fullmatch(a.inner)]
    for ids in lists if len(lists) < len(found) else []:
        ids.role = None
        for array in found:
            if array.role and names.part(array.inner) == names.part(ids.inner):
                array.read = partial(read, array.read, ids)
    return found


def from_npy(path: Path) -> list[Found]:
    def read() -> np.ndarray:
        with open(path, "rb") as stream:
            return npz.read_array(stream, "it", min(os.path.getsize(path), idx.MAX_BYTES))

    with open(path, "rb") as stream:
        shape, dtype = npz.header(stream)
    npz.refuse_objects(dtype, "it")
    return _found(path, [("", shape, read)])


def from_npz(path: Path) -> list[Found]:
    def read(name: str) -> np.ndarray:
        return npz.read(path, name.__eq__)[name]

    shapes = npz.shapes(path)
    if {"format", "method", "settings"} <= shapes.keys():
        return []  # a saved model
    return _found(path, [(name, shape, partial(read, name)) for name, shape in shapes.items()])


def from_mat(path: Path) -> list[Found]:
    import scipy.io  # slow to import

    def read(name: str, simplify: bool = False) -> Any:
        value = scipy.io.loadmat(os.fspath(path), variable_names=[name], simplify_cells=simplify)[
            name
        ]
        return value.toarray() if hasattr(value, "toarray") else value

    def fields(name: str, value: Any) -> Iterator[Entry]:
        if isinstance(value, dict):
            for field, inside in value.items():
                yield from fields(f"{name}/{field}", inside)
        elif isinstance(value, np.ndarray):
            yield name, value.shape, lambda: value
        elif hasattr(value, "toarray"):
            yield name, value.shape, value.toarray

    try:
        variables = scipy.io.whosmat(os.fspath(path))
    except TypeError:  # it trips over an object, which has no shape
        notify(f"{path}: {NOT_NUMBERS}")
        variables = [
            (name, value.shape, "struct" if value.dtype.hasobject else "")
            for name, value in scipy.io.loadmat(os.fspath(path)).items()
            if name[0] != "_" and not isinstance(value, scipy.io.matlab.MatlabOpaque)
        ]
    entries: list[Entry] = []
    for name, shape, matlab_class in variables:
        check_bytes(math.prod(shape))
        if matlab_class in ("struct", "cell"):  # their shapes are known only once they are read
            entries += fields(name, read(name, simplify=True))
        else:
            entries.append((name, shape, partial(read, name)))
    return _found(path, entries)


def from_hdf5(path: Path) -> list[Found]:
    """MATLAB 7.3 too, which stores each array with its axes reversed."""
    import h5py  # which is optional

    def read(name: str, is_reversed: bool) -> np.ndarray:
        with h5py.File(path, "r") as file:
            check_bytes(file[name].nbytes)
            values = file[name][()].T if is_reversed else file[name][()]
            if file[name].attrs.get("MATLAB_class") == b"char":  # a row of 16-bit codes for each
                return np.array(["".join(map(chr, codes)).rstrip(" \0") for codes in values])
            return values

    def note(name: str, item: Any) -> None:
        if "MATLAB_sparse" in item.attrs:
            raise InputError(f"{name} is a sparse MATLAB matrix; save full({name}) instead")
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            is_matlab = "MATLAB_class" in item.attrs
            if item.attrs.get("MATLAB_class") in (b"cell", b"string", b"categorical"):
                return notify(f"{path}: {NOT_NUMBERS}")
            shape = item.shape[::-1] if is_matlab else item.shape
            shape = shape[:1] if item.attrs.get("MATLAB_class") == b"char" else shape
            entries.append((name, shape, partial(read, name, is_matlab)))

    entries: list[Entry] = []
    with h5py.File(path, "r") as file:
        file.visititems(note)
    return _found(path, entries)
