"""Reading back an --out file whose labels a user has corrected, probably in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jitdigits.errors import InputError
from jitdigits.support import text

_SEPARATOR = re.compile(r"[,;\t|]")
_LABEL = re.compile(r"[-0-9.,?\s]*")
_PAGE = re.compile(r"(.*)#page=([0-9]+)", re.DOTALL)


class Correction(NamedTuple):
    path: Path
    page: int
    text: str


def page_name(file: str, page: int, pages: int) -> str:
    return file if pages == 1 else f"{file}#page={page}"


def _rows(path: Path) -> Iterator[tuple[str, str]]:
    """Each row's ImageId and Label. A title may stand above the header, and notes beside it."""
    with io.StringIO(text.read(path), newline=None) as file:
        for line in file:
            header = [re.sub(r"[^a-z]", "", name) for name in _SEPARATOR.split(line.lower())]
            if "imageid" in header and "label" in header:
                break
        else:
            raise InputError("no header ImageId,Label; correct a file that --out has written")
        separator = _SEPARATOR.findall(line)[0]
        try:
            rows = list(csv.reader(file, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise InputError("this is not a text table; save it as CSV in UTF-8") from None

    name_at, label_at = header.index("imageid"), header.index("label")
    for row in rows:
        cells = [cell.strip().removeprefix("'") for cell in row] + [""] * len(header)
        label, spare = cells[label_at], list(filter(None, cells[len(header) :]))
        if spare and label_at != len(header) - 1:
            raise InputError(f"{row} has more cells than the header; put 1,5 in double quotes")
        yield cells[name_at], ",".join([label, *spare])  # typed by hand, 1,5 may have no quotes


def read(path: Path) -> list[Correction]:
    """A picture is looked for as it is named, and then beside this file."""
    corrections = []
    for name, label in _rows(path):
        if not name and not label:
            continue
        if not _LABEL.fullmatch(label):
            raise InputError(
                f"the label of {name}, {label!r}, is not digits, spaces and - . , ?; "
                "in a spreadsheet, keep that column as text"
            )
        with_page = _PAGE.fullmatch(name)
        picture = Path(with_page[1] if with_page else name)
        picture = picture if picture.is_file() else path.parent / picture
        if not picture.is_file():
            raise InputError(f"{name!r} is no picture file; run this where --out was run")
        corrections.append(Correction(picture, int(with_page[2]) if with_page else 1, label))
    if not corrections:
        raise InputError("no rows below the header; give a picture and its text in each")
    if not any(correction.text for correction in corrections):
        raise InputError("every label is empty; write each picture's text in the Label column")
    return corrections
