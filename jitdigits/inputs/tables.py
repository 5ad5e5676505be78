"""Tables: one image in each row. columns.py decides what each column is."""

import functools
import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs import arrays, columns, matching
from jitdigits.inputs.columns import Row, as_number
from jitdigits.inputs.named_arrays import Content
from jitdigits.inputs.options import Options
from jitdigits.inputs.rows import Layout, compact, filled_lines, pixel, split_batch
from jitdigits.inputs.style import BYTE, ROUNDING
from jitdigits.support.text import Line
from jitdigits.support.threads import default_threads, in_background

BATCH_CELLS = 1 << 21
HEAD_ROWS = 72  # that the layout is worked out from
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "?")


def read(every: Iterator[Line], options: Options) -> Content:
    lines = filled_lines(every)
    head = list(islice(lines, 8))
    if not head:
        raise InputError("the file is empty; give one image in each row")
    head += islice(lines, min(HEAD_ROWS - 8, (1 << 20) // max(len(line) for _, line in head)))
    layout = Layout(head, options)
    lines = chain(head[layout.skipped :], lines)
    numbers: list[int] = []

    def batches() -> Iterator[list[Line]]:
        while batch := list(islice(lines, max(1, BATCH_CELLS // layout.width))):
            numbers.extend(number for number, _ in batch)
            arrays.check_size(len(numbers), layout.pixel_count)
            yield batch

    blocks = in_background(layout.parse, batches(), min(2, default_threads()), prefetch=1)
    return _content(blocks, layout, numbers, options)


def from_batches(batches: Iterator[Any], options: Options) -> Content:
    """The same for Arrow's record batches. Only the first rows become text, for the layout."""
    from pyarrow import csv

    first, numbers = next(batches), list[int]()
    csv.write_csv(first[:HEAD_ROWS], head := io.BytesIO())
    layout = Layout(list(enumerate(head.getvalue().decode().splitlines())), options)

    def block(batch: Any) -> tuple[np.ndarray, np.ndarray]:
        numbers.extend(range(len(numbers) + 1, len(numbers) + 1 + len(batch)))
        arrays.check_size(len(numbers), layout.pixel_count)
        try:
            return split_batch(batch.select(layout.as_numbers), batch.select(layout.as_text))
        except (ValueError, TypeError):
            raise InputError("some pixels are missing or are not numbers; mend them") from None

    return _content(map(block, chain([first], batches)), layout, numbers, options)


def _content(
    blocks: Iterator[tuple], layout: Layout, numbers: list[int], options: Options
) -> Content:
    values, cells = map(np.concatenate, zip(*blocks, strict=True))
    text_columns = {c: cells[:, i].tolist() for i, c in enumerate(layout.as_text)}
    table = _Table(values, layout.as_numbers, text_columns, numbers)
    del values  # so that there is room for a copy without the labels
    table, labels = _take_labels(table, layout, options)
    if not options.pixel_range:
        table.check_range()
    id_column = layout.plan.id
    if id_column is None and labels is not None and not options.expects_labels:
        are_ids = len(set(labels)) == len(labels)
        return Content(table.values, None, labels.tolist() if are_ids else None)
    labels = labels if options.expects_labels else None
    if id_column is None:
        return Content(table.values, labels)
    heading = "".join(layout.header[id_column:][:1])
    heading = heading if heading.lower().endswith("id") else ""
    return Content(table.values, labels, text_columns[id_column], heading)


class _Table(NamedTuple):
    values: np.ndarray  # (n, columns of numbers)
    columns: list[int]  # where each of those stands in the file
    text: dict[int, Row]  # the other columns
    line_numbers: list[int]

    def with_numbers(self, column: int) -> "_Table":
        """With a column of text among the numbers."""
        cells = zip(self.text[column], self.line_numbers, strict=True)
        added = compact(np.array([[pixel(cell, n, column)] for cell, n in cells], np.float32))
        at = sum(c < column for c in self.columns)
        return self._replace(
            values=np.hstack([self.values[:, :at], added, self.values[:, at:]]),
            columns=[*self.columns[:at], column, *self.columns[at:]],
        )

    def without(self, block: slice) -> "_Table":
        kept = np.delete(np.arange(len(self.columns)), block)
        return self._replace(values=self.values[:, kept], columns=[self.columns[i] for i in kept])

    def check_range(self) -> None:
        """Locate a stray number, such as -1 among 0..255."""
        least = -ROUNDING if self.values.max() <= ROUNDING else 0
        if self.values.min() < least or self.values.max() > BYTE:
            arrays.refuse_slips(self.values)
            is_stray = (self.values < least) | (self.values > BYTE)
            row, column = divmod(int(is_stray.argmax()), len(self.columns))
            value = self.values[row, column]
            raise InputError(
                f"row {self.line_numbers[row]}, column {self.columns[column] + 1}: {value:g} is "
                f"{'negative, as if standardised' if value < 0 else 'above 255'}; mend it, or say "
                "which values are black and white with --pixel-range LOW HIGH"
            )


def _take_labels(
    table: _Table, layout: Layout, options: Options
) -> tuple[_Table, np.ndarray | None]:
    """The table with its pixels alone, and the labels or None."""
    plan = layout.plan
    if plan.one_hot:
        names = columns.class_names([layout.header[c] for c in plan.one_hot], len(plan.one_hot))
        block = slice(len(plan.pixels), None)
        return table.without(block), names[_hot_columns(table, block)]

    if all(as_number(cell) in (0, 1) for c in plan.label for cell in set(table.text[c])):
        whole = functools.reduce(_Table.with_numbers, plan.label, table)
        found = columns.one_hot_block(whole.values)
        if found and (len(plan.label) != 1 or plan.label[0] in whole.columns[found]):
            return whole.without(found), _hot_columns(whole, found)

    if not plan.label:
        return table, None
    label = plan.label[0]
    if len(plan.label) == 2:
        first, last = (table.text[c] for c in plan.label)
        are_ids = not options.expects_labels and len(set(first)) == len(first)
        end = 0 if are_ids else columns.label_end(first, last, table.values)
        label, table = plan.label[end], table.with_numbers(plan.label[1 - end])
    cells = table.text[label]
    if not options.expects_labels:  # then the column may hold ids
        return table, np.array(cells)
    if len(set(cells)) == 1 and cells[0].lower() in ("", *MISSING):
        return table, None
    return table, as_labels(cells, table.line_numbers, label, options.classes)


def _hot_columns(table: _Table, block: slice) -> np.ndarray:
    marks = table.values[:, block]
    if not (is_sound := matching.one_hot_rows(marks)).all():
        raise InputError(
            f"row {table.line_numbers[is_sound.argmin()]}: its one-hot label is not a single 1 "
            "among 0s; mend or remove it"
        )
    return marks.argmax(axis=1)


def as_labels(cells: Row, lines: list[int], column: int, classes: np.ndarray | None) -> np.ndarray:
    """Numbers if all are numbers, else words. A gap, or a lone word among numbers, is a fault."""
    counts = Counter(cells)
    words = [w for w in counts if as_number(w) is None or not float(w).is_integer()]
    mostly_numbers = 2 * sum(counts[word] for word in words) < len(cells)
    lone = len(words) == 1 and counts[words[0]] == 1 and len(cells) >= 10
    for word in words:
        is_fraction = as_number(word) is not None and not word.isalpha()
        if not word or is_fraction or (mostly_numbers and (lone or word.lower() in MISSING)):
            raise InputError(
                f"row {lines[cells.index(word)]}, column "
                f"{column + 1}: {repr(word[:30]) if word else 'an empty cell'} "
                "is not a label like the others; mend it, or check --label-column"
            )
    spellings = set(counts)
    if classes is not None and classes.dtype.kind == "U":  # the training set's
        spellings.update(classes.tolist())
    return np.array(cells, str if words or _only_look_equal(spellings) else np.float64)


def _only_look_equal(labels: set[str]) -> bool:
    """Whether two labels differ only in leading zeros, as 0 and 00 do."""
    digits = [label for label in labels if label.isdecimal()]
    return len({label.lstrip("0") for label in digits}) < len(digits)
