"""CSV and TSV: one image in each row. columns.py decides what each column is."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from jitdigits.errors import InputError, blaming, notify
from jitdigits.inputs import arrays, columns
from jitdigits.inputs.columns import Row, as_number
from jitdigits.inputs.idx_sets import upright
from jitdigits.inputs.labelled import Labelled, file_images
from jitdigits.support import text
from jitdigits.support.threads import core_count, in_background

NAME = re.compile(r"\.(csv|tsv|tab|txt|dat|data)(\.gz)?$", re.IGNORECASE)
LONGEST_LINE = 32 * arrays.MAX_PIXELS
BATCH_CELLS = 1 << 22
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "?")
_FILLED = re.compile(r'[^\s,;|"\x1a]')

Line = tuple[int, str]  # its number in the file, and its text


class Table(NamedTuple):
    pixels: np.ndarray  # (n, pixels)
    label_column: int | None
    label_cells: Row
    line_numbers: list[int]


def read(path: Path, label_column: str | None = None) -> Labelled:
    with blaming(path):
        table = _table(path, label_column, None)
        if table.label_column is None:
            raise InputError(
                f"its {table.pixels.shape[1]} columns look like pixels with no label; label such "
                "images with predict_digits.py, or name the label's column with --label-column"
            )
        images, labels = file_images(table.pixels), _labels(table)
        if images.shape[1] == 1:
            notify(f"{path}: {images.shape[2]} pixels make no square, so each image is one row")
        return Labelled.checked(upright(images, path), labels)


def read_images(path: Path, label_column: str | None, pixels: int) -> np.ndarray:
    """The images alone, from a table that may have no labels."""
    with blaming(path):
        return upright(file_images(_table(path, label_column, pixels).pixels), path)


def _lines(file: TextIO) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
        if len(line) == LONGEST_LINE or "\0" in line:
            raise InputError(f"row {number} is not text or is too long; give a CSV or TSV file")
        if _FILLED.search(line):
            yield number, line.strip(" \n")


def _table(path: Path, label_column: str | None, pixels: int | None) -> Table:
    with text.opened(path) as file:
        lines = _lines(file)
        head = list(islice(lines, 8))
        if not head:
            raise InputError("the file is empty; give one image in each row")
        head += islice(lines, min(64, (1 << 20) // max(len(line) for _, line in head)))
        rows = _Rows(head, label_column, pixels)
        lines = chain(head[rows.skipped :], lines)
        numbers: list[int] = []

        def batches() -> Iterator[list[Line]]:
            while batch := list(islice(lines, max(1, BATCH_CELLS // rows.width))):
                numbers.extend(number for number, _ in batch)
                arrays.check_size(len(numbers), len(rows.inner))
                yield batch

        blocks = list(in_background(rows.parse, batches(), min(2, core_count()), ahead=1))

    inner, cells = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    if len(rows.plan.label) < 2:
        return Table(inner, next(iter(rows.plan.label), None), cells.ravel().tolist(), numbers)
    end = columns.label_end(cells[:, 0].tolist(), cells[:, 1].tolist(), inner)
    corner = cells[:, 1 - end]
    for number, cell in zip(numbers, corner, strict=True):
        _check_cell(cell, number, rows.plan.label[1 - end])
    both = [inner, _checked(corner[:, None].astype(np.float32))]
    inner = np.hstack(both[::-1] if end else both)  # type: ignore[arg-type]
    return Table(inner, rows.plan.label[end], cells[:, end].tolist(), numbers)


class _Rows:
    """How one file's lines become pixels, worked out from the first of them."""

    def __init__(self, head: list[Line], label_column: str | None, pixels: int | None) -> None:
        counts = {mark: sum(line.count(mark) for _, line in head) for mark in "\t;|,"}
        most = max(counts.values())
        marks = [mark for mark in counts if 2 * counts[mark] >= most >= len(head)]
        self.separator = marks[0] if marks else None  # None: spaces, as numpy.savetxt writes
        self.decimal_comma = self.separator != "," and any(
            re.search(r"\d,\d", line) for _, line in head
        )
        rows = [self._split(line) for _, line in head]
        widths = Counter(len(row) for row in rows if len(row) > 2)
        if not widths:
            raise InputError("no row has a label and pixels; give a CSV with an image in each row")
        self.width = max(widths, key=lambda width: (widths[width] * width, width))

        self.skipped = next(
            (i for i, row in enumerate(rows) if not columns.is_title(row, self.width)), len(rows)
        )
        header = None
        if self.skipped < len(rows) and columns.is_header(rows[self.skipped]):
            header = rows[self.skipped]
            self.skipped += 1
            if len(header) == self.width - 1:  # only the rows end in a separator, or R's row names
                header = [*header, ""] if not rows[-1][-1] else ["", *header]
            if not any(header[self.width :]):
                header = header[: self.width]
        rows = [row for row in rows[self.skipped :] if len(row) == self.width]
        if not rows:
            raise InputError("there are no images below the header; give one image in each row")
        if header and len(header) != self.width:
            raise InputError(f"the header has {len(header)} columns but the rows {self.width}")

        arrays.check_size(1, self.width - 2)
        self.plan = columns.plan(header, rows, label_column, pixels)
        self.inner = [c for c in self.plan.pixels if c not in self.plan.label]
        if not self.inner:
            raise InputError("no column is left for pixels; give one image in each row")

    def _plain(self, line: str) -> str:
        line = line if self.separator else " ".join(line.split())
        return line.replace(",", ".") if self.decimal_comma else line

    def _split(self, line: str) -> Row:
        reader = csv.reader(
            [self._plain(line)], delimiter=self.separator or " ", skipinitialspace=True
        )
        return [_bare(cell) for cell in next(reader)]

    def parse(self, batch: list[Line]) -> tuple[np.ndarray, np.ndarray]:
        """The pixels of these lines, and the text of the columns that may hold the label."""
        from pyarrow import csv as arrow  # slow to import

        names = list(map(str, range(self.width)))
        types = {names[c]: "float32" for c in self.inner}
        types |= {names[c]: "string" for c in self.plan.label}
        content = b"".join(self._plain(line).encode() + b"\n" for _, line in batch)
        with contextlib.suppress(ValueError):
            table = arrow.read_csv(
                io.BytesIO(content),
                arrow.ReadOptions(use_threads=False, column_names=names, block_size=len(content)),
                arrow.ParseOptions(delimiter=self.separator or " "),
                arrow.ConvertOptions(column_types=types, include_columns=list(types)),
            )
            values = _checked(np.array(table.columns[: len(self.inner)]).T)
            if values is not None and len(values) == len(batch):
                cells = [list(map(_bare, c.to_pylist())) for c in table.columns[len(self.inner) :]]
                return values, np.array(cells, object).reshape(len(cells), len(batch)).T

        for number, line in batch:  # something is wrong: find out where
            if len(row := self._split(line)) != self.width:
                raise InputError(
                    f"row {number} has {len(row)} columns, not {self.width}; mend or remove it"
                )
            for column in self.inner:
                _check_cell(row[column], number, column)
        raise InputError(f"rows {batch[0][0]} to {batch[-1][0]} have stray quotes; remove them")


def _bare(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] and cell[0] in "'\"" else cell


def _checked(values: np.ndarray) -> np.ndarray | None:
    """Pixels, as bytes if that loses nothing. None if any is out of range."""
    if not (values.min() >= 0 and values.max() <= 255):
        return None
    if (values[0] % 1).any():
        return values
    small = values.astype(np.uint8)
    return small if (small == values).all() else values


def _check_cell(cell: str, row: int, column: int) -> None:
    value = as_number(cell) if cell.isascii() and "_" not in cell else None
    if value is None or not 0 <= value <= 255:
        fault = "negative, as if standardised" if value and value < 0 else "not a pixel"
        raise InputError(
            f"row {row}, column {column + 1}: {repr(cell[:30]) if cell else 'an empty cell'} is "
            f"{fault}; pixels are numbers in 0..255 or 0..1, and never NaN"
        )


def _labels(table: Table) -> np.ndarray:
    """Numbers if all are numbers, else words. A gap, or a lone word among numbers, is a fault."""
    cells = table.label_cells
    counts = Counter(cells)
    words = [w for w in counts if as_number(w) is None or not float(w).is_integer()]
    mostly_numbers = 2 * sum(counts[word] for word in words) < len(cells)
    lone = len(words) == 1 and counts[words[0]] == 1 and len(cells) >= 10
    for word in words:
        is_fraction = as_number(word) is not None and not word.isalpha()
        if not word or is_fraction or (mostly_numbers and (lone or word.lower() in MISSING)):
            raise InputError(
                f"row {table.line_numbers[cells.index(word)]}, column "
                f"{(table.label_column or 0) + 1}: {repr(word[:30]) if word else 'an empty cell'} "
                "is not a label like the others; mend it, or check --label-column"
            )
    return np.array(cells, str if words else np.float64)
