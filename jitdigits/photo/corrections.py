"""Reading back an --out file whose labels a user has corrected, probably in a spreadsheet."""

import csv
import functools
import io
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from jitdigits.errors import InputError
from jitdigits.inputs import containers
from jitdigits.support import text

_SEPARATOR = re.compile(r"[,;\t|]")
_LABEL = re.compile(r"[-0-9.,/:?\s]*")
_STRAY_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # of a name that is no valid Unicode
_PAGE = re.compile(r"(.*)#page=([0-9]+)", re.DOTALL)


class Correction(NamedTuple):
    path: Path
    page: int
    text: str


def page_name(file: str, page: int, pages: int) -> str:
    return file if pages == 1 else f"{file}#page={page}"


def below_header(
    path: Path, names: str, advice: str
) -> tuple[list[str], list[tuple[list[str], list[str]]]]:
    """The header that has these names, in small letters alone, and the rows below it: each without
    and with the spaces after its separators. There may be a title, and other columns."""
    with io.StringIO(text.read(path), newline=None) as file:
        for line in file:
            header = [re.sub(r"[^a-z]", "", name) for name in _SEPARATOR.split(line.lower())]
            if set(names.lower().split(",")) <= set(header):
                break
        else:
            raise InputError(f"no header {names}; {advice}")
        separator, lines = _SEPARATOR.findall(line)[0], list(file)
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return header, list(zip(rows, csv.reader(lines, delimiter=separator), strict=False))
    except csv.Error:
        raise InputError("this is not a text table; save it as CSV in UTF-8") from None


def _rows(path: Path) -> Iterator[tuple[list[str], str]]:
    """What each row's ImageId may mean, and its Label."""
    header, rows = below_header(path, "ImageId,Label", "correct a file that --out has written")
    name_at, label_at = header.index("imageid"), header.index("label")
    for row, exact in rows:
        cells = [cell.strip().removeprefix("'") for cell in row] + [""] * len(header)
        label, spare = cells[label_at], list(filter(None, cells[len(header) :]))
        if spare and label_at != len(header) - 1:
            raise InputError(f"{row} has more cells than the header; put 1,5 in double quotes")
        names = exact[name_at : name_at + 1]
        names += [name.removeprefix("'") for name in names]
        names += [_STRAY_BYTE.sub(lambda found: chr(int(found[1], 16)), name) for name in names]
        names += [cells[name_at]]
        yield names, ",".join([label, *spare])  # typed by hand, 1,5 may have no quotes


def read(path: Path, scratch: ExitStack) -> list[Correction]:
    """A picture is looked for as it is named, and then beside this file; in archives too."""
    corrections, unpacked = [], functools.cache(lambda file: containers.unpacked(file, scratch))

    def located(name: str) -> Iterator[tuple[Path, int]]:
        with_page = _PAGE.fullmatch(name)
        for file, page in [(name, 1), *([(with_page[1], int(with_page[2]))] if with_page else [])]:
            for picture in (Path(file), path.parent / file):
                for outer in filter(Path.is_file, picture.parents):
                    picture = unpacked(outer) / picture.relative_to(outer)
                if picture.is_file():
                    yield picture, page

    for names, label in _rows(path):
        name = names[-1]
        if not name and not label:
            continue
        if not _LABEL.fullmatch(label):
            raise InputError(
                f"the label of {name}, {label!r}, is not digits, spaces and - . , / : ?; "
                "in a spreadsheet, keep that column as text"
            )
        if not (found := next((place for name in names for place in located(name)), None)):
            raise InputError(f"{name!r} is no picture file; run this where --out was run")
        corrections.append(Correction(*found, label))
    if not corrections:
        raise InputError("no rows below the header; give a picture and its text in each")
    if not any(correction.text for correction in corrections):
        raise InputError("every label is empty; write each picture's text in the Label column")
    return corrections
