"""Judging a trained model: its losses, its test report, and whether it has learnt anything."""

from typing import Any

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import notify
from jitdigits.inputs import arrays
from jitdigits.support.stopwatch import Stopwatch

JSON_FORMAT = 1
Report = dict[str, Any]  # docs/formats.md lists its keys


def cross_entropies(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return -np.log(outputs[np.arange(len(targets)), targets].clip(1e-30))


def target_entropy(smoothing: float, classes: int) -> float:
    """-Σ t log t for a smoothed target: the cross-entropy of a perfect answer."""
    t = (1 - smoothing) * (np.arange(classes) == 0) + smoothing / classes
    return float(-(t[t > 0] * np.log(t[t > 0])).sum())


def squared_errors(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Half the squared distance from each row of outputs to its one-hot target."""
    return 0.5 * ((outputs - (np.arange(outputs.shape[1]) == targets[:, None])) ** 2).sum(axis=1)


def probabilities(outputs: np.ndarray) -> np.ndarray:
    """A network's outputs, scaled to sum to 1, which separate sigmoids do not."""
    return outputs / outputs.sum(axis=1, keepdims=True, dtype=np.float64)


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
    }
    if held := data.validation:
        correct["validation"] = model.correct(model.predict(held.images), held.labels)
        report["validation_accuracy"] = float(correct["validation"].mean())
    report["train_seconds"], report["test_seconds"] = train_seconds, test_seconds
    report["compile_seconds"] = watch.compile_seconds
    if hasattr(model, "history_"):
        report["epochs"] = model.history_
    return report | model.facts(), correct


def _warn_if_useless(confusion: np.ndarray, advice: str) -> None:
    true, predicted, count = confusion.sum(axis=1), confusion.sum(axis=0), confusion.sum()
    if np.count_nonzero(true) < 2 or count < 10:
        return
    chance = float(true @ predicted) / count**2  # of guesses that ignore the image
    if np.count_nonzero(predicted) == 1:
        notify(
            f"the model predicts one class for every test image, which is chance level; {advice}"
        )
    elif confusion.trace() / count < chance + 0.02 + 2 * np.sqrt(chance * (1 - chance) / count):
        notify(f"the accuracy is at chance level; check the labels, or {advice}")
