"""A network's record of its epochs: in training_loss.txt, and in its model file.

The log has `epoch,loss,seconds` per line, then any validation loss and accuracy.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from jitdigits.errors import InputError, notify, prefix_errors
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.files import Json, PathLike

COLUMNS = ("epoch", "loss", "seconds", "validation_loss", "validation_accuracy")
UNKNOWN = -1  # in a model file
Epoch = Json  # the COLUMNS, and what else docs/formats.md lists


def line(epoch: Epoch) -> str:
    figures = [f"{epoch[name]:.6f}" for name in COLUMNS[1:] if name in epoch]
    return ",".join([str(epoch["epoch"]), *figures]) + "\n"


def sentence(epoch: Epoch, with_accuracy: bool = False) -> str:
    """The same for people to read."""
    words = "Epoch {epoch}, Loss: {loss:.6f} Time: {seconds:.6f}"
    if with_accuracy:
        words += " Training Accuracy: {training_accuracy:.2%}"
    if "validation_loss" in epoch:
        words += " Validation Loss: {validation_loss:.6f} Accuracy: {validation_accuracy:.2%}"
    return words.format(**epoch)


@contextlib.contextmanager
def writing(path: PathLike, epochs: list[Epoch]) -> Iterator[Callable[[Epoch], None]]:
    """Gives what adds an epoch to a log of these. An old log stays until the first is added."""
    with contextlib.ExitStack() as files:
        earlier = list(epochs)
        log = functools.cache(lambda: files.enter_context(_opened(path, earlier)))
        yield lambda epoch: print(line(epoch), end="", file=log())
        log()


@contextlib.contextmanager
def _opened(path: PathLike, epochs: list[Epoch]) -> Iterator[TextIO]:
    """A new file, so a run that is still writing to the old one cannot mix its lines in."""
    target = Path(path).resolve() if os.path.isfile(path) else Path(path)
    mode = target.stat().st_mode if target.is_file() else None
    is_device = target.is_symlink() or (target.exists() and not mode)
    if mode:
        target.unlink(missing_ok=True)
    try:
        log = open(target, "w" if is_device else "x", buffering=1, encoding="ascii")  # noqa: SIM115
    except FileExistsError:
        raise InputError(f"another run is writing {path}; give each run its own --log") from None
    with log:
        if mode:
            with contextlib.suppress(OSError):  # some file systems have no modes
                target.chmod(mode)
        log.writelines(map(line, epochs))
        yield log
        if not (target.exists() and os.path.samestat(target.stat(), os.fstat(log.fileno()))):
            notify(f"{path} no longer holds this run's log; give each run its own --log")


def read(path: PathLike) -> list[Epoch]:
    """The epochs in a log, also after a spreadsheet has saved it with a title or semicolons."""
    from jitdigits.support import text

    epochs: list[Epoch] = []
    with prefix_errors(path):
        content = text.read(path)
    rows = content.replace('"', "").splitlines()
    for number, row in enumerate(rows, 1):
        row = row.strip().rstrip(",;\t ")
        if not row or (not epochs and not row[0].isdigit()):
            continue
        cells = re.split("[;\t]" if re.search("[;\t]", row) else ",", row)
        try:
            figures = [float(cell.replace(",", ".")) for cell in cells]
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


def history_entries(history: list[Epoch], layers: int) -> Entries:
    rows = [[epoch.get(name, UNKNOWN) for name in COLUMNS] for epoch in history]
    accuracies = [epoch.get("training_accuracy", UNKNOWN) for epoch in history]
    norms = [epoch.get("gradient_norms", [UNKNOWN] * layers) for epoch in history]
    return {
        "history": np.array(rows, np.float64).reshape(-1, len(COLUMNS)),
        "training_accuracy": np.array(accuracies, np.float64),
        "gradient_norms": np.array(norms, np.float64).reshape(-1, layers),
    }


def history_from(stored: ModelFile, layers: int) -> list[Epoch]:
    rows = stored.array("history", np.float64, (None, len(COLUMNS))).tolist()
    unknown = [UNKNOWN] * len(rows)
    accuracies = stored.array("training_accuracy", np.float64, (len(rows),), absent=unknown)
    shape = len(rows), layers
    norms = stored.array("gradient_norms", np.float64, shape, absent=np.full(shape, UNKNOWN))
    history = []
    for n, (row, accuracy) in enumerate(zip(rows, accuracies.tolist(), strict=True), 1):
        figures = row[1:] if row[-1] >= 0 else row[1:3]
        history.append(dict(zip(COLUMNS, [n, *figures], strict=False)))
        history[-1] |= {"training_accuracy": accuracy} if accuracy >= 0 else {}
        history[-1] |= {"gradient_norms": norms[n - 1].tolist()} if norms[n - 1, 0] >= 0 else {}
    return history
