"""The ANN and the CNN beside JAX and PyTorch, and small calls beside onnxruntime."""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ann_mnist import ANN
from benchmarks.rows import OURS, Fact, Race, Row, figure, time
from benchmarks.timing import as_floats, has, medians, script, seconds
from cnn_mnist import CNN, PRESETS
from jitdigits.datasets import Dataset
from jitdigits.support.threads import pieces
from mlp_mnist import MLP

Contenders = dict[str, Callable[[], float]]


def _flops(model: CNN) -> float:
    """Of one image: a multiply and an add for each weight and place, forward, for dW and for dx."""
    products = [layer for layer in model._all_layers() if len(layer.weight_shape) > 1]
    counts = [math.prod(layer.weight_shape + layer.target[1:]) for layer in products]
    return 2 * (3 * sum(counts) - counts[0])


def run(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    ann: Contenders = {OURS: lambda: seconds(ANN(epochs=3).fit, *data.train) / 3}
    cnn: Contenders = {OURS: partial(seconds, CNN(epochs=1).fit, *data.train)}
    if has("jax"):
        from benchmarks import jax_peers

        ann["JAX"] = jax_peers.ann_epoch(data.train)
        cnn["JAX"] = partial(seconds, jax_peers.cnn_epoch(data.train))
    if has("torch"):
        from benchmarks import pytorch

        X, y = pytorch.tensors(data.train)
        pytorch.cnn_epoch(X[:500], y[:500])
        cnn["PyTorch"] = partial(seconds, pytorch.cnn_epoch, X, y)
    yield Race("an ANN epoch", medians(ann, args.repeats))
    yield Race("a classic CNN epoch", medians(cnn, args.repeats))
    yield _to_99_percent(data, args)
    yield _against_sgemm(data, args.repeats)

    compiling = []
    for preset in ("classic", "fast", "best"):
        with tempfile.TemporaryDirectory() as cache:
            few = "--data", args.data, "--epochs", 1, "--train-limit", 1000
            report = script("cnn", "--preset", preset, *few, NUMBA_CACHE_DIR=cache)
        compiling.append(time(report["compile_seconds"]))
    yield Fact("compiling the CNN's `classic`, `fast`, `best`", ", ".join(compiling))


def _against_sgemm(data: Dataset, repeats: int) -> Fact:
    """Whole training steps of the best preset, with nothing skipped, on one thread."""
    part, side = data.train.take(slice(5120)), 2048
    model = CNN(**PRESETS["best"]).set_params(epochs=1, skip_below=0, threads=1).fit(*part)
    square = np.random.default_rng(0).random((side, side), np.float32)

    def sgemm() -> float:
        with threadpool_limits(1, "blas"):
            return seconds(lambda: [square @ square for _ in range(8)]) / (8 * 2 * side**3)

    def ours() -> float:
        return seconds(model.fit, *part) / (_flops(model) * len(part.labels))

    times = medians({"sgemm": sgemm, "best": ours}, 3 * repeats)
    theirs, best = 1e-9 / times["sgemm"], 1e-9 / times["best"]
    return Fact(
        "the `best` CNN's training step on one core, with nothing skipped",
        f"{best:.0f} GFLOP/s, which is {best / theirs:.0%} of OpenBLAS's matrix product",
    )


def _to_99_percent(data: Dataset, args: argparse.Namespace) -> Race:
    """Our fast preset for one epoch, and the quickest published training that we know of."""
    accuracies: dict[str, list[float]] = {}

    def timed(name: str, train: Callable[[], object], score: Callable[..., float]) -> float:
        trained = []
        taken = seconds(lambda: trained.append(train()))
        accuracies.setdefault(name, []).append(score(trained[0]))
        return taken

    def ours() -> CNN:
        seed = len(accuracies.get(OURS, []))
        return CNN(**PRESETS["fast"]).set_params(epochs=1, seed=seed).fit(*data.train)

    ours()
    trainings: dict[str, tuple] = {OURS: (ours, lambda model: model.score(*data.test))}
    if has("jax"):
        from benchmarks import jax_peers

        score = partial(jax_peers.accuracy, part=data.test)
        trainings["JAX"] = jax_peers.time_to_99(data.train), score
    if has("torch"):
        from benchmarks import pytorch

        (X, y), test = pytorch.tensors(data.train), pytorch.tensors(data.test)
        trial = partial(seconds, pytorch.time_to_99, X[:2560], y[:2560])
        bfloat16 = min((False, True), key=lambda choice: min(trial(choice), trial(choice)))
        trainings["PyTorch in bfloat16" if bfloat16 else "PyTorch"] = (
            partial(pytorch.time_to_99, X, y, bfloat16),
            lambda net: pytorch.accuracy(net, *test),
        )
    contenders = {name: partial(timed, name, *both) for name, both in trainings.items()}
    times = medians(contenders, args.repeats, math.inf)
    notes = {name: f"{statistics.mean(accuracies[name]):.2%}" for name in times}
    return Race("a CNN to about 99%", times, notes)


# Calls on one image, or on a few, where setting up counts for more than the arithmetic.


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


def run_small_calls(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    (X, y), images = data.train, data.test.images
    for model in MLP(epochs=1).fit(X, y), CNN(epochs=1).fit(X, y):
        contenders = {OURS: partial(one_by_one, model.predict, images)}
        if has("onnxruntime"):
            contenders["onnxruntime"] = partial(one_by_one, _in_onnxruntime(model), images)
        work = f"{CALLS:,} calls of the {model.method.upper()}'s `predict` on one image"
        yield Race(work, medians(contenders, args.repeats))

    learners = {OURS: lambda: in_chunks(MLP().partial_fit, X, y)}
    if has("sklearn"):
        from sklearn.neural_network import MLPClassifier

        floats = as_floats(X)
        new = partial(MLPClassifier, (128,), batch_size=CHUNK)
        learners["scikit-learn at batch 100"] = lambda: in_chunks(new().partial_fit, floats, y)
    times = medians(learners | {"fit": lambda: seconds(MLP(epochs=1).fit, X, y)}, args.repeats)
    whole = times.pop("fit")
    yield Race(f"an epoch of `partial_fit` in chunks of {CHUNK}", times)
    yield Fact("that epoch, beside one of `fit`", f"{figure(times[OURS] / whole)}x the time")
