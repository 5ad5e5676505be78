"""Reading a full-size CSV, and a 12-megapixel photo."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow.csv
from PIL import Image

import predict_digits
from benchmarks.rows import OURS, Fact, Race, Row, time
from benchmarks.timing import medians, seconds
from jitdigits.datasets import Dataset
from jitdigits.inputs import tables
from jitdigits.inputs.found import Options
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
            readers: dict[str, Any] = {
                OURS: lambda path: tables.read(text.lines(path), Options()),
                "pandas": pandas.read_csv,
                "PyArrow": pyarrow.csv.read_csv,
            }
            contenders = {who: partial(seconds, read, path) for who, read in readers.items()}
            yield Race(f"reading a CSV of {name}", medians(dict(contenders), args.repeats))

        strip = np.pad(np.hstack(list(data.test.images[:6])), [(61, 61), (16, 16)])
        grey = Image.fromarray(220 - strip // 3 * 2).resize((4000, 3000), Image.Resampling.BICUBIC)
        noise = np.random.default_rng(0).integers(0, 12, (3000, 4000, 3), np.uint8)
        path = Path(folder, "photo.jpg")
        Image.fromarray(np.asarray(grey)[..., None] + noise).save(path, quality=90)
        read = partial(seconds, predict_digits.read, path)
        assert predict_digits.read(path).text == "".join(map(str, data.test.labels[:6]))
        taken = medians({OURS: read}, args.repeats)[OURS]
        yield Fact("reading six digits in a 12-megapixel JPEG", time(taken))
