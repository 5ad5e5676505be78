"""Judging a trained model: its test report, and whether it has learnt anything."""

import numpy as np

from jitdigits.classifier import Classifier, confusion, warn_if_useless
from jitdigits.datasets import Dataset
from jitdigits.support.files import Json
from jitdigits.support.stopwatch import Stopwatch

JSON_FORMAT = 1


def evaluate(
    model: Classifier, data: Dataset, train_seconds: float, watch: Stopwatch
) -> tuple[Json, dict[str, np.ndarray]]:
    """Test a trained model. Returns the --json report, and which images it got right."""
    report: Json = {"format": JSON_FORMAT, "method": model.method, "settings": model.settings_}
    report["classes"], correct, test_seconds = model.classes_.tolist(), {}, 0.0
    if len(labels := data.test.labels):
        start = watch.seconds
        predicted = model.predict(data.test.images)
        test_seconds, correct["test"] = watch.seconds - start, model._correct(predicted, labels)
        report["classes"], counts = confusion(model.classes_, labels, predicted)
        known = slice(len(model.classes_))
        warn_if_useless(counts[known, known], model.advice)
        report |= {"accuracy": float(correct["test"].mean()), "confusion": counts.tolist()}
        report["per_class"] = class_scores(report["classes"], counts)
        recalls = [scores["recall"] for scores in report["per_class"] if scores["images"]]
        report["balanced_accuracy"] = float(np.mean(recalls))
        if data.test.in_training is not None:
            report["test_images_in_training"] = data.test.in_training
    if validation := data.validation:
        correct["validation"] = model._correct(model.predict(validation.images), validation.labels)
        report["validation_accuracy"] = float(correct["validation"].mean())
    report["train_seconds"], report["test_seconds"] = train_seconds, test_seconds
    report["compile_seconds"] = watch.compile_seconds
    return report | model._facts(), correct


def class_scores(labels: list, counts: np.ndarray) -> list[Json]:
    """Precision is right / predicted, recall is right / true, and F1 is their harmonic mean.

    Where there is nothing to divide by, the score is 0.
    """
    right, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    columns = {
        "precision": right / predicted.clip(1),
        "recall": right / true.clip(1),
        "f1": 2 * right / (predicted + true).clip(1),
        "images": true,
    }
    return [
        {"label": label} | {name: column[k].item() for name, column in columns.items()}
        for k, label in enumerate(labels)
    ]
