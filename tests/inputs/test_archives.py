"""An archive gives all its images, under their own names, or an error."""

import io
import os
import signal
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import knn_mnist
from helpers import ROOT, assert_refused, flat, png, read_set, start, table
from jitdigits.errors import InputError


def packed(few, kind, name=lambda n, label: f"{label}/{n}.png"):
    members = [(name(n, y), png(x)) for n, (x, y) in enumerate(zip(*few.train, strict=True))]
    if kind == "zip":
        with zipfile.ZipFile("set.zip", "w") as archive:
            for member in members:
                archive.writestr(*member)
    else:
        with tarfile.open(f"set.{kind}", "w:" + kind[4:], encoding="utf-8") as archive:
            for path, content in members:
                info = tarfile.TarInfo(path)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return Path(f"set.{kind}")


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
def test_a_tarball_that_is_cut_or_damaged_is_refused(few, kind):
    path = packed(few, kind)
    whole = path.read_bytes()
    cuts = [whole[:n] for n in range(512, min(len(whole), 60 * 1024), 2560)]
    holes = [whole[:4096] + filling * 512 + whole[4608:] for filling in (b"\0", b"x")]
    for content in cuts + holes:
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_set(path)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_names_that_a_disk_would_merge_or_refuse(few, kind):
    classes = np.array(["A", "a", "con", "what?", "x" * 300])[few.train.labels % 5]
    found = read_set(packed(few, kind, lambda n, _: f"{classes[n]}/{n % 2}.png"))
    pairs = [
        sorted(zip(y.tolist(), map(bytes, X), strict=True))
        for X, y in (found, (few.train.images, classes))
    ]
    assert pairs[0] == pairs[1]


def test_utf8_names_without_the_flag(few):
    path = packed(few, "zip", lambda n, label: f"{['fXXnf', 'b'][label % 2]}/{n}.png")
    path.write_bytes(path.read_bytes().replace(b"fXXnf", "fünf".encode()))
    assert set(read_set(path).labels) == {"fünf", "b"}


def test_no_data_in_a_folder_is_overwritten_even_if_it_is_not_read(cli, any_kind, few):
    Path("set").mkdir()
    for part, (X, y) in (("train", few.train), ("test", few.test)):
        table(f"{part}.csv", y, flat(X))
        with zipfile.ZipFile(f"set/{part}.zip", "w") as archive:
            archive.write(f"{part}.csv")
    assert_refused(cli(knn_mnist, "--data", "set", "--save", "set/train.zip"), "also an input")
    for _ in range(2):  # our own outputs are no data
        outputs = "--save", "m.npz", "--predictions", "test_answers.csv"
        assert cli(knn_mnist, "--data", ".", *outputs)[0] == 0
    scoring = cli(knn_mnist, "--load", "m.npz", "--data", ".", "--json", "train.csv")
    assert_refused(scoring, "also an input")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_leaves_no_scratch_files(few):
    Path("scratch").mkdir()
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr("train.csv", ("1," * 784 + "1\n") * 9)
    os.mkfifo("labels")  # which nobody writes to, so the run waits with the archive unpacked
    flags = "--data", "set.zip", "--labels", "labels"
    process = start(ROOT / "knn_mnist.py", *flags, TMPDIR=os.path.abspath("scratch"))
    while not list(Path("scratch").glob("*/0")):
        assert process.poll() is None
        time.sleep(0.02)
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM and not os.listdir("scratch")
