"""Methods side by side: error against time, or against the size of the training set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from jitdigits.plots.figures import as_text, logarithmic, new_figure, short

MOST_LABELLED = 24  # points of a scatter plot
LABEL_OFFSETS = (7, 0), (-7, 0), (0, 6), (0, -6), (5, 5), (5, -5), (-5, 5), (-5, -5)  # in points


class Point(NamedTuple):
    group: str  # points of one group look alike
    name: str
    x: float  # seconds, or training images
    accuracy: float
    interval: tuple[float, float] | None = None  # the accuracy's, at 95%


def _draw(axes: Axes, points: Sequence[Point], kind: int, label: str | None) -> None:
    """The errors in percent, each with a bar for its interval."""
    error = 100 * (1 - np.array([point.accuracy for point in points]))
    most, least = 100 * (1 - np.transpose([p.interval or (np.nan, np.nan) for p in points]))
    x, bars, marker = (
        [p.x for p in points],
        np.abs([error - least, most - error]),
        "os^Dv"[kind % 5],
    )
    axes.errorbar(x, error, bars, marker=marker, color=f"C{kind}", lw=1, capsize=3, label=label)


@as_text
def error_against_time(points: Sequence[Point], scored_on: str) -> Figure:
    """A few points are labelled in place. Many get numbers, which the legend explains."""
    are_few = len(points) <= MOST_LABELLED
    figure = new_figure(9.5, 5.5 if are_few else max(5.5, 0.22 * min(40, len(points))))
    axes = figure.subplots()
    groups, labels = list(dict.fromkeys(point.group for point in points)), []
    for number, point in enumerate(points, 1):
        place, kind = (point.x, 100 * (1 - point.accuracy)), groups.index(point.group)
        _draw(axes, [point], kind, f"{number}: {point.name[:60]}" if number <= 40 else None)
        words = short(point.name, 40) if are_few else str(number)
        labels.append(axes.annotate(words, place, (5, 3), textcoords="offset points", fontsize=9))
        labels[-1].set_color(f"C{kind}")
    bars = ", with its 95% interval" if any(point.interval for point in points) else ""
    axes.set(xlabel="training and test time (s)", ylabel=f"{scored_on} error (%){bars}")
    if points:
        logarithmic(axes, "x")
        errors = [1 - point.accuracy for point in points]
        if 0 < 4 * min(errors) < max(errors):
            logarithmic(axes, "y")
        if are_few:
            axes.margins(0.12)
            figure.draw_without_rendering()
            _spread(axes, labels)
        else:
            figure.legend(loc="outside right upper", fontsize=9, frameon=False)
    return figure


@as_text
def error_against_size(points: Sequence[Point], scored_on: str) -> Figure:
    """A curve for each group."""
    figure = new_figure(8, 5)
    axes = figure.subplots()
    for kind, group in enumerate(dict.fromkeys(point.group for point in points)):
        curve = sorted((point for point in points if point.group == group), key=lambda p: p.x)
        _draw(axes, curve, kind, short(group, 40))
    axes.set(xlabel="training images", ylabel=f"{scored_on} error (%), with its 95% interval")
    if points:
        logarithmic(axes, "x")
        if all(point.accuracy < 1 for point in points):
            logarithmic(axes, "y")
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def _spread(axes: Axes, labels: list[Annotation]) -> None:
    """Put each label on the side of its point where it covers the fewest others."""
    frame = axes.get_window_extent()
    centres = axes.transData.transform([label.xy for label in labels])
    taken = [Bbox([centre - 5, centre + 5]) for centre in centres]

    def cost(label: Annotation, offset: tuple[int, int]) -> int:
        across, up = np.sign(offset)
        label.set(position=offset, ha=("center", "left", "right")[across])
        label.set(va=("center", "bottom", "top")[up])
        box = label.get_window_extent()
        is_inside = frame.contains(*box.min) and frame.contains(*box.max)
        return box.count_overlaps(taken) + 2 * (not is_inside)

    for label in labels:
        cost(label, min(LABEL_OFFSETS, key=lambda offset: cost(label, offset)))
        taken.append(label.get_window_extent())
