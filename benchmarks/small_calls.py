"""Calls on one image, or on a few, where setting up counts for more than the arithmetic."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.rows import OURS, Fact, Race, Row
from benchmarks.timing import as_floats, has, medians, seconds
from cnn_mnist import CNN
from jitdigits.datasets import Dataset
from jitdigits.support.threads import pieces
from mlp_mnist import MLP

CALLS, CHUNK = 1000, 100


def one_by_one(predict: Callable[[np.ndarray], object], images: np.ndarray) -> float:
    return seconds(lambda: [predict(images[n : n + 1]) for n in range(CALLS)])


def in_chunks(learn: Callable[..., object], X: np.ndarray, y: np.ndarray) -> float:
    return seconds(lambda: [learn(X[p], y[p], classes=range(10)) for p in pieces(len(y), CHUNK)])


def _in_onnxruntime(model: MLP | CNN) -> Callable[[np.ndarray], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # which is its fastest for one image
    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(path := Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(path.read_bytes(), options)
    return lambda image: session.run(None, {"images": image})


def run(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    (X, y), images = data.train, data.test.images
    for model in MLP(epochs=1).fit(X, y), CNN(epochs=1).fit(X, y):
        contenders = {OURS: partial(one_by_one, model.predict, images)}
        if has("onnxruntime"):
            contenders["onnxruntime"] = partial(one_by_one, _in_onnxruntime(model), images)
        work = f"{CALLS:,} calls of the {model.method.upper()}'s `predict` on one image"
        yield Race(work, medians(dict(contenders), args.repeats))

    learners = {OURS: lambda: in_chunks(MLP().partial_fit, X, y)}
    if has("sklearn"):
        from sklearn.neural_network import MLPClassifier

        floats = as_floats(X)
        new = partial(MLPClassifier, (128,), batch_size=CHUNK)
        learners["scikit-learn at batch 100"] = lambda: in_chunks(new().partial_fit, floats, y)
    times = medians(learners | {"fit": lambda: seconds(MLP(epochs=1).fit, X, y)}, args.repeats)
    whole = times.pop("fit")
    yield Race(f"an epoch of `partial_fit` in chunks of {CHUNK}", times)
    yield Fact("that epoch, beside one of `fit`", f"{times[OURS] / whole:.1f}x the time")
