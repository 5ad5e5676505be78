"""Parquet, which may come in shards."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import listing, names
from jitdigits.inputs.array_files import check_bytes, library_errors
from jitdigits.inputs.found import ARRAY, FEWEST_PIXELS, TABLE, Content, Found, Options

SHARD = re.compile(r"(.*)-\d+-of-(\d+).*")  # as in train-00000-of-00002.parquet
BATCH_CELLS = 1 << 22


def columns_of(path: Path) -> list[Found]:
    """An array for each column. With a column for each pixel, the rules for tables apply."""
    import pyarrow.parquet  # slow to import

    shards = _shards(path)
    headers = [pyarrow.parquet.read_metadata(shard) for shard in shards]
    groups = [header.row_group(g) for header in headers for g in range(header.num_row_groups)]
    check_bytes(sum(group.total_byte_size for group in groups))
    schema, rows = pyarrow.parquet.read_schema(path), sum(header.num_rows for header in headers)

    def batches(columns: list[str]) -> Iterator[Any]:
        expected = SHARD.match(path.name)
        if expected and int(expected[2]) != len(shards):
            notify(f"{path}: only {len(shards)} of its {int(expected[2])} shards are here")
        for shard in shards:
            with pyarrow.parquet.ParquetFile(shard, pre_buffer=False) as file:
                yield from file.iter_batches(max(1, BATCH_CELLS // len(columns)), columns=columns)

    def read_column(name: str, _: Options) -> Content:
        with library_errors(path):
            return Content(np.concatenate([_column_values(batch[0]) for batch in batches([name])]))

    def read_as_table(options: Options) -> Content:
        from jitdigits.inputs import tables

        with library_errors(path):
            columns = [name for name in schema.names if not name.startswith("__index")]
            kinds = [
                f.with_type(pyarrow.uint8()) if f.type == "bool" else f
                for f in map(schema.field, columns)
            ]
            return tables.from_batches(
                (b.cast(pyarrow.schema(kinds)) for b in batches(columns)), options
            )

    if len(schema) >= FEWEST_PIXELS and not any(column.type.num_fields for column in schema):
        return [Found(path, TABLE, names.IMAGES, read_as_table, files=shards)]
    found = []
    for column in schema:
        holds_many = column.type.num_fields or re.search("binary|tensor", str(column.type))
        is_images = holds_many and names.role(column.name) != names.LABELS
        role, shape = (names.IMAGES, None) if is_images else (names.LABELS, (rows,))
        reader = partial(read_column, column.name)
        found.append(Found(path, ARRAY, role, reader, column.name, shape, shards))
    return found


def _shards(path: Path) -> list[Path]:
    def set_of(file: Path) -> Any:
        return (shard := SHARD.match(file.name)) and (shard.groups(), file.suffix)

    same = (file for file in listing.entries(path.parent) if set_of(file) == set_of(path))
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
