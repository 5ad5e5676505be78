"""Methods side by side: error against time, or against the size of the training set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from jitdigits.plots.figures import as_text, logarithmic, new_figure, short

MOST_LABELLED = 24  # points of a scatter plot
LABEL_OFFSETS = (7, 0), (-7, 0), (0, 6), (0, -6), (5, 5), (5, -5), (-5, 5), (-5, -5)  # in points


@as_text
def error_against_time(points: Sequence[tuple[str, str, float, float]], scored_on: str) -> Figure:
    """`points` are (method, name, seconds, accuracy).

    A few points are labelled in place. Many get numbers, which the legend explains.
    """
    are_few = len(points) <= MOST_LABELLED
    figure = new_figure(9.5, 5.5 if are_few else max(5.5, 0.22 * min(40, len(points))))
    axes = figure.subplots()
    methods = list(dict.fromkeys(method for method, *_ in points))
    labels = []
    for number, (method, name, seconds, accuracy) in enumerate(points, 1):
        place, kind = (seconds, 100 * (1 - accuracy)), methods.index(method)
        entry = f"{number}: {name[:60]}" if number <= 40 else None
        axes.plot(*place, "os^Dv"[kind % 5], color=f"C{kind}", label=entry)
        words = short(name, 40) if are_few else str(number)
        style: Any = {"textcoords": "offset points", "fontsize": 9, "color": f"C{kind}"}
        labels.append(axes.annotate(words, place, (5, 3), **style))
    axes.set(xlabel="training and test time (s)", ylabel=f"{scored_on} error (%)")
    if points:
        logarithmic(axes, "x")
        errors = [1 - accuracy for *_, accuracy in points]
        if 0 < 4 * min(errors) < max(errors):
            logarithmic(axes, "y")
        if are_few:
            axes.margins(0.12)
            _spread(axes, labels)
        else:
            figure.legend(loc="outside right upper", fontsize=9, frameon=False)
    return figure


@as_text
def error_against_size(curves: dict[str, list[tuple[int, float, float, float]]]) -> Figure:
    """Each method's points are (training images, test accuracy, and its interval's two ends)."""
    figure = new_figure(8, 5)
    axes = figure.subplots()
    for i, (name, points) in enumerate(curves.items()):
        sizes, *accuracies = np.transpose(sorted(points))
        error, most, least = 100 * (1 - np.array(accuracies))
        style: Any = {"marker": "os^Dv"[i % 5], "capsize": 3, "label": short(name, 40)}
        axes.errorbar(sizes, error, np.abs([error - least, most - error]), **style)
    axes.set(xlabel="training images", ylabel="test error (%), with its 95% interval")
    if curves:
        logarithmic(axes, "x")
        if all(accuracy < 1 for points in curves.values() for _, accuracy, *_ in points):
            logarithmic(axes, "y")
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def _spread(axes: Any, labels: list[Any]) -> None:
    """Put each label on the side of its point where it covers the fewest others."""
    axes.figure.draw_without_rendering()
    frame = axes.get_window_extent()
    centres = axes.transData.transform([label.xy for label in labels])
    taken = [Bbox([centre - 5, centre + 5]) for centre in centres]

    def cost(label: Any, offset: tuple[int, int]) -> int:
        across, up = np.sign(offset)
        label.set(position=offset, ha=("center", "left", "right")[across])
        label.set(va=("center", "bottom", "top")[up])
        box = label.get_window_extent()
        is_inside = frame.contains(*box.min) and frame.contains(*box.max)
        return box.count_overlaps(taken) + 2 * (not is_inside)

    for label in labels:
        cost(label, min(LABEL_OFFSETS, key=lambda offset: cost(label, offset)))
        taken.append(label.get_window_extent())
