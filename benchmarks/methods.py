"""Each classic method beside its published accuracy, and each preset."""

import argparse
import csv
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.rows import Row, Trained
from benchmarks.timing import process, script
from jitdigits.datasets import Dataset

QUICK = ["mlp fast", "cnn fast", "cnn strong"]
SLOW = ["mlp best", "cnn best", "knn best", "svm best"]
SLOW_SEEDS = 2
WITHOUT_SEED = "knn", "svm"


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
        brief = [] if method in WITHOUT_SEED else ["--epochs", 1]
        run_it("--train-limit", 1000, "--test-limit", 10, *brief)  # compiling would add to the peak
        runs = [run_it("--seed", seed) for seed in range(1 if method in WITHOUT_SEED else seeds)]
        yield Trained(
            f"`{method} --preset {preset}`",
            [run["accuracy"] for run in runs],
            statistics.median(run["train_seconds"] for run in runs),
            statistics.median(run["test_seconds"] for run in runs),
            statistics.median(run["peak_mb"] for run in runs),
        )
