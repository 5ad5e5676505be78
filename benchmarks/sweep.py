"""What a second process gains in a sweep."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.rows import Fact, Row, time
from benchmarks.timing import medians, process, script
from jitdigits.datasets import Dataset

SIXTEEN_RUNS = "--methods mlp --grid lr=0.005,0.01,0.02,0.03 --seeds 4"


def run(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    def sweep(flags: str) -> float:
        with tempfile.TemporaryDirectory() as out:
            words = [*SIXTEEN_RUNS.split(), *flags.split(), "--data", args.data, "--out", out]
            return process("compare_methods.py", *words)["process_seconds"]

    script("mlp", "--data", args.data, "--epochs", 1)  # so that neither has to compile
    contenders = {flags: partial(sweep, flags) for flags in ("--jobs 2", "--jobs 1 --threads 1")}
    two, one = medians(dict(contenders), args.repeats).values()
    result = f"{time(two)}, which is {one / two:.2f}x as fast as `--jobs 1 --threads 1`"
    yield Fact("a sweep of 16 MLP runs with `--jobs 2`", result)
