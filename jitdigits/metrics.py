"""Judging a trained model: its test report, and whether it has learnt anything."""

from typing import Any

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import notify
from jitdigits.inputs import arrays
from jitdigits.support.stopwatch import Stopwatch

JSON_FORMAT = 1
LEAST_LEAD = 0.02  # a model must beat guessing by this and two standard errors
Report = dict[str, Any]  # docs/formats.md lists its keys


def evaluate(
    model: Classifier, data: Dataset, train_seconds: float, watch: Stopwatch
) -> tuple[Report, dict[str, np.ndarray]]:
    """Test a trained model. Returns the --json report, and which images it got right."""
    start = watch.seconds
    predicted = model.predict(data.test.images)
    test_seconds = watch.seconds - start
    correct = {"test": model.correct(predicted, data.test.labels)}
    confusion = arrays.confusion(model.classes_, data.test.labels, predicted)
    _warn_if_useless(confusion, model.advice)
    report = {
        "format": JSON_FORMAT,
        "method": model.method,
        "settings": model.settings_,
        "classes": model.classes_.tolist(),
        "accuracy": float(correct["test"].mean()),
        "confusion": confusion.tolist(),
        "balanced_accuracy": balanced_accuracy(data.test.labels, correct["test"]),
        "per_class": class_scores(model.classes_, confusion, predicted),
    }
    if data.test.in_training is not None:
        report["test_images_in_training"] = data.test.in_training
    if held := data.validation:
        correct["validation"] = model.correct(model.predict(held.images), held.labels)
        report["validation_accuracy"] = float(correct["validation"].mean())
    report["train_seconds"], report["test_seconds"] = train_seconds, test_seconds
    report["compile_seconds"] = watch.compile_seconds
    return report | model.facts(), correct


def balanced_accuracy(labels: np.ndarray, is_correct: np.ndarray) -> float:
    """The mean recall of the classes that occur in `labels`."""
    classes = np.unique(labels, return_inverse=True)[1]
    return float(np.mean(np.bincount(classes, is_correct) / np.bincount(classes)))


def class_scores(classes: np.ndarray, confusion: np.ndarray, predicted: np.ndarray) -> list[Report]:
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


def _warn_if_useless(confusion: np.ndarray, advice: str) -> None:
    """Judged by the mean recall, so that a rare class counts as much as a common one."""
    true, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    occurs = true > 0
    if occurs.sum() < 2 or true.sum() < 10:
        return
    recall = confusion.diagonal()[occurs] / true[occurs]
    chance = predicted[occurs] / true.sum()  # each class's recall, if guesses ignore the image
    error = np.sqrt(np.sum(chance * (1 - chance) / true[occurs])) / occurs.sum()
    if np.count_nonzero(predicted) == 1:
        notify(
            f"the model predicts one class for every test image, which is chance level; {advice}"
        )
    elif recall.mean() < chance.mean() + LEAST_LEAD + 2 * error:
        notify(f"the accuracy is at chance level; check the labels, or {advice}")
