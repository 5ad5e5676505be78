"""Reading tables as people save them, and writing them so that text stays text."""

import codecs
import csv
import functools
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice

from idx import MAX_BYTES
from jitdigits.errors import InputError
from jitdigits.support.files import PathLike, replacing
from jitdigits.support.opening import decompressed

ENCODINGS = ["utf-8", "windows-1252"]  # those that spreadsheets write with no byte-order mark
SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark too
NEGATIVE = re.compile(r"-[0-9]*[.,]?[0-9]+")  # a number, which no spreadsheet can run
QUOTED = "\r\n;\t"
BLOCK, LONGEST_LINE = 1 << 22, 1 << 25  # characters
SAMPLED_BYTES = 1 << 28  # in which to look for a letter that shows the encoding

Line = tuple[int, str]  # its number in the file, from 1, and its text


@functools.lru_cache(64)
def _encoding(path: str, _version: object) -> str:
    """Of the file's first line that is not ASCII. All the encodings agree on the lines before."""
    from bs4.dammit import UnicodeDammit  # slow to import

    with decompressed(path) as stream:
        blocks = iter(lambda: stream.read(BLOCK) + stream.readline(LONGEST_LINE), b"")
        block = next(filterfalse(bytes.isascii, islice(blocks, SAMPLED_BYTES // BLOCK)), b"")
    line = next(filterfalse(bytes.isascii, block.splitlines(keepends=True)), b"ASCII")
    line += bytes(-len(line) % 4)  # so that it does not end within a character of UTF-16
    return UnicodeDammit(line, user_encodings=ENCODINGS).original_encoding or ENCODINGS[0]


def _blocks(path: PathLike) -> Iterator[str]:
    """Whole lines, a few megabytes at a time. The file may be compressed."""
    status, size, rows = os.stat(path), 0, 0
    encoding = _encoding(os.fspath(path), (status.st_ino, status.st_size, status.st_mtime_ns))
    with decompressed(path) as stream:
        reader = io.TextIOWrapper(stream, encoding, "surrogateescape")
        while block := reader.read(BLOCK) + reader.readline(LONGEST_LINE):
            if max(size := size + len(block), status.st_size) > MAX_BYTES:
                raise InputError("the text is over the 8 GiB limit; use a smaller set")
            if not block.isascii() and (stray := re.search("[\udc80-\udcff]", block)):
                if "\0" in block:
                    raise InputError("this is not a text file; check its name")
                row = rows + block.count("\n", 0, stray.start()) + 1
                raise InputError(
                    f"row {row} is not in the encoding of the rows before it ({encoding}); "
                    "save the whole file in UTF-8"
                )
            rows += block.count("\n")
            yield block.removeprefix("\ufeff")


def read(path: PathLike) -> str:
    return "".join(_blocks(path))


def lines(path: PathLike) -> Iterator[Line]:
    each = (line for block in _blocks(path) for line in block.removesuffix("\n").split("\n"))
    return enumerate(each, 1)


def separator(rows: list[str]) -> str | None:
    """The mark between the cells of these rows, or None if they hardly hold any."""
    counts = {mark: sum(row.count(mark) for row in rows) for mark in SEPARATORS}
    most = max(counts.values())
    return next((mark for mark in counts if 2 * counts[mark] >= most >= len(rows)), None)


def write_csv(path: PathLike, rows: Iterable[Iterable[object]], for_excel: bool = True) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe.

    Excel reads letters beyond ASCII rightly only after a byte-order mark, which other programs
    may take for a part of the first heading.
    """

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        is_formula = cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return "'" + cell if is_formula and not NEGATIVE.fullmatch(cell) else cell

    # Every separator that a spreadsheet may split at is a reason for quotes. To csv, the characters
    # of the line's end are such reasons, so they are given as that, and cut off again.
    written = []
    for row in rows:
        csv.writer(line := io.StringIO(), lineterminator=QUOTED).writerow(map(safe, row))
        written.append(
            (line.getvalue().removesuffix(QUOTED) + "\n").encode(errors="backslashreplace")
        )
    with replacing(path) as file:
        if for_excel and not all(map(bytes.isascii, written)):
            file.write(codecs.BOM_UTF8)
        file.writelines(written)
