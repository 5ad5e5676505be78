"""KNN and the SVMs, beside scikit-learn, faiss and scikit-learn-intelex."""

import argparse
import statistics
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import as_floats, has, medians, script, seconds, show
from jitdigits.datasets import Dataset
from jitdigits.support.threads import core_count
from knn_mnist import KNN
from svm_mnist import SVM


def knn(data: Dataset, args: argparse.Namespace) -> None:
    X, queries, y = as_floats(data.train.images), as_floats(data.test.images), data.train.labels
    notes: dict[str, str] = {}

    def library(cls: Any) -> np.ndarray:
        return cls(3, algorithm="brute", n_jobs=core_count()).fit(X, y).predict(queries)

    def with_faiss() -> np.ndarray:
        import faiss

        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        votes = y[index.search(queries, 3)[1]]
        return (votes[..., None] == np.arange(10)).sum(axis=1).argmax(axis=1)

    def timed(name: str, predict: Callable[[], np.ndarray]) -> float:
        return seconds(
            lambda: notes.update({name: f"{np.mean(predict() == data.test.labels):.2%}"})
        )

    methods = {"jitdigits": lambda: KNN().fit(*data.train).predict(data.test.images)}
    if has("sklearn"):
        from sklearn import neighbors

        methods["scikit-learn"] = partial(library, neighbors.KNeighborsClassifier)
    if has("faiss"):
        methods["faiss, flat"] = with_faiss
    if has("sklearnex"):
        from sklearnex.neighbors import KNeighborsClassifier

        methods["scikit-learn-intelex"] = partial(library, KNeighborsClassifier)
    contenders = {name: partial(timed, name, predict) for name, predict in methods.items()}
    show("Fit, and every query", medians(dict(contenders), args.repeats), notes)
    print(f"Peak memory: {script('knn', '--data', args.data)['peak_mb']:.0f} MB")


def svm(data: Dataset, args: argparse.Namespace) -> None:
    peers: dict[str, Any] = {}
    if has("sklearnex"):
        import sklearnex.svm

        peers["scikit-learn-intelex"] = sklearnex.svm.SVC, np.float32
    if args.libsvm and has("sklearn"):
        import sklearn.svm

        peers["scikit-learn (LIBSVM), once"] = sklearn.svm.SVC, np.float64

    for kernel in ("linear", "poly", "rbf"):
        gamma = 1 / 784 if kernel == "rbf" else 1
        models: dict[str, Any] = {
            "jitdigits": (SVM(kernel=kernel), data.train.images, data.test.images)
        }
        for name, (cls, dtype) in peers.items():
            model = cls(kernel=kernel, gamma=gamma, degree=2, coef0=1, cache_size=1024)
            models[name] = (
                model,
                as_floats(data.train.images, dtype),
                as_floats(data.test.images, dtype),
            )

        fits: dict[str, list[float]] = {name: [] for name in models}
        tests: dict[str, list[float]] = {name: [] for name in models}
        notes = {}
        for repeat in range(args.repeats):
            for name, (model, X, queries) in models.items():
                if not (repeat and name.endswith("once")):
                    fits[name].append(seconds(model.fit, X, data.train.labels))
                    scores: list[float] = []
                    tests[name].append(seconds(_score, scores, model, queries, data.test.labels))
                    notes[name] = (
                        f"{scores[0]:.2%}, {len(model.support_vectors_):,} support vectors"
                    )
        show(f"Training, {kernel}", {n: statistics.median(t) for n, t in fits.items()}, notes)
        show(f"Prediction, {kernel}", {n: statistics.median(t) for n, t in tests.items()})
    report = script("svm", "--data", args.data, "--kernel", "rbf")
    print(f"Peak memory, rbf: {report['peak_mb']:.0f} MB")


def many_classes(data: Dataset, args: argparse.Namespace) -> None:
    """Four images of each class, where the work is all in the number of pairs."""
    if not has("sklearn"):
        return
    from sklearn.svm import SVC

    for classes in (150, 1000):
        images, y = data.train.images[: 4 * classes], np.arange(4 * classes) % classes
        ours, theirs = SVM(), SVC(kernel="poly", gamma=1, degree=2, coef0=1)
        contenders = {
            "jitdigits": partial(seconds, ours.fit, images, y),
            "scikit-learn (LIBSVM)": partial(seconds, theirs.fit, as_floats(images, float), y),
        }
        with warnings.catch_warnings(action="ignore"):  # that so many classes look like regression
            show(f"Training on {classes:,} classes", medians(dict(contenders), args.repeats))


def _score(scores: list[float], model: Any, X: np.ndarray, y: np.ndarray) -> None:
    scores.append(float(np.mean(model.predict(X) == y)))
