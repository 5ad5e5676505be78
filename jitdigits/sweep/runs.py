"""One run of a sweep: train, score, and return plain data.

It writes no file, so it can go anywhere.
"""

import traceback
from typing import NamedTuple, TypedDict

import numpy as np

from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.errors import Diverged, InputError, collecting_notices, describe
from jitdigits.metrics import evaluate
from jitdigits.network.base import Network
from jitdigits.settings import Settings
from jitdigits.support.files import Json
from jitdigits.support.stopwatch import Stopwatch


class Result(TypedDict):
    """docs/formats.md says what these hold."""

    status: str
    error: str | None
    threads: int | None
    scores: list[Json]
    messages: list[str]
    epochs: list[Json]


class Run(NamedTuple):
    cls: type[Classifier]
    settings: Settings  # all of them, checked, but not the threads
    stops: tuple[int, ...] = ()  # earlier epochs after which a network is scored too
    limits: tuple[int | None, int | None] = (None, None)  # of training and test images


def crashed(cause: str) -> Result:
    """The result of a run that may well succeed if it is tried again."""
    return Result(status="crashed", error=cause, threads=None, scores=[], messages=[], epochs=[])


def execute(run: Run, threads: int, data: Dataset) -> Result:
    train, test = data.train.take(slice(run.limits[0])), data.test.take(slice(run.limits[1]))
    data = data._replace(train=train, test=test)
    model = run.cls(**run.settings, threads=threads)
    result = Result(status="done", error=None, threads=threads, scores=[], messages=[], epochs=[])
    with collecting_notices() as messages, Stopwatch() as watch:
        try:
            scoring = 0.0  # seconds that are not training
            if isinstance(model, Network):
                for epoch in model.train(*model._initialise(*train), data.validation):
                    if epoch["epoch"] in run.stops:
                        start = watch.seconds
                        result["scores"].append(_score(model, data, start - scoring, watch))
                        scoring += watch.seconds - start
            else:
                model.fit(*train)
            result["scores"].append(_score(model, data, watch.seconds - scoring, watch))
        except InputError as error:
            status = "diverged" if isinstance(error, Diverged) else "failed"
            result |= {"status": status, "error": describe(error)}
        except Exception as error:  # the other runs must go on
            messages.append(traceback.format_exc())
            result = crashed(f"{type(error).__name__}: {describe(error)}")
    epochs = getattr(model, "history_", [])
    return result | {"threads": threads, "messages": messages, "epochs": epochs}


def _score(model: Classifier, data: Dataset, seconds: float, watch: Stopwatch) -> Json:
    report, correct = evaluate(model, data, seconds, watch)
    kept = ("accuracy", "validation_accuracy", "train_seconds", "test_seconds", "support_vectors")
    return {name: report[name] for name in kept if name in report} | {
        "correct": {part: np.packbits(mask).tobytes().hex() for part, mask in correct.items()},
        "images": {part: len(mask) for part, mask in correct.items()},
    }


def correct_images(score: Json, part: str) -> np.ndarray:
    """1 for each image of the test or validation set that was labelled correctly, else 0."""
    packed = np.frombuffer(bytes.fromhex(score["correct"][part]), np.uint8)
    return np.unpackbits(packed, count=score["images"][part])
