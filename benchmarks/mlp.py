"""The main job: an epoch, the whole process, memory, and how they grow."""

import argparse
import contextlib
import ctypes
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import idx
from benchmarks import classical
from benchmarks.pages import FIRST_RUN, WHOLE_RUN
from benchmarks.rows import OURS, Fact, Race, Row, figure, time
from benchmarks.timing import has, medians, process, script, seconds
from jitdigits import datasets
from jitdigits.datasets import Dataset
from jitdigits.engine.buffers import aligned
from jitdigits.settings import Settings, flag
from jitdigits.storage.losslog import sentence
from jitdigits.support.threads import default_threads
from mlp_mnist import MLP

EPOCHS = 5  # a time is the mean of this many, since the first has the densest gradients
SCIKIT_LEARN = """
import sys, numpy, idx
from sklearn.neural_network import MLPClassifier
X, y = idx.read(sys.argv[1]), idx.read(sys.argv[2])
MLPClassifier((128,), max_iter=10).fit(X.reshape(len(X), -1) / numpy.float32(255), y)
"""


def _ours(data: Dataset, **settings: Any) -> float:
    return seconds(MLP(epochs=EPOCHS, **settings).fit, *data.train) / EPOCHS


def _in_c(data: Dataset, folder: str) -> Callable[[], float]:
    library, source = Path(folder, "mlp.so"), Path(__file__).with_suffix(".c")
    flags = ["-O3", "-march=native", "-ffast-math", "-fPIC"]
    # Linked without -ffast-math, which would switch denormals off for this whole process.
    subprocess.run(["cc", *flags, "-c", source, "-o", library.with_suffix(".o")], check=True)
    subprocess.run(["cc", "-shared", library.with_suffix(".o"), "-o", library, "-lm"], check=True)
    epoch = ctypes.CDLL(str(library)).epoch
    epoch.restype = ctypes.c_double
    images, labels = data.train.images, data.train.labels.astype(np.uint8)

    def train() -> None:
        rng = np.random.default_rng(0)
        W1, b1, W2, b2 = map(aligned, [(784, 128), (128,), (10, 128), (10,)])
        W1[:], W2[:] = rng.normal(0, 784**-0.5, W1.shape), rng.normal(0, 128**-0.5, W2.shape)
        for _ in range(EPOCHS):
            arrays = W1, b1, W2, b2, images, labels, rng.permutation(len(labels))
            loss = epoch(*(a.ctypes for a in arrays), len(labels), ctypes.c_float(0.01))
        assert loss < 0.5, "the C loop does not learn"

    return lambda: seconds(train) / EPOCHS


def _jax(data: Dataset, **settings: Any) -> dict[str, Callable[[], float]]:
    if not has("jax"):
        return {}
    from benchmarks import jax_peers

    return {"JAX": jax_peers.mlp_epoch(data.train, **settings)}


def _pytorch(data: Dataset, batch: int) -> dict[str, Callable[[], float]]:
    if not has("torch"):
        return {}
    from benchmarks import pytorch

    X, y = pytorch.tensors(data.train)
    pytorch.mlp_epoch(X[:999], y[:999], batch, default_threads())
    return {"PyTorch": partial(seconds, pytorch.mlp_epoch, X, y, batch, default_threads())}


def run(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    MLP(epochs=1).fit(*data.train)
    reports = {}  # of the main job, by the mean time of its epochs

    def main_job() -> float:
        report = script("mlp", "--data", args.data)
        reports[mean := report["train_seconds"] / len(report["epochs"])] = report
        return mean

    contenders = {OURS: main_job} | _jax(data) | _pytorch(data, 1)
    times = medians(contenders | {"plain": partial(_ours, data, engine="plain")}, args.repeats)
    plain = times.pop("plain")
    report = reports[min(reports, key=lambda mean: abs(mean - times[OURS]))]  # the median run
    first, *_, last = map(sentence, report["epochs"])
    output = "\n".join([first, "...", last, f"Test Accuracy: {report['accuracy']:.2%}"])
    yield Race("an MLP epoch, per sample", times, output=output)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if shutil.which("cc"):
            one = {OURS: lambda: _ours(data, threads=1), "dense C": _in_c(data, folder)}
            yield Race("an MLP epoch on one thread", medians(one, args.repeats))
    contenders = {OURS: partial(_ours, data, batch=64)} | _jax(data, batch=64) | _pytorch(data, 64)
    yield Race("an MLP epoch, `--batch 64`", medians(contenders, args.repeats))
    yield Fact("an epoch with `--engine plain`", time(plain))

    subset = ["--data", args.data, "--train-limit", 200, "--test-limit", 1, "--epochs", 2]
    report = script("mlp", *subset, "--engine", "plain", NUMBA_DISABLE_JIT="1")
    yield Fact("200 images in the Python interpreter", time(report["epochs"][1]["seconds"]))

    widths = {str(n): partial(_ours, data, hidden=n) for n in (128, 100, 300, 800)}
    per_unit = [t / int(n) for n, t in medians(widths, args.repeats).items()]
    ratios = ", ".join(f"{figure(t / per_unit[0])}x" for t in per_unit[1:])
    yield Fact("time per weight at `--hidden` 100, 300, 800", f"{ratios} that at 128")
    yield Fact(
        "an epoch with every core busy", f"{figure(_when_busy(data, args))}x `--threads 1`'s"
    )
    yield from _whole_process(data, args)


def _when_busy(data: Dataset, args: argparse.Namespace) -> float:
    spin = [sys.executable, "-c", "while True: pass"]
    with contextlib.ExitStack() as others:
        for _ in range(default_threads()):
            others.callback(others.enter_context(subprocess.Popen(spin)).kill)
        contenders = {"all": partial(_ours, data), "one": partial(_ours, data, threads=1)}
        times = medians(contenders, args.repeats)
    return times["all"] / times["one"]


def run_settings(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    """An epoch with each of the MLP's other settings, beside the same in JAX."""
    variants: list[Settings] = [
        *({"activation": name} for name in ("leaky", "tanh", "sigmoid")),
        {"batch": 64, "optimizer": "adam", "lr": 0.0002},
        {"momentum": 0.9, "lr": 0.001},
        {"decay": 0.0001},
        {"dropout": 0.2},
        {"optimizer": "adam", "lr": 0.0002},
    ]
    for settings in variants:
        MLP(epochs=1, **settings).fit(*data.train.take(slice(200)))
        name = " ".join(f"{flag(name)} {value}" for name, value in settings.items() if name != "lr")
        contenders = {OURS: partial(_ours, data, **settings)} | _jax(data, **settings)
        yield Race(f"`{name}`", medians(contenders, args.repeats))


def run_dense(_: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    """Half of Fashion-MNIST's pixels are not 0. It is downloaded if it is missing."""
    data = datasets.load("fashion")
    for batch in (1, 64):
        MLP(epochs=1, batch=batch).fit(*data.train)
        contenders = {OURS: partial(_ours, data, batch=batch)} | _jax(data, batch=batch)
        times = medians(contenders, args.repeats)
        yield Race(f"a dense epoch of the MLP, `--batch {batch}`", times)
    yield from classical.svm_rows(data, args, "rbf")


def _whole_process(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        cold = script("mlp", "--data", args.data, NUMBA_CACHE_DIR=folder)
        script("mlp", "--data", args.data)  # which fills the usual cache
        warm = script("mlp", "--data", args.data)
        yield Fact(FIRST_RUN, time(cold["compile_seconds"]))
        yield Fact("peak memory", f"{warm['peak_mb']:.0f} MB")

        names = [f"{folder}/train-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1")]
        for name, array in zip(names, data.train, strict=True):
            idx.write(name, array.astype(np.uint8))
        contenders = {OURS: lambda: script("mlp", "--data", args.data)["process_seconds"]}
        if has("sklearn"):
            theirs = partial(process, "-c", SCIKIT_LEARN, *names)
            contenders["scikit-learn at batch 200"] = lambda: theirs()["process_seconds"]
        yield Race(WHOLE_RUN, medians(contenders, args.repeats))

        for name, array in zip(names, data.train, strict=True):
            Path(name).unlink()
            idx.write(name.removesuffix(".gz"), np.concatenate([array.astype(np.uint8)] * 10))
            idx.write(name.replace("train-", "t10k-"), array[:10_000].astype(np.uint8))
        large, raw = script("mlp", "--data", folder), 10 * data.train.images.nbytes / 1e6
        slower = figure(large["train_seconds"] / warm["train_seconds"])
        memory = figure(large["peak_mb"] / raw)
        yield Fact(
            "ten times as many images",
            f"{slower}x the time, and a peak memory of {memory}x their bytes",
        )
