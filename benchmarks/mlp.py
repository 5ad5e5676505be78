"""The main job: an epoch, the whole process, memory, and how they grow."""

import argparse
import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import idx
from benchmarks.timing import has, medians, process, script, seconds, show
from jitdigits.datasets import Dataset
from jitdigits.kernels.buffers import aligned
from jitdigits.settings import flag
from jitdigits.support.threads import core_count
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


def run(data: Dataset, args: argparse.Namespace) -> None:
    MLP(epochs=1).fit(*data.train)
    every: dict[str, Callable[[], float]] = {"jitdigits": partial(_ours, data)}
    one: dict[str, Callable[[], float]] = {"jitdigits": partial(_ours, data, threads=1)}
    every["--engine plain"] = partial(_ours, data, engine="plain")
    if has("jax"):  # it takes the threads that it wants, so it has no row for one thread
        from benchmarks import jax_mlp

        for batch in (1, 64):
            every[f"JAX, batch {batch}"] = partial(seconds, jax_mlp.mlp_epoch(data.train, batch))
    if has("torch"):
        from benchmarks import pytorch

        X, y = pytorch.tensors(data.train)
        pytorch.mlp_epoch(X[:999], y[:999], 64, 1)
        for contenders, threads in ((every, core_count()), (one, 1)):
            epoch = partial(pytorch.mlp_epoch, X, y, threads=threads)
            contenders["PyTorch, batch 1"] = partial(seconds, epoch, 1)
            contenders["PyTorch, batch 64"] = partial(seconds, epoch, 64)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if shutil.which("cc"):
            one["C, dense"] = _in_c(data, folder)
        show("One epoch, every thread", medians(every, args.repeats))
        show("One epoch, one thread", medians(one, args.repeats))

    subset = ["--data", args.data, "--train-limit", 200, "--test-limit", 1, "--epochs", 2]
    reports = {
        "jitdigits": script("mlp", *subset),
        "interpreter": script("mlp", *subset, "--engine", "plain", NUMBA_DISABLE_JIT="1"),
    }
    show("A second epoch of 200 images", {n: r["epochs"][1]["seconds"] for n, r in reports.items()})

    def per_weight(hidden: int) -> float:
        return _ours(data, hidden=hidden) * 128 / hidden

    widths = {f"--hidden {n}": partial(per_weight, n) for n in (128, 100, 300, 800)}
    show("One epoch, scaled to 128 hidden units", medians(dict(widths), args.repeats))
    _whole_process(data, args)


def run_settings(data: Dataset, args: argparse.Namespace) -> None:
    """An epoch with each of the MLP's other settings, beside JAX's SGD and Adam."""
    groups: dict[int, list[dict[str, Any]]] = {
        64: [{"batch": 64}, {"batch": 64, "optimizer": "adam", "lr": 0.0002}],
        1: [
            {},
            *({"activation": name} for name in ("leaky", "tanh", "sigmoid")),
            {"momentum": 0.9, "lr": 0.001},
            {"optimizer": "adam", "lr": 0.0002},
            {"decay": 0.0001},
            {"dropout": 0.2},
        ],
    }
    for batch, variants in groups.items():
        contenders: dict[str, Callable[[], float]] = {}
        if has("jax"):
            from benchmarks import jax_mlp

            contenders["JAX"] = partial(seconds, jax_mlp.mlp_epoch(data.train, batch))
            contenders["JAX, Adam"] = partial(seconds, jax_mlp.mlp_epoch(data.train, batch, True))
        for settings in variants:
            MLP(epochs=1, **settings).fit(*data.train.take(slice(200)))
            name = " ".join(f"{flag(name)} {value}" for name, value in settings.items())
            contenders[name or "classic"] = partial(_ours, data, **settings)
        show(f"One epoch at batch {batch}", medians(contenders, args.repeats))


def _whole_process(data: Dataset, args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cold = script("mlp", "--data", args.data, NUMBA_CACHE_DIR=folder)
        warm = script("mlp", "--data", args.data)
        print(f"First run: {cold['compile_seconds']:.1f} s of compilation")
        print(f"Warm run: {warm['peak_mb']:.0f} MB at the peak, accuracy {warm['accuracy']:.2%}")

        names = [f"{folder}/train-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1")]
        for name, array in zip(names, data.train, strict=True):
            idx.write(name, array.astype(np.uint8))
        contenders = {"jitdigits": lambda: script("mlp", "--data", args.data)["process_seconds"]}
        if has("sklearn"):
            contenders["scikit-learn"] = lambda: process("-c", SCIKIT_LEARN, *names)[
                "process_seconds"
            ]
        show("Whole process, ten epochs", medians(contenders, args.repeats))

        for name, array in zip(names, data.train, strict=True):
            Path(name).unlink()
            idx.write(name.removesuffix(".gz"), np.concatenate([array.astype(np.uint8)] * 10))
            idx.write(name.replace("train-", "t10k-"), array[:10_000].astype(np.uint8))
        large, raw = script("mlp", "--data", folder), 10 * data.train.images.nbytes / 1e6
        print(
            f"Ten times the images: {large['train_seconds'] / warm['train_seconds']:.1f}x the "
            f"time, and a peak of {large['peak_mb'] / raw:.2f}x their {raw:.0f} MB"
        )
