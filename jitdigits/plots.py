"""Every figure of the scripts and the notebooks. Each function returns a Matplotlib Figure."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from jitdigits.classifier import Classifier
from jitdigits.inputs import arrays
from jitdigits.photo import Reading
from jitdigits.storage import losslog
from jitdigits.support.files import PathLike

Logs = Sequence[PathLike] | Mapping[str, PathLike]  # paths, or paths by the name to show

# Users' labels and file names may hold a $, which must not start a formula.
_as_text: Callable[..., Any] = matplotlib.rc_context({"text.parse_math": False})


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def _logarithmic(axes: Any, name: str) -> None:
    """A log scale with plain numbers on it."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_view_interval()
    steps = LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5))
    axis.set_major_locator(steps if high > 8 * low else MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)


def _show(axes: Any, image: Any, title: str = "", **options: Any) -> None:
    axes.imshow(image, **{"cmap": "gray", "vmin": 0, "vmax": 255} | options)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)


def _grid(count: int, columns: int, title: str) -> tuple[Figure, list[Any]]:
    rows = max(1, math.ceil(count / columns))
    figure = _figure(10, 0.5 + rows * 11 / columns)
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


@_as_text
def training(logs: Logs, log_time: bool = False) -> Figure | None:
    """Loss against epoch and against time; validation loss and error where a log has them."""
    named = logs if isinstance(logs, Mapping) else {str(path): path for path in logs}
    runs = {name: losslog.read(path) if Path(path).exists() else [] for name, path in named.items()}
    for name in [name for name in runs if not runs[name]]:
        print(
            f"No epochs in {named[name]} yet. Run `python mlp_mnist.py` or `make run_mnist` first."
        )
        del runs[name]
    if not runs:
        return None

    validated = any("validation_loss" in epoch for run in runs.values() for epoch in run)
    figure = _figure(13 if validated else 10, 3.8)
    by_epoch, by_time, *errors = figure.subplots(1, 2 + validated)
    legend: list[tuple[Any, str]] = []
    for i, (name, run) in enumerate(runs.items()):
        column = {key: np.array([e.get(key, np.nan) for e in run]) for key in losslog.COLUMNS}
        style = {"color": f"C{i}", "marker": "."}
        for axes, x in ((by_epoch, column["epoch"]), (by_time, column["seconds"].cumsum())):
            drawn = axes.plot(x, column["loss"], **style)
            drawn += axes.plot(x, column["validation_loss"], "--", **style)
        for axes in errors:
            axes.plot(column["epoch"], 100 * (1 - column["validation_accuracy"]), "--", **style)
        shown = 1 + bool(np.isfinite(column["validation_loss"]).any())
        legend += zip(drawn[:shown], [name, f"{name}, validation"], strict=False)

    by_epoch.legend(*zip(*legend, strict=True))
    by_time.set(xlabel="training time (s)")
    for axes in (by_epoch, by_time):
        axes.set(ylabel="loss")
        _logarithmic(axes, "y")
    for axes in errors:
        axes.set(ylabel="validation error (%)")
        axes.grid(alpha=0.3)
    for axes in (by_epoch, *errors):
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if log_time:
        _logarithmic(by_time, "x")
    return figure


@_as_text
def confusion(model: Classifier, images: np.ndarray, labels: np.ndarray) -> Figure:
    """How often each class is taken for each other one. Only mistakes are coloured."""
    counts = arrays.confusion(model.classes_, labels, model.predict(images))
    figure = _figure(6.5, 5.5)
    axes = figure.subplots()
    mistakes = counts - np.diag(counts.diagonal())
    figure.colorbar(
        axes.imshow(mistakes, cmap="Reds", vmax=1.5 * mistakes.max() + 1), label="mistakes"
    )
    axes.set(xlabel="predicted", ylabel="true", title=f"{counts.trace() / len(labels):.2%} correct")
    if len(counts) <= 62:
        names = model.classes_.astype(str)
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(counts) if len(counts) <= 16 else []:
        axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=8)
    return figure


@_as_text
def mistakes(model: Classifier, images: np.ndarray, labels: np.ndarray, count: int = 24) -> Figure:
    """The wrong answers that the model was surest of."""
    scores = model.confidences(images)
    wrong = np.flatnonzero(scores.argmax(axis=1) != arrays.class_numbers(model.classes_, labels))
    worst = wrong[np.argsort(-scores[wrong].max(axis=1), kind="stable")[:count]]
    figure, panels = _grid(
        len(worst), 8, f"The {len(worst)} most confident of {len(wrong)} mistakes"
    )
    for axes, i in zip(panels, worst, strict=True):
        answer = model.classes_[scores[i].argmax()]
        title = f"{labels[i]} as {answer} ({scores[i].max():.0%})"
        _show(axes, images[i].reshape(model.image_shape_), title)
    return figure


def first_layer(model: Any, count: int = 48) -> Figure | None:
    """Each unit's weights, or each filter, as a picture."""
    if not hasattr(model, "W"):
        print(f"A {type(model).__name__} has no layers: it keeps training images, not weights.")
        return None
    n = next(n for n, W in enumerate(model.W) if W.ndim > 1)  # not batch norm
    W = model.W[n][:count]
    if W.ndim == 4:
        W = W[:, 0]
    elif W.shape[1] == model.n_features_in_:
        W = W.reshape(-1, *model.image_shape_)
    else:  # a dense layer after pooling
        W = W.reshape(len(W), *[x for x in model.stack() if x.weight_shape][n].source[1:])
    title = f"First layer, {len(W)} of {len(model.W[n])}: red is positive, blue negative"
    figure, panels = _grid(len(W), 12 if len(W) > 16 else 8, title)
    for axes, weights in zip(panels, W, strict=True):
        _show(axes, weights, cmap="RdBu_r", vmin=-abs(weights).max(), vmax=abs(weights).max())
    return figure


@_as_text
def readings(pictures: Sequence[tuple[str, Reading]], most_digits: int = 30) -> Figure:
    """Each picture with its boxes; beside it, what the model saw and how it scored the classes."""
    rows = [max(1, math.ceil(min(len(r.found), most_digits) / 10)) for _, r in pictures]
    heights = [0.4 + max(2.2, 1.7 * n) for n in rows]
    figure = _figure(15, sum(heights))
    parts = figure.subfigures(len(pictures), squeeze=False, height_ratios=heights)[:, 0]
    for part, (name, reading), n in zip(parts, pictures, rows, strict=True):
        left, right = part.subfigures(1, 2, width_ratios=[1, 2.4])
        axes = left.subplots()
        width, height = reading.size
        _show(
            axes,
            reading.picture,
            f"{name[-40:]}: {reading.text[:30] or 'no digit found'}",
            extent=(0, width, height, 0),
        )
        for digit in reading.digits():
            x, y, x1, y1 = digit["box"]
            axes.add_patch(
                Rectangle((x, y), x1 - x, y1 - y, fill=False, color="red", linewidth=0.8)
            )
        cells = right.add_gridspec(2 * n, max(5, min(10, len(reading.found))))
        for i, (found, scores) in enumerate(
            zip(reading.found[:most_digits], reading.scores, strict=False)
        ):
            row, column = 2 * (i // 10), i % 10
            title = f"{reading.classes[scores.argmax()]} ({scores.max():.0%})"
            _show(right.add_subplot(cells[row, column]), found.image, title)
            top = np.sort(np.argsort(-scores, kind="stable")[:10])
            bars = right.add_subplot(cells[row + 1, column])
            bars.bar(
                range(len(top)), scores[top], tick_label=[str(reading.classes[c])[:8] for c in top]
            )
            bars.set(ylim=(0, 1), yticks=[0, 1] if column == 0 else [])
            bars.tick_params(labelsize=7, length=1)
            bars.tick_params("x", rotation=90 * any(len(str(reading.classes[c])) > 2 for c in top))
    return figure


@_as_text
def error_against_time(points: Sequence[tuple[str, str, float, float]], scored_on: str) -> Figure:
    """`points` are (method, name, seconds, accuracy).

    Each has a number, which the legend explains.
    """
    figure = _figure(9.5, max(4.5, 0.22 * min(40, len(points))))
    axes = figure.subplots()
    methods = list(dict.fromkeys(method for method, *_ in points))
    for number, (method, name, seconds, accuracy) in enumerate(points, 1):
        place, kind = (seconds, 100 * (1 - accuracy)), methods.index(method)
        axes.plot(
            *place,
            "os^Dv"[kind % 5],
            color=f"C{kind}",
            label=f"{number}: {name[:60]}" if number <= 40 else None,
        )
        axes.annotate(str(number), place, (5, 3), textcoords="offset points", fontsize=8)
    axes.set(xlabel="training and test time (s)", ylabel=f"{scored_on} error (%)")
    if points:
        figure.legend(loc="outside right upper", fontsize=9, frameon=False)
        _logarithmic(axes, "x")
        errors = [1 - accuracy for *_, accuracy in points]
        if 0 < 4 * min(errors) < max(errors):
            _logarithmic(axes, "y")
    return figure
