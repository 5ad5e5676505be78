"""A sweep's results as a table: means over seeds, the ranking, and which rows differ."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from jitdigits.errors import one_line
from jitdigits.support.files import Json
from jitdigits.sweep.runs import Result, Run, correct_images
from jitdigits.sweep.uncertainty import holm, interval, paired_test

MEASURES = {"test": "accuracy", "validation": "validation_accuracy"}
TEXT_COLUMNS = ("method", "status")
# tabulate's own escapes leave [ and *, which LaTeX takes for a part of the line break before them.
_ESCAPES = {c: "\\" + c for c in "&%$#_{}"} | {c: "{" + c + "}" for c in "[]*"} | {"±": r"$\pm$"}
_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX = str.maketrans(_ESCAPES | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"})


class Row(NamedTuple):
    name: str
    family: str  # the rows of one family differ only by the grid
    runs: list[Run]  # one for each seed
    stop: int = -1  # which of a run's scores this row shows
    published: float | None = None

    @property
    def limits(self) -> tuple[int | None, int | None]:
        """Of its training and test images. Only rows with the same limits compete."""
        return self.runs[0].limits


class Line(NamedTuple):
    """A row with its results."""

    row: Row
    scores: list[Json]  # of the seeds that finished
    status: str
    p_value: float | None = None  # against the best row

    @property
    def lacks_seeds(self) -> bool:
        return self.row.runs[0].cls.uses_seed and len(self.scores) < 2

    def mean(self, name: str) -> float | None:
        values = [score[name] for score in self.scores if name in score]
        return float(np.mean(values)) if values else None

    def spread(self, name: str) -> float | None:
        values = [score[name] for score in self.scores if name in score]
        return float(np.std(values, ddof=1)) if len(values) > 1 else None

    def interval(self, part: str) -> tuple[float, float] | None:
        values = [score[MEASURES[part]] for score in self.scores if MEASURES[part] in score]
        return interval(values, self.scores[0]["images"][part]) if values else None

    def correct(self, part: str) -> np.ndarray:
        return np.array([correct_images(score, part) for score in self.scores])


def line(row: Row, results: list[Result]) -> Line:
    needed = row.stop + 1 or len(row.runs[0].stops) + 1
    scores = [
        result["scores"][needed - 1] | {"seed": run.settings["seed"]}
        for run, result in zip(row.runs, results, strict=True)
        if len(result["scores"]) >= needed
    ]
    faults = [result["status"] for result in results if len(result["scores"]) < needed]
    share = f" ({len(faults)} of {len(results)} seeds)" if scores else ""
    return Line(row, scores, faults[0] + share if faults else "done")


def ranked(lines: list[Line], measure: str) -> list[Line]:
    """Best first. A row with a failed seed cannot win on the seeds that are left."""
    return sorted(lines, key=lambda line: (line.status != "done", -(line.mean(measure) or 0)))


def with_winners_tested(lines: list[Line]) -> list[Line]:
    """Ranked on validation. Only a family's winner keeps its test score, lest one pick by it."""
    seen, result = set(), []
    for line in ranked(lines, "validation_accuracy"):
        if (line.row.family, line.row.limits) in seen:
            scores = [{k: v for k, v in score.items() if k != "accuracy"} for score in line.scores]
            line = line._replace(scores=scores)
        seen.add((line.row.family, line.row.limits))
        result.append(line)
    return sorted(result, key=lambda line: line.row.limits[0] or math.inf)


def with_p_values(lines: list[Line], part: str) -> list[Line]:
    """Each row against the best of those that it competes with."""
    p_values: dict[str, float] = {}
    done = ranked([x for x in lines if x.status == "done"], MEASURES[part])
    for limits in {x.row.limits for x in done}:
        best, *others = (x for x in done if x.row.limits == limits)
        others = [x for x in others if not (x.lacks_seeds or best.lacks_seeds)]
        raw = [paired_test(best.correct(part), x.correct(part))[1] for x in others]
        pairs = math.comb(len(others) + 1, 2)  # any row might have come out best
        p_values |= zip((x.row.name for x in others), holm(raw, pairs), strict=True)
    return [x._replace(p_value=p_values.get(x.row.name)) for x in lines]


def verdict(lines: list[Line], part: str) -> str:
    """A sentence on the top two, judged on the test or the validation images."""
    alike = [x for x in lines if x.status == "done" and x.row.limits == (None, None)]
    if len(alike) < 2:
        return ""
    top = ranked(alike, MEASURES[part])[:2]
    correct = [x.correct(part) for x in top]
    lead = 100 * (correct[0].mean() - correct[1].mean())
    first, second = (x.row.name for x in top)
    words = f"Top two on the {part} images: {first} leads {second} by {lead:.2f} points"
    if any(x.lacks_seeds for x in top):
        return f"{words}."
    name, p = paired_test(*correct)
    meaning = "is significant" if p < 0.05 else "could be chance"
    return f"{words}, which {meaning} (p = {p:.2g}, {name})."


def records(lines: list[Line]) -> list[list[object]]:
    """For the CSV: a header, then plain numbers. Accuracies run from 0 to 1."""
    figures: list[Json] = [
        {"name": x.row.name, "method": x.row.runs[0].cls.method, "status": x.status}
        | {"seeds": len(x.scores), "published": x.row.published}
        | {"accuracy": x.mean("accuracy"), "accuracy_sd": x.spread("accuracy")}
        | {"validation_accuracy": x.mean("validation_accuracy")}
        | {"validation_accuracy_sd": x.spread("validation_accuracy")}
        | {name: x.mean(name) for name in ("train_seconds", "test_seconds")}
        | {
            f"{measure}_{end}": value
            for part, measure in MEASURES.items()
            for end, value in zip(("low", "high"), x.interval(part) or (None, None), strict=True)
        }
        | {"p_value": x.p_value, "train_limit": x.row.limits[0]}
        for x in lines
    ]
    return [list(figures[0]), *(list(row.values()) for row in figures)]


def records_by_seed(lines: list[Line]) -> list[list[object]]:
    """The same for --each-seed. A row of which no seed has finished is listed without figures."""
    measures = ["seed", "accuracy", "validation_accuracy", "train_seconds", "test_seconds"]
    rows: list[list[object]] = [["name", "method", "status", *measures]]
    for x in lines:
        for score in x.scores or [{}]:
            rows.append([x.row.name, x.row.runs[0].cls.method, x.status, *map(score.get, measures)])
    return rows


def _columns(lines: list[Line]) -> dict[str, list[str]]:
    """The cells under each title. Columns with nothing in them are left out."""

    def figure(value: float | None, form: str) -> str:
        return "" if value is None else form.format(value)

    def accuracy(line: Line, name: str) -> str:
        spread = line.spread(name)
        return figure(line.mean(name), "{:.2%}") + figure(spread and 100 * spread, " ± {:.2f}")

    def between(ends: tuple[float, float] | None) -> str:
        return f"{100 * ends[0]:.2f} to {ends[1]:.2%}" if ends else ""

    columns = {
        "method": [x.row.name for x in lines],
        "published": [figure(x.row.published, "{:.2%}") for x in lines],
        "validation": [accuracy(x, "validation_accuracy") for x in lines],
        "test accuracy": [accuracy(x, "accuracy") for x in lines],
        "train (s)": [figure(x.mean("train_seconds"), "{:.2f}") for x in lines],
        "test (s)": [figure(x.mean("test_seconds"), "{:.2f}") for x in lines],
        "validation, 95%": [between(x.interval("validation")) for x in lines],
        "test, 95%": [between(x.interval("test")) for x in lines],
        "p": [figure(x.p_value, "{:.2g}") for x in lines],
        "status": ["" if x.status == "done" else x.status for x in lines],
    }
    return {title: cells for title, cells in columns.items() if any(cells)}


def _tabulated(lines: list[Line], form: str, escaped: Callable[[str], str]) -> str:
    columns = _columns(lines)
    sides = ["left" if title in TEXT_COLUMNS else "right" for title in columns]
    cells = {escaped(title): list(map(escaped, column)) for title, column in columns.items()}
    return tabulate(cells, "keys", form, colalign=sides, disable_numparse=True)


def markdown(lines: list[Line]) -> str:
    """A table that reads as well in a terminal."""
    return _tabulated(lines, "pipe", lambda cell: re.sub(r"([|<>*`\\\[\]])", r"\\\1", cell))


def latex(lines: list[Line], notes: list[str]) -> str:
    """A tabular for \\input, which needs no package. The notes follow it as comments."""
    tabular = _tabulated(lines, "latex_raw", lambda cell: one_line(cell).translate(_LATEX))
    return "\n".join([tabular, *(f"% {one_line(note)}" for note in notes), ""])
