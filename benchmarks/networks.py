"""The ANN and the CNN, and every method's presets."""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial

from ann_mnist import ANN
from benchmarks.timing import has, medians, script, seconds, show
from cnn_mnist import CNN, PRESETS
from jitdigits.datasets import Dataset
from mlp_mnist import MLP


def _flops(model: CNN) -> float:
    """Of one image: a multiply and an add for each weight and place, forward, for dW and for dx."""
    counts = [math.prod(x.weight_shape + x.target[1:]) for x in model._layers() if x.has_weights]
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

    wide = CNN(**PRESETS["best"]).set_params(epochs=1, skip_below=0)
    timed = [("classic", cnn, times["jitdigits"]), ("best", wide, seconds(wide.fit, *data.train))]
    for name, model, time in timed:
        rate = _flops(model) * len(data.train.labels) / time / 1e9
        print(f"The {name} CNN's layers, with nothing skipped: {rate:.0f} useful GFLOP/s")


def presets(data: Dataset, args: argparse.Namespace) -> None:
    """Each repeat has its own seed, so the accuracies are means over seeds."""
    accuracies: dict[str, list[float]] = {}
    peaks: dict[str, float] = {}

    def ours(method: str, preset: str) -> float:
        name = f"{method} --preset {preset}"
        seed = len(accuracies.setdefault(name, []))
        report = script(method, "--data", args.data, "--preset", preset, "--seed", seed)
        accuracies[name].append(report["accuracy"])
        peaks[name] = report["peak_mb"]
        return report["train_seconds"] + (report["test_seconds"] if method == "knn" else 0)

    def compare(title: str, contenders: dict[str, Callable[[], float]], repeats: int) -> None:
        times = medians(contenders, repeats)
        notes = {
            name: f"{statistics.mean(accuracies[name]):.2%} "
            f"({', '.join(f'{a:.2%}' for a in accuracies[name])})"
            + (f", {peaks[name]:.0f} MB" if name in peaks else "")
            for name in times
        }
        show(title, times, notes)

    def preset_of(preset: str, *methods: str) -> dict[str, Callable[[], float]]:
        return {f"{m} --preset {preset}": partial(ours, m, preset) for m in methods}

    contenders = preset_of("fast", "cnn", "mlp")
    if has("torch"):
        from benchmarks import pytorch

        X, y = pytorch.tensors(data.train)
        pytorch.time_to_99(X[:2560], y[:2560])

        def theirs() -> float:
            nets = []
            time = seconds(lambda: nets.append(pytorch.time_to_99(X, y)))
            score = pytorch.accuracy(nets[0], *pytorch.tensors(data.test))
            accuracies.setdefault("PyTorch", []).append(score)
            return time

        contenders["PyTorch"] = theirs
    compare("Time to 99%", contenders, args.repeats)
    if args.long:
        compare(
            "Training (KNN: and testing), which no seed changes", preset_of("best", "knn", "svm"), 1
        )
        compare("Training", preset_of("best", "mlp", "cnn"), args.repeats)
