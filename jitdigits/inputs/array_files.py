"""Files of named arrays: IDX, .npy, .npz, MATLAB's .mat and Parquet, each through its library."""

import contextlib
import glob
import io
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import idx
from jitdigits.errors import InputError, blaming, notify
from jitdigits.inputs import names
from jitdigits.inputs.found import ARRAY, FEWEST_PIXELS, IDX, TABLE, Content, Found, Options
from jitdigits.support import npz

Shape = tuple[int, ...]
Entry = tuple[str, Shape, Callable[[], np.ndarray]]  # an array's name and shape, and its reader

SHARD = re.compile(r"-(\d+)-of-(\d+)[^/]*$")  # as in train-00000-of-00002.parquet
QMNIST_COLUMNS = 8  # the label, and then facts about the writer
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
        except (InputError, idx.IdxError, MemoryError, PermissionError):
            raise
        except Exception:  # each library fails in its own way
            raise InputError("the file is damaged or cut short; copy or save it again") from None


def _check_bytes(count: int) -> None:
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


def from_npy(path: Path) -> list[Found]:
    def read() -> np.ndarray:
        with open(path, "rb") as stream:
            return npz.read_array(stream, "it", min(path.stat().st_size, idx.MAX_BYTES))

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
        value = scipy.io.loadmat(path, variable_names=[name], simplify_cells=simplify)[name]
        return value.toarray() if hasattr(value, "toarray") else value

    def fields(name: str, value: Any) -> Iterator[Entry]:
        if isinstance(value, dict):
            for field, inside in value.items():
                yield from fields(f"{name}/{field}", inside)
        elif isinstance(value, np.ndarray):
            yield name, value.shape, lambda: value

    entries: list[Entry] = []
    for name, shape, matlab_class in scipy.io.whosmat(path):
        _check_bytes(math.prod(shape))
        if matlab_class in ("struct", "cell"):  # their shapes are known only once they are read
            entries += fields(name, read(name, simplify=True))
        else:
            entries.append((name, shape, partial(read, name)))
    return _found(path, entries)


def from_parquet(path: Path) -> list[Found]:
    """An array for each column. With a column for each pixel, the rules for tables apply."""
    import pyarrow.parquet  # slow to import

    shards = _shards(path)
    headers = [pyarrow.parquet.read_metadata(shard) for shard in shards]
    groups = [header.row_group(g) for header in headers for g in range(header.num_row_groups)]
    _check_bytes(sum(group.total_byte_size for group in groups))
    schema, rows = pyarrow.parquet.read_schema(path), sum(header.num_rows for header in headers)

    def read(columns: list[str] | None = None) -> Any:
        expected = SHARD.search(path.name)
        if expected and int(expected[2]) != len(shards):
            notify(f"{path}: only {len(shards)} of its {int(expected[2])} shards are here")
        return pyarrow.concat_tables(pyarrow.parquet.read_table(s, columns=columns) for s in shards)

    def read_column(name: str, _: Options) -> Content:
        with library_errors(path):
            return Content(_column_values(read([name])[name].combine_chunks()))

    def read_as_table(options: Options) -> Content:
        from pyarrow import csv

        from jitdigits.inputs import tables

        with library_errors(path):
            table = read()
            stored_index = [name for name in table.column_names if name.startswith("__index")]
            csv.write_csv(table.drop_columns(stored_index), content := io.BytesIO())
            return tables.parse(content.getvalue().decode(), options)

    if len(schema) >= FEWEST_PIXELS and not any(column.type.num_fields for column in schema):
        return [Found(path, TABLE, names.IMAGES, read_as_table, files=shards)]
    found = []
    for column in schema:
        holds_many = column.type.num_fields > 0 or "binary" in str(column.type)
        is_images = holds_many and names.role(column.name) != names.LABELS
        role, shape = (names.IMAGES, None) if is_images else (names.LABELS, (rows,))
        reader = partial(read_column, column.name)
        found.append(Found(path, ARRAY, role, reader, column.name, shape, shards))
    return found


def _shards(path: Path) -> list[Path]:
    if not (shard := SHARD.search(path.name)):
        return [path]
    start = glob.escape(path.name[: shard.start()])
    return sorted(path.parent.glob(f"{start}-{'[0-9]' * len(shard[1])}-of-{shard[2]}*.parquet"))


def _column_values(column: Any) -> np.ndarray:
    """Numbers, words, picture files as bytes, or nested lists as an array with more axes."""
    import pyarrow

    if pyarrow.types.is_struct(column.type):  # Hugging Face's pictures: {bytes, path}
        column = column.field("bytes")
    shape = [len(column)]
    while hasattr(column, "value_lengths"):
        lengths = column.value_lengths().unique().to_pylist()
        if len(lengths) != 1:
            raise InputError("its rows differ in length; save images of one size")
        shape, column = shape + lengths, column.flatten()
    return column.to_numpy(zero_copy_only=False).reshape(shape)
