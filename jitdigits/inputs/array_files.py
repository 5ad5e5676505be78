"""Files of named arrays: IDX, .npy, .npz, .mat, HDF5 and Parquet, each through its library."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

import idx
from jitdigits.errors import PASSED_ON, InputError, notify, prefix_errors
from jitdigits.inputs import folders, names
from jitdigits.inputs.conversion import tiles
from jitdigits.inputs.named_arrays import ARRAY, FEWEST_PIXELS, IDX, TABLE, Content, NamedArray
from jitdigits.inputs.options import Options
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


def _found(path: Path, entries: list[Entry], kind: str = ARRAY) -> list[NamedArray]:
    found = []
    for inner, shape, read in entries:
        is_alone = len(entries) == 1 and not names.role(inner)  # then the file's name describes it
        role = _role(path.name if is_alone else inner.rpartition("/")[2], shape)
        is_list = role == names.IMAGES and len(shape) == 1  # of pictures, each with its own shape
        reader = partial(_content, path, read)
        found.append(NamedArray(path, kind, role, reader, inner, None if is_list else shape))
    return found


def _content(path: Path, read: Callable[[], np.ndarray], _: Options) -> Content:
    with library_errors(path):
        return Content(read())


@contextlib.contextmanager
def library_errors(path: Path) -> Iterator[None]:
    with prefix_errors(path):
        try:
            yield
        except (*PASSED_ON, PermissionError):
            raise
        except Exception:  # each library fails in its own way
            raise InputError("the file is damaged or cut short; copy or save it again") from None


def check_bytes(count: int) -> None:
    if count > idx.MAX_BYTES:
        raise InputError("its arrays are over the 8 GiB limit; use a smaller set")


def from_idx(path: Path) -> list[NamedArray]:
    def read() -> np.ndarray:
        array = idx.read(path)
        is_qmnist = array.shape[1:] == (QMNIST_COLUMNS,) and array.dtype == np.int32
        return array[:, 0] if is_qmnist and names.role(path.name) != names.IMAGES else array

    [found] = _found(path, [("", idx.read_shape(path), read)], IDX)
    found.role = names.role(path.name) or found.role  # so that swapped files are noticed
    return [found]


def from_sheet_of_tiles(path: Path) -> list[NamedArray]:
    def read(options: Options) -> Content:
        from jitdigits.inputs import pictures  # Pillow is slow to import

        if not options.shape:
            raise InputError(
                f"{path} is one picture; if it is a sheet of tiles, give their --shape"
            )
        with prefix_errors(path):
            sheet = np.asarray(pictures.page(path).picture.convert("L"))
            return Content(tiles(sheet, options.shape))

    return [NamedArray(path, ARRAY, names.IMAGES, read)]


def with_ids(found: list[NamedArray]) -> list[NamedArray]:
    """An array of ids is no data. It goes with those of its file and part that are as long."""

    def read(own: Callable[[Options], Content], ids: NamedArray, options: Options) -> Content:
        content, keys = own(options), list(map(str, ids.read(options).values.ravel().tolist()))
        is_as_long = len(keys) in (content.values.shape[0], content.values.shape[-1])
        return content._replace(ids=keys, id_name=ids.inner) if is_as_long else content

    lists = [a for a in found if a.role == names.LABELS and _IDS.fullmatch(a.inner)]
    if len(lists) < len(found):
        for ids in lists:
            ids.role = None
            for array in found:
                if array.role and names.part(array.inner) == names.part(ids.inner):
                    array.read = partial(read, array.read, ids)
    return found


def from_npy(path: Path) -> list[NamedArray]:
    def read() -> np.ndarray:
        with open(path, "rb") as stream:
            return npz.read_array(stream, "it", min(os.path.getsize(path), idx.MAX_BYTES))

    with open(path, "rb") as stream:
        shape, dtype = npz.header(stream)
    npz.refuse_objects(dtype, "it")
    return _found(path, [("", shape, read)])


def from_npz(path: Path) -> list[NamedArray]:
    def read(name: str) -> np.ndarray:
        return npz.read(path, name.__eq__)[name]

    shapes = npz.shapes(path)
    if {"format", "method", "settings"} <= shapes.keys():
        return []  # a saved model
    return _found(path, [(name, shape, partial(read, name)) for name, shape in shapes.items()])


def from_mat(path: Path) -> list[NamedArray]:
    import scipy.io  # slow to import

    def read(name: str, simplify: bool = False) -> np.ndarray:
        loaded = scipy.io.loadmat(os.fspath(path), variable_names=[name], simplify_cells=simplify)
        return loaded[name].toarray() if hasattr(loaded[name], "toarray") else loaded[name]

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


def from_hdf5(path: Path) -> list[NamedArray]:
    """MATLAB 7.3 too, which stores each array with its axes reversed."""
    import h5py  # which is optional

    def read(name: str, is_reversed: bool) -> np.ndarray:
        with h5py.File(path, "r") as file:
            check_bytes(file[name].nbytes)
            values = file[name][()].T if is_reversed else file[name][()]
            if file[name].attrs.get("MATLAB_class") == b"char":  # a row of 16-bit codes for each
                return np.array(["".join(map(chr, codes)).rstrip(" \0") for codes in values])
            return values

    def note(name: str, item: h5py.Dataset | h5py.Group) -> None:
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


# Parquet, which may come in shards.


SHARD = re.compile(r"(.*)-\d+-of-(\d+).*")  # as in train-00000-of-00002.parquet
PARTITION = re.compile(rf"(?i)({'|'.join(names.LABEL_NAMES)})=(.*)")  # a folder, as in label=3
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
BATCH_CELLS = 1 << 22


def columns_of(path: Path) -> list[NamedArray]:
    """An array for each column. With a column for each pixel, the rules for tables apply."""
    import pyarrow.parquet  # slow to import

    shards = _shards(path)
    headers = [pyarrow.parquet.read_metadata(shard) for shard in shards]
    groups = [header.row_group(g) for header in headers for g in range(header.num_row_groups)]
    check_bytes(sum(group.total_byte_size for group in groups))
    schema, rows = pyarrow.parquet.read_schema(path), sum(header.num_rows for header in headers)
    partition = PARTITION.fullmatch(path.parent.name)
    path = path.parent.parent if partition else path
    if in_folders := partition and partition[1] not in schema.names and partition[1]:
        schema = schema.append(pyarrow.field(in_folders, "string"))  # a column that the files lack

    def batches(columns: list[str]) -> Iterator[Any]:
        expected, size = SHARD.match(path.name), max(1, BATCH_CELLS // len(columns))
        if expected and int(expected[2]) != len(shards):
            notify(f"{path}: only {len(shards)} of its {int(expected[2])} shards are here")
        for shard in shards:
            with pyarrow.parquet.ParquetFile(shard, pre_buffer=False) as file:
                for batch in file.iter_batches(size, columns=columns):
                    if in_folders in columns:
                        label = unquote(shard.parent.name.partition("=")[2])
                        cells = [None if label == NO_VALUE else label] * len(batch)
                        batch = batch.append_column(in_folders, pyarrow.array(cells, "string"))
                    yield batch

    def read_column(name: str, _: Options) -> Content:
        with library_errors(path):
            return Content(np.concatenate([_column_values(batch[0]) for batch in batches([name])]))

    def read_as_table(options: Options) -> Content:
        from jitdigits.inputs import tables

        with library_errors(path):
            columns = [name for name in schema.names if not name.startswith("__index")]
            fields, byte = map(schema.field, columns), pyarrow.uint8()
            kinds = pyarrow.schema([f.with_type(byte) if f.type == "bool" else f for f in fields])
            return tables.from_batches((batch.cast(kinds) for batch in batches(columns)), options)

    if len(schema) >= FEWEST_PIXELS and not any(column.type.num_fields for column in schema):
        return [NamedArray(path, TABLE, names.IMAGES, read_as_table, files=shards)]
    found = []
    for column in schema:
        holds_many = column.type.num_fields or re.search("binary|tensor", str(column.type))
        is_images = holds_many and names.role(column.name) != names.LABELS
        role, shape = (names.IMAGES, None) if is_images else (names.LABELS, (rows,))
        reader = partial(read_column, column.name)
        found.append(NamedArray(path, ARRAY, role, reader, column.name, shape, shards))
    return found


def _shards(path: Path) -> list[Path]:
    def set_of(file: Path) -> object:
        return (shard := SHARD.match(file.name)) and (shard.groups(), file.suffix)

    if partition := PARTITION.fullmatch(path.parent.name):
        return sorted(path.parent.parent.glob(f"{partition[1]}=*/[!._]*{path.suffix}"))
    same = (file for file in folders.entries(path.parent) if set_of(file) == set_of(path))
    return list(same) if set_of(path) else [path]


def _column_values(column: Any) -> np.ndarray:
    """Numbers, words, picture files as bytes, or nested lists as an array with more axes."""
    import pyarrow

    if hasattr(column, "to_numpy_ndarray"):  # a fixed_shape_tensor
        return column.to_numpy_ndarray()
    if pyarrow.types.is_struct(column.type):  # Hugging Face's pictures: {bytes, path}
        if column.type.get_field_index("bytes") < 0:
            raise InputError(
                "its images are records, such as Spark's vectors; save them as lists of numbers, "
                "in Spark with pyspark.ml.functions.vector_to_array"
            )
        column = column.field("bytes")
    shape = [len(column)]
    while hasattr(column, "value_lengths"):
        lengths = column.value_lengths().unique().to_pylist()
        if len(lengths) != 1:
            raise InputError("its rows differ in length; save images of one size")
        shape, column = shape + lengths, column.flatten()
    return column.to_numpy(zero_copy_only=False).reshape(shape)
