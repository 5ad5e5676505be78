"""What a script says and writes about its data and a trained model."""

import argparse
import sys
from collections.abc import Iterator

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import one_line
from jitdigits.inputs.arrays import Labelled
from jitdigits.settings import Settings
from jitdigits.support.files import Json, write_json

MOST_CLASSES, LONGEST_NAME = 12, 24  # in the line about the data


def show_data(data: Dataset, preview: str | None, settings: Settings) -> None:
    """One line on stderr, and any --preview, which show how the data was read."""
    shown = data.train if len(data.train.labels) else data.test
    classes = [one_line(label)[:LONGEST_NAME] for label in np.unique(shown.labels)]
    listed = classes
    if len(classes) > MOST_CLASSES:
        listed = [*classes[: MOST_CLASSES - 2], "...", classes[-1]]
    height, width = shown.images.shape[1:]
    print(
        f"Data: {data.counts()} images of {height}x{width}, "
        f"in {len(classes):,} classes: {', '.join(listed)}",
        file=sys.stderr,
    )
    if preview:
        from jitdigits import plots  # Matplotlib is slow to import

        plots.save(plots.preview(data.train, data.test, settings), preview)


def show(model: Classifier, data: Dataset, report: Json, args: argparse.Namespace) -> None:
    """Print the accuracies and any --report, and write the files that the flags name."""
    lines = []
    if "support_vectors" in report and not args.load:
        lines.append(f"Support Vectors: {report['support_vectors']}")
    if "best_epoch" in report:
        lines.append(f"Kept the weights of epoch {report['best_epoch']}")
    if args.report:
        lines += class_table(report)
    if "validation_accuracy" in report:
        lines.append(f"Validation Accuracy: {report['validation_accuracy']:.2%}")
    if "accuracy" in report:
        lines.append(f"Test Accuracy: {report['accuracy']:.2%}")
    print("".join(f"{line}\n" for line in lines), end="", flush=True)

    if args.json:
        from jitdigits.provenance import provenance

        write_json(args.json, report | {"run": provenance(model, data, args)})
    if args.predictions:
        from jitdigits.support.text import write_csv

        write_csv(args.predictions, predictions(model, data.test))
    if args.plot:
        from jitdigits import plots  # Matplotlib is slow to import

        plots.save(plots.summary(model, *data.test), args.plot)
    if args.onnx:
        model.to_onnx(args.onnx)  # type: ignore[attr-defined]


def predictions(model: Classifier, test: Labelled) -> Iterator[list[object]]:
    """For --predictions: a header, and a row for each image in the order of its file."""
    test = test.take(np.argsort(test.origin["index"]))
    scores = model._confidences(test.images)
    columns = test.origin | {"label": test.labels, "predicted": model.classes_[scores.argmax(1)]}
    yield [*columns, *(f"score_{label}" for label in model.classes_)]
    for *cells, own in zip(*(c.tolist() for c in columns.values()), scores, strict=True):
        yield [*cells, *(f"{score:.7g}" for score in own)]


def class_table(report: Json) -> list[str]:
    names = [one_line(row["label"]) for row in report["per_class"]]
    width = max(map(len, ["Class", *names]))
    lines = [f"{'Class':<{width}}  Precision   Recall       F1   Images"]
    for name, row in zip(names, report["per_class"], strict=True):
        figures = "{precision:11.2%}{recall:9.2%}{f1:9.2%}{images:9,}".format(**row)
        lines.append(f"{name:<{width}}{figures}")
    return [*lines, f"Balanced Accuracy: {report['balanced_accuracy']:.2%}"]
