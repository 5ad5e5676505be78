"""--table: the numbers in rows and columns, as CSV or as a workbook."""

import re
from itertools import zip_longest
from typing import NamedTuple

from jitdigits.photo import lines
from jitdigits.photo.reading import SURE, Number, Reading
from jitdigits.support import text
from jitdigits.support.files import Json, replacing

SHADE = "FFE699"  # of a doubtful cell
MOST_DIGITS = 15  # that Excel holds
# A comma is a decimal mark, unless it may part thousands, as in 1,500.
NUMBER = re.compile(r"(?!-?[1-9][0-9]{,2},[0-9]{3}$)(?=.*[0-9])-?([0-9]*)(?:[.,]([0-9]*))?")


class Table(NamedTuple):
    file: str
    page: int | None
    rows: list[list[tuple[str, bool]]]  # each cell's text, and whether it is doubtful


def is_doubtful(number: Number, reading: Reading) -> bool:
    return any(symbol.sureness < max(SURE, reading.min_confidence) for symbol in number)


def table_of(entry: Json, reading: Reading | None) -> Table:
    if reading is None:  # a set of images
        pairs = zip(entry["numbers"], entry["digits"], strict=True)
        rows = [[(word, digit["confidence"] < SURE)] for [word], digit in pairs]
    else:
        numbers = lines.table(reading)
        rows = [[(reading.spelt(n), is_doubtful(n, reading)) for n in row] for row in numbers]
    return Table(entry["file"], entry.get("page"), rows)


def write(path: str, tables: list[Table]) -> None:
    if path.lower().endswith(".xlsx"):
        return _write_workbook(path, tables)
    rows = [[words for words, _ in row] for table in tables for row in [*table.rows, []]]
    text.write_csv(path, rows[:-1])  # an empty row parts the pictures


def _write_workbook(path: str, tables: list[Table]) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import PatternFill
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Numbers")

    def cell(words: str, is_shaded: bool = False, is_name: bool = False) -> object:
        number = NUMBER.fullmatch(words)
        if number and not is_name and len(re.sub(r"\D", "", words).lstrip("0")) <= MOST_DIGITS:
            made = WriteOnlyCell(sheet, float(words.replace(",", ".")))
            whole = "0" * len(number[1]) if number[1].startswith("0") else "0"
            made.number_format = whole + ("." + "0" * len(number[2]) if number[2] else "")
        else:
            made = WriteOnlyCell(sheet, text.one_line(words))
            made.data_type, made.number_format = "s", "@"  # never a formula
            is_shaded |= not is_name and any(map(str.isdigit, words))  # a sum would leave it out
        if is_shaded:
            made.fill = PatternFill("solid", SHADE)
        return made if words else None

    rows = [[t.file, "", *(words for words, _ in row)] for t in tables for row in t.rows]
    columns = list(zip_longest([tables[0].file, ""], *rows, fillvalue=""))
    for n, cells in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(n)].width = min(60, 2 + max(8, *map(len, cells)))
    sheet.append(["file", "page", *(f"column {n + 1}" for n in range(len(columns) - 2))])
    for file, page, contents in tables:
        for row in contents or [[]]:
            sheet.append([cell(file, is_name=True), page, *(cell(*content) for content in row)])
    with replacing(path) as stream:
        book.save(stream)
