"""KNN and the SVMs, beside scikit-learn, JAX, faiss and scikit-learn-intelex."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.rows import OURS, Fact, Race, Row, figure, time
from benchmarks.timing import as_floats, has, medians, script, seconds
from jitdigits.datasets import Dataset
from jitdigits.features import directions
from jitdigits.support.threads import default_threads
from knn_mnist import KNN
from svm_mnist import SVM


def knn(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    X, queries, y = as_floats(data.train.images), as_floats(data.test.images), data.train.labels
    notes: dict[str, str] = {}

    def library(cls: type) -> np.ndarray:
        return cls(3, algorithm="brute", n_jobs=default_threads()).fit(X, y).predict(queries)

    def with_faiss() -> np.ndarray:
        import faiss

        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return vote(index.search(queries, 3)[1])

    def vote(neighbours: np.ndarray) -> np.ndarray:
        return (y[neighbours][..., None] == np.arange(10)).sum(axis=1).argmax(axis=1)

    def timed(name: str, predict: Callable[[], np.ndarray]) -> float:
        labels = data.test.labels
        return seconds(lambda: notes.update({name: f"{np.mean(predict() == labels):.2%}"}))

    methods = {OURS: lambda: KNN().fit(*data.train).predict(data.test.images)}
    if has("sklearn"):
        from sklearn import neighbors

        methods["scikit-learn"] = partial(library, neighbors.KNeighborsClassifier)
    if has("jax"):
        from benchmarks import jax_peers

        nearest = jax_peers.nearest_three(X, queries)
        methods["JAX"] = lambda: vote(nearest())
    if has("faiss"):
        methods["faiss"] = with_faiss
    if has("sklearnex"):
        from sklearnex.neighbors import KNeighborsClassifier

        methods["scikit-learn-intelex"] = partial(library, KNeighborsClassifier)
    contenders = {name: partial(timed, name, predict) for name, predict in methods.items()}
    work = f"KNN, fit and {len(queries):,} queries"
    yield Race(work, medians(contenders, args.repeats), notes)
    finders = {e: partial(seconds, directions, data.train.images, 1, e) for e in ("plain", "tuned")}
    plain, tuned = medians(finders, args.repeats).values()
    result = f"{time(tuned)}, {figure(plain / tuned)}x the plain kernel's speed"
    yield Fact("direction features on one thread", result)
    yield Fact("peak memory", f"{script('knn', '--data', args.data)['peak_mb']:.0f} MB")


def svm_rows(data: Dataset, args: argparse.Namespace, kernel: str) -> Iterator[Row]:
    peers: dict[str, tuple[type, type]] = {}
    if has("sklearnex"):
        import sklearnex.svm

        peers["scikit-learn-intelex"] = sklearnex.svm.SVC, np.float32
    if args.libsvm and has("sklearn"):
        import sklearn.svm

        peers["scikit-learn (LIBSVM)"] = sklearn.svm.SVC, np.float64

    gamma = 1 / 784 if kernel == "rbf" else 1
    models: dict[str, tuple] = {OURS: (SVM(kernel=kernel), data.train.images, data.test.images)}
    for name, (cls, dtype) in peers.items():
        model = cls(kernel=kernel, gamma=gamma, degree=2, coef0=1, cache_size=1024)
        models[name] = model, *(as_floats(part.images, dtype) for part in (data.train, data.test))

    fits = {n: partial(seconds, m.fit, X, data.train.labels) for n, (m, X, _) in models.items()}
    training = medians(fits, args.repeats)
    tests = {n: partial(seconds, m.predict, queries) for n, (m, _, queries) in models.items()}
    testing = medians(tests, args.repeats)
    notes = {n: f"{m.score(X, data.test.labels):.2%}" for n, (m, _, X) in models.items()}
    yield Race(f"SVM training, {kernel}", training, notes)
    yield Race(f"SVM prediction, {kernel}", testing)
    yield Fact(f"support vectors, {kernel}", f"{len(models[OURS][0].support_vectors_):,}")


def svm(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    for kernel in ("linear", "poly", "rbf"):
        yield from svm_rows(data, args, kernel)
    report = script("svm", "--data", args.data, "--kernel", "rbf")
    yield Fact("peak memory with `--kernel rbf`", f"{report['peak_mb']:.0f} MB")
    yield from _many_classes(data, args)


def _many_classes(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    """Four images of each class, where the work is all in the number of pairs."""
    if not has("sklearn"):
        return
    from sklearn.svm import SVC

    for classes in (150, 1000):
        images, y = data.train.images[: 4 * classes], np.arange(4 * classes) % classes
        ours, theirs = SVM(), SVC(kernel="poly", gamma=1, degree=2, coef0=1)
        contenders = {
            OURS: partial(seconds, ours.fit, images, y),
            "scikit-learn (LIBSVM)": partial(seconds, theirs.fit, as_floats(images, float), y),
        }
        with warnings.catch_warnings(action="ignore"):  # that so many classes look like regression
            times = medians(contenders, args.repeats)
        yield Race(f"SVM training, {classes:,} classes of four images", times)
