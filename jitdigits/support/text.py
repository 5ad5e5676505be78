"""Reading tables as people save them, and writing them so that text stays text."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator

from idx import MAX_BYTES
from jitdigits.errors import InputError
from jitdigits.support.files import PathLike, decompressed, replacing

ENCODINGS = ["utf-8", "windows-1252"]  # those that spreadsheets write with no byte-order mark
NEGATIVE = re.compile(r"-[0-9]*[.,]?[0-9]+")  # a number, which no spreadsheet can run
QUOTED = "\r\n;\t"
BLOCK, LONGEST_LINE = 1 << 22, 1 << 25  # characters

Line = tuple[int, str]  # its number in the file, from 1, and its text


def _blocks(path: PathLike) -> Iterator[str]:
    """Whole lines, a few megabytes at a time. The file may be compressed."""
    from bs4.dammit import EncodingDetector, UnicodeDammit  # slow to import

    with decompressed(path) as stream:
        marked = EncodingDetector.strip_byte_order_mark(stream.read(4))[1]
    size = 0
    # Latin-1 leaves the bytes as they are, and so cuts them into lines without deciding anything.
    with decompressed(path) as stream:
        reader = io.TextIOWrapper(stream, marked or "latin-1", "replace")
        while block := reader.read(BLOCK) + reader.readline(LONGEST_LINE):
            if max(size := size + len(block), os.path.getsize(path)) > MAX_BYTES:
                raise InputError("the text is over the 8 GiB limit; use a smaller set")
            if not marked and not block.isascii():
                decoded = UnicodeDammit(block.encode("latin-1"), user_encodings=ENCODINGS)
                block = str(decoded.unicode_markup)
            yield block.removeprefix("\ufeff")


def read(path: PathLike) -> str:
    return "".join(_blocks(path))


def lines(path: PathLike) -> Iterator[Line]:
    each = (line for block in _blocks(path) for line in block.removesuffix("\n").split("\n"))
    return enumerate(each, 1)


def write_csv(path: PathLike, rows: Iterable[Iterable[object]]) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        is_formula = cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return "'" + cell if is_formula and not NEGATIVE.fullmatch(cell) else cell

    # Every separator that a spreadsheet may split at is a reason for quotes. To csv, the characters
    # of the line's end are such reasons, so they are given as that, and cut off again.
    with replacing(path) as file:
        for row in rows:
            csv.writer(line := io.StringIO(), lineterminator=QUOTED).writerow(map(safe, row))
            text = line.getvalue().removesuffix(QUOTED) + "\n"
            file.write(text.encode(errors="backslashreplace"))


def one_line(words: object) -> str:
    """Text with its tabs, line breaks and other control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(words))
