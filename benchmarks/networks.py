"""The ANN and the CNN, and every method's presets."""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ann_mnist import ANN
from benchmarks.timing import has, medians, script, seconds, show
from cnn_mnist import CNN, PRESETS
from jitdigits.datasets import Dataset
from mlp_mnist import MLP


def _flops(model: CNN) -> float:
    """Of one image: a multiply and an add for each weight and place, forward, for dW and for dx."""
    products = [layer for layer in model.stack() if len(layer.weight_shape) > 1]
    counts = [math.prod(layer.weight_shape + layer.target[1:]) for layer in products]
    return 2 * (3 * sum(counts) - counts[0])


def classic(data: Dataset, args: argparse.Namespace) -> None:
    models = {"MLP": MLP(epochs=3), "ANN": ANN(epochs=3)}
    epochs = {name: partial(seconds, model.fit, *data.train) for name, model in models.items()}
    show("Three epochs", medians(dict(epochs), args.repeats))

    cnn = CNN(epochs=1)
    contenders: dict[str, Callable[[], float]] = {
        "jitdigits": partial(seconds, cnn.fit, *data.train)
    }
    if has("torch"):
        from benchmarks import pytorch

        X, y = pytorch.tensors(data.train)
        pytorch.cnn_epoch(X[:500], y[:500])
        contenders["PyTorch, channels last"] = partial(seconds, pytorch.cnn_epoch, X, y)
    times = medians(contenders, args.repeats)
    show("One epoch of the classic CNN", times)

    rate = _flops(cnn) * len(data.train.labels) / times["jitdigits"] / 1e9
    print(f"The classic CNN does {rate:.0f} useful GFLOP/s")
    _against_sgemm(data, args.repeats)

    for flags in ("--preset classic", "--preset fast", "--preset best"):
        with tempfile.TemporaryDirectory() as cache:
            few = "--data", args.data, "--epochs", 1, "--train-limit", 1000
            report = script("cnn", *flags.split(), *few, NUMBA_CACHE_DIR=cache)
        print(f"First run of {flags}: {report['compile_seconds']:.1f} s of compilation")


def _against_sgemm(data: Dataset, repeats: int) -> None:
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
    print(
        f"One core: best's layers {best:.0f} GFLOP/s, {best / theirs:.0%} of sgemm's {theirs:.0f}"
    )


def presets(data: Dataset, args: argparse.Namespace) -> None:
    """Each repeat has its own seed, so the accuracies are means over seeds."""
    accuracies: dict[str, list[float]] = {}
    peaks: dict[str, float] = {}

    def ours(name: str) -> float:
        method, *flags = name.split()
        seed = len(accuracies.setdefault(name, []))
        report = script(method, "--data", args.data, *flags, "--seed", seed)
        accuracies[name].append(report["accuracy"])
        peaks[name] = report["peak_mb"]
        return report["train_seconds"]

    def compare(title: str, contenders: dict[str, Callable[[], float]], repeats: int) -> None:
        times = medians(contenders, repeats)
        notes = {
            name: f"{statistics.mean(accuracies[name]):.2%} "
            f"({', '.join(f'{a:.2%}' for a in accuracies[name])})"
            + (f", {peaks[name]:.0f} MB" if name in peaks else "")
            for name in times
        }
        show(title, times, notes)

    def commands(*names: str) -> dict[str, Callable[[], float]]:
        return {name: partial(ours, name) for name in names}

    peers: dict[str, Callable[[], float]] = {}
    if has("torch"):
        from benchmarks import pytorch

        X, y = pytorch.tensors(data.train)

        def theirs(name: str, bfloat16: bool) -> float:
            nets = []
            time = seconds(lambda: nets.append(pytorch.time_to_99(X, y, bfloat16)))
            score = pytorch.accuracy(nets[0], *pytorch.tensors(data.test))
            accuracies.setdefault(name, []).append(score)
            return time

        trial = partial(seconds, pytorch.time_to_99, X[:2560], y[:2560])
        plain, autocast = (min(trial(bfloat16), trial(bfloat16)) for bfloat16 in (False, True))
        peers["PyTorch"] = partial(theirs, "PyTorch", False)
        if autocast < plain:
            peers["PyTorch, bfloat16"] = partial(theirs, "PyTorch, bfloat16", True)
        else:
            print(f"(bfloat16 autocast takes PyTorch {autocast / plain:.1f}x as long here)")

    names = ["cnn --preset fast --epochs 1", "cnn --preset fast", "mlp --preset fast"]
    names.append("cnn --preset strong")
    if args.long:
        names.append("cnn --preset best" if args.data == "mnist" else "cnn --preset general")
    compare("Training", peers | commands(*names), args.repeats)


def other_best_presets(data: Dataset, args: argparse.Namespace) -> None:
    if not args.long:
        print("(left out: it needs --long)")
        return
    for method, seeds in (("knn", 1), ("svm", 1), ("mlp", args.repeats)):
        for seed in range(seeds):
            report = script(method, "--data", args.data, "--preset", "best", "--seed", seed)
            print(
                f"{method} --preset best --seed {seed}: {report['accuracy']:.2%}, training "
                f"{report['train_seconds']:.0f} s, testing {report['test_seconds']:.1f} s, "
                f"{report['peak_mb']:.0f} MB",
                flush=True,
            )
