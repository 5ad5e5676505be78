"""A network's record of its epochs: in training_loss.txt, and in its model file.

The log has `epoch,loss,seconds` per line, then any validation loss and accuracy.
"""

import contextlib
import os
from collections.abc import Callable, Iterator

import numpy as np

from jitdigits.errors import notify
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.files import Json, PathLike, Receipt, is_stream, open_stream, replacing

COLUMNS = ("epoch", "loss", "seconds", "validation_loss", "validation_accuracy")
USUAL_LOG = "training_loss.txt"
SMALL_LOSS = 0.001  # below it, six decimals would keep fewer than four digits
UNKNOWN = -1  # in a model file
Epoch = Json  # the COLUMNS, and what else docs/formats.md lists


def line(epoch: Epoch) -> str:
    cells = [str(epoch["epoch"])]
    for name in (name for name in COLUMNS[1:] if name in epoch):
        if name.endswith("loss") and 0 < abs(epoch[name]) < SMALL_LOSS:
            cells.append(np.format_float_positional(epoch[name], precision=4, fractional=False))
        else:
            cells.append(f"{epoch[name]:.6f}")
    return ",".join(cells) + "\n"


def lines(epochs: list[Epoch]) -> bytes:
    return "".join(map(line, epochs)).encode()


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
    if is_stream(path):
        with open_stream(path) as stream:

            def add(epoch: Epoch) -> None:
                stream.write(lines([epoch]))
                stream.flush()

            stream.write(lines(epochs))
            yield add
    else:
        log = _LogFile(path, lines(epochs))
        yield lambda epoch: log.add(lines([epoch]))
        log.add(b"")  # a run of no epochs has a log too


class _LogFile:
    """It is open only while a line is added, since Windows lets no other run replace an open file.
    If another run has replaced it, this one adds no more, so that their lines never mix."""

    def __init__(self, path: PathLike, start: bytes) -> None:
        self.path, self.start, self.receipt = path, start, Receipt(path)
        self.left_as: tuple[int, int] | None = None

    def _state(self) -> tuple[int, int] | None:
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(self.path)
            return status.st_ino, status.st_size
        return None

    def add(self, content: bytes) -> None:
        if self.left_as is None:
            content = self.start + content
            with replacing(self.path) as file:
                file.write(content)
        elif self._state() == self.left_as:
            with open(self.path, "ab") as file:
                file.write(content)
        else:
            return notify(f"{self.path} no longer holds this run's log; give each its own --log")
        self.receipt.extend(content)
        self.left_as = self._state()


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
