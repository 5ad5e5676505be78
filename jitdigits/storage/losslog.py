"""training_loss.txt: `epoch,loss,seconds` per line, then any validation loss and accuracy."""

import re
from typing import TextIO

from jitdigits.errors import InputError, blaming
from jitdigits.support import text
from jitdigits.support.files import PathLike

COLUMNS = ("epoch", "loss", "seconds", "validation_loss", "validation_accuracy")
Epoch = dict[str, float]  # keyed by COLUMNS


def line(epoch: Epoch) -> str:
    figures = [f"{epoch[name]:.6f}" for name in COLUMNS[1:] if name in epoch]
    return ",".join([str(epoch["epoch"]), *figures]) + "\n"


def start(path: PathLike, epochs: list[Epoch]) -> TextIO:
    """A new log that holds these epochs, and passes each further line on to the disk at once."""
    log = open(path, "w", buffering=1, encoding="ascii")  # noqa: SIM115 (the caller closes it)
    log.writelines(map(line, epochs))
    return log


def read(path: PathLike) -> list[Epoch]:
    """The epochs in a log, also after a spreadsheet has saved it with a title or semicolons."""
    epochs: list[Epoch] = []
    with blaming(path), text.opened(path) as file:
        rows = file.read().replace('"', "").splitlines()
    for number, row in enumerate(rows, 1):
        row = row.strip().rstrip(",;\t ")
        if not row or (not epochs and not row[0].isdigit()):
            continue
        cells = re.split("[;\t]" if re.search("[;\t]", row) else ",", row)
        try:
            figures = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            figures = []
        if len(figures) not in (3, 5) or not figures[0].is_integer():
            raise InputError(
                f"{path}, line {number}: expected epoch,loss,seconds; got {row[:40]!r}"
            )
        epochs.append(dict(zip(COLUMNS, [int(figures[0]), *figures[1:]], strict=False)))
    return epochs
