"""Judging a trained model: its test report, and whether it has learnt anything."""

import numpy as np

from jitdigits.classifier import Classifier, warn_if_useless
from jitdigits.datasets import Dataset
from jitdigits.inputs import arrays
from jitdigits.support.files import Json
from jitdigits.support.stopwatch import Stopwatch

JSON_FORMAT = 1


def evaluate(
    model: Classifier, data: Dataset, train_seconds: float, watch: Stopwatch
) -> tuple[Json, dict[str, np.ndarray]]:
    """Test a trained model. Returns the --json report, and which images it got right."""
    report = {"format": JSON_FORMAT, "method": model.method, "settings": model.settings_}
    report["classes"], correct, test_seconds = model.classes_.tolist(), {}, 0.0
    if len(labels := data.test.labels):
        start = watch.seconds
        predicted = model.predict(data.test.images)
        test_seconds, correct["test"] = watch.seconds - start, model.correct(predicted, labels)
        confusion = arrays.confusion(model.classes_, labels, predicted)
        warn_if_useless(confusion, model.advice)
        report |= {"accuracy": float(correct["test"].mean()), "confusion": confusion.tolist()}
        report["balanced_accuracy"] = balanced_accuracy(labels, correct["test"])
        report["per_class"] = class_scores(model.classes_, confusion, predicted)
        if data.test.in_training is not None:
            report["test_images_in_training"] = data.test.in_training
    if validation := data.validation:
        correct["validation"] = model.correct(model.predict(validation.images), validation.labels)
        report["validation_accuracy"] = float(correct["validation"].mean())
    report["train_seconds"], report["test_seconds"] = train_seconds, test_seconds
    report["compile_seconds"] = watch.compile_seconds
    return report | model.facts(), correct


def balanced_accuracy(labels: np.ndarray, is_correct: np.ndarray) -> float:
    """The mean recall of the classes that occur in `labels`."""
    classes = np.unique(labels, return_inverse=True)[1]
    return float(np.mean(np.bincount(classes, is_correct) / np.bincount(classes)))


def class_scores(classes: np.ndarray, confusion: np.ndarray, predicted: np.ndarray) -> list[Json]:
    """Precision is right / predicted, recall is right / true, and F1 is their harmonic mean.

    Where there is nothing to divide by, the score is 0.
    """
    right, true = confusion.diagonal(), confusion.sum(axis=1)
    answered = np.bincount(arrays.class_numbers(classes, predicted), minlength=len(classes))
    columns = {
        "label": classes,
        "precision": right / answered.clip(1),
        "recall": right / true.clip(1),
        "f1": 2 * right / (answered + true).clip(1),
        "images": true,
    }
    return [{name: c[k].item() for name, c in columns.items()} for k in range(len(classes))]
