"""What a second process gains in a sweep."""

import argparse
import tempfile
from functools import partial

from benchmarks.timing import medians, process, script, show
from jitdigits.datasets import Dataset

SIXTEEN_RUNS = "--methods mlp --grid lr=0.005,0.01,0.02,0.03 --seeds 4"


def run(data: Dataset, args: argparse.Namespace) -> None:
    def sweep(flags: str) -> float:
        with tempfile.TemporaryDirectory() as out:
            words = [*SIXTEEN_RUNS.split(), *flags.split(), "--data", args.data, "--out", out]
            return process("compare_methods.py", *words)["process_seconds"]

    script("mlp", "--data", args.data, "--epochs", 1)  # so that neither has to compile
    contenders = {flags: partial(sweep, flags) for flags in ("--jobs 2", "--jobs 1 --threads 1")}
    show("Sixteen MLP runs, whole process", medians(dict(contenders), args.repeats))
