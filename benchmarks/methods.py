"""Each classic method beside its published accuracy, each preset, and fine-tuning."""

import argparse
import csv
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.rows import Fact, Row, Trained
from benchmarks.timing import process, script
from cnn_mnist import CNN, PRESETS
from jitdigits.datasets import Dataset
from jitdigits.errors import collecting_notices
from jitdigits.methods import class_of

QUICK = ["mlp fast", "mlp directions", "cnn fast", "cnn strong"]
SLOW = ["mlp best", "cnn best", "knn best", "svm best"]
SLOW_SEEDS = 2
FEW_IMAGES, FEW_SEEDS = 40, 5  # for fine-tuning


def classic(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as out:
        process("compare_methods.py", "--data", args.data, "--out", out)
        for row in csv.DictReader(Path(out, "results.csv").read_text("utf-8").splitlines()):
            times = float(row["train_seconds"]), float(row["test_seconds"])
            published = float(row["published"]) if row["published"] else None
            yield Trained(row["name"], [float(row["accuracy"])], *times, published=published)


def presets(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    slow = SLOW if args.data == "mnist" else ["cnn general"]
    for method, preset in map(str.split, QUICK + (slow if args.long else [])):
        run_it = partial(script, method, "--data", args.data, "--preset", preset)
        seeds = args.repeats if f"{method} {preset}" in QUICK else min(args.repeats, SLOW_SEEDS)
        brief = ["--epochs", 1] if class_of(method).uses_seed else []
        run_it("--train-limit", 1000, "--test-limit", 10, *brief)  # compiling would add to the peak
        runs = [run_it("--seed", seed) for seed in range(seeds if brief else 1)]
        yield Trained(
            f"`{method} --preset {preset}`",
            [run["accuracy"] for run in runs],
            statistics.median(run["train_seconds"] for run in runs),
            statistics.median(run["test_seconds"] for run in runs),
            statistics.median(run["peak_mb"] for run in runs),
        )


def fine_tuning(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    """From a network that knows the first five classes to a few images of the other five."""
    old, new = data.train.take(data.train.labels < 5), data.train.take(data.train.labels >= 5)
    test = data.test.take(data.test.labels >= 5)
    source = CNN(**PRESETS["fast"]).fit(*old)
    for name, start in (("from random weights", None), ("with `--start-from`", source)):
        accuracies = []
        for seed in range(FEW_SEEDS):
            few = new.take(slice(seed * FEW_IMAGES, (seed + 1) * FEW_IMAGES))
            model = CNN(**PRESETS["fast"]).set_params(epochs=100, lr=0.003, seed=seed)
            with collecting_notices():  # that the last layer is new
                accuracies.append(model.fit(*few, start_from=start).score(*test))
        yield Fact(f"test accuracy {name}", f"{statistics.mean(accuracies):.1%}")
