"""Reading tables as people save them, and writing them so that text stays text."""

import contextlib
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from jitdigits.errors import InputError
from jitdigits.support.files import PathLike, replacing

NEGATIVE = re.compile(r"-[0-9]*[.,]?[0-9]+")  # a number, which no spreadsheet can run


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[io.TextIOWrapper]:
    """A text file, gzipped or not, in one of the encodings that spreadsheets write."""
    from charset_normalizer import from_bytes

    with open(path, "rb") as file:
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            start = stream.read(1 << 20)
            stream.seek(0)
            found = from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
            names = [name for match in found for name in match.could_be_from_charset]
            encoding = "utf-8-sig" if "utf_8" in names or not names else names[0]
            yield io.TextIOWrapper(stream, encoding)
        except (UnicodeError, csv.Error):
            raise InputError("this is not a text table; save it as CSV in UTF-8") from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError("the gzip data is truncated or damaged; copy it again") from None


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
