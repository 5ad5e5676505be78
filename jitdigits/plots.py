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
from jitdigits.inputs.labelled import Labelled
from jitdigits.photo.reading import Reading
from jitdigits.storage import losslog
from jitdigits.support.files import PathLike
from jitdigits.support.text import one_line

SURE = 0.9  # a digit below this confidence is drawn in red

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
        legend += zip(
            drawn[:shown], [one_line(name), f"{one_line(name)}, validation"], strict=False
        )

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
def summary(model: Classifier, images: np.ndarray, labels: np.ndarray) -> Figure:
    """For --plot: a network's curves, the confusion matrix, and the worst mistakes."""
    epochs, scores = getattr(model, "history_", []), model.confidences(images)
    figure = _figure(13, 9 if epochs else 5.5)
    lower: Any = figure
    if epochs:
        upper, lower = np.ravel(figure.subfigures(2, height_ratios=[3.5, 5.5]))  # type: ignore
        _curves(upper, epochs)
    left, right = lower.subfigures(1, 2)
    _confusion(left, model, labels, model.classes_[scores.argmax(axis=1)])
    _mistakes(right, model, images, labels, scores, 20, 5)
    return figure


def _curves(figure: Any, epochs: list[losslog.Epoch]) -> None:
    losses, accuracies = figure.subplots(1, 2)
    for axes, scale, training_key, validation_key in (
        (losses, 1, "loss", "validation_loss"),
        (accuracies, 100, "training_accuracy", "validation_accuracy"),
    ):
        for name, key in (("training", training_key), ("validation", validation_key)):
            if points := [(e["epoch"], scale * e[key]) for e in epochs if key in e]:
                axes.plot(*zip(*points, strict=True), ".-", label=name)
        axes.set(xlabel="epoch", xlim=(0.5, len(epochs) + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    losses.set(ylabel="loss")
    accuracies.set(ylabel="accuracy (%)")
    losses.legend()


@_as_text
def confusion(model: Classifier, images: np.ndarray, labels: np.ndarray) -> Figure:
    """How often each class is taken for each other one. Only mistakes are coloured."""
    figure = _figure(6.5, 5.5)
    _confusion(figure, model, labels, model.predict(images))
    return figure


def _confusion(figure: Any, model: Classifier, labels: np.ndarray, predicted: np.ndarray) -> None:
    counts = arrays.confusion(model.classes_, labels, predicted)
    axes = figure.subplots()
    mistakes = counts - np.diag(counts.diagonal())
    figure.colorbar(
        axes.imshow(mistakes, cmap="Reds", vmax=1.5 * mistakes.max() + 1), label="mistakes"
    )
    axes.set(xlabel="predicted", ylabel="true", title=f"{counts.trace() / len(labels):.2%} correct")
    if len(counts) <= 62:
        names = [one_line(label)[:24] for label in model.classes_]
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(counts) if len(counts) <= 16 else []:
        axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=8)


@_as_text
def mistakes(model: Classifier, images: np.ndarray, labels: np.ndarray, count: int = 24) -> Figure:
    """The wrong answers that the model was surest of."""
    figure = _figure(10, 0.5 + 1.5 * max(1, math.ceil(min(count, len(labels)) / 8)))
    _mistakes(figure, model, images, labels, model.confidences(images), count, 8)
    return figure


def _mistakes(
    figure: Any,
    model: Classifier,
    images: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    count: int,
    columns: int,
) -> None:
    wrong = np.flatnonzero(scores.argmax(axis=1) != arrays.class_numbers(model.classes_, labels))
    worst = wrong[np.argsort(-scores[wrong].max(axis=1), kind="stable")[:count]]
    figure.suptitle(f"The {len(worst)} most confident of {len(wrong)} mistakes")
    rows, shown = math.ceil(min(count, len(labels)) / columns), model.checked_images(images)
    for place, i in enumerate(worst, 1):
        true, answer = (one_line(x)[:12] for x in (labels[i], model.classes_[scores[i].argmax()]))
        gap = " " if len(true + answer) <= 4 else "\n"
        title = f"{true}{gap}as {answer} ({scores[i].max():.0%})"
        _show(figure.add_subplot(rows, columns, place), shown[i], title)


@_as_text
def preview(train: Labelled, test: Labelled, most_classes: int = 64) -> Figure:
    """For --preview: a row for each class, with its first training and test images."""
    parts = [("training", train, 10), ("test", test, 5)]
    parts = [(name, part, count) for name, part, count in parts if len(part.labels)]
    classes = np.unique(parts[0][1].labels)
    shown = classes[:most_classes]
    figure = _figure(9, 0.9 + 0.55 * len(shown))
    if len(shown) < len(classes):
        figure.suptitle(f"The first {len(shown)} of {len(classes):,} classes")
    widths = [count for *_, count in parts]
    panels = figure.subplots(1, len(parts), squeeze=False, width_ratios=widths, sharey=True)[0]
    for axes, (name, part, count) in zip(panels, parts, strict=True):
        numbers = arrays.class_numbers(shown, part.labels)
        for row in range(len(shown)):
            for column, i in enumerate(np.flatnonzero(numbers == row)[:count]):
                place = column + 0.04, column + 0.96, row + 0.46, row - 0.46
                axes.imshow(part.images[i], cmap="gray", vmin=0, vmax=255, extent=place)
        axes.set(title=name, xticks=[], xlim=(0, count), ylim=(len(shown) - 0.5, -0.5))
        axes.set(facecolor="lightsteelblue")  # which shows both black and white paper
        axes.set_yticks(range(len(shown)), [one_line(label)[:24] for label in shown])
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
def readings(pictures: Sequence[tuple[str, Reading]], most_digits: int = 10) -> Figure:
    """Each picture with its boxes and labels, beside its least certain digits and their scores."""
    figure = _figure(15, 4.6 * len(pictures))
    parts = figure.subfigures(len(pictures), squeeze=False)[:, 0]
    for part, (name, reading) in zip(parts, pictures, strict=True):
        left, right = part.subfigures(1, 2)
        answer = f"{one_line(reading.text)[:40] or 'no digit found'} ({reading.confidence:.0%})"
        _page(left.subplots(), reading, f"{one_line(name)[-40:]}: {answer}")
        digits = reading.found
        unsure = sorted(np.argsort([d.confidence for d in digits], kind="stable")[:most_digits])
        if len(unsure) < len(digits):
            right.suptitle(f"The {len(unsure)} least certain of {len(digits)} digits", fontsize=9)
        cells = right.add_gridspec(4, most_digits // 2)
        for i, k in enumerate(unsure):
            row, column = divmod(i, most_digits // 2)
            digit, scores = digits[k], reading.scores[k]
            seen = reading.picture.crop(tuple(digit.box)) if digit.image is None else digit.image
            title = f"{one_line(digit.label)} ({digit.confidence:.0%})"
            _show(right.add_subplot(cells[2 * row, column]), seen, title)
            top = np.sort(np.argsort(-scores, kind="stable")[:10])
            names = [one_line(reading.classes[c])[:8] for c in top]
            bars = right.add_subplot(cells[2 * row + 1, column])
            bars.bar(range(len(top)), scores[top], tick_label=names)
            bars.set(ylim=(0, 1), yticks=[0, 1] if column == 0 else [])
            bars.tick_params(labelsize=7, length=1)
            bars.tick_params("x", rotation=90 * (max(map(len, names)) > 2))
    return figure


def _page(axes: Any, reading: Reading, title: str) -> None:
    _show(axes, reading.picture, title)
    for symbol in reading.found:
        left, top, _, _ = symbol.box
        colour = "tab:green" if symbol.confidence >= SURE else "tab:red"
        box = Rectangle((left, top), symbol.width, symbol.height, fill=False, color=colour)
        axes.add_patch(box)
        place = symbol.x, top
        axes.annotate(
            one_line(symbol.label),
            place,
            (0, 2),
            textcoords="offset points",
            color=colour,
            ha="center",
        )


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
