"""A text file of labels: one in each row, perhaps beside a file name or an id, or one-hot rows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from jitdigits.errors import InputError
from jitdigits.inputs import columns, matching, tables
from jitdigits.inputs.columns import ASK, INDEX_NAME, Row, as_number
from jitdigits.inputs.folders import PICTURE
from jitdigits.inputs.named_arrays import Content
from jitdigits.inputs.names import LABEL_NAMES
from jitdigits.inputs.options import Options
from jitdigits.inputs.rows import Dialect, filled_lines
from jitdigits.support.text import Line

FILE_NAME = re.compile(r"(image|img|file)?[ _]?(file|name|path|filename)?")
MOST_TITLE_ROWS = 8
MOSTLY = 0.9  # a column may hold ids, though some of them are mistyped as others


def read(every: Iterator[Line], options: Options) -> Content:
    lines = list(filled_lines(every))
    if not lines:
        raise InputError("the file is empty; give one label in each row")
    split = _dialect(lines).split
    rows = [(number, _trimmed(split(line))) for number, line in lines]
    if len(rows) == 1:  # all the labels in one row
        rows = [(rows[0][0], [cell]) for cell in rows[0][1]]
    header, rows = _header(rows, options.label_column)
    if not rows:
        raise InputError("there are no labels below the header; give one in each row")
    return _content(header, rows, options)._replace(cells=[row for _, row in rows])


def _dialect(lines: list[Line]) -> Dialect:
    """Spaces part the columns only beside file names or numbers: "ankle boot" is one label."""
    dialect = Dialect(lines[len(lines) // 2 :][:64])  # well below any title
    first = lines[-1][1].split()[0]
    if not dialect.separator and as_number(first) is None and not PICTURE.search(first):
        dialect.separator = "\t"
    return dialect


def _trimmed(row: Row) -> Row:
    while len(row) > 1 and not row[-1]:
        row = row[:-1]
    return row


def _form(cell: str) -> str:
    return "number" if as_number(cell) is not None else "file" if PICTURE.search(cell) else "word"


def _header(rows: list[tuple[int, Row]], label: str | None) -> tuple[Row, list[tuple[int, Row]]]:
    """The header, if any, and the rows below it and below any title."""
    width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]
    known = {*LABEL_NAMES, (label or "label").lower()} - {"y"}  # y may be a class of letters
    usual = [_form(cell) for cell in rows[-1][1]]
    start = 0
    for i, (_, row) in enumerate(islice(rows, MOST_TITLE_ROWS)):
        forms = list(map(_form, row))
        is_named = any(cell.lower() in known and as_number(cell) is None for cell in row)
        is_words = "file" not in forms and forms[0] == "word" and set(usual) != {"word"}
        is_title = len(row) != width and "word" in forms and "file" not in forms
        if is_named:
            start = i + 1
            break
        if i == start and (is_title or (is_words and forms != usual)):
            start = i + 1
    header = rows[start - 1][1] if start and len(rows[start - 1][1]) == width else []
    if start and known.intersection(cell.lower() for cell in rows[start - 1][1][width:]):
        raise InputError("its column of labels is empty; give every row a label")
    for number, row in rows[start:]:
        if len(row) != width:
            raise InputError(f"row {number} has {len(row)} columns, not {width}; mend or remove it")
    return header, rows[start:]


def _content(header: Row, rows: list[tuple[int, Row]], options: Options) -> Content:
    numbers = [number for number, _ in rows]
    cells = [list(column) for column in zip(*(row for _, row in rows), strict=True)]
    headings = [name.lower() for name in header]
    label, every = options.label_column, list(range(len(cells)))
    picked = columns.named(label, headings, every, len(cells)) if label and len(cells) > 1 else None
    id_column = _id_column(headings, cells, None if label in ("first", "last") else picked)
    rest = [c for c in range(len(cells)) if c != id_column]
    ids = None if id_column is None else cells[id_column]

    if len(rest) > 1 and all(as_number(cell) in (0, 1) for c in rest for cell in cells[c]):
        matrix = np.array([cells[c] for c in rest], np.float32).T
        if matching.one_hot_rows(matrix).all():
            classes = columns.class_names([header[c] for c in rest] if header else [], len(rest))
            return Content(classes[matrix.argmax(axis=1)], ids=ids)
    if options.label_column and len(rest) > 1:
        rest = [columns.named(options.label_column, headings, rest, len(cells))]
    rest = [c for c in rest if headings and headings[c] in LABEL_NAMES] or rest
    if len(rest) == 1 and (all(map(PICTURE.search, cells[rest[0]])) or headings == ["id"]):
        raise InputError("it lists ids or files but no labels; add a column of labels")
    if len(rest) > 1:
        choices = ", ".join(header[c] if header else f"column {c + 1}" for c in rest[:8])
        raise InputError(f"the label could be any of {choices}; {ASK}")
    return Content(tables.as_labels(cells[rest[0]], numbers, rest[0], options.classes), ids=ids)


def _id_column(headings: Row, cells: list[Row], label: int | None) -> int | None:
    """The column of file names; else one headed as such; else one of mostly distinct values."""
    if len(cells) == 1:
        return None
    files = [c for c, column in enumerate(cells) if all(map(PICTURE.search, column))]
    headed = [c for c, name in enumerate(headings) if name and FILE_NAME.fullmatch(name)]
    indices = [c for c, name in enumerate(headings) if INDEX_NAME.fullmatch(name)]
    distinct = [c for c, column in enumerate(cells) if len(set(column)) > MOSTLY * len(column)]
    labels = [label, *(c for c, name in enumerate(headings) if name in LABEL_NAMES)]
    return next((c for c in files + headed + indices[::-1] + distinct if c not in labels), None)
