"""Text, ARFF and Excel's sheets as lines of a table, and whether that holds images or labels."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.inputs import folders, names
from jitdigits.inputs.named_arrays import FEWEST_PIXELS, TABLE, Content, NamedArray
from jitdigits.inputs.options import Options
from jitdigits.support import text
from jitdigits.support.text import Line

MOST_CLASSES_IN_A_ROW = 63  # a wider table that is named as labels holds images too
LIBSVM_ROW = re.compile(r"[^\w#]*[\d.]+(\s+\d+:[-+\d.eE]+)+\s*(#.*)?")
PREDICTIONS = re.compile(r"index,(\w+,)?label,predicted,")  # our own output

Lines = dict[str, Callable[[], Iterator[Line]]]  # for each table in a file, by its name there


def _arff(path: Path) -> Iterator[Line]:
    """Below its list of the columns, ARFF is CSV."""
    headings = []
    for number, line in text.lines(path):
        if attribute := re.match(r"""(?i)\s*@attribute\s+('.*?'|".*?"|\S+)""", line):
            headings.append(attribute[1])
        elif line.lower().lstrip().startswith("@data"):
            yield number, ",".join(headings)
        elif line.startswith("{"):
            raise InputError("sparse ARFF is not read; save it as dense ARFF, or for LIBSVM")
        elif not line.lstrip().startswith(("%", "@")):
            yield number, line


def _sheets(path: Path) -> Lines:
    import openpyxl  # slow to import

    with open(path, "rb") as file:
        book = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)

    def lines(title: str) -> Iterator[Line]:
        for number, cells in enumerate(book[title].values, 1):
            csv.writer(line := io.StringIO()).writerow(cells)
            yield number, " ".join(line.getvalue().splitlines()).rstrip(",")

    titles = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the size that a sheet states may be too small
        if sheet.sheet_state != "visible":
            notify(f"{path}: passed over the hidden sheet {sheet.title}")
        elif any(map(any, sheet.values)):
            titles.append(sheet.title)
    return {title if len(titles) > 1 else "": partial(lines, title) for title in titles}


LINES: dict[str | None, Callable[[Path], Lines]] = {
    "text": lambda path: {"": partial(text.lines, path)},
    "arff": lambda path: {"": partial(_arff, path)},
    "xlsx": _sheets,
}


def tables_in(path: Path, kind: str | None, role: str | None) -> list[NamedArray]:
    found, tables = [], LINES[kind](path)
    for inner, lines in tables.items():
        head = list(islice((line for _, line in lines() if line.strip(" ,;\t")), 32))
        is_libsvm = any(map(LIBSVM_ROW.fullmatch, head))
        own = names.IMAGES if is_libsvm else _role(f"{path.name}/{inner}", head)
        own = role if role and len(tables) == 1 else own
        module = "label_tables" if own != names.IMAGES else "libsvm" if is_libsvm else "tables"
        found.append(NamedArray(path, TABLE, own, partial(_read, module, path, lines), inner))
    return found


def _read(
    module: str, path: Path, lines: Callable[[], Iterator[Line]], options: Options
) -> Content:
    reader = import_module(f"jitdigits.inputs.{module}")  # slow to import
    with prefix_errors(path):
        return reader.read(path if module == "libsvm" else lines(), options)


def _role(name: str, rows: list[str]) -> str | None:
    """Long rows of numbers are images. Short rows are labels, if a name suggests it."""
    if not rows or PREDICTIONS.match(rows[0]):
        return None
    widest = max(len(re.findall(r"\d[\"']?(?:[\s,;|]|$)", row[: 1 << 16])) for row in rows[:16])
    if names.role(name) == names.LABELS and (widest <= MOST_CLASSES_IN_A_ROW or len(rows) == 1):
        return names.LABELS
    if widest >= FEWEST_PIXELS:
        return names.IMAGES
    lists_pictures = any(map(folders.PICTURE.search, re.split(r"[\s,;|\"]+", "\n".join(rows))))
    return names.LABELS if lists_pictures or names.part(name) else None
