"""Reading a loss log back, for the plots."""

from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.storage.losslog import COLUMNS, Epoch
from jitdigits.support import text
from jitdigits.support.files import PathLike


def read(path: PathLike) -> list[Epoch]:
    """The epochs in a log, also after a spreadsheet has saved it with a title or semicolons."""
    epochs: list[Epoch] = []
    with prefix_errors(path):
        content = text.read(path)
    if "\0" in content:
        raise InputError(f"{path} is not a training log, which is text; name one that --log wrote")
    rows = [row.strip().rstrip(",;\t ") for row in content.replace('"', "").splitlines()]
    separator = text.separator([row for row in rows if row[:1].isdigit()]) or ","
    for number, row in enumerate(rows, 1):
        if not row or (not epochs and not row[0].isdigit()):
            continue
        try:
            figures = [float(cell.replace(",", ".")) for cell in row.split(separator)]
        except ValueError:
            figures = []
        is_unfinished = number == len(rows) and not content.endswith(("\n", "\r"))
        if is_unfinished and len(figures) < (len(epochs[-1]) if epochs else 3):
            notify(f"the last line of {path} is cut off, and was left out")
        elif len(figures) not in (3, 5) or not figures[0].is_integer():
            raise InputError(
                f"{path}, line {number}: expected epoch,loss,seconds; got {row[:40]!r}"
            )
        else:
            epochs.append(dict(zip(COLUMNS, [int(figures[0]), *figures[1:]], strict=False)))
    return epochs
