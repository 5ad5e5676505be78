"""--table: the numbers in rows and columns, as CSV or as a workbook."""

import re
from typing import Any, NamedTuple

from jitdigits.errors import InputError
from jitdigits.photo import lines
from jitdigits.photo.reading import SURE, Number, Reading
from jitdigits.support import text
from jitdigits.support.files import replacing

SHADE = "FFE699"  # of a doubtful cell
PLAIN_NUMBER = re.compile(
    r"(?=.{1,15}$)(0|-?[1-9][0-9]*|-?0(?=\.))(\.[0-9]+)?"
)  # unlike 007 or 1,5


class Table(NamedTuple):
    file: str
    page: int | None
    rows: list[list[tuple[str, bool]]]  # each cell's text, and whether it is doubtful


def is_doubtful(number: Number, reading: Reading) -> bool:
    return any(symbol.confidence < max(SURE, reading.min_confidence) for symbol in number)


def table_of(entry: dict[str, Any], reading: Reading | None) -> Table:
    if reading is None:  # a set of images
        pairs = zip(entry["numbers"], entry["digits"], strict=True)
        rows = [[(word, digit["confidence"] < SURE)] for [word], digit in pairs]
    else:
        numbers = lines.table(reading)
        rows = [[(reading.spelt(n), is_doubtful(n, reading)) for n in row] for row in numbers]
    return Table(entry["file"], entry.get("page"), rows)


def check_name(path: str | None) -> None:
    if path and path.lower().endswith((".xls", ".ods")):
        raise InputError(f"--table {path}: that kind is not written; end the name in .xlsx or .csv")


def write(path: str, tables: list[Table]) -> None:
    if path.lower().endswith(".xlsx"):
        return _write_workbook(path, tables)
    rows = [[words for words, _ in row] for table in tables for row in [*table.rows, []]]
    text.write_csv(path, rows[:-1])  # an empty row parts the pictures


def _write_workbook(path: str, tables: list[Table]) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import PatternFill

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Numbers")

    def cell(words: str, is_shaded: bool = False) -> Any:
        if number := PLAIN_NUMBER.fullmatch(words):
            made = WriteOnlyCell(sheet, float(words))
            made.number_format = "0" + re.sub("[0-9]", "0", number[2] or "")
        else:
            made = WriteOnlyCell(sheet, text.one_line(words))
            made.data_type, made.number_format = "s", "@"  # never a formula
        if is_shaded:
            made.fill = PatternFill("solid", SHADE)
        return made if words else None

    width = max((len(row) for table in tables for row in table.rows), default=0)
    sheet.column_dimensions["A"].width = min(60, 2 + max(len(table.file) for table in tables))
    sheet.append(["file", "page", *(f"column {n + 1}" for n in range(width))])
    for file, page, rows in tables:
        for row in rows or [[]]:
            sheet.append([cell(file), page, *(cell(*content) for content in row)])
    with replacing(path) as stream:
        book.save(stream)
