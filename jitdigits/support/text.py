"""Reading tables as people save them, and writing them so that text stays text."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from idx import MAX_BYTES
from jitdigits.errors import InputError
from jitdigits.support.files import PathLike, decompressed, replacing

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # those that spreadsheets write
NEGATIVE = re.compile(r"-[0-9]*[.,]?[0-9]+")  # a number, which no spreadsheet can run
_PIECE = 1 << 24


def read(path: PathLike) -> str:
    """The whole of a text file, which may be compressed."""
    from charset_normalizer import from_bytes

    content = io.BytesIO()
    with decompressed(path) as stream:
        while piece := stream.read(_PIECE):
            content.write(piece)
            if max(content.tell(), os.path.getsize(path)) > MAX_BYTES:
                raise InputError("the text is over the 8 GiB limit; use a smaller set")
    decoded = from_bytes(content.getvalue(), cp_isolation=ENCODINGS, threshold=10).best()
    if decoded is None:
        raise InputError("this is not a text table; save it as CSV in UTF-8")
    return str(decoded)


def lines(content: str) -> Iterator[tuple[int, str]]:
    """Each line with its number from 1, one at a time, since the text may be large."""
    content = content.replace("\r\n", "\n").replace("\r", "\n")
    start = number = 0
    while start < len(content):
        end = content.find("\n", start)
        end = len(content) if end < 0 else end
        number += 1
        yield number, content[start:end]
        start = end + 1


def write_csv(path: PathLike, rows: Iterable[Iterable[Any]]) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def safe(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return "'" + cell if is_formula and not NEGATIVE.fullmatch(cell) else cell

    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(map(safe, row) for row in rows)
    with replacing(path) as file:
        file.write(content.getvalue().encode(errors="backslashreplace"))


def one_line(words: object) -> str:
    """Text with its tabs, line breaks and other control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(words))
