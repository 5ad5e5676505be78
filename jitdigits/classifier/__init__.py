"""The base class of every method. A method's script writes four things:

    fit(X, y)         learn from images and labels; it starts with `begin_fit`
    scores(images)    (n, classes), from 0 to 1: probabilities, or shares of a vote
    arrays()          what the model file must hold for this method
    restore(stored)   take those back from a model file

They deal in checked 8-bit images, (n, height, width), and in targets that number the classes from
0. A setting's attribute, such as `self.k`, says what the next fit will use. `settings_` is the
record of the last fit: the model file holds it, and predictions follow it.
"""

from typing import Any, ClassVar

import numpy as np

from jitdigits.classifier.saving import Saved


class Classifier(Saved):
    advice: ClassVar[str] = "try another --lr or more --epochs"  # if it has learnt nothing
    uses_seed: ClassVar[bool] = True

    def predict(self, X: Any) -> np.ndarray:
        """The label of each image. A tie goes to the lowest label."""
        best = self.scores(self.prepare(X)).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any) -> float:
        """The share of images labelled correctly, from 0 to 1."""
        return float(self.correct(self.predict(X), y).mean())

    def confidences(self, X: Any) -> np.ndarray:
        """`predict_proba`, or the shares of a vote where the method has no probabilities."""
        if hasattr(self, "predict_proba"):
            return self.predict_proba(X)
        return self.scores(self.prepare(X))

    def correct(self, predicted: np.ndarray, y: Any) -> np.ndarray:
        count = len(predicted)
        return self.class_numbers(predicted, count) == self.class_numbers(y, count)

    def facts(self) -> dict[str, Any]:
        """What --json reports for this method alone."""
        return {}
