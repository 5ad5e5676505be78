"""Reading back an --out file whose labels a user has corrected, probably in a spreadsheet."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from jitdigits.errors import InputError
from jitdigits.support import text

_HEADER = re.compile(r'(?i)\s*"?image ?id\s*"? *([,;\t|]) *"?\s*label\b')
_LABEL = re.compile(r"[-0-9.,?\s]*")
_PAGE = re.compile(r"(.*)#page=([0-9]+)", re.DOTALL)


class Correction(NamedTuple):
    path: Path
    page: int
    text: str


def page_name(file: str, page: int, pages: int) -> str:
    return file if pages == 1 else f"{file}#page={page}"


def read(path: Path) -> list[Correction]:
    """A picture is looked for as it is named, and then beside this file."""
    with text.opened(path) as file:
        header = next(filter(None, map(_HEADER.match, file)), None)
        if not header:
            raise InputError("no header ImageId,Label; correct a file that --out has written")
        rows = list(csv.reader(file, delimiter=header[1], skipinitialspace=True))

    corrections = []
    for row in rows:
        name, *cells = [cell.strip().removeprefix("'") for cell in row] or [""]
        label = ",".join(filter(None, cells))  # typed by hand, 1,5 may have no quotes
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
    return corrections
