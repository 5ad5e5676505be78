"""The ANN and the CNN, beside JAX and PyTorch."""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ann_mnist import ANN
from benchmarks.rows import OURS, Fact, Race, Row, time
from benchmarks.timing import has, medians, script, seconds
from cnn_mnist import CNN, PRESETS
from jitdigits.datasets import Dataset

Contenders = dict[str, Callable[[], float]]


def _flops(model: CNN) -> float:
    """Of one image: a multiply and an add for each weight and place, forward, for dW and for dx."""
    products = [layer for layer in model.all_layers() if len(layer.weight_shape) > 1]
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

    theirs, best = (
        1e-9 / time for time in medians({"": sgemm, "best": ours}, 3 * repeats).values()
    )
    return Fact(
        "the `best` CNN's training step on one core, with nothing skipped",
        f"{best:.0f} GFLOP/s, which is {best / theirs:.0%} of OpenBLAS's matrix product",
    )


def _to_99_percent(data: Dataset, args: argparse.Namespace) -> Race:
    """Our fast preset for one epoch, and the quickest published recipe that we know of."""
    accuracies: dict[str, list[float]] = {}

    def timed(name: str, train: Callable[[], Any], score: Callable[[Any], float]) -> float:
        trained = []
        taken = seconds(lambda: trained.append(train()))
        accuracies.setdefault(name, []).append(score(trained[0]))
        return taken

    def ours() -> CNN:
        seed = len(accuracies.get(OURS, []))
        return CNN(**PRESETS["fast"]).set_params(epochs=1, seed=seed).fit(*data.train)

    ours()
    recipes: dict[str, Any] = {OURS: (ours, lambda model: model.score(*data.test))}
    if has("jax"):
        from benchmarks import jax_peers

        recipes["JAX"] = (
            jax_peers.time_to_99(data.train),
            partial(jax_peers.accuracy, part=data.test),
        )
    if has("torch"):
        from benchmarks import pytorch

        (X, y), test = pytorch.tensors(data.train), pytorch.tensors(data.test)
        trial = partial(seconds, pytorch.time_to_99, X[:2560], y[:2560])
        bfloat16 = min((False, True), key=lambda choice: min(trial(choice), trial(choice)))
        recipes["PyTorch in bfloat16" if bfloat16 else "PyTorch"] = (
            partial(pytorch.time_to_99, X, y, bfloat16),
            lambda net: pytorch.accuracy(net, *test),
        )
    times = medians(
        {n: partial(timed, n, *recipe) for n, recipe in recipes.items()}, args.repeats, math.inf
    )
    notes = {name: f"{statistics.mean(accuracies[name]):.2%}" for name in times}
    return Race("a CNN to about 99%", times, notes)
