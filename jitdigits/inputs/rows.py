"""From a table's lines to cells and numbers: the separator, the header and the fast parser."""

import contextlib
import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs import arrays, columns
from jitdigits.inputs.columns import Row, as_number
from jitdigits.inputs.named_arrays import FEWEST_PIXELS
from jitdigits.inputs.options import Options
from jitdigits.support import text
from jitdigits.support.text import LONGEST_LINE, Line

WIDEST_FOR_ARROW = 1 << 13  # columns; Arrow spends about 10 KB on each, however few the rows
LARGEST = float(np.finfo(np.float32).max)
_FILLED = re.compile(r'[^\s,;|"\x1a]')
_NUMBERS = re.compile(r"[-+.\deE ,\[\]()]+")


def filled_lines(lines: Iterator[Line]) -> Iterator[Line]:
    for number, line in lines:
        if len(line) >= LONGEST_LINE or "\0" in line:
            raise InputError(f"row {number} is not text or is too long; give a CSV or TSV file")
        if _FILLED.search(line):
            yield number, line.strip(" ")


class Dialect:
    """The separator and the decimal mark, worked out from some of the lines."""

    def __init__(self, head: list[Line]) -> None:
        self.list_cell: int | None = None  # the place of a cell that holds all of an image's pixels
        self.separator = text.separator([line for _, line in head])  # None: spaces
        for mark in text.SEPARATORS:  # the pixels in such a cell outnumber the true separators
            counts = [len(_listed(cell)) for cell in _cells(head[-1][1], mark)]
            most = max(counts, default=0)
            if 1 < len(counts) < FEWEST_PIXELS <= most > sum(counts) - len(counts):
                self.separator, self.list_cell, self.counts = mark, counts.index(most), counts
                break
        has_commas = any(re.search(r"\d,\d", line) for _, line in head)
        self.decimal_comma = has_commas and self.separator != "," and self.list_cell is None

    def plain(self, line: str) -> str:
        """With decimal points, single spaces as separators, and a cell for each pixel."""
        if self.separator is None:
            line = " ".join(line.split())
        elif (at := self.list_cell) is not None:
            cells = _cells(line, self.separator)
            if len(cells) == len(self.counts) and cells[at]:  # a title leaves that cell empty
                headings = (f"pixel{i}" for i in range(self.counts[at]))
                cells[at : at + 1] = _listed(cells[at]) or headings
            csv.writer(joined := io.StringIO(), delimiter=self.separator).writerow(cells)
            line = joined.getvalue().rstrip("\r\n")
        return line.replace(",", ".") if self.decimal_comma else line

    def split(self, line: str) -> Row:
        return list(map(_bare, _cells(self.plain(line), self.separator or " ")))


def _cells(line: str, mark: str) -> Row:
    with contextlib.suppress(csv.Error):  # a cell that is too long, as with a wrong separator
        return next(csv.reader([line], delimiter=mark, skipinitialspace=True))
    return []


def _listed(cell: str) -> Row:
    return re.findall(r"[-+.\deE]+", cell) if _NUMBERS.fullmatch(cell) else []


class Layout(Dialect):
    """How one file's lines become pixels, worked out from the first of them."""

    def __init__(self, head: list[Line], options: Options) -> None:
        super().__init__(head)
        rows = [self.split(line) for _, line in head]
        widths = Counter(len(row) for row in rows if len(row) > 2)
        if not widths:
            raise InputError("no row has a label and pixels; give a CSV with an image in each row")
        self.width = max(widths, key=lambda width: (widths[width] * width, width))

        are_titles = [columns.is_title(row, self.width) for row in rows]
        self.skipped = [*are_titles, False].index(False)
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

        arrays.check_size(1, (self.width - 2) // 3)  # loosely, as these may be colours
        self.header = header or []
        self.plan = columns.plan(header, rows, options)
        self.as_text = self.plan.label + ([] if self.plan.id is None else [self.plan.id])
        pixels = [c for c in self.plan.pixels if c not in self.plan.label]
        if not pixels:
            raise InputError("no column is left for pixels; give one image in each row")
        self.as_numbers = pixels + self.plan.one_hot
        is_colour = arrays.colour_side(len(self.plan.pixels) - (len(self.plan.label) == 2))
        self.pixel_count = len(pixels) // 3 if is_colour else len(pixels)
        is_whole = all(rows[0][c].isdigit() for c in self.as_numbers)
        self.kinds = ("uint8", "float32") if is_whole else ("float32",)  # to try, in this order

    def parse(self, batch: list[Line]) -> tuple[np.ndarray, np.ndarray]:
        """Of these lines, the columns `as_numbers` and the columns `as_text`."""
        if self.width <= WIDEST_FOR_ARROW:
            for kind in self.kinds:
                with contextlib.suppress(
                    ValueError
                ):  # then the slow way finds out where the fault is
                    return self._parse_at_once(batch, kind)
        values = np.empty((len(batch), len(self.as_numbers)), np.float32)
        cells = np.empty((len(batch), len(self.as_text)), object)
        for i, (number, line) in enumerate(batch):
            if len(row := self.split(line)) != self.width:
                raise InputError(
                    f"row {number} has {len(row)} columns, not {self.width}; mend or remove it"
                )
            if line.count('"') % 2:
                raise InputError(f"row {number} has a stray quote; remove it")
            values[i] = [pixel(row[c], number, c) for c in self.as_numbers]
            cells[i] = [row[c] for c in self.as_text]
        return compact(values), cells

    def _parse_at_once(self, batch: list[Line], kind: str) -> tuple[np.ndarray, np.ndarray]:
        from pyarrow import BufferReader  # slow to import
        from pyarrow import csv as arrow

        names = list(map(str, range(self.width)))
        types = {names[c]: kind for c in self.as_numbers}
        types |= {names[c]: "string" for c in self.as_text}
        content = "\n".join([*(self.plain(line) for _, line in batch), ""]).encode()
        table = arrow.read_csv(
            BufferReader(content),
            arrow.ReadOptions(use_threads=False, column_names=names, block_size=len(content)),
            arrow.ParseOptions(delimiter=self.separator or " "),
            arrow.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
        )
        if len(table) != len(batch):
            raise ValueError("a quote joins two lines")
        [rows], order = table.combine_chunks().to_batches(), list(types)
        count = len(self.as_numbers)
        return split_batch(rows.select(order[:count]), rows.select(order[count:]))


def split_batch(numbers: Any, words: Any) -> tuple[np.ndarray, np.ndarray]:
    """Two of Arrow's record batches as a matrix of numbers and one of text."""
    # A copy, since Arrow would not hand its own memory back to the system.
    values = np.array(numbers.to_tensor(null_to_nan=any(c.null_count for c in numbers.columns)))
    if not math.isfinite(float(values.min()) + float(values.max())):
        raise ValueError("a cell is NaN")
    values = values if values.dtype == np.uint8 else compact(values.astype(np.float32, copy=False))
    cells = [list(map(_bare, c.cast("string").fill_null("").to_pylist())) for c in words.columns]
    return values, np.array(cells, object).reshape(len(cells), len(values)).T


def _bare(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] and cell[0] in "'\"" else cell


def compact(values: np.ndarray) -> np.ndarray:
    """As bytes, if that loses nothing."""
    if (values[0] % 1).any() or values.min() < 0 or values.max() > 255:
        return values
    small = values.astype(np.uint8)
    return small if (small == values).all() else values


def pixel(cell: str, row: int, column: int) -> float:
    value = as_number(cell) if cell.isascii() and "_" not in cell else None
    if value is None or not abs(value) <= LARGEST:
        raise InputError(
            f"row {row}, column {column + 1}: {repr(cell[:30]) if cell else 'an empty cell'} is "
            "not a pixel; pixels are numbers, and never NaN"
        )
    return value
