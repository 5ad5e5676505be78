"""What a finished sweep prints and writes."""

import argparse
import itertools
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jitdigits.datasets import Dataset
from jitdigits.errors import one_line
from jitdigits.support import text
from jitdigits.support.files import PathLike, replacing
from jitdigits.sweep import table
from jitdigits.sweep.store import Store
from jitdigits.sweep.table import Line, Row

OUTPUTS = ("results.csv", "results.md", "results.tex", "results.png")


def write(
    rows: list[Row], data: Dataset, store: Store, by_size: bool, args: argparse.Namespace
) -> bool:
    """Returns whether any run finished."""
    folder = args.out
    part = "validation" if data.validation else "test"
    lines = [table.line(row, [store[run] for run in row.runs]) for row in rows]
    lines = table.with_p_values(lines, part)
    threads = sorted(filter(None, {store[run]["threads"] for row in rows for run in row.runs}))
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
    is_unchanged = markdown.is_file() and markdown.read_bytes() == page.encode()
    if any(map(Path.is_file, paths)) and not is_unchanged:
        _put_aside(paths)
    text.write_csv(csv, table.records_by_seed(lines) if args.each_seed else table.records(lines))
    with replacing(markdown) as file:
        file.write(page.encode())
    with replacing(tex) as file:
        file.write(table.latex(lines, notes).encode())
    names = ", ".join(Path(name).name or name for name in np.ravel(args.data).tolist())
    title = f"{names}: {data.counts()} images"
    _plot(finished, part, by_size, title, filter(None, [png, args.plot]))
    print(f"Wrote {', '.join(OUTPUTS)} in {folder}.", file=sys.stderr)
    return bool(finished)


def _put_aside(paths: list[Path]) -> None:
    """Keep another sweep's tables."""
    places = (paths[0].parent / "earlier" / str(n) for n in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    for path in filter(Path.is_file, paths):
        shutil.move(path, place)
    print(f"The tables of the sweep before are now in {place}.", file=sys.stderr)


def _plot(
    lines: list[Line], part: str, by_size: bool, title: str, paths: Iterable[PathLike]
) -> None:
    from jitdigits.plots import comparison, save  # Matplotlib is slow to import

    points, part = [], "test" if by_size else part
    for line in lines:
        row, accuracy, interval = line.row, line.mean(table.MEASURES[part]), line.interval(part)
        seconds = (line.mean("train_seconds") or 0) + (line.mean("test_seconds") or 0)
        group, x = (row.family, row.limits[0]) if by_size else (row.runs[0].cls.method, seconds)
        if accuracy is not None:
            points.append(comparison.Point(group, row.name, x or 0, accuracy, interval))
    draw = comparison.error_against_size if by_size else comparison.error_against_time
    figure = draw(points, part)
    figure.axes[0].set_title(one_line(title)[-90:], parse_math=False)
    for path in paths:
        save(figure, path)
