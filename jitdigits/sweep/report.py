"""What a finished sweep prints and writes."""

import itertools
import shutil
import sys
from pathlib import Path
from typing import Any

from jitdigits.datasets import Dataset
from jitdigits.support import text
from jitdigits.support.files import replacing
from jitdigits.sweep import table
from jitdigits.sweep.store import Store
from jitdigits.sweep.table import Line, Row

OUTPUTS = ("results.csv", "results.md", "results.tex", "results.png")


def write(rows: list[Row], data: Dataset, store: Store, folder: Path, by_size: bool) -> bool:
    """Returns whether any run finished."""
    part = "validation" if data.validation else "test"
    lines = [table.line(row, [store[run] for run in row.runs]) for row in rows]
    lines = table.with_p_values(lines, part)
    threads = sorted({store[run]["threads"] for row in rows for run in row.runs} - {None})
    notes = [f"Images: {data.counts()}. Threads for each run: {' or '.join(map(str, threads))}."]
    if (seeds := max(len(row.runs) for row in rows)) > 1:
        notes.append(f"Mean ± standard deviation of {seeds} seeds.")
    if data.validation:
        lines = table.with_winners_tested(lines)
        notes.append(
            "Ranked on validation; only the winner of each method shows its test accuracy."
        )
    if any(line.p_value is not None for line in lines):
        best = "best row of the same size" if by_size else "best row"
        notes.append(f"p: against the {best} on the {part} images, corrected for all pairs.")
    if len(lines) > 1 and any(line.lacks_seeds for line in lines):
        notes.append("One seed does not show a network's spread; p-values need --seeds 2 or more.")
    page = "\n".join([table.markdown(lines), "", *notes, table.verdict(lines, part)]).strip() + "\n"
    print(page, end="", flush=True)

    finished = [line for line in lines if line.scores]
    csv, markdown, tex, png = paths = [folder / name for name in OUTPUTS]
    if not finished and any(map(Path.exists, paths)):
        return False
    if any(map(Path.is_file, paths)) and not (
        markdown.is_file() and markdown.read_bytes() == page.encode()
    ):
        _put_aside(paths)
    text.write_csv(csv, table.records(lines))
    with replacing(markdown) as file:
        file.write(page.encode())
    with replacing(tex) as file:
        file.write(table.latex(lines, notes).encode())
    from jitdigits import plots  # Matplotlib is slow to import

    plots.save(_by_size(finished) if by_size else _by_time(finished, part), png)
    print(f"Wrote {', '.join(OUTPUTS)} in {folder}.", file=sys.stderr)
    return bool(finished)


def _put_aside(paths: list[Path]) -> None:
    """Keep another sweep's tables."""
    places = (paths[0].parent / "earlier" / str(n) for n in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    for path in filter(Path.is_file, paths):
        shutil.copy2(path, place)
    print(f"The tables of the sweep before are now in {place}.", file=sys.stderr)


def _by_time(lines: list[Line], part: str) -> Any:
    from jitdigits import plots  # Matplotlib is slow to import

    points = []
    for line in lines:
        seconds = (line.mean("train_seconds") or 0) + (line.mean("test_seconds") or 0)
        accuracy = line.mean(table.MEASURES[part]) or 0
        points.append((line.row.runs[0].cls.method, line.row.name, seconds, accuracy))
    return plots.error_against_time(points, part)


def _by_size(lines: list[Line]) -> Any:
    from jitdigits import plots

    curves: dict[str, Any] = {}
    for line in lines:
        if ends := line.interval("test"):
            point = line.row.limits[0], line.mean("accuracy"), *ends
            curves.setdefault(line.row.family, []).append(point)
    return plots.error_against_size(curves)
