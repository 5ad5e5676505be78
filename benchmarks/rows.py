"""What a benchmark yields, and how it looks as a row of a Markdown table."""

import math
import statistics
from typing import NamedTuple

from tabulate import tabulate

OURS = "jitdigits"


def figure(value: float) -> str:
    """Two significant digits, since a third would be noise, and never an exponent."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.{max(0, 1 - math.floor(math.log10(rounded or 1)))}f}"


def time(seconds: float) -> str:
    return f"{figure(seconds)} s"


class Race(NamedTuple):
    """The same work, done by jitdigits and by its peers."""

    work: str
    seconds: dict[str, float]  # by contender, OURS included
    notes: dict[str, str] = {}  # by contender, such as its accuracy
    output: str = ""  # what our script printed in the run that was timed

    def cells(self) -> dict[str, str]:
        def result(name: str) -> str:
            note = f" ({self.notes[name]})" if name in self.notes else ""
            return time(self.seconds[name]) + note

        peers = sorted(self.seconds.keys() - {OURS}, key=lambda name: self.seconds[name])
        shown = [f"{name}: {result(name)}" for name in peers]
        return {
            "work": self.work,
            OURS: result(OURS),
            "strongest peer": shown[0] if peers else "",
            "speed-up": f"{figure(self.seconds[peers[0]] / self.seconds[OURS])}x" if peers else "",
            "other peers": "; ".join(shown[1:]),
        }


class Fact(NamedTuple):
    what: str
    value: str

    def cells(self) -> dict[str, str]:
        return {"measure": self.what, "result": self.value}


class Trained(NamedTuple):
    """A method or a preset, trained and tested."""

    name: str
    accuracies: list[float]  # one for each seed
    train_seconds: float
    test_seconds: float
    peak_mb: float | None = None
    published: float | None = None

    def cells(self) -> dict[str, str]:
        several = len(self.accuracies) > 1
        return {
            "method": self.name,
            "published": f"{self.published:.2%}" if self.published else "",
            "test accuracy": f"{statistics.mean(self.accuracies):.2%}",
            "each seed": ", ".join(f"{100 * a:.2f}" for a in self.accuracies) if several else "",
            "training": time(self.train_seconds),
            "testing": time(self.test_seconds),
            "peak memory": f"{self.peak_mb:,.0f} MB" if self.peak_mb else "",
        }


class Published(NamedTuple):
    """A paper's test error beside ours, in percent."""

    name: str
    theirs: float
    ours: float
    command: str

    def cells(self) -> dict[str, str]:
        errors = {"published error": f"{self.theirs}%", "ours": f"{self.ours:.2f}%"}
        return {"classifier": self.name, **errors, "command": f"`{self.command}`"}


Row = Race | Fact | Trained | Published


def markdown(rows: list[Row], without: tuple[str, ...] = ()) -> str:
    """A table for each kind of row. Empty columns are left out."""
    tables = []
    for kind in (Trained, Published, Race, Fact):
        if records := [row.cells() for row in rows if isinstance(row, kind)]:
            heads = [h for h in records[0] if h not in without and any(r[h] for r in records)]
            cells = [[record[head] for head in heads] for record in records]
            tables.append(tabulate(cells, heads, "github", stralign=None, disable_numparse=True))
    return "\n\n".join(tables)
