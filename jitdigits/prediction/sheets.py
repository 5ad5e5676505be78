"""--table: the numbers in rows and columns, as CSV or as a workbook. --checked reads them back."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from jitdigits.errors import InputError, one_line
from jitdigits.photo import corrections, lines
from jitdigits.photo.reading import SURE, Number, Reading
from jitdigits.support import text
from jitdigits.support.files import Json, replacing

SHADE = "FFE699"  # of a doubtful cell
MOST_DIGITS = 15  # that Excel holds
# A comma is a decimal mark, unless it may part thousands, as in 1,500.
NUMBER = re.compile(r"(?!-?[1-9][0-9]{,2},[0-9]{3}$)(?=.*[0-9])-?([0-9]*)(?:[.,]([0-9]*))?")
DATE_OR_TIME = re.compile(r"[0-9]+([/:][0-9]+)+")
FAILED = "error: "  # starts the one cell of a file that could not be read
STRAY_APOSTROPHE = re.compile(
    r"^'(?= *[-=+@\t\r\n])"
)  # which kept a CSV's cell from being a formula

Cells = list[tuple[str, bool]]  # each one's text, and whether it is doubtful
Row = tuple[str, int | None, Cells]  # with its file and page


class Table(NamedTuple):
    file: str
    page: int | None
    rows: list[Cells]


def is_doubtful(number: Number, reading: Reading) -> bool:
    return any(symbol.sureness < max(SURE, reading.min_confidence) for symbol in number)


def table_of(entry: Json, reading: Reading | None) -> Table:
    if "error" in entry:
        rows = [[(FAILED + entry["error"], True)]]
    elif reading is None:  # a set of images
        pairs = zip(entry["numbers"], entry["digits"], strict=True)
        rows = [[(word, digit["confidence"] < SURE)] for [word], digit in pairs]
    else:
        numbers = lines.table(reading)
        rows = [[(reading.spelt(n), is_doubtful(n, reading)) for n in row] for row in numbers]
    return Table(entry["file"], entry.get("page"), rows)


def read_checked(path: Path) -> list[Table]:
    """The table that the review page has saved, with a Table for each of its rows."""
    header, rows = corrections.below_header(path, "file,page", "give the review page's table.csv")
    columns = [k for k, name in enumerate(header) if name == "column"]
    tables = []
    for row, exact in rows:
        cells = [STRAY_APOSTROPHE.sub("", cell) for cell in row] + [""] * len(header)
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{row} has more cells than the header; put 1,5 in double quotes")
        named = dict(zip(header, cells, strict=False))
        page, unchecked = named["page"].strip(), named.get("uncheckedcolumns", "").split()
        if page and not page.isdecimal():
            raise InputError(f"{row} has no number for its page")
        texts = [cells[k].strip() for k in columns]
        marked = [(t, str(n) in unchecked or t.startswith(FAILED)) for n, t in enumerate(texts, 1)]
        if any(map(str.strip, row)):
            file = STRAY_APOSTROPHE.sub("", exact[0]) if header[0] == "file" else named["file"]
            tables.append(Table(file, int(page) if page else None, [marked]))
    if not tables:
        raise InputError("no rows below the header")
    return tables


def write(path: str, tables: list[Table]) -> None:
    """A picture with no number has one empty row."""
    width = max((len(row) for table in tables for row in table.rows), default=0)
    header = ["file", "page", *(f"column {n + 1}" for n in range(width))]
    rows: list[Row] = [(file, page, row) for file, page, own in tables for row in own or [[]]]
    if path.lower().endswith(".xlsx"):
        return _write_workbook(path, header, rows)
    padded = [
        [file, page, *(words for words, _ in cells), *[""] * (width - len(cells))]
        for file, page, cells in rows
    ]
    text.write_csv(path, [header, *padded])


def _write_workbook(path: str, header: list[str], rows: list[Row]) -> None:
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
            made = WriteOnlyCell(sheet, one_line(words))
            made.data_type, made.number_format = "s", "@"  # never a formula
            if not is_name and not DATE_OR_TIME.fullmatch(words):
                is_shaded |= any(map(str.isdigit, words))  # a sum would leave it out
        if is_shaded:
            made.fill = PatternFill("solid", SHADE)
        return made if words else None

    texts = [[file, "", *(words for words, _ in cells)] for file, _, cells in rows]
    for n, column in enumerate(zip_longest(header, *texts, fillvalue=""), 1):
        sheet.column_dimensions[get_column_letter(n)].width = min(60, 2 + max(8, *map(len, column)))
    sheet.append(header)
    for file, page, cells in rows:
        sheet.append([cell(file, is_name=True), page, *(cell(*content) for content in cells)])
    with replacing(path) as stream:
        book.save(stream)
