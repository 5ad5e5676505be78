"""Reading a full-size CSV and a 12-megapixel photo, and what a second process gains in a sweep."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas
import pyarrow.csv
from PIL import Image

import predict_digits
from benchmarks.rows import OURS, Fact, Race, Row, figure, time
from benchmarks.timing import medians, process, script, seconds
from jitdigits.datasets import Dataset
from jitdigits.inputs import tables
from jitdigits.inputs.options import Options
from jitdigits.support import text


def run(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    flat = data.train.images.reshape(len(data.train.labels), -1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.csv")
        for name, words in (("0..255", np.arange(256)), ("0..1", np.arange(256) / 255)):
            cells = words.astype(str).astype(object)
            with open(path, "w") as file:
                print("label", *(f"pixel{i}" for i in range(flat.shape[1])), sep=",", file=file)
                for label, image in zip(data.train.labels, flat, strict=True):
                    print(label, ",".join(cells[image]), sep=",", file=file)
            readers: dict[str, Callable] = {
                OURS: lambda path: tables.read(text.lines(path), Options()),
                "pandas": pandas.read_csv,
                "PyArrow": pyarrow.csv.read_csv,
            }
            contenders = {who: partial(seconds, read, path) for who, read in readers.items()}
            yield Race(f"reading a CSV of {name}", medians(contenders, args.repeats))

        strip = np.pad(np.hstack(list(data.test.images[:6])), [(61, 61), (16, 16)])
        grey = Image.fromarray(220 - strip // 3 * 2).resize((4000, 3000), Image.Resampling.BICUBIC)
        noise = np.random.default_rng(0).integers(0, 12, (3000, 4000, 3), np.uint8)
        path = Path(folder, "photo.jpg")
        Image.fromarray(np.asarray(grey)[..., None] + noise).save(path, quality=90)
        read = partial(seconds, predict_digits.read, path)
        assert predict_digits.read(path).text == "".join(map(str, data.test.labels[:6]))
        taken = medians({OURS: read}, args.repeats)[OURS]
        yield Fact("reading six digits in a 12-megapixel JPEG", time(taken))


SIXTEEN_RUNS = "--methods mlp --grid lr=0.005,0.01,0.02,0.03 --seeds 4"


def run_sweep(data: Dataset, args: argparse.Namespace) -> Iterator[Row]:
    def sweep(flags: str) -> float:
        with tempfile.TemporaryDirectory() as out:
            words = [*SIXTEEN_RUNS.split(), *flags.split(), "--data", args.data, "--out", out]
            return process("compare_methods.py", *words)["process_seconds"]

    script("mlp", "--data", args.data, "--epochs", 1)  # so that neither has to compile
    contenders = {flags: partial(sweep, flags) for flags in ("--jobs 2", "--jobs 1 --threads 1")}
    two, one = medians(contenders, args.repeats).values()
    result = f"{time(two)}, which is {figure(one / two)}x as fast as `--jobs 1 --threads 1`"
    yield Fact("a sweep of 16 MLP runs with `--jobs 2`", result)
