"""A model's mistakes and weights, the data that it learns from, and what it reads in a picture."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Rectangle

from jitdigits import classifier
from jitdigits.augmentation import Augmentation
from jitdigits.classifier import Classifier
from jitdigits.errors import one_line
from jitdigits.inputs import arrays
from jitdigits.inputs.arrays import Labelled
from jitdigits.inputs.style import Style, paper_of
from jitdigits.network.base import Network
from jitdigits.network.layered_network import LayeredNetwork
from jitdigits.photo.reading import SURE, Reading
from jitdigits.plots.curves import draw_curves, draw_norms
from jitdigits.plots.figures import as_text, grid, new_figure, short, show
from jitdigits.settings import Settings

MOST_NUMBERED = 16  # classes, up to which the confusion matrix shows its counts


@as_text
def summary(model: Classifier, images: np.ndarray, labels: np.ndarray) -> Figure:
    """For --plot: a network's curves, the confusion matrix, and the worst mistakes."""
    epochs, scores = getattr(model, "history_", []), model._confidences(images)
    figure = new_figure(13, 9 if epochs else 5.5)
    lower: FigureBase = figure
    if epochs:
        upper, lower = np.ravel(figure.subfigures(2, height_ratios=[3.5, 5.5]))  # type: ignore
        losses, accuracies, norms = upper.subplots(1, 3)
        draw_curves(losses, accuracies, {"": epochs})
        draw_norms(norms, epochs)
    left, right = np.ravel(lower.subfigures(1, 2))  # type: ignore
    _confusion(left, model, labels, model.classes_[scores.argmax(axis=1)])
    _mistakes(right, model, images, labels, scores, 20, 5)
    return figure


@as_text
def confusion(model: Classifier, images: np.ndarray, labels: np.ndarray) -> Figure:
    """How often each class is taken for each other one. Only mistakes are coloured."""
    figure = new_figure(6.5, 5.5)
    _confusion(figure, model, labels, model.predict(images))
    return figure


def _confusion(
    figure: FigureBase, model: Classifier, labels: np.ndarray, predicted: np.ndarray
) -> None:
    classes, counts = classifier.confusion(model.classes_, labels, predicted)
    axes = figure.subplots()
    mistakes = counts - np.diag(counts.diagonal())
    shades = axes.imshow(mistakes, cmap="Reds", vmax=1.5 * mistakes.max() + 1)
    figure.colorbar(shades, label="mistakes")
    title = f"{counts.trace() / len(labels):.2%} correct"
    if unknown := counts[len(model.classes_) :].sum():
        title += f"\n{unknown:,} of {len(labels):,} images belong to no class of the model"
    axes.set(xlabel="predicted", ylabel="true", title=title)
    if len(counts) <= 62:
        names = [one_line(label)[:24] for label in classes]
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
    if len(counts) <= MOST_NUMBERED:
        for row, column in np.argwhere(counts):
            axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=8)


@as_text
def mistakes(
    model: Classifier, images: np.ndarray, labels: np.ndarray, count: int = 24
) -> Figure | None:
    """The wrong answers that the model was surest of."""
    scores = model._confidences(images)
    if model._correct(model.classes_[scores.argmax(axis=1)], labels).all():
        print(f"The model makes no mistake on these {len(labels):,} images.")
        return None
    rows = max(1, math.ceil(min(count, len(labels)) / 8))
    figure = new_figure(10, 0.5 + rows * (1.8 if _has_words(model) else 1.5))
    _mistakes(figure, model, images, labels, scores, count, 8)
    return figure


def _mistakes(
    figure: FigureBase,
    model: Classifier,
    images: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    count: int,
    columns: int,
) -> None:
    wrong = np.flatnonzero(scores.argmax(axis=1) != arrays.class_numbers(model.classes_, labels))
    worst = wrong[np.argsort(-scores[wrong].max(axis=1), kind="stable")[:count]]
    title = f"The {len(worst)} most confident of {len(wrong)} mistakes"
    figure.suptitle(title if len(wrong) else "No mistakes")
    rows, shown = math.ceil(min(count, len(labels)) / columns), model._checked_images(images)
    has_words = _has_words(model)
    for place, i in enumerate(worst, 1):
        true, answer = (short(x, 11) for x in (labels[i], model.classes_[scores[i].argmax()]))
        gap = "\n" if has_words else " "
        title = f"{true}{gap}as {answer}{gap}({scores[i].max():.0%})"
        show(figure.add_subplot(rows, columns, place), shown[i], title)


@as_text
def preview(train: Labelled, test: Labelled, settings: Settings, most_classes: int = 64) -> Figure:
    """For --preview: a row for each class, with its first training and test images.

    If the settings deskew or distort them, they are shown again as the model gets them.
    """
    first, rng = (
        train if len(train.labels) else test,
        np.random.default_rng(settings.get("seed", 0)),
    )
    shape, paper = first.images.shape[1:], paper_of(Style.of(first.images))
    as_read = Augmentation(shape, {}, rng)
    in_training = Augmentation(shape, settings, rng, paper)
    in_test = Augmentation(shape, {"deskew": settings.get("deskew")}, rng, paper)
    parts = [("training", train, 10, as_read), ("as trained on", train, 10, in_training)]
    parts += [("test", test, 5, as_read), ("as tested", test, 5, in_test)]
    parts = [p for p in parts if len(p[1].labels) and (p[3] is as_read or p[3].is_active)]
    classes = np.unique(first.labels)
    shown, widths = classes[:most_classes], [count for _, _, count, _ in parts]
    figure = new_figure(max(9, 0.6 * sum(widths)), 0.9 + 0.55 * len(shown))
    if len(shown) < len(classes):
        figure.suptitle(f"The first {len(shown)} of {len(classes):,} classes")
    panels = figure.subplots(1, len(parts), squeeze=False, width_ratios=widths, sharey=True)[0]
    for axes, (name, part, count, change) in zip(panels, parts, strict=True):
        numbers = arrays.class_numbers(shown, part.labels)
        for row in range(len(shown)):
            for column, image in enumerate(
                change(part.images, np.flatnonzero(numbers == row)[:count])
            ):
                place = column + 0.04, column + 0.96, row + 0.46, row - 0.46
                axes.imshow(image, cmap="gray", vmin=0, vmax=255, extent=place)
        axes.set(title=name, xticks=[], xlim=(0, count), ylim=(len(shown) - 0.5, -0.5))
        axes.set(facecolor="lightsteelblue")  # which shows both black and white paper
        axes.set_yticks(range(len(shown)), [one_line(label)[:24] for label in shown])
    return figure


@as_text
def first_layer(model: Classifier, count: int = 48) -> Figure | None:
    """Each unit's weights, or each filter, as a picture."""
    if not isinstance(model, Network):
        print(f"A {type(model).__name__} has no layers: it keeps training images, not weights.")
        return None
    if model.settings_.get("features", "pixels") != "pixels":
        print("This network takes in direction features, so its first weights make no picture.")
        return None
    n = next(n for n, W in enumerate(model.W) if W.ndim > 1)  # not batch norm
    W = model.W[n][:count]
    if W.ndim == 4:
        W = W[:, 0]
    elif W.shape[1] == model.n_features_in_:
        W = W.reshape(-1, *model.image_shape_)
    elif isinstance(model, LayeredNetwork):  # a dense layer after pooling
        W = W.reshape(len(W), *[x for x in model._all_layers() if x.weight_shape][n].source[1:])
    title = f"First layer, {len(W)} of {len(model.W[n])}: red is positive, blue negative"
    figure, panels = grid(len(W), 12 if len(W) > 16 else max(8, min(10, len(W))), title)
    names = model.classes_ if len(model.W) == 1 else [""] * len(W)  # a lone layer's are classes
    for axes, weights, name in zip(panels, W, names, strict=False):
        largest = abs(weights).max()
        show(axes, weights, short(name, 11), cmap="RdBu_r", vmin=-largest, vmax=largest)
    return figure


def _has_words(model: Classifier) -> bool:
    return max(len(str(label)) for label in model.classes_) > 2


# What was read in a picture.


@as_text
def readings(pictures: Sequence[tuple[str, Reading]], most_digits: int = 10) -> Figure:
    """Each picture with its boxes and labels, beside its least certain digits and their scores."""
    figure = new_figure(15, 4.6 * len(pictures))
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
            gap = "\n" if len(str(digit.label)) > 2 else " "
            title = f"{short(digit.label, 11)}{gap}({digit.confidence:.0%})"
            show(right.add_subplot(cells[2 * row, column]), seen, title)
            top = np.sort(np.argsort(-scores, kind="stable")[:10])
            names = [one_line(reading.classes[c])[:8] for c in top]
            bars = right.add_subplot(cells[2 * row + 1, column])
            bars.bar(range(len(top)), scores[top], tick_label=names)
            bars.set(ylim=(0, 1), yticks=[0, 1] if column == 0 else [])
            bars.tick_params(labelsize=7, length=1)
            bars.tick_params("x", rotation=90 * (max(map(len, names)) > 2))
    return figure


def _page(axes: Axes, reading: Reading, title: str) -> None:
    show(axes, reading.picture, title)
    for symbol in reading.found:
        left, top, _, _ = symbol.box
        colour = "tab:green" if symbol.confidence >= SURE else "tab:red"
        box = Rectangle((left, top), symbol.width, symbol.height, fill=False, color=colour)
        axes.add_patch(box)
        label, place = short(symbol.label, 11), (symbol.x, top)
        axes.annotate(label, place, (0, 2), textcoords="offset points", color=colour, ha="center")
